"""Points scales under each season's rules, excluding the fastest-lap point."""

import numpy as np

from lapcast.common.schema import Array
from lapcast.race import reference_data
from lapcast.race.race import RaceKey

GRAND_PRIX_POINTS = (25, 18, 15, 12, 10, 8, 6, 4, 2, 1)
SPRINT_POINTS = (8, 7, 6, 5, 4, 3, 2, 1)
SPRINT_POINTS_2021 = (3, 2, 1)

MIN_FULL_POINTS_FRACTION = 0.75  # of the scheduled distance
MIN_SPRINT_POINTS_FRACTION = 0.5  # a shorter sprint awards no points
FIRST_SLIDING_SCALE_YEAR = 2022
SLIDING_SCALE = {  # keyed by the exclusive upper bound of the distance fraction
    0.25: (6, 4, 3, 2, 1),
    0.5: (13, 10, 8, 6, 5, 4, 3, 2, 1),
    MIN_FULL_POINTS_FRACTION: (19, 14, 12, 10, 8, 6, 4, 3, 2, 1),
}


def get_points_by_position(key: RaceKey, position_count: int) -> Array:
    """Return the standard points for positions 1 to `position_count`, by race type and year."""
    sprint_scale = SPRINT_POINTS_2021 if key.year == 2021 else SPRINT_POINTS
    return _pad_scale(sprint_scale if key.sprint else GRAND_PRIX_POINTS, position_count)


def get_full_points(key: RaceKey, position_count: int) -> Array:
    """Return the points by position for a full-distance race, including double points."""
    return (
        get_points_by_position(key, position_count)
        * reference_data.get_race_spec(key, "").points_multiplier
    )


def get_points_for_distance(
    key: RaceKey, position_count: int, distance_fraction: float, abandoned: bool
) -> Array:
    """Return the points by position for a race that may have been shortened.

    Args:
        key: The race.
        position_count: The length of the result.
        distance_fraction: The winner's laps divided by the scheduled laps.
        abandoned: Whether the race was suspended and not resumed.
    """
    full_points = get_full_points(key, position_count)
    # In its first year, the sliding scale exempted a race that resumed and reached the time limit.
    if distance_fraction >= MIN_FULL_POINTS_FRACTION or (
        key.year == FIRST_SLIDING_SCALE_YEAR and not abandoned
    ):
        return full_points
    if key.sprint:
        return full_points * (distance_fraction >= MIN_SPRINT_POINTS_FRACTION)
    if key.year < FIRST_SLIDING_SCALE_YEAR:
        return full_points / 2
    scale = next(scale for limit, scale in SLIDING_SCALE.items() if distance_fraction < limit)
    return _pad_scale(scale, position_count)


def _pad_scale(scale: tuple[int, ...], position_count: int) -> Array:
    return np.pad(np.array(scale, float), (0, position_count))[:position_count]
