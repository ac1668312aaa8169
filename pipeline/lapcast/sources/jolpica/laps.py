"""Builds a Grand Prix from Jolpica's lap times and pit stops, with time 0 at lights out."""

import math
from datetime import timedelta

import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.library import calendar
from lapcast.library.entries import build_entry_list, identify_entries
from lapcast.library.history import History
from lapcast.race import reference_data
from lapcast.race.control.messages import CHEQUERED_TEXT
from lapcast.race.race import MAX_LAPS, Race, RaceKey
from lapcast.sources.jolpica.client import Client, Json, build_malformed_response_error
from lapcast.sources.jolpica.history import parse_number, parse_seconds

FINALIZATION_DELAY = timedelta(days=7)
JOLPICA_SOURCE_NOTE = (
    "Laps come from Jolpica, which has no tyres, weather, sector times or penalties."
)


def download_race(key: RaceKey, history: History, client: Client) -> Race:
    """Download the Grand Prix `key`. A missing lap time is imputed as the field's median.

    Raises:
        LapcastError: `key` is a sprint, Jolpica has no laps for it, or a request failed.
    """
    if key.sprint:
        raise LapcastError("Jolpica has no laps for sprints.")
    start_time = calendar.get_start_time(key, history)
    final_timestamp = (start_time + FINALIZATION_DELAY).timestamp() if start_time else math.inf
    path = f"{key.year}/{key.round}"
    if history.get_result(key).empty or not (
        timings := client.fetch_races(f"{path}/laps", final_timestamp)
    ):
        raise LapcastError("Jolpica has no laps for it.")
    entries = identify_entries(build_entry_list(key, history), key, history)
    try:
        laps, stops = (
            _parse_laps(timings),
            _parse_pit_stops(client.fetch_races(f"{path}/pitstops", final_timestamp)),
        )
    except (KeyError, TypeError, ValueError, AttributeError):
        raise build_malformed_response_error() from None

    notes = [JOLPICA_SOURCE_NOTE]
    if stops.empty:
        notes.append("Jolpica lists no pit stops for it.")
    if untimed_count := laps["lap_time"].isna().sum():
        notes.append(
            f"The timing is incomplete. Lap times estimated from the field's: {untimed_count}."
        )
    median_lap_time = laps.groupby("lap")["lap_time"].transform("median").ffill()
    laps["time"] = (
        laps["lap_time"].fillna(median_lap_time).groupby(laps["driver_id"]).cumsum().round(3)
    )
    laps = laps.merge(stops, "left", ["driver_id", "lap"], indicator="stop")
    laps["pit_in"] = laps["time"].where(laps["stop"] == "both")  # the entry is near the line
    laps["pit_out"] = (
        (laps["pit_in"] + laps["duration"]).round(3).groupby(laps["driver_id"]).shift()
    )
    laps = laps.merge(entries[["driver_id", "driver"]]).drop(
        columns=["driver_id", "stop", "duration"]
    )
    event = calendar.get_event(key, history)
    distance = reference_data.get_race_spec(key, event.circuit_id).planned_laps
    laps = laps.dropna(subset="time")
    # Jolpica has only complete races, so the first car to complete the last lap took the flag.
    finish_time = laps.loc[laps["lap"] == laps["lap"].max(), "time"].nsmallest(1)
    chequered_message = pd.DataFrame({"time": finish_time, "text": CHEQUERED_TEXT})
    return Race(
        key,
        event.name,
        event.circuit_id,
        distance,
        0.0,
        "jolpica",
        entries,
        laps,
        messages=chequered_message,
        notes=tuple(notes),
        announced=False,
    )


def _parse_laps(races: list[Json]) -> pd.DataFrame:
    """Return a row for each lap up to each driver's last, with NaN for missing timings."""
    timings = {
        (row["driverId"], int(lap["number"])): (
            parse_seconds(row.get("time")),
            parse_number(row, "position"),
        )
        for race in races
        for lap in race["Laps"]
        for row in lap["Timings"]
    }
    rows = [
        (driver, lap, *timings.get((driver, lap), (math.nan, math.nan)))
        for driver, last_lap in dict(sorted(timings)).items()
        for lap in range(1, min(last_lap, MAX_LAPS) + 1)
    ]
    return pd.DataFrame(rows, columns=["driver_id", "lap", "lap_time", "position"])


def _parse_pit_stops(races: list[Json]) -> pd.DataFrame:
    rows = [
        (stop["driverId"], int(stop["lap"]), parse_seconds(stop.get("duration")))
        for race in races
        for stop in race["PitStops"]
        if parse_number(stop, "lap") > 0  # it can be null
    ]
    stops = pd.DataFrame(rows, columns=["driver_id", "lap", "duration"])
    return stops.astype({"lap": int, "duration": float}).drop_duplicates(["driver_id", "lap"])
