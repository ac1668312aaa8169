"""Encode a stored race as the messages that F1's feed would have sent."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from lapcast.race.control.flags import Flag
from lapcast.race.race import Race
from lapcast.race.state import RaceState
from lapcast.sources.feed.protocol import SECTOR_COLUMNS, SPEED_COLUMNS, WEATHER_COLUMNS, Message

GRID_FORMATION_SECONDS = 600.0  # before the start
STOPPED_DELAY_SECONDS = 120.0  # after a retiring car's last lap; F1 takes 1 to 4 minutes
DEFAULT_LINE_TO_EXIT_SECONDS = 15.0  # assumed if the source has no pit exit time
SEGMENT_COMPLETED_STATUS = 2048  # F1's status code for a completed segment of a sector


def encode_race(race: Race) -> list[Message]:
    """Return the messages of `race` in time order, timed on the race's clock."""
    state = RaceState(race, race.get_lap_timestamps().to_numpy()[-1:])
    entry_numbers = list(race.entries["number"])
    well_formed = all(number and number.isdecimal() and len(number) < 3 for number in entry_numbers)
    usable = well_formed and len(set(entry_numbers)) == len(entry_numbers)
    numbers = entry_numbers if usable else [str(car + 1) for car in range(len(entry_numbers))]
    messages = [
        *_encode_grid(race, numbers),
        *_encode_race_control(race, state),
        *_encode_cars(race, state, numbers),
    ]
    return sorted(messages, key=lambda message: message.time)


def _encode_grid(race: Race, numbers: list[str]) -> Iterator[Message]:
    time = race.start - GRID_FORMATION_SECONDS
    entries = dict(zip(numbers, race.entries.to_dict("records"), strict=True))
    drivers = {
        number: {
            "RacingNumber": number,
            "Tla": entry["driver"],
            "FirstName": entry["name"],
            "TeamName": entry["team"],
            "TeamColour": (entry["colour"] or "")[1:],
        }
        for number, entry in entries.items()
    }
    grid_positions = {number: _format_number(entry["grid"], 0) for number, entry in entries.items()}
    lines = {
        n: {"Position": slot, "InPit": False, "Stopped": False}
        for n, slot in grid_positions.items()
    }
    yield Message("SessionStatus", {"Status": "Inactive"}, time)
    yield Message("DriverList", drivers, time)
    yield Message("LapCount", {"CurrentLap": 1, "TotalLaps": race.distance}, time)
    yield Message("TimingData", {"Lines": lines}, time)
    yield Message(
        "TimingAppData",
        {"Lines": {n: {"GridPos": grid_positions[n]} for n in grid_positions}},
        time,
    )
    yield Message("SessionStatus", {"Status": "Started"}, race.start)


def _encode_race_control(race: Race, state: RaceState) -> Iterator[Message]:
    previous_status = Flag.GREEN
    for time, status in zip(state.chart.flags.times, state.chart.flags.statuses, strict=True):
        if status != previous_status:
            yield Message("TrackStatus", {"Status": str(status)}, float(time))
        if time > race.start and (status == Flag.RED) != (previous_status == Flag.RED):
            session = "Aborted" if status == Flag.RED else "Started"
            yield Message("SessionStatus", {"Status": session}, float(time))
        previous_status = status
    for index, message in enumerate(race.messages.to_dict("records")):
        patch = {"Messages": {str(index): {"Message": message["text"]}}}
        yield Message("RaceControlMessages", patch, message["time"])
    for row in race.weather.to_dict("records"):
        yield Message(
            "WeatherData",
            {f: _format_number(row[c], 1) for f, c in WEATHER_COLUMNS.items()},
            row["time"],
        )
    leader_crossings = race.laps.groupby("lap")["time"].min()
    for lap, time in zip(leader_crossings.index[:-1], leader_crossings.iloc[:-1], strict=True):
        yield Message("LapCount", {"CurrentLap": lap + 1}, time)
    if len(leader_crossings):
        yield Message("SessionStatus", {"Status": "Finished"}, float(leader_crossings.iloc[-1]))
        yield Message("SessionStatus", {"Status": "Finalised"}, float(state.time[0, 0]) + 10)


def _encode_cars(race: Race, state: RaceState, numbers: list[str]) -> Iterator[Message]:
    leader_crossings = race.laps.groupby("lap")["time"].min().to_dict()
    laps = race.laps.assign(order=state.chart.position[state.chart.cars, state.chart.laps])
    for car, (driver, number) in enumerate(zip(race.entries["driver"], numbers, strict=True)):
        rows = laps[laps["driver"] == driver].to_dict("records")
        timing = list(_encode_timing(rows, leader_crossings, race.start))
        if not state.not_started[0, car]:
            first_segment = {
                "Sectors": {"0": {"Segments": {"0": {"Status": SEGMENT_COMPLETED_STATUS}}}}
            }
            timing.append((race.start + 5, first_segment))
        stoppages = race.stoppages[race.stoppages["driver"] == driver]
        timing += [
            (row["time"], {"Stopped": row["stopped"]}) for row in stoppages.to_dict("records")
        ]
        if state.out[0, car] and stoppages.empty:
            timing.append(
                (float(state.last_crossing_time[0, car]) + STOPPED_DELAY_SECONDS, {"Stopped": True})
            )
        for time, line in timing:
            yield Message("TimingData", {"Lines": {number: line}}, time)
        for time, stints in _encode_stints(rows, race.start):
            yield Message("TimingAppData", {"Lines": {number: {"Stints": stints}}}, time)


