"""When each car passed each timing point: the two splits of every lap, and the line.

Point `3 * n` is the line at the end of lap n, and point 0 is the grid.
"""

from functools import cached_property, lru_cache

import numpy as np

from lapcast.common.arrays import fill_nan, find_last_time, shift_right
from lapcast.common.schema import Array
from lapcast.race.control.flags import NEUTRALISING_FLAGS, Flag, build_flag_lookup
from lapcast.race.lap_chart import CACHED_RACE_COUNT, LapChart
from lapcast.race.timing import splits

POINTS_PER_LAP = 3
GRID_SPACING_SECONDS = 0.4
MIN_INTERVAL_SECONDS = 0.1
SPLIT_TIMEOUT_SECONDS = 2.5  # assumed
NEUTRAL_SPEED_RATIO = 0.74  # green lap time divided by VSC lap time; median of 2019-24
PIT_LANE_LOSS_RATIO = 0.8  # fraction of pit-lane time lost to a car on track; assumed


class TimingPoints:
    """The timestamps at which each car passed each timing point.

    Attributes:
        time: Shape `(car, point)`; NaN where a car was not timed. A value may be used only at
            timestamps at or after that value.
    """

    def __init__(self, chart: LapChart) -> None:
        self._chart = chart
        line = _append_lap(chart.time)
        self.time = _stack_points(*self._compute_split_times(), line)
        self.time[:, 0] += GRID_SPACING_SECONDS * (chart.race.grid - 1) * chart.race.has_grid

    def find_latest(self, laps_done: Array, timestamps: Array) -> Array:
        """Return the index of the last point that each car had passed, as `(timestamp, car)`."""
        car, line = np.arange(len(self.time)), POINTS_PER_LAP * laps_done
        past_first, past_second = (self._usable_time[car, line + n] <= timestamps for n in (1, 2))
        return np.asarray(line + np.where(past_second, 2, past_first))

    @cached_property
    def _usable_time(self) -> Array:
        """`time`, delayed until each car that was just ahead is timed too, or for a timeout.

        Until then, such a car could have been passed or could lack the split.
        """
        previous = shift_right(self.time)
        lead = previous[:, None] - previous  # shape (car, rival, point)
        is_awaited = (lead > 0) & (lead < SPLIT_TIMEOUT_SECONDS)
        last_arrival = np.where(is_awaited, fill_nan(self.time, np.inf), -np.inf).max(1)
        return np.asarray(last_arrival.clip(self.time, self.time + SPLIT_TIMEOUT_SECONDS))

    def to_racing_time(self, timestamps: Array) -> Array:
        """Convert to a clock that slows with the field, so that a flag does not scale gaps."""
        times, slowdown, lag = self._slow_periods
        period = times[1:].searchsorted(timestamps, "right")
        current_lag = lag[period] + (timestamps - times[period]) * slowdown[period]
        return np.asarray(timestamps - current_lag)

    @cached_property
    def _slow_periods(self) -> tuple[Array, Array, Array]:
        """Each flag's start, its share of speed lost, and the seconds lost before it.

        The first entry stands for the time before any flag.
        """
        times, statuses = self._chart.flags.changes
        times, slowdown = np.append(0, times), np.append(0, 1 - get_speed_ratio(statuses))
        return times, slowdown, np.append(0, np.cumsum(slowdown[:-1] * np.diff(times)))

    @cached_property
    def racing_time(self) -> Array:
        """`time`, converted by `to_racing_time`."""
        return self.to_racing_time(self.time)

    def _estimate_missing_split(self, start: int, split: int) -> tuple[Array, Array]:
        """Estimate a car's racing time at a split that a following car reached first.

        The estimate assumes that the interval between the two cars stayed constant.

        Args:
            start: The point on the lap at which the car was last timed: 0 for the line, or 1.
            split: The later split, 1 or 2.

        Returns:
            The estimates and the timestamps from which they may be used, each of shape `(car, laps
            completed)`.
        """
        start_time, end_time = (self.racing_time[:, n::POINTS_PER_LAP] for n in (start, split))
        arrival = np.where(self.through_pit_lane, np.nan, self._usable_time)[
            :, split::POINTS_PER_LAP
        ]
        start_time, lap = start_time[:, : end_time.shape[1]], np.arange(end_time.shape[1])
        # Shape (car, rival, lap).
        behind = (start_time > start_time[:, None]) & np.isfinite(arrival)
        arrivals = np.where(behind, arrival, np.inf)
        follower, known_from = arrivals.argmin(1), arrivals.min(1)
        # The follower may have gained on every car, so keep the car behind those that it trailed.
        trailed = (start_time < start_time[:, None]) & (arrival <= known_from[:, None])
        min_time = np.where(trailed, end_time, -np.inf).max(1) + MIN_INTERVAL_SECONDS
        return np.maximum(start_time + (end_time - start_time)[follower, lap], min_time), known_from

    @cached_property
    def split_estimates(self) -> dict[tuple[int, int], tuple[Array, Array]]:
        """The results of `_estimate_missing_split`, keyed by `(start, split)`."""
        return {
            segment: self._estimate_missing_split(*segment) for segment in ((0, 1), (0, 2), (1, 2))
        }

    @cached_property
    def completed_racing_time(self) -> Array:
        """`racing_time`, with an estimate for each split that a car passed untimed."""
        completed = self.racing_time.copy()
        for (_, split), (estimate, known_from) in self.split_estimates.items():
            columns = completed[:, split::POINTS_PER_LAP]
            usable = known_from <= self.time[:, split + 1 :: POINTS_PER_LAP]
            np.copyto(columns, estimate, where=usable & np.isnan(columns))
        return completed

    @cached_property
    def pit_lane_seconds(self) -> Array:
        """Pit-lane racing time since the previous point, as `(car, point)`; NaN if unknown."""
        chart = self._chart
        entry, line = (
            _append_lap(self.to_racing_time(times)) for times in (chart.pits.entry, chart.time)
        )
        exit_time = self.to_racing_time(self._get_column("pit_out"))
        in_lap = self._voluntary_in_laps
        before_line = np.where(in_lap, line - entry, 0)
        after_line = np.where(shift_right(in_lap, False), exit_time - shift_right(line), 0)
        first, second, _ = _split_by_lap(np.isfinite(self.time))
        return _stack_points(
            after_line,
            np.where(first, 0, after_line),
            before_line + np.where(first | second, 0, after_line),
        )

    @cached_property
    def through_pit_lane(self) -> Array:
        """Points reached through the pit lane, even if the source gives only the stop's lap."""
        in_lap = self._voluntary_in_laps
        all_false = np.zeros_like(in_lap)
        return np.asarray(
            (self.pit_lane_seconds != 0) | _stack_points(all_false, all_false, in_lap)
        )

    @cached_property
    def _voluntary_in_laps(self) -> Array:
        """A `(car, lap)` mask of in-laps, except where the field was led through the pit lane."""
        pits = self._chart.pits
        led_through = pits.ordered_through | self._chart.flags.red
        return np.pad(pits.in_lap & ~led_through, ((0, 0), (0, 1)))

    def _compute_split_times(self) -> tuple[Array, Array]:
        """Compute the timestamps of the first and second splits, each as `(car, lap)`."""
        chart = self._chart
        start_time = shift_right(np.where(chart.lap > 0, chart.time, np.nan))
        completed = splits.compute_split_columns(chart.race.laps, chart.to_crossings(start_time))
        first, second = (
            fill_nan(
                _append_lap(chart.to_chart(completed[name])), self._get_unfinished_column(name)
            )
            for name in ("split_1", "split_2")
        )
        may_restart = shift_right(np.pad(chart.stops.under_red_flag, ((0, 0), (0, 1))), False)
        first = np.where(may_restart, np.nan, first)  # a standing start closes the gaps
        return self._drop_unreliable(first), self._drop_unreliable(second)

    def _drop_unreliable(self, split: Array) -> Array:
        """Drop a split that precedes its lap, or whose sector may include a suspension."""
        chart, flags = self._chart, self._chart.flags
        start_time, pit_entry = (
            shift_right(_append_lap(times)) for times in (chart.time, chart.pits.entry)
        )
        suspended = (flags.get_flag(split) == Flag.RED) | (
            find_last_time(flags.red_flag_end_times, split) > pit_entry
        )
        return np.where((split > start_time) & ~(suspended & np.isfinite(pit_entry)), split, np.nan)

    def _get_column(self, name: str) -> Array:
        """Return a column of the completed and unfinished laps, as `(car, lap)`."""
        return fill_nan(
            _append_lap(self._chart.get_column(name)), self._get_unfinished_column(name)
        )

    def _get_unfinished_column(self, name: str) -> Array:
        race, (car_count, lap_count) = self._chart.race, self._chart.shape
        cars, laps = self._unfinished_cars, race.unfinished["lap"].to_numpy()
        usable = (cars >= 0) & (laps > 0) & (laps <= lap_count)
        values = np.full((car_count, lap_count + 1), np.nan)
        values[cars[usable], laps[usable]] = race.unfinished[name].to_numpy()[usable]
        return values

    @cached_property
    def _unfinished_cars(self) -> Array:
        race = self._chart.race
        return race.get_car_indices(race.unfinished["driver"])


