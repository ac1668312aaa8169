"""Reference laps of no real circuit: a ring, and an invented circuit for the demo and for mocks."""

from functools import cache

import numpy as np

from lapcast.common.schema import Array
from lapcast.track.reference_lap import ReferenceLap

LAP_SECONDS = 90.0
LAP_METRES = 5300.0
SAMPLE_COUNT = 600
# The invented circuit's corners as `x + yj`, clockwise from the finish line.
CIRCUIT_VERTICES = np.array(
    [9, 1, 2j, 3 + 4j, 2 + 8j, 6 + 9j, 8 + 5j, 12 + 5j, 14 + 9j, 21 + 8j, 21 + 6j, 16 + 4j, 19, 9]
)
CORNER_SAMPLE_COUNT = 21  # of the moving average that rounds the corners
MAX_SPEED_METRES_PER_SECOND = 88.0
LATERAL_ACCELERATION_METRES_PER_SECOND_SQUARED = 25.0


@cache
def build_ring_lap() -> ReferenceLap:
    """Build a circle that is driven clockwise from the top, at constant speed."""
    points = _scale_to_lap_length(1j * np.exp(-1j * np.linspace(0, 2 * np.pi, SAMPLE_COUNT + 1)))
    time = np.linspace(0, LAP_SECONDS, len(points))
    return ReferenceLap(time, points.real, points.imag, rotation_degrees=0)


@cache
def build_invented_lap() -> ReferenceLap:
    """Build a lap of an invented circuit, which is slower in corners."""
    distances = np.append(0, np.abs(np.diff(CIRCUIT_VERTICES)).cumsum())
    polygon = np.interp(
        np.linspace(0, distances[-1], SAMPLE_COUNT, endpoint=False), distances, CIRCUIT_VERTICES
    )
    shifts = np.arange(CORNER_SAMPLE_COUNT) - CORNER_SAMPLE_COUNT // 2
    rounded = np.mean([np.roll(polygon, shift) for shift in shifts], 0)
    points = _scale_to_lap_length(np.append(rounded, rounded[0]))
    steps = np.diff(points)
    curvature = np.abs(np.angle(steps / np.roll(steps, 1)) / np.abs(steps))
    seconds_per_metre = np.sqrt(curvature / LATERAL_ACCELERATION_METRES_PER_SECOND_SQUARED).clip(
        1 / MAX_SPEED_METRES_PER_SECOND
    )
    time = np.append(0, np.cumsum(np.abs(steps) * seconds_per_metre))
    return ReferenceLap(time * LAP_SECONDS / time[-1], points.real, points.imag, rotation_degrees=0)


def _scale_to_lap_length(points: Array) -> Array:
    return np.asarray(points * LAP_METRES / np.abs(np.diff(points)).sum())
