"""The end of a race, its classification and its points."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lapcast.championship.current_race import build_forecast_outcome
from lapcast.explanation.narrator import Narrator
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.race.control.flags import Flag
from lapcast.race.race import Race, RaceKey
from lapcast.race.state import RaceState

DRIVERS = [letter * 3 for letter in "ABCDEFGHIJKL"]
FULL_POINTS = [25, 18, 15, 12, 10, 8, 6, 4, 2, 1]


@pytest.fixture(scope="module")
def empty_forecaster(tmp_path_factory):
    """A forecaster with an empty library, so that synthetic races need no real data."""
    return Forecaster(Library(tmp_path_factory.mktemp("empty")))


def build_ordered_race(
    lap_count, key=(2025, 3), distance=40, lap_time=90.0, spacing=2.0, **changes
):
    """Build a race of twelve cars that finish in grid order, `spacing` seconds apart."""
    rows = pd.DataFrame(
        {"driver": driver, "lap": lap, "time": lap * (lap_time + car * spacing / lap_count)}
        for car, driver in enumerate(DRIVERS)
        for lap in range(1, lap_count + 1)
    )
    entries = pd.DataFrame({"driver": DRIVERS, "grid": range(1, 13)})
    entries = entries.assign(driver_id=DRIVERS, team_id=DRIVERS, name=DRIVERS)
    rows = rows.assign(track_status="1", lap_time=lap_time)
    race = Race(RaceKey(*key), "A Grand Prix", "suzuka", distance, 0.0, "file", entries, rows)
    return replace(race, **changes)


def set_message(race, time, text):
    return replace(race, messages=pd.DataFrame({"time": [time], "text": [text]}))


def drop_laps(race, driver, after):
    laps = race.laps
    return replace(race, laps=laps[(laps["driver"] != driver) | (laps["lap"] <= after)])


def build_finished_race(lap_count, key):
    return set_message(build_ordered_race(lap_count, key), 90 * lap_count, "CHEQUERED FLAG")


def build_abandoned_race(classified_lap, key, status=1):
    """Build a race that is suspended two laps after `classified_lap`, and not resumed."""
    race = build_ordered_race(classified_lap + 2, key)
    red_flag_time = 90 * (classified_lap + 1.5)
    flags = pd.DataFrame({"time": [0, red_flag_time], "status": [status, Flag.RED]})
    return set_message(replace(race, flags=flags), red_flag_time + 2000, "RACE WILL NOT RESUME")


def forecast_last_lap(forecaster, race):
    return forecaster.forecast_lap(race, race.get_lap_timestamps().index[-1]).set_index("driver")


@pytest.mark.parametrize(
    ("race", "expected_points"),
    [
        pytest.param(
            build_abandoned_race(29, (2019, 3)), np.divide(FULL_POINTS, 2), id="half points"
        ),
        pytest.param(
            build_abandoned_race(30, (2019, 3)), FULL_POINTS, id="three quarters pay in full"
        ),
        pytest.param(build_abandoned_race(9, (2022, 3)), [6, 4, 3, 2, 1], id="under a quarter"),
        pytest.param(
            build_abandoned_race(10, (2024, 3)), [13, 10, 8, 6, 5, 4, 3, 2, 1], id="a quarter"
        ),
        pytest.param(
            build_finished_race(20, (2023, 3)), [19, 14, 12, 10, 8, 6, 4, 3, 2, 1], id="half"
        ),
        pytest.param(build_finished_race(20, (2022, 3)), FULL_POINTS, id="out of time in 2022"),
        pytest.param(build_abandoned_race(9, (2024, 3), Flag.SAFETY_CAR), [], id="no green laps"),
        pytest.param(build_abandoned_race(19, (2024, 5, True)), [], id="under half a sprint"),
        pytest.param(
            build_abandoned_race(20, (2024, 5, True)), range(8, 0, -1), id="half a sprint"
        ),
        pytest.param(
            build_finished_race(40, (2014, 19)), np.multiply(FULL_POINTS, 2), id="double points"
        ),
    ],
)
def test_points_follow_the_rules_of_the_season(empty_forecaster, race, expected_points):
    expected_points = [*expected_points, *[0] * (len(DRIVERS) - len(expected_points))]
    table = forecast_last_lap(empty_forecaster, race)
    assert table["expected_points"].tolist() == expected_points
    assert table.filter(regex="^shap_").sum(axis=1).tolist() == pytest.approx(
        expected_points, abs=1e-6
    )
    assert table.loc["AAA", ["p_win", "p_podium"]].tolist() == [1, 1]
    if race.key.year < 2019:  # later, the fastest lap may add a point
        assert build_forecast_outcome(race, table.reset_index()).points.tolist() == expected_points


@pytest.mark.parametrize("name", ["2021-12", "2022-18"])
def test_real_shortened_races_award_the_official_points(forecaster, load_real_race, history, name):
    race = load_real_race(name)
    official = history.get_result(race.key).set_index("driver")["points"].to_dict()
    table = forecast_last_lap(forecaster, race)
    assert table["expected_points"].to_dict() == official
    awarded_points = build_forecast_outcome(race, table.reset_index()).points
    assert sorted(awarded_points[awarded_points > 0]) == sorted(filter(None, official.values()))


def test_an_abandoned_race_is_classified_two_laps_earlier(empty_forecaster):
    race = drop_laps(build_abandoned_race(30, (2025, 3)), "AAA", after=30)
    assert forecast_last_lap(empty_forecaster, race).loc["AAA", "expected_points"] == 25


def test_a_car_that_retires_on_the_last_lap_is_classified_ahead_of_lapped_cars(empty_forecaster):
    race = build_ordered_race(40, spacing=20.0)  # five cars finish on the lead lap
    laps = race.laps
    is_before_finish = laps["time"].ge(3600).groupby(laps["driver"]).cumsum() <= 1
    race = drop_laps(replace(race, laps=laps[is_before_finish]), "BBB", after=39)
    table = forecast_last_lap(empty_forecaster, race)
    assert table.loc["BBB", ["state", "expected_points", "p5"]].tolist() == ["out", 10, 1]
    assert build_forecast_outcome(race, table.reset_index()).positions[1] == 5
    sentence = (
        Narrator(race, empty_forecaster.forecast_laps(race)).explain_change("BBB", 38, 40).sentence
    )
    assert "far enough to be classified" in sentence


@pytest.mark.parametrize(("laps", "points"), [(36, 1), (35, 0)])
def test_a_retired_car_needs_nine_tenths_of_the_winners_laps(empty_forecaster, laps, points):
    race = drop_laps(drop_laps(build_ordered_race(40), "AAA", 5), "BBB", 6)
    race = drop_laps(race, "CCC", laps)
    for lap in (39, 40):
        table = empty_forecaster.forecast_lap(race, lap).set_index("driver")
        assert table.loc["CCC", "expected_points"] == points


@pytest.mark.parametrize(("key", "laps"), [((2025, 2, True), 19), ((2025, 2), 30)])
def test_a_sprint_is_limited_to_one_hour(key, laps):
    race = build_ordered_race(10, key, distance=30, lap_time=201.0)
    assert RaceState(race, [race.get_lap_timestamp(10)]).distance.item() == laps


def test_stoppages_extend_a_sprint_by_half_an_hour_at_most():
    race = build_ordered_race(10, (2025, 2, True), distance=30)
    delayed = race.laps["time"] + 4000 * (race.laps["lap"] > 5)
    race = replace(race, laps=race.laps.assign(time=delayed))
    assert RaceState(race, [race.get_lap_timestamp(10)]).distance.item() == 17  # 500 s are left


def test_a_distance_assumed_for_an_unknown_circuit_never_ends_the_race(empty_forecaster):
    race = build_ordered_race(50, circuit_id="", announced=False)
    race = drop_laps(race, "AAA", after=42)
    table = empty_forecaster.forecast_laps(race, explain=False).set_index(["lap", "driver"])
    assert "finished" not in set(table["state"])
    assert table.loc[(50, "AAA"), ["state", "p_win"]].tolist() == ["out", 0]


def test_laps_beyond_a_known_circuits_distance_are_not_after_the_flag():
    race = build_ordered_race(50, announced=False)
    finished = RaceState(race, race.get_lap_timestamps()[[40, 41, 50]].to_numpy()).finished.any(1)
    assert finished.tolist() == [True, False, False]


def test_a_lap_lost_to_an_aborted_start_is_known_from_the_start(get_real_forecasts):
    assert set(get_real_forecasts("2024-11-sprint")["distance"]) == {23}


def test_the_last_timestamp_includes_a_penalty_issued_after_the_last_finisher(get_real_forecasts):
    last = get_real_forecasts("2025-9").loc[(66, "VER")]
    assert last[["position", "penalty", "expected_points"]].tolist() == [5, 10, 1]


def test_a_later_penalty_does_not_move_the_last_timestamp_of_an_unfinished_race():
    race = set_message(build_ordered_race(10), 3000, "5 SECOND TIME PENALTY FOR CAR 1 (AAA)")
    assert race.get_lap_timestamps().iloc[-1] == pytest.approx(922)


def test_a_black_flag_disqualifies_a_running_car(empty_forecaster):
    race = set_message(build_ordered_race(40), 38.5 * 90, "BLACK FLAG FOR CAR 1 (AAA)")
    table = empty_forecaster.forecast_laps(race)
    points = table[table["driver"] == "AAA"].set_index("lap")["expected_points"]
    assert points[37] > 20
    assert points[[38, 40]].tolist() == [0, 0]
    assert "black flag" in Narrator(race, table).explain_change("AAA", 37, 38).sentence