def _encode_timing(
    rows: list[Any], leader_crossings: dict[Any, float], start: float
) -> Iterator[tuple[float, Any]]:
    previous_row = {"lap": 0, "time": start, "pit_in": math.nan}
    stop_count = 0
    for row in rows:
        if not math.isnan(previous_row["pit_in"]):
            yield _get_pit_exit_time(previous_row, row), {"InPit": False}
        if not math.isnan(row["pit_in"]):
            stop_count += 1
            entry = {"InPit": True, "NumberOfPitStops": stop_count, "Sectors": {"2": {"Value": ""}}}
            yield min(row["pit_in"], row["time"]), entry
        if row["lap"] == previous_row["lap"] + 1:
            yield from _encode_splits(previous_row, row)
        lap_time = row["lap_time"]
        if math.isnan(lap_time) and row["lap"] == previous_row["lap"] + 1:
            lap_time = row["time"] - previous_row["time"]
        line = {
            "NumberOfLaps": row["lap"],
            "Position": _format_number(row["order"], 0),
            "GapToLeader": f"+{row['time'] - leader_crossings[row['lap']]:.3f}",
            "LastLapTime": {"Value": _format_lap_time(lap_time) if row["lap"] > 1 else ""},
            "Sectors": {
                index: {"Value": _format_number(row[c], 3)} for index, c in SECTOR_COLUMNS.items()
            },
            "Speeds": {
                trap: {"Value": _format_number(row[c], 0)} for trap, c in SPEED_COLUMNS.items()
            },
        }
        yield row["time"], line
        previous_row = row


def _encode_splits(previous_row: Any, row: Any) -> Iterator[tuple[float, Any]]:
    """Yield the first two sector times, each at its sector's end. The first clears the others."""
    split_1 = previous_row["time"] + row["sector_1"]
    split_2 = row["time"] - row["sector_3"]
    if math.isnan(split_2):
        split_2 = split_1 + row["sector_2"]
    if split_1 < row["time"] and not split_1 > split_2:
        values = {"0": _format_number(row["sector_1"], 3), "1": "", "2": ""}
        yield split_1, {"Sectors": {index: {"Value": value} for index, value in values.items()}}
    if previous_row["time"] < split_2 < row["time"]:
        yield split_2, {"Sectors": {"1": {"Value": _format_number(row["sector_2"], 3)}}}


def _encode_stints(rows: list[Any], start: float) -> Iterator[tuple[float, Any]]:
    """Yield a stint at each pit exit with different tyres, and a correction for other changes."""
    index, fitted_after_lap, previous_row, sent_tyres = 0, 0, None, None
    for row in rows:
        time = (
            _get_pit_exit_time(previous_row, row)
            if previous_row
            else start - GRID_FORMATION_SECONDS
        )
        tyres = (
            row["compound"],
            _format_number(row["tyre_life"] - row["lap"], 0),
            _format_number(row["fresh_tyre"], 0),
        )
        if tyres != sent_tyres and (sent_tyres or row["compound"]):
            if previous_row and not math.isnan(previous_row["pit_in"]):
                index, fitted_after_lap = index + 1, previous_row["lap"]
            stint = {
                "Compound": row["compound"] or "UNKNOWN",
                "New": {"1": "true", "0": "false"}.get(tyres[2], ""),
                "StartLaps": _encode_count(row["tyre_life"] - row["lap"] + fitted_after_lap),
                "TotalLaps": _encode_count(row["tyre_life"] - 1),
            }
            yield time, {str(index): stint}
            sent_tyres = tyres
        if sent_tyres:
            yield row["time"], {str(index): {"TotalLaps": _encode_count(row["tyre_life"])}}
        previous_row = row


def _get_pit_exit_time(previous_row: Any, row: Any) -> float:
    exit_time = np.nan_to_num(
        row["pit_out"], nan=previous_row["time"] + DEFAULT_LINE_TO_EXIT_SECONDS
    )
    return float(np.clip(exit_time, previous_row["time"] + 0.001, row["time"] - 0.001))


def _encode_count(value: float) -> int | str:
    return int(value) if math.isfinite(value) else ""


def _format_number(value: float, decimals: int) -> str:
    return f"{value:.{decimals}f}" if math.isfinite(value) else ""


def _format_lap_time(seconds: float) -> str:
    return f"{int(seconds // 60)}:{seconds % 60:06.3f}" if math.isfinite(seconds) else ""
