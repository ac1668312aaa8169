"""The running order and the gaps between the crossings of the line."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lapcast.race.control.flags import Flag
from lapcast.race.pits.pit_loss import estimate_pit_loss
from lapcast.race.state import RaceState
from lapcast.race.timing.timing_points import NEUTRAL_SPEED_RATIO
from tests.race.invented import (
    DRIVERS,
    SECTOR_SECONDS,
    SPACING_SECONDS,
    START_SECONDS,
    build_race_with_stop,
)

LAP_10_START_SECONDS = START_SECONDS + 9 * 3 * SECTOR_SECONDS  # for the leader
LAP_10_TIMESTAMPS = LAP_10_START_SECONDS + np.arange(0, 200, 0.5)


def assert_constant_spacing(race, timestamps=LAP_10_TIMESTAMPS):
    state = RaceState(race, timestamps)
    np.testing.assert_allclose(np.diff(state.gap), SPACING_SECONDS, atol=1e-6)
    assert (state.position == np.arange(1, 7)).all()


@pytest.mark.parametrize("sector", [1, 2, 3])
def test_sector_slow_for_all_cars_leaves_gaps_unchanged(sector):
    assert_constant_spacing(
        build_race_with_stop(None, sector_losses={(d, 10, sector): 25 for d in DRIVERS})
    )


@pytest.mark.parametrize("driver", ["AAA", "CCC", "FFF"])
@pytest.mark.parametrize("missing", [["sector_1"], ["sector_2", "sector_3"]])
def test_missing_split_leaves_gaps_unchanged(driver, missing):
    race = build_race_with_stop(None, sector_losses={(d, 10, 2): 12 for d in DRIVERS})
    laps = race.laps.copy()
    laps.loc[(laps["driver"] == driver) & (laps["lap"] == 10), missing] = np.nan
    assert_constant_spacing(replace(race, laps=laps))


def test_sectors_that_do_not_sum_to_lap_time_are_ignored():
    race = build_race_with_stop(None)
    laps = race.laps.copy()
    laps.loc[(laps["driver"] == "EEE") & (laps["lap"] == 10), "sector_1"] = 12
    assert_constant_spacing(replace(race, laps=laps))


def test_spin_leaves_gaps_between_other_cars_unchanged():
    state = RaceState(
        build_race_with_stop(None, sector_losses={("CCC", 10, 1): 20}), LAP_10_TIMESTAMPS
    )
    others = state.gap[:, [0, 1, 3, 4, 5]]
    np.testing.assert_allclose(others, np.broadcast_to(others[0], others.shape), atol=1e-6)
    assert state.gap[-1, 2] == pytest.approx(2 * SPACING_SECONDS + 20)


def test_virtual_safety_car_scales_intervals_but_not_gaps():
    race, deployed = build_race_with_stop(None), LAP_10_START_SECONDS + 7

    def scale_time_under_vsc(time):
        return np.maximum(time, deployed + (time - deployed) / NEUTRAL_SPEED_RATIO)

    ends = scale_time_under_vsc(
        race.laps["time"].to_numpy()[:, None] + SECTOR_SECONDS * np.arange(-3, 1)
    )
    sectors = {f"sector_{n}": ends[:, n] - ends[:, n - 1] for n in (1, 2, 3)}
    flags = pd.DataFrame({"time": [0, deployed], "status": [Flag.GREEN, Flag.VSC]})
    race = replace(race, laps=race.laps.assign(time=ends[:, 3], **sectors), flags=flags)
    assert_constant_spacing(race)
    measured = RaceState(race, LAP_10_TIMESTAMPS[-1:]).gaps.measure_interval(np.zeros((1, 6), int))
    assert measured[0, 1] == pytest.approx(SPACING_SECONDS / NEUTRAL_SPEED_RATIO)


@pytest.mark.parametrize("name", ["2021-21", "2023-3", "2024-20", "2025-1"])
def test_position_at_line_equals_crossing_order(load_real_race, name):
    race = load_real_race(name)
    state = RaceState(race, race.laps["time"].to_numpy())
    state_positions = state.position[np.arange(len(race.laps)), state.chart.cars]
    crossing_positions = state.chart.to_crossings(state.chart.position)
    assert (state_positions == crossing_positions).mean() > 0.995


def test_pit_loss_converges_to_observed_stops(load_real_race):
    race = load_real_race("2024-16")
    state = RaceState(race, np.array([race.get_lap_timestamp(5), race.get_lap_timestamp(45)]))
    (early, late), (_, late_from_high_prior) = (
        estimate_pit_loss(state, prior)[:, 0] for prior in (21, 28)
    )
    assert early == 21
    assert 22.5 < late < 26.5
    assert late_from_high_prior == pytest.approx(late, abs=0.7)


def test_starting_tyres_are_known_before_first_crossing():
    race = build_race_with_stop(None, wet_tyre_drivers=["BBB"])
    for source_race in (race, race.truncate_at(START_SECONDS + 5)):
        state = RaceState(source_race, np.array([START_SECONDS + 5]))
        assert np.isfinite(state.compound).all()
        assert state.tyre_rule_met[0].tolist() == [driver == "BBB" for driver in DRIVERS]
