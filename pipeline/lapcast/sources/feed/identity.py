"""Resolve a session's event and entries to the identifiers that the models use."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from lapcast.library import calendar
from lapcast.library.calendar import Event
from lapcast.library.entries import build_entry_list, identify_entries
from lapcast.library.history import History
from lapcast.race import reference_data
from lapcast.race.race import RaceKey
from lapcast.sources.feed.car import Car
from lapcast.sources.feed.protocol import DAY_SECONDS, PARSE_ERRORS, parse_number, parse_timestamp

UNKNOWN_ROUND = 99  # greater than any real round, so every completed race counts as earlier


def is_race_session(info: dict[str, Any]) -> bool:
    """Return whether `SessionInfo` describes a race or sprint. A missing `Type` counts as one."""
    return bool(info.get("Type", "Race") == "Race")


def parse_scheduled_start(info: dict[str, Any]) -> float:
    """Return the scheduled start in `SessionInfo` as a Unix time, or NaN if it is malformed."""
    with suppress(*PARSE_ERRORS):
        offset = str(info["GmtOffset"])
        offset_seconds = parse_number(offset.lstrip("-")) * (-1 if offset.startswith("-") else 1)
        return parse_timestamp(info["StartDate"]) - offset_seconds
    return math.nan


def get_start_times(history: History, time: float) -> dict[Event, tuple[float, bool]]:
    """Return the start of each race in the year of the Unix time `time` and in the next year.

    If only a Grand Prix's date is known, it is assumed to start at noon UTC, and its sprint a day
    earlier.

    Returns:
        By event, the start as a Unix time and whether it is exact.
    """
    year = datetime.fromtimestamp(time, UTC).year
    rows = history.calendar[history.calendar["year"].between(year, year + 1)].to_dict("records")
    weekends = {(row["year"], row["round"]): row for row in rows if row["start"]}
    start_times = {}
    for event in calendar.list_season_events(year, history) + calendar.list_season_events(
        year + 1, history
    ):
        if row := weekends.get(event.key[:2]):
            start_text = row["sprint_start" if event.key.sprint else "start"] or ""
            estimate = (
                parse_timestamp(row["start"][:10])
                + DAY_SECONDS / 2
                - DAY_SECONDS * event.key.sprint
            )
            start_times[event] = (
                (parse_timestamp(start_text), True) if "T" in start_text else (estimate, False)
            )
    return start_times


def find_event(info: dict[str, Any], time: float, history: History) -> Event | None:
    """Return the event that `SessionInfo` describes, or else the one nearest to `time`."""
    with suppress(*PARSE_ERRORS):
        if "Rehearsal" in info:
            (year, round_, sprint), name, circuit = info["Rehearsal"]
            return Event(RaceKey(int(year), int(round_), bool(sprint)), str(name), str(circuit))
        return _find_event_from_info(info, history)
    return _find_nearest_event(time, history)


def _find_event_from_info(info: dict[str, Any], history: History) -> Event:
    meeting, year, sprint = info["Meeting"], int(info["StartDate"][:4]), "Sprint" in info["Name"]
    location_names = meeting.get("Location", ""), meeting.get("Circuit", {}).get("ShortName", "")
    circuit, name = reference_data.find_circuit(*location_names), str(meeting["Name"])
    name = name.replace("Grand Prix", "Sprint") if sprint else name
    season = [
        event for event in calendar.list_season_events(year, history) if event.key.sprint == sprint
    ]
    circuit_events = [event for event in season if event.circuit_id == circuit]
    if len(circuit_events) == 1:
        return circuit_events[0]
    nearest_event = _find_nearest_event(parse_scheduled_start(info), history)
    matches = [event for event in season if event == nearest_event]
    matches += [
        event
        for event in circuit_events
        if reference_data.make_slug(event.name) == reference_data.make_slug(name)
    ]
    if matches:
        return matches[0]
    # The meeting number is not always the round, so it must not collide with another race's key.
    round_ = int(meeting.get("Number", 0))
    is_round_available = 0 < round_ < UNKNOWN_ROUND and not calendar.list_season_events(
        year, history
    )
    return Event(
        RaceKey(year, round_ if is_round_available else UNKNOWN_ROUND, sprint), name, circuit
    )


def _find_nearest_event(time: float, history: History) -> Event | None:
    if not time > DAY_SECONDS:  # unknown, or relative to the start of an archived stream
        return None
    offsets = {
        event: abs(time - start) for event, (start, _) in get_start_times(history, time).items()
    }
    return min(
        (e for e in offsets if offsets[e] < DAY_SECONDS * 0.75),
        key=offsets.__getitem__,
        default=None,
    )


def build_entries(cars: Sequence[Car], key: RaceKey, history: History) -> pd.DataFrame:
    """Return one entry per car, in order. A car with no driver code is looked up by its number."""
    has_all_codes = all(car.driver_info.get("Tla") for car in cars)
    codes = {} if has_all_codes else _map_numbers_to_codes(key, history)
    rows: dict[str, dict[str, Any]] = {}
    for car in cars:
        driver_info = car.driver_info
        code = driver_info.get("Tla") or codes.get(car.number)
        code = code if code and code not in rows and code[0] != "#" else f"#{car.number}"
        name = f"{driver_info.get('FirstName', '')} {driver_info.get('LastName', '')}".strip()
        rows[code] = {
            "driver": code,
            "number": car.number,
            "grid": car.grid,
            "name": name or driver_info.get("FullName", "").title() or None,
            "team": driver_info.get("TeamName") or None,
            "colour": f"#{driver_info.get('TeamColour')}",
        }
    return identify_entries(pd.DataFrame(list(rows.values())), key, history)


def _map_numbers_to_codes(key: RaceKey, history: History) -> dict[str, str]:
    """Map racing numbers to driver codes, from the race's entry list or else from its season."""
    season = history.results[history.results["year"] == key.year]
    return {
        number: code
        for table in (season, build_entry_list(key, history))
        for number, code in zip(table["number"], table["driver"], strict=True)
    }
