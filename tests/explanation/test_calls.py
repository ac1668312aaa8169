from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lapcast.evaluation.call_scores import label_calls, score_calls
from lapcast.explanation.alternatives import list_options
from lapcast.explanation.calls import evaluate_calls
from lapcast.explanation.decisions import list_decisions
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.what_if.events import WhatIf
from lapcast.forecasting.what_if.outcomes import WhatIfs
from lapcast.library import Library
from lapcast.race.control.flags import Flag
from lapcast.race.state import RaceState
from tests.explanation.invented import add_flag, get_timestamp
from tests.race.invented import DRIVERS, IN_LAP, LAP_COUNT, build_race_with_stop, get_stop_times

COLLISION_MESSAGE = "INCIDENT INVOLVING CARS 2 (BBB) AND 3 (CCC) NOTED - CAUSING A COLLISION"


def list_invented_decisions(race, front_runners=DRIVERS):
    index = pd.MultiIndex.from_product([range(LAP_COUNT), DRIVERS], names=["lap", "driver"])
    table = index.to_frame(index=False)
    return list_decisions(race, table.assign(p_podium=table["driver"].isin(front_runners) * 0.5))


def list_option_names(race, decisions, forecaster):
    state = RaceState(race, np.array([decision.time for decision in decisions]))
    return {
        (decision.lap, decision.driver): [option.name for option in options]
        for decision, options in list_options(decisions, state, forecaster).items()
    }


def evaluate_race_calls(race, forecaster):
    return evaluate_calls(race, forecaster.forecast_laps(race, explain=False), forecaster)


def test_stop_is_a_decision_before_the_pit_entry_and_is_listed_after_the_out_lap():
    race = build_race_with_stop()
    entry_time, _, out_lap_end = get_stop_times(race)
    [decision] = list_invented_decisions(race)
    assert (decision.lap, decision.driver, decision.tyre) == (IN_LAP, "BBB", "HARD")
    assert entry_time - 10 < decision.time < entry_time
    assert list_invented_decisions(race.truncate_at(out_lap_end)) == [decision]
    assert not list_invented_decisions(race.truncate_at(out_lap_end - 1))
    assert not list_invented_decisions(race, front_runners=["AAA"])


@pytest.mark.parametrize(
    "damage",
    [
        {"sector_losses": {("BBB", IN_LAP, 1): 8}},
        {"messages": [(get_timestamp(IN_LAP - 0.5), COLLISION_MESSAGE)]},
    ],
    ids=["lost time", "contact"],
)
def test_stop_for_damage_is_no_decision(damage):
    assert not list_invented_decisions(build_race_with_stop(**damage))


def test_only_the_first_pit_entry_under_a_safety_car_is_a_decision_to_stay_out():
    race = add_flag(build_race_with_stop(car=-1), Flag.SAFETY_CAR, 9.5, 12.5)
    decisions = list_invented_decisions(race)
    assert [(each.lap, each.driver, each.stopped) for each in decisions] == [
        (10, driver, False) for driver in DRIVERS
    ]


def test_no_call_is_judged_in_the_wet():
    forecaster = Forecaster(Library())
    dry, wet = build_race_with_stop(), build_race_with_stop(wet_tyre_drivers=["FFF"])
    assert list_option_names(dry, list_invented_decisions(dry), forecaster)
    assert not list_option_names(wet, list_invented_decisions(wet), forecaster)


def test_race_with_no_decision_has_no_calls():
    assert evaluate_race_calls(build_race_with_stop(car=-1), Forecaster(Library())) == []


def test_no_decision_is_listed_while_the_pit_entry_is_closed(load_real_race, forecaster):
    race = load_real_race("2020-8")
    decisions = list_decisions(race, forecaster.forecast_laps(race, explain=False))
    laps = {decision.lap for decision in decisions}
    assert laps
    assert not laps & {20, 21}


def test_alternatives_are_legal_and_plausible(load_real_race, forecaster):
    race = load_real_race("2022-13")
    decisions = list_decisions(race, forecaster.forecast_laps(race, explain=False))
    names = list_option_names(race, decisions, forecaster)
    assert (2, "VER") in {(decision.lap, decision.driver) for decision in decisions}
    assert (2, "VER") not in names  # no team stops under a VSC on lap 2
    assert names[39, "LEC"][0] == "stopping for hards"
    assert "staying out to the flag" not in names[39, "LEC"]  # he had used only mediums
    assert "staying out to the flag" in names[54, "LEC"]


