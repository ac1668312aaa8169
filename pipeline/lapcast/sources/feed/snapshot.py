"""Estimate crossing times from a snapshot, which has each car's lap count but no timestamps.

The session's history has the leader's crossing times, and the gaps give those of the other cars.
Rows go back to the start of the leader's latest lap, so that the first timestamp after a gap in the
feed has every car.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from lapcast.sources.feed.car import Car
from lapcast.sources.feed.protocol import parse_number

DEFAULT_LAP_SECONDS = 90.0
# A snapshot takes the time of its last heartbeat, which can be early by up to this interval.
HEARTBEAT_INTERVAL_SECONDS = 15.0


class Crossing(NamedTuple):
    """The end of a lap that was completed during a gap in the feed."""

    time: float
    values: dict[str, float]  # other columns of its row
    measured: bool = False  # the time is a sum of lap times, and not estimated from the gaps


def estimate_crossings(
    lines: Mapping[Car, dict[str, Any]],
    leader_crossings: Mapping[int, float],
    snapshot_time: float,
    penalty_seconds: Mapping[Car, float],
) -> dict[Car, dict[int, Crossing]]:
    """Estimate the crossings for which no message was received.

    Args:
        lines: Each car's `TimingData` line in the snapshot.
        leader_crossings: The time at which the leader completed each lap, by lap number.
        snapshot_time: The time of the snapshot.
        penalty_seconds: Each car's time penalties that are included in its gap, as the feed does
            after the chequered flag.

    Returns:
        The crossings by car and lap number.
    """
    crossings: dict[Car, dict[int, Crossing]] = {}
    lap_counts = {car: int(line.get("NumberOfLaps", 0)) for car, line in lines.items()}
    order = sorted(
        lines, key=lambda car: _replace_nan(parse_number(lines[car].get("Position")), math.inf)
    )
    leader = max(order, key=lap_counts.__getitem__)
    lead_lap, lap_seconds = (
        lap_counts[leader],
        _replace_nan(get_lap_time(lines[leader]), DEFAULT_LAP_SECONDS),
    )
    if not lead_lap:
        return crossings
    lead_lap_end = leader_crossings.get(
        lead_lap, leader_crossings.get(lead_lap - 1, math.nan) + lap_seconds
    )
    lead_lap_end = min(
        _replace_nan(lead_lap_end, snapshot_time - lap_seconds / 2),
        snapshot_time + HEARTBEAT_INTERVAL_SECONDS,
    )
    # Only the leader may cross first, or another car would appear to lead.
    lead_lap_start = lead_lap_end - lap_seconds

    gap, crossing_ahead = 0.0, dict[int, float]()
    for car in order:
        line, lap = lines[car], lap_counts[car]
        gap = 0.0 if car is order[0] else _estimate_gap(line, gap, lap_seconds)
        if not car.can_reach_lap(lap, snapshot_time + HEARTBEAT_INTERVAL_SECONDS):
            continue
        time = car.crossing_time + get_lap_time(line) if lap == car.lap_count + 1 else math.nan
        penalty, is_summed = 0.0, -math.inf < time < snapshot_time + HEARTBEAT_INTERVAL_SECONDS
        if not is_summed:
            leader_time = lead_lap_end - (lead_lap - lap) * lap_seconds
            time = (
                lead_lap_start
                if line.get("Stopped")
                else min(leader_time + gap, snapshot_time + HEARTBEAT_INTERVAL_SECONDS)
            )
            time = (
                time
                if car is leader
                else max(time, crossing_ahead.get(lap, lead_lap_start) + 0.002)
            )
            penalty = 0.0 if line.get("Stopped") or car is leader else penalty_seconds.get(car, 0.0)
        crossing_ahead[lap] = time
        time, lap_time = time - penalty, get_lap_time(line)
        values = {"lap_time": lap_time, "position": parse_number(line.get("Position"))}
        crossings[car] = {lap: Crossing(time, values, is_summed and not car.is_crossing_estimated)}
        min_start = max(lead_lap_start - 0.001 * (car is leader), car.crossing_time)
        if lap - 1 > car.lap_count and time - lap_time > min_start and not line.get("Stopped"):
            crossings[car][lap - 1] = Crossing(time - lap_time, {})
    return crossings


def _estimate_gap(line: dict[str, Any], gap_ahead: float, lap_seconds: float) -> float:
    """Return the gap to the leader in seconds. A lapped car shows `1L`, so its interval is used."""
    gap_text = str(line.get("GapToLeader", ""))
    if not math.isnan(parse_number(gap_text)):
        return parse_number(gap_text)
    interval = parse_number(line.get("IntervalToPositionAhead", {}).get("Value"))
    return max(
        gap_ahead + _replace_nan(interval, 1),
        _replace_nan(parse_number(gap_text.rstrip(" L")), 0) * lap_seconds,
    )


def get_lap_time(line: dict[str, Any]) -> float:
    """Return a timing line's last lap time in seconds, or NaN."""
    seconds = parse_number(line.get("LastLapTime", {}).get("Value"))
    return seconds if seconds > 0 else math.nan


def _replace_nan(value: float, fallback: float) -> float:
    return fallback if math.isnan(value) else value
