"""Fits the shipped priors: each session's evidence, and the weights of the finishing order."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from lapcast.common.arrays import fill_nan, rank_by_keys
from lapcast.common.errors import LapcastError
from lapcast.common.progress import ProgressCallback, ignore_progress
from lapcast.common.schema import Array
from lapcast.common.storage import write_bundle
from lapcast.library import Library, calendar
from lapcast.library.history import History
from lapcast.priors import Priors, gather, ranking, store
from lapcast.priors.evidence import FIRST_YEAR, Evidence
from lapcast.race.race import RaceKey
from lapcast.training.fit_season import write_season_variances

# These are assumed.
RANKING_HALF_LIFE_SEASONS = 4.0
SHARPNESS = 1.3  # scales the weights up, since a few chaotic races pull them towards zero


class RankedRace(NamedTuple):
    """A Grand Prix as the ranking model sees it, winner first."""

    key: RaceKey
    result: pd.DataFrame
    features: Array
    retire: Array


def write_priors(
    library: Library, directory: Path, progress: ProgressCallback = ignore_progress
) -> None:
    """Write the evidence, and for each season the variances and weights from earlier ones."""
    evidence = gather.collect_library_evidence(
        library, Evidence(), lambda step, share: progress(step, share / 2)
    )
    history = library.load_history()
    if not (history.results["year"] > FIRST_YEAR).any():
        raise LapcastError("The library has no results to fit the priors on. Fetch or import some.")
    evidence.write_file(directory / store.PRIORS_FILE_NAME)
    seasons = range(FIRST_YEAR, int(history.results["year"].max()) + 2)
    write_season_variances(evidence, history, seasons, directory)

    progress("Fitting the finishing order", 0.5)
    races = list(iter_ranked_races(Priors(library, directory), history))
    years = sorted({race.key.year + 1 for race in races})
    by_year = [fit_ranking_weights(races, year) for year in years]
    weights = pd.DataFrame(by_year, columns=ranking.FEATURES).round(4).assign(year=years)
    write_bundle(directory / ranking.RANKING_FILE_NAME, {}, {"weights": weights})


def iter_ranked_races(priors: Priors, history: History) -> Iterator[RankedRace]:
    """Yield each Grand Prix with the priors as they stood before it."""
    results = history.results.query(f"year > {FIRST_YEAR} and not sprint")
    for year, number in sorted(set(zip(results["year"], results["round"], strict=True))):
        key = RaceKey(year, number)
        circuit_id = calendar.get_event(key, history).circuit_id
        result = history.get_result(key).sort_values("position")
        pace = priors.estimate_pace_posterior(key, result, history, circuit_id)
        grid = rank_by_keys(
            fill_nan(result["grid"].to_numpy(), np.inf), result["driver_id"].to_numpy(str)
        )
        features = ranking.build_features(
            grid, pace, priors.estimate_circuit_prior(key, circuit_id)
        )
        yield RankedRace(key, result, features, pace.retirement_probability)


def fit_ranking_weights(races: list[RankedRace], year: int) -> Array:
    """Fit the weights on the seasons before `year`, with more weight on the recent ones."""
    earlier = [race for race in races if race.key.year < year]
    importance = np.array(
        [0.5 ** ((year - race.key.year) / RANKING_HALF_LIFE_SEASONS) for race in earlier]
    )
    finishers = [race.features[race.result["status"] == "finished"] for race in earlier]
    return fit_plackett_luce(finishers, importance)


def fit_plackett_luce(races: list[Array], importance: Array) -> Array:
    """Fit and sharpen the weights. Each race is its `(finisher, feature)` matrix, winner first."""
    finishers = np.array([len(race) for race in races])
    position_count = finishers.max()
    features = np.stack([np.pad(race, ((0, position_count - len(race)), (0, 0))) for race in races])
    is_filled = np.arange(position_count) < finishers[:, None]
    position_weight = importance[:, None] * is_filled

    def compute_loss(weights: Array) -> float:
        log_weakness = features @ weights
        # The negative log probability that each car is the last of itself and the cars ahead.
        loss = np.logaddexp.accumulate(log_weakness, axis=1) - log_weakness
        ridge = weights @ weights / 2
        return float((position_weight * loss).sum() + ridge)

    best = minimize(compute_loss, np.zeros(features.shape[-1]), method="L-BFGS-B").x
    return np.asarray(SHARPNESS * best)
