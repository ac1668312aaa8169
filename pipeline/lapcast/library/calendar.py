"""The season calendar, and the lookup of a race by name or date."""

import re
from datetime import date, timedelta
from typing import Any, NamedTuple

import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.library.history import History
from lapcast.race import reference_data
from lapcast.race.race import DEMO, RaceKey

FIRST_SPRINT_YEAR = 2021
MAX_CANCELLED_ROUNDS = 4  # a calendar that lacks more rounds is treated as incomplete


class Event(NamedTuple):
    """A Grand Prix or sprint in the calendar."""

    key: RaceKey
    name: str  # "Australian Grand Prix" or "Chinese Sprint"
    circuit_id: str


def list_season_events(year: int, history: History) -> list[Event]:
    """List a season's sprints and Grands Prix in order.

    The fetched calendar in `history` takes precedence over the shipped one.
    """
    fetched_rows = history.calendar[history.calendar["year"] == year].to_dict("records")
    fetched_sprint_rounds = [row["round"] for row in fetched_rows if row["sprint_start"]]
    sprint_rounds = fetched_sprint_rounds or _get_shipped_season(year).get("sprints", ())
    rounds = _get_shipped_rounds(year)
    is_from_jolpica = any("T" in (row["start"] or "") for row in fetched_rows)  # has start times
    if is_from_jolpica and len(fetched_rows) >= len(rounds) - MAX_CANCELLED_ROUNDS:
        rounds.clear()
    for row in fetched_rows:
        rounds[row["round"]] = row["name"], row["circuit_id"]
    events = []
    for round_number, (name, circuit_id) in sorted(rounds.items()):
        if round_number in sprint_rounds:
            sprint_name = name.replace("Grand Prix", "Sprint")
            events.append(Event(RaceKey(year, round_number, True), sprint_name, circuit_id))
        events.append(Event(RaceKey(year, round_number), name, circuit_id))
    return events


def _get_shipped_season(year: int) -> dict[str, Any]:
    """Return the reference data of a season; empty if none is shipped."""
    season: dict[str, Any] = reference_data.load_reference_table("seasons").get(str(year), {})
    return season


def _get_shipped_rounds(year: int) -> dict[int, tuple[str, str]]:
    """Map each round number to FastF1's event name and the circuit id."""
    season = _get_shipped_season(year)
    rounds = {}
    for round_number, circuit_id in enumerate(season.get("circuits", ()), 1):
        default_name = reference_data.load_reference_table("circuits")[circuit_id]["event"]
        name = season.get("events", {}).get(str(round_number), default_name)
        rounds[round_number] = f"{name} Grand Prix", circuit_id
    return rounds


def list_names(event: Event) -> list[str]:
    """List the names that sources use for an event's Grand Prix, FastF1's first.

    Jolpica appends the host country to a relocated race: `Bahrain Grand Prix in Malaysia`.
    """
    rounds = _get_shipped_rounds(event.key.year).values()
    shipped_names = [name for name, circuit_id in rounds if circuit_id == event.circuit_id]
    unambiguous_names = shipped_names if len(shipped_names) == 1 else []
    full_name = event.name.replace("Sprint", "Grand Prix")
    short_name = re.sub(r"(?<=Grand Prix) .*", "", full_name)
    return list(dict.fromkeys([*unambiguous_names, short_name, full_name]))


def get_event(key: RaceKey, history: History) -> Event:
    """Return a race's calendar entry, or a placeholder with an empty `circuit_id`.

    In a season whose sprints are not known yet, any weekend is allowed to have one.
    """
    events = {event.key: event for event in list_season_events(key.year, history)}
    grand_prix = events.get(key._replace(sprint=False))
    is_shipped_season = str(key.year) in reference_data.load_reference_table("seasons")
    sprints_known = is_shipped_season or any(event_key.sprint for event_key in events)
    if key.sprint and grand_prix and not sprints_known and key.year >= FIRST_SPRINT_YEAR:
        return Event(key, grand_prix.name.replace("Grand Prix", "Sprint"), grand_prix.circuit_id)
    return events.get(key, Event(key, f"Round {key.round}" + " Sprint" * key.sprint, ""))


