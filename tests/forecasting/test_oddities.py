"""Edge cases from real races, each with its expected value."""

import re
from dataclasses import replace

import numpy as np
import pytest

from lapcast.explanation.narrator import Narrator
from lapcast.features.rows import FeatureRows
from lapcast.race.lap_chart import LapChart
from lapcast.race.race import RaceKey
from lapcast.training.samples import get_outcome, restrict_to_jolpica_data


def get_car_index(race, driver):
    return race.entries["driver"].tolist().index(driver)


def test_passes_through_the_pit_lane_behind_the_safety_car_are_not_stops(
    get_real_forecasts, load_real_race
):
    assert get_real_forecasts("2025-1").loc[(6, "NOR"), "stops"] == 0
    for race in (load_real_race("2025-1"), restrict_to_jolpica_data(load_real_race("2025-1"))):
        stops = LapChart(race).stints.stop_count
        assert stops[get_car_index(race, "NOR"), [6, 57]].tolist() == [0, 2]
        assert stops[get_car_index(race, "STR"), 6] == 0
        assert stops[get_car_index(race, "OCO"), 6] == 1  # OCO changed tyres on one pass


def test_distance_follows_the_feed_after_an_aborted_start(get_real_forecasts):
    last = get_real_forecasts("2025-1").loc[57]
    assert get_real_forecasts("2025-1").index.get_level_values("lap").max() == 57
    assert (last["distance"] == 57).all()
    assert last.loc["NOR", "state"] == "finished"


def test_neutralised_laps_are_inferred_from_pace_without_flags(load_real_race):
    race = restrict_to_jolpica_data(load_real_race("2025-1"))
    is_neutralised = LapChart(race).flags.neutralised[get_car_index(race, "RUS")]
    assert is_neutralised[3:7].all()
    assert is_neutralised[36:41].all()
    assert not is_neutralised[10:32].any()


@pytest.mark.parametrize(
    ("name", "required_stop_count"), [("2025-8", 2), ("2023-17", 3), ("2025-23", 2), ("2025-3", 1)]
)
def test_required_stops_follow_the_rule_for_that_race(
    get_real_forecasts, name, required_stop_count
):
    leader = get_real_forecasts(name).loc[1].iloc[0]
    assert leader[FeatureRows.stops_owed] == required_stop_count


def test_cars_that_crash_on_lap_one_are_out_and_never_scored(
    get_real_forecasts, forecaster, load_real_race
):
    crashed = get_real_forecasts("2024-4").loc[3].loc[["RIC", "ALB"]]
    assert crashed["state"].tolist() == ["out", "out"]
    assert crashed["expected_points"].tolist() == [0, 0]
    crossings = forecaster.forecast_crossings(load_real_race("2024-4"))
    assert not crossings["driver"].isin(["RIC", "ALB"]).any()


def test_tyres_changed_after_the_formation_lap_are_no_stop(get_real_forecasts):
    lap = get_real_forecasts("2025-12").loc[1]
    assert lap.loc["COL", "state"] == "not started"
    assert lap.loc["RUS", "stops"] == 0
    running = lap[lap[FeatureRows.running] == 1]
    assert running["position"].tolist() == list(range(1, len(running) + 1))


def test_a_penalty_counts_once_and_ends_with_the_stop(get_real_forecasts):
    penalty = get_real_forecasts("2025-12").xs("PIA", level="driver")["penalty"]
    assert penalty[[22, 26, 42, 45, 52]].tolist() == [0, 10, 10, 0, 0]


def test_a_leader_with_a_pending_time_penalty_is_not_the_favourite(get_real_forecasts):
    table = get_real_forecasts("2019-7")
    assert table.loc[(50, "VET"), "p_win"] > table.loc[(57, "VET"), "p_win"] + 0.2
    assert {table.loc[lap, "p_win"].idxmax() for lap in range(57, 71)} == {"HAM"}
    assert table.loc[(70, "VET"), "position"] == 1


