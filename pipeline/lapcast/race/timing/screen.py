"""The live feed's timing screen, which also updates between line crossings."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lapcast.common.schema import Array
from lapcast.race.tyres.compounds import COMPOUNDS_2018

COMPOUND_NAMES = tuple(COMPOUNDS_2018)


class TimingSnapshot(NamedTuple):
    """The timing screen's values as `(timestamp, car)` arrays; NaN where the feed has none."""

    position: Array
    gap: Array  # seconds behind the leader
    interval: Array
    laps_down: Array
    in_pit: Array
    compound: Array  # an index into `COMPOUND_NAMES`
    tyre_age: Array
    stops: Array


class TimingScreen(NamedTuple):
    """The history of the timing screen. Only the live feed has one, and it is not stored.

    Attributes:
        times: The timestamp of each frame, ascending.
        frames: Arrays of shape `(field, slot)`, with the fields of `TimingSnapshot`.
        slots: The slot index of each entry.
        origin: The zero of the race's clock, on the clock of `times`.
    """

    times: Sequence[float] = ()
    frames: Sequence[Array] = ()
    slots: Sequence[int] = ()
    origin: float = 0.0

    def get_snapshot(self, timestamps: Array, car_count: int) -> TimingSnapshot:
        """Return the latest frame at each timestamp, given on the race's clock."""
        values = np.full((len(TimingSnapshot._fields), len(timestamps), car_count), np.nan)
        for row, timestamp in enumerate(timestamps if self.times else ()):
            if frame_count := bisect_right(self.times, timestamp + self.origin):
                values[:, row] = self.frames[frame_count - 1][:, self.slots]
        return TimingSnapshot(*values)
