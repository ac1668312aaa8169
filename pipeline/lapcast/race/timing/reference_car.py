"""A virtual reference car whose sector times are those of the cars that last ran each sector.

Cars are last timed at different points. Relative to the reference car, two cars differ by their
interval at the last point that both passed, so a sector that is slow for all cars adds no deficit
to the first car through it.
"""

from functools import lru_cache

import numpy as np

from lapcast.common.arrays import compute_median, fill_nan, shift_right
from lapcast.common.schema import Array
from lapcast.race.control.flags import NEUTRALISING_FLAGS
from lapcast.race.lap_chart import CACHED_RACE_COUNT, LapChart
from lapcast.race.timing.progress import RaceProgress
from lapcast.race.timing.timing_points import PIT_LANE_LOSS_RATIO, POINTS_PER_LAP, TimingPoints

REFERENCE_CAR_COUNT = 3  # the median of three is robust to one car's spin


def compute_reference_times(progress: RaceProgress, points: TimingPoints) -> Array:
    """Compute the reference car's racing time at each point, starting from 0 on the grid.

    Returns:
        Seconds, of shape `(timestamp, point)`.
    """
    passed_at, spans, durations = _list_passages(progress.chart, points)
    passage_count = (passed_at[..., None] <= progress.time[:, 0]).sum(1)  # shape (point, timestamp)
    spans, durations = (
        np.take_along_axis(values, passage_count, 1) for values in (spans, durations)
    )
    typical_sector = progress.lap_seconds[:, 0] / POINTS_PER_LAP

    unmeasured_points = set(np.flatnonzero(np.isnan(durations).any(1)).tolist())
    times, column = np.zeros(spans.shape), np.arange(len(progress.time))
    for point in range(1, len(times)):
        times[point] = times[point - spans[point], column] + durations[point]
        if point in unmeasured_points:
            previous_lap_point = point - POINTS_PER_LAP
            previous_lap_seconds = times[previous_lap_point] - times[previous_lap_point - 1]
            expected = (
                previous_lap_seconds if previous_lap_point > POINTS_PER_LAP else typical_sector
            )
            times[point] = fill_nan(times[point], times[point - 1] + expected)
    return times.T


@lru_cache(CACHED_RACE_COUNT)
def _list_passages(chart: LapChart, points: TimingPoints) -> tuple[Array, Array, Array]:
    """List, for each point, the passages that represent the track's pace, in time order.

    Returns:
        The passage times, of shape `(point, passage)`; then the reference car's span in points and
        its seconds over that span, each of shape `(point, passage + 1)` and indexed by the number
        of passages so far.
    """
    time, racing_time = points.time, points.completed_racing_time
    index = np.arange(time.shape[1])
    previous = shift_right(
        np.maximum.accumulate(np.where(np.isfinite(racing_time), index, 0), 1), 0
    )
    start_time, span = np.take_along_axis(racing_time, previous, 1), index - previous
    duration = racing_time - start_time - PIT_LANE_LOSS_RATIO * points.pit_lane_seconds
    # Under a flag the whole field may pit, and the previous lap is not representative.
    representative = ~points.through_pit_lane | np.isin(
        chart.flags.get_flag(time), NEUTRALISING_FLAGS
    )
    usable = np.isfinite(time + duration) & representative & (span > 0) & (span <= POINTS_PER_LAP)

    # The following car has yet to arrive, so the reference time must not put it ahead.
    rival_start_time = points.racing_time[:, previous]  # shape (rival, car, point)
    following = (rival_start_time > start_time) & ~(time[:, None] <= time)
    min_duration = duration - (rival_start_time - start_time).min(
        0, where=following, initial=np.inf
    )

    passed_at = np.where(usable, time, np.inf).T
    order = passed_at.argsort(kind="stable")
    passed_at, span, duration, min_duration = (
        np.take_along_axis(values, order, 1)
        for values in (passed_at, span.T, duration.T, min_duration.T)
    )
    recent = [(span, duration)]
    for _ in range(REFERENCE_CAR_COUNT - 1):
        recent.append((shift_right(recent[-1][0], 0), shift_right(recent[-1][1])))
    comparable = np.stack(
        [np.where(other_span == span, seconds, np.nan) for other_span, seconds in recent], -1
    )
    complete = np.isfinite(comparable).all(-1)
    typical_duration = np.where(
        complete, compute_median(comparable)[..., 0], np.fmin.reduce(comparable, -1)
    )
    duration = np.maximum(typical_duration, min_duration)
    pad_width = ((0, 0), (1, 0))
    return passed_at, np.pad(span, pad_width), np.pad(duration, pad_width, constant_values=np.nan)
