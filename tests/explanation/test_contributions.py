"""Contributions cite the right records, on invented races."""

from dataclasses import replace

import pytest

from lapcast.events import records
from lapcast.explanation.reasons import Reason
from lapcast.explanation.setbacks import Delay
from lapcast.race.control.flags import Flag
from tests.explanation.invented import (
    add_flag,
    add_leader_retirement,
    build_narrator,
    build_sprint,
    get_timestamp,
)
from tests.race.invented import IN_LAP, build_race_with_stop


def find_contribution(change, record_type):
    return next(each for each in change.contributions if isinstance(each.event, record_type))


@pytest.mark.parametrize("flag", [Flag.SAFETY_CAR, Flag.VSC])
def test_stop_under_a_flag_is_a_bar_of_its_own(flag):
    narrator = build_narrator(add_flag(build_race_with_stop(car=1), flag, 4.5, 7.5))
    stop = find_contribution(narrator.explain_change("BBB", 3, 7), records.PitStop)
    assert (stop.reason, stop.event.driver, stop.event.flag) == (Reason.SAFETY_CAR, "BBB", flag)


def test_staying_out_names_the_rival_who_stopped():
    narrator = build_narrator(add_flag(build_race_with_stop(car=3), Flag.SAFETY_CAR, 4.5, 7.5))
    stay_out = find_contribution(narrator.explain_change("BBB", 3, 7), records.StayOut)
    assert (stay_out.event.driver, stay_out.rival) == ("BBB", "DDD")
    assert f"DDD stops for hard tyres on lap {IN_LAP}" in stay_out.clause


def test_red_flag_names_the_car_that_had_stopped_from_both_sides():
    narrator = build_narrator(add_flag(build_race_with_stop(car=0), Flag.RED, 12.5, 13.5))
    loser, gainer = (narrator.explain_change(driver, 11, 12) for driver in ("AAA", "BBB"))
    assert loser.total_points < 0 < gainer.total_points
    for change in (loser, gainer):
        assert isinstance(change.cited_contributions[0].event, records.RedFlag)
        assert f"AAA stopped on lap {IN_LAP}" in change.sentence


def test_first_lap_pass_precedes_the_safety_car():
    race = add_flag(build_sprint(sector_losses={("AAA", 1, 1): 3}), Flag.SAFETY_CAR, 0.5, 2.5)
    start = build_narrator(race).explain_change("BBB", 0, 1).cited_contributions[0].event
    assert (start.driver, start.position_before, start.position_after) == ("BBB", 2, 1)


@pytest.mark.parametrize("wet_stint", ["HARD", "SOFT"])
def test_switch_of_tyre_type_is_weather(wet_stint):
    race = build_race_with_stop(car=0)
    compounds = race.laps["compound"].replace(wet_stint, "INTERMEDIATE")
    narrator = build_narrator(replace(race, laps=race.laps.assign(compound=compounds)))
    stop = find_contribution(narrator.explain_change("AAA", 3, 7), records.PitStop)
    assert stop.reason == Reason.WEATHER
    assert f"{stop.rival} stays out" in stop.clause


def test_drive_through_is_cited_when_given():
    text = "FIA STEWARDS: DRIVE THROUGH PENALTY FOR CAR 1 (AAA) - FALSE START"
    narrator = build_narrator(build_race_with_stop(car=0, messages=[(get_timestamp(3.3), text)]))
    penalty = narrator.explain_change("BBB", 2, 3).cited_contributions[0].event
    assert (penalty.driver, penalty.penalty_type) == ("AAA", "drive-through")


def test_retirement_names_a_collision_reported_by_race_control():
    text = "TURN 1 INCIDENT INVOLVING CARS 1 (AAA) AND 3 (CCC) NOTED - CAUSING A COLLISION"
    race = add_leader_retirement(build_sprint(messages=[(get_timestamp(10.5), text)]))
    change = build_narrator(race).explain_change("BBB", 8, 13)
    assert "collision with CCC" in find_contribution(change, records.Retirement).clause


def test_overdue_car_is_a_delay_until_its_lap_time_is_known():
    narrator = build_narrator(build_sprint(sector_losses={("AAA", 11, 1): 260}))
    early, late = (narrator.explain_change("AAA", 10, lap) for lap in (11, 16))
    assert isinstance(early.cited_contributions[0].event, Delay)
    assert late.cited_contributions[0].event.lost_seconds == pytest.approx(260, abs=2)
    assert late.points_by_reason[Reason.RETIREMENTS] == pytest.approx(0, abs=0.05)


def test_pace_clause_states_the_measured_gain():
    race = build_sprint(sector_losses={("AAA", lap, 1): 0.8 for lap in (10, 11)})
    change = build_narrator(race).explain_change("AAA", 8, 11)
    pace = next(each for each in change.contributions if each.reason == Reason.PACE)
    assert pace.clause.startswith("BBB gains 1.6 s on AAA")
