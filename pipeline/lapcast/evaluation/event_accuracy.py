"""Compares the event log's stops and overtakes with F1's own records.

Run `python -m lapcast.evaluation.event_accuracy DATA` on a library that holds `DATA/tables`.
"""

import json
import lzma
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lapcast.events.log import build_event_log
from lapcast.events.records import Overtake, PenaltyServed, PitStop, TyreChange
from lapcast.library import Library
from lapcast.library.calendar import find_race
from lapcast.race.race import MIN_SUSPENSION_SECONDS, Race
from lapcast.sources.feed.protocol import list_items
from lapcast.sources.feed.recording import read_race

MIN_CONVOY_FRACTION = 0.75  # of the cars on a lap; a lapped car is led through on an earlier lap
MAX_CONVOY_OFFSET_SECONDS = 60.0
PIT_MARGIN_SECONDS = 5.0  # on the roads into and out of the pit lane
MATCH_TOLERANCE_SECONDS = 10.0  # the series lags the timing loops
# A car whose transponder fails sinks down the order, and then regains many positions at once.
MIN_CORRECTION_POSITIONS = 3
MAX_DROPOUT_SECONDS = 60.0
MAX_REVERSAL_SECONDS = 30.0  # about one sector
EXCLUSIONS = ("lap 1", "pit lane", "retiring", "dropout")


class ReferencePass(NamedTuple):
    """A change of position that `OvertakeSeries` counts."""

    time: float
    driver: str
    rival: str


def compare_stops(race: Race, reference: pd.DataFrame) -> dict[str, int]:
    """Count how the stops of `race` match its rows of `pit_stops`, by driver and in-lap.

    That table lists every pit-lane visit. A wait under a red flag is not expected in the log, nor
    is a visit with most of the field after which the laps list the same tyres.
    """
    codes = dict(zip(race.entries["driver_id"], race.entries["driver"], strict=True))
    visits = reference.assign(driver=reference["DriverId"].map(codes), lap=reference["Lap"])
    laps = race.laps.set_index(["driver", "lap"])
    in_laps, out_laps = (
        laps.reindex(pd.MultiIndex.from_arrays([visits["driver"], visits["lap"] + offset]))
        for offset in (0, 1)
    )
    kept_tyres = (in_laps["compound"].to_numpy() == out_laps["compound"].to_numpy()) & (
        in_laps["tyre_life"].to_numpy() + 1 == out_laps["tyre_life"].to_numpy()
    )
    times = in_laps["time"].to_numpy()
    visit_count, crossing_count = (
        (np.abs(times[:, None] - others) < MAX_CONVOY_OFFSET_SECONDS).sum(1)
        for others in (times, race.laps["time"].to_numpy())
    )
    is_led_through = kept_tyres & (visit_count >= MIN_CONVOY_FRACTION * crossing_count)
    is_stop = ~is_led_through & ~(visits["DurationSeconds"] > MIN_SUSPENSION_SECONDS).to_numpy()
    rows, expected = set(in_laps.index), set(in_laps.index[is_stop])

    log = build_event_log(race)
    stops = {(stop.driver, stop.lap) for stop in log.list_records(PitStop)}
    others = {(e.driver, e.lap) for e in log if isinstance(e, PenaltyServed | TyreChange)}
    return {
        "rows": len(rows),
        "listed": len(stops),
        "correct": len(stops & expected),
        "expected": len(expected - (others - stops)),
        "found": len(stops & expected),
    }


def read_reference_passes(directory: Path, race: Race) -> list[ReferencePass]:
    """Read `OvertakeSeries`, which names no rival, and add the rivals from `DriverRaceInfo`.

    The series has an entry whenever a car gains a position, for any reason but never for lapping.
    Its `count` is the number of positions gained; an extra entry marks a new leader.
    """
    codes = dict(zip(race.entries["number"], race.entries["driver"], strict=True))
    entry_times: dict[str, list[float]] = {number: [] for number in codes}
    for time, data in _iter_messages(directory, "OvertakeSeries"):
        for number, _ in list_items(data["Overtakes"]):
            entry_times[number].append(time)
    passes, positions = [], dict[str, int]()
    for time, data in _iter_messages(directory, "DriverRaceInfo"):
        lines = {number: line for number, line in list_items(data) if number in codes}
        updates = {car: int(line["Position"]) for car, line in lines.items() if "Position" in line}
        before, positions = positions, positions | updates
        for car in updates.keys() & before.keys():
            if any(abs(entry_time - time) < 1 for entry_time in entry_times[car]):
                passes += [
                    ReferencePass(time, codes[car], codes[rival])
                    for rival in before
                    if before[rival] < before[car] and positions[rival] > positions[car]
                ]
    return passes


def _iter_messages(directory: Path, topic: str) -> Iterator[tuple[float, Any]]:
    with lzma.open(directory / f"{topic}.jsonStream.xz", "rt", encoding="utf-8-sig") as lines:
        for line in lines:
            index = line.index("{")
            yield pd.Timedelta(line[:index]).total_seconds(), json.loads(line[index:])


