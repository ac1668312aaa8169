"""Downloads a race from F1's archive through FastF1."""

import json
from contextlib import suppress
from datetime import timedelta

import fastf1
import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.library import calendar
from lapcast.library.history import History
from lapcast.race.race import Race, RaceKey
from lapcast.sources.download_errors import F1_ARCHIVE
from lapcast.sources.fastf1.loaded import build_session_race
from lapcast.sources.fastf1.private import patch_fastf1
from lapcast.sources.jolpica.client import Client


def download_race(key: RaceKey, history: History, jolpica: Client) -> Race:
    """Download the race `key`.

    Raises:
        LapcastError: A request failed, FastF1 cannot parse the session, its date does not match
            the calendar, or the archive does not have the end of the race.
    """
    with patch_fastf1(jolpica) as proxy:
        try:
            session = fastf1.get_session(key.year, key.round, "Sprint" if key.sprint else "Race")
            start_time = calendar.get_start_time(key, history)
            if start_time and abs(session.date - start_time.tz_localize(None)) > timedelta(days=3):
                raise LapcastError("FastF1 and Jolpica number this season's rounds differently.")
            session.load(telemetry=False)
            laps = pd.DataFrame(session.laps)
        except Exception as error:  # FastF1 raises arbitrary exception types on unusual races
            if isinstance(error, LapcastError):
                raise
            load_error = LapcastError(
                f"FastF1 could not read it ({type(error).__name__}: {error})."
            )
            raise proxy.error or load_error from None
    if not session.session_status["Status"].isin(["Finished", "Finalised", "Ends"]).any():
        raise LapcastError(f"{F1_ARCHIVE} does not have the end of this race.")
    return build_session_race(
        session, key, history, laps, _parse_grid(proxy.response_bodies.get("TimingAppData", b""))
    )


def _parse_grid(stream: bytes) -> dict[str, float]:
    """Return the grid position by car number, from the `TimingAppData` stream.

    FastF1 does not parse it from the feed, and Jolpica publishes it days later.
    """
    grid: dict[str, float] = {}
    for line in stream.splitlines():
        if b"GridPos" in line:
            with suppress(ValueError, KeyError, TypeError):
                cars = json.loads(line[line.index(b"{") :])["Lines"]
                grid |= {car: float(cars[car]["GridPos"]) for car in cars if "GridPos" in cars[car]}
    return {car: position for car, position in grid.items() if position > 0}
