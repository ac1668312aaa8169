"""Invented seasons and tables, built from the demo race."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lapcast.library.history import History
from lapcast.race.race import RaceKey
from lapcast.race.rules.points import get_full_points
from lapcast.simulation.demo import build_demo_race
from lapcast.sources.fastf1.frames import DURATION_COLUMNS, LAP_COLUMNS

EVENT_NAME = "Bahrain Grand Prix"
CIRCUIT_ID = "bahrain"
IDENTITY_COLUMNS = ["driver", "driver_id", "team_id", "name", "team", "number"]


def build_race(key):
    """Return the demo race under `key`."""
    return replace(build_demo_race(), key=key, name=EVENT_NAME, circuit_id=CIRCUIT_ID, notes=())


def build_result(key):
    """Build a result in the demo race's order at the line. One car retired."""
    race = build_demo_race()
    last_laps = race.laps.groupby("driver").tail(1)
    last_laps = last_laps.sort_values(["lap", "time"], ascending=[False, True])
    result = last_laps[["driver", "lap"]].merge(race.entries[[*IDENTITY_COLUMNS, "grid"]])
    is_classified = result["lap"] > 0.9 * race.distance
    return result.rename(columns={"lap": "laps"}).assign(
        year=key.year,
        round=key.round,
        sprint=key.sprint,
        position=result.index + 1,
        classified=is_classified,
        status=np.where(is_classified, "finished", "retired"),
        points=get_full_points(key, len(result)),
    )


def build_history(keys, round_count=1):
    """Build a history with a result for each of `keys`, in seasons of `round_count` rounds."""
    calendar = pd.DataFrame(
        {"year": year, "round": number, "start": f"{year}-03-{number:02}T12:00:00Z"}
        for year in sorted({key.year for key in keys})
        for number in range(1, round_count + 1)
    ).assign(name=EVENT_NAME, circuit_id=CIRCUIT_ID)
    results = pd.concat(map(build_result, keys), ignore_index=True)
    qualifying = results[["year", "round", *IDENTITY_COLUMNS]].assign(
        position=results["grid"], q1=90 + results["grid"] / 10
    )
    return History(calendar, results, qualifying)


def list_keys(years, round_count=1):
    return [RaceKey(year, number) for year in years for number in range(1, round_count + 1)]


def build_fastf1_laps(race):
    """Convert the laps of `race` to FastF1's names and types."""
    laps = pd.DataFrame({name: race.laps[column] for name, column in LAP_COLUMNS.items()})
    laps = laps.dropna(axis=1, how="all")
    for name in laps.columns.intersection(list(DURATION_COLUMNS)):
        laps[name] = pd.to_timedelta(laps[name].dropna(), "s")
    entries = race.entries.set_index("driver")
    return laps.assign(
        LapStartTime=laps["Time"] - laps["LapTime"],
        DriverNumber=laps["Driver"].map(entries["number"]),
        Team=laps["Driver"].map(entries["team"]),
        FastF1Generated=False,
    )


def write_tables(directory, key):
    """Write the demo race under `key` as a directory of Parquet tables."""
    race, result = build_race(key), build_result(key)
    in_laps = race.laps[race.laps["pit_in"].notna()].merge(race.entries[["driver", "driver_id"]])
    session_origin = pd.Timestamp(f"{key.year}-03-01T11:00:00")
    leader_crossings = race.laps.groupby("lap")["time"].min()
    tables = {
        "races": {
            "EventName": [EVENT_NAME],
            "CircuitId": CIRCUIT_ID,
            "Date": session_origin.date(),
        },
        "laps": build_fastf1_laps(race).assign(EventName=EVENT_NAME),
        "results": {
            "DriverId": result["driver_id"],
            "ConstructorId": result["team_id"],
            "Driver": result["driver"],
            "FullName": result["name"],
            "DriverNumber": result["number"],
            "TeamName": result["team"],
            "Position": result["position"],
            "ClassifiedPosition": result["position"].astype(str).where(result["classified"], "R"),
            "Status": result["status"].str.capitalize(),
            "GridPosition": result["grid"],
            "PitLaneStart": False,
            "Started": True,
            "Laps": result["laps"],
            "Points": result["points"],
        },
        "pit_stops": {"DriverId": in_laps["driver_id"], "Lap": in_laps["lap"]},
        "track_status": {
            "Time": pd.to_timedelta(race.flags["time"], "s"),
            "Status": race.flags["status"].astype(str),
        },
        "race_control": {
            "Time": session_origin + pd.to_timedelta(race.messages["time"], "s"),
            "Message": race.messages["text"],
            "Lap": leader_crossings.searchsorted(race.messages["time"]) + 1,
        },
        "weather": {
            "Time": pd.to_timedelta(race.weather["time"], "s"),
            "AirTemp": race.weather["air_temp"],
            "TrackTemp": race.weather["track_temp"],
            "Humidity": race.weather["humidity"],
            "WindSpeed": race.weather["wind_speed"],
            "Rainfall": False,
        },
    }
    tables["races"]["AnnouncedLaps"] = race.distance
    tables["sprint_laps"] = tables["laps"][:0]
    directory.mkdir()
    for name, columns in tables.items():
        table = pd.DataFrame(columns).assign(Year=key.year, Round=key.round)
        table.to_parquet(directory / f"{name}.parquet")
