"""Features from the results of earlier races."""

import numpy as np
import pandas as pd

from lapcast.common.arrays import fill_nan
from lapcast.common.schema import Array
from lapcast.features.stage import Feature, Stage, declare
from lapcast.library.history import History, compute_race_order
from lapcast.race import reference_data
from lapcast.race.position_matrix import FIRST_NON_SCORING_POSITION
from lapcast.race.race import RaceKey
from lapcast.race.rules.points import get_points_by_position

DECAY_PER_RACE = 0.88
LAST_SEASON_WEIGHT = 0.4  # relative to this season
TEAM_MATE_WEIGHT = 0.15  # of another driver's result for the team, relative to the driver's own


class FormFeatures(Stage):
    """Weighted means over this season and the last, which is all that `fetch` downloads."""

    recent_points: Feature = declare(
        "Recent points", "points", "Mean points in the recent races that the car finished"
    )
    race_day_gain: Feature = declare(
        "Gain from the grid", "", "Mean logarithm of grid over finishing position, in those races"
    )
    team_retirements: Feature = declare(
        "Team's retirements", "", "Share of the team's recent starts that ended in retirement"
    )


def compute_form_features(key: RaceKey, entries: pd.DataFrame, history: History) -> FormFeatures:
    """Compute a value for each entry, from the races before `key`."""
    results = history.results[history.results["year"].between(key.year - 1, key.year)]
    results = results[
        (compute_race_order(results) < key.order) & (results["status"] != "not started")
    ]
    finish = results["position"].where(results["status"] == "finished").to_numpy(float)
    grid = results["grid"].where(results["grid"] > 0).to_numpy(float)  # 0 is the pit lane
    retired = (results["status"] == "retired").to_numpy(float)
    team_weights, driver_weights = _compute_weights(key, entries, results)
    return FormFeatures(
        recent_points=_compute_weighted_mean(_get_points(key, finish), driver_weights),
        race_day_gain=_compute_weighted_mean(np.log(grid / finish), driver_weights),
        team_retirements=_compute_weighted_mean(retired, team_weights),
    )


def _compute_weights(
    key: RaceKey, entries: pd.DataFrame, results: pd.DataFrame
) -> tuple[Array, Array]:
    """Compute the `(entry, result)` weights for the team's mean, and for the driver's."""
    races_ago = pd.factorize(-compute_race_order(results), sort=True)[0]
    weight = DECAY_PER_RACE**races_ago * np.where(results["year"] < key.year, LAST_SEASON_WEIGHT, 1)
    for_team = weight * (_get_lineages(entries)[:, None] == _get_lineages(results))
    same_driver = entries["driver_id"].to_numpy()[:, None] == results["driver_id"].to_numpy()
    return for_team, for_team * np.where(same_driver, 1, TEAM_MATE_WEIGHT)


def _compute_weighted_mean(values: Array, weights: Array) -> Array:
    """Compute each entry's weighted mean of the values that are not NaN."""
    weights = weights * np.isfinite(values)
    total = weights.sum(1)
    return np.asarray(weights @ fill_nan(values, 0) / np.where(total > 0, total, np.nan))


def _get_lineages(table: pd.DataFrame) -> Array:
    return table["team_id"].map(reference_data.get_team_lineage).to_numpy()


def _get_points(key: RaceKey, finish: Array) -> Array:
    """Return the Grand Prix points of each finishing position, and NaN for a NaN position."""
    points = get_points_by_position(RaceKey(key.year, 0), FIRST_NON_SCORING_POSITION)
    position = (
        fill_nan(finish, FIRST_NON_SCORING_POSITION).clip(1, FIRST_NON_SCORING_POSITION).astype(int)
    )
    return np.where(np.isnan(finish), np.nan, points[position - 1])
