"""Record the feed's positions, gaps and tyres as the frames of a `TimingScreen`."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lapcast.common.schema import Array
from lapcast.race.race import MAX_CARS
from lapcast.race.timing.screen import COMPOUND_NAMES, TimingScreen, TimingSnapshot
from lapcast.sources.feed.car import Car
from lapcast.sources.feed.protocol import parse_number

# Row indices of a frame. The rows from `IN_PIT_ROW` are in_pit, compound, tyre_age and stops.
POSITION_ROW = TimingSnapshot._fields.index("position")
GAP_ROW = TimingSnapshot._fields.index("gap")
INTERVAL_ROW = TimingSnapshot._fields.index("interval")
LAPS_DOWN_ROW = TimingSnapshot._fields.index("laps_down")
IN_PIT_ROW = TimingSnapshot._fields.index("in_pit")
# How long the last valid order is kept while two cars have the same position.
MAX_ORDER_CONFLICT_SECONDS = 5.0
MAX_FRAMES = 50_000


class Tower:
    """The timing tower's history, as frames of shape `(TimingSnapshot field, car slot)`."""

    def __init__(self) -> None:
        self.edit_count = 0  # excludes changes to gaps and intervals
        self._current_frame = np.full((len(TimingSnapshot._fields), MAX_CARS), np.nan, np.float32)
        self._positions: dict[int, float] = {}  # as sent, by slot
        self._times: list[float] = []
        self._frames: list[Array] = []
        self._changed = self._reordered = False
        self._updates_order = False  # some sources send positions only on the grid
        self._conflict_start = math.inf

    def build_timing_screen(self, cars: list[Car], origin: float) -> TimingScreen:
        """Return the frames so far for `cars`. `origin` is the zero of the race's clock."""
        return TimingScreen(self._times[:], self._frames[:], [car.slot for car in cars], origin)

    def apply_line(self, car: Car, line: dict[str, Any], start_time: float) -> None:
        """Apply a line's position and gaps. Positions apply only once one is sent in the race.

        Args:
            car: The car that `line` describes.
            line: The car's entry in `Lines`.
            start_time: The time of lights out; NaN if it has not been received.
        """
        if "Position" in line:
            self._positions[car.slot], self._reordered = parse_number(line["Position"]), True
            self._updates_order |= car.lap_count > 0 or not math.isnan(start_time)
        if "GapToLeader" in line:
            gap, laps_down = _parse_gap(str(line["GapToLeader"]))
            self._current_frame[GAP_ROW, car.slot] = gap
            self._current_frame[LAPS_DOWN_ROW, car.slot] = laps_down
            self._changed = True
        if "Value" in (interval := line.get("IntervalToPositionAhead", ())):
            self._current_frame[INTERVAL_ROW, car.slot] = parse_number(interval["Value"])
            self._changed = True

    def update_car_state(self, car: Car, racing: bool) -> None:
        """Copy the pit state and tyres of `car` into the current frame."""
        tyres = car.tyres.get_provisional_columns(car.lap_count)
        compound = COMPOUND_NAMES.index(tyres["compound"]) if tyres["compound"] else math.nan
        values = car.in_pit and racing, compound, tyres["tyre_life"], tyres["stint"] - 1
        self._edit_cells(self._current_frame[IN_PIT_ROW:, car.slot], values)

    def record_frame(self, time: float) -> None:
        """Store the current frame if it has changed. Call this after each message.

        A later message never modifies a stored frame, unless there are already `MAX_FRAMES`.
        """
        if self._reordered or time - self._conflict_start > MAX_ORDER_CONFLICT_SECONDS:
            self._update_positions(time)
        if not self._changed:
            return
        if self._times and (time <= self._times[-1] or len(self._frames) == MAX_FRAMES):
            self._frames[-1] = self._current_frame.copy()
        else:
            self._times.append(time)
            self._frames.append(self._current_frame.copy())
        self._changed = False

    def _update_positions(self, time: float) -> None:
        self._reordered, positions = False, np.full(MAX_CARS, np.nan, np.float32)
        if len(set(self._positions.values())) == len(self._positions) and self._updates_order:
            positions[list(self._positions)] = list(self._positions.values())
            self._conflict_start = math.inf
        elif time - self._conflict_start <= MAX_ORDER_CONFLICT_SECONDS:
            self._conflict_start = min(self._conflict_start, time)
            return
        else:
            self._conflict_start = math.inf
        self._edit_cells(self._current_frame[POSITION_ROW], positions)

    def _edit_cells(self, cells: Array, values: ArrayLike) -> None:
        """Assign `values` to `cells`, a view of the current frame, and count any change."""
        previous_bytes = cells.tobytes()  # unlike floats, the bytes of two NaNs compare equal
        cells[:] = values
        if cells.tobytes() != previous_bytes:
            self._changed = True
            self.edit_count += 1


def _parse_gap(text: str) -> tuple[float, float]:
    """Return the seconds and laps behind the leader in `+1.2`, `1 L` or the leader's `LAP 5`."""
    if "L" not in text:
        return parse_number(text), 0
    seconds = 0 if text.startswith("LAP") else math.nan
    return seconds, parse_number(text.rstrip(" L")) if text.endswith("L") else 0
