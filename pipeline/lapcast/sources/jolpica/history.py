"""Downloads the calendar, results and qualifying from Jolpica."""

from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from lapcast.common.progress import ProgressCallback, ignore_progress
from lapcast.library import Library
from lapcast.library.calendar import FIRST_SPRINT_YEAR
from lapcast.library.history import CALENDAR_SCHEMA, QUALIFYING_SCHEMA, RESULTS_SCHEMA, History
from lapcast.sources.jolpica.client import Client, Json, build_malformed_response_error

FIRST_QUALIFYING_YEAR = 1994
NON_STARTER_STATUSES = {
    "Did not start",
    "Did not qualify",
    "Did not prequalify",
    "Withdrew",
    "107% Rule",
}


def fetch_history(
    years: Iterable[int], library: Library, progress: ProgressCallback = ignore_progress
) -> None:
    """Download each season in `years`, storing it only when all its pages have arrived.

    Raises:
        LapcastError: A page failed to download.
    """
    seasons = list(years)
    for index, year in enumerate(seasons):

        def report_progress(
            detail: str, year: int = year, fraction: float = index / len(seasons)
        ) -> None:
            progress(f"Downloading the {year} results: {detail}", fraction)

        library.add_history(_fetch_season(year, Client(library.home, report_progress)))


def fetch_calendar(year: int, library: Library) -> None:
    """Download and store the calendar of `year`."""
    races = Client(library.home, lambda _: None).fetch_races(
        f"{year}/races", _get_final_timestamp(year)
    )
    try:
        library.add_history(History(_parse_calendar(races)))
    except (KeyError, TypeError, ValueError, AttributeError):
        raise build_malformed_response_error() from None


def _get_final_timestamp(year: int) -> float:
    return datetime(year + 1, 2, 1, tzinfo=UTC).timestamp()  # appeals can take months


def parse_seconds(text: str | None) -> float:
    """Parse `1:23.456`, `23.456` or `1:02:03.456` as seconds. Return NaN for any other text."""
    try:
        parts = reversed((text or "").split(":"))
        return round(sum(float(part) * 60.0**index for index, part in enumerate(parts)), 3)
    except ValueError:
        return np.nan


def _fetch_season(year: int, client: Client) -> History:
    def fetch_topic(topic: str, first_year: int) -> list[Json]:
        client.report_progress(
            {"results": "races", "sprint": "sprints", "races": "dates"}.get(topic, topic)
        )
        return (
            client.fetch_races(f"{year}/{topic}", _get_final_timestamp(year))
            if year >= first_year
            else []
        )

    grands_prix, qualifying = (
        fetch_topic("results", 0),
        fetch_topic("qualifying", FIRST_QUALIFYING_YEAR),
    )
    # An old season's calendar is derived from its results, which keeps a download of every
    # season since 1950 under the hourly rate limit.
    sprints, calendar = (
        fetch_topic("sprint", FIRST_SPRINT_YEAR),
        fetch_topic("races", FIRST_SPRINT_YEAR) or grands_prix,
    )
    try:
        return History().replace_sessions(
            History(
                _parse_calendar(calendar),
                _parse_results(grands_prix + sprints),
                _parse_qualifying(qualifying),
            )
        )
    except (KeyError, TypeError, ValueError, AttributeError):
        raise build_malformed_response_error() from None


def _parse_calendar(races: list[Json]) -> pd.DataFrame:
    def format_start_time(session: Json) -> str | None:
        return "T".join(session[part] for part in ("date", "time") if session.get(part)) or None

    rows = {
        race["round"]: {
            "year": int(race["season"]),
            "round": int(race["round"]),
            "name": race["raceName"],
            "circuit_id": race["Circuit"]["circuitId"],
            "start": format_start_time(race),
            "sprint_start": format_start_time(race.get("Sprint", {})),
        }
        for race in races
    }
    return pd.DataFrame(list(rows.values())) if rows else CALENDAR_SCHEMA.create_empty_table()


def _parse_results(races: list[Json]) -> pd.DataFrame:
    rows = [
        _parse_entrant(race, row)
        | {
            "sprint": "SprintResults" in race,
            "status": _parse_status(row),
            "classified": row.get("positionText", "").isdecimal(),
            "grid": parse_number(row, "grid"),
            "laps": parse_number(row, "laps"),
            "points": parse_number(row, "points"),
        }
        for race in races
        for row in race.get("SprintResults") or race.get("Results", ())
    ]
    if not rows:
        return RESULTS_SCHEMA.create_empty_table()
    table = pd.DataFrame(rows)
    table["classified"] &= table["status"] != "disqualified"
    started, session_columns = table["status"] != "not started", ["round", "sprint"]
    # Jolpica assigns positions to non-starters too, sometimes ahead of a disqualified car.
    starter_rank = table[started].groupby(session_columns)["position"].rank(method="min")
    grids = table.groupby(session_columns)["grid"]
    pit_lane = started & (table["grid"] == 0) & (grids.transform("max") > 0)
    return table.assign(
        position=table["position"].where(table["classified"], starter_rank),
        grid=table["grid"].where(table["grid"] > 0).mask(pit_lane, grids.transform("size")),
        pit_lane=pit_lane.astype(float).where(grids.transform("max") > 0),
    )


def _parse_status(row: Json) -> str:
    position_text, status = row.get("positionText", ""), row.get("status") or ""
    if not parse_number(row, "laps") > 0 and (
        position_text in ("W", "F", "E") or status in NON_STARTER_STATUSES
    ):
        return "not started"
    if position_text in ("D", "E") or status == "Disqualified":
        return "disqualified"
    is_running = status in ("Finished", "Lapped") or status.startswith("+")
    return "finished" if is_running and position_text.isdecimal() else "retired"


def _parse_qualifying(races: list[Json]) -> pd.DataFrame:
    rows = [
        _parse_entrant(race, row)
        | {segment.lower(): parse_seconds(row.get(segment)) for segment in ("Q1", "Q2", "Q3")}
        for race in races
        for row in race.get("QualifyingResults", ())
    ]
    return pd.DataFrame(rows) if rows else QUALIFYING_SCHEMA.create_empty_table()


def _parse_entrant(race: Json, row: Json) -> Json:
    driver, team, car_number = row["Driver"], row["Constructor"], row.get("number") or ""
    return {
        "year": int(race["season"]),
        "round": int(race["round"]),
        "driver_id": driver["driverId"],
        "driver": driver.get("code"),
        "name": f"{driver['givenName']} {driver['familyName']}",
        "number": car_number if car_number.isdecimal() else None,
        "team_id": team["constructorId"],
        "team": team["name"],
        "position": parse_number(row, "position"),
    }


def parse_number(row: Json, field: str) -> float:
    """Parse `row[field]` as a float. Return NaN if it is absent, null, "" or "None"."""
    text = row.get(field)
    return np.nan if text in (None, "", "None") else float(str(text))
