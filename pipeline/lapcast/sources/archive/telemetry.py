"""Downloads the track map's reference lap from the open archive."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import requests

from lapcast.common.errors import LapcastError
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.library.reference_laps import save_reference_lap
from lapcast.race.race import DEMO, RaceKey
from lapcast.sources.adapters import FIRST_ARCHIVED_YEAR
from lapcast.sources.archive.client import (
    ArchiveSessionClient,
    NotPublishedError,
    convert_to_table,
)
from lapcast.sources.archive.layout import find_laps, list_session_names
from lapcast.sources.download_errors import OPEN_ARCHIVE, DownloadError
from lapcast.track.reference_lap import ReferenceLap

MAX_LAPS_PER_SESSION = 3  # tried in order of lap time, each of a different driver
MAX_DURATION_DIFFERENCE_SECONDS = 2.0  # between a lap's telemetry and its lap time
METRES_PER_UNIT = 0.1  # of `x` and `y`
SPRINT_SHOOTOUT_YEAR = 2023  # the first with a qualifying session for the sprint
NOT_PUBLISHED_MESSAGE = f"{OPEN_ARCHIVE} has no telemetry of this weekend."


def has_archived_telemetry(key: RaceKey) -> bool:
    """Return whether the open archive covers the season of the race `key`."""
    return key != DEMO and key.year >= FIRST_ARCHIVED_YEAR


def fetch_reference_lap(key: RaceKey, library: Library) -> None:
    """Download and store the reference lap for the weekend of the race `key`."""
    save_reference_lap(library, key, download_reference_lap(key, library.load_history()))


def download_reference_lap(key: RaceKey, history: History) -> ReferenceLap:
    """Download the fastest valid lap of qualifying, or else of the race itself.

    Raises:
        DownloadError: The archive failed, or has no valid lap of the weekend.
    """
    errors: list[DownloadError] = []
    with requests.Session() as http:
        for session_names in _list_sessions(key):
            try:
                client, laps = find_laps(http, key, history, session_names)
            except DownloadError as error:
                errors.append(error)
                continue
            for lap in _select_fastest_laps(laps):
                try:
                    return _download_lap(client, lap)
                except DownloadError as error:
                    errors.append(error)
    failures = [error for error in errors if not isinstance(error, NotPublishedError)]
    raise failures[0] if failures else NotPublishedError(NOT_PUBLISHED_MESSAGE)


def _list_sessions(key: RaceKey) -> list[list[str]]:
    """List each session's directory names. A sprint can precede the weekend's `Qualifying`."""
    sessions = [["Qualifying"], list_session_names(key)]
    if key.sprint and key.year >= SPRINT_SHOOTOUT_YEAR:
        name = "Sprint Shootout" if key.year == SPRINT_SHOOTOUT_YEAR else "Sprint Qualifying"
        return [[name], *sessions]
    return sessions


def _select_fastest_laps(raw_laps: pd.DataFrame) -> list[dict[Any, Any]]:
    """Select the best flying lap of each of the fastest drivers, under the archive's keys."""
    laps = _convert_to_numbers(raw_laps, ["lap", "time", "s1", "s2", "pin", "pout"])
    laps["drv"] = raw_laps.reindex(columns=["drv"])["drv"].astype(str)
    is_flying_lap = laps[["pin", "pout"]].isna().all(axis=1) & (laps["time"] > 0)
    laps = laps[is_flying_lap & (laps["lap"] > 1) & laps["drv"].str.fullmatch("[A-Z]{3}")]
    best_laps = laps.sort_values("time").drop_duplicates("drv")
    return best_laps.head(MAX_LAPS_PER_SESSION).to_dict("records")


def _download_lap(client: ArchiveSessionClient, lap: dict[Any, Any]) -> ReferenceLap:
    path = f"{lap['drv']}/{lap['lap']:.0f}_tel.json"
    telemetry = client.read_json(path).get("tel")
    rotation_degrees = _download_rotation(client)
    first, second = lap["s1"] / lap["time"], (lap["s1"] + lap["s2"]) / lap["time"]
    try:
        table = convert_to_table(telemetry if isinstance(telemetry, dict) else {})
        time, x, y = _convert_to_numbers(table, ["time", "x", "y"]).dropna().to_numpy().T
        reference_lap = ReferenceLap(
            time,
            x * METRES_PER_UNIT,
            y * METRES_PER_UNIT,
            (first, second) if 0 < first < second < 1 else None,
            rotation_degrees,
        )
        if abs(np.ptp(time) - lap["time"]) > MAX_DURATION_DIFFERENCE_SECONDS:
            raise LapcastError(f"It covers {np.ptp(time):.0f} s of a {lap['time']:.0f} s lap.")
    except LapcastError as error:
        raise DownloadError(f"{OPEN_ARCHIVE}'s telemetry is unusable. {error}") from None
    return reference_lap


def _download_rotation(client: ArchiveSessionClient) -> float | None:
    """Return the official map's rotation in degrees. Some sessions lack the file or the key."""
    with suppress(DownloadError):
        rotation = client.read_json("corners.json").get("Rotation")
        if isinstance(rotation, int | float):
            return float(rotation % 360)
    return None


def _convert_to_numbers(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the columns `keys` as floats, with NaN for a missing column or an invalid value."""
    table = table.reindex(columns=keys)
    return pd.DataFrame(
        {key: pd.to_numeric(table[key], errors="coerce") for key in keys}, dtype=float
    )
