"""Pit stops, penalties, gaps and tyres at timestamps between line crossings."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lapcast.race.control.flags import Flag
from lapcast.race.pits.pit_loss import estimate_remaining_pit_loss
from lapcast.race.state import RaceState
from lapcast.race.tyres.compounds import COMPOUNDS
from lapcast.race.tyres.wet_pace import estimate_wet_tyre_advantage
from lapcast.training.samples import restrict_to_jolpica_data
from tests.race.invented import (
    IN_LAP,
    PIT_LOSS_SECONDS,
    SPACING_SECONDS,
    START_SECONDS,
    build_race_with_stop,
    get_stop_times,
)

STATE_ATTRIBUTES = """gap in_pit stopping pending_penalty_seconds stop_count compound tyre_laps
    stint_laps tyre_rule_met out""".split()


def compute_net_loss(race, times, car=1, rival=3):
    """Compute the seconds that `car` has lost, or is certain to lose, to `rival`."""
    state = RaceState(race, np.array(times))
    net = (
        state.gap
        + estimate_remaining_pit_loss(state, PIT_LOSS_SECONDS)
        + state.pending_penalty_seconds
    )
    return net[:, car] - net[:, rival] - SPACING_SECONDS * (car - rival)


@pytest.mark.parametrize("car", [0, 1, 5])
@pytest.mark.parametrize("before_line", [0.1, 0.4, 0.9])
def test_routine_stop_loss_is_constant_from_pit_entry(car, before_line):
    race = build_race_with_stop(car, before_line)
    entry, _, end = get_stop_times(race)
    assert compute_net_loss(race, [entry - 0.1], car) == pytest.approx(0)
    assert compute_net_loss(race, np.arange(entry, end + 30, 0.5), car) == pytest.approx(
        PIT_LOSS_SECONDS, abs=0.01
    )


@pytest.mark.parametrize("before_line", [0.1, 0.9])
@pytest.mark.parametrize(
    ("penalty", "delay"), [("5 SECOND TIME PENALTY", 5), ("10 SECOND TIME PENALTY", 10)]
)
def test_a_penalty_served_at_a_stop_counts_once(before_line, penalty, delay):
    message = START_SECONDS + 100, f"FIA STEWARDS: {penalty} FOR CAR 2 (BBB) - CAUSING A COLLISION"
    race = build_race_with_stop(before_line=before_line, delay=delay, messages=[message])
    entry, exit_time, end = get_stop_times(race)
    assert compute_net_loss(race, np.arange(entry, end + 30, 0.5)) == pytest.approx(
        PIT_LOSS_SECONDS + delay, abs=0.01
    )
    assert RaceState(race, np.array([exit_time - 1, exit_time])).pending_penalty_seconds[
        :, 1
    ].tolist() == [
        delay,
        0,
    ]


def test_drive_through_adds_no_pit_loss():
    race = build_race_with_stop(
        messages=[(START_SECONDS + 100, "DRIVE THROUGH PENALTY FOR CAR 2 (BBB)")]
    )
    entry, exit_time, _ = get_stop_times(race)
    before, *during = compute_net_loss(race, [entry - 1, entry + 1, exit_time - 1, exit_time + 1])
    assert before > 10
    assert during == pytest.approx([before] * 3, abs=0.01)


def test_slow_stop_increases_loss_at_pit_exit():
    race = build_race_with_stop(delay=12)
    _, exit_time, _ = get_stop_times(race)
    before, after = compute_net_loss(race, [exit_time - 0.1, exit_time])
    assert before == pytest.approx(PIT_LOSS_SECONDS)
    assert after > PIT_LOSS_SECONDS + 6


def test_a_stop_counts_from_the_exit_and_its_tyres_are_known_later():
    race = build_race_with_stop()
    entry, exit_time, end = get_stop_times(race)
    state = RaceState(race, np.array([entry - 1, entry + 1, exit_time + 1, exit_time + 40, end]))
    soft, hard = COMPOUNDS["SOFT"], COMPOUNDS["HARD"]
    assert state.in_pit[:, 1].tolist() == [False, True, False, False, False]
    assert state.stop_count[:, 1].tolist() == [0, 0, 1, 1, 1]
    assert state.tyre_laps[:, 1].tolist() == [4, 4, 0, 0, 1]
    assert state.tyre_rule_met[:, 1].tolist() == [False, False, True, True, True]
    np.testing.assert_equal(state.compound[:, 1], [soft, soft, np.nan, hard, hard])


def test_single_visit_under_safety_car_is_stop_despite_unchanged_tyre_listing():
    race = build_race_with_stop()
    entry, exit_time, end = get_stop_times(race)
    race = replace(
        race,
        laps=race.laps.assign(compound="SOFT", tyre_life=race.laps["lap"]),
        flags=pd.DataFrame({"time": [0, entry - 10], "status": [Flag.GREEN, Flag.SAFETY_CAR]}),
    )
    assert RaceState(race, np.array([exit_time + 1, exit_time + 40, end])).stop_count[
        :, 1
    ].tolist() == [
        1,
        1,
        1,
    ]


def test_a_spin_changes_the_gap_and_the_order_at_the_next_split():
    race = build_race_with_stop(sector_losses={("AAA", 10, 1): 9})
    state = RaceState(race, np.array([START_SECONDS + 9 * 90 + 45]))
    assert state.gap[0, 0] - state.gap[0, 2] == pytest.approx(9 - 2 * SPACING_SECONDS)
    assert state.position[0].tolist() == [4, 6, 1, 2, 3, 5]  # BBB has made a stop


@pytest.mark.parametrize("last_lap", [IN_LAP, 9])
def test_lap_missing_from_archive_adds_no_loss(last_lap):
    full = build_race_with_stop()
    dropped = (full.laps["driver"] == "BBB") & (full.laps["lap"] > last_lap)
    retirement_race = replace(full, laps=full.laps[~dropped])
    times = full.laps["time"][dropped].min() - np.array([40, 25, 15])
    assert compute_net_loss(retirement_race, times) == pytest.approx(compute_net_loss(full, times))
    for name in ("stopping", "stop_count", "overdue_seconds", "running"):
        np.testing.assert_equal(
            *(getattr(RaceState(race, times), name) for race in (retirement_race, full))
        )


def test_stop_without_pit_times_spans_whole_out_lap():
    race = restrict_to_jolpica_data(build_race_with_stop())
    line, _, end = get_stop_times(race)
    state = RaceState(race, np.array([line - 1, line, end - 1, end]))
    assert state.stopping[:, 1].tolist() == [False, True, True, False]
    assert state.stop_count[:, 1].tolist() == [0, 0, 0, 1]
    assert compute_net_loss(race, [line, line + 45, end - 1, end]) == pytest.approx(
        PIT_LOSS_SECONDS
    )


@pytest.mark.parametrize("name", ["2021-15", "2023-3", "2024-12"])
def test_truncated_race_gives_same_state_as_full_race(load_real_race, name):
    race = load_real_race(name)
    around_stops = race.laps["pit_in"].dropna().to_numpy()[::9, None] + [1, 25, 70]
    times = np.sort(around_stops.ravel())
    full = RaceState(race, times)
    for index, time in enumerate(times):
        truncated = RaceState(race.truncate_at(time + 20).truncate_at(time), np.array([time]))
        for attribute in STATE_ATTRIBUTES:
            np.testing.assert_allclose(
                getattr(truncated, attribute)[0], getattr(full, attribute)[index], 0, 1e-6
            )
        for compute_value in (
            estimate_wet_tyre_advantage,
            lambda state: estimate_remaining_pit_loss(state, PIT_LOSS_SECONDS),
        ):
            np.testing.assert_allclose(
                compute_value(truncated)[0], compute_value(full)[index], 0, 1e-6
            )


def test_wet_tyre_advantage_is_detected_before_lap_ends():
    slicks = ["AAA", "CCC", "EEE"]
    sector_losses = {(driver, 10, sector): 6 for driver in slicks for sector in (1, 2)}
    race = build_race_with_stop(
        car=None, sector_losses=sector_losses, wet_tyre_drivers=["BBB", "DDD", "FFF"]
    )
    dry, raining = estimate_wet_tyre_advantage(
        RaceState(race, START_SECONDS + 9 * 90 + np.array([20, 85]))
    )[:, 0]
    assert dry == 0
    assert 10 < raining < 18


@pytest.mark.parametrize(
    ("name", "lap", "min_seconds", "max_seconds"),
    [("2021-15", 50, 20, 60), ("2023-13", 1, 10, 40), ("2024-12", 39, -10, -2)],
)
def test_wet_tyre_advantage_is_in_range_after_real_weather_change(
    load_real_race, name, lap, min_seconds, max_seconds
):
    race = load_real_race(name)
    assert (
        min_seconds
        < estimate_wet_tyre_advantage(
            RaceState(race, np.array([race.get_lap_timestamp(lap)]))
        ).item()
        < max_seconds
    )
