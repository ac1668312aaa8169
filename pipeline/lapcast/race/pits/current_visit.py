"""Each car's current pit-lane visit, from the pit entry to the end of the out-lap."""

from functools import cached_property

import numpy as np

from lapcast.common.arrays import compute_median, fill_nan, find_last_time
from lapcast.common.schema import Array
from lapcast.race.control.flags import NEUTRALISING_FLAGS, Flag
from lapcast.race.timing.current_lap import CurrentLap
from lapcast.race.timing.progress import RaceProgress

# A source that gives only the lap of a stop sets the pit entry time to the line crossing.
LINE_ENTRY_TOLERANCE_SECONDS = 0.002
# Assumed. An archive lacks the pit exit of a car that retires on its out-lap, so every visit is
# treated as completed after this timeout.
VISIT_TIMEOUT_SECONDS = 40.0
MIN_STOP_COUNT = 3  # for a median over the race's stops; assumed


class CurrentVisit:
    """Each car's current pit-lane visit, as `(timestamp, car)` arrays.

    Attributes:
        past_line: Cars whose last completed lap was an in-lap.
        timed: False where the source gives only the lap of the stop, not its entry time.
        entering: Cars that have entered the pit lane and not yet reached the line.
        entry: The pit entry timestamp, or NaN.
        exit: The pit exit timestamp, or NaN.
        lane_time: Seconds from `entry` to `exit`.
        in_lane: Cars that have entered the pit lane and not been observed on track since.
        completed: Visits after which the car has rejoined, or that have timed out.
        in_progress: Visits that have begun and are not completed.
        flag: The flag at the pit exit, or the current flag before the exit.
        neutralised: Whether `flag` is one of `NEUTRALISING_FLAGS`.
        in_convoy: Completed, neutralised visits that nearly all nearby cars also made.
        ordered_through: Visits for which race control routed the field through the pit lane.
        suspended: Whether a red flag is active, or has ended since `entry`.
        time_penalty_seconds: Seconds of the time penalties that the visit serves.
        visit_penalty_seconds: Seconds of the drive-through or stop-go penalties that it serves.
    """

    def __init__(self, progress: RaceProgress, current_lap: CurrentLap) -> None:
        self._time, self._chart = progress.time, progress.chart
        pits, flags = progress.chart.pits, progress.chart.flags
        last_entry = progress.get_latest(pits.entry)
        self.past_line = np.isfinite(last_entry)
        self.timed = ~(
            np.abs(progress.last_crossing_time - last_entry) < LINE_ENTRY_TOLERANCE_SECONDS
        )

        entering = (current_lap.pit_in > progress.race.start) & ~(
            current_lap.pit_out > current_lap.pit_in
        )
        self.entering = entering & (self.timed | ~self.past_line)
        self.entry = fill_nan(last_entry, np.where(entering, current_lap.pit_in, np.nan))
        self.exit = np.where(self.past_line & self.timed, current_lap.pit_out, np.nan)
        self.lane_time = self.exit - self.entry

        on_track = np.isfinite(self.exit) | np.isfinite(current_lap.split_1)
        rejoined = self.past_line & self.timed & on_track
        self.in_lane = self.entering | (self.past_line & ~rejoined)
        timed_out = (
            self.past_line & self.timed & (progress.time - self.entry > VISIT_TIMEOUT_SECONDS)
        )
        self.completed = rejoined | timed_out
        self.in_progress = self.entering | (self.past_line & ~self.completed)

        self.flag = flags.get_flag(np.fmin(self.exit, progress.time))
        self.neutralised = np.isin(self.flag, NEUTRALISING_FLAGS)
        self.in_convoy = self.neutralised & self.completed
        if self.in_convoy.any():
            self.in_convoy &= pits.has_field_entered(
                *pits.find_nearby_crossings(progress.last_crossing_time, progress.time)
            )
        latest_entry = np.where(self.entering, current_lap.pit_in, progress.last_crossing_time)
        self.ordered_through = pits.is_pit_route_ordered(latest_entry) & np.isfinite(self.entry)
        red_flag_end_time = find_last_time(flags.red_flag_end_times, progress.time)
        self.suspended = (progress.flag == Flag.RED) | (red_flag_end_time > self.entry)

        self.time_penalty_seconds, self.visit_penalty_seconds = self._compute_served_penalties()

    @cached_property
    def median_lane_time(self) -> Array:
        """The median pit-lane seconds of the stops so far, of shape `(timestamp, 1)`.

        It is NaN until there have been `MIN_STOP_COUNT` stops.
        """
        chart = self._chart
        lane_times = np.append(chart.pits.lane_time, np.nan)
        routine = chart.stops.tyre_change & ~chart.stops.under_red_flag & (chart.pits.lane_time > 0)
        stop_indices = np.append(np.flatnonzero(routine), -1)
        known = np.append(chart.time, np.inf)[stop_indices] <= self._time
        has_min_stops = known.sum(1, keepdims=True) >= MIN_STOP_COUNT
        return np.where(has_min_stops, compute_median(lane_times[stop_indices], known), np.nan)

    def _compute_served_penalties(self) -> tuple[Array, Array]:
        """Compute `time_penalty_seconds` and `visit_penalty_seconds`."""
        time_penalty_seconds, visit_penalty_seconds = np.zeros((2, *self.entry.shape))
        for penalty in self._chart.penalties:
            car = penalty.car
            unserved = self._time[:, 0] < self._chart.stops.find_served_time(penalty)
            due = unserved & (self.entry[:, car] > penalty.time) & ~self.suspended[:, car]
            if penalty.requires_pit_visit:
                visit_penalty_seconds[:, car] += penalty.seconds * (due & ~self.neutralised[:, car])
            else:
                time_penalty_seconds[:, car] += penalty.seconds * (
                    due & ~self.ordered_through[:, car]
                )
        return time_penalty_seconds * (visit_penalty_seconds == 0), visit_penalty_seconds
