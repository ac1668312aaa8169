"""Fits the variances of the season's level filter by penalised likelihood."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from lapcast.common.schema import Array
from lapcast.common.storage import write_bundle
from lapcast.library.history import History
from lapcast.priors import gather, season
from lapcast.priors.evidence import FIRST_YEAR, Evidence, Measurements
from lapcast.priors.level_filter import Variances, run_level_filter
from lapcast.race.race import RaceKey

# A log-normal hyperprior, assumed. It determines only the variances that the data cannot.
PRIOR_VARIANCES = Variances(
    noise=0.05, circuit=0.01, race_step=1e-4, season_step=1e-3, rule_change_step=0.01
)
PRIOR_LOG_SD = 2.0
CENTRING_RACE_COUNT = 10


def write_season_variances(
    evidence: Evidence, history: History, years: Iterable[int], output_directory: Path
) -> None:
    """Write each series' variances for each of `years`, fitted on the seasons before it.

    Args:
        evidence: The sessions from `FIRST_YEAR`.
        history: Supplies any earlier results, which include more changes of rules.
        years: The seasons to fit for, in ascending order.
        output_directory: The model directory to write to.
    """
    years = list(years)
    early_history = History(history.calendar, history.results.query(f"year < {FIRST_YEAR}"))
    early_evidence = gather.iter_history_evidence(early_history, Evidence(), range(10**9))
    evidence = Evidence.from_parts([*early_evidence, evidence])
    tables = {}
    for name in season.TRANSFORMS:
        rows = [
            fit_variances(season.build_series(evidence, name, RaceKey(year, 0))) for year in years
        ]
        tables[name] = pd.DataFrame(rows).round(8).assign(year=years)
    write_bundle(output_directory / season.VARIANCES_FILE_NAME, {}, tables)


def fit_variances(series: Measurements) -> Variances:
    """Maximise the one-race-ahead likelihood of `series` times the hyperprior."""
    if not len(series.value):
        return PRIOR_VARIANCES
    # The filter starts at level 0, and a series from 1950 starts far from its long-run value.
    series = series._replace(value=series.value - series.value[:CENTRING_RACE_COUNT].mean())
    prior_mean = np.log(PRIOR_VARIANCES)

    def compute_loss(log_variances: Array) -> float:
        result = run_level_filter(series, Variances(*np.exp(log_variances).tolist()))
        penalty = (((log_variances - prior_mean) / PRIOR_LOG_SD) ** 2).sum() / 2
        return float(penalty - result.log_likelihoods.sum())

    best = minimize(compute_loss, prior_mean, method="L-BFGS-B", tol=1e-7).x
    return Variances(*np.exp(best).tolist())
