"""Converts between FastF1's tables, from a session or a file, and `Race`."""

import numpy as np
import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.library import calendar
from lapcast.library.clocks import remove_clock_offsets
from lapcast.library.entries import build_entry_list, find_withdrawn_drivers, identify_entries
from lapcast.library.history import History
from lapcast.race import reference_data
from lapcast.race.race import Race, RaceKey
from lapcast.race.schema import FLAGS
from lapcast.race.timing.screen import TimingScreen
from lapcast.race.tyres.compounds import COMPOUNDS_2018
from lapcast.sources.fastf1.clock_offset import PIT_ENTRY_TOLERANCE_SECONDS, estimate_clock_offset
from lapcast.sources.fastf1.race_control import align_messages

DURATION_COLUMNS = {
    "Time": "time",
    "LapTime": "lap_time",
    "PitInTime": "pit_in",
    "PitOutTime": "pit_out",
    "Sector1Time": "sector_1",
    "Sector2Time": "sector_2",
    "Sector3Time": "sector_3",
}
CLOCK_COLUMNS = [*DURATION_COLUMNS, "LapStartTime", "SessionStartTime"]
LAP_COLUMNS = (
    {"Driver": "driver", "LapNumber": "lap"}
    | DURATION_COLUMNS
    | {
        "Position": "position",
        "TrackStatus": "track_status",
        "Compound": "compound",
        "TyreLife": "tyre_life",
        "FreshTyre": "fresh_tyre",
        "Stint": "stint",
        "SpeedI1": "speed_i1",
        "SpeedI2": "speed_i2",
        "SpeedFL": "speed_fl",
        "SpeedST": "speed_st",
        "Speed": "speed",
        "nGear": "gear",
        "Brake": "brake",
        "ThrottleOver80Share": "throttle",
    }
)
WEATHER_COLUMNS = {
    "Time": "time",
    "AirTemp": "air_temp",
    "TrackTemp": "track_temp",
    "Humidity": "humidity",
    "WindSpeed": "wind_speed",
    "Rainfall": "rain",
}
ENTRY_COLUMNS = {
    "Driver": "driver",
    "DriverNumber": "number",
    "Team": "team",
    "GridPosition": "grid",
    "PitLaneStart": "pit_lane",
}
GENERATED_LAP_SECONDS = 150.0  # the lap duration that FastF1 assigns to a car that stopped on track
MIN_FIELD_SIZE = 18
PARTIAL_FIELD_NOTE = (
    "The laps are of only some of the cars, which are forecast as if they raced alone."
)


def build_race(
    key: RaceKey,
    history: History,
    laps: pd.DataFrame,
    *,
    source: str,
    distance: float | None = None,
    weather: pd.DataFrame | None = None,
    track_status: pd.DataFrame | None = None,
    race_control: pd.DataFrame | None = None,
    entries: pd.DataFrame | None = None,
) -> Race:
    """Build a `Race` from tables with FastF1's column names and types.

    Args:
        key: The race that the tables describe.
        history: The source of the calendar, entry list and grid.
        laps: FastF1's `session.laps`.
        source: The value of `Race.source`.
        distance: The announced distance in laps. Defaults to the circuit's planned distance.
        weather: FastF1's `session.weather_data`.
        track_status: FastF1's `session.track_status`.
        race_control: FastF1's `session.race_control_messages`.
        entries: Additional driver data, with the column names of `Race.entries`. If given, `laps`
            is assumed to cover the full field.

    Raises:
        LapcastError: `laps` has no completed lap.
    """
    event = calendar.get_event(key, history)
    race_spec = reference_data.get_race_spec(key, event.circuit_id)
    announced_laps = int(distance) if distance and distance > 0 else None
    completed_laps = _select_completed_laps(laps)
    if completed_laps.empty:
        raise LapcastError(f"{key} has no completed laps.")
    completed_laps = _align_clocks(
        completed_laps, _estimate_start_time(laps, completed_laps, race_spec.lap_seconds)
    )
    tables = {"laps": completed_laps, "flags": FLAGS.create_empty_table()}
    if weather is not None:
        tables["weather"] = _convert_columns(weather, WEATHER_COLUMNS)
    if track_status is not None:
        tables["flags"] = FLAGS.conform_table(
            _convert_columns(track_status, {"Time": "time", "Status": "status"})
        )
    if race_control is not None:
        tables["messages"] = align_messages(race_control, completed_laps, tables["flags"])
    notes = (
        [f"The timing is incomplete. {race_spec.timing_fault}"] if race_spec.timing_fault else []
    )
    has_full_field = entries is not None or _has_full_field(laps, key, history)
    return Race(
        key,
        event.name,
        event.circuit_id,
        announced_laps or race_spec.planned_laps,
        _estimate_start_time(laps, completed_laps, race_spec.lap_seconds),
        source,
        _build_entries(laps, completed_laps, entries, key, history, has_full_field),
        notes=tuple(notes if has_full_field else [*notes, PARTIAL_FIELD_NOTE]),
        announced=announced_laps is not None,
        timing_screen=TimingScreen(),  # only the live timing feed has one
        **tables,
    )


