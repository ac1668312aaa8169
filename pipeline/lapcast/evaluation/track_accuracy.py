"""Compares the track map with F1's `Position.z`, as a replay and as live.

Run `python -m lapcast.evaluation.track_accuracy DIRECTORY` on one race's archived streams.
"""

import base64
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from lapcast.common.schema import Array
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.race.control.flags import NEUTRALISING_FLAGS
from lapcast.race.race import Race
from lapcast.race.state import RaceState
from lapcast.sources.archive.telemetry import METRES_PER_UNIT
from lapcast.sources.feed.formats import RecordingReader
from lapcast.sources.feed.race_builder import RaceBuilder
from lapcast.sources.feed.recording import TOPICS, read_race
from lapcast.sources.feed.session import Session
from lapcast.track.reference_lap import ReferenceLap
from lapcast.track.trajectories import FieldTrajectories

SAMPLE_INTERVAL_SECONDS = 1.0
REFERENCE_INTERVAL_SECONDS = 0.25  # about that of `Position.z`
CORRECTION_SECONDS = 1.5  # as in `track_map.js`

Positions = dict[str, Array]  # by car number: rows of time, x and y, in seconds and metres


def read_positions(directory: Path) -> Positions:
    """Read `Position.z`, on the clock of the least delayed sample, as FastF1 does.

    A car without a position, as on the grid or in the pit lane, is reported at one fixed point off
    the circuit. Those samples are NaN.
    """
    rows = []
    for message in RecordingReader(directory, ["position.z"]):
        content = orjson.loads(zlib.decompress(base64.b64decode(message.data), wbits=-15))
        for sample in content["Position"]:
            utc_seconds = pd.Timestamp(sample["Timestamp"]).timestamp()
            rows += [
                (number, message.time, utc_seconds, entry["X"], entry["Y"])
                for number, entry in sample["Entries"].items()
            ]
    table = pd.DataFrame(rows, columns=["number", "arrival", "time", "x", "y"])
    table["time"] += (table["arrival"] - table["time"]).min()
    coordinates = table[["x", "y"]]
    is_placeholder = (coordinates == coordinates.value_counts().idxmax()).all(axis=1)
    table[["x", "y"]] = coordinates[~is_placeholder] * METRES_PER_UNIT
    return {
        str(number): samples[["time", "x", "y"]].to_numpy()
        for number, samples in table.sort_values("time").groupby("number")
    }


def build_reference_lap(race: Race, positions: Positions) -> ReferenceLap:
    """Build a reference lap from the positions during the fastest lap of `race`."""
    lap = race.laps.dropna(subset=["sector_1", "sector_2"]).nsmallest(1, "lap_time").iloc[0]
    number = race.entries.set_index("driver")["number"][lap["driver"]]
    duration = lap["lap_time"]
    time = np.append(np.arange(0, duration, REFERENCE_INTERVAL_SECONDS), duration)
    x, y = _interpolate_positions(positions[number], lap["time"] - duration + time).T
    splits = lap["sector_1"] / duration, (lap["sector_1"] + lap["sector_2"]) / duration
    return ReferenceLap(time, x, y, splits)


def iter_live_trajectories(
    directory: Path, history: History, lap: ReferenceLap, timestamps: Array
) -> Iterator[FieldTrajectories]:
    """Yield the trajectories at each timestamp, from only the messages received by then."""
    builder, index = RaceBuilder(Session(), history), 0
    for message in RecordingReader(directory, TOPICS):
        while index < len(timestamps) and timestamps[index] < message.time:
            yield FieldTrajectories(builder.build_race(), lap, timestamps[index])
            index += 1
        builder.session.process_message(message)


def simulate_live_progress(
    updates: Iterator[FieldTrajectories], drivers: list[str], timestamps: Array
) -> Array:
    """Return the `(timestamp, car)` progress that the page shows, given an update per timestamp.

    As in `track_map.js`, an update's correction is applied gradually, and no car moves backward.
    """
    shown = np.empty((len(timestamps), len(drivers)))
    for index, update in enumerate(updates):
        times = timestamps[index : index + 2]
        target = np.array([update.by_driver[driver].get_progress(times) for driver in drivers]).T
        if index == 0:
            shown[0] = target[0]
        if len(times) == 2:
            offset = (shown[index] - target[0]) * np.exp(-np.ptp(times) / CORRECTION_SECONDS)
            shown[index + 1] = np.maximum(shown[index], target[1] + offset)
    return shown


def measure_errors(
    directory: Path, history: History, interval_seconds: float = SAMPLE_INTERVAL_SECONDS
) -> pd.DataFrame:
    """Measure the straight-line error of each car on the map, from lights out to its finish.

    Args:
        directory: The archived streams of a whole race, with `Position.z`.
        history: The calendar that identifies the race.
        interval_seconds: The time between samples, and between live updates.

    Returns:
        A row per sample and car with a position: `time`, `driver`, `lap`, `is_green`, and the
        errors in metres, `replay` and `live`.
    """
    race, positions = read_race(directory, history), read_positions(directory)
    lap, timestamps = build_reference_lap(race, positions), race.sample_timestamps(interval_seconds)
    drivers, state = list(race.entries["driver"]), RaceState(race, timestamps)
    replay = FieldTrajectories(race, lap, timestamps[-1]).by_driver
    updates = iter_live_trajectories(directory, history, lap, timestamps)
    progress = {
        "replay": np.stack([replay[driver].get_progress(timestamps) for driver in drivers], 1),
        "live": simulate_live_progress(updates, drivers, timestamps),
    }
    actual = np.stack(
        [
            _interpolate_positions(positions[number], timestamps)
            for number in race.entries["number"]
        ],
        1,
    )
    columns = {
        "time": state.time,
        "driver": np.array(drivers),
        "lap": state.laps_done + 1,
        "is_green": ~np.isin(state.flag, NEUTRALISING_FLAGS),
    } | {
        mode: np.linalg.norm(lap.locate_fractions(values) - actual, axis=-1)
        for mode, values in progress.items()
    }
    is_scored = state.running & ~state.finished & np.isfinite(actual).all(-1)
    return pd.DataFrame(
        {
            name: np.broadcast_to(values, is_scored.shape)[is_scored]
            for name, values in columns.items()
        }
    )


def summarize_errors(errors: pd.DataFrame) -> pd.DataFrame:
    """Return the sample count and each mode's median and 95th percentile, by condition."""
    conditions = {
        "green": errors["is_green"],
        "neutralised": ~errors["is_green"],
        "lap 1": errors["lap"] == 1,
    }
    rows = {
        name: {"samples": mask.sum()}
        | {
            f"{mode} {label}": errors.loc[mask, mode].quantile(quantile)
            for mode in ("replay", "live")
            for label, quantile in (("median", 0.5), ("95%", 0.95))
        }
        for name, mask in conditions.items()
    }
    return pd.DataFrame(rows).T


def _interpolate_positions(samples: Array, timestamps: Array) -> Array:
    return np.stack([np.interp(timestamps, samples[:, 0], samples[:, n]) for n in (1, 2)], -1)


if __name__ == "__main__":
    error_table = measure_errors(Path(sys.argv[1]), Library().load_history())
    print(summarize_errors(error_table).to_string(float_format="{:.0f}".format))
    for mode_name in ("replay", "live"):
        worst = error_table.sort_values(mode_name, ascending=False).drop_duplicates(
            ["driver", "lap"]
        )
        print(f"\nThe worst laps in {mode_name}:\n{worst.head(8).round().to_string(index=False)}")
