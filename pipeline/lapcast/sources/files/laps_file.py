"""Reads a FastF1 `session.laps` export of one or more races, including spreadsheet re-saves."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from lapcast.common.errors import LapcastError
from lapcast.library.history import History
from lapcast.race.race import MAX_CARS, MAX_LAPS, Race, RaceKey
from lapcast.race.tyres.compounds import COMPOUNDS_2018
from lapcast.sources.fastf1.checks import check_race_laps
from lapcast.sources.fastf1.frames import CLOCK_COLUMNS, LAP_COLUMNS, build_race
from lapcast.sources.files.cells import ColumnParser, convert_time_units
from lapcast.sources.files.distance import (
    MULTIPLE_RACES_MESSAGE,
    apply_distance,
    check_distance,
    check_not_sprint,
)
from lapcast.sources.files.driver_codes import resolve_driver_codes
from lapcast.sources.files.lap_clock import fill_missing_times, reconstruct_session_clock
from lapcast.sources.files.race_identification import split_by_race
from lapcast.sources.files.table_file import (
    ColumnSpec,
    normalize_header,
    read_columns,
    select_columns,
)

REQUIRED_COLUMNS = ["Driver", "LapNumber"]
TEXT_COLUMNS = ["Driver", "Team", "Compound", "EventName", "Session", "LapStartDate"]
DIGIT_COLUMNS = ["DriverNumber", "TrackStatus"]  # text to FastF1, and numbers to a spreadsheet
NUMERIC_COLUMNS = [
    "Year",
    "Round",
    "GridPosition",
    "PitLaneStart",
    "AnnouncedLaps",
    "MissedLaps",
    "FastF1Generated",
    *(name for name in LAP_COLUMNS if name not in TEXT_COLUMNS + DIGIT_COLUMNS + CLOCK_COLUMNS),
]
ALIASES = {
    "Season": "Year",
    "RoundNumber": "Round",
    "Lap": "LapNumber",
    "Event": "EventName",
    "GrandPrix": "EventName",
    "RaceName": "EventName",
    "SessionName": "Session",
    "SessionType": "Session",
    "TeamName": "Team",
    "TireLife": "TyreLife",
    "Race": "EventName",
}
NAME_BY_HEADER = {
    normalize_header(name): name
    for name in TEXT_COLUMNS + DIGIT_COLUMNS + NUMERIC_COLUMNS + CLOCK_COLUMNS
} | {normalize_header(alias): name for alias, name in ALIASES.items()}
PLAUSIBLE_LAP_RANGE_SECONDS = 20, 1000
FORMAT_HINT = "Write it with `session.laps.to_csv(...)`."
DUPLICATE_LAP_MESSAGE = (
    "is duplicated. If the file has several sessions, add Year, Round and Session columns"
)
DECREASING_TIME_MESSAGE = (
    "ends before the previous lap. A spreadsheet may have dropped the hours from Time"
)
COLUMN_SPEC = ColumnSpec(NAME_BY_HEADER, REQUIRED_COLUMNS, FORMAT_HINT)


def can_read_path(path: Path) -> bool:
    """Return whether `path` is not a directory. This is the fallback reader."""
    return not path.is_dir()


def read_races(
    path: Path, history: History, race: str | None = None, laps: int | None = None
) -> Iterator[Race]:
    """Yield the races in a laps file, in chronological order.

    Args:
        path: A CSV, Parquet or JSON file, optionally compressed.
        history: The source of the calendar, entry list and grid.
        race: A race or a season, for a file that does not identify its race or has several.
        laps: The race distance in laps, which overrides the file's.

    Raises:
        LapcastError: The file is invalid. The message starts with `path`.
    """
    try:
        columns = read_columns(path, COLUMN_SPEC)
        yield from _iter_races(columns, path, history, race, laps)
    except LapcastError as error:
        raise LapcastError(f"{path}: {error}") from None


def read_table(
    table: pd.DataFrame, history: History, race: str | None, laps: int | None
) -> Iterator[Race]:
    """Return an iterator over the races in an in-memory `table`. See `read_races`."""
    columns = select_columns(table, COLUMN_SPEC)
    return _iter_races(columns, Path(), history, race, laps)


def read_laps(path: Path) -> pd.DataFrame:
    """Return a file's rows with FastF1's column names and types, not split by race."""
    columns = read_columns(path, COLUMN_SPEC)
    return _parse_columns(columns) if columns.num_rows else columns.to_pandas()


def _iter_races(
    columns: pa.Table, path: Path, history: History, race: str | None, laps: int | None
) -> Iterator[Race]:
    races = list(split_by_race(_parse_columns(columns), path, history, race))
    if laps and len(races) > 1:
        raise LapcastError(MULTIPLE_RACES_MESSAGE)
    for key, rows in races:
        yield _build_validated_race(key, rows, history, laps)


def _build_validated_race(
    key: RaceKey, laps: pd.DataFrame, history: History, distance: float | None
) -> Race:
    laps = laps.assign(Driver=resolve_driver_codes(laps, key, history))
    _validate_laps(laps)
    check_race_laps(laps)
    if "Time" in laps:
        laps = fill_missing_times(laps)
    else:
        laps = reconstruct_session_clock(laps)
        _validate_laps(laps)
    if not distance and "AnnouncedLaps" in laps:
        distance = laps["AnnouncedLaps"].max()
    race = build_race(key, history, laps, source="file", distance=distance)
    check_distance(race)
    race = apply_distance(race, race.distance if race.announced else None)
    if "Session" not in laps:
        check_not_sprint(race, history)
    return replace(race, notes=race.notes + _list_compound_notes(laps))


def _parse_columns(columns: pa.Table) -> pd.DataFrame:
    """Convert `columns` to FastF1's types, dropping totals, blank rows and duplicates."""
    try:
        parser = ColumnParser(columns, NUMERIC_COLUMNS + CLOCK_COLUMNS)
        clock_column = "Time" if "Time" in parser.columns else "LapTime"
        if clock_column not in parser.columns:
            raise LapcastError(f"It has no Time or LapTime column. {FORMAT_HINT}")
        non_null_masks = [
            np.asarray(parser.columns[name].is_valid())
            for name in (*REQUIRED_COLUMNS, clock_column)
        ]
        is_labelled = parser.find_labelled_rows([*REQUIRED_COLUMNS, "Year", "Round", "EventName"])
        parser.filter_rows(pa.array((np.sum(non_null_masks, axis=0) > 1) & ~is_labelled))
        convert_time_units(parser, clock_column)
        parse_functions = dict.fromkeys(TEXT_COLUMNS, parser.parse_text) | dict.fromkeys(
            NUMERIC_COLUMNS + DIGIT_COLUMNS, parser.parse_numbers
        )
        table = pd.DataFrame(
            {
                name: parse_functions.get(name, parser.parse_durations)(name)
                for name in parser.columns
            }
        )
    except (pa.ArrowException, pd.errors.OutOfBoundsTimedelta) as error:
        raise LapcastError(f"A column is not of the type that FastF1 gives it ({error}).") from None
    if table.empty:
        raise LapcastError("It has no laps.")
    for name in table.columns.intersection(DIGIT_COLUMNS):
        table[name] = table[name].map("{:.0f}".format, na_action="ignore").astype(object)
    table["Driver"] = table["Driver"].map(str.upper, na_action="ignore").astype(object)
    if "Compound" in table:
        compound_names = {
            text: normalize_header(text).upper() for text in table["Compound"].dropna().unique()
        }
        table["Compound"] = table["Compound"].map(compound_names).astype(object)
    if "FastF1Generated" in table:
        table["FastF1Generated"] = table["FastF1Generated"] > 0
    return table.drop_duplicates(ignore_index=True)