def export_laps(race: Race, in_seconds: bool = False) -> pd.DataFrame:
    """Return the completed laps under FastF1's column names, in a form that `build_race` reads.

    Args:
        race: The race to export.
        in_seconds: Whether times are floats in seconds, rather than timedeltas.
    """
    laps = race.laps.merge(race.entries[list(ENTRY_COLUMNS.values())], "left", "driver")
    previous = laps.groupby("driver")[["lap", "time"]].shift()
    lap_start = previous["time"].where(
        previous["lap"] == laps["lap"] - 1, laps["time"] - laps["lap_time"]
    )
    table = pd.DataFrame(
        {
            "Year": race.key.year,
            "Round": race.key.round,
            "EventName": race.name,
            "Session": "Sprint" if race.key.sprint else "Race",
            **{
                fastf1_name: laps[name]
                for fastf1_name, name in (ENTRY_COLUMNS | LAP_COLUMNS).items()
            },
            "LapStartTime": lap_start.mask(laps["lap"] == 1, race.start),
            "SessionStartTime": race.start,
            "AnnouncedLaps": race.distance,
            "MissedLaps": laps["lap"] - previous["lap"].fillna(0) - 1,
            "FastF1Generated": False,
        }
    )
    if not race.announced:
        table = table.drop(columns="AnnouncedLaps")
    durations = {name: pd.to_timedelta((table[name] * 1e9).round()) for name in CLOCK_COLUMNS}
    return (table if in_seconds else table.assign(**durations)).astype(
        {"FreshTyre": "boolean", "LapNumber": float}
    )


