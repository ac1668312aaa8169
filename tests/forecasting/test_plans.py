from functools import cache

import numpy as np
import pandas as pd
import pytest

from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.plan_forecast import PlanForecast
from lapcast.forecasting.what_if.events import WhatIf
from lapcast.forecasting.what_if.outcomes import WhatIfs
from lapcast.library import Library
from lapcast.race.state import RaceState
from lapcast.simulation.demo import build_demo_race

LAPS = [0, 1, 15, 30, 33, 45, 57]  # the demo's safety car is out on lap 33


@pytest.fixture(scope="module")
def create_plans(tmp_path_factory):
    forecaster = Forecaster(Library(tmp_path_factory.mktemp("empty")))

    @cache
    def create_at_lap(lap, race=None, truncate=False):
        race = race or build_demo_race()
        time = race.get_lap_timestamp(lap)
        race = race.truncate_at(time) if truncate else race
        return PlanForecast(forecaster, RaceState(race, np.array([time])))

    return create_at_lap


@pytest.mark.parametrize("lap", LAPS)
def test_the_plans_sum_to_one_and_average_to_the_tower(create_plans, lap):
    plans = create_plans(lap)
    table, tower = plans.compare_plans(), plans.table.set_index("driver")
    assert np.allclose(table.groupby("driver")["p_plan"].sum(), 1)
    assert table["driver"].nunique() == (20 if lap < 31 else 19)
    for column, tolerance in {"expected_points": 0.05, "p_win": 0.005, "p_podium": 0.005}.items():
        weighted = (table[column] * table["p_plan"]).groupby(table["driver"]).sum()
        assert (weighted - tower[column]).abs().max() < tolerance


@pytest.mark.parametrize("lap", LAPS)
def test_every_window_is_ordered_and_within_the_laps_left(create_plans, lap):
    table = create_plans(lap).compare_plans()
    stopping = table.query("stop_count > 0")
    assert stopping.eval(f"{lap} < pit_from <= pit_lap <= pit_to <= 58").all()
    assert (stopping["compounds"].str.count(",") + 1 == stopping["stop_count"]).all()
    assert table.query("stop_count == 0")["pit_lap"].isna().all()


def test_no_data_after_the_timestamp_is_read(create_plans):
    full, truncated = create_plans(30), create_plans(30, truncate=True)
    pd.testing.assert_frame_equal(full.compare_plans(), truncated.compare_plans())
    pd.testing.assert_frame_equal(full.describe_next_stops(), truncated.describe_next_stops())


def test_table_reuses_the_rows_and_equals_the_forecast(tmp_path, monkeypatch):
    forecaster, race = Forecaster(Library(tmp_path)), build_demo_race()
    expected = forecaster.forecast_lap(race, 30, explain=False).set_index("driver")
    plans = PlanForecast(forecaster, RaceState(race, np.array([race.get_lap_timestamp(30)])))
    for name in ("build_feature_rows", "build_model_rows"):
        monkeypatch.delattr(f"lapcast.forecasting.forecaster.{name}")
    table = plans.table.set_index("driver")
    pd.testing.assert_frame_equal(table, expected.loc[table.index, table.columns])


def test_every_plan_meets_the_two_compound_rule(create_plans):
    starting_compound = build_demo_race().laps.query("lap == 1").set_index("driver")["compound"]
    for plan in create_plans(5).compare_plans().itertuples():
        assert set(plan.compounds.split(", ")) - {"", starting_compound[plan.driver]}


def test_a_late_stop_is_unlikely_and_costs_the_leader_points(create_plans):
    table = create_plans(45).compare_plans()
    leader = table[table["driver"] == table["driver"][0]]
    assert leader["stop_count"][0] == 0
    assert leader["p_plan"][0] > 0.6
    assert leader["expected_points"].idxmax() == 0


def test_a_retired_car_has_no_next_stop(create_plans):
    plans = create_plans(45)
    retired = plans.describe_next_stops()[plans.table["driver"] == "LUN"].iloc[0]
    assert (retired["p_stop"], retired["stops_to_come"], retired["plan"]) == (0, 0, "")


def test_the_plans_meet_the_stint_limit_of_qatar_2023(create_plans, load_real_race):
    table = create_plans(10, load_real_race("2023-17")).compare_plans()
    assert table["stop_count"].min() >= 2
    assert table["pit_to"].max() <= 10 + 18


def test_few_leaders_stop_again_at_monaco_2024(create_plans, load_real_race):
    plans = create_plans(40, load_real_race("2024-8"))
    assert plans.describe_next_stops()["p_stop"][plans.table["position"] <= 3].max() < 0.5


def test_few_cars_stop_in_a_dry_sprint(create_plans, load_real_race):
    plans = create_plans(2, load_real_race("2024-11-sprint"))
    assert plans.describe_next_stops()["p_stop"].median() < 0.2


def test_stop_plan_counts_the_positions_that_it_loses(load_real_race, forecaster):
    race = load_real_race("2025-4")
    what_ifs = WhatIfs(forecaster, race, race.get_lap_timestamp(45))
    plans = what_ifs.plans.compare_plans().query("driver == 'RUS' and stop_count == 1")
    stop = what_ifs.apply_events(WhatIf("stop", "RUS")).set_index("driver").loc["RUS"]
    assert plans["p_podium"].iloc[0] == pytest.approx(stop["p_podium"], abs=0.2)


@pytest.mark.parametrize(("name", "lap"), [("2024-21", 23), ("2024-21", 24), ("2023-13", 62)])
def test_no_plan_has_slicks_while_it_rains_on_a_field_on_wets(
    name, lap, create_plans, load_real_race
):
    table = create_plans(lap, load_real_race(name)).compare_plans().query("stop_count > 0")
    assert set(table["compounds"].str.split(", ").explode()) == {"INTERMEDIATE"}


@pytest.mark.parametrize(("name", "lap", "to_wets"), [("2023-13", 2, True), ("2022-4", 18, False)])
def test_stop_that_the_weather_forces_is_for_the_other_type(
    name, lap, to_wets, create_plans, load_real_race
):
    plans = create_plans(lap, load_real_race(name))
    has_to_change = (plans.rows.switch_share[0] > 0.25) & (plans.rows.running[0] > 0)
    table = plans.compare_plans()
    table = table[table["driver"].isin(plans.table["driver"][has_to_change])]
    fits_wets = table["compounds"].str.startswith("INTERMEDIATE")
    assert np.average(fits_wets == to_wets, weights=table["p_plan"]) > 0.9
