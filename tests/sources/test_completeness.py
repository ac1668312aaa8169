"""Completion or rejection of laps files with missing rows, and distance validation."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import lapcast
from lapcast import catalog
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.race.race import RaceKey
from lapcast.sources.fastf1.frames import export_laps
from lapcast.sources.files.completeness import check_importable
from lapcast_dashboard.cli.main import main
from tests.sources.invented import KEY, build_full_race

CASES_DIRECTORY = Path(__file__).with_name("cases")
RACE = build_full_race()
LAPS = export_laps(RACE)
WITHOUT_WINNERS_LAST_ROW = LAPS.query("not (Driver == 'CAA' and LapNumber == 8)")
FOUR_CARS = LAPS.query("Driver <= 'CAD'")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def store_result(library):
    drivers = RACE.entries["driver"]
    result = pd.DataFrame({"driver": drivers, "driver_id": drivers.str.lower()}).assign(
        year=2025, round=3, sprint=False, team_id="team", status="finished", laps=8
    )
    library.add_history(History(results=result.assign(position=range(1, 13), grid=range(1, 13))))


def write_laps(table):
    table.to_csv("laps.csv")
    return Path("laps.csv")


@pytest.mark.parametrize("clock_offset", [0, 500])
def test_missing_last_row_is_filled_from_stored_race(library, clock_offset):
    library.save_race(RACE)
    table = WITHOUT_WINNERS_LAST_ROW[["Year", "Round", "Driver", "LapNumber", "Time"]]
    table = table.assign(Time=table["Time"] + pd.Timedelta(seconds=clock_offset))
    for source in (write_laps(table), table):
        race = lapcast.load(source)
        assert race.laps.query("driver == 'CAA'")["time"].max() == 1720 + clock_offset
        winner = lapcast.forecast(race, lap=8).iloc[0]
        assert (winner["driver"], winner["p_retire"]) == ("CAA", 0)


def test_completion_adds_nothing_beyond_a_files_laps_or_times(library):
    library.save_race(RACE)
    for table in (LAPS.query("3 <= LapNumber <= 5"), LAPS.iloc[:53]):
        assert len(lapcast.load(table).laps) == len(table)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (WITHOUT_WINNERS_LAST_ROW, "lack lap 8 of CAA, who finished"),
        (LAPS.query("LapNumber < 7 and (Driver != 'CAB' or LapNumber < 4)"), "lap 4 of CAB"),
        (FOUR_CARS.query("LapNumber < 7"), "lack 8 of the cars in 2025-3"),
        (LAPS.query("Driver != 'CAF'"), "lack 1 of the cars in 2025-3, such as CAF"),
    ],
    ids=range(4),
)
def test_laps_inconsistent_with_official_result_are_rejected(library, table, message):
    store_result(library)
    with pytest.raises(lapcast.LapcastError, match=message):
        lapcast.load(table)
    with pytest.raises(lapcast.LapcastError, match=message):
        catalog.import_path(write_laps(table), library)
    assert library.list_races() == []


def test_four_cars_are_neither_classified_nor_stored_by_an_empty_library(library):
    with pytest.raises(lapcast.LapcastError, match="only 4 of the cars"):
        lapcast.load(FOUR_CARS)
    with pytest.raises(lapcast.LapcastError, match="only 4 of the cars"):
        catalog.import_path(write_laps(FOUR_CARS.query("LapNumber < 4")), library)
    assert library.list_races() == []


def test_four_cars_do_not_extend_a_stored_race_without_the_others(library):
    store_result(library)
    library.save_race(RACE.truncate_at(1290))
    with pytest.raises(lapcast.LapcastError, match=r"lack lap 4 of CA[E-L]"):
        catalog.import_path(write_laps(FOUR_CARS), library)


def test_table_directory_with_missing_rows_is_rejected(library, tmp_path):
    store_result(library)
    row = {"Year": 2025, "Round": 3, "EventName": "A", "CircuitId": "suzuka", "Date": "2025-04-06"}
    pd.DataFrame([row]).to_parquet("races.parquet")
    WITHOUT_WINNERS_LAST_ROW.to_parquet("laps.parquet")
    with pytest.raises(lapcast.LapcastError, match="lack lap 8 of CAA"):
        catalog.import_path(tmp_path, library)


def test_every_real_race_is_importable_with_or_without_its_result(full_library, history, library):
    def is_rejected(race, known_history):
        try:
            check_importable(race, library, known_history)
        except lapcast.LapcastError:
            return True
        return False

    races = map(full_library.read_merged_race, full_library.list_races())
    assert [
        race.key for race in races if is_rejected(race, history) or is_rejected(race, History())
    ] == []


@pytest.mark.parametrize("name", ["2025_R12_British_Grand_Prix.csv", "one_car_clock_offset.csv"])
def test_synthetic_laps_are_not_merged_with_stored_race(full_library, name):
    key, library = RaceKey(2025, 12), Library()
    library.get_race_path(key).parent.mkdir(parents=True)
    shutil.copy(full_library.get_race_path(key), library.get_race_path(key))
    shutil.copy(full_library.history_path, library.history_path)
    race = lapcast.load(CASES_DIRECTORY / name)
    assert (race.key, len(race.laps)) == (key, len(pd.read_csv(CASES_DIRECTORY / name)))


@pytest.mark.parametrize("target", ["laps.csv", "race.zip", "2025-3"])
def test_distance_below_last_lap_is_rejected(library, target, capsys):
    library.save_race(RACE)
    write_laps(LAPS)
    assert main(["export", "2025-3", "--out", "race.zip"]) == 0
    assert main(["predict", target, "--laps", "5"]) == 1
    assert "given as 5 laps, but its laps run to 8" in capsys.readouterr().err


def test_distance_below_last_lap_is_rejected_for_recording_and_column():
    with pytest.raises(lapcast.LapcastError, match="given as 2 laps, but its laps run to 4"):
        lapcast.load(CASES_DIRECTORY / "control_plain_feed.txt", laps=2)
    with pytest.raises(lapcast.LapcastError, match="given as 5 laps"):
        lapcast.load(LAPS.assign(AnnouncedLaps=5))


@pytest.mark.parametrize("source", ["2025-3", KEY, RACE], ids=["name", "key", "Race"])
def test_laps_and_race_apply_to_a_stored_race(library, source):
    library.save_race(RACE)
    assert lapcast.load(source, race="2025-japan", laps=60).distance == 60
    with pytest.raises(lapcast.LapcastError, match="--race is 2025-4, but the source is 2025-3"):
        lapcast.load(source, race="2025-4")


def test_race_option_selects_from_season_and_laps_option_requires_one_race(library):
    for key in (KEY, RaceKey(2025, 4)):
        library.save_race(build_full_race(key=key))
    assert lapcast.load("2025", race="2025-4").key == RaceKey(2025, 4)
    with pytest.raises(lapcast.LapcastError, match="distance of one race"):
        lapcast.load("2025", laps=60)


@pytest.mark.parametrize("command", ["standings", "simulate"])
def test_race_and_laps_options_apply_to_commands_with_a_path(command, capsys):
    write_laps(LAPS.drop(columns=["Year", "Round"]))
    assert main([command, "laps.csv", "--race", "2025-3", "--laps", "5"]) == 1
    assert "2025-3 is given as 5 laps" in capsys.readouterr().err
