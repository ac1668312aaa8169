"""What the plans infer from the teams' own choices."""

import numpy as np
import pytest

from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.plan_forecast import PlanForecast
from lapcast.forecasting.strategy.plans import predict_plans
from lapcast.library import Library
from lapcast.race.pits.last_stop import describe_last_stop
from lapcast.race.state import RaceState
from lapcast.simulation.demo import build_demo_race
from tests.race.invented import IN_LAP, build_race_with_stop


@pytest.fixture
def predict_edited_plans():
    """Predict the plans late in the demo, with features changed for `(first, second)` place."""
    race, forecaster = build_demo_race(), Forecaster(Library())
    state = RaceState(race, np.array([race.get_lap_timestamp(race.distance - 14)]))
    rows, leaders = PlanForecast(forecaster, state).rows, state.position[0].argsort()[:2]

    def predict(**changes):
        arrays = {name: rows.arrays[name].copy() for name in changes}
        for name, values in changes.items():
            arrays[name][0, leaders] = values
        model = forecaster.get_model(race.key)
        plans = predict_plans(rows.replace(**arrays), model.strategy, model.parameters)
        return plans.map_arrays(lambda values: values[0, leaders])

    return predict


def test_a_stop_by_choice_is_covered_and_credited_but_one_for_damage_is_not(predict_edited_plans):
    extra_stop = {
        "stops": (3, 1),
        "in_pit": (1, 0),
        "can_cover": (0, 1),
        "optional_stop": (1, 0),
        "removed_tyre_laps": (10, 0),
        "stop_loss_ratio": (1, 1),
        "stint_laps": (0, 15),
    }
    chosen, damaged = (predict_edited_plans(**extra_stop, chosen_stop=(p, 0)) for p in (1, 0))
    under_flag = predict_edited_plans(**extra_stop, chosen_stop=(1, 0), neutral_laps=(0.5, 0.5))
    assert 0.05 < chosen.stops_to_come[1] - damaged.stops_to_come[1] < 0.2
    assert under_flag.stops_to_come[1] > damaged.stops_to_come[1] + 0.3
    assert chosen.team_evidence[0] < -3
    assert damaged.team_evidence[0] == 0


def test_a_change_of_tyre_type_by_the_field_is_a_stop_to_come(predict_edited_plans):
    by_field, by_gambler = predict_edited_plans(
        switch_share=(0.4, 0.05), stint_laps=(20, 20), tyre_laps=(5, 5), tyre_laps_at_flag=(19, 19)
    ).first_stop
    assert by_field > 0.95
    assert by_gambler < 0.6


def test_cancelling_a_planned_stop_saves_no_time(predict_edited_plans):
    worn = {"tyre_laps": (40, 40), "stint_laps": (40, 40), "tyre_laps_at_flag": (54, 54)}
    worn |= {"chosen_stop": (0, 0), "can_cover": (0, 0)}
    free, ordered = (predict_edited_plans(**worn, stay_out_laps=(laps, 0)) for laps in (0, 14))
    assert ordered.stops_to_come[0] == 0 < free.stops_to_come[0]
    free_seconds, ordered_seconds = (
        plans.team_evidence[0] + plans.stops_to_come[0] * plans.first_stop_cost[0]
        for plans in (free, ordered)
    )
    assert ordered_seconds >= free_seconds - 0.5


@pytest.mark.parametrize(("seconds_lost", "expected"), [(0, 1), (8, 0)])
def test_a_stop_after_lost_time_is_damage(seconds_lost, expected):
    race = build_race_with_stop(0, sector_losses={("AAA", IN_LAP, 1): seconds_lost})
    state = RaceState(race, np.array([race.get_lap_timestamp(IN_LAP + 2)]))
    assert describe_last_stop(state).by_choice[0].tolist() == [expected, 0, 0, 0, 0, 0]


def test_a_chosen_second_stop_keeps_a_fair_probability_of_the_win(get_real_forecasts):
    p_win = get_real_forecasts("2021-7").xs("VER", level="driver")["p_win"]
    assert p_win.loc[31:35].min() > 0.25


def test_staying_out_on_intermediates_as_the_field_changes_is_no_lead(get_real_forecasts):
    p_win = get_real_forecasts("2024-9").xs("NOR", level="driver")["p_win"]
    assert np.ptp(p_win.loc[43:48]) < 0.3
