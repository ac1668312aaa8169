"""Detects teams renamed after the last season in the shipped reference data.

A renamed team keeps its former `team_id`, so that its past results still apply to it.
"""

import pandas as pd

from lapcast.library.history import History, compute_race_order
from lapcast.race import reference_data


def find_former_team_ids(entries: pd.DataFrame, year: int, results: pd.DataFrame) -> dict[str, str]:
    """Map each new `team_id` in `entries` to the id of the team that it replaced, if any.

    The replaced team is the departed team that one of its drivers came from, or else the only
    departed team.
    """
    previous_season = results[results["year"] == year - 1]
    if year <= reference_data.get_last_season() or previous_season.empty:
        return {}
    race_order = compute_race_order(previous_season)
    last_race = previous_season[race_order == race_order.max()]
    lineages = set(entries["team_id"].map(reference_data.get_team_lineage))
    departed = last_race[~last_race["team_id"].map(reference_data.get_team_lineage).isin(lineages)]
    known_ids = {*previous_season["team_id"], *reference_data.load_reference_table("teams")}
    is_placeholder = entries["team_id"].str.startswith("team_of_")
    new_entries = entries[~entries["team_id"].isin(known_ids) & ~is_placeholder]

    matches = new_entries.merge(departed, on="driver_id", suffixes=("", "_former"))
    matches = matches.drop_duplicates("team_id").drop_duplicates("team_id_former")
    former_ids = dict(zip(matches["team_id"], matches["team_id_former"], strict=True))
    unmatched_new = set(new_entries["team_id"]) - former_ids.keys()
    unmatched_departed = set(departed["team_id"]) - set(former_ids.values())
    if len(unmatched_new) == len(unmatched_departed) == 1:
        former_ids[unmatched_new.pop()] = unmatched_departed.pop()
    return former_ids


def apply_former_team_ids(history: History) -> History:
    """Return `history` with each renamed team's `team_id` replaced by its former id."""
    for year in sorted({*history.results["year"], *history.qualifying["year"]}):
        if year > reference_data.get_last_season():
            tables = history.results, history.qualifying
            former_ids: dict[str, str] = {}
            for entries in _list_distinct_lineups(year, *tables):
                former_ids |= find_former_team_ids(entries, year, history.results)
            renamed_tables = (table.replace({"team_id": former_ids}) for table in tables)
            history = History(history.calendar, *renamed_tables)
    return history


def _list_distinct_lineups(year: int, *tables: pd.DataFrame) -> list[pd.DataFrame]:
    """List one session per distinct set of team ids, since sources can give one team two ids."""
    seasons = (table[table["year"] == year] for table in tables)
    sessions = (
        rows for season in seasons for _, rows in season.groupby(compute_race_order(season))
    )
    return list({frozenset(rows["team_id"]): rows for rows in sessions}.values())


def list_team_rename_notes(entries: pd.DataFrame, year: int) -> list[str]:
    """List a user-facing note for each team in `entries` that is treated as a renamed team."""
    if year <= reference_data.get_last_season():
        return []
    teams = reference_data.load_reference_table("teams")
    named_entries = entries[entries["team"].astype(bool)]
    names = dict(zip(named_entries["team_id"], named_entries["team"], strict=True))
    notes = []
    for team_id, name in names.items():
        if team_id not in teams:
            continue
        former_name = teams[team_id]["names"][0]
        has_former_name = reference_data.make_slug(former_name) in reference_data.make_slug(name)
        if not has_former_name and reference_data.find_team(name) != team_id:
            notes.append(f"{name} is taken to be {former_name} renamed, and keeps its form.")
    return notes
