"""Locates a session in the open archive, whose paths are `{year}/{event}/{session}/{file}`."""

from contextlib import suppress
from datetime import timedelta

import pandas as pd
import requests

from lapcast.library import calendar
from lapcast.library.history import History
from lapcast.race import reference_data
from lapcast.race.race import MAX_CARS, RaceKey
from lapcast.sources.archive.client import (
    ArchiveSessionClient,
    NotPublishedError,
    build_malformed_response_error,
)
from lapcast.sources.archive.parsing import parse_dates
from lapcast.sources.download_errors import OPEN_ARCHIVE, DownloadError

FASTF1_NAMES = {  # keyed by the event's name in other calendars
    "Brazilian Grand Prix": "São Paulo Grand Prix",
    "Mexican Grand Prix": "Mexico City Grand Prix",
    "Barcelona-Catalunya Grand Prix": "Barcelona Grand Prix",
}
# Until this season, sprint files are in `Sprint Qualifying/`, or split between it and `Sprint/`.
# In later seasons that directory holds a qualifying session.
LAST_SPRINT_QUALIFYING_RACE_YEAR = 2022
MAX_DATE_DIFFERENCE = timedelta(days=4)
MAX_NON_STARTERS = 4


def list_event_names(key: RaceKey, history: History) -> list[str]:
    """Return the candidate directory names of a weekend, excluding those of other rounds."""
    event = calendar.get_event(key._replace(sprint=False), history)
    default_name = (
        reference_data.load_reference_table("circuits").get(event.circuit_id, {}).get("event")
    )
    names = [*calendar.list_names(event), FASTF1_NAMES.get(event.name)]
    names.append(default_name and f"{default_name} Grand Prix")
    other_event_names = {
        other.name
        for other in calendar.list_season_events(key.year, history)
        if other.key != event.key
    }
    return [name for name in dict.fromkeys(names) if name and name not in other_event_names]


def list_session_names(key: RaceKey) -> list[str]:
    """Return the candidate directory names of a Grand Prix or sprint session."""
    if not key.sprint:
        return ["Race"]
    return ["Sprint Qualifying"] * (key.year <= LAST_SPRINT_QUALIFYING_RACE_YEAR) + ["Sprint"]


def find_laps(
    http: requests.Session, key: RaceKey, history: History, session_names: list[str]
) -> tuple[ArchiveSessionClient, pd.DataFrame]:
    """Locate a session and download its laps.

    Args:
        http: The HTTP session for all requests.
        key: The race whose weekend contains the session.
        history: The source of the calendar.
        session_names: The session's candidate directory names.

    Returns:
        A client for the session's files, and every car's laps under the archive's keys.

    Raises:
        DownloadError: No directory has the laps, or their date does not match the calendar.
    """
    failure: DownloadError = NotPublishedError()
    for event in list_event_names(key, history):
        client = ArchiveSessionClient(http, key.year, [f"{event}/{name}" for name in session_names])
        try:
            laps = _read_laps(client)
        except DownloadError as error:
            failure = error if isinstance(failure, NotPublishedError) else failure
            continue
        scheduled_start, first_lap_start = (
            calendar.get_start_time(key, history),
            parse_dates(laps, "lSD").min(),
        )
        if (
            scheduled_start
            and pd.notna(first_lap_start)
            and abs(first_lap_start - scheduled_start) > MAX_DATE_DIFFERENCE
        ):
            raise DownloadError(f"{OPEN_ARCHIVE}'s {event} was on another day than this round.")
        return client, laps
    raise failure


def _read_laps(client: ArchiveSessionClient) -> pd.DataFrame:
    """Download the session's laps file, falling back to the per-car files."""
    try:
        return client.read_table("session_laptimes.json")
    except NotPublishedError:
        return _read_laps_by_car(client)
    except DownloadError:
        with suppress(DownloadError):
            return _read_laps_by_car(client)
        raise


def _read_laps_by_car(client: ArchiveSessionClient) -> pd.DataFrame:
    drivers = client.read_json("drivers.json").get("drivers")
    try:
        teams = {str(car["driver"]): car.get("team") for car in drivers or ()}
    except (KeyError, TypeError):
        raise build_malformed_response_error() from None
    if not 0 < len(teams) <= MAX_CARS or not all(map(str.isalnum, teams)):
        raise build_malformed_response_error()
    tables = []
    for driver, team in teams.items():
        with suppress(NotPublishedError):  # a car that did not start has no file
            tables.append(
                client.read_table(f"{driver}/laptimes.json").assign(drv=driver, team=team)
            )
    if not tables or len(tables) < len(teams) - MAX_NON_STARTERS:
        raise NotPublishedError
    return pd.concat([table.astype(object) for table in tables], ignore_index=True)