def test_call_equals_the_difference_between_two_what_ifs(load_real_race, forecaster):
    race = load_real_race("2022-13")
    table = forecaster.forecast_laps(race, explain=False)
    call = evaluate_calls(race, table, forecaster)[-1]
    assert (call.driver, call.alternative) == ("LEC", "staying out to the flag")
    decision = next(each for each in list_decisions(race, table) if each[:2] == (call.lap, "LEC"))
    what_ifs = WhatIfs(forecaster, race, decision.time)
    before, stop, stay_out = (
        what_ifs.apply_events(*events).set_index("driver").loc["LEC", "expected_points"]
        for events in ([], [WhatIf("stop", "LEC", "soft")], [WhatIf("stay out", "LEC", laps=70)])
    )
    assert call.expected_points_before == pytest.approx(before, abs=0.01)
    assert call.points == pytest.approx(stop - stay_out, abs=0.05)


def test_stop_under_a_safety_car_is_right_when_rivals_have_paid_in_full(load_real_race, forecaster):
    calls = evaluate_race_calls(load_real_race("2024-6"), forecaster)
    [call] = [each for each in calls if (each.driver, each.lap) == ("NOR", 29)]
    assert call.verdict == "right"
    assert call.sentence.startswith("NOR stops for hards under the safety car. That gains")


def test_slow_stop_is_reported_and_does_not_change_the_verdict(load_real_race, forecaster):
    race = load_real_race("2024-6")
    is_out_lap = (race.laps["driver"] == "NOR") & (race.laps["lap"] == 30)
    slow_laps = race.laps.assign(pit_out=race.laps["pit_out"] + 6 * is_out_lap)
    usual, slow = (
        next(call for call in evaluate_race_calls(each, forecaster) if call.driver == "NOR")
        for each in (race, replace(race, laps=slow_laps))
    )
    assert usual.slow_stop_seconds == 0
    assert slow.slow_stop_seconds == pytest.approx(6, abs=2)
    assert slow.sentence.startswith(f"{usual.sentence} Separately, the stop is")
    assert (slow.verdict, slow.points) == (usual.verdict, pytest.approx(usual.points))


@pytest.mark.parametrize("name", ["2022-13", "2023-15", "2024-6"])
def test_later_laps_do_not_change_a_call(name, load_real_race, forecaster):
    race = load_real_race(name)
    table = forecaster.forecast_laps(race, explain=False)
    final_calls = {
        (call.lap, call.driver): call for call in evaluate_calls(race, table, forecaster)
    }
    assert final_calls
    for lap in {call.lap + 1 for call in final_calls.values()}:
        race_so_far = race.truncate_at(race.get_lap_timestamp(lap))
        calls = evaluate_calls(race_so_far, table[table["lap"] <= lap], forecaster)
        assert len(calls) >= sum(call.lap < lap for call in final_calls.values())
        for call in calls:
            assert call == pytest.approx(final_calls[call.lap, call.driver], abs=1e-3)


def test_calls_are_labelled_with_the_official_points(load_real_race, forecaster):
    calls = label_calls(load_real_race("2022-13"), forecaster)
    assert set(calls.loc[calls["driver"] == "LEC", "final_points"]) == {8}


def test_scores_are_mean_residuals_by_period_and_verdict():
    calls = pd.DataFrame(
        [
            ("2021-1", 2021, "right", 20, 25),
            ("2021-2", 2021, "right", 17, 18),
            ("2021-2", 2021, "wrong", 14, 10),
            ("2025-1", 2025, "right", 10, 8),
            ("2025-1", 2025, "wrong", 12, 15),
        ],
        columns=["race", "year", "verdict", "expected_points_before", "final_points"],
    )
    scores = score_calls(calls)
    assert scores["Calls"].tolist() == [2, 1, 3, 1, 1, 2]
    assert scores["Mean"].tolist() == [3, -4, 7, -2, 3, -5]
    assert scores["95%"].iloc[0] == "1.00 to 5.00"
