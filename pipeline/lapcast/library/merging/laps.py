"""Merges the lap tables of several copies of a race."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lapcast.race.race import Race

LAP_KEY_COLUMNS = ["driver", "lap"]
PIT_TIME_COLUMNS = ("pit_in", "pit_out")
TIME_COLUMNS = ("time", "lap_time", "sector_1", "sector_2", "sector_3", *PIT_TIME_COLUMNS)
MAX_DECIMALS = 3
MIN_SAMPLE_COUNT = 8  # fewer values can all be round numbers by coincidence


def count_decimals(race: Race, column: str) -> int:
    """Return the precision of a lap column in decimals; -1 for Jolpica's estimated pit times."""
    if column in PIT_TIME_COLUMNS and race.source == "jolpica":
        return -1
    if column not in TIME_COLUMNS or race.laps[column].count() < MIN_SAMPLE_COUNT:
        return MAX_DECIMALS
    seconds = race.laps[column].dropna().to_numpy()
    for decimals in range(MAX_DECIMALS):
        if np.isclose(seconds, seconds.round(decimals), rtol=0, atol=1e-4).mean() > 0.9:
            return decimals
    return MAX_DECIMALS


def merge_laps(races: Sequence[Race], unshifted_races: Sequence[Race]) -> pd.DataFrame:
    """Merge lap tables, taking each value from the most precise, then highest-priority, copy.

    Args:
        races: The copies on one clock, in descending order of priority.
        unshifted_races: The same copies on their own clocks, where rounding is still detectable.
    """

    def rank_copies(column: str) -> list[int]:
        decimals = [count_decimals(race, column) for race in unshifted_races]
        return sorted(range(len(races)), key=lambda index: -decimals[index])

    tables = [race.laps.set_index(LAP_KEY_COLUMNS) for race in races]
    times = _merge_crossing_times([tables[index]["time"] for index in rank_copies("time")])
    aligned = [table.reindex(times.index) for table in tables]
    merged = {"time": times.to_numpy()}
    for column in tables[0].columns.drop("time"):
        values = aligned[0][column].to_numpy()
        for index in reversed(rank_copies(column)):
            copy_values = aligned[index][column].to_numpy()
            is_known = pd.notna(copy_values)
            if column in PIT_TIME_COLUMNS and is_known.any():  # then a null means no pit stop
                is_known = aligned[index]["time"].notna().to_numpy()
            values = np.where(is_known, copy_values, values)
        merged[column] = values
    return pd.DataFrame(merged, times.index).reset_index()


def _merge_crossing_times(copies: Sequence["pd.Series[float]"]) -> "pd.Series[float]":
    """Return the union of line crossings, less any that a higher-priority copy contradicts."""
    merged = copies[0]
    for times in copies[1:]:
        new_times = times[~times.index.isin(merged.index)]
        by_car = merged.reindex(merged.index.append(new_times.index)).sort_index().groupby("driver")
        previous = by_car.ffill().reindex(new_times.index)
        following = by_car.bfill().reindex(new_times.index)
        is_in_order = ~(new_times <= previous) & ~(new_times >= following)
        if is_in_order.any():
            merged = pd.concat([merged, new_times[is_in_order]]) if len(merged) else new_times
    return merged
