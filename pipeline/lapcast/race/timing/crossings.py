"""Line crossings: the car, lap and timestamp of each completed lap."""

from functools import cached_property

import numpy as np

from lapcast.common.arrays import fill_nan, lookup_as_of, shift_right
from lapcast.common.schema import Array
from lapcast.race import reference_data
from lapcast.race.race import Race

MAX_AGE_LAPS = 1.6  # an older lap is too stale to represent the current pace


class Crossings:
    """A race's line crossings, both in time order and as `(car, lap)` arrays.

    In a `(car, lap)` array, rows follow `race.entries`, column 0 is the start, and an unobserved
    lap is NaN or False.

    Attributes:
        race: The race.
        spec: The race's circuit properties and special rules.
        cars: The car index of each crossing.
        laps: The lap that each crossing completed.
        crossing_times: The timestamp of each crossing, ascending.
        leading: Whether each crossing was the first to complete its lap.
        shape: The shape of a `(car, lap)` array.
        lap: The lap number, as `(car, lap)`.
        time: The timestamp at which each lap ended, as `(car, lap)`.
        observed: A `(car, lap)` mask of the laps that have a crossing.
        duration: The lap time in seconds, as `(car, lap)`.
        laps_completed: Shape `(crossing + 1, car)`; row n has the lap counts after n crossings.
    """

    def __init__(self, race: Race) -> None:
        self.race = race
        self.spec = reference_data.get_race_spec(race.key, race.circuit_id)

        self.cars = race.get_car_indices(race.laps["driver"])
        self.laps = race.laps["lap"].to_numpy()
        self.crossing_times = race.laps["time"].to_numpy()
        leader_lap = np.maximum.accumulate(self.laps)
        self.leading = self.laps > shift_right(leader_lap, 0)

        self.shape = len(race.entries), int(self.laps.max(initial=0)) + 1
        self.lap = np.broadcast_to(np.arange(self.shape[1]), self.shape)
        self.time = self.get_column("time")
        self.time[:, 0] = race.start
        self.observed = np.isfinite(self.time)
        self.duration = fill_nan(self.time - shift_right(self.time), self.get_column("lap_time"))

        completed = np.zeros((len(self.cars) + 1, self.shape[0]), int)
        completed[np.arange(1, len(completed)), self.cars] = self.laps
        self.laps_completed = np.maximum.accumulate(completed)

    def get_column(self, name: str) -> Array:
        """Return a numeric column of `race.laps` as a `(car, lap)` array."""
        return self.to_chart(self.race.laps[name].to_numpy())

    def to_chart(self, crossing_values: Array) -> Array:
        """Scatter a `(crossing,)` array into a `(car, lap)` array, with NaN elsewhere."""
        chart = np.full(self.shape, np.nan)
        chart[self.cars, self.laps] = crossing_values
        return chart

    def to_crossings(self, chart: Array) -> Array:
        """Gather a `(car, lap)` array into a `(crossing,)` array; the inverse of `to_chart`."""
        return np.asarray(chart[self.cars, self.laps])

    def group_by_period(self, chart: Array) -> Array:
        """Convert `(car, lap)` to `(period, car)`. In period n, the leader has completed n laps."""
        values = np.full(self.shape[::-1], np.nan)
        values[np.maximum.accumulate(self.laps), self.cars] = self.to_crossings(chart)
        return values

    def count_crossings(self, timestamps: Array) -> Array:
        """Count the crossings at or before each timestamp."""
        return np.searchsorted(self.crossing_times, timestamps, "right")

    def get_field_at_crossings(self, values: Array) -> Array:
        """Return every car's value on its latest lap at each crossing.

        Args:
            values: An array of shape `(car, lap)`.

        Returns:
            An array of shape `(crossing, car)`; NaN where the lap is older than `MAX_AGE_LAPS`.
        """
        latest_laps = np.arange(self.shape[0]), self.laps_completed[1:]
        age_seconds = self.crossing_times[:, None] - self.time[latest_laps]
        recent = age_seconds < MAX_AGE_LAPS * self.spec.lap_seconds
        return np.where(recent, values[latest_laps], np.nan)

    @cached_property
    def interval(self) -> Array:
        """Seconds behind the car ahead on track, on whichever lap it is, as `(car, lap)`."""
        return self.to_chart(self.crossing_times - shift_right(self.crossing_times))

    @cached_property
    def gap(self) -> Array:
        """Seconds behind the first car to complete each lap, as `(car, lap)`."""
        return np.asarray(self.time - np.fmin.reduce(self.time))

    @cached_property
    def position(self) -> Array:
        """The 1-based order in which the cars completed each lap, as `(car, lap)`."""
        has_completed_lap = self.laps_completed[1:] >= self.laps[:, None]
        return self.to_chart(has_completed_lap.sum(1))

    def get_weather(self, column: str, timestamps: Array) -> Array:
        """Return the latest weather reading in `column` at each timestamp; NaN if there is none."""
        table = self.race.weather
        readings = lookup_as_of(table["time"].to_numpy(), table[column].to_numpy(), timestamps)
        return np.where(np.isnan(timestamps), np.nan, readings)
