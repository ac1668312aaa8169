"""Checks each race, as Lapcast reads it, against the official results and pit stops.

Run `python -m lapcast.evaluation.audit TABLES` for the counts and every difference.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from lapcast.library.finish import add_finish_message
from lapcast.race.race import Race
from lapcast.race.rules.classification import Classification
from lapcast.race.state import RaceState
from lapcast.sources.files import table_directory

SAME = "same"
UNEXPLAINED = "unexplained"
MAX_GAP_SECONDS = 240.0  # racing alone never puts a car on the lead lap this far behind


class Finding(NamedTuple):
    """The result of one comparison with the official data."""

    check: str
    verdict: str  # SAME, the reason for a difference, or UNEXPLAINED
    driver: str = ""
    detail: str = ""


def audit_tables(directory: Path) -> pd.DataFrame:
    """Audit every race in a `directory` of tables, and return a row per `Finding`."""
    history = table_directory.read_history(directory)
    races = (
        add_finish_message(race, history) for race in table_directory.read_races(directory, history)
    )
    return pd.concat([audit_race(race, directory) for race in races], ignore_index=True)


def audit_race(race: Race, directory: Path) -> pd.DataFrame:
    """Audit `race`, and return a row per `Finding`.

    The official data is read directly from the tables in `directory`, through no adapter.
    """

    def read_official_table(name: str) -> pd.DataFrame:
        filters = [("Year", "==", race.key.year), ("Round", "==", race.key.round)]
        return pd.read_parquet(directory / f"{name}.parquet", filters=filters)

    state = RaceState(race, race.get_lap_timestamps().to_numpy())
    result = read_official_table("sprint_results" if race.key.sprint else "results")
    result = result.assign(
        car=race.get_car_indices(result["Driver"]), Laps=result["Laps"].fillna(0)
    )
    findings = [
        _check_finish(state),
        *_check_lap_counts(state, result),
        *_check_grid(race, result),
        _check_gaps(state),
    ]
    if not race.key.sprint:  # the tables list no stops for sprints
        findings += _check_stops(
            state, read_official_table("pit_stops").merge(result[["DriverId", "car"]])
        )
    table = pd.DataFrame(findings).assign(race=str(race.key))
    if state.chart.spec.timing_fault:
        table["verdict"] = table["verdict"].where(table["verdict"] == SAME, "broken timing")
    return table


def _check_finish(state: RaceState) -> Finding:
    return Finding("finish", SAME if state.finished[-1].any() else UNEXPLAINED)


def _check_lap_counts(state: RaceState, result: pd.DataFrame) -> Iterator[Finding]:
    classification = Classification(state)
    lap_counts = np.minimum(classification.laps[-1], state.laps_done[-1])
    is_countback = classification.winners_laps[-1, 0] > result["Laps"].max()
    for official in result[result["Started"]].to_dict("records"):
        car = official["car"]
        lap_count = lap_counts[car] if car >= 0 else 0
        lap_difference = lap_count - official["Laps"]
        if not lap_difference:
            verdict = SAME
        elif official["Status"] == "Disqualified":
            verdict = "disqualified, with laps struck out"
        elif is_countback and lap_difference > 0:
            verdict = "result taken from an earlier lap"
        elif lap_difference == -1 and state.running[-1, car] and not state.finished[-1, car]:
            verdict = "the timing ends before the car finishes"
        elif lap_difference == 1 and official["Status"] == "Retired":
            verdict = "retired on a lap that was timed"
        else:
            verdict = UNEXPLAINED
        yield Finding("laps", verdict, official["Driver"], f"{lap_count} for {official['Laps']}")


def _check_grid(race: Race, result: pd.DataFrame) -> Iterator[Finding]:
    """Check each car's grid slot, pit-lane start flag and non-starter flag."""
    cars = race.entries.assign(slot=race.grid).to_dict("records")
    last_slot = result["GridPosition"].max()
    for official in result.to_dict("records"):
        car, slot = cars[official["car"]], official["GridPosition"]
        if official["car"] < 0:
            is_same = not official["Started"]
        elif not official["Started"]:
            is_same = car["started"] == 0
        elif official["PitLaneStart"] or pd.isna(slot):
            is_same = car["slot"] > last_slot and (car["pit_lane"] == 1) == official["PitLaneStart"]
        else:
            is_same = car["slot"] == slot and car["pit_lane"] != 1
        detail = f"{car['slot']} for {'the pit lane' if official['PitLaneStart'] else slot}"
        yield Finding("grid", SAME if is_same else UNEXPLAINED, official["Driver"], detail)


def _check_gaps(state: RaceState) -> Finding:
    """Check the range of the gaps that the timing tower shows in seconds, on every lap."""
    mask = state.running & ~state.awaiting_restart & (state.laps_down == 0)
    gaps = state.gap[mask]
    is_same = gaps.min() >= 0 and gaps.max() < MAX_GAP_SECONDS
    detail = f"{gaps.min():.1f} to {gaps.max():.1f} s"
    return Finding("gaps", SAME if is_same else UNEXPLAINED, detail=detail)


def _check_stops(state: RaceState, listed: pd.DataFrame) -> Iterator[Finding]:
    """Check each stop that is officially `listed` or detected in the timing, by its in-lap."""
    chart, drivers = state.chart, state.race.entries["driver"]
    official_stops = set(zip(listed["car"], listed["Lap"], strict=True))
    detected_stops = {(car, out_lap - 1) for car, out_lap in np.argwhere(chart.stops.tyre_change)}
    served = {(penalty.car, chart.stops.find_served_time(penalty)) for penalty in chart.penalties}
    for car, lap in sorted(official_stops | detected_stops):
        out_lap = car, min(lap + 1, chart.shape[1] - 1)
        is_detected = (car, lap) in detected_stops
        if is_detected and (car, lap) in official_stops:
            verdict = SAME
        elif is_detected:
            verdict = (
                "counted: tyres changed under a red flag"
                if chart.stops.under_red_flag[out_lap]
                else ""
            )
        elif lap >= state.laps_done[-1, car]:
            verdict = "listed: no lap was completed after it"
        elif chart.stops.under_red_flag[out_lap]:
            verdict = "listed: a wait under a red flag, on the same tyres"
        elif chart.stops.passed_through[out_lap]:
            verdict = "listed: led through the pit lane"
        elif (car, chart.time[out_lap]) in served:
            verdict = "listed: a penalty served"
        else:
            verdict = ""
        detail = f"lap {lap}, {'counted' if is_detected else 'not counted'}"
        yield Finding("stops", verdict or UNEXPLAINED, drivers.iloc[car], detail)


if __name__ == "__main__":
    findings = audit_tables(Path(sys.argv[1]))
    print(findings[findings["verdict"] != SAME].to_string(index=False), end="\n\n")
    print(findings.groupby(["check", "verdict"])["race"].agg(["size", "nunique"]).to_string())