@lru_cache(CACHED_RACE_COUNT)
def get_timing_points(chart: LapChart) -> TimingPoints:
    """Return the points of `chart`. Callers share them, so their arrays must not be modified."""
    return TimingPoints(chart)


def get_speed_ratio(flag: Array) -> Array:
    """Return the field's speed under `flag` divided by its speed under green."""
    ratios = build_flag_lookup(dict.fromkeys(NEUTRALISING_FLAGS, NEUTRAL_SPEED_RATIO), 1.0)
    return np.asarray(ratios[np.asarray(flag, int)])


def _append_lap(by_lap: Array) -> Array:
    """Append a NaN column for the lap after the last completed one."""
    return np.concatenate([by_lap, np.full((len(by_lap), 1), np.nan)], 1)


def _stack_points(first: Array, second: Array, line: Array) -> Array:
    """Interleave three `(car, lap)` arrays into `(car, point)`. Lap 0 has only the line."""
    return np.stack([first, second, line], -1).reshape(len(line), -1)[:, 2:]


def _split_by_lap(by_point: Array) -> Array:
    """Invert `_stack_points`."""
    padded = np.concatenate([by_point[:, :2], by_point], 1)
    return np.moveaxis(padded.reshape(len(by_point), -1, POINTS_PER_LAP), -1, 0)
