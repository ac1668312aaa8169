"""Each cause is attributed to its own reason, and the attributions are Shapley values."""

from dataclasses import replace
from types import NoneType

import numpy as np
import pytest

from lapcast.events import records
from lapcast.events.log import build_event_log
from lapcast.explanation.details import list_bars
from lapcast.explanation.players import Assignment, Player
from lapcast.explanation.reasons import Reason
from lapcast.explanation.shapley import CoalitionGame, attribute_step
from lapcast.forecasting.targets import TARGETS, compute_position_values
from lapcast.race.control.flags import Flag
from lapcast.simulation.demo import build_demo_race
from tests.explanation.invented import (
    add_flag,
    add_leader_retirement,
    build_narrator,
    build_sprint,
    get_timestamp,
)
from tests.race.invented import (
    DRIVERS,
    IN_LAP,
    LAP_COUNT,
    build_race_with_stop,
)

PENALTY_MESSAGE = "FIA STEWARDS: 10 SECOND TIME PENALTY FOR CAR 1 (AAA) - TRACK LIMITS"


def build_sprint_with_large_lead():
    return build_sprint(sector_losses={(driver, 2, 1): 25 for driver in DRIVERS[1:]})


def add_tyre_age(race):
    laps = race.laps
    is_aged = (laps["driver"] == "AAA") & (laps["lap"] > 10)
    return replace(race, laps=laps.assign(tyre_life=laps["tyre_life"] + 25 * is_aged))


CAUSES = {  # the race without the cause, the race with it, and the type of its record
    Reason.RETIREMENTS: lambda: (
        build_sprint(),
        add_leader_retirement(build_sprint()),
        records.Retirement,
    ),
    Reason.PENALTIES: lambda: (
        build_sprint(),
        build_sprint(messages=[(get_timestamp(10.5), PENALTY_MESSAGE)]),
        records.Penalty,
    ),
    Reason.TROUBLE: lambda: (
        build_sprint(),
        build_sprint(sector_losses={("AAA", 11, 1): 9}),
        records.TimeLoss,
    ),
    Reason.SAFETY_CAR: lambda: (
        build_sprint_with_large_lead(),
        add_flag(build_sprint_with_large_lead(), Flag.SAFETY_CAR, 10.5, 12.5),
        records.SafetyCar,
    ),
    Reason.PASSES: lambda: (
        build_sprint(),
        build_sprint(sector_losses={("AAA", 11, 1): 3.5}),
        records.Overtake,
    ),
    Reason.PACE: lambda: (
        build_sprint(),
        build_sprint(sector_losses={("AAA", lap, 1): 0.8 for lap in (10, 11)}),
        NoneType,
    ),
    Reason.TYRES: lambda: (build_sprint(), add_tyre_age(build_sprint()), NoneType),
}


def compute_added_points(baseline, race_with_cause, driver, since, lap):
    """Return the forecast change with the cause, and each reason's points minus the baseline's."""
    before, after = (
        build_narrator(race).explain_change(driver, since, lap)
        for race in (baseline, race_with_cause)
    )
    return after, {
        reason: after.points_by_reason[reason] - before.points_by_reason[reason]
        for reason in Reason
    }


@pytest.mark.parametrize("reason", CAUSES, ids=lambda reason: reason.name)
def test_single_cause_is_attributed_to_its_reason(reason):
    baseline, race, record_type = CAUSES[reason]()
    change, points = compute_added_points(baseline, race, "AAA", 8, 11)
    assert min(points, key=points.get) == reason
    assert points[reason] < 0.5 * sum(min(value, 0) for value in points.values())
    largest = next(each for each in change.contributions if each.reason == reason)
    assert isinstance(largest.event, record_type)
    assert largest.event is None or largest.event in build_event_log(race)


def test_slow_stop_is_attributed_to_pit_stops_and_exceeds_routine_stop():
    routine, slow = build_race_with_stop(0), build_race_with_stop(0, delay=7)
    change, points = compute_added_points(routine, slow, "AAA", IN_LAP - 2, IN_LAP + 1)
    assert min(points, key=points.get) == Reason.PIT_STOPS
    assert (change.cited_contributions[0].event.driver, change.total_points < 0) == ("AAA", True)
    routine_points = (
        build_narrator(routine).explain_change("AAA", IN_LAP - 2, IN_LAP + 1).points_by_reason
    )
    assert sum(map(abs, routine_points.values())) < abs(points[Reason.PIT_STOPS])


def test_rival_penalty_is_attributed_to_that_rival():
    change = build_narrator(CAUSES[Reason.PENALTIES]()[1]).explain_change("BBB", 9, 10)
    bar = next(bar for bar in list_bars(change) if bar.title == Reason.PENALTIES.title)
    assert bar.details[0].label == "Against AAA"
    assert bar.details[0].points == pytest.approx(
        change.points_by_reason[Reason.PENALTIES], rel=0.1
    )


def test_first_lap_loss_is_attributed_to_start_and_steady_running_to_gradual_reasons():
    points = (
        build_narrator(build_sprint(sector_losses={("AAA", 1, 1): 7}))
        .explain_change("AAA", 0, 1)
        .points_by_reason
    )
    assert min(points, key=points.get) == Reason.START
    points = build_narrator(build_sprint()).explain_change("FFF", 10, LAP_COUNT).points_by_reason
    assert max(points, key=lambda reason: abs(points[reason])) in (Reason.LAPS_RUN, Reason.PACE)


@pytest.mark.parametrize("target", TARGETS)
def test_contributions_add_up_and_little_is_outside_the_game(target):
    narrator = build_narrator(build_demo_race())
    for driver in narrator.drivers:
        change = narrator.explain_change(driver, 25, 40, target)
        expected = (change.last_lap[target] - change.first_lap[target])[change.car]
        assert sum(each.value for each in change.contributions) == pytest.approx(expected)
        against_no_rival = sum(each.values_by_rival[change.car] for each in change.contributions)
        assert abs(against_no_rival) < 0.02


def test_attributions_equal_shap_exact_explainer():
    import shap

    race = CAUSES[Reason.PENALTIES]()[1]
    step = build_narrator(race).steps[9]
    assignment = Assignment((Player.PACE,) * len(DRIVERS), has_field_event=False)
    game = CoalitionGame(step, assignment)
    position_values = compute_position_values("expected_points", race.key, len(DRIVERS))

    def compute_points(coalitions):
        return game.compute_probabilities(coalitions) @ position_values

    assert len(game.players) >= 4
    empty_coalition, grand_coalition = (
        np.zeros((1, len(game.players))),
        np.ones((1, len(game.players))),
    )
    expected = shap.explainers.Exact(compute_points, empty_coalition)(grand_coalition)
    points = attribute_step(step, assignment).position_probabilities @ position_values
    assert points[game.players] == pytest.approx(expected.values[0], abs=1e-3)
    # The empty and grand coalitions reproduce the two published forecasts.
    end_points = compute_points(np.vstack([empty_coalition, grand_coalition]))
    assert end_points == pytest.approx(np.array([lap["expected_points"] for lap in step]), abs=1e-3)
