"""Each car's progress through the race at given timestamps."""

from functools import cached_property

import numpy as np

from lapcast.common.arrays import find_last_time
from lapcast.common.schema import Array
from lapcast.race.control.messages import MessageType, find_message_times
from lapcast.race.lap_chart import get_lap_chart
from lapcast.race.race import Race


class RaceProgress:
    """Each car's completed laps at given timestamps.

    Arrays have shape `(timestamp, car)`, or `(timestamp, 1)` for race-wide values.

    Attributes:
        race: The race.
        chart: The race's lap chart.
        time: The timestamps, in seconds on the session clock.
        car: The car indices, of shape `(car,)`.
        laps_done: The laps that each car has completed.
        lap: The laps that the leader has completed.
        last_crossing_time: When each car last crossed the line; initially the race start.
        flag: The `Flag` code.
    """

    def __init__(self, race: Race, timestamps: Array) -> None:
        self.race, self.chart = race, get_lap_chart(race)
        self.time = np.asarray(timestamps, float)[:, None]
        self.car = np.arange(len(race.entries))
        self.laps_done = self.chart.laps_completed[self.chart.count_crossings(self.time[:, 0])]
        self.lap = self.laps_done.max(1, keepdims=True)
        self.last_crossing_time = self.get_latest(self.chart.time)
        self.flag = self.chart.flags.get_flag(self.time)

    def get_latest(self, chart: Array, lag: int = 0) -> Array:
        """Return the value of a `(car, lap)` array `lag` laps before each car's latest lap.

        The result has shape `(timestamp, car)`, and is NaN where fewer than `lag` laps are
        complete.
        """
        values = chart[self.car, np.maximum(self.laps_done - lag, 0)]
        return np.where(self.laps_done >= lag, values, np.nan) if lag else np.asarray(values)

    def get_weather(self, column: str) -> Array:
        """Return the latest weather reading in `column` at each timestamp."""
        return self.chart.get_weather(column, self.time)

    def find_last_message_time(self, message_type: MessageType) -> Array:
        """Return the time of the latest message of `message_type`; minus infinity if none."""
        return find_last_time(find_message_times(self.race.messages, message_type), self.time)

    @cached_property
    def flag_start_time(self) -> Array:
        """When the flag last changed; the race start if it has no earlier status."""
        return self.chart.flags.get_last_change_time(self.time, self.race.start)

    @cached_property
    def leader_crossing_time(self) -> Array:
        """When the leader's latest lap was first completed."""
        on_lead_lap = np.where(self.laps_done == self.lap, self.last_crossing_time, np.inf)
        return np.asarray(on_lead_lap.min(1, keepdims=True))

    @cached_property
    def laps_down(self) -> Array:
        """The number of times that the leader has lapped each car."""
        leader_laps = self.chart.laps_completed.max(1)
        return np.asarray(
            leader_laps[self.chart.count_crossings(self.last_crossing_time)] - self.laps_done
        )

    @cached_property
    def lap_seconds(self) -> Array:
        """The field's median lap time as of the latest clean lap."""
        return self.chart.pace.get_lap_seconds(self.time)
