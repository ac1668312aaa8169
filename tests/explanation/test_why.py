"""Additivity of attributions, leading clauses, head-to-head comparisons and race timelines."""

import re

import numpy as np
import pytest

from lapcast.explanation.absolute_attribution import CONTRIBUTIONS, build_waterfall, compare_drivers
from lapcast.explanation.details import list_bars
from lapcast.explanation.narrator import Narrator
from lapcast.explanation.result import compare_with_result
from lapcast.explanation.timeline import list_neutral_periods, list_stints
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.simulation.demo import build_demo_race
from lapcast.tactics.rejoin import predict_rejoin_positions
from lapcast.training.samples import restrict_to_jolpica_data


def test_attributions_are_additive_and_every_contribution_has_a_label():
    race = build_demo_race()
    table = Forecaster(Library()).forecast_laps(race)
    assert {column[5:] for column in table.filter(regex="^shap_")} == {"base", *CONTRIBUTIONS}
    points, narrator = table.set_index(["driver", "lap"])["expected_points"], Narrator(race, table)
    for driver in race.entries["driver"]:
        for since, lap in ((0, 1), (3, race.distance)):
            expected_change = points[driver, lap] - points[driver, since]
            change = narrator.explain_change(driver, since, lap)
            assert sum(change.points_by_reason.values()) == pytest.approx(expected_change, abs=1e-4)
            assert change.sentence.startswith(
                ("Steady", "No points", "Up" if expected_change > 0 else "Down")
            )
            bars = list_bars(change)
            if bars or not change.is_steady:
                assert sum(bar.points for bar in bars) == pytest.approx(expected_change, abs=1e-4)
            for bar in bars:
                assert sum(row.points for row in bar.details) == pytest.approx(bar.points)
        total = build_waterfall(table, driver, 9)["change"].sum() + table["shap_base"][0]
        assert total == pytest.approx(points[driver, 9], abs=1e-6)


def test_sentences_omit_events_that_did_not_occur(load_real_narrator):
    narrator, drivers = load_real_narrator("2025-3"), ("VER", "NOR", "HAM")
    sentences = [
        narrator.explain_change(driver, lap, lap + 1).sentence
        for driver in drivers
        for lap in range(53)
    ]
    assert not [
        sentence for sentence in sentences if re.search("penalty|safety|retires|halt", sentence)
    ]
    assert any("stop" in sentence for sentence in sentences)


def test_penalty_given_and_served_within_the_span_is_named(load_real_narrator):
    sentence = load_real_narrator("2025-12").explain_change("NOR", 20, 45).sentence
    assert "PIA gets a 10 s penalty" in sentence
    assert "ANT" not in sentence


def test_head_to_head_is_symmetric(get_real_forecasts):
    table = get_real_forecasts("2021-22").reset_index()
    forward, reverse = (
        compare_drivers(table, 30, "HAM", "VER"),
        compare_drivers(table, 30, "VER", "HAM"),
    )
    assert forward.first_ahead_probability == pytest.approx(
        1 - reverse.first_ahead_probability, abs=1e-3
    )
    assert (
        forward.first_ahead_probability >= get_real_forecasts("2021-22").loc[(30, "HAM"), "p_win"]
    )
    assert (
        reverse.first_ahead_probability >= get_real_forecasts("2021-22").loc[(30, "VER"), "p_win"]
    )
    points = get_real_forecasts("2021-22").loc[30, "expected_points"]
    assert forward.points_by_reason.sum() == pytest.approx(points["HAM"] - points["VER"], abs=1e-6)


def test_stop_costs_fewer_positions_under_safety_car(get_real_forecasts):
    snapshot = get_real_forecasts("2025-3").loc[10].reset_index()
    green, neutralised = (
        predict_rejoin_positions(snapshot, np.zeros(len(snapshot)), safety_car).set_index("driver")[
            "position"
        ]
        for safety_car in (False, True)
    )
    assert neutralised["VER"] < green["VER"]
    assert green["VER"] > 8


def test_stints_and_neutral_periods_match_real_race(load_real_race):
    race = load_real_race("2025-1")
    norris = list_stints(race).query("driver == 'NOR'")
    assert norris["last_lap"].tolist() == [34, 44, 57]
    assert norris["compound"].tolist() == ["INTERMEDIATE", "HARD", "INTERMEDIATE"]
    assert list_neutral_periods(race)["name"].tolist() == ["safety car"] * 3
    assert set(list_neutral_periods(restrict_to_jolpica_data(race))["name"]) == {"slow laps"}
    assert len(list_neutral_periods(race.truncate_at(race.get_lap_timestamp(20)))) == 1


def test_result_comparison_includes_disqualification(load_real_race, get_real_forecasts, history):
    table = compare_with_result(
        get_real_forecasts("2024-14").reset_index(), load_real_race("2024-14"), history, 44
    )
    last = table.iloc[-1]
    assert (last["driver"], last["status"], last["forecast_position"]) == ("RUS", "disqualified", 1)
