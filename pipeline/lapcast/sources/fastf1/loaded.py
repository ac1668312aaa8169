"""Converts a loaded FastF1 session, or a range of its laps, to a `Race`."""

from dataclasses import replace
from typing import Any

import pandas as pd
from fastf1.exceptions import DataNotLoadedError

from lapcast.common.errors import LapcastError
from lapcast.library import calendar
from lapcast.library.history import History
from lapcast.race import reference_data
from lapcast.race.race import Race, RaceKey
from lapcast.sources.fastf1.checks import check_race_laps
from lapcast.sources.fastf1.frames import build_race
from lapcast.sources.files.distance import check_distance

DRIVER_COLUMNS = {
    "Abbreviation": "driver",
    "DriverId": "driver_id",
    "TeamId": "team_id",
    "FullName": "name",
    "DriverNumber": "number",
    "TeamName": "team",
    "TeamColor": "colour",
}


def read_session(
    session: Any, history: History, selected_laps: Any = None, distance: int | None = None
) -> Race:
    """Convert a user's FastF1 session to a `Race`.

    Args:
        session: A loaded `fastf1.core.Session` of a race or a sprint.
        history: The source of the calendar, entry list and grid.
        selected_laps: A range of `session.laps` for the full field. Defaults to every lap.
        distance: The race distance in laps, which overrides the session's.

    Raises:
        LapcastError: The session is of another type or not loaded, `selected_laps` is filtered, or
            the distance is unknown.
    """
    if session.name not in ("Race", "Sprint"):
        raise LapcastError(f'This session is {session.name}. Load the race ("R") or sprint ("S").')
    if (all_laps := _get_if_loaded(session, "laps")) is None:
        raise LapcastError("This session has no laps. Call `session.load(telemetry=False)` first.")
    event = session.event
    key = RaceKey(int(event.year), int(event["RoundNumber"]), session.name == "Sprint")
    if not calendar.get_event(key, history).circuit_id:
        row = {"year": key.year, "round": key.round, "name": event["EventName"]}
        row["circuit_id"] = reference_data.find_circuit(event["Location"], event["Country"])
        row["sprint_start"] = session.date.isoformat() if key.sprint else None
        history = history.replace_sessions(History(pd.DataFrame([row])))

    laps = pd.DataFrame(all_laps if selected_laps is None else selected_laps)
    if len(laps) < len(all_laps):
        _check_full_field(laps, all_laps)
        check_race_laps(laps)
    race = build_session_race(session, key, history, laps, _get_official_grid(session.results))
    if distance:
        race = replace(race, distance=distance, announced=True)
    check_distance(race)
    ends_early = laps["LapNumber"].max() < all_laps["LapNumber"].max()
    return race.truncate_at(race.laps["time"].max()) if ends_early else race


def build_session_race(
    session: Any, key: RaceKey, history: History, laps: pd.DataFrame, grid: dict[str, float]
) -> Race:
    """Build a `Race` from `laps` and the other tables of `session`.

    `grid` maps car numbers to grid positions, and is used only if `history` has no official grid.
    """
    entries = _parse_entries(session.results)
    if history.get_result(key)["grid"].isna().all():
        entries["grid"] = entries["number"].map(grid)
    return build_race(
        key,
        history,
        laps,
        source="fastf1",
        distance=_get_if_loaded(session, "total_laps"),
        weather=_get_if_loaded(session, "weather_data"),
        track_status=_get_if_loaded(session, "track_status"),
        race_control=_get_if_loaded(session, "race_control_messages"),
        entries=entries,
    )


def _get_if_loaded(session: Any, name: str) -> Any:
    try:
        return getattr(session, name)
    except DataNotLoadedError:
        return None


def _check_full_field(laps: pd.DataFrame, all_laps: pd.DataFrame) -> None:
    in_range = all_laps["LapNumber"].between(laps["LapNumber"].min(), laps["LapNumber"].max())
    if laps.empty or len(laps) < in_range.sum():
        raise LapcastError(
            "These laps have been filtered, and those left out would read as retirements. "
            "Give the session, or a range of laps for the whole field."
        )


def _parse_entries(results: pd.DataFrame) -> pd.DataFrame:
    """Return the entrants' identities, without any column that reveals the result."""
    entries = pd.DataFrame(results)[list(DRIVER_COLUMNS)].rename(columns=DRIVER_COLUMNS)
    entries = entries.mask(entries.isin(["", "nan", "None", "None None"]))
    entries["colour"] = entries["colour"].map("#{}".format, na_action="ignore")
    return entries.dropna(subset="driver").drop_duplicates("driver")


def _get_official_grid(results: pd.DataFrame) -> dict[str, float]:
    grid_positions = zip(results["DriverNumber"], results["GridPosition"], strict=True)
    return {number: position for number, position in grid_positions if position > 0}
