"""Reconstructs the `Time` column where a laps file lacks it."""

import pandas as pd

from lapcast.common.errors import LapcastError


def reconstruct_session_clock(table: pd.DataFrame) -> pd.DataFrame:
    """Add `Time` to FastF1 laps as each driver's cumulative `LapTime`, with 0 at lights out.

    Pit times are shifted to the same clock.

    Raises:
        LapcastError: Lap 1 is absent, or a lap other than a driver's last has no `LapTime`.
    """
    table = table.sort_values("LapNumber", kind="stable")
    driver, lap = table["Driver"], table["LapNumber"]
    is_last_lap = lap == lap.groupby(driver).transform("max")
    untimed_rows = table[table["LapTime"].isna() & ~is_last_lap]
    if lap.min() > 1 or len(untimed_rows):
        row = untimed_rows.iloc[0] if lap.min() == 1 else {"LapNumber": 1, "Driver": driver.iloc[0]}
        raise LapcastError(
            f"It has no Time column, and lap {row['LapNumber']:g} of {row['Driver']} has no "
            "LapTime to derive it from. Save `session.laps` with its Time column."
        )
    time = table["LapTime"].groupby(driver).cumsum()
    pit_times = table.reindex(columns=["PitInTime", "PitOutTime"]).apply(pd.to_timedelta)
    clock_offset = time - pit_times["PitInTime"]  # the pit entry is near the line
    return table.assign(
        Time=time,
        SessionStartTime=pd.Timedelta(0),
        PitInTime=pit_times["PitInTime"] + clock_offset,
        PitOutTime=pit_times["PitOutTime"] + clock_offset.groupby(driver).shift(),
    )


def fill_missing_times(table: pd.DataFrame) -> pd.DataFrame:
    """Fill each null `Time` in FastF1 laps from the previous or the next lap and `LapTime`."""
    if "LapTime" not in table:
        return table
    cars = table.sort_values("LapNumber").groupby("Driver")
    from_previous = cars["Time"].shift() + table["LapTime"]
    from_next = cars["Time"].shift(-1) - cars["LapTime"].shift(-1)
    return table.assign(Time=table["Time"].fillna(from_previous).fillna(from_next))
