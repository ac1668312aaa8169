"""Regression tests on small synthetic files, each modelled on a file that a user saved."""

from pathlib import Path

import pandas as pd
import pytest

from lapcast.common.errors import LapcastError
from lapcast.library.history import History
from lapcast.race.race import RaceKey
from lapcast.sources.fastf1.frames import PARTIAL_FIELD_NOTE
from lapcast.sources.feed.recording import read_race
from lapcast.sources.files.laps_file import read_races

CASES_DIRECTORY = Path(__file__).with_name("cases")


@pytest.fixture(params=["empty library", "full library"])
def any_history(request):
    return History() if request.param == "empty library" else request.getfixturevalue("history")


def test_single_car_clock_offset_is_removed(any_history):
    (race,) = read_races(CASES_DIRECTORY / "one_car_clock_offset.csv", any_history)
    last_lap = race.laps.query("lap == 4")
    assert last_lap["driver"].tolist()[:3] == ["NOR", "PIA", "VER"]
    assert last_lap["time"].iloc[1] == pytest.approx(3969.28)


def test_race_column_identifies_races(any_history):
    races = read_races(CASES_DIRECTORY / "race_column_2025.csv", any_history)
    assert [str(race.key) for race in races] == ["2025-3", "2025-16"]


def test_file_name_identifies_race(any_history):
    (race,) = read_races(CASES_DIRECTORY / "2025_R12_British_Grand_Prix.csv", any_history)
    assert race.key == RaceKey(2025, 12)


def test_night_race_is_identified_by_next_day_utc_date(any_history):
    (race,) = read_races(CASES_DIRECTORY / "night_race_utc_date.csv", any_history)
    assert race.key == RaceKey(2023, 21)


def test_lap_times_without_a_clock_are_summed(any_history):
    (race,) = read_races(CASES_DIRECTORY / "lap_times_without_clock.csv", any_history)
    elapsed = race.laps.query("lap == 3")["time"] - race.start
    assert elapsed.tolist() == pytest.approx([276, 277.16, 278.32])


def test_partial_field_is_noted(any_history):
    (race,) = read_races(CASES_DIRECTORY / "lap_times_without_clock.csv", any_history)
    assert race.entries["driver"].tolist() == ["NOR", "PIA", "VER"]
    assert race.notes == (PARTIAL_FIELD_NOTE,)


@pytest.mark.parametrize(
    ("name", "service"), [("ergast_lap_times.csv", "Ergast"), ("openf1_laps.json", "OpenF1")]
)
def test_unsupported_export_error_names_the_service(name, service):
    with pytest.raises(LapcastError, match=f"export from {service}.*lapcast fetch"):
        list(read_races(CASES_DIRECTORY / name, History()))


def test_qualifying_recording_without_session_info_is_rejected():
    with pytest.raises(LapcastError, match="records 'Qualifying', not a race"):
        read_race(CASES_DIRECTORY / "qualifying_no_session_info.txt", History(), RaceKey(2025, 12))


def test_practice_recording_without_session_info_is_rejected(tmp_path):
    text = (CASES_DIRECTORY / "control_plain_feed.txt").read_text().split("\n", 1)[1]
    path = tmp_path / "practice.txt"
    path.write_text(text.replace("'Position': '2'", "'TimeDiffToFastest': '+0.120'"))
    with pytest.raises(LapcastError, match="records 'Practice', not a race"):
        read_race(path, History(), RaceKey(2025, 12))


@pytest.mark.parametrize("name", ["bare_hub_messages.txt", "merged_streams.txt"])
def test_third_party_recording_matches_plain_feed(name):
    race, expected = (
        read_race(CASES_DIRECTORY / file, History()) for file in (name, "control_plain_feed.txt")
    )
    assert (race.key, race.start, race.notes) == (RaceKey(2025, 12), expected.start, ())
    assert len(race.laps) == 12
    pd.testing.assert_frame_equal(race.laps, expected.laps)


def test_recording_of_unknown_circuit_requires_distance(tmp_path):
    text = (CASES_DIRECTORY / "control_plain_feed.txt").read_text()
    path = tmp_path / "new.txt"
    path.write_text(text.replace("Silverstone", "Kigali").replace("2025-", "2031-"))
    with pytest.raises(LapcastError, match="--laps N"):
        read_race(path, History())
    race = read_race(path, History(), laps=61)
    assert (race.distance, race.announced) == (61, True)


def test_recording_with_carriage_return_line_endings_is_read(tmp_path):
    path = tmp_path / "saved.txt"
    path.write_bytes(
        b"\r".join((CASES_DIRECTORY / "control_plain_feed.txt").read_bytes().splitlines())
    )
    assert len(read_race(path, History()).laps) == 12
