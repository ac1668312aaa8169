"""The points of the lap at which cars are timed, and the expected time between them.

*Progress* is a car's completed laps plus its lap fraction, as `ReferenceLap` defines it.
"""

import numpy as np
import pandas as pd

from lapcast.common.arrays import compute_median, compute_scalar_median, fill_nan
from lapcast.common.schema import Array
from lapcast.race.control.flags import NEUTRALISING_FLAGS
from lapcast.race.lap_chart import LapChart
from lapcast.race.schema import SECTOR_TIMES
from lapcast.race.timing.timing_points import POINTS_PER_LAP, get_speed_ratio, get_timing_points
from lapcast.track.reference_lap import ReferenceLap

RECENT_TRAVERSAL_COUNT = 3  # the field's pace in a segment is the median of this many
MAX_OWN_PACE_DIFFERENCE = 0.04  # relative to the field's; a larger one is taken to be a mistake
PIT_LANE_METRES_PER_SECOND = 80 / 3.6
DEFAULT_PIT_LANE_SECONDS = 6.0, 14.0  # before and after the line, until a stop has been timed
MAX_PIT_LANE_SECONDS = 25.0  # on either side of the line; a longer wait is not a normal stop
MOVING_QUANTILE = 0.2  # of pit-lane times: those of the cars whose box is on the line's other side


class Waypoints:
    """The line and, if the source has them, the two splits of every lap. Point 0 is the grid.

    Attributes:
        points_per_lap: 3, or 1 if the race has no splits.
        time: When each car passed each point, as `(car, point)`; NaN where it was not timed.
        segment_seconds: Each car's expected racing time from each point of a lap to the next, as
            `(car, points_per_lap)`.
    """

    def __init__(self, chart: LapChart, lap: ReferenceLap) -> None:
        self._chart, self._points = chart, get_timing_points(chart)
        time = self._points.time.copy()
        time[:, 0] = np.nan
        if chart.shape[1] > 1:  # lap 1 has no time for its first sector
            time[:, 1] = fill_nan(time[:, 1], time[:, 2] - chart.get_column("sector_2")[:, 1])
        has_splits = np.isfinite(time[:, np.arange(time.shape[1]) % POINTS_PER_LAP > 0]).any()
        self.points_per_lap = POINTS_PER_LAP if has_splits else 1
        self.time = time[:, :: POINTS_PER_LAP // self.points_per_lap]
        split_fractions = lap.split_fractions or _measure_split_fractions(chart.race.laps)
        self._fractions = np.array([0, *split_fractions])[: self.points_per_lap]
        self.segment_seconds = self._estimate_segment_seconds()

    def get_progress(self, points: Array) -> Array:
        """Return the progress at each of the point indices `points`."""
        laps, indices = np.divmod(points, self.points_per_lap)
        return np.asarray(laps + self._fractions[indices])

    def to_racing_time(self, timestamps: Array) -> Array:
        """Convert timestamps to a clock that slows with the field under a flag."""
        return self._points.to_racing_time(timestamps)

    def add_racing_seconds(self, timestamp: float, seconds: Array) -> Array:
        """Return the timestamps at which `seconds` have passed on the racing clock."""
        change_times = self._chart.flags.changes[0]
        times = np.append(timestamp, change_times[change_times > timestamp])
        last_speed_ratio = get_speed_ratio(self._chart.flags.get_flag(times[-1:]))
        times = np.append(times, times[-1] + seconds.max() / last_speed_ratio)
        racing_times = self.to_racing_time(times)
        return np.asarray(np.interp(seconds, racing_times - racing_times[0], times))

    def _estimate_segment_seconds(self) -> Array:
        """Estimate from the traversals since racing last stopped or resumed, else under green."""
        chart, step = self._chart, POINTS_PER_LAP // self.points_per_lap
        through_pit_lane = self._points.through_pit_lane[:, 1:].reshape(len(self.time), -1, step)
        seconds = np.where(through_pit_lane.any(2), np.nan, np.diff(self.to_racing_time(self.time)))
        change_times, statuses = chart.flags.changes
        is_neutralised = np.isin(statuses, NEUTRALISING_FLAGS)
        boundary_times = change_times[np.diff(is_neutralised, prepend=False)]
        start_period, end_period = (
            boundary_times.searchsorted(times) for times in (self.time[:, :-1], self.time[:, 1:])
        )
        is_valid = np.isfinite(seconds) & (start_period == end_period)
        is_current = is_valid & (start_period == len(boundary_times))
        is_green = is_valid & (start_period % 2 == 0)

        expected = np.diff(self._fractions, append=1) * np.full(
            (len(seconds), 1), chart.spec.lap_seconds
        )
        for segment in range(self.points_per_lap):
            columns = np.s_[:, segment :: self.points_per_lap]
            mask = is_current[columns] if is_current[columns].any() else is_green[columns]
            if not mask.any():
                continue
            order = self.time[:, 1:][columns][mask].argsort()
            field = compute_scalar_median(seconds[columns][mask][order[-RECENT_TRAVERSAL_COUNT:]])
            is_latest = mask & (mask[:, ::-1].cumsum(1)[:, ::-1] == 1)
            own = compute_median(seconds[columns], is_latest & is_green[columns])[:, 0]
            is_typical = np.abs(own / field - 1) < MAX_OWN_PACE_DIFFERENCE
            expected[:, segment] = np.where(is_typical, own, field)
        return np.asarray(expected)


class PitLane:
    """The pit lane's extent, which no source gives, estimated from the visits timed so far.

    Attributes:
        seconds_before_line: The median time from the entry to the line.
        seconds_after_line: The median time from the line to the exit.
        entry_offset: The entry's progress relative to the line, which is negative.
        exit_offset: The exit's progress relative to the line.
    """

    def __init__(self, chart: LapChart, lap: ReferenceLap) -> None:
        before, after = (
            _select_normal_durations(seconds, default)
            for seconds, default in zip(
                (
                    chart.time - chart.pits.entry,
                    chart.get_column("pit_out")[:, 2:] - chart.time[:, 1:-1],
                ),
                DEFAULT_PIT_LANE_SECONDS,
                strict=True,
            )
        )
        self.seconds_before_line, self.seconds_after_line = np.median(before), np.median(after)
        moving_seconds = np.array(
            [-np.quantile(before, MOVING_QUANTILE), np.quantile(after, MOVING_QUANTILE)]
        )
        self.entry_offset, self.exit_offset = lap.convert_to_progress(
            moving_seconds * PIT_LANE_METRES_PER_SECOND
        )


def _select_normal_durations(seconds: Array, default: float) -> Array:
    normal_seconds = seconds[(seconds > 0) & (seconds < MAX_PIT_LANE_SECONDS)]
    return np.asarray(normal_seconds if len(normal_seconds) else [default])


def _measure_split_fractions(laps: pd.DataFrame) -> tuple[float, float]:
    """Return the lap fractions of the splits on the fastest of `laps`; thirds if none is timed."""
    sectors = laps[list(SECTOR_TIMES)].to_numpy()
    elapsed = sectors[(sectors > 0).all(1)].cumsum(1)
    first, second, total = elapsed[elapsed[:, 2].argmin()] if len(elapsed) else (1, 2, 3)
    return first / total, second / total
