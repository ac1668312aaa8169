"""The running order and the gaps between cars, from each car's last timing point."""

import numpy as np

from lapcast.common.arrays import compute_median, fill_nan
from lapcast.common.schema import Array
from lapcast.race.pits.current_visit import CurrentVisit
from lapcast.race.timing.progress import RaceProgress
from lapcast.race.timing.reference_car import compute_reference_times
from lapcast.race.timing.timing_points import (
    GRID_SPACING_SECONDS,
    MIN_INTERVAL_SECONDS,
    PIT_LANE_LOSS_RATIO,
    POINTS_PER_LAP,
    get_timing_points,
)

# All assumed.
MAX_LAP_TIME_RATIO = 2.2  # maximum expected lap time, relative to the racing pace
LINE_TOLERANCE_SECONDS = 60.0  # a car with a smaller delay at the line may be in a slow queue
MAX_PASS_SECONDS = 3.0  # a known order overrides an estimated gap up to this size
POST_PASS_INTERVAL_SECONDS = 0.4
DEFAULT_LANE_SECONDS = 25.0  # until the race's stops provide a median


class Gaps:
    """Gap estimates as `(timestamp, car)` arrays, in seconds of racing time.

    Attributes:
        points: The race's timing points.
        point: The index of the last timing point that each car passed.
        estimate: Each car's deficit to the reference car, including later pit-lane time.
        behind_reference: `estimate`, increased for a car that is overdue at the line.
        stop_unmeasured: Cars that entered the pit lane and have not been timed on track since.
        stop_seconds: The part of `behind_reference` that such a stop has cost so far.
        late_to_pit_entry: The part of `stop_seconds` that the car alone lost before the pit entry.
    """

    def __init__(
        self,
        progress: RaceProgress,
        visit: CurrentVisit,
        racing: Array,
        running: Array,
        feed_order: Array,
    ) -> None:
        self.points = points = get_timing_points(progress.chart)
        self.point = points.find_latest(progress.laps_done, progress.time)
        self._car, self._line = progress.car, POINTS_PER_LAP * progress.laps_done
        self._reference = compute_reference_times(progress, points)
        # Shape (timestamp, car, rival): the rival's interval to the car at the car's last point.
        self._rival_delay = (
            points.time.T[self.point] - points.time[progress.car, self.point][..., None]
        )

        past_line = visit.past_line & (self.point == self._line) & racing
        self.stop_unmeasured = past_line | (visit.entering & racing)
        on_track = self._estimate_deficit(progress, past_line)
        self.estimate = on_track + self._estimate_lane_loss(progress, visit, past_line)
        min_deficit = self._compute_min_deficit(progress, running, feed_order)
        pending_at_line = racing & (progress.laps_done < progress.lap)
        self.behind_reference = np.maximum(
            self.estimate, np.where(pending_at_line, min_deficit, -np.inf)
        )

        before_entry = points.find_latest(
            (progress.laps_done - 1).clip(0), progress.last_crossing_time
        )
        before_stop = fill_nan(
            np.where(past_line, self._compute_deficit(before_entry), np.nan), on_track
        )
        self.stop_seconds = (self.behind_reference - before_stop) * self.stop_unmeasured
        due_at_line = self._get_reference(self._line + POINTS_PER_LAP * ~past_line) + before_stop
        delay = fill_nan(points.to_racing_time(visit.entry) - due_at_line, 0).clip(0)
        # A flag or rain slows the first car to meet it, and then every other.
        is_own_delay = ~visit.neutralised & ~(progress.get_weather("rain") > 0)
        self.late_to_pit_entry = delay * (self.stop_unmeasured & visit.timed & is_own_delay)

    def measure_interval(self, rival: Array) -> Array:
        """Measure the real seconds behind a rival, at the last point that both cars passed.

        Args:
            rival: The car index of each car's rival, of shape `(timestamp, car)`.
        """
        time = self.points.time
        point = np.minimum(self.point, np.take_along_axis(self.point, rival, 1))
        interval = np.full(point.shape, np.nan)
        for _ in range(POINTS_PER_LAP):
            measured = time[self._car, point] - time[rival, point]
            interval = fill_nan(interval, np.where(point > 0, measured, np.nan))
            point = (point - 1).clip(0)
        return interval

    def _get_reference(self, point: Array) -> Array:
        return np.take_along_axis(self._reference, point, 1)

    def _compute_deficit(self, point: Array) -> Array:
        return np.asarray(self.points.racing_time[self._car, point] - self._get_reference(point))

    def _estimate_deficit(self, progress: RaceProgress, past_line: Array) -> Array:
        """Estimate the deficit at each car's last point; a missing split adds no deficit."""
        deficit = self._compute_deficit(self.point)
        for (start, split), estimates in self.points.split_estimates.items():
            arrival, known_from = map(progress.get_latest, estimates)
            missing = (
                (self.point == self._line + start) & (known_from <= progress.time) & ~past_line
            )
            deficit = np.where(missing, arrival - self._get_reference(self._line + split), deficit)
        # A missing split must not gain a position on a rival that was ahead and was timed since.
        trailed = (self._rival_delay < 0) & (self.point[:, None] > self.point[..., None])
        neither_stopping = ~past_line[:, None] & ~past_line[..., None]
        return _apply_order(deficit, trailed & neither_stopping, MIN_INTERVAL_SECONDS)

    def _estimate_lane_loss(
        self, progress: RaceProgress, visit: CurrentVisit, past_line: Array
    ) -> Array:
        """Estimate the seconds lost in the pit lane since each car's last point."""
        # An archive lacks the exit of a car that retires on its out-lap, so an overdue exit is not
        # evidence of a slow stop.
        usual_exit = visit.entry + fill_nan(visit.median_lane_time, DEFAULT_LANE_SECONDS)
        start_time = np.where(past_line, progress.last_crossing_time, visit.entry)
        end_time = fill_nan(visit.exit, np.minimum(usual_exit, progress.time))
        seconds = self.points.to_racing_time(end_time) - self.points.to_racing_time(start_time)
        voluntary = self.stop_unmeasured & visit.timed & ~visit.suspended & ~visit.ordered_through
        return np.where(voluntary, PIT_LANE_LOSS_RATIO * seconds.clip(0), 0)

    def _compute_min_deficit(
        self, progress: RaceProgress, running: Array, feed_order: Array
    ) -> Array:
        """Compute the deficit if the car crossed the line now, less a tolerance unless passed."""
        is_ahead = (progress.laps_done[:, None] > progress.laps_done[..., None]) & running[:, None]
        behind_in_feed = feed_order[:, None] > feed_order[..., None]
        overtaken = ((self._rival_delay > 0) & is_ahead & ~behind_in_feed).any(2)
        due_time = self._get_reference(self._line + POINTS_PER_LAP)
        tolerance = LINE_TOLERANCE_SECONDS * ~overtaken
        return np.asarray(self.points.to_racing_time(progress.time) - due_time - tolerance)


