"""Entry lists: fills in the ids, names, colours and grid slots that a source omits."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pandas as pd

from lapcast.library.history import History, compute_race_order
from lapcast.library.lineage import find_former_team_ids
from lapcast.race import reference_data
from lapcast.race.race import MAX_CARS, Race, RaceKey
from lapcast.race.schema import ENTRIES

SOURCES_WITH_GRID = ("live", "fastf1")
CARS_PER_TEAM = 2
IDENTITY_COLUMNS = ["driver_id", "team_id", "name", "number", "team"]


def build_entry_list(key: RaceKey, history: History) -> pd.DataFrame:
    """Build a race's entry table from its official result, or else from qualifying.

    Rows are sorted by driver code, so that their order does not leak the result.
    """
    return _build_cached_entry_list(key, history).copy()


@lru_cache(maxsize=1)  # loading a race needs it three times
def _build_cached_entry_list(key: RaceKey, history: History) -> pd.DataFrame:
    result = history.get_result(key)
    session = result if len(result) else history.get_qualifying(key)
    entries = session[["driver", *IDENTITY_COLUMNS]]
    entries = entries.dropna(subset="driver").drop_duplicates("driver")
    if len(result):
        slots = _assign_grid_slots(result, history.get_qualifying(key))
        entries = entries.assign(
            grid=slots, pit_lane=result["pit_lane"], started=result["status"] != "not started"
        )
        if slots.notna().any():  # a car with no grid slot was withdrawn
            entries = entries.dropna(subset="grid")
    return ENTRIES.conform_table(entries.sort_values("driver"))


def get_last_lineup(key: RaceKey, history: History) -> pd.DataFrame:
    """Return the result of the latest race before `key`, in its season or the previous one."""
    results = history.results[history.results["year"] >= key.year - 1]
    results = results[compute_race_order(results) < key.order]
    race_order = compute_race_order(results)
    return results[race_order == race_order.max()].dropna(subset="driver")


def find_untimed_drivers(key: RaceKey, history: History) -> pd.DataFrame:
    """Return the presumed entrants whom qualifying omits because they set no time.

    Each team's vacant seats go to its drivers from the last race, by their points that season.
    """
    qualifying, lineup = history.get_qualifying(key), get_last_lineup(key, history)
    if qualifying.empty or len(history.get_result(key)):
        lineup = lineup.iloc[:0]
    results = history.select_before(key).results
    season_results = results[results["year"].isin(lineup["year"])]
    points = season_results.groupby("driver_id")["points"].sum()
    absent = lineup[~lineup["driver"].isin(qualifying["driver"])]
    absent = absent.sort_values("driver_id", key=lambda ids: -ids.map(points), kind="stable")

    teammates = qualifying.groupby(qualifying["team_id"].map(reference_data.get_team_lineage))
    lineages = absent["team_id"].map(reference_data.get_team_lineage)
    seat_index = lineages.map(teammates.size()).fillna(0) + absent.groupby(lineages).cumcount()
    current_team = {name: lineages.map(teammates[name].first()) for name in ("team_id", "team")}
    absent = absent.assign(
        **{name: values.combine_first(absent[name]) for name, values in current_team.items()}
    )
    has_seat = seat_index < CARS_PER_TEAM
    return absent.loc[has_seat, ["driver", *IDENTITY_COLUMNS]].sort_values("driver")


def is_qualifying_order(race: Race, history: History) -> bool:
    """Return whether the grid is a fallback to qualifying order.

    That is possible only if neither the official result nor F1's timing has supplied a grid.
    """
    if race.source in SOURCES_WITH_GRID:
        return False
    qualifying = history.get_qualifying(race.key).drop_duplicates("driver").set_index("driver")
    result_lacks_grid = history.get_result(race.key)["grid"].isna().all()
    on_grid = race.entries.dropna(subset="grid")
    matches = on_grid["driver"].map(qualifying["position"]) == on_grid["grid"]
    return bool(result_lacks_grid and matches.mean() > 0.8)


def find_withdrawn_drivers(key: RaceKey, history: History) -> set[str]:
    """Return the codes of drivers in the official result who withdrew before the grid was set."""
    listed_drivers = set(history.get_result(key)["driver"].dropna())
    return listed_drivers - set(build_entry_list(key, history)["driver"])


def identify_entries(entries: pd.DataFrame, key: RaceKey, history: History) -> pd.DataFrame:
    """Fill the nulls in `entries` from this weekend's sessions, then from results since last year.

    The grid falls back to qualifying order. An unknown driver's id is their code in lower case.
    """
    recent = history.results[history.results["year"].between(key.year - 1, key.year)]
    earlier = recent[(recent["year"] < key.year) | (recent["round"] < key.round)]
    known_drivers = earlier.drop_duplicates("driver", keep="last")[["driver", *IDENTITY_COLUMNS]]
    qualifying = history.get_qualifying(key).rename(columns={"position": "grid"})
    lookups = [
        {row["driver"]: row for row in table.to_dict("records")}
        for table in (build_entry_list(key, history), qualifying, known_drivers)
    ]
    rows = []
    for row in ENTRIES.conform_table(entries).to_dict("records"):
        if row["team"] and not row["team_id"]:
            id_from_name = reference_data.find_team(row["team"])
            official_id = (lookups[0].get(row["driver"]) or {}).get("team_id", id_from_name)
            is_known_team = id_from_name in reference_data.load_reference_table("teams")
            row["team_id"] = id_from_name if is_known_team else official_id
        for lookup in lookups:
            known = lookup.get(row["driver"], {})
            row |= {column: known.get(column) for column, value in row.items() if pd.isna(value)}
        rows.append(_fill_defaults(row))
    identified = ENTRIES.conform_table(pd.DataFrame(rows))
    return identified.replace({"team_id": find_former_team_ids(identified, key.year, recent)})


def confirm_entries(entries: pd.DataFrame, key: RaceKey, history: History) -> pd.DataFrame:
    """Replace the placeholders in entries stored before Jolpica listed them with its values."""
    official = build_entry_list(key, history).set_index("driver")
    stored = entries.set_index("driver")
    has_placeholder_team = stored["team_id"].str.startswith("team_of_", na=True)
    is_listed = stored.index.isin(official.index)
    stored.loc[has_placeholder_team & is_listed, ["team_id", "team", "colour"]] = None
    stored = stored.assign(name=stored["name"].where(stored["name"] != stored.index))
    stored.update(official[["driver_id", "grid", "pit_lane"]])
    is_withdrawn = stored.index.isin(find_withdrawn_drivers(key, history))
    stored = stored[(stored["started"] == 1) | ~is_withdrawn]
    return identify_entries(stored.reset_index(), key, history)


def apply_official_grid(race: Race, history: History) -> Race:
    """Return `race` with its entries confirmed by the official result, if there is one.

    An older history gives pit-lane starters the last slot and a null `pit_lane`. They are
    identified from their `pit_out` on lap 1.
    """
    result = history.get_result(race.key)
    if result.empty:
        return race
    first_laps = race.laps[race.laps["lap"] == 1]
    left_pit_lane = result["driver"].isin(first_laps["driver"][first_laps["pit_out"] > race.start])
    is_standing_start = left_pit_lane.mean() < 0.5
    in_last_slot = result["grid"] == len(result)
    from_pit_lane = left_pit_lane & in_last_slot & (is_standing_start or in_last_slot.sum() > 1)
    if result["pit_lane"].isna().all():
        history = replace(history, results=result.assign(pit_lane=from_pit_lane))
    return replace(race, entries=confirm_entries(race.entries, race.key, history))


def _assign_grid_slots(result: pd.DataFrame, qualifying: pd.DataFrame) -> "pd.Series[float]":
    """Return each car's starting slot: null for a withdrawn car, and for all if there is no grid.

    A vacant slot stays vacant, or goes to a car with no recorded slot. Pit-lane starters follow
    the last slot, in qualifying order.
    """
    slots = result["grid"].mask(result["pit_lane"] == 1)
    if slots.isna().all() or slots.notna().all():
        return slots
    last_slot = int(slots.max())
    vacant_slots = [
        slot for slot in range(1, min(last_slot, MAX_CARS)) if slot not in slots.to_numpy()
    ]
    positions = dict(zip(qualifying["driver_id"], qualifying["position"], strict=True))
    unassigned = result[slots.isna()]
    unassigned = unassigned.assign(qualifying_position=unassigned["driver_id"].map(positions))
    unassigned = unassigned.sort_values(["qualifying_position", "driver_id"])
    for index, car in zip(unassigned.index, unassigned.to_dict("records"), strict=True):
        on_grid = car["pit_lane"] != 1
        if on_grid and car["qualifying_position"] in vacant_slots:
            slots.loc[index] = vacant_slots.pop(vacant_slots.index(car["qualifying_position"]))
        elif not on_grid or car["status"] != "not started":
            last_slot += 1
            slots.loc[index] = last_slot
        elif vacant_slots:
            slots.loc[index] = vacant_slots.pop(0)
    return slots


def _fill_defaults(row: dict[Any, Any]) -> dict[Any, Any]:
    driver_id = row["driver_id"] or row["driver"].lower()
    team_id = row["team_id"] or f"team_of_{driver_id}"
    has_valid_colour = re.fullmatch(r"#[0-9a-fA-F]{6}", row["colour"] or "")
    return row | {
        "driver_id": driver_id,
        "team_id": team_id,
        "name": row["name"] or row["driver"],
        "team": row["team"] or "",
        "colour": row["colour"] if has_valid_colour else reference_data.get_team_colour(team_id),
    }
