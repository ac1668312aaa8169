"""Merges the messages, flags, weather and stoppages of several copies of a race.

Every function takes copies that share one clock, in descending order of priority.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lapcast.common.schema import Array
from lapcast.library.clocks import CROSSING_TOLERANCE_SECONDS
from lapcast.race.lap_chart import LapChart
from lapcast.race.race import Race
from lapcast.race.schema import FLAGS, MESSAGES, TIMESTAMPED_SCHEMAS

MESSAGE_TOLERANCE_SECONDS = 180.0  # a message with no timestamp gets the end time of its lap
MAX_RECORDING_GAP_SECONDS = 120.0  # a recording with no data for longer was disconnected


def has_missing_laps(race: Race) -> bool:
    """Return whether any car lacks a lap before its last."""
    return bool(len(race.laps) < race.laps.groupby("driver")["lap"].max().sum())


def merge_messages(races: Sequence[Race]) -> pd.DataFrame:
    """Return the deduplicated messages, so that a penalty in two copies counts once."""
    merged = MESSAGES.create_empty_table()
    for race in races:
        pairs = race.messages.reset_index().merge(merged, on="text", suffixes=("", "_merged"))
        is_duplicate = (pairs["time"] - pairs["time_merged"]).abs() < MESSAGE_TOLERANCE_SECONDS
        duplicate_indices = list(pairs.loc[is_duplicate, "index"])
        merged = _append_rows(merged, race.messages.drop(index=duplicate_indices))
    return merged


def merge_readings(races: Sequence[Race], table_name: str) -> pd.DataFrame:
    """Merge the `flags`, `weather` or `stoppages` tables.

    A copy contributes only the rows at times that no higher-priority copy covers.
    """
    merged = TIMESTAMPED_SCHEMAS[table_name].create_empty_table()
    higher_priority: list[Race] = []
    for race in races:
        rows = getattr(race, table_name)
        for other in higher_priority:
            rows = rows[~_compute_coverage_mask(other, table_name, rows["time"].to_numpy())]
        merged = _append_rows(merged, rows)
        if len(getattr(race, table_name)):
            higher_priority.append(race)
    return merged


def append_inferred_flags(race: Race, copies: Sequence[Race]) -> Race:
    """Append flags inferred from lap times to the part of `race` that no copy's flags cover.

    Otherwise the last recorded flag would stay in force until the finish.
    """
    end_times = [_get_record_times(copy, "flags")[-1] for copy in copies if len(copy.flags)]
    if not end_times or not race.laps["time"].max() > max(end_times) + CROSSING_TOLERANCE_SECONDS:
        return race
    flags = LapChart(replace(race, flags=FLAGS.create_empty_table())).flags
    inferred = pd.DataFrame({"time": flags.times, "status": flags.statuses})
    inferred = inferred[flags.times > max(end_times)]
    return replace(race, flags=_append_rows(race.flags, inferred[inferred["status"].diff() != 0]))


def _get_record_times(race: Race, table_name: str) -> Array:
    """Return the sorted timestamps of a copy's laps and of its rows in one table."""
    return np.sort(np.append(race.laps["time"], getattr(race, table_name)["time"]))


def _compute_coverage_mask(race: Race, table_name: str, times: Array) -> Array:
    """Return whether a copy was recording at each of `times`."""
    record_times = _get_record_times(race, table_name)
    table_times = getattr(race, table_name)["time"]
    start = min(record_times[0], table_times.min() - CROSSING_TOLERANCE_SECONDS)
    end = max(record_times[-1], table_times.max() + CROSSING_TOLERANCE_SECONDS)
    in_range = (times >= start) & (times <= end)
    if not has_missing_laps(race):
        return np.asarray(in_range)
    window_start = record_times.searchsorted(times - MAX_RECORDING_GAP_SECONDS)
    window_end = record_times.searchsorted(times + MAX_RECORDING_GAP_SECONDS)
    return np.asarray(in_range & (window_start < window_end))


def _append_rows(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    if table.empty or rows.empty:
        return rows if table.empty else table
    return pd.concat([table, rows], ignore_index=True)
