"""Scores the season's level filter one race ahead. Run it with `python -m`."""

import numpy as np
import pandas as pd

from lapcast.library import Library
from lapcast.priors import Priors, season
from lapcast.priors.evidence import Measurements, get_session_year, get_weekend_id
from lapcast.priors.level_filter import Variances, run_level_filter
from lapcast.race.race import RaceKey

SEASONS = range(2021, 2025)
NEW_RULES_WEEKENDS = range(202201, 202209)


def compute_log_likelihood_gains(
    series: Measurements, variances: Variances, index: int
) -> dict[str, float]:
    """Compute the filter's log likelihood of the race at `index`, minus each baseline's."""

    def compute_log_likelihood(earlier_count: int, variances: Variances) -> float:
        rows = np.append(np.arange(earlier_count), index)
        selected = Measurements(*(column[rows] for column in series))
        return float(run_level_filter(selected, variances).log_likelihoods[-1])

    years = get_session_year(series.session)
    season_start = int(years.searchsorted(years[index]))
    constant = variances._replace(race_step=0, season_step=0, rule_change_step=0)
    baselines = {
        "frozen before the season": (season_start, variances),
        "constant level": (index, constant),
        "no step for new rules": (index, variances._replace(rule_change_step=0)),
    }
    adaptive = compute_log_likelihood(index, variances)
    return {name: adaptive - compute_log_likelihood(*each) for name, each in baselines.items()}


def score_series(priors: Priors, name: str) -> pd.DataFrame:
    """Sum the gains of series `name` over `SEASONS`, with a row for each baseline."""
    series = season.build_series(priors.evidence, name, RaceKey(SEASONS.stop, 0))
    years, weekend_ids = get_session_year(series.session), get_weekend_id(series.session)
    gains = pd.DataFrame.from_dict(
        {
            weekend_ids[index]: compute_log_likelihood_gains(
                series, season.load_variances(priors.model_directory, name, years[index]), index
            )
            for index in np.flatnonzero(years >= SEASONS.start).tolist()
        },
        orient="index",
    )
    return pd.DataFrame(
        {
            "races": gains.count(),
            "gain": gains.sum(),
            "standard error": gains.std() * len(gains) ** 0.5,
            "2022 rounds 1-8": gains[gains.index.isin(NEW_RULES_WEEKENDS)].sum(),
        }
    )


if __name__ == "__main__":
    tables = {name: score_series(Priors(Library()), name) for name in season.TRANSFORMS}
    print(pd.concat(tables).round(2).to_string())
