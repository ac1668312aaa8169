"""Each car's position at each timing point, from the order of arrival."""

import numpy as np

from lapcast.race.lap_chart import LapChart
from lapcast.race.timing.timing_points import POINTS_PER_LAP, TimingPoints


class RunningOrder:
    """The order in which the cars reached each timing point.

    Attributes:
        time: When each car reached each point, as `(car, point)`; NaN where it was not timed.
        via_pit_lane: A `(car, point)` mask of the points that a car reached through the pit lane.
    """

    def __init__(self, chart: LapChart, points: TimingPoints) -> None:
        # The car's time at this point or at its next timed one, which bounds a missing split.
        self._reached_time = np.fmin.accumulate(points.time[:, ::-1], 1)[:, ::-1]
        # A split after the end of its lap is faulty.
        self.time = np.where(points.time > self._reached_time, np.nan, points.time)
        self.via_pit_lane = np.zeros(self.time.shape, bool)
        cars, laps = np.nonzero(chart.pits.in_lap | chart.pits.within_lap)
        for offset in (0, 1):
            self.via_pit_lane[cars, laps * POINTS_PER_LAP + offset] = True

    def get_position(self, car: int, point: int) -> int:
        """Return the position of `car` at `point`, counting only the cars known to be ahead."""
        return int(np.count_nonzero(self._reached_time[:, point] < self.time[car, point])) + 1

    def is_position_certain(self, car: int, point: int, time: float) -> bool:
        """Return whether `get_position` is known at `time` to be exact.

        Every car is timed at the line, but a split can be missing. A car that began the lap ahead
        and has no time at a split may therefore be still ahead, or may have stopped.
        """
        line = point - point % POINTS_PER_LAP
        was_ahead = self._reached_time[:, line] < self.time[car, line]
        is_known = (self.time[:, point] <= time) | (
            self._reached_time[:, point] < self.time[car, point]
        )
        return not (was_ahead & ~is_known & ~self.via_pit_lane[:, line]).any()

    def find_last_position(self, car: int, lap: int, time: float) -> int | None:
        """Return the latest certain position of `car` on `lap` at `time`; never the grid slot."""
        line = (lap - 1) * POINTS_PER_LAP
        for point in reversed(range(max(line, 1), line + POINTS_PER_LAP)):
            if self.time[car, point] <= time and self.is_position_certain(car, point, time):
                return self.get_position(car, point)
        return None
