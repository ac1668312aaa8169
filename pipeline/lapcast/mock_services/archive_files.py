"""Builds the open archive's files from a directory of Parquet tables."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import orjson
import pandas as pd

from lapcast.race.race import RaceKey
from lapcast.race.schema import FLAGS
from lapcast.sources.archive.parsing import (
    DURATION_COLUMNS,
    NUMERIC_COLUMNS,
    TEXT_COLUMNS,
    WEATHER_COLUMNS,
)
from lapcast.sources.fastf1.race_control import align_messages
from lapcast.track.synthetic_laps import build_invented_lap

Files = dict[str, bytes]
# From the repositories' listings, and deliberately independent of `sources.archive.layout`.
SPRINT_DIRECTORIES = {2021: ["Sprint Qualifying"], 2022: ["Sprint Qualifying", "Sprint"]}
TELEMETRY_FILE_NAME = re.compile(r"(\w+)/(\d+)_tel\.json")
UNITS_PER_METRE = 10


@cache
def _read_table_by_race(directory: Path, name: str) -> dict[Any, pd.DataFrame]:
    return dict(list(pd.read_parquet(directory / f"{name}.parquet").groupby(["Year", "Round"])))


def list_sessions(directory: Path) -> dict[tuple[int, str, str], RaceKey]:
    """Map the `(year, event, session)` of each archive directory to the race that it holds."""
    return {
        (int(year), laps["EventName"].iloc[0], session): RaceKey(
            int(year), int(round_number), name != "laps"
        )
        for name in ("laps", "sprint_laps")
        for (year, round_number), laps in _read_table_by_race(directory, name).items()
        for session in (["Race"] if name == "laps" else SPRINT_DIRECTORIES.get(year, ["Sprint"]))
    }


def select_files(session_files: Files, year: int, session: str) -> Files:
    """Select the files of the directory `session`. A sprint of 2022 is split between two."""
    if year != 2022 or session == "Race":
        return session_files
    has_laps = session == "Sprint Qualifying"
    return {name: body for name, body in session_files.items() if ("laptimes" in name) == has_laps}


def build_session_files(directory: Path, key: RaceKey) -> Files:
    """Build the archive's files for the race `key`, by file name.

    The tables have no race control or weather for sprints, and no dates on laps. The origin of the
    session clock is therefore estimated from the messages, as the table reader aligns them.
    """
    laps = _read_table_by_race(directory, "sprint_laps" if key.sprint else "laps")[key[:2]]
    columns = {
        archive_name: laps[name]
        for archive_name, name in (DURATION_COLUMNS | NUMERIC_COLUMNS | TEXT_COLUMNS).items()
        if name in laps
    }
    files = {}
    if not key.sprint:
        messages, weather = (
            _read_table_by_race(directory, name).get(key[:2])
            for name in ("race_control", "weather")
        )
        if messages is not None:
            columns["lSD"] = (
                _estimate_session_origin(directory, key, messages) + laps["LapStartTime"]
            )
            files["rcm.json"] = encode_columns(
                {"time": messages["Time"], "msg": messages["Message"], "lap": messages["Lap"]}
            )
        if weather is not None:
            names = {"wT": "Time"} | WEATHER_COLUMNS
            files["weather.json"] = encode_columns(
                {archive_name: weather[name] for archive_name, name in names.items()}
            )
    cars = laps.drop_duplicates("Driver").rename(columns={"Driver": "driver", "Team": "team"})
    drivers = orjson.dumps({"drivers": cars[["driver", "team"]].to_dict("records")})
    return files | {"session_laptimes.json": encode_columns(columns), "drivers.json": drivers}


def build_track_file(session_files: Files, name: str) -> bytes:
    """Build `corners.json` or the telemetry of a lap in `session_files`, on an invented circuit.

    Returns:
        The file `name`, or no bytes if the session has no such file.
    """
    laps = orjson.loads(session_files.get("session_laptimes.json", b"{}"))
    if laps and name == "corners.json":
        return orjson.dumps({"CornerNumber": [], "X": [], "Y": [], "Rotation": 0.0})
    if match := TELEMETRY_FILE_NAME.fullmatch(name):
        rows = zip(*(laps.get(key, []) for key in ("drv", "lap", "time")), strict=False)
        for driver, lap_number, seconds in rows:
            if (driver, lap_number) == (match[1], int(match[2])) and seconds != "None":
                lap = build_invented_lap()
                telemetry = {
                    "time": (lap.time * seconds / lap.time[-1]).tolist(),
                    "x": (lap.x * UNITS_PER_METRE).tolist(),
                    "y": (lap.y * UNITS_PER_METRE).tolist(),
                    "dataKey": name,
                }
                return orjson.dumps({"tel": telemetry})
    return b""


def _estimate_session_origin(directory: Path, key: RaceKey, messages: pd.DataFrame) -> pd.Timestamp:
    """Estimate the date and time at which the session clock reads zero."""
    laps = _read_table_by_race(directory, "laps")[key[:2]]
    crossings = pd.DataFrame({"lap": laps["LapNumber"], "time": laps["Time"].dt.total_seconds()})
    status = _read_table_by_race(directory, "track_status").get(key[:2])
    flags = FLAGS.create_empty_table()
    if status is not None:
        flags = pd.DataFrame(
            {"time": status["Time"].dt.total_seconds(), "status": status["Status"].astype(int)}
        )
    aligned = align_messages(messages, crossings[~laps["FastF1Generated"].astype(bool)], flags)
    return pd.Timestamp((messages["Time"] - pd.to_timedelta(aligned["time"], "s")).median())


def encode_columns(columns: dict[str, "pd.Series[Any]"]) -> bytes:
    """Encode `columns` as the archive's JSON: durations in seconds, and nulls as "None"."""

    def to_json_values(values: "pd.Series[Any]") -> list[Any]:
        is_present = values.notna()
        if values.dtype.kind == "m":
            values = values.dt.total_seconds().round(3)
        elif values.dtype.kind == "M":
            values = values.dt.strftime("%Y-%m-%dT%H:%M:%S.%f000")
        return list(values.astype(object).where(is_present, "None"))

    content = {name: to_json_values(values) for name, values in columns.items()}
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
