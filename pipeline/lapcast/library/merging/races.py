"""Merges copies of a race, taking each value from the highest-priority copy that has it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from lapcast.library import clocks
from lapcast.library.copies import Copy, Origin
from lapcast.library.merging.events import (
    append_inferred_flags,
    has_missing_laps,
    merge_messages,
    merge_readings,
)
from lapcast.library.merging.laps import LAP_KEY_COLUMNS, count_decimals, merge_laps
from lapcast.race.race import Race
from lapcast.race.timing.screen import TimingScreen

# Lowest priority first.
SOURCES_BY_PRIORITY = ("jolpica", "live with gaps", "file", "live", "archive", "fastf1")


class MergeResult(NamedTuple):
    """A merged race, and the copies that were left out of it."""

    race: Race
    rejected_copies: list[Copy[Race]]  # their laps belong to another race


def get_source_priority(race: Race) -> int:
    """Return the priority of a copy's source: higher wins, and an unknown source is -1."""
    source = "live with gaps" if race.source == "live" and has_missing_laps(race) else race.source
    return SOURCES_BY_PRIORITY.index(source) if source in SOURCES_BY_PRIORITY else -1


def merge_races(copies: Iterable[Copy[Race]]) -> MergeResult:
    """Merge one or more copies of a race. The result does not depend on their order.

    The merged race uses the clock of the copy with the most precise crossing times.
    """
    ranked = sorted(copies, key=_get_priority_key, reverse=True)
    races = _resolve_driver_codes([copy.content for copy in ranked])
    unshifted = dict(zip(ranked, races, strict=True))
    if len(ranked) == 1:
        return MergeResult(races[0], [])
    offsets = _estimate_clock_offsets(unshifted)
    accepted = [copy for copy in ranked if copy in offsets]
    reference = max(accepted, key=lambda copy: count_decimals(unshifted[copy], "time"))
    aligned = [
        clocks.shift_clock(unshifted[copy], offsets[copy] - offsets[reference]) for copy in accepted
    ]
    laps = merge_laps(aligned, [unshifted[copy] for copy in accepted])
    rejected = [copy for copy in ranked if copy not in offsets]
    return MergeResult(_build_merged_race(aligned, laps), rejected)


def _get_priority_key(copy: Copy[Race]) -> tuple[int, int, bool, bool, int, str]:
    race = copy.content
    return (
        get_source_priority(race),
        count_decimals(race, "time"),
        copy.origin != Origin.FORMAT_1,
        copy.origin == Origin.DOWNLOAD,
        int(race.laps.count().sum()),  # non-null values
        copy.digest,
    )


def _resolve_driver_codes(races: Sequence[Race]) -> list[Race]:
    """Replace car numbers that are used as drivers with the code that any copy has for them."""
    code_by_number: dict[str, str] = {}
    for race in races:
        for driver, number in zip(race.entries["driver"], race.entries["number"], strict=True):
            if number and not driver.lstrip("#").isdecimal():
                code_by_number.setdefault(number, driver)
                code_by_number.setdefault(f"#{number}", driver)
    return [_rename_drivers(race, code_by_number) for race in races]


def _rename_drivers(race: Race, code_by_number: dict[str, str]) -> Race:
    is_numbered = race.entries["driver"].isin(code_by_number)
    if not is_numbered.any():
        return race

    def rename_rows(table: pd.DataFrame) -> pd.DataFrame:
        # Rows that already had a code sort first, so `drop_duplicates` keeps them.
        table = table.sort_values(
            "driver", key=lambda drivers: drivers.isin(code_by_number), kind="stable"
        )
        return table.assign(driver=table["driver"].replace(code_by_number))

    entries = race.entries.assign(driver_id=race.entries["driver_id"].mask(is_numbered))
    entries = entries.assign(name=entries["name"].mask(entries["name"].isin(code_by_number)))
    return replace(
        race,
        entries=rename_rows(entries).drop_duplicates("driver"),
        laps=rename_rows(race.laps).drop_duplicates(LAP_KEY_COLUMNS),
        stoppages=rename_rows(race.stoppages),
    )


