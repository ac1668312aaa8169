"""Detects lap end times that are offset, for the whole field, from the session clock.

FastF1 computes `Time` from summed lap times, and can anchor the sum wrongly. The start, pit times,
flags and messages are timestamped directly, so they are the reference.
"""

import numpy as np
import pandas as pd

PIT_ENTRY_TOLERANCE_SECONDS = 1.0  # by which a pit entry may follow the end of its lap
# The smallest offset for which lap 1 is sufficient evidence. On a correct clock, the
# recorded start is up to 7 s late (2020 round 11).
MIN_START_OFFSET_SECONDS = 10.0
MAX_OFFSET_SECONDS = 60.0  # a larger offset means that laps are misnumbered (2020 round 1)
PIT_ENTRY_TO_LINE_SECONDS = 3.0  # assumed when lap 1 gives no estimate


def estimate_clock_offset(laps: pd.DataFrame, start: float) -> float:
    """Estimate the offset of the lap end times from the session clock.

    A car that stops crosses the line between pit entry and pit exit, which bounds the offset.
    Lap 1 ends at `start` plus its lap time, which gives the value within those bounds.

    Args:
        laps: A `Race.laps` table.
        start: The time of lights out, in seconds on the session clock.

    Returns:
        The seconds to add to `laps["time"]`; usually 0.
    """
    laps = laps.sort_values("lap")
    next_laps = laps.groupby("driver")[["lap", "pit_out"]].shift(-1)
    pit_out = next_laps["pit_out"].where(next_laps["lap"] == laps["lap"] + 1)
    bounds = pd.DataFrame({"lower": laps["pit_in"], "upper": pit_out}).sub(laps["time"], axis=0)
    bounds = bounds.dropna()
    lower, upper = bounds.median() if len(bounds) else (-np.inf, np.inf)
    is_inconsistent = lower > PIT_ENTRY_TOLERANCE_SECONDS or upper < -PIT_ENTRY_TOLERANCE_SECONDS

    estimates = (start + laps["lap_time"] - laps["time"])[laps["lap"] == 1].dropna()
    first_lap_offset = float(estimates.median())
    is_within_bounds = (
        lower - PIT_ENTRY_TOLERANCE_SECONDS
        <= first_lap_offset
        <= upper + PIT_ENTRY_TOLERANCE_SECONDS
    )
    if is_within_bounds and (is_inconsistent or first_lap_offset > MIN_START_OFFSET_SECONDS):
        offset = first_lap_offset
    else:
        offset = float(min(lower + PIT_ENTRY_TO_LINE_SECONDS, upper)) if is_inconsistent else 0.0
    return round(offset, 3) if abs(offset) < MAX_OFFSET_SECONDS else 0.0
