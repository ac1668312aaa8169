"""Identifies the race of each row of a laps file. An ambiguous race is an error."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.library import calendar
from lapcast.library.history import History
from lapcast.race import reference_data
from lapcast.race.race import DEMO, RaceKey

IDENTIFYING_COLUMNS = ["Year", "Round", "EventName", "Session", "Day"]
MAX_RACES = 500
MAX_ROUND = 40
IS_SPRINT = {"r": False, "race": False, "grand-prix": False, "s": True, "sprint": True}
STOP_WORDS = "f1 fastf1 laps lap race r sprint gp grand prix export round data".split()
ROUND_PATTERN = re.compile(r"\b(?:r|rd|round)-?(\d\d?)\b")
DATE_PATTERN = re.compile(r"\b(?:\d{4}-\d\d?-\d\d?|\d\d?-\d\d?-\d{4})\b")
RACE_OPTION_HINT = (
    "Specify it with --race, as in --race 2025-1 or --race 2025-6-sprint (or --race 2025)."
)


def split_by_race(
    table: pd.DataFrame, path: Path, history: History, race: str | None
) -> Iterator[tuple[RaceKey, pd.DataFrame]]:
    """Yield each race's key and rows, in chronological order.

    The columns take precedence, then `race`, then the file name.

    Args:
        table: Laps with FastF1's column names and types.
        path: The file that `table` was read from.
        history: The source of the calendar.
        race: The `--race` option: a race or a season. Rows of other races are skipped.

    Raises:
        LapcastError: A race cannot be identified, or no rows match `race`.
    """
    identifiers = table.reindex(columns=IDENTIFYING_COLUMNS)
    if "LapStartDate" in table:
        identifiers["Day"] = table["LapStartDate"].str.extract(r"^(\d{4}-\d\d-\d\d)", expand=False)
    groups = identifiers.groupby(IDENTIFYING_COLUMNS[:-1], dropna=False, sort=False)
    if groups.ngroups > MAX_RACES:
        raise LapcastError(
            f"It has {groups.ngroups} races, and the limit is {MAX_RACES}. Split it, as by season."
        )
    option_fields = _parse_race_option(race, history) if race else {}
    name_fields = _parse_file_name(path, history)
    laps_by_key: dict[RaceKey, pd.DataFrame] = {}
    for _, rows in groups:
        column_fields = _parse_column_values(
            rows.bfill().iloc[0].dropna().to_dict(),
            (name_fields | option_fields).get("year"),
            history,
        )
        if column_fields is None or any(
            column_fields.get(field, value) != value for field, value in option_fields.items()
        ):
            continue
        if any(
            column_fields.get(field, name_fields[field]) != name_fields[field]
            for field in name_fields.keys() - {"sprint"}
        ):
            name_fields = {}  # ignore a file name that contradicts the columns
        key_fields = name_fields | option_fields | column_fields
        if "year" not in key_fields or "round" not in key_fields:
            raise LapcastError(
                f"Neither its columns nor its name identify the race. {RACE_OPTION_HINT}"
            )
        laps = table.loc[rows.index]
        key = RaceKey(key_fields["year"], key_fields["round"], key_fields.get("sprint", False))
        if "sprint" not in key_fields and _is_possible_sprint(key, laps, history):
            raise LapcastError(
                f"Its {key} could be the sprint or part of the Grand Prix. {RACE_OPTION_HINT}"
            )
        laps_by_key[key] = pd.concat([laps_by_key[key], laps]) if key in laps_by_key else laps
    if not laps_by_key:
        raise LapcastError(
            f"According to its columns, it has no laps of {race or 'a race or a sprint'}."
        )
    yield from sorted(laps_by_key.items(), key=lambda item: item[0].order)


def _parse_race_option(race: str, history: History) -> dict[str, Any]:
    if re.fullmatch(r"\d{4}", race):
        return {"year": int(race)}
    return calendar.find_race(race, history)._asdict()


def _parse_file_name(path: Path, history: History) -> dict[str, Any]:
    """Return the `RaceKey` fields in a name such as `2025-1.csv` or `2025_R12_British_GP.csv`."""
    stem = re.sub(r"(\.[a-z]\w*)+$", "", path.name, flags=re.IGNORECASE)
    slug = reference_data.make_slug(stem)
    name_fields: dict[str, Any] = {"sprint": True} if "sprint" in slug.split("-") else {}
    years = [word for word in slug.split("-") if re.fullmatch(r"20\d\d", word)]
    if len(years) != 1 or DATE_PATTERN.search(slug):
        return name_fields
    year = int(years[0])
    # A bare number is the round only directly after the year: "laps 2025 (2)" is a duplicate file.
    numbers = [*ROUND_PATTERN.findall(slug), *re.findall(rf"{year}[-_](\d\d?)(?![^\W_])", stem)]
    rounds = set(map(int, numbers))
    words = [
        word for word in ROUND_PATTERN.sub("", slug).split("-") if word and not word.isdecimal()
    ]
    if event_name := "-".join(word for word in words if word not in STOP_WORDS):
        with suppress(LapcastError):
            rounds.add(calendar.find_race(f"{year}-{event_name}", history).round)
    return name_fields | {"year": year} | ({"round": rounds.pop()} if len(rounds) == 1 else {})


def _parse_column_values(
    identifiers: dict[Any, Any], year: int | None, history: History
) -> dict[str, Any] | None:
    """Return the `RaceKey` fields that the columns give, or None for practice and qualifying."""
    column_fields: dict[str, Any] = {}
    if (identifiers.get("Year"), identifiers.get("Round")) == DEMO[:2]:
        return {} if year and year != DEMO.year else DEMO._asdict()
    if "Session" in identifiers:
        if reference_data.make_slug(identifiers["Session"]) not in IS_SPRINT:
            return None
        column_fields["sprint"] = IS_SPRINT[reference_data.make_slug(identifiers["Session"])]
    for field, minimum, maximum in (("Year", 1950, 2200), ("Round", 1, MAX_ROUND)):
        if field in identifiers:
            if not (minimum <= identifiers[field] <= maximum and identifiers[field] % 1 == 0):
                raise LapcastError(
                    f"{field} is {identifiers[field]:g}. It must be from {minimum} to {maximum}."
                )
            column_fields[field.lower()] = int(identifiers[field])
    if "Day" in identifiers:
        column_fields = (
            {"year": int(identifiers["Day"][:4])}
            | _find_race_on_date(identifiers["Day"], history)
            | column_fields
        )
    if (
        "round" not in column_fields
        and "EventName" in identifiers
        and (year := column_fields.get("year", year))
    ):
        with suppress(LapcastError):
            key = calendar.find_race(f"{year}-{identifiers['EventName']}", history)
            column_fields = (
                {"round": key.round} | ({"sprint": True} if key.sprint else {}) | column_fields
            )
    return column_fields


def _find_race_on_date(day: str, history: History) -> dict[str, Any]:
    with suppress(ValueError, OverflowError):  # not a date
        if key := calendar.find_race_on_date(date.fromisoformat(day), history):
            return {"round": key.round, "sprint": key.sprint}
    return {}


def _is_possible_sprint(key: RaceKey, laps: pd.DataFrame, history: History) -> bool:
    """Return whether the weekend had a sprint, and most cars' laps end at about its distance."""
    sprint = calendar.get_event(key._replace(sprint=True), history)
    if not sprint.circuit_id:
        return False
    last_laps = laps.groupby("Driver")["LapNumber"].max()
    race_spec = reference_data.get_race_spec(sprint.key, sprint.circuit_id)
    min_sprint_laps = race_spec.last_lap or race_spec.laps_at_start or race_spec.planned_laps - 1
    return bool(
        last_laps.median() == last_laps.max()
        and min_sprint_laps <= last_laps.max() <= race_spec.planned_laps
    )
