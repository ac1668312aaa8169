"""The forecast at timestamps within a lap, which is what a live viewer sees."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lapcast
from lapcast.explanation.laps import split_laps
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.library.calendar import find_race
from lapcast.race.race import Race
from lapcast.sources.feed.recording import read_race
from lapcast_dashboard.cli.main import main
from tests.race.invented import SECTOR_SECONDS, START_SECONDS, build_race_with_stop, get_stop_times

LAP_18_START_SECONDS = START_SECONDS + 17 * 3 * SECTOR_SECONDS


def get_path(table, driver, column="p_win"):
    return table.loc[table["driver"] == driver, column].to_numpy()


def forecast_timestamps(race, timestamps):
    return Forecaster(Library()).forecast_timestamps(race, timestamps)


def test_a_pass_appears_at_the_first_sector_time_that_shows_it():
    race = build_race_with_stop(None, sector_losses={("AAA", 18, 1): 3})
    sector_end_time = LAP_18_START_SECONDS + SECTOR_SECONDS + 3
    table = forecast_timestamps(race, [sector_end_time - 6, sector_end_time])
    assert get_path(table, "BBB", "position").tolist() == [2, 1]
    assert np.diff(get_path(table, "BBB")) > 0.2


def test_a_stop_appears_at_the_pit_entry():
    race = build_race_with_stop(car=0)
    race = replace(race, key=race.key._replace(sprint=True))  # so that no stop is expected
    entry_time, _, _ = get_stop_times(race)
    assert (
        np.diff(get_path(forecast_timestamps(race, [entry_time - 1, entry_time + 1]), "AAA")) < -0.3
    )


def test_a_retirement_appears_when_the_feed_reports_it():
    stoppages = pd.DataFrame(
        {"time": [LAP_18_START_SECONDS + 40], "driver": "AAA", "stopped": True}
    )
    table = forecast_timestamps(
        replace(build_race_with_stop(None), stoppages=stoppages),
        LAP_18_START_SECONDS + np.r_[39, 41],
    )
    before, after = get_path(table, "AAA")
    assert (before > 0.5, after) == (True, 0)


def test_an_archived_retirement_appears_once_the_following_cars_cross_the_line():
    race = build_race_with_stop(None)
    race = replace(race, laps=race.laps.query("driver != 'AAA' or lap < 18"))
    second_car_crossed = LAP_18_START_SECONDS + 3 * SECTOR_SECONDS + 2
    before, after = get_path(forecast_timestamps(race, second_car_crossed + np.r_[-3, 6]), "AAA")
    assert before > 0.5
    assert after < 0.05


def test_the_tower_shows_no_gap_before_one_is_measured():
    table = forecast_timestamps(build_race_with_stop(), [START_SECONDS + 20, START_SECONDS + 80])
    assert table["gap"][:6].isna().all()
    assert table["interval"][:6].isna().all()
    assert table["gap"][6:].tolist() == pytest.approx([0, 2, 4, 6, 8, 10])


def test_the_tower_the_forecast_and_the_sentences_share_one_order(load_real_race, forecaster):
    race = load_real_race("2024-20")
    table = forecaster.forecast_laps(race)
    running = table[table[FeatureRows.running] > 0]
    assert (running["position"] == running[FeatureRows.position]).all()
    lap_9 = table[table["lap"] == 9].set_index("driver")["position"]
    assert split_laps(race, table)[9]["position"].tolist() == lap_9[race.entries["driver"]].tolist()
    assert lap_9["LEC"] < min(lap_9["NOR"], lap_9["VER"])


@pytest.mark.parametrize(
    ("name", "time", "driver"),
    [("2024-3", 8261, "SAI"), ("2022-7", 13782, "PER"), ("2025-9", 8464, "VER")],
)
def test_the_win_probability_is_stable_over_a_slow_sector(
    load_real_race, forecaster, name, time, driver
):
    table = forecaster.forecast_timestamps(load_real_race(name), time + np.arange(-15, 15))
    assert np.ptp(get_path(table, driver)) < 0.05


@pytest.mark.parametrize(
    ("name", "lap", "driver", "column", "max_step"),
    [
        ("2026-australia", 14, "LEC", "p_win", 0.1),
        ("2018-azerbaijan", 41, "BOT", "p_win", 0.1),
        ("2018-azerbaijan", 9, "SAI", "expected_points", 1.5),
        ("2018-azerbaijan", 50, "LEC", "expected_points", 1.5),
    ],
)
def test_the_forecast_of_a_recorded_stream_is_stable(
    f1_data_directory, forecaster, history, name, lap, driver, column, max_step
):
    race = read_race(
        f1_data_directory / "feeds" / f"{name}-race", history, find_race(name, history)
    )
    timestamps = np.arange(race.get_lap_timestamp(lap - 1), race.get_lap_timestamp(lap), 3)
    path = get_path(forecaster.forecast_timestamps(race, timestamps, explain=False), driver, column)
    assert np.abs(np.diff(path)).max() < max_step


def test_monaco_2026_lapped_cars_that_unlap_under_a_red_flag_gain_nothing(
    f1_data_directory, tmp_path
):
    main(["import", str(f1_data_directory / "tables-2026")])
    race = lapcast.load("2026-6")
    race_without_events = Race(
        *(race.key, race.name, race.circuit_id, 78, race.start), "file", race.entries
    )
    crossings = lapcast.forecast(replace(race_without_events, laps=race.laps))
    assert crossings.query("lap >= 60 and position >= 8")["p_win"].max() < 0.02
    by_lap = Forecaster(Library()).forecast_laps(race).set_index(["driver", "lap"])
    assert by_lap.loc["LIN"].loc[60:66, "p_points"].min() > 0.01
    assert by_lap.loc["GAS"].loc[69:71, "expected_points"].min() > 2


def test_a_penalty_in_a_bunched_field_is_not_counted_in_positions():
    table = lapcast.forecast(Path(__file__).with_name("penalty_in_a_bunched_field.txt"), 45)
    assert get_path(table, "VER", "p_points") >= 0.5


def test_time_and_interval_give_the_same_field():
    race = build_race_with_stop()
    path = lapcast.forecast(race, interval=30)
    times = path["time"].unique()
    assert times[0] == START_SECONDS
    assert times[-2] < race.laps["time"].max() <= times[-1]
    actual = lapcast.forecast(race, time=times[16])
    expected = path[path["time"] == times[16]].reset_index(drop=True)
    pd.testing.assert_frame_equal(actual, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["forecast", "simulate", "standings", "battles", "pace"])
def test_time_and_lap_select_the_same_point(name):
    race, function = lapcast.load("demo"), getattr(lapcast, name)
    pd.testing.assert_frame_equal(
        function(race, time=race.get_lap_timestamp(20)), function(race, 20)
    )
    assert not function(race, time=race.get_lap_timestamp(25) - 40).equals(function(race, 20))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"time": 1e9}, "`time` is 1000000000.0"),
        ({"time": "soon"}, "`time` is 'soon'"),
        ({"time": 2000, "lap": 3}, "Give one of them"),
        ({"interval": 0}, "`interval` is 0"),
        ({"interval": 3, "lap": 3}, "must be left out"),
    ],
)
def test_an_invalid_time_or_interval_is_named_in_the_error(arguments, cause):
    with pytest.raises(lapcast.LapcastError, match=cause):
        lapcast.forecast(build_race_with_stop(), **arguments)


def test_predict_takes_time_and_interval(tmp_path):
    race, output_path = lapcast.load("demo"), tmp_path / "forecast.csv"
    main(["predict", "demo", "--time", str(race.start + 1000), "--out", str(output_path)])
    assert pd.read_csv(output_path)["time"].tolist() == [race.start + 1000] * len(race.entries)
    main(["predict", "demo", "--interval", "600", "--out", str(output_path)])
    assert set(np.diff(pd.read_csv(output_path)["time"].unique())) == {600}


def test_with_no_grid_there_is_no_order_until_a_car_is_timed():
    race = build_race_with_stop()
    race = replace(race, entries=race.entries.assign(grid=np.nan))
    on_grid, after_start = (
        lapcast.forecast(race, time=START_SECONDS + seconds) for seconds in (0, 20)
    )
    assert after_start["position"].isna().all()
    assert after_start["p_win"].tolist() == on_grid["p_win"].tolist()
    timed = lapcast.forecast(race, time=START_SECONDS + 80)
    assert timed["position"].tolist() == [1, 2, 3, 4, 5, 6]


def test_the_tower_shows_a_stop_from_the_pit_entry_and_its_tyres_once_known():
    race = build_race_with_stop()
    entry_time, exit_time, _ = get_stop_times(race)
    table = forecast_timestamps(
        race, [entry_time - 1, entry_time + 1, exit_time + 1, exit_time + 40]
    ).query("driver == 'BBB'")
    assert table["state"].tolist() == ["running", "in pit", "running", "running"]
    assert table["stops"].tolist() == [0, 0, 1, 1]
    assert table["compound"].tolist() == ["SOFT", "SOFT", None, "HARD"]


def test_australia_2026_a_car_passed_on_the_first_lap_is_not_classed_as_retiring(
    f1_data_directory, history, forecaster
):
    race = read_race(f1_data_directory / "feeds" / "2026-australia-race", history)
    table = forecaster.forecast_timestamps(
        race, race.laps["time"].min() + np.arange(0, 8, 0.5), explain=False
    )
    assert get_path(table, "HAD", "p_retire").max() < 0.3
