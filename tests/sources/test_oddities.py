"""Regression tests on real races with anomalous data."""

import pandas as pd
import pytest

from lapcast.library.history import History
from lapcast.race.race import RaceKey
from lapcast.sources.fastf1.frames import build_race
from lapcast.sources.files import table_directory


@pytest.fixture(scope="module")
def read_raw_table(f1_data_directory):
    def read_table(name, year, round_number):
        filters = [("Year", "=", year), ("Round", "=", round_number)]
        return pd.read_parquet(f1_data_directory / "tables" / f"{name}.parquet", filters=filters)

    return read_table


def rebuild_race(read_raw_table, year, round_number, **overrides):
    tables = {
        name: read_raw_table(name, year, round_number)
        for name in ("laps", "track_status", "race_control")
    }
    return build_race(RaceKey(year, round_number), History(), source="fastf1", **tables | overrides)


def find_message_time(race, text):
    return race.messages.loc[race.messages["text"].str.contains(text), "time"].iloc[0]


def get_lap_end_time(race, lap):
    return race.laps.loc[race.laps["lap"] == lap, "time"].min()


def test_2025_australia_uses_announced_distance(load_real_race):
    assert load_real_race("2025-1").distance == load_real_race("2025-1").laps["lap"].max() == 57


@pytest.mark.parametrize("announced", [None, 0, float("nan")])
def test_unannounced_distance_defaults_to_circuit_distance(read_raw_table, announced):
    assert rebuild_race(read_raw_table, 2022, 18, distance=announced).distance == 53  # 28 were run


def test_sprint_distance_defaults_to_circuit_distance(load_real_race):
    assert (
        load_real_race("2025-6-sprint").distance,
        load_real_race("2025-6-sprint").laps["lap"].max(),
    ) == (19, 18)


def test_2018_italy_late_safety_car_status_does_not_shift_messages(read_raw_table):
    race = rebuild_race(read_raw_table, 2018, 14)
    assert find_message_time(race, "CHEQUERED") == pytest.approx(get_lap_end_time(race, 53), abs=3)


def test_2019_japan_early_chequered_flag_does_not_shift_messages(read_raw_table):
    race = rebuild_race(read_raw_table, 2019, 17)
    assert find_message_time(race, "CHEQUERED") == pytest.approx(get_lap_end_time(race, 52), abs=3)


def test_2023_italy_messages_align_on_yellow_flag_alone(read_raw_table):
    race = rebuild_race(read_raw_table, 2023, 14)
    green = race.messages.loc[race.messages["text"].str.startswith("GREEN"), "time"].max()
    assert green == pytest.approx(race.start, abs=3)


def test_message_time_defaults_to_lap_end_without_shared_event(read_raw_table):
    race = rebuild_race(read_raw_table, 2023, 14, track_status=None)
    assert find_message_time(race, "PENALTY FOR CAR 44") == get_lap_end_time(race, 44)


def test_2021_azerbaijan_generated_last_lap_is_dropped(load_real_race):
    assert load_real_race("2021-6").laps.query("driver == 'VER'")["lap"].max() == 45


def test_2024_japan_cars_that_crash_on_lap_1_are_entered_and_have_no_laps(load_real_race):
    race = load_real_race("2024-4")
    assert race.entries.set_index("driver").loc[["RIC", "ALB"], "started"].all()
    assert not race.laps["driver"].isin(["RIC", "ALB"]).any()


@pytest.mark.parametrize(
    ("name", "absent"), [("2025-12", {"COL"}), ("2026-2", {"PIA", "NOR", "BOR", "ALB"})]
)
def test_non_starters_are_marked_in_entries(load_real_race, name, absent):
    assert set(load_real_race(name).entries.query("started == 0")["driver"]) == absent


def test_2025_miami_unknown_tyres_stay_unknown(load_real_race):
    assert (
        load_real_race("2025-6")
        .laps.query("driver == 'NOR' and lap <= 24")["compound"]
        .isna()
        .all()
    )


def test_2018_compounds_keep_their_names_and_unknown_is_null(read_raw_table):
    laps = read_raw_table("laps", 2018, 6)
    compounds = laps["Compound"].mask(
        laps["LapNumber"] < 4, laps["LapNumber"].map({1: "nan", 2: "None", 3: ""})
    )
    race = rebuild_race(read_raw_table, 2018, 6, laps=laps.assign(Compound=compounds))
    assert race.laps.query("lap < 4")["compound"].isna().all()
    assert "HYPERSOFT" in set(race.laps["compound"])


def test_2020_austria_incomplete_timing_is_noted(load_real_race):
    assert "incomplete" in load_real_race("2020-1").notes[0]


def test_2025_las_vegas_results_are_the_official_ones(history):
    result = history.get_result(RaceKey(2025, 22)).set_index("driver").loc[["NOR", "PIA"]]
    assert result[["status", "points"]].to_numpy().tolist() == [["disqualified", 0]] * 2


def test_2026_driver_id_is_independent_of_car_number(load_real_race):
    def get_car_1_driver_id(name):
        return load_real_race(name).entries.set_index("number").loc["1", "driver_id"]

    assert (get_car_1_driver_id("2025-1"), get_car_1_driver_id("2026-1")) == (
        "max_verstappen",
        "norris",
    )
    assert len(load_real_race("2026-1").entries) == 22


def test_2026_australia_invalid_grid_falls_back_to_qualifying(read_raw_table, history):
    key, laps = RaceKey(2026, 1), read_raw_table("laps", 2026, 1).assign(GridPosition=-1)
    race = build_race(key, history.select_before(key), laps, source="file")
    pole = history.get_qualifying(key).query("position == 1")["driver"].item()
    assert race.entries.query("grid == 1")["driver"].item() == pole
    assert not (race.entries["grid"] < 1).any()


def test_2027_unknown_driver_team_and_circuit_get_defaults(read_raw_table, history):
    laps = read_raw_table("laps", 2025, 3).replace(
        {"Driver": {"VER": "NEW"}, "Team": {"Ferrari": "Nova GP"}}
    )
    race = build_race(RaceKey(2027, 9), history, laps, source="file")
    entries = race.entries.set_index("driver")
    assert (entries.loc["NEW", "driver_id"], entries.loc["LEC", "team_id"]) == ("new", "ferrari")
    assert entries.loc["LEC", "team"] == "Nova GP"
    assert (race.circuit_id, race.distance) == ("", 58)


def test_single_race_is_read_from_table_directory(f1_data_directory, history, load_real_race):
    (race,) = table_directory.read_races(f1_data_directory / "tables", history, "2025-1")
    pd.testing.assert_frame_equal(race.laps, load_real_race("2025-1").laps)