def _convert_columns(table: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    """Select and rename the columns in `names`, converting durations to seconds."""
    selected = table.reindex(columns=list(names))
    seconds = {
        str(name): selected[name].dt.total_seconds() for name in selected.select_dtypes("timedelta")
    }
    return pd.DataFrame(selected.assign(**seconds).rename(columns=names))


def _select_completed_laps(table: pd.DataFrame) -> pd.DataFrame:
    """Return the laps that ended at the line, without the rows that would leak a retirement."""
    laps = _convert_columns(table, LAP_COLUMNS)
    is_untimed = laps["lap_time"].isna() & laps["sector_3"].isna()
    is_last_untimed = is_untimed & (laps["lap"] == laps.groupby("driver")["lap"].transform("max"))
    ended_at_pit_entry = is_last_untimed & ((laps["time"] - laps["pit_in"]).abs() < 0.5)
    if "FastF1Generated" in table:
        is_generated = table["FastF1Generated"].astype("boolean").fillna(False).astype(bool)
    elif laps["position"].notna().any():
        is_generated = is_untimed & laps["position"].isna()
    else:
        is_generated = is_last_untimed & _detect_generated_laps(laps)
    laps = laps[~(is_generated | ended_at_pit_entry) & laps["time"].notna()]
    return laps.assign(
        compound=laps["compound"].where(laps["compound"].isin(list(COMPOUNDS_2018))),
        track_status=laps["track_status"].where(laps["track_status"].astype(str).str.isdigit()),
    )


def _align_clocks(laps: pd.DataFrame, start: float) -> pd.DataFrame:
    """Return `laps` with the field's and each car's lap end times on the session clock."""
    if offset := estimate_clock_offset(laps, start):
        laps = laps.assign(time=(laps["time"] + offset).round(3))
    is_within_lap = (
        laps["pit_in"] < laps["time"] + PIT_ENTRY_TOLERANCE_SECONDS
    )  # a later entry is the next lap's
    return remove_clock_offsets(laps.assign(pit_in=laps["pit_in"].where(is_within_lap)))


def _detect_generated_laps(laps: pd.DataFrame) -> "pd.Series[bool]":
    """Return a mask of the laps that FastF1 probably generated for a stopped car.

    Such a lap lasts `GENERATED_LAP_SECONDS`, or ends with the leader's lap or at a red flag.
    """
    lap, time = laps["lap"], laps["time"]
    duration = laps.sort_values("lap").groupby("driver")["time"].diff().reindex(laps.index)
    has_default_duration = (duration - GENERATED_LAP_SECONDS).abs() < 0.001
    has_lap_times = laps["lap_time"].notna().any()
    has_duplicate_time = time.duplicated(keep=False) & (has_lap_times | (lap < lap.max()))
    race_continued = (lap < lap.max() - 1) & (time < time[lap == lap.max()].min())
    stayed_out = race_continued & has_lap_times & laps["pit_in"].isna()
    return pd.Series(has_default_duration | has_duplicate_time | stayed_out)


def _estimate_start_time(
    table: pd.DataFrame, laps: pd.DataFrame, default_lap_seconds: float
) -> float:
    """Return the time of lights out in seconds, extrapolated if `table` has no start times."""
    start_times = _convert_columns(table, {"SessionStartTime": "race", "LapStartTime": "lap"})
    for start in (start_times["race"].min(), start_times.loc[table["LapNumber"] == 1, "lap"].min()):
        if pd.notna(start):
            return float(start)
    first_row = laps.nsmallest(1, "time").iloc[0]
    return float(
        first_row["time"]
        - np.nan_to_num(first_row["lap_time"], nan=default_lap_seconds) * first_row["lap"]
    )


def _has_full_field(laps: pd.DataFrame, key: RaceKey, history: History) -> bool:
    """Return whether every car without a row had retired before the first lap in `laps`."""
    timed_drivers = laps["Driver"].dropna().unique()
    result, qualifying = history.get_result(key), history.get_qualifying(key)
    if len(result):
        absent = result[~result["driver"].isin(timed_drivers)]
        return not (absent["laps"] > laps["LapNumber"].min()).any()
    return len(timed_drivers) >= MIN_FIELD_SIZE and bool(
        qualifying["driver"].isin(timed_drivers).all()
    )


def _build_entries(
    laps: pd.DataFrame,
    completed_laps: pd.DataFrame,
    source_entries: pd.DataFrame | None,
    key: RaceKey,
    history: History,
    has_full_field: bool,
) -> pd.DataFrame:
    cars = _convert_columns(laps, ENTRY_COLUMNS).dropna(subset="driver").drop_duplicates("driver")
    cars = cars.assign(grid=cars["grid"].where(cars["grid"] > 0))  # 0 and -1 are not grid positions
    if source_entries is not None:
        cars = cars.merge(source_entries, "outer", "driver", suffixes=("_timed", ""))
        cars = cars.drop(columns=cars.filter(like="_timed").columns)
    if has_full_field:
        cars = cars.merge(build_entry_list(key, history)[["driver"]], how="outer")
    has_laps = cars["driver"].isin(completed_laps["driver"])
    cars = cars.assign(started=np.where(has_laps, 1, np.nan))
    cars = cars[has_laps | ~cars["driver"].isin(find_withdrawn_drivers(key, history))]
    return identify_entries(cars.sort_values("driver"), key, history)