def test_a_red_flag_lap_is_excluded_from_pace_and_meets_the_tyre_rule(
    get_real_forecasts, load_real_race
):
    race, table = load_real_race("2024-8"), get_real_forecasts("2024-8")
    assert not LapChart(race).pace.clean[:, :4].any()
    finishers = table.loc[78].index[table.loc[78, "state"] == "finished"]
    assert (table.loc[1:5].swaplevel().loc[finishers, FeatureRows.running] == 1).all()
    assert table.loc[(1, "LEC"), FeatureRows.pit_loss_to_come] == 0
    assert table.loc[(5, "LEC"), FeatureRows.stops_owed] == 0


def test_a_green_restart_lap_is_excluded_from_pace(load_real_race):
    race = load_real_race("2023-19")
    is_clean = LapChart(race).pace.clean[get_car_index(race, "VER")]
    assert is_clean[[35, 36, 38]].tolist() == [False, False, True]


def test_unknown_tyres_stay_unknown_and_the_stop_counts(get_real_forecasts):
    norris = get_real_forecasts("2025-6").xs("NOR", level="driver")
    assert norris.loc[[10, 26, 35], "tyre_age"].isna().all()
    assert norris.loc[[10, 30], "compound"].isna().all()
    assert norris.loc[[28, 31], "stops"].tolist() == [0, 1]


def test_non_starters_get_no_points_and_the_total_is_preserved(get_real_forecasts):
    lap = get_real_forecasts("2026-2").loc[1]
    non_starters = lap[lap["state"] == "not started"]
    assert set(non_starters.index) == {"PIA", "NOR", "BOR", "ALB"}
    assert non_starters["expected_points"].sum() == 0
    assert lap["expected_points"].sum() == pytest.approx(101)


def test_the_forecast_is_constant_once_every_car_has_finished(load_real_race, forecaster):
    race = load_real_race("2026-1")
    end = race.laps["time"].max()
    earlier, later = (
        forecaster.forecast_timestamps(race, [time])["expected_points"]
        for time in (end + 60, end + 600)
    )
    assert later.to_numpy() == pytest.approx(earlier.to_numpy(), abs=0.01)


def test_a_car_classed_as_out_can_resume_running(get_real_forecasts):
    running = get_real_forecasts("2026-1").xs("STR", level="driver")[FeatureRows.running]
    assert np.diff(running).tolist().count(1) == 1


def test_a_disqualification_is_in_the_labels_and_not_in_the_replay(
    get_real_forecasts, load_real_race, history
):
    race = load_real_race("2024-14")
    assert get_outcome(race, history)["paid_position"][get_car_index(race, "RUS")] > 20
    assert get_real_forecasts("2024-14").loc[(44, "RUS"), "expected_points"] > 23


def test_a_retired_leader_drops_to_zero_points_and_the_others_rise_immediately(get_real_forecasts):
    table = get_real_forecasts("2021-6")
    assert table.loc[(45, "VER"), "expected_points"] > 22
    assert table.loc[(46, "VER"), ["expected_points", "p_retire"]].tolist() == [0, 1]
    assert table.loc[(46, "PER"), "p_win"] > table.loc[(45, "PER"), "p_win"] + 0.4


@pytest.mark.parametrize(
    ("name", "lap", "actual_distance"), [("2022-18", 20, 28), ("2022-7", 50, 64)]
)
def test_the_distance_accounts_for_the_time_limit(get_real_forecasts, name, lap, actual_distance):
    assert get_real_forecasts(name).loc[lap, "distance"].iloc[0] == pytest.approx(
        actual_distance, abs=1
    )


@pytest.mark.parametrize(("name", "total_points"), [("2026-2-sprint", 36), ("2021-10-sprint", 6)])
def test_sprints_award_sprint_points(get_real_forecasts, name, total_points):
    points = get_real_forecasts(name).groupby("lap")["expected_points"].sum()
    assert points.to_numpy() == pytest.approx(total_points)


