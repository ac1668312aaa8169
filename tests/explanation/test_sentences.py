"""Sentences about real races cite the events that happened, from both cars' sides."""

import re
from dataclasses import replace

import pytest

from lapcast.events import records
from lapcast.explanation.details import list_bars
from lapcast.explanation.narrator import Narrator
from lapcast.explanation.reasons import Reason
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.training.samples import restrict_to_jolpica_data
from tests.explanation.invented import build_sprint


@pytest.mark.parametrize(
    ("name", "driver", "since", "lap", "expected_event"),
    [
        ("2018-13", "VET", 0, 1, ("start", "VET", 1)),
        ("2019-7", "HAM", 55, 56, ("penalty", "VET", 57)),
        ("2019-7", "VET", 55, 56, ("penalty", "VET", 57)),
        ("2021-6", "HAM", 48, 49, ("position_loss", "HAM", 50)),
        ("2021-6", "PER", 45, 46, ("retirement", "VER", 46)),
        ("2021-11", "HAM", 2, 6, ("stay_out", "HAM", 3)),
        ("2021-22", "HAM", 50, 58, ("overtake", "VER", 58)),
        ("2024-11", "NOR", 60, 70, ("retirement", "NOR", 64)),
        ("2024-12", "HAM", 36, 42, ("pit_stop", "HAM", 38)),
        ("2024-12", "NOR", 36, 42, ("stay_out", "NOR", 38)),
        ("2024-21", "VER", 27, 43, ("red_flag", None, 32)),
        ("2025-1", "PIA", 42, 57, ("time_loss", "PIA", 44)),
        ("2025-23", "PIA", 5, 8, ("stay_out", "PIA", 7)),
    ],
)
def test_sentence_leads_with_the_main_event(
    load_real_narrator, name, driver, since, lap, expected_event
):
    change = load_real_narrator(name).explain_change(driver, since, lap)
    event = change.cited_contributions[0].event
    subject = event.driver if isinstance(event, records.DriverEvent) else None
    assert (event.kind, subject, event.lap) == expected_event
    assert not re.search(r"\b(he|him|his)\b", change.sentence)


def test_both_cars_get_the_same_clause_and_opposite_values(load_real_narrator):
    narrator = load_real_narrator("2021-22")
    gain, loss = (narrator.explain_change(each, 50, 58).contributions[0] for each in ("VER", "HAM"))
    assert (gain.event, gain.clause) == (loss.event, loss.clause)
    assert gain.value == pytest.approx(-loss.value, rel=0.1)


def test_a_withdrawn_retirement_is_trouble(load_real_narrator):
    points = load_real_narrator("2025-1").explain_change("PIA", 42, 57).points_by_reason
    assert points[Reason.TROUBLE] < -15
    assert abs(points[Reason.RETIREMENTS]) < 1


def test_a_car_that_may_resume_is_not_called_retired(load_real_narrator):
    assert "retire" not in load_real_narrator("2025-1").explain_change("PIA", 43, 44).sentence


def test_a_car_that_drops_out_has_a_clause_before_its_retirement_is_listed():
    race = build_sprint()
    race = replace(race, laps=race.laps.query("driver != 'BBB' or lap < 11"))
    table = Forecaster(Library()).forecast_laps(race)
    # Without lap 11, BBB goes from on time to out in one step, as on a long first lap.
    change = Narrator(race, table[table["lap"] != 11]).explain_change("BBB", 10, 12)
    assert change.last_lap.states[1] == "out"
    assert not change.facts.log.list_records(records.Retirement)
    assert change.causes == "BBB is slow or has stopped on lap 11"


def test_a_retirement_names_its_collision(load_real_narrator):
    sentence = load_real_narrator("2024-11").explain_change("NOR", 60, 70).sentence
    assert "collision with VER" in sentence


def test_a_quick_stop_is_not_called_slow(load_real_narrator):
    change = load_real_narrator("2024-9").explain_change("NOR", 24, 30)
    assert not [
        each.clause for each in change.contributions if re.match("NOR.*taking", each.clause)
    ]


def test_a_change_of_estimate_has_no_event(load_real_narrator):
    change = load_real_narrator("2024-14").explain_change("RUS", 33, 40)  # he makes no second stop
    leading = change.cited_contributions[0]
    assert leading.event is None
    assert "our estimate" in leading.clause


def test_a_steady_driver_has_no_bars_and_no_clause(load_real_narrator):
    change = load_real_narrator("2023-3").explain_change("VER", 39, 40)
    assert list_bars(change) == []
    assert ":" not in change.sentence


@pytest.mark.parametrize(("name", "lap"), [("2025-1", 44), ("2024-21", 31), ("2021-22", 55)])
def test_explanation_is_the_same_on_the_truncated_race(
    load_real_race, get_real_forecasts, name, lap
):
    race, table = load_real_race(name), get_real_forecasts(name).reset_index()
    truncated = Narrator(race.truncate_at(race.get_lap_timestamp(lap)), table[table["lap"] <= lap])
    expected = Narrator(race, table).build_table(lap - 4, lap)
    assert truncated.build_table(lap - 4, lap).equals(expected)


def test_rain_is_not_described_as_safety_car_when_flags_are_inferred(load_real_race, forecaster):
    race = restrict_to_jolpica_data(load_real_race("2023-13"))
    race = race.truncate_at(race.get_lap_timestamp(6))
    narrator = Narrator(race, forecaster.forecast_laps(race))
    sentences = [
        narrator.explain_change(driver, lap, lap + 1).sentence
        for driver in race.entries["driver"]
        for lap in range(6)
    ]
    assert not [sentence for sentence in sentences if "safety car" in sentence]
    assert any("slow" in sentence for sentence in sentences)
