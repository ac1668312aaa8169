"""Compares live timing with FastF1. Run `python -m lapcast.evaluation.live_accuracy DATA`."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from lapcast.evaluation.paths import measure_path, summarize_paths
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.library.calendar import find_race
from lapcast.library.history import History
from lapcast.live.rehearsal.script import Script
from lapcast.race.race import Race, RaceKey
from lapcast.sources.fastf1.frames import build_race
from lapcast.sources.feed import protocol
from lapcast.sources.feed.formats import RecordingReader
from lapcast.sources.feed.race_builder import RaceBuilder
from lapcast.sources.feed.recording import TOPICS, read_race
from lapcast.sources.feed.session import Session

SAMPLE_INTERVAL_SECONDS = 5.0
JOIN_INTERVAL_SECONDS = 233.0  # not a multiple of a lap time, so joins cover the whole lap


def find_complete_recordings(data_directory: Path, history: History) -> dict[RaceKey, Path]:
    """Find the directories that hold a complete race's feed and FastF1's laps of that race."""
    directories = sorted(path.parent for path in data_directory.glob("feeds/*/fastf1_laps.parquet"))
    return {
        find_race(directory.name.removesuffix("-race"), history): directory
        for directory in directories
    }


def compare_with_fastf1(race: Race, directory: Path, history: History) -> dict[str, float]:
    """Compare the laps of `race` with FastF1's in `directory`, as counts and matching fractions.

    FastF1 omits some lap times that the feed has. These are counted and not compared.
    """
    table = pd.read_parquet(directory / "fastf1_laps.parquet")
    table["Driver"] = table["DriverNumber"].map(race.entries.set_index("number")["driver"])
    fastf1_laps = build_race(race.key, history, table, source="fastf1").laps
    merged = race.laps.merge(fastf1_laps, on=["driver", "lap"], suffixes=("", "_fastf1"))
    timed = merged[merged["lap"] > 1].dropna(subset="lap_time_fastf1")
    return {
        "laps": len(fastf1_laps),
        "laps not shared": len(race.laps) + len(fastf1_laps) - 2 * len(merged),
        "same lap time": ((timed["lap_time"] - timed["lap_time_fastf1"]).abs() < 0.0005).mean(),
        "blank in FastF1": (merged["lap"] > 1).sum() - len(timed),
        "same position": (merged["position"] == merged["position_fastf1"]).mean(),
        "same compound": (
            merged["compound"].fillna("") == merged["compound_fastf1"].fillna("")
        ).mean(),
    }


def compare_with_replay(live: Race, replay: Race, forecaster: Forecaster) -> float:
    """Compute the mean absolute difference in expected points over all completed laps."""
    tables = [
        forecaster.forecast_crossings(race).set_index(["driver", "lap"]) for race in (live, replay)
    ]
    return float((tables[0]["expected_points"] - tables[1]["expected_points"]).abs().mean())


def compare_with_feed_order(directory: Path, race: Race, forecaster: Forecaster) -> float:
    """Compute the fraction of timestamps at which the whole order matches the feed's `Position`."""
    messages, positions = list(RecordingReader(directory, TOPICS)), dict[str, float]()
    timestamps, orders, next_timestamp = [], [], -math.inf
    for topic, payload, timestamp in messages:
        if (
            timestamp > next_timestamp
            and len(positions)
            and timestamp - race.timing_screen.origin > race.start
        ):
            timestamps.append(timestamp - race.timing_screen.origin - 0.001)
            orders.append(sorted(positions, key=positions.__getitem__))
            next_timestamp = timestamp + SAMPLE_INTERVAL_SECONDS
        timing = payload.get("TimingData", {}) if topic == protocol.SNAPSHOT_TOPIC else payload
        if topic in ("TimingData", protocol.SNAPSHOT_TOPIC):
            lines = protocol.list_items(timing.get("Lines", {}))
            positions |= {
                car: protocol.parse_number(line["Position"])
                for car, line in lines
                if "Position" in line
            }
    numbers = race.entries.set_index("driver")["number"]
    forecast = forecaster.forecast_timestamps(race, timestamps, explain=False)
    towers = forecast["driver"].map(numbers).to_numpy().reshape(len(timestamps), -1)
    matches = [
        [car for car in tower if car in order] == order
        for tower, order in zip(towers, orders, strict=True)
    ]
    return sum(matches) / len(matches)


def iterate_late_joins(
    script: Script, history: History
) -> Iterator[tuple[RaceBuilder, RaceBuilder]]:
    """Simulate a client that connects every `JOIN_INTERVAL_SECONDS` during the race.

    Yields:
        A builder that has read every message so far, and one that has read only a snapshot.
    """
    continuous, topic_data = RaceBuilder(Session(), history), dict[str, Any]()
    next_timestamp = script.playback_start + JOIN_INTERVAL_SECONDS
    for message in script.messages:
        if message.time > next_timestamp and continuous.session.status == "Started":
            joined = RaceBuilder(Session(), history)
            joined.session.process_message(protocol.build_snapshot(topic_data))
            joined.session.process_message(
                protocol.Message("Heartbeat", {}, continuous.session.current_time)
            )
            yield continuous, joined
            next_timestamp += JOIN_INTERVAL_SECONDS
        topic_data[message.topic] = protocol.merge_delta(
            topic_data.get(message.topic), message.data
        )
        continuous.session.process_message(message)


def measure_late_join_error(script: Script, forecaster: Forecaster) -> dict[str, float]:
    """Compare a late client's forecast with a continuous client's, at the time of connection."""
    pairs = []
    for builders in iterate_late_joins(script, forecaster.history):
        continuous, late = (
            forecaster.forecast_timestamps(
                builder.build_race(), [builder.current_time], explain=False
            )
            for builder in builders
        )
        pairs.append(continuous.merge(late, on="driver", suffixes=("", "_late")))
    merged = pd.concat(pairs)
    return {
        "joins": len(pairs),
        "points apart": (merged["expected_points"] - merged["expected_points_late"]).abs().mean(),
        "same laps done": (merged["laps_done"] == merged["laps_done_late"]).mean(),
        "same stops": (merged["stops"] == merged["stops_late"]).mean(),
        "same cars out": ((merged["state"] == "out") == (merged["state_late"] == "out")).mean(),
        "median gap error": (merged["gap"] - merged["gap_late"]).abs().median(),
    }


def build_accuracy_report(library: Library, data_directory: Path) -> pd.DataFrame:
    """Run every comparison on each complete recording, and return a column per race."""
    forecaster, rows = Forecaster(library), {}
    history = forecaster.history
    for key, directory in find_complete_recordings(data_directory, history).items():
        race = read_race(directory, history, key)
        row = compare_with_fastf1(race, directory, history)
        row["same order as the feed"] = compare_with_feed_order(directory, race, forecaster)
        if len(history.get_result(key)):
            row |= summarize_paths(pd.DataFrame([measure_path(race, forecaster)]))
        if key in library:
            row["points apart from replay"] = compare_with_replay(
                race, library.load_race(key), forecaster
            )
        if any(directory.glob("LapCount.*")):  # a snapshot needs this topic to time its laps
            late = measure_late_join_error(
                Script.from_recording(directory, history, key), forecaster
            )
            row |= {f"late: {name}": value for name, value in late.items()}
        rows[str(key)] = row
    return pd.DataFrame(rows)


if __name__ == "__main__":
    report = build_accuracy_report(Library(), Path(sys.argv[1]))
    print(report.to_string(float_format="{:.4g}".format))
