"""One lap's telemetry, which gives the circuit's outline and its time against distance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lapcast.common.errors import LapcastError
from lapcast.common.schema import Array

SAMPLE_COUNT_RANGE = 50, 5000  # a real lap has about 700
DURATION_RANGE_SECONDS = 40, 240
LENGTH_RANGE_METRES = 2000, 9000
MAX_STEP_METRES = 300  # between consecutive samples, and from the last to the first
OUTLINE_POINT_COUNT = 400
SMOOTHING_POINT_COUNT = 5  # about 1 s, which removes the jitter of the samples' timestamps


@dataclass(frozen=True, eq=False)
class ReferenceLap:
    """A flying lap from line to line, validated on construction.

    A *lap fraction* is a time into this lap divided by its duration.

    Attributes:
        time: Each sample's seconds since the line, ascending.
        x: Each sample's first coordinate, in metres.
        y: Each sample's second coordinate, in metres.
        split_fractions: The lap fractions at the ends of sectors 1 and 2, if known.
        rotation_degrees: The anticlockwise rotation of the official circuit map, if known.
    """

    time: Array
    x: Array
    y: Array
    split_fractions: tuple[float, float] | None = None
    rotation_degrees: float | None = None

    def __post_init__(self) -> None:
        _check_range("sample count", len(self.time), *SAMPLE_COUNT_RANGE)
        if not np.isfinite([self.time, self.x, self.y]).all() or (np.diff(self.time) < 0).any():
            raise LapcastError("The lap's samples must be finite and in time order.")
        _check_range("duration in seconds", np.ptp(self.time), *DURATION_RANGE_SECONDS)
        _check_range("largest step in metres", self._step_metres.max(), 0, MAX_STEP_METRES)
        _check_range("length in metres", self._step_metres.sum(), *LENGTH_RANGE_METRES)
        if self.split_fractions and not 0 < self.split_fractions[0] < self.split_fractions[1] < 1:
            raise LapcastError(f"The lap's splits, {self.split_fractions}, are not within the lap.")
        _check_range("rotation in degrees", self.rotation_degrees or 0, -360, 360)

    @cached_property
    def distances(self) -> Array:
        """Metres from the line at `OUTLINE_POINT_COUNT + 1` evenly spaced lap fractions."""
        margin = SMOOTHING_POINT_COUNT // 2
        times = np.linspace(self.time[0], self.time[-1], OUTLINE_POINT_COUNT + 1)
        sample_distances = self._vertex_distances[:-1] * (
            self._vertex_distances[-1] / self._vertex_distances[-2]
        )
        distances = np.interp(times, self.time, sample_distances)
        padded = np.pad(distances, margin, "reflect", reflect_type="odd")
        return np.convolve(padded, np.ones(SMOOTHING_POINT_COUNT), "valid") / SMOOTHING_POINT_COUNT

    def convert_to_progress(self, metres: Array) -> Array:
        """Convert distances from the line to lap fractions, which are negative before the line."""
        laps, remainder = np.divmod(metres, self.distances[-1])
        fractions = np.linspace(0, 1, len(self.distances))
        return np.asarray(laps + np.interp(remainder, self.distances, fractions))

    def locate_fractions(self, fractions: Array) -> Array:
        """Return the `(..., 2)` coordinates in metres at `fractions`, which wrap at each lap."""
        distances = np.interp(fractions % 1, np.linspace(0, 1, len(self.distances)), self.distances)
        coordinates = [
            np.interp(distances, self._vertex_distances, np.append(values, values[0]))
            for values in (self.x, self.y)
        ]
        return np.stack(coordinates, -1)

    @cached_property
    def outline(self) -> Array:
        """The `(point, 2)` screen coordinates in metres, at evenly spaced lap fractions.

        The y axis points down. Without `rotation_degrees`, the longest axis is horizontal.
        """
        points = self.locate_fractions(np.arange(OUTLINE_POINT_COUNT) / OUTLINE_POINT_COUNT)
        centred = (points - points.mean(0)) @ [1, 1j]
        if self.rotation_degrees is None:
            angle = -np.angle((centred**2).sum()) / 2
        else:
            angle = np.radians(self.rotation_degrees)
        rotated = centred * np.exp(1j * angle)
        return np.stack([rotated.real, -rotated.imag], -1)

    @cached_property
    def _step_metres(self) -> Array:
        """The distance from each sample to the next; from the last, to the first."""
        return np.asarray(np.hypot(np.roll(self.x, -1) - self.x, np.roll(self.y, -1) - self.y))

    @cached_property
    def _vertex_distances(self) -> Array:
        return np.append(0, self._step_metres.cumsum())


def _check_range(name: str, value: float, minimum: float, maximum: float) -> None:
    if not minimum <= value <= maximum:
        raise LapcastError(f"The lap's {name} is {value:.0f}; it must be {minimum} to {maximum}.")