def test_a_race_with_unknown_drivers_teams_and_circuit_gets_a_forecast(load_real_race, forecaster):
    race = load_real_race("2026-3")
    unknown_entries = race.entries.assign(
        driver_id=race.entries["driver"], team_id="new" + race.entries["team_id"]
    )
    race = replace(race, key=RaceKey(2027, 1), circuit_id="somewhere", entries=unknown_entries)
    assert forecaster.forecast_lap(race, 20)["expected_points"].sum() == pytest.approx(101)


@pytest.mark.parametrize("name", ["2021-2", "2023-13", "2022-18", "2023-3", "2021-21"])
def test_a_suspension_is_never_reported_as_a_gap(get_real_forecasts, load_real_race, name):
    table = get_real_forecasts(name)
    on_lead_lap = table[table["laps_down"] == 0]
    assert table["gap"].min() == 0
    assert on_lead_lap[["gap", "interval"]].max().max() < 200
    assert table.loc[table[FeatureRows.red_flag] == 1, "gap"].isna().all()
    narrator = Narrator(load_real_race(name), table.reset_index())
    changes = (
        narrator.build_table(step.before.number, step.after.number) for step in narrator.steps
    )
    sentences = [sentence for change in changes for sentence in change["sentence"]]
    assert not [s for s in sentences if re.search(r"\d{3}(\.\d)? s\b|nan", s)]


def test_a_slow_queue_through_the_pit_lane_is_no_stop_and_keeps_the_compound(get_real_forecasts):
    leclerc = get_real_forecasts("2024-23").xs("LEC", level="driver").loc[36:40]
    assert leclerc["stops"].tolist() == [1] * 5
    assert leclerc["compound"].tolist() == ["HARD"] * 5


@pytest.mark.parametrize("name", ["2018-13", "2021-3", "2024-6-sprint"])
def test_early_pit_lane_passes_are_distinguished_from_stops_without_tyre_or_flag_data(
    load_real_race, name
):
    jolpica_chart, full_chart = (
        LapChart(restrict_to_jolpica_data(load_real_race(name))),
        LapChart(load_real_race(name)),
    )
    assert jolpica_chart.stops.passed_through.sum() >= 15
    assert jolpica_chart.stints.stop_count[:, 5].sum() - full_chart.stints.stop_count[
        :, 5
    ].sum() in range(3)


def test_a_stop_straight_after_a_rolling_start_is_over_within_lap_one(get_real_forecasts):
    piastri = get_real_forecasts("2023-12-sprint").xs("PIA", level="driver")
    assert piastri.loc[1, ["state", "stops", "compound"]].tolist() == ["running", 1, "INTERMEDIATE"]
    assert piastri.loc[11, "stops"] == 1


def test_all_cars_told_to_follow_the_safety_car_through_the_pit_lane_are_not_stopping(
    get_real_forecasts,
):
    lap = get_real_forecasts("2025-10").loc[68]
    assert (lap["state"] == "in pit").sum() > 10
    assert lap[FeatureRows.in_pit].sum() == 0


def test_a_drive_through_for_an_unserved_penalty_counts(load_real_race):
    race = load_real_race("2022-2")
    penalty_seconds = [
        p.seconds for p in LapChart(race).penalties if p.car == get_car_index(race, "ZHO")
    ]
    assert penalty_seconds == [5, 19]


def test_a_drive_through_is_no_stop_though_the_source_lists_new_tyres(load_real_race):
    race = load_real_race("2025-8")
    assert LapChart(race).stints.stop_count[get_car_index(race, "RUS"), [54, 76]].tolist() == [0, 2]


def test_retiring_in_the_pit_lane_is_no_stop(load_real_race):
    race = load_real_race("2022-8")
    assert LapChart(race).stints.stop_count[get_car_index(race, "LEC"), -1] == 1


def test_lap_0_shows_the_grid_slots_with_an_empty_one_left_empty(get_real_forecasts):
    assert get_real_forecasts("2022-14").loc[(0, "VER"), "position"] == 14
    assert "STR" not in get_real_forecasts("2025-9").loc[0].index
