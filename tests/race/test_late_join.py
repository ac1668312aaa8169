"""The race state when timing data begins partway through the race."""

from dataclasses import replace

import numpy as np
import pytest

from lapcast.race.state import RaceState
from tests.race.invented import START_SECONDS, build_race_with_stop


def build_late_join_race(lap, full_race=None, **columns):
    full_race = full_race or build_race_with_stop()
    return replace(full_race, laps=full_race.laps[full_race.laps["lap"] >= lap].assign(**columns))


def build_state_at_lap(race, lap):
    return RaceState(race, np.array([race.get_lap_timestamp(lap)]))


def test_unobserved_mandatory_stops_are_imputed_late_in_race():
    state = build_state_at_lap(build_late_join_race(12), 18)
    assert state.tyre_rule_met.all()
    assert (state.stop_count == 1).all()
    assert state.gap[0] == pytest.approx([0, 22, 4, 6, 8, 10])


def test_stops_are_not_imputed_early_in_race_or_after_short_outage():
    assert not build_state_at_lap(build_late_join_race(7), 9).tyre_rule_met.any()
    assert build_state_at_lap(build_late_join_race(2), 18).tyre_rule_met[0].tolist() == [
        0,
        1,
        0,
        0,
        0,
        0,
    ]


def test_listed_stint_count_overrides_imputation():
    race = build_late_join_race(12, stint=lambda laps: 1.0 + (laps["driver"] == "BBB"))
    state = build_state_at_lap(race, 18)
    assert state.stop_count[0].tolist() == state.tyre_rule_met[0].tolist() == [0, 1, 0, 0, 0, 0]


def test_unobserved_car_is_last_and_running_until_timeout():
    race = build_late_join_race(12, build_race_with_stop(sector_losses={("CCC", 3, 2): 150}))
    state = RaceState(race, np.array([START_SECONDS + 12 * 90 + 120]))
    assert (state.laps_done[0, 2], state.position[0, 2], state.running[0, 2]) == (0, 6, True)
    assert state.gap[0].argmax() == 2
    race_without_car = replace(race, laps=race.laps[race.laps["driver"] != "CCC"])
    assert build_state_at_lap(race_without_car, 16).out[0].tolist() == [0, 0, 1, 0, 0, 0]