def _list_compound_notes(laps: pd.DataFrame) -> tuple[str, ...]:
    compounds = set(laps["Compound"].dropna()) if "Compound" in laps else set()
    unknown_compounds = sorted(compounds - COMPOUNDS_2018.keys() - {"UNKNOWN", "TESTUNKNOWN", ""})
    return (
        (f"These compounds are taken as unknown: {', '.join(unknown_compounds[:5])}.",)
        if unknown_compounds
        else ()
    )


def _validate_laps(laps: pd.DataFrame) -> None:
    """Raise `LapcastError` for the first error of the kinds that editing a file introduces."""
    if (driver_count := laps["Driver"].nunique()) > MAX_CARS:
        raise LapcastError(
            f"One race has {driver_count} values of Driver. The limit is {MAX_CARS}."
        )
    laps = laps.reindex(columns=[*REQUIRED_COLUMNS, "Time"]).sort_values("LapNumber", kind="stable")
    duration = pd.to_timedelta(laps["Time"]).groupby(laps["Driver"]).diff().dt.total_seconds()
    invalid_masks = {
        "has no Driver": laps["Driver"].isna(),
        f"needs a LapNumber from 1 to {MAX_LAPS}": ~laps["LapNumber"].isin(range(1, MAX_LAPS + 1)),
        DUPLICATE_LAP_MESSAGE: laps.duplicated(["Driver", "LapNumber"]),
        DECREASING_TIME_MESSAGE: duration < 0,
    }
    for problem, mask in invalid_masks.items():
        if mask.any():
            driver, lap, _ = laps[mask].iloc[0]
            subject = f"Lap {lap:g}" if lap > 0 else "A lap"
            raise LapcastError(f"{subject}{f' of {driver}' if driver else ''} {problem}.")
    if (
        duration.count() > 5
        and not PLAUSIBLE_LAP_RANGE_SECONDS[0] < duration.median() < PLAUSIBLE_LAP_RANGE_SECONDS[1]
    ):
        raise LapcastError(
            f"By its Time column a lap takes {duration.median():g} s. Time must be the session's "
            "clock at the end of each lap, as hours:minutes:seconds or in seconds."
        )
