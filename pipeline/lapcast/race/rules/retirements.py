"""Retirement detection. Timing rarely reports one, so it is inferred from missing crossings."""

from functools import lru_cache

import numpy as np

from lapcast.common.arrays import compute_median, fill_nan, lookup_as_of
from lapcast.common.schema import Array
from lapcast.race.lap_chart import CACHED_RACE_COUNT
from lapcast.race.timing.crossings import Crossings
from lapcast.race.timing.progress import RaceProgress

RETIREMENT_TIMEOUT_SECONDS = 60.0  # a car that is overdue for longer counts as out
FINISH_TIMEOUT_SECONDS = 15.0  # the same, once every other car has finished
LATE_JOIN_TIMEOUT_LAPS = 2  # assumed
MAX_CROSSING_INTERVAL_SECONDS = 45.0  # cap on each interval's contribution to the overdue time


class Retirements:
    """The retirement status of each car, as `(timestamp, car)` arrays.

    Attributes:
        not_started: Cars that missed the start.
        overdue_seconds: Seconds by which each car is overdue at the line.
        retired: Cars that missed the start, were reported stopped or have timed out.
    """

    def __init__(self, progress: RaceProgress, took_flag: Array) -> None:
        missed_start = (progress.race.entries["started"].to_numpy() == 0) & (
            progress.laps_done == 0
        )
        self.not_started = missed_start & (progress.time > progress.race.start)

        finish_delay = _compute_finish_delay(progress, took_flag)
        self.overdue_seconds = np.fmax(_compute_seconds_since_overtaken(progress), finish_delay)

        stopped = (
            self.not_started
            | _detect_reported_stops(progress)
            | (self.overdue_seconds > RETIREMENT_TIMEOUT_SECONDS)
        )
        finish_timed_out = finish_delay > FINISH_TIMEOUT_SECONDS
        none_racing = (took_flag | stopped | finish_timed_out).all(1, keepdims=True)
        self.retired = (stopped | (finish_timed_out & none_racing)) & ~took_flag


def _compute_seconds_since_overtaken(progress: RaceProgress) -> Array:
    """Compute the racing seconds since two cars passed a car that has not crossed the line."""
    overtaken_at = np.fmin(
        progress.get_latest(_compute_overtaken_times(progress.chart)), progress.time
    )
    return np.asarray(
        _compute_racing_clock(progress.chart, progress.time)
        - _compute_racing_clock(progress.chart, overtaken_at)
    )


@lru_cache(CACHED_RACE_COUNT)
def _compute_overtaken_times(crossings: Crossings) -> Array:
    """Compute, for each car and lap, when two cars then behind had completed the next lap.

    The result uses future data, so it may only be compared with the current timestamp.
    """
    car_count, lap_count = crossings.shape
    car = np.arange(car_count)
    time = np.pad(
        fill_nan(crossings.time, np.inf),
        ((0, 0), (0, LATE_JOIN_TIMEOUT_LAPS + 1)),
        constant_values=np.inf,
    )
    # An outage in live timing omits laps, so a later lap substitutes for an unobserved one.
    reached_at = _compute_suffix_minimum(time)
    observed_laps = np.where(np.isfinite(time), np.arange(time.shape[1]), lap_count)
    next_observed_lap = _compute_suffix_minimum(observed_laps)

    # Shape (crossing, car): the lap that each car must complete to have passed the crossing car.
    current_lap = next_observed_lap[car, crossings.laps_completed[1:] + 1]
    passing_lap = np.maximum(current_lap, crossings.laps[:, None]) + 1
    passed_at = reached_at[car, passing_lap]

    second_index = min(1, car_count - 1)
    overtaken_at = crossings.to_chart(np.sort(passed_at)[:, second_index])
    # After a late join, a car that has not been observed may be one or two laps down.
    first_observed_lap = crossings.laps[0] if len(crossings.laps) else 1
    due_by_lap = 1 if first_observed_lap == 1 else first_observed_lap + LATE_JOIN_TIMEOUT_LAPS
    overtaken_at[:, 0] = np.sort(reached_at[:, due_by_lap])[second_index]
    return overtaken_at


def _compute_suffix_minimum(by_lap: Array) -> Array:
    """Compute the minimum over each lap and all later laps."""
    return np.minimum.accumulate(by_lap[:, ::-1], 1)[:, ::-1]


def _compute_racing_clock(crossings: Crossings, timestamps: Array) -> Array:
    """Convert `timestamps` to a clock that pauses while no car crosses the line (a red flag)."""
    crossing_times = np.append(crossings.race.start, crossings.crossing_times)
    intervals = np.diff(crossing_times, prepend=crossing_times[0])
    clock = np.minimum(intervals, MAX_CROSSING_INTERVAL_SECONDS).cumsum()
    last_index = crossings.count_crossings(timestamps)
    return np.asarray(
        clock[last_index]
        + np.minimum(timestamps - crossing_times[last_index], MAX_CROSSING_INTERVAL_SECONDS)
    )


def _compute_finish_delay(progress: RaceProgress, took_flag: Array) -> Array:
    """Compute each car's delay relative to the finishers' median last lap, in seconds.

    No car starts another lap after the flag, so being overtaken cannot indicate a retirement.
    """
    last_lap_seconds = compute_median(progress.get_latest(progress.chart.duration), took_flag)
    delay = progress.time - progress.last_crossing_time - last_lap_seconds
    return np.where(took_flag, 0, fill_nan(delay, 0))


def _detect_reported_stops(progress: RaceProgress) -> Array:
    """Return a mask of the cars reported stopped by the live feed, with no crossing since."""
    reports, stopped = progress.race.stoppages, np.zeros(progress.laps_done.shape, bool)
    if reports.empty:
        return stopped
    cars, times = progress.race.get_car_indices(reports["driver"]), reports["time"].to_numpy()
    stopped_at = np.where(reports["stopped"], times, -np.inf)
    for car in set(cars) - {-1}:
        is_car = cars == car
        stopped_since = lookup_as_of(
            times[is_car], stopped_at[is_car], progress.time[:, 0], -np.inf
        )
        stopped[:, car] = stopped_since >= progress.last_crossing_time[:, car]
    return stopped