def apply_passes(deficit: Array, position: Array, on_track: Array) -> Array:
    """Move each car just behind any rival that has passed it since they were last timed.

    Args:
        deficit: Seconds behind the reference car, of shape `(timestamp, car)`.
        position: The known running order, of the same shape.
        on_track: A mask of the cars to which the order applies.
    """
    is_ahead = (position[:, None] < position[..., None]) & on_track[:, None] & on_track[..., None]
    return _apply_order(deficit, is_ahead, POST_PASS_INTERVAL_SECONDS)


def _apply_order(deficit: Array, is_ahead: Array, interval: float) -> Array:
    """Move a car `interval` seconds behind each close rival that `is_ahead` marks."""
    rival_deficit = deficit[:, None] - deficit[..., None]
    out_of_order = is_ahead & (rival_deficit > 0) & (rival_deficit < MAX_PASS_SECONDS)
    return np.asarray(deficit + (rival_deficit + interval).max(2, where=out_of_order, initial=0))


def compute_grid_gaps(position: Array) -> Array:
    """Compute the seconds behind the leader at a start or restart."""
    return np.asarray(GRID_SPACING_SECONDS * (position - 1))


def estimate_lap_seconds(progress: RaceProgress, running: Array) -> Array:
    """Estimate the current lap's duration from the latest laps, of shape `(timestamp, 1)`."""
    chart = progress.chart
    duration = progress.get_latest(np.where(chart.pits.in_or_out_lap, np.nan, chart.duration))
    lead_lap_median = compute_median(duration, progress.laps_done == progress.lap)
    field_median = compute_median(duration, running)
    seconds = fill_nan(lead_lap_median, fill_nan(field_median, progress.lap_seconds))
    return np.asarray(np.minimum(seconds, MAX_LAP_TIME_RATIO * progress.lap_seconds))
