"""Detection of turning points, in real and invented races."""

import re

import pytest

from lapcast.explanation.narrator import Narrator
from lapcast.explanation.story import RaceReport
from lapcast.explanation.turning_points import find_turning_points
from tests.explanation.invented import add_leader_retirement, build_narrator, build_sprint

# Model-labelled from memory of each race, before any report was read: first lap, last lap, pattern.
DECIDING_EVENTS = {
    "2018-1": [(25, 28, "safety car")],  # VET stops under the VSC and jumps HAM
    "2018-3": [(30, 33, "safety car"), (44, 46, "RIC passes")],  # Red Bull's softs
    "2018-4": [(48, 50, "BOT")],  # a puncture in the lead
    "2018-11": [(51, 53, "VET retires")],
    "2019-2": [(45, 49, "LEC (loses|is slow|has lapped)")],  # the engine
    "2019-7": [(48, 58, "penalty")],
    "2019-12": [(48, 49, "HAM.* stop"), (66, 68, "HAM passes")],  # a second stop pays
    "2020-8": [(20, 29, "penalty")],  # HAM pits while the lane is closed
    "2020-16": [(62, 64, "RUS.* (pits|stop)"), (78, 79, "RUS")],  # wrong tyres, then a puncture
    "2021-6": [(45, 47, "VER retires")],
    "2021-10": [(1, 3, "VER retires"), (49, 51, "HAM passes")],
    "2021-11": [(1, 5, "HAM|BOT|VER")],  # the pile-up, and HAM alone on the grid
    "2021-15": [(49, 52, "NOR stays out")],
    "2021-22": [(53, 55, "safety car")],
    "2022-6": [(26, 28, "LEC retires")],
    "2022-7": [(16, 23, "pits|stop|cuts|changes to|stays out")],  # Ferrari's stops
    "2022-12": [(17, 19, "LEC retires")],
    "2024-6": [(28, 31, "safety car")],
    "2024-11": [(63, 65, "(VER|NOR).* (loses|contact|collision)")],
    "2024-21": [(28, 33, "red flag|stay(s|ed) out")],
}


def find_all_turning_points(narrator):
    return find_turning_points(narrator, narrator.steps[-1].after.number)


def is_matching_event(point, first_lap, last_lap, pattern):
    overlaps = point.from_lap < last_lap and point.to_lap >= first_lap
    return overlaps and re.search(pattern, point.cause)


def test_top_two_turning_points_include_the_deciding_event(load_real_narrator):
    missed = [
        name
        for name, events in DECIDING_EVENTS.items()
        if not any(
            is_matching_event(point, *event)
            for point in find_all_turning_points(load_real_narrator(name))[:2]
            for event in events
        )
    ]
    assert len(missed) <= 3, missed


def test_turning_points_do_not_depend_on_later_laps(load_real_race, load_real_narrator, forecaster):
    early_points = find_turning_points(load_real_narrator("2021-6"), 44)
    truncated = load_real_race("2021-6").truncate_at(load_real_race("2021-6").get_lap_timestamp(44))
    table = forecaster.forecast_timestamps(
        truncated, load_real_race("2021-6").get_lap_timestamps()[:45].to_numpy()
    )
    assert [point.sentence for point in find_turning_points(Narrator(truncated, table), 44)] == [
        point.sentence for point in early_points
    ]
    assert max(point.to_lap for point in early_points) <= 44
    assert (
        "VER retires from P1" in find_all_turning_points(load_real_narrator("2021-6"))[0].sentence
    )


def test_car_that_resumes_is_not_reported_as_retired(load_real_narrator, get_real_forecasts):
    assert get_real_forecasts("2025-1").xs("PIA", level="driver")["state"].eq("out").any()
    assert not [
        point
        for point in find_all_turning_points(load_real_narrator("2025-1"))
        if re.search("PIA (retires|comes to a halt)", point.sentence)
    ]


def test_leader_retirement_is_a_turning_point_only_after_it_occurs():
    narrator = build_narrator(add_leader_retirement(build_sprint()))
    point = find_all_turning_points(narrator)[0]
    assert is_matching_event(point, 10, 11, "AAA retires from P1")
    assert point.p_win_before > 0.3 > point.p_win_after
    assert not find_turning_points(narrator, 0)
    assert not any(each.reason == "Retirements" for each in find_turning_points(narrator, 9))


