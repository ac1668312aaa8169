"""Each car's latest lap and sector times, rated against the best times so far."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from lapcast.common.arrays import fill_nan
from lapcast.common.schema import Array
from lapcast.race.control.deleted_laps import list_deleted_laps
from lapcast.race.race import Race
from lapcast.race.schema import SECTOR_TIMES


class TimeRating(StrEnum):
    """How a time compares with the others so far."""

    OVERALL_BEST = "overall-best"  # purple on television
    PERSONAL_BEST = "personal-best"  # green
    DELETED = "deleted"
    UNRATED = "unrated"


class RatedTime(NamedTuple):
    """A lap or sector time."""

    seconds: float  # NaN if unknown
    rating: TimeRating = TimeRating.UNRATED
    is_from_previous_lap: bool = False  # the car has since set a sector time on a later lap


class LatestTimes(NamedTuple):
    """One car's last lap, and its latest time in each sector."""

    lap: RatedTime
    sectors: tuple[RatedTime, ...]  # empty if the race has no sector times


def rate_latest_times(race: Race) -> dict[str, LatestTimes]:
    """Rate each driver's latest times against all others in `race`.

    A time is a best only while it stands, and of equal times the first counts. Lap 1 and a deleted
    lap are no best lap, but their sectors count. In-laps and out-laps count like any other.

    Args:
        race: The race as known at one timestamp, from `Race.truncate_at`.
    """
    laps = _rate_laps(race)
    sectors = _rate_sectors(race)
    return {
        driver: LatestTimes(laps[car], tuple(sector[car] for sector in sectors))
        for car, driver in enumerate(race.entries["driver"])
    }


def _rate_laps(race: Race) -> list[RatedTime]:
    """Rate each car's last completed lap."""
    cars, laps = race.get_car_indices(race.laps["driver"]), race.laps["lap"].to_numpy()
    shape = len(race.entries), laps.max(initial=0) + 1
    seconds, end_times = np.full((2, *shape), np.nan)
    end_times[:, 0], end_times[cars, laps] = race.start, race.laps["time"].to_numpy()
    seconds[cars, laps] = race.laps["lap_time"].to_numpy()
    seconds = fill_nan(seconds, np.diff(end_times, prepend=np.nan)).round(3)

    is_deleted, drivers = np.zeros(shape, bool), race.entries["driver"].to_numpy()
    for lap in list_deleted_laps(race.messages["text"].to_numpy()):
        is_deleted |= (drivers == lap.driver)[:, None] & (seconds == lap.seconds)
    is_eligible = ~is_deleted & (np.arange(shape[1]) > 1)
    last_laps = _find_last_laps(np.isfinite(end_times))
    ratings = _rate_times(np.where(is_eligible, seconds, np.nan), end_times, last_laps)
    return [
        RatedTime(seconds[car, lap], TimeRating.DELETED if is_deleted[car, lap] else ratings[car])
        for car, lap in enumerate(last_laps)
    ]


def _rate_sectors(race: Race) -> list[list[RatedTime]]:
    """Rate each car's latest time in each sector, by sector; empty if no sector time is known."""
    tables = race.unfinished, race.laps
    lap_count = max(table["lap"].to_numpy().max(initial=0) for table in tables)
    shape = len(race.entries), lap_count + 1
    seconds, end_times = np.full((2, len(SECTOR_TIMES), *shape), np.nan)

    cells = race.get_car_indices(race.unfinished["driver"]), race.unfinished["lap"].to_numpy()
    for index in range(2):
        seconds[index][cells] = race.unfinished[f"sector_{index + 1}"].to_numpy()
        end_times[index][cells] = race.unfinished[f"split_{index + 1}"].to_numpy()
    cells = race.get_car_indices(race.laps["driver"]), race.laps["lap"].to_numpy()
    end_time, is_completed = race.laps["time"].to_numpy(), np.zeros(shape, bool)
    is_completed[cells] = True
    for index, column in reversed(list(enumerate(SECTOR_TIMES))):
        seconds[index][cells], end_times[index][cells] = race.laps[column].to_numpy(), end_time
        end_time = end_time - fill_nan(race.laps[column].to_numpy(), 0)

    is_timed = np.isfinite(seconds)
    if not is_timed.any():
        return []
    newest_laps = _find_last_laps(is_completed | is_timed.any(0))
    sectors = []
    for index in range(len(SECTOR_TIMES)):
        # A sector that the car has passed without a time is blank, not that of an earlier lap.
        last_laps = _find_last_laps(is_completed | is_timed[index:].any(0))
        ratings = _rate_times(seconds[index], end_times[index], last_laps)
        sectors.append(
            [
                RatedTime(seconds[index, car, lap], ratings[car], bool(lap < newest_laps[car]))
                for car, lap in enumerate(last_laps)
            ]
        )
    return sectors


def _find_last_laps(mask: Array) -> Array:
    """Find each car's last lap in the `(car, lap)` `mask`, or 0 if it has none."""
    return np.asarray((mask * np.arange(mask.shape[1])).max(1))


def _rate_times(seconds: Array, end_times: Array, laps: Array) -> list[TimeRating]:
    """Rate each car's time on its lap in `laps`. `seconds` and `end_times` are `(car, lap)`."""
    seconds, cars = fill_nan(seconds, np.inf), np.arange(len(laps))
    best_laps = seconds.argmin(1)
    best_seconds = seconds[cars, best_laps]
    fastest_car = np.lexsort((end_times[cars, best_laps], best_seconds))[0]
    ratings = [TimeRating.UNRATED] * len(cars)
    for car in cars[(best_laps == laps) & np.isfinite(best_seconds)]:
        ratings[car] = TimeRating.OVERALL_BEST if car == fastest_car else TimeRating.PERSONAL_BEST
    return ratings
