"""The columns that can be explained. Each is the expectation of a value per finishing position."""

import numpy as np

from lapcast.common.schema import Array
from lapcast.race.position_matrix import compute_forecast_columns
from lapcast.race.race import RaceKey
from lapcast.race.rules.points import get_full_points

DEFAULT_TARGET = "expected_points"
TARGETS = (DEFAULT_TARGET, "p_win", "p_podium", "p_points")


def compute_position_values(target: str, key: RaceKey, car_count: int) -> Array:
    """Compute the column `target` for a car that is certain of each position, at full distance."""
    points = get_full_points(key, car_count)
    return compute_forecast_columns(np.eye(car_count), np.zeros(car_count), points)[target]
