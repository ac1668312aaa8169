"""Lap and sector times, and their ratings against those of F1's own feed."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lapcast.race.race import DEMO, Race
from lapcast.race.schema import SECTOR_TIMES
from lapcast.sources.feed.formats import RecordingReader
from lapcast.sources.feed.protocol import list_items
from lapcast.sources.feed.recording import read_race
from lapcast.tactics.sector_times import TimeRating, rate_latest_times

PURPLE, GREEN, DELETED, PLAIN = TimeRating
SECTORS_BY_DRIVER = {
    "AAA": [(35, 30, 30), (29, 31, 30), (29, 32, 28)],  # crosses the line at 95, 185 and 274 s
    "BBB": [(36, 31, 31), (30, 29, 32), (28, 29, 33)],  # at 98, 189 and 279 s
}


def build_race(*messages):
    rows = [
        {"driver": driver, "lap": lap, "time": np.sum(laps[:lap]), "lap_time": sum(sectors)}
        | dict(zip(SECTOR_TIMES, sectors, strict=True))
        for driver, laps in SECTORS_BY_DRIVER.items()
        for lap, sectors in enumerate(laps, 1)
    ]
    entries = pd.DataFrame({"driver": list(SECTORS_BY_DRIVER)})
    message_table = pd.DataFrame(messages, columns=["time", "text"])
    return Race(DEMO, "Test", "", 3, 0, "file", entries, pd.DataFrame(rows), messages=message_table)


def rate_times_at(race, time, driver):
    return rate_latest_times(race.truncate_at(time))[driver]


def test_sectors_fill_in_as_they_are_set():
    race = build_race()
    assert rate_times_at(race, 123.9, "AAA").sectors[0] == (35, PURPLE, False)
    assert rate_times_at(race, 124, "AAA").sectors == (
        (29, PURPLE, False),
        (30, PURPLE, True),
        (30, PURPLE, True),
    )
    assert rate_times_at(race, 155, "AAA").sectors[1] == (31, PLAIN, False)


def test_only_the_present_holder_is_purple():
    race = build_race()
    assert rate_times_at(race, 216, "AAA").lap == (90, PURPLE, False)
    assert rate_times_at(race, 217, "BBB").sectors[0] == (28, PURPLE, False)
    assert rate_times_at(race, 186, "AAA").sectors[2].rating == PLAIN  # it equals that of lap 1
    assert rate_times_at(race, 279, "BBB").lap == (90, GREEN, False)


def test_lap_1_is_no_best_and_the_grid_has_no_times():
    race = build_race()
    assert rate_times_at(race, 100, "AAA").lap == (95, PLAIN, False)
    assert math.isnan(rate_times_at(race, 0, "AAA").lap.seconds)
    assert rate_times_at(race, 0, "AAA").sectors == ()


def test_a_deleted_lap_loses_its_rating_until_it_is_reinstated():
    race = build_race(
        (200, "CAR 1 (AAA) TIME 1:30.000 DELETED - TRACK LIMITS AT TURN 4"),
        (210, "CAR 1 (AAA) LAP TIME 1:30.000 REINSTATED"),
    )
    ratings = [
        [rate_times_at(race, t, d).lap.rating for d in ("AAA", "BBB")] for t in (199, 200, 210)
    ]
    assert ratings == [[PURPLE, GREEN], [DELETED, PURPLE], [PURPLE, GREEN]]


def test_a_source_with_only_crossing_times_has_laps_and_no_sectors():
    race = build_race()
    race = replace(race, laps=race.laps[["driver", "lap", "time"]])
    assert rate_times_at(race, 200, "BBB") == ((91, GREEN, False), ())


def count_flag_agreement(directory, race, interval_seconds):
    """Count the `(is lap, feed's rating, our rating)` of the times that both screens show."""
    drivers = dict(zip(race.entries["number"], race.entries["driver"], strict=True))
    cells, counts, sample_time = {}, Counter(), race.start
    for message in RecordingReader(directory, {"TimingData"}):
        if message.time > sample_time + interval_seconds:
            sample_time = message.time
            latest_times = rate_latest_times(race.truncate_at(sample_time))
            for (number, index), cell in cells.items():
                times = latest_times[drivers[number]]
                shown = [*times.sectors, times.lap][index if times.sectors else -1]
                minutes, _, seconds = cell.get("Value", "").rpartition(":")
                if seconds and abs(60 * int(minutes or 0) + float(seconds) - shown.seconds) < 1e-4:
                    rating = GREEN if cell.get("PersonalFastest") else PLAIN
                    rating = PURPLE if cell.get("OverallFastest") else rating
                    counts[index == -1, rating, shown.rating] += 1
        for number, line in message.data["Lines"].items():
            sectors = list_items(line.get("Sectors", []))
            for index, patch in [*sectors, (-1, line.get("LastLapTime"))]:
                cells.setdefault((number, int(index)), {}).update(patch or {})
    return counts


@pytest.mark.parametrize("name", ["2025-miami-sprint", "2026-china-sprint"])
def test_ratings_agree_with_the_flags_of_the_feed(f1_data_directory, history, name):
    directory = f1_data_directory / "feeds" / name
    counts = count_flag_agreement(directory, read_race(directory, history), interval_seconds=60)
    assert counts.total() > 1000
    assert sum(count for (_, a, b), count in counts.items() if a == b) > 0.99 * counts.total()
