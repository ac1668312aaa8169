"""Moments at which part of the field has been timed, or has reached the pits, and the rest not."""

import numpy as np
import pytest

from lapcast.features.rows import FeatureRows
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.what_if.events import WhatIf
from lapcast.forecasting.what_if.outcomes import WhatIfs
from lapcast.library import Library
from lapcast.race.state import RaceState
from tests.race.invented import (
    IN_LAP,
    SECTOR_SECONDS,
    START_SECONDS,
    build_race_with_stop,
    get_stop_times,
)


def test_a_car_that_is_passed_before_a_split_gains_nothing_while_it_is_awaited():
    race = build_race_with_stop(None, sector_losses={("AAA", 3, 1): 1.5, ("BBB", 3, 1): -2})
    second_car_split = START_SECONDS + 7 * SECTOR_SECONDS
    state = RaceState(race, second_car_split + np.array([-1, 1, 2]))
    assert state.position[:, 0].tolist() == [1, 1, 2]
    assert state.gaps.point[1, :2].tolist() == [6, 6]
    assert state.gap[2, 0] == pytest.approx(1.5)


def test_a_car_has_passed_the_pit_entry_once_one_behind_it_enters():
    race = build_race_with_stop(car=1, sector_losses={("AAA", IN_LAP, 3): 5})
    entry, _, _ = get_stop_times(race)
    state = RaceState(race, entry + np.array([-0.1, 0.1]))
    assert state.passed_pit_entry[:, :3].tolist() == [[False] * 3, [True, False, False]]


def test_a_safety_car_what_if_does_not_shorten_a_stop_that_is_under_way():
    race = build_race_with_stop(car=1)
    what_ifs = WhatIfs(Forecaster(Library()), race, get_stop_times(race)[0] + 1)
    with_safety_car, _ = what_ifs.forecast_events(WhatIf("safety car"))
    expected = what_ifs.plans.rows.pit_loss_to_come[0, 1]
    assert expected > 10
    assert with_safety_car.rows.pit_loss_to_come[0, 1] == pytest.approx(expected, abs=0.1)


def test_the_lap_after_a_standing_restart_is_raced(get_real_forecasts):
    leader = get_real_forecasts("2021-6").loc[(50, "PER")]
    assert leader[FeatureRows.safety_car] == 0
    assert leader["p_win"] > 0.9


def test_the_wait_on_the_grid_at_a_restart_is_not_lost_time(get_real_forecasts):
    assert get_real_forecasts("2021-10").loc[[4, 5], FeatureRows.time_lost].isna().all()


def test_a_car_that_stays_out_under_a_safety_car_is_not_written_off(get_real_forecasts):
    """VER restarted second and finished fifth, since the field spread out before his stop."""
    assert get_real_forecasts("2023-15").loc[(21, "VER"), "expected_points"] > 6