def find_exclusion(race: Race, reference: ReferencePass) -> str | None:
    """Return the first of `EXCLUSIONS` that the laps show for either car, or None."""
    reasons = set()
    for driver in (reference.driver, reference.rival):
        laps = race.laps[race.laps["driver"] == driver]
        entry_times = laps["pit_in"] - PIT_MARGIN_SECONDS
        exit_times = laps["pit_out"].shift(-1).fillna(np.inf) + PIT_MARGIN_SECONDS
        if reference.time <= laps["time"].min():
            reasons.add("lap 1")
        if ((entry_times < reference.time) & (exit_times > reference.time)).any():
            reasons.add("pit lane")
        if not reference.time < laps["time"].max():
            reasons.add("retiring")
    return min(reasons, key=EXCLUSIONS.index, default=None)


def list_dropout_passes(passes: set[ReferencePass]) -> set[ReferencePass]:
    """List the on-track `passes` that a transponder's dropout and its correction produced."""
    gains = Counter((each.time, each.driver) for each in passes)
    corrections = [key for key, count in gains.items() if count >= MIN_CORRECTION_POSITIONS]
    return {
        each
        for each in passes
        for time, driver in corrections
        if (each.time, each.driver) == (time, driver)
        or (each.rival == driver and 0 <= time - each.time < MAX_DROPOUT_SECONDS)
    }


def count_reversed_passes(passes: set[ReferencePass]) -> int:
    """Count the `passes` that have their opposite in `passes` within `MAX_REVERSAL_SECONDS`."""
    return sum(
        any(
            (other.driver, other.rival) == (each.rival, each.driver)
            and abs(other.time - each.time) < MAX_REVERSAL_SECONDS
            for other in passes
        )
        for each in passes
    )


def compare_overtakes(race: Race, passes: list[ReferencePass]) -> dict[str, int]:
    """Count how the overtakes of `race` match `passes`, one to one by pair and time."""
    exclusions = {each: find_exclusion(race, each) for each in passes}
    on_track = {each for each in passes if not exclusions[each]}
    exclusions |= dict.fromkeys(list_dropout_passes(on_track), "dropout")
    expected = {each for each in passes if not exclusions[each]}
    overtakes, matched = build_event_log(race).list_records(Overtake), set[ReferencePass]()
    for overtake in overtakes:
        candidates = [
            each
            for each in passes
            if (each.driver, each.rival) == (overtake.driver, overtake.rival)
            and each not in matched
            and overtake.start_time - MATCH_TOLERANCE_SECONDS < each.time
            and each.time < overtake.time + MATCH_TOLERANCE_SECONDS
        ]
        matched.update(sorted(candidates, key=lambda each: each not in expected)[:1])
    exclusion_counts = Counter(exclusions.values())
    return {
        "rows": len(passes),
        **{reason: exclusion_counts[reason] for reason in EXCLUSIONS},
        "expected": len(expected),
        "found": len(expected & matched),
        "missed reversed": count_reversed_passes(expected - matched),
        "listed": len(overtakes),
        "correct": len(matched),
    }


def summarize_counts(counts: dict[str, dict[str, int]]) -> pd.DataFrame:
    """Return a row per race and a total, with the precision and the recall."""
    table = pd.DataFrame.from_dict(counts, orient="index")
    table.loc["all"] = table.sum()
    return table.assign(
        precision=table["correct"] / table["listed"], recall=table["found"] / table["expected"]
    )


def measure_stops(library: Library, data_directory: Path) -> pd.DataFrame:
    """Compare the stops of every stored Grand Prix that `pit_stops` covers."""
    table, counts = pd.read_parquet(data_directory / "tables/pit_stops.parquet"), {}
    for key in library.list_races():
        rows = table[(table["Year"] == key.year) & (table["Round"] == key.round)]
        if len(rows) and not key.sprint:
            counts[str(key)] = compare_stops(library.load_race(key), rows)
    return summarize_counts(counts)


def measure_overtakes(library: Library, data_directory: Path) -> pd.DataFrame:
    """Compare the overtakes of each race that has the series, as stored and as recorded."""
    history, counts = library.load_history(), {}
    for path in sorted(data_directory.glob("feeds/**/OvertakeSeries.jsonStream.xz")):
        key = find_race(path.parent.name.removesuffix("-race"), history)
        races = {"stored": library.load_race(key)} if key in library else {}
        if any(path.parent.glob("TimingData*")):
            races["feed"] = read_race(path.parent, history, key)
        for source, race in races.items():
            passes = read_reference_passes(path.parent, race)
            counts[f"{key} {source}"] = compare_overtakes(race, passes)
    return summarize_counts(counts)


if __name__ == "__main__":
    stop_table = measure_stops(Library(), Path(sys.argv[1]))
    errors = stop_table["listed"] + stop_table["expected"] - 2 * stop_table["found"]
    print("Stops: the total and the worst races")
    print(stop_table.loc[errors.nlargest(11).index].round(3).to_string())
    print("Overtakes")
    print(measure_overtakes(Library(), Path(sys.argv[1])).round(3).to_string())
