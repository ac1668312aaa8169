"""Forecasts of catches, passes and undercuts between adjacent cars."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lapcast
from lapcast.common.paths import MODEL_DIRECTORY
from lapcast.common.storage import read_bundle
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.tactics.battles import forecast_pairs, list_battles, load_weights
from lapcast.tactics.next_stops import predict_next_stop_cdf
from lapcast.tactics.pairs import Pairs
from lapcast.training.fit_battles import build_outcomes
from tests.forecasting.test_situations import increase_lead
from tests.race.invented import LAP_COUNT, START_SECONDS, build_race_with_stop

pytestmark = pytest.mark.filterwarnings("ignore::lapcast.DataNote")
VERSION_1_DIRECTORY = Path(__file__).with_name("version_1")  # as commit bb12720 wrote it


def build_closing_race(seconds, lead=6):
    """Build a race in which AAA gains `lead` seconds on lap 1, and loses `seconds` a lap from 4."""
    sector_losses = {("AAA", lap, 1): seconds for lap in range(4, LAP_COUNT + 1)}
    return increase_lead(build_race_with_stop(car=-1, sector_losses=sector_losses), lead)


def get_lead_battle(race, lap):
    return lapcast.battles(race, lap).set_index("driver").reindex(["BBB"]).iloc[0]


def test_faster_chaser_has_larger_gain_and_pass_probability():
    slower, faster = (
        get_lead_battle(build_closing_race(seconds, lead=8 * seconds), 9) for seconds in (0.6, 1.2)
    )
    assert 0.2 < slower["gain"] < faster["gain"] <= 1.2
    assert 11 <= faster["catch_lap"] <= 14  # it is lap 12
    assert faster["p_pass"] > slower["p_pass"]
    assert f"within a second on lap {faster['catch_lap']:.0f}," in faster["sentence"]


def test_constant_gap_is_not_listed():
    assert pd.isna(get_lead_battle(build_closing_race(0), 7)["gap"])


def test_pass_probability_is_lower_at_monaco():
    bahrain, monaco = (
        replace(build_closing_race(1), circuit_id=name) for name in ("bahrain", "monaco")
    )
    assert get_lead_battle(monaco, 9)["p_pass"] < get_lead_battle(bahrain, 9)["p_pass"] - 0.1


def test_no_battles_on_grid_under_safety_car_or_after_finish():
    flags = pd.DataFrame({"time": [0, START_SECONDS + 600], "status": [1, 4]})
    assert lapcast.battles(replace(build_closing_race(1), flags=flags), 8).empty
    assert lapcast.battles(build_closing_race(1), 0).empty
    assert lapcast.battles(build_closing_race(1)).empty


def test_outcomes_distinguish_pass_from_position_gained_by_pit_stop():
    def get_lap_3_outcome(race):
        pairs = Pairs(Forecaster(Library()).forecast_laps(race))
        return build_outcomes(pairs)[
            (pairs.get_rival_values("lap") == 3) & (pairs.get_rival_values("position") == 1)
        ].iloc[0]

    caught = get_lap_3_outcome(build_closing_race(1))  # 7 s behind at the latest split
    assert caught[["gain", "catch", "passed"]].tolist() == pytest.approx([1, 6, 1])
    assert get_lap_3_outcome(build_race_with_stop(car=0))["passed"] == 0


def test_undercut_probability_rises_with_the_age_of_the_rivals_tyres():
    race, forecaster = build_race_with_stop(car=-1), Forecaster(Library())
    weights = load_weights(MODEL_DIRECTORY, 2024)
    new, worn = (
        forecast_pairs(Pairs(forecaster.forecast_lap(aged, 9)), weights)["p_undercut"]
        for aged in (race, replace(race, laps=race.laps.assign(tyre_life=race.laps["lap"] + 20)))
    )
    assert len(new)
    assert (worn > new).all()


def test_version_1_weights_keep_their_gain_and_use_the_shipped_probabilities():
    stored_gain = read_bundle(VERSION_1_DIRECTORY / "battles.zip", "")[1]["gain"].set_index("year")
    old, shipped = (load_weights(each, 2024) for each in (VERSION_1_DIRECTORY, MODEL_DIRECTORY))
    assert np.array_equal(old["gain"], stored_gain.loc[2024])
    pairs = Pairs(Forecaster(Library()).forecast_laps(build_closing_race(1)))
    for column in ("p_pass", "p_undercut"):
        expected = forecast_pairs(pairs, shipped)[column]
        assert forecast_pairs(pairs, old)[column] == pytest.approx(expected, abs=0.1)


def list_last_lap_battles(forecaster, race, table):
    next_stop_cdf = predict_next_stop_cdf(forecaster, race, table.tail(len(race.entries)))
    return list_battles(race, table, next_stop_cdf, MODEL_DIRECTORY)


def test_battles_do_not_depend_on_later_laps(load_real_race, forecaster):
    race = load_real_race("2023-15")
    table, truncated = forecaster.forecast_laps(race), race.truncate_at(race.get_lap_timestamp(50))
    known = forecaster.forecast_timestamps(truncated, race.get_lap_timestamps()[:51].to_numpy())
    expected = list_last_lap_battles(forecaster, truncated, known)
    pd.testing.assert_frame_equal(
        list_last_lap_battles(forecaster, race, table[table["lap"] <= 50]), expected
    )
    assert expected.loc[0, ["driver", "rival"]].tolist() == ["RUS", "LEC"]


def test_undercut_is_listed_only_near_a_stop_that_the_tyre_rule_allows(
    load_real_race, get_real_forecasts, forecaster
):
    def list_real_battles(name, lap):
        table = get_real_forecasts(name).loc[:lap].reset_index()
        return list_last_lap_battles(forecaster, load_real_race(name), table)

    assert "HAM is open to an undercut" in " ".join(list_real_battles("2021-7", 16)["sentence"])
    assert list_real_battles("2021-7", 48)["p_undercut"].isna().all()
    assert list_real_battles("2025-23", 27).query("position > 3")["p_undercut"].isna().all()


def test_battles_are_ranked_by_the_points_at_stake(load_real_race, get_real_forecasts, forecaster):
    table = get_real_forecasts("2023-15").loc[:59].reset_index()
    battles = list_last_lap_battles(forecaster, load_real_race("2023-15"), table)
    stakes = battles.set_index("position")["points_at_stake"]
    assert 5 < stakes[1] <= 25 - 18
    assert stakes[stakes.index > 11].max() < 0.5
    assert (battles["points_at_stake"] * battles["p_pass"]).is_monotonic_decreasing