@pytest.fixture
def tell_race(load_real_race, get_real_forecasts, forecaster):
    """A function from a real race's name, and optionally a driver, to its report."""
    return lambda name, driver=None: RaceReport(
        load_real_race(name), get_real_forecasts(name).reset_index(), forecaster, driver
    )


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("2021-10", r"VER retires .* collision with HAM"),  # reported late, under the red flag
        ("2021-11", r"OCO climbs from P8 to P2"),
        ("2021-11", r"OCO goes on to take the flag in P1 from P8"),
        ("2021-11", r"BOT retires"),
        ("2021-14", r"HAM retires .* after an incident with VER"),  # no message says "collision"
        ("2021-14", r"VER stops .* taking 32\.5 s in the pit lane"),  # among the first stops
        ("2024-17", r"PER retires .* collision with SAI"),  # reported after the race
        ("2025-10", r"NOR retires .* collision with PIA"),  # from P5
        ("2022-21", r"VER is passed by .* after a collision with HAM"),
        ("2022-7", r"PER stops .* lap 16; LEC stops .* lap 18, and comes out behind PER"),
        ("2023-4", r"VER stops .* lap 10; PER stops .* safety car, and comes out ahead of VER"),
        ("2025-1", r"NOR stops for intermediate .* VER stays out .* take the flag in P1"),
        ("2024-20", r"VER gets a 10 s penalty on lap 13.* 10 s penalty on lap 19"),
        ("2024-13", r"PIA climbs from P2 to P1 on lap 1; NOR drops from P1 to P3"),
        ("2023-8", r"RUS drops from P4 to P19 on lap 12 after a long delay"),
        ("2025-19", r"NOR passes LEC for P2 on lap 51.* take the flag in P2"),
        ("2025-21", r"VER goes on to take the flag in P3\."),  # a pit-lane start has no grid slot
        ("2021-7", r"VER stops .* lap 32, while HAM stays out to the flag"),
        ("2023-3", r"RUS retires"),
        ("2023-3", r"SAI gets a 5 s penalty .* SAI is classified P12"),
        ("2024-11", r"VER loses .* collision with NOR.* NOR retires"),
        ("2024-14", r"HAM stops .* lap 26, while RUS stays out to the flag"),
        ("2024-14", r"RUS is disqualified after the race, from P1\. HAM is classified P1"),
        ("2025-12", r"HUL goes on to take the flag in P3 from P19"),
    ],
)
def test_story_includes_what_decided_the_race(tell_race, name, pattern):
    sentences = [point.sentence for point in tell_race(name).turning_points]
    assert any(re.search(pattern, sentence) for sentence in sentences), sentences


@pytest.mark.parametrize("name", ["2021-7", "2023-3", "2024-14", "2025-12"])
def test_story_has_no_trend_or_routine_stop(tell_race, name):
    for point in tell_race(name).turning_points:
        assert not re.search(r"gains [\d.]+ s on|our estimate|fewer laps left", point.cause)
        assert not re.fullmatch(r"\w+ stops for \w+ tyres on lap \d+\.", point.cause)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("2023-7", "holds P1"),
        ("2024-5", "VER passes NOR"),  # NOR had yet to stop
        ("2025-1", "NOR passes TSU"),
        ("2024-9", "ZHO"),  # a backmarker's stop
        ("2022-5", "wipes out"),  # the restart changed no position
        ("2022-1", "LEC goes on"),  # VER's retirement from P2 did not decide the win
    ],
)
def test_story_omits_an_event_that_decided_nothing(tell_race, name, pattern):
    sentences = [point.sentence for point in tell_race(name).turning_points]
    assert sentences
    assert not any(pattern in sentence for sentence in sentences), sentences


def test_race_with_no_change_at_the_front_has_no_turning_point(tell_race):
    assert tell_race("2024-8").turning_points == []


def test_ruling_is_not_told_without_the_official_result(load_real_narrator):
    points = find_all_turning_points(load_real_narrator("2024-14"))
    assert points
    assert not any(point.is_post_race or "disqualified" in point.sentence for point in points)


def test_timeline_values_both_sides_of_a_pass(tell_race):
    winner, loser = (
        next(
            entry
            for entry in tell_race("2021-22", driver).timeline
            if (entry.kind, entry.lap) == ("overtake", 58)
        )
        for driver in ("VER", "HAM")
    )
    assert winner.description == loser.description == "VER passes HAM for P1."
    assert winner.points > 3
    assert loser.points < -3


def test_midfield_driver_has_a_story(tell_race):
    report = tell_race("2021-11", "LAT")
    assert {point.driver for point in report.turning_points} == {"LAT"}
    assert [entry.lap for entry in report.timeline if entry.kind == "pit_stop"] == [3, 23]
    assert [entry.kind for entry in report.timeline[-2:]] == ["finish", "reclassification"]


def test_timeline_has_no_withdrawn_retirement(tell_race):
    timeline = tell_race("2025-1", "PIA").timeline
    assert "retirement" not in {entry.kind for entry in timeline}
    worst = min(timeline, key=lambda entry: entry.points or 0)
    assert (worst.kind, worst.lap) == ("time_loss", 44)


def test_passes_of_a_delayed_driver_are_part_of_the_time_loss(tell_race):
    timeline = tell_race("2025-12", "VER").timeline
    assert [entry.kind for entry in timeline if entry.lap == 21] == ["time_loss"]


def test_passes_are_part_of_a_position_loss(tell_race):
    timeline = tell_race("2021-9", "PER").timeline
    assert [entry.kind for entry in timeline if entry.lap == 4] == ["position_loss"]
