"""Lap times relative to the field."""

from functools import cached_property

import numpy as np

from lapcast.common.arrays import compute_median, lookup_as_of, shift_right
from lapcast.common.schema import Array
from lapcast.race.control.track_status import TrackStatus
from lapcast.race.pits.visits import PitVisits
from lapcast.race.timing.crossings import Crossings


class Pace:
    """Lap times relative to the field, as `(car, lap)` arrays in seconds.

    Attributes:
        clean: A mask of the representative laps: not lap 1, a pit lap, neutralised or a restart.
    """

    def __init__(self, crossings: Crossings, flags: TrackStatus, pits: PitVisits) -> None:
        self._crossings, self._pits = crossings, pits
        after_red = shift_right(flags.red, False)
        restart = shift_right(flags.neutralised, False) | shift_right(after_red, False)
        racing = ~(flags.neutralised | restart | pits.in_or_out_lap)
        self.clean = racing & (crossings.lap > 1) & np.isfinite(crossings.duration)

    @cached_property
    def clean_duration(self) -> Array:
        """The lap time on clean laps; NaN on others."""
        return np.where(self.clean, self._crossings.duration, np.nan)

    @cached_property
    def field_median(self) -> Array:
        """The field's median racing lap time at the end of each lap."""
        crossings = self._crossings
        unrepresentative = self._pits.in_or_out_lap | (crossings.lap == 1)
        latest_laps = crossings.get_field_at_crossings(
            np.where(unrepresentative, np.nan, crossings.duration)
        )
        return crossings.to_chart(compute_median(latest_laps)[:, 0])

    @cached_property
    def seconds_lost(self) -> Array:
        """The lap time minus `field_median`, on every lap."""
        return np.asarray(self._crossings.duration - self.field_median)

    @cached_property
    def relative(self) -> Array:
        """`seconds_lost` on clean laps; NaN on others."""
        return np.where(self.clean, self.seconds_lost, np.nan)

    def get_lap_seconds(self, timestamps: Array) -> Array:
        """Return `field_median` of the latest clean lap at each timestamp, else the circuit's."""
        crossings = self._crossings
        pace = crossings.to_crossings(np.where(self.clean, self.field_median, np.nan))
        known = np.isfinite(pace)
        return lookup_as_of(
            crossings.crossing_times[known], pace[known], timestamps, crossings.spec.lap_seconds
        )
