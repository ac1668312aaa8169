"""Net order, tyre rules, rejoin positions, lap fractions and lap time trends."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import lapcast
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.what_if.outcomes import WhatIfs
from lapcast.library import Library
from lapcast.priors.circuits import CircuitPrior
from lapcast.race.race import RaceKey
from lapcast.tactics.lap_times import compute_lap_times, describe_faster_tyre
from lapcast.tactics.net_order import (
    compute_lap_fraction_after_stop,
    compute_lap_fractions,
    compute_net_order,
    describe_tyre_rule,
)
from lapcast.tactics.next_stops import (
    describe_plan,
    predict_next_stop_cdf,
    predict_safety_car_stops,
)
from lapcast.tactics.rejoin import predict_rejoin_positions
from tests.race.invented import IN_LAP, LAP_COUNT, build_race_with_stop


def forecast_lap(race, lap):
    return Forecaster(Library()).forecast_lap(race, lap)


def test_only_car_to_have_stopped_gains_net_position():
    cars = forecast_lap(build_race_with_stop(car=1), LAP_COUNT - 3)
    net = compute_net_order(cars).set_index("driver")
    assert cars["driver"].iloc[-1] == "BBB"
    assert net["net_position"]["BBB"] <= 2
    assert net["stops_owed"].tolist() == [1, 1, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("name", "expected_text"),
    [
        ("2025-23", "more than 25 laps, so every car must stop at least twice"),
        ("2023-17", "more than 18 laps, so every car must stop at least 3 times"),
        ("2025-8", "change tyres at least twice"),
        ("2025-3", "two dry compounds."),
        ("2025-12", "unless it has run wet-weather tyres"),
        ("2025-2-sprint", "needs no stop"),
    ],
)
def test_tyre_rule_matches_real_race(load_real_race, name, expected_text):
    assert expected_text in describe_tyre_rule(load_real_race(name))


def test_planned_stints_respect_maximum_stint_length(load_real_race, forecaster):
    race = load_real_race("2025-23")
    plans = WhatIfs(forecaster, race, race.get_lap_timestamp(12)).plans
    verstappen, piastri = (
        [lap for lap, _ in plans.list_likeliest_stops(car)]
        for car in race.get_car_indices(pd.Series(["VER", "PIA"]))
    )
    assert np.diff([7, *verstappen, 57]).max() <= 25
    assert np.diff([0, *piastri, 57]).max() <= 25


def test_next_stops_from_a_forecast_table_match_the_plans():
    race, forecaster = lapcast.load("demo"), Forecaster(Library())
    snapshot = forecaster.forecast_lap(race, 20)
    what_ifs = WhatIfs(forecaster, race, race.get_lap_timestamp(20))
    expected = what_ifs.plans.schedules.next_stop_cdf[race.get_car_indices(snapshot["driver"])]
    assert predict_next_stop_cdf(forecaster, race, snapshot) == pytest.approx(expected, abs=1e-3)
    assert predict_safety_car_stops(what_ifs, snapshot).sum() > 2 * expected[:, 0].sum()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((0, "", np.nan, np.nan), "no stop"),
        ((1, "HARD", 24, 28), "one stop, hard, laps 24-28"),
        ((2, "HARD, HARD", 9, 12), "two stops, both hard, first on laps 9-12"),
        ((2, "MEDIUM, SOFT", 9, 9), "two stops, medium then soft, first on lap 9"),
    ],
)
def test_plan_description(values, expected):
    columns = "stop_count", "compounds", "pit_from", "pit_to"
    assert describe_plan(dict(zip(columns, values, strict=True))) == expected


def test_lap_fractions_follow_gaps_and_pit_loss():
    cars = forecast_lap(build_race_with_stop(car=-1), 3)
    fractions = compute_lap_fractions(cars)
    assert -90 * np.diff(list(fractions.values())) == pytest.approx(2, abs=0.01)
    assert 90 * (
        fractions["AAA"] - compute_lap_fraction_after_stop(cars, "AAA", 6)
    ) == pytest.approx(22, abs=3)
    assert fractions["DDD"] < compute_lap_fraction_after_stop(cars, "AAA", 3) < fractions["CCC"]


def test_fuel_correction_preserves_tyre_wear():
    fuel, wear = 2.0 / 53, 0.1  # seconds a lap; the race at Suzuka has 53 laps
    sector_losses = {("BBB", lap, 2): (wear - fuel) * lap for lap in range(1, LAP_COUNT + 1)}
    sector_losses["BBB", 12, 1] = 8  # a spin
    laps = compute_lap_times(
        build_race_with_stop(sector_losses=sector_losses), CircuitPrior(fuel=2.0)
    ).set_index(["driver", "lap"])
    assert laps.loc[("BBB", LAP_COUNT), "wear"] == pytest.approx(wear)
    assert laps.loc[("AAA", LAP_COUNT), "wear"] == pytest.approx(fuel)
    excluded_laps = laps.loc["BBB"].query("corrected.isna()").index
    assert excluded_laps.tolist() == [1, IN_LAP, IN_LAP + 1, 12]
    assert np.isnan(laps.loc[("BBB", 3), "wear"])  # too short a stint


@pytest.mark.parametrize(
    ("slower_drivers", "expected_tyre"),
    [("ABC", "Full wets"), ("DEF", "Slicks"), ("", "")],
)
def test_faster_tyre_is_named(slower_drivers, expected_tyre):
    sector_losses = {
        (letter * 3, lap, sector): 2
        for letter in slower_drivers
        for lap in range(6, 12)
        for sector in (1, 2, 3)
    }
    race = build_race_with_stop(
        car=-1, sector_losses=sector_losses, wet_tyre_drivers=("DDD", "EEE", "FFF")
    )
    text = describe_faster_tyre(forecast_lap(race, 9))
    assert text.partition(" are ")[0] == expected_tyre
    assert not text or 4 < float(text.split(" are ")[1].split()[0]) < 7


def test_pace_is_empty_before_first_lap():
    race = build_race_with_stop()
    assert lapcast.pace(replace(race, laps=race.laps[:0])).empty


@pytest.mark.parametrize(
    ("key", "wet_tyre_drivers", "expected_text"),
    [
        (RaceKey(2025, 3), (), "Each car must use two dry compounds."),
        (RaceKey(2025, 3), ("AAA",), "unless it has run wet-weather tyres"),
        (RaceKey(2025, 8), (), "Every car must change tyres at least twice."),
        (RaceKey(2023, 17), (), "more than 18 laps, so every car must stop at least once"),
        (RaceKey(2025, 2, sprint=True), (), "A sprint needs no stop."),
    ],
)
def test_tyre_rule_depends_on_race_and_compounds(key, wet_tyre_drivers, expected_text):
    race = replace(build_race_with_stop(wet_tyre_drivers=wet_tyre_drivers), key=key)
    assert expected_text in describe_tyre_rule(race)


def test_leader_rejoins_last_under_green_and_higher_under_safety_car():
    snapshot = forecast_lap(build_race_with_stop(car=-1), 8)
    green, neutralised, followed = (
        predict_rejoin_positions(snapshot, np.full(6, p_stop), safety_car).iloc[0]
        for p_stop, safety_car in ((0, False), (0, True), (1, False))
    )
    assert (green["driver"], green["position"], green["behind"]) == ("AAA", 6, "FFF")
    assert neutralised["position"] < green["position"]
    assert followed["position"] == 1
