"""The points that the current race awards, from a forecast or from the official result."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lapcast.championship.points_table import has_fastest_lap_point
from lapcast.common.arrays import rank_by_keys
from lapcast.common.schema import Array
from lapcast.race.position_matrix import POSITION_COLUMN_PATTERN
from lapcast.race.race import Race
from lapcast.race.rules.classification import Classification
from lapcast.race.rules.points import get_full_points
from lapcast.race.state import RaceState

MIN_FASTEST_LAP_DISTANCE_FRACTION = 0.5  # a shorter race awards no fastest-lap point


class CurrentRaceOutcome(NamedTuple):
    """The current race's contribution to the standings. Arrays are `(car,)` unless stated.

    Attributes:
        positions: Provisional positions; 0 for an unclassified car.
        points: Provisional points, including any fastest-lap point.
        expected_points: Forecast points, including any fastest-lap point.
        position_probabilities: Finishing probabilities, as `(car, position)`.
        points_by_position: The points awarded, as `(position,)`.
        classified: Whether each car is classified.
        fastest_lap: 1 for the holder of the fastest lap, if it is worth a point.
        is_final: Whether the result can no longer change.
    """

    positions: Array
    points: Array
    expected_points: Array
    position_probabilities: Array
    points_by_position: Array
    classified: Array
    fastest_lap: Array
    is_final: bool


def build_forecast_outcome(race: Race, forecast: pd.DataFrame) -> CurrentRaceOutcome:
    """Build the outcome from `forecast`, which has a row per car at one timestamp.

    The fastest lap so far is assumed to remain the fastest.
    """
    forecast = forecast.iloc[race.get_car_indices(forecast["driver"]).argsort()]
    timestamp = forecast["time"].iloc[0]
    classification = Classification(RaceState(race, np.array([timestamp])))
    classified, points_by_position = classification.classified[0], classification.points[0]
    probabilities = forecast.filter(regex=POSITION_COLUMN_PATTERN).to_numpy(float)
    if classification.ended.item():  # the forecast order includes time penalties
        positions = rank_by_keys(probabilities @ np.arange(len(points_by_position)))
    else:
        positions = rank_by_keys(classification.state.out[0], forecast["position"].to_numpy())

    fastest_lap = np.zeros(len(points_by_position))
    laps = race.laps[(race.laps["time"] <= timestamp) & race.laps["lap_time"].notna()]
    if (
        has_fastest_lap_point(race.key)
        and classification.distance_fraction.item() >= MIN_FASTEST_LAP_DISTANCE_FRACTION
        and len(laps)
    ):
        fastest_lap[race.get_car_indices(laps["driver"])[laps["lap_time"].argmin()]] = 1
    points = points_by_position[positions - 1] * classified
    return CurrentRaceOutcome(
        positions * classified,
        points + fastest_lap * (points > 0),
        forecast["expected_points"].to_numpy() + fastest_lap * forecast["p_points"].to_numpy(),
        probabilities,
        points_by_position,
        classified,
        fastest_lap,
        is_final=bool(
            classification.ended.item()
            and (classification.state.finished | classification.state.out).all()
        ),
    )


def build_official_outcome(race: Race, result: pd.DataFrame) -> CurrentRaceOutcome:
    """Build the final outcome from `result`, the race's rows of `History.results`."""
    car_count = len(race.entries)
    rows = result.drop_duplicates("driver_id").set_index("driver_id")
    rows = rows.reindex(race.entries["driver_id"])
    classified, points = (rows["classified"] == 1).to_numpy(), rows["points"].fillna(0).to_numpy()
    positions = rows["position"].fillna(0).to_numpy(int).clip(0, car_count) * classified
    probabilities = np.eye(car_count)[rank_by_keys(~classified, positions) - 1]
    points_by_position = get_full_points(race.key, car_count)
    return CurrentRaceOutcome(
        positions,
        points,
        points,
        probabilities,
        points_by_position,
        classified,
        np.zeros(car_count),
        is_final=True,
    )
