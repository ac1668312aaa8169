"""Reads a directory of Parquet tables keyed by `Year` and `Round`.

The tables use FastF1's column names and Jolpica's ids.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.library.calendar import find_race
from lapcast.library.history import History
from lapcast.race.race import Race, RaceKey
from lapcast.sources.fastf1.checks import check_race_laps
from lapcast.sources.fastf1.frames import build_race
from lapcast.sources.files.distance import MULTIPLE_RACES_MESSAGE, check_distance
from lapcast.sources.files.laps_file import read_laps
from lapcast.sources.files.table_file import check_parquet

ENTRANT_COLUMNS = {
    "Year": "year",
    "Round": "round",
    "DriverId": "driver_id",
    "ConstructorId": "team_id",
    "Driver": "driver",
    "FullName": "name",
    "DriverNumber": "number",
    "TeamName": "team",
    "Position": "position",
}
STATUSES = {"Finished": "finished", "Disqualified": "disqualified"}
TABLE_NAMES = """races results sprint_results qualifying laps sprint_laps telemetry_laps weather
track_status race_control""".split()


def can_read_path(path: Path) -> bool:
    """Return whether `path` is a directory that contains `races.parquet`."""
    return os.path.isfile(path / "races.parquet")  # noqa: PTH113 (never raises)


def list_table_paths(directory: Path) -> list[Path]:
    """Return the path of every table that is read if it exists."""
    return [directory / f"{name}.parquet" for name in TABLE_NAMES]


def read_history(directory: Path) -> History:
    """Read the calendar, results and qualifying. Only `races.parquet` is required."""
    with _translate_table_errors(directory):
        if (races := _read_table(directory, "races")) is None:
            raise LapcastError(f"{directory} has no races.parquet.")
        calendar = pd.DataFrame(
            {
                "year": races["Year"],
                "round": races["Round"],
                "name": races["EventName"],
                "circuit_id": races["CircuitId"],
                "start": races["Date"].astype(str),
            }
        )
        history = History().replace_sessions(History(calendar))
        for name in ("results", "sprint_results"):
            if (table := _read_table(directory, name)) is not None:
                results = _convert_results(table).assign(sprint=name != "results")
                history = history.replace_sessions(History(results=results))
        if (table := _read_table(directory, "qualifying")) is not None:
            names = ENTRANT_COLUMNS | {"Q1": "q1", "Q2": "q2", "Q3": "q3"}
            history = history.replace_sessions(
                History(qualifying=table[list(names)].rename(columns=names))
            )
        return history


def read_races(
    directory: Path, history: History, race: str | None = None, laps: int | None = None
) -> Iterator[Race]:
    """Yield the Grands Prix and then the sprints. Only `races.parquet` is required.

    Args:
        directory: The directory of tables.
        history: The source of the calendar, entry list and grid.
        race: The only race to read. Defaults to all races.
        laps: The distance in laps, which overrides the tables'. It requires a single race.
    """
    selected_key = find_race(race, history) if race else None

    def read_by_race(name: str, sprint: bool = False) -> dict[RaceKey, pd.DataFrame]:
        table = _read_table(directory, name)
        groups: Any = () if table is None else table.groupby(["Year", "Round"])
        races = {
            RaceKey(int(year), int(round_number), sprint): rows
            for (year, round_number), rows in groups
        }
        return {key: rows for key, rows in races.items() if selected_key in (None, key)}

    with _translate_table_errors(directory):
        announced = {key: row.get("AnnouncedLaps") for key, row in read_by_race("races").items()}
        session_tables = {
            name: read_by_race(name) for name in ("weather", "track_status", "race_control")
        }
        telemetry, races = (
            read_by_race("telemetry_laps"),
            read_by_race("laps") | read_by_race("sprint_laps", True),
        )
        if selected_key and not races:
            raise LapcastError(f"{directory} has no laps of {selected_key}.")
        if laps and len(races) > 1:
            raise LapcastError(f"{directory}: {MULTIPLE_RACES_MESSAGE}")
        for key, rows in races.items():
            try:
                check_race_laps(rows)
            except LapcastError as error:
                raise LapcastError(f"{directory}, {key}: {error}") from None
            if key in telemetry:
                telemetry_means = telemetry[key].astype({"LapNumber": float})
                rows = rows.merge(telemetry_means, "left", ["Year", "Round", "Driver", "LapNumber"])
            tables = {name: table.get(key) for name, table in session_tables.items()}
            distance = (
                None
                if (announced_laps := announced.get(key)) is None
                else announced_laps.astype(float).max()
            )
            loaded_race = build_race(
                key, history, rows, source="fastf1", distance=laps or distance, **tables
            )
            check_distance(loaded_race)
            yield loaded_race


def _read_table(directory: Path, name: str) -> pd.DataFrame | None:
    path = directory / f"{name}.parquet"
    if not path.exists():
        return None
    try:
        if name in ("laps", "sprint_laps"):
            return read_laps(path)
        # Dictionary encoding stores a long repeated string only once.
        table = pd.read_parquet(path, read_dictionary=check_parquet(path).schema.names)
        text = table.select_dtypes("category").astype(object)
        return table.assign(
            **{name: text[name].where(text[name].notna(), None) for name in text.columns}
        )
    except (LapcastError, OSError, ValueError) as error:
        raise LapcastError(f"{path} cannot be read. {error}") from None


@contextmanager
def _translate_table_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise LapcastError(f"A table in {directory} lacks a column: {error}.") from None
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise LapcastError(
            f"A table in {directory} is corrupt or has another schema: {error}"
        ) from None


def _convert_results(table: pd.DataFrame) -> pd.DataFrame:
    last_grid_position = table.groupby(["Year", "Round"])["Started"].transform("size")
    status = table["Status"].map(STATUSES).fillna("retired")
    return (
        table[list(ENTRANT_COLUMNS)]
        .rename(columns=ENTRANT_COLUMNS)
        .assign(
            status=status.where(table["Started"], "not started"),
            grid=table["GridPosition"].mask(table["PitLaneStart"], last_grid_position),
            pit_lane=table["PitLaneStart"],
            classified=table["ClassifiedPosition"].str.isdigit(),
            laps=table["Laps"],
            points=table["Points"],
        )
    )
