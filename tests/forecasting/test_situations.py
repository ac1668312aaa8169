"""Synthetic races with known qualitative outcomes, and real laps of the same kinds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.model_rows import ModelRows
from lapcast.library import Library
from lapcast.race.state import RaceState
from tests.race.invented import (
    DRIVERS,
    IN_LAP,
    LAP_COUNT,
    SECTOR_SECONDS,
    SPACING_SECONDS,
    START_SECONDS,
    build_race_with_stop,
)


def forecast_lap(race, lap):
    return Forecaster(Library()).forecast_lap(race, lap).set_index("driver")


def increase_lead(race, seconds):
    """Delay every car but the leader by `seconds` from the first lap on, at the same pace."""
    laps = race.laps.copy()
    laps.loc[laps["driver"] != "AAA", ["time", "pit_in", "pit_out"]] += seconds
    return replace(race, laps=laps)


@pytest.mark.parametrize("lap", [4, 10, 18])
def test_a_larger_lead_never_lowers_the_win_probability(lap):
    race = build_race_with_stop(car=5)
    win_probabilities = [
        forecast_lap(increase_lead(race, lead), lap)["p_win"]["AAA"]
        for lead in (0, 2, 5, 10, 20, 40)
    ]
    assert (np.diff(win_probabilities) > -0.002).all()
    assert 1 - win_probabilities[-1] < 0.75 * (1 - win_probabilities[0])


def test_a_required_stop_is_charged_in_full():
    cars = forecast_lap(
        build_race_with_stop(car=1), LAP_COUNT - 3
    )  # only BBB has used two compounds
    assert cars["position"]["BBB"] == 6
    assert (cars[ModelRows.stops_to_come].drop("BBB") >= 1).all()
    assert cars[ModelRows.stops_to_come]["BBB"] < 0.1
    assert cars["p_podium"]["BBB"] > 0.5


@pytest.mark.parametrize("lap", [IN_LAP + 3, LAP_COUNT - 2])
def test_a_penalty_lowers_the_drivers_points_and_raises_the_next_cars(lap):
    message = (
        START_SECONDS + 100,
        "FIA STEWARDS: 10 SECOND TIME PENALTY FOR CAR 1 (AAA) - TRACK LIMITS",
    )
    clean, penalised = (
        forecast_lap(build_race_with_stop(5, messages=messages), lap)
        for messages in ([], [message])
    )
    change = penalised["expected_points"] - clean["expected_points"]
    assert change["AAA"] < -1
    assert change["BBB"] > 0


def test_a_slow_stop_costs_more_than_a_routine_one():
    routine, slow = (
        forecast_lap(build_race_with_stop(delay=delay), IN_LAP + 3) for delay in (0, 12)
    )
    assert slow["expected_points"]["BBB"] < routine["expected_points"]["BBB"] - 1


@pytest.mark.parametrize(
    ("name", "lap", "driver", "min_probability"),
    [
        ("2024-14", 43, "RUS", 0.55),  # nobody stops on the last lap
        ("2021-15", 50, "HAM", 0.25),  # the leader is on slicks in the rain
        ("2024-12", 39, "HAM", 0.25),
        ("2022-7", 57, "PER", 0.8),  # a faster car cannot pass at Monaco
        ("2025-1", 56, "NOR", 0.6),
        ("2021-22", 57, "VER", 0.45),  # new softs against old hards
    ],
)
def test_the_favourite_at_a_decisive_lap_has_a_minimum_win_probability(
    get_real_forecasts, name, lap, driver, min_probability
):
    assert get_real_forecasts(name).loc[(lap, driver), "p_win"] > min_probability


def test_a_slow_lap_on_cold_slicks_is_not_charged_a_stop_to_change_back(get_real_forecasts):
    car = get_real_forecasts("2024-9").loc[(45, "VER")]
    assert car[ModelRows.wrong_tyre] > 0.5
    assert car[ModelRows.seconds_wrong_tyre] < car[ModelRows.pit_loss] / 2


def test_cars_keep_their_spacing_when_a_flag_delays_them_all():
    slow = {(driver, 10, 2): 40 for driver in DRIVERS[1:]}
    flags = pd.DataFrame({"time": [0, START_SECONDS + 9.5 * 3 * SECTOR_SECONDS], "status": [1, 6]})
    race = replace(build_race_with_stop(car=-1, sector_losses=slow), flags=flags)
    race = replace(race, laps=race.laps.drop(columns=["sector_1", "sector_2", "sector_3"]))
    gaps = RaceState(race, np.array([START_SECONDS + 10 * 3 * SECTOR_SECONDS + 30])).gap[0]
    assert np.diff(gaps[1:]) == pytest.approx(SPACING_SECONDS)


def test_track_position_persists_where_passing_is_rare(get_real_forecasts):
    podium = get_real_forecasts("2022-7").loc[30].set_index("position")["p_podium"]
    assert podium[2] > podium[4] + 0.2


def test_a_finish_behind_the_safety_car_is_nearly_certain(get_real_forecasts):
    assert get_real_forecasts("2023-3").loc[(58, "VER"), "p_win"] > 0.97


@pytest.mark.parametrize("name", ["2024-1", "2023-9", "2022-14"])
def test_a_late_join_does_not_charge_the_leader_for_stops_that_it_missed(
    load_real_race, forecaster, name
):
    race = load_real_race(name)
    last_lap = race.laps["lap"].max()
    received_laps = race.laps[race.laps["time"] > race.get_lap_timestamp(last_lap - 10)]
    late_join_race = replace(
        race, laps=received_laps.assign(compound=None, tyre_life=np.nan, stint=np.nan)
    )
    assert forecaster.forecast_lap(late_join_race, last_lap - 2)["p_win"].iloc[0] > 0.95


def test_fresh_tyres_gain_little_where_passing_is_rare(get_real_forecasts):
    # VER is sixth, and 2 s per lap faster.
    points = get_real_forecasts("2024-8").loc[62, "expected_points"]
    assert points["VER"] < points["NOR"] - 2
