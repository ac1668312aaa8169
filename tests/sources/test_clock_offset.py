"""Lap end times that are offset from the pit times for the whole field."""

from pathlib import Path

import pandas as pd
import pytest

from lapcast.library.history import History
from lapcast.race.lap_chart import LapChart
from lapcast.race.race import RaceKey
from lapcast.sources.fastf1 import frames
from lapcast.sources.fastf1.clock_offset import estimate_clock_offset
from lapcast.sources.files.laps_file import read_races
from tests.race.invented import IN_LAP, START_SECONDS, build_race_with_stop

CASES_DIRECTORY = Path(__file__).with_name("cases")


def test_offset_file_matches_control_file():
    (race,), (expected,) = (
        read_races(CASES_DIRECTORY / name, History())
        for name in ("lap_clock_early_for_all.csv", "control_lap_clock.csv")
    )
    pd.testing.assert_frame_equal(race.laps, expected.laps)
    assert race.start == expected.start
    assert LapChart(race).stints.stop_count[:, -1].sum() == 4


@pytest.mark.parametrize("before_line", [0.1, 0.5, 0.95])
@pytest.mark.parametrize("offset", [0, 12, 19.6, 45, -25])
def test_lap_1_determines_offset_for_any_line_position(offset, before_line):
    laps = build_race_with_stop(car=0, before_line=before_line).laps.query("driver == 'AAA'")
    assert estimate_clock_offset(laps.assign(time=laps["time"] - offset), START_SECONDS) == offset


def test_the_offset_is_known_before_the_first_stop():
    laps = build_race_with_stop().laps.query(f"driver == 'AAA' and lap < {IN_LAP}")
    assert estimate_clock_offset(laps.assign(time=laps["time"] - 19.6), START_SECONDS) == 19.6


def test_pit_times_give_the_offset_without_lap_times():
    laps = build_race_with_stop(before_line=0.1).laps.assign(lap_time=float("nan"))
    offset = estimate_clock_offset(laps.assign(time=laps["time"] - 19.6), START_SECONDS)
    assert offset == pytest.approx(19.6, abs=1)


@pytest.mark.parametrize("directory", ["tables", "tables-2026"])
@pytest.mark.parametrize("name", ["laps", "sprint_laps"])
def test_no_real_race_is_shifted(f1_data_directory, monkeypatch, directory, name):
    offsets = []

    def record_offset(laps, start):
        offsets.append(estimate_clock_offset(laps, start))
        return offsets[-1]

    monkeypatch.setattr(frames, "estimate_clock_offset", record_offset)
    races = pd.read_parquet(f1_data_directory / directory / f"{name}.parquet").groupby(
        ["Year", "Round"]
    )
    for key, laps in races:
        frames.build_race(RaceKey(*map(int, key), name != "laps"), History(), laps, source="file")
    assert offsets == [0] * races.ngroups
