"""Mandatory stops when the tyre data may be wrong."""

from dataclasses import replace

import numpy as np
import pytest

from lapcast.race.pits.obligations import estimate_compound_obligation
from lapcast.race.state import RaceState
from tests.race.invented import build_race_with_stop


def test_compound_obligation_decays_with_each_skipped_pit_entry():
    race = build_race_with_stop(car=1)
    race = replace(race, laps=race.laps.assign(compound="SOFT"))
    probability = estimate_compound_obligation(
        RaceState(race, race.get_lap_timestamps().loc[7:18].to_numpy())
    )
    assert probability[0, 1] > 0.9
    assert (np.diff(probability[:, 1]) < 0).all()
    assert probability[-1, 1] < 0.1
    assert (probability[:, 0] == 1).all()  # a car that has never stopped cannot have changed


def test_qatar_2025_stop_exactly_at_stint_limit_requires_no_further_stop(
    load_real_race, forecaster
):
    race = load_real_race("2025-23")
    entry = race.laps.query("driver == 'VER' and lap == 32")["pit_in"].item()
    points = forecaster.forecast_timestamps(race, entry + np.arange(-9, 45, 3)).query(
        "driver == 'VER'"
    )
    assert np.ptp(points["expected_points"]) < 1


@pytest.mark.parametrize(
    ("name", "lap", "driver"), [("2023-17", 55, "BOT"), ("2024-14", 42, "ALO")]
)
def test_wrong_tyre_listing_keeps_points_probability_high(get_real_forecasts, name, lap, driver):
    assert get_real_forecasts(name).loc[(lap, driver), "p_points"] > 0.8
