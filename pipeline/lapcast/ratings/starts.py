"""The table of Grand Prix starts that the rating models are fitted on."""

from functools import cache
from statistics import NormalDist

import numpy as np
import pandas as pd

from lapcast.library.history import History, compute_race_order
from lapcast.race import reference_data

FIRST_SEASON = 1950
LAST_INDY_500_SEASON = 1960
# `get_team_lineage` is valid from this season on. Earlier, Alfa Romeo was a different team.
FIRST_LINEAGE_SEASON = 2011


@cache
def get_lineage_id(team_id: str, year: int) -> str:
    """Return the id that a team has under all its names and engines, back to 1950."""
    if year >= FIRST_LINEAGE_SEASON:
        team_id = reference_data.get_team_lineage(team_id)
    else:
        team_id = team_id.split("-")[0]  # drops the engine, as in "lotus-climax"
    team = reference_data.load_reference_table("heritage")["teams"].get(team_id, {})
    return str(team.get("began_as", team_id)) if year >= team.get("since", 0) else team_id


def get_track_type(circuit_id: str, year: int) -> str:
    """Return a circuit's type in `year`: `street`, `temporary` or `permanent`."""
    heritage = reference_data.load_reference_table("heritage")
    circuit = reference_data.load_reference_table("circuits").get(circuit_id, {})
    if circuit_id in heritage["street"] or circuit.get("street"):
        return "street"
    return "temporary" if year <= heritage["temporary"].get(circuit_id, 0) else "permanent"


def get_wet_indicator(year: int, round_number: int) -> float:
    """Return 1 for a wet race, 0 for a dry one, and NaN for one later than `rain.toml` covers."""
    rain = reference_data.load_reference_table("rain")
    is_covered = [year, round_number] <= rain["known_until"]
    return float(round_number in rain["wet"].get(str(year), [])) if is_covered else np.nan


def compute_normal_scores(fractions: "pd.Series[float]") -> "pd.Series[float]":
    """Compute the standard normal quantile whose upper tail probability is each of `fractions`."""
    unique_fractions = fractions.dropna().unique()
    return fractions.map({value: -NormalDist().inv_cdf(value) for value in unique_fractions})


def list_missing_seasons(history: History, last_season: int) -> list[int]:
    """List the seasons from 1950 to `last_season` that have no results."""
    return sorted(set(range(FIRST_SEASON, last_season + 1)) - set(history.results["year"]))


def list_unfinished_seasons(history: History, last_season: int) -> list[int]:
    """List the seasons up to `last_season` with a race in the calendar that has no result."""
    has_result = compute_race_order(history.calendar).isin(compute_race_order(history.results))
    return sorted({year for year in history.calendar[~has_result]["year"] if year <= last_season})


def build_starts_table(history: History) -> pd.DataFrame:
    """Build one row per driver and car in each Grand Prix, in chronological order.

    Sprints, non-starters and the Indianapolis 500 are excluded.

    Returns:
        The columns of the results, and:

        - `circuit_id`, `track` and `wet`: the circuit, its type and the rain indicator.
        - `race`: `RaceKey.order`.
        - `weight`: 1, split equally among drivers who shared a car.
        - `finish_rank` and `car_count`: the car's rank among the starters, and their count.
        - `line`: the team's lineage id.
        - `experience` and `debut`: the driver's count of earlier starts, and first season.
    """
    races = history.calendar[["year", "round", "circuit_id"]]
    results = history.results[~history.results["sprint"] & history.results["position"].notna()]
    table = results.merge(races, "left", ["year", "round"]).fillna({"circuit_id": ""})
    is_indy_500 = (table["circuit_id"] == "indianapolis") & (table["year"] <= LAST_INDY_500_SEASON)
    table = table[~is_indy_500 & (table["status"] != "not started")].assign(race=compute_race_order)
    table = table.sort_values(["race", "position", "driver_id"], ignore_index=True)
    years, by_race = table["year"], table.groupby("race")
    table["weight"] = 1 / table.groupby(["race", "position"])["year"].transform("size")
    table["finish_rank"] = by_race["position"].rank("dense")
    return table.assign(
        name=table["name"].fillna(table["driver_id"]),
        team=table["team"].fillna(table["team_id"]),
        line=list(map(get_lineage_id, table["team_id"], years)),
        car_count=by_race["position"].transform("nunique"),
        track=list(map(get_track_type, table["circuit_id"], years)),
        wet=list(map(get_wet_indicator, years, table["round"])),
        experience=table.groupby("driver_id")["race"].rank("dense") - 1,
        debut=table.groupby("driver_id")["year"].transform("min"),
    )


def add_career_stage(starts: pd.DataFrame) -> pd.DataFrame:
    """Add `rookie`, which decays over a first season, and `veteran`: decades beyond the first."""
    return starts.assign(
        rookie=np.exp(-starts["experience"] / 20),
        veteran=((starts["year"] - starts["debut"]) / 10 - 1).clip(lower=0),
    )