def _estimate_clock_offsets(races: dict[Copy[Race], Race]) -> dict[Copy[Race], float]:
    """Return the seconds that align each copy with the reference, omitting copies of another race.

    The reference is a download, whose identity is certain, or else the highest-priority copy.
    """
    pending = sorted(races, key=lambda copy: copy.origin != Origin.DOWNLOAD)
    offsets = {pending.pop(0): 0.0}
    while pending:
        pairs = [(copy, anchor) for copy in pending for anchor in offsets]
        overlapping_pairs = (
            (copy, anchor)
            for copy, anchor in pairs
            if len(clocks.find_shared_crossings(races[copy], races[anchor]))
        )
        copy, anchor = next(overlapping_pairs, pairs[0])
        pending.remove(copy)
        if clocks.is_same_race(races[anchor], races[copy]):
            relative_offset = clocks.estimate_clock_offset(races[anchor], races[copy])
            offsets[copy] = offsets[anchor] + relative_offset
    return offsets


def _build_merged_race(races: Sequence[Race], laps: pd.DataFrame) -> Race:
    """Build a race from merged `laps` and copies on one clock, in descending order of priority."""
    circuit_source = max(races, key=lambda race: bool(race.circuit_id))
    distance_source = max(races, key=lambda race: (race.announced, bool(race.circuit_id)))
    start_source = max(races, key=lambda race: bool((race.laps["lap"] == 1).any()))
    lap_sources = _select_lap_sources(races)
    # In a recording with missing laps, the time of a stoppage is only an estimate.
    stoppage_sources = [race for race in races if race in lap_sources or not has_missing_laps(race)]
    merged = replace(
        races[0],
        name=circuit_source.name,
        circuit_id=circuit_source.circuit_id,
        distance=distance_source.distance,
        announced=distance_source.announced,
        start=start_source.start,
        entries=merge_entries(races),
        laps=laps,
        timing_screen=TimingScreen(),  # a copy's screen is on that copy's unshifted clock
        flags=merge_readings(races, "flags"),
        messages=merge_messages(races),
        stoppages=merge_readings(stoppage_sources, "stoppages"),
        weather=merge_readings(races, "weather"),
    )
    # A copy's notes on missing laps or cars are dropped once another copy has supplied them.
    note_sources = [
        race
        for race in lap_sources
        if (has_missing_laps(merged) or not has_missing_laps(race))
        and len(race.entries) == len(merged.entries)
    ]
    notes = dict.fromkeys(note for race in note_sources for note in race.notes)
    return append_inferred_flags(replace(merged, notes=tuple(notes)), races)


def _select_lap_sources(races: Sequence[Race]) -> list[Race]:
    """Return the copies that have a lap which every higher-priority copy lacks."""
    seen_laps: set[tuple[str, int]] = set()
    sources = []
    for race in races:
        laps = set(zip(race.laps["driver"], race.laps["lap"], strict=True))
        if laps - seen_laps:
            sources.append(race)
        seen_laps |= laps
    return sources


def merge_entries(races: Sequence[Race]) -> pd.DataFrame:
    """Merge entry tables in order of priority, preferring any real value to a placeholder."""
    tables = [race.entries for race in races]
    stacked = pd.concat([*map(_mask_placeholders, tables), *tables])
    return stacked.groupby("driver", sort=False, as_index=False).first()


def _mask_placeholders(entries: pd.DataFrame) -> pd.DataFrame:
    codes = entries["driver"]
    lacks_team = entries["team_id"].str.startswith("team_of_", na=True)
    return entries.assign(
        driver_id=entries["driver_id"].mask(entries["driver_id"] == codes.str.lower()),
        name=entries["name"].mask(entries["name"] == codes),
        **{column: entries[column].mask(lacks_team) for column in ("team_id", "team", "colour")},
    )
