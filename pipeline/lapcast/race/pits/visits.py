"""Pit-lane visits, with or without a tyre change."""

from functools import cached_property

import numpy as np

from lapcast.common.arrays import compute_scalar_median, find_last_time, shift_right
from lapcast.common.schema import Array
from lapcast.race.control.flags import Flag
from lapcast.race.control.messages import MessageType, find_message_times
from lapcast.race.control.track_status import TrackStatus
from lapcast.race.timing.crossings import Crossings

MIN_CONVOY_ENTRY_FRACTION = 0.9  # if this fraction enters the pit lane together, it was led through
MAX_ORDER_LEAD_SECONDS = 60  # the route may be announced before the safety car; assumed
CONVOY_WINDOW_SECONDS = 60.0  # cars that cross the line within this interval are a group
MIN_GREEN_CONVOY_CARS = 10
MIN_STATIONARY_SECONDS = 1.3  # a visit this much shorter than the median stop changed no tyres


class PitVisits:
    """Pit-lane visits, as `(car, lap)` arrays.

    Attributes:
        within_lap: Laps that contain both the entry and the exit of a visit.
        entry: The pit entry timestamp on an in-lap; NaN on other laps.
        in_lap: Laps that ended with a pit entry.
        out_lap: Observed laps that followed an in-lap.
        in_or_out_lap: The union of `in_lap` and `out_lap`.
        lane_time: Seconds in the pit lane on an out-lap; 0 on other laps.
    """

    def __init__(self, crossings: Crossings, flags: TrackStatus) -> None:
        self._crossings, self._flags = crossings, flags
        entry_time, exit_time = crossings.get_column("pit_in"), crossings.get_column("pit_out")
        # A visit can begin and end within one lap, as after a start behind the safety car.
        self.within_lap = (entry_time > crossings.race.start) & (exit_time > entry_time)
        self.entry = np.where(self.within_lap, np.nan, entry_time)
        self.in_lap = np.isfinite(self.entry)
        self.out_lap = shift_right(self.in_lap, False) & crossings.observed
        self.in_or_out_lap = self.in_lap | self.out_lap
        self.lane_time = np.where(self.out_lap, exit_time - shift_right(self.entry), 0)

    @cached_property
    def ordered_through(self) -> Array:
        """In-laps on which race control had routed the field through the pit lane."""
        return np.asarray(self.in_lap & self.is_pit_route_ordered(self._crossings.time))

    def is_pit_route_ordered(self, timestamps: Array) -> Array:
        """Return whether the safety car's route was through the pit lane at each timestamp."""
        order_time, cancel_time = (
            find_last_time(times, timestamps) for times in self._route_order_times
        )
        active = order_time > np.maximum(
            cancel_time, self._flags.get_last_change_time(timestamps) - MAX_ORDER_LEAD_SECONDS
        )
        return np.asarray(active & (self._flags.get_flag(timestamps) == Flag.SAFETY_CAR))

    @cached_property
    def _route_order_times(self) -> list[Array]:
        """The times of the orders to use the pit lane, and of those to use the straight."""
        routes = MessageType.THROUGH_PIT_LANE, MessageType.ALONG_STRAIGHT
        return [find_message_times(self._crossings.race.messages, route) for route in routes]

    @cached_property
    def convoy_range(self) -> tuple[Array, Array]:
        """For each lap, the index range of the crossings near its start and known by its end."""
        return self.find_nearby_crossings(shift_right(self._crossings.time), self._crossings.time)

    def find_nearby_crossings(
        self, crossing_times: Array, timestamps: Array
    ) -> tuple[Array, Array]:
        """Find the crossings within `CONVOY_WINDOW_SECONDS` of `crossing_times`.

        Returns:
            The start and exclusive end indices, limited to the crossings known at `timestamps`.
        """
        start = self._crossings.count_crossings(crossing_times - CONVOY_WINDOW_SECONDS)
        return start, self._crossings.count_crossings(
            np.minimum(crossing_times + CONVOY_WINDOW_SECONDS, timestamps)
        )

    def has_field_entered(self, start: Array, end: Array) -> Array:
        """Return whether nearly all crossings in each range [`start`, `end`) ended an in-lap."""
        cumulative_entries = np.append(0, self._crossings.to_crossings(self.in_lap).cumsum())
        entry_count = cumulative_entries[end] - cumulative_entries[start]
        return np.asarray(entry_count >= MIN_CONVOY_ENTRY_FRACTION * (end - start))

    @cached_property
    def in_convoy(self) -> Array:
        """Out-laps after the whole field entered the pit lane together, or was ordered to."""
        start, end = self.convoy_range
        # Under a green flag, a few cars that stop together may be alone on that part of the lap.
        large_enough = shift_right(self._flags.neutralised, False) | (
            end - start >= MIN_GREEN_CONVOY_CARS
        )
        whole_field = large_enough & self.has_field_entered(start, end)
        return np.asarray(self.out_lap & (whole_field | shift_right(self.ordered_through, False)))

    def estimate_min_stop_seconds(self, timestamp: float) -> float:
        """Estimate a tyre change's minimum pit-lane time from green stops up to `timestamp`."""
        under_green = self.out_lap & ~shift_right(self._flags.neutralised, False) & ~self.in_convoy
        lane_times = self.lane_time[under_green & (self._crossings.time <= timestamp)]
        return compute_scalar_median(lane_times) - MIN_STATIONARY_SECONDS