def find_race_on_date(race_date: date, history: History) -> RaceKey | None:
    """Return the key of the race held on `race_date`, or None.

    Dates match within one day: a sprint is on the day before its Grand Prix, and in UTC a night
    race can be on the day after.
    """
    for round_number, grand_prix_date in _get_race_dates(race_date.year, history).items():
        if grand_prix_date in (str(race_date + timedelta(offset)) for offset in (-1, 0, 1)):
            sprint_key = RaceKey(race_date.year, round_number, True)
            is_day_before = str(race_date) < grand_prix_date
            is_sprint = is_day_before and bool(get_event(sprint_key, history).circuit_id)
            return sprint_key._replace(sprint=is_sprint)
    return None


def _get_race_dates(year: int, history: History) -> dict[int, str]:
    """Map each round number to the ISO 8601 date of its Grand Prix."""
    month_days = _get_shipped_season(year).get("days", "").split()
    dates = {number: f"{year}-{month_day}" for number, month_day in enumerate(month_days, 1)}
    fetched = history.calendar[history.calendar["year"] == year].dropna(subset="start")
    return dates | dict(zip(fetched["round"], fetched["start"].str[:10], strict=True))


def get_start_time(key: RaceKey, history: History) -> pd.Timestamp | None:
    """Return a race's scheduled start in UTC: midnight if only the date is known, else None."""
    rows = history.calendar
    mask = (rows["year"] == key.year) & (rows["round"] == key.round)
    start_times = rows.loc[mask, "sprint_start" if key.sprint else "start"].dropna()
    return pd.to_datetime(start_times.iloc[0], utc=True) if len(start_times) else None


def list_completed_races(history: History) -> list[RaceKey]:
    """List the Grands Prix of the current and previous seasons that are dated before today."""
    today = pd.Timestamp.now("UTC").date()
    return [
        RaceKey(year, round_number)
        for year in (today.year - 1, today.year)
        for round_number, race_date in _get_race_dates(year, history).items()
        if race_date < str(today)
    ]


def find_next_race(history: History) -> RaceKey | None:
    """Return the first sprint or Grand Prix that is scheduled for today or later, or None."""
    today = pd.Timestamp.now("UTC").date()
    events = list_season_events(today.year, history) + list_season_events(today.year + 1, history)
    start_times = ((event.key, get_start_time(event.key, history)) for event in events)
    return next((key for key, start in start_times if start and start.date() >= today), None)


def find_race(text: str, history: History) -> RaceKey:
    """Resolve a name such as `2025-1`, `2025-australia`, `2025-6-sprint` or `demo` to a key.

    Raises:
        LapcastError: If `text` is malformed, or matches no race or several.
    """
    slug = reference_data.make_slug(text)
    if slug == "demo":
        return DEMO
    match = re.fullmatch(r"(\d{4})-(.{1,60}?)(-sprint)?", slug)
    if not match:
        raise LapcastError(
            f"{text[:80]!r} is not a race. Write 2025-1, 2025-australia, 2025-6-sprint or demo."
        )
    year, name, is_sprint = int(match[1]), match[2].removesuffix("-grand-prix"), bool(match[3])
    if name.isdigit():
        return RaceKey(year, int(name), is_sprint)
    if not (events := list_season_events(year, history)):
        raise LapcastError(f"No calendar is known for {year}. Run `lapcast fetch {year}-{name}`.")
    events = [event for event in events if event.key.sprint == is_sprint]
    slugs = {name, f"{name}-grand-prix"}
    name_matches = [
        event
        for event in events
        if slugs & set(map(reference_data.make_slug, [event.name, *list_names(event)]))
    ]
    matches = name_matches or [
        event for event in events if name in reference_data.get_circuit_names(event.circuit_id)
    ]
    if len(matches) == 1:
        return matches[0].key
    if matches:
        choices = " or ".join(f"{event.key} ({event.name})" for event in matches)
        raise LapcastError(f"{text!r} could be {choices}. Give the round number.")
    kind = "sprint" if is_sprint else "Grand Prix"
    raise LapcastError(f"No {year} {kind} is called {name!r}. Give its round, as in {year}-1.")
