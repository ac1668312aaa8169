"""The classification rules and the points scales."""

import numpy as np
import pytest

from lapcast.race.race import RaceKey
from lapcast.race.rules.classification import Classification
from lapcast.race.rules.points import get_points_by_position, get_points_for_distance
from lapcast.race.state import RaceState
from tests.race.invented import LAP_COUNT, START_SECONDS, build_race_with_stop


def compute_win_probabilities(seconds_after_flag, messages=()):
    """Compute `p_win` after the chequered flag, given uniform position probabilities."""
    race = build_race_with_stop(car=None, messages=messages)
    state = RaceState(race, np.array([START_SECONDS + 90 * LAP_COUNT + seconds_after_flag]))
    columns = Classification(state).compute_columns(np.full((1, 6, 6), 1 / 6), np.zeros((1, 6)))
    return columns["p_win"][0]


def test_first_finisher_wins_while_other_cars_are_racing():
    assert compute_win_probabilities(1) == pytest.approx([1, 0, 0, 0, 0, 0])


def test_penalised_first_finisher_leaves_win_unsettled_until_rival_finishes():
    penalty = [(START_SECONDS + 100, "FIA STEWARDS: 5 SECOND TIME PENALTY FOR CAR 1 (AAA)")]
    assert compute_win_probabilities(1, penalty) == pytest.approx([1 / 6] * 6)
    assert compute_win_probabilities(3, penalty) == pytest.approx([0, 1, 0, 0, 0, 0])


def test_black_flag_disqualifies_car_from_message_time():
    message_time = START_SECONDS + 500
    race = build_race_with_stop(None, messages=[(message_time, "BLACK FLAG FOR CAR 1 (AAA)")])
    state = RaceState(race, np.array([message_time - 1, message_time]))
    assert state.position[:, 0].tolist() == [1, 6]
    assert Classification(state).classified[:, 0].tolist() == [True, False]


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (RaceKey(2025, 1), [25, 18, 15, 12, 10, 8, 6, 4, 2, 1, 0]),
        (RaceKey(2026, 2, True), [8, 7, 6, 5, 4, 3, 2, 1, 0]),
        (RaceKey(2021, 10, True), [3, 2, 1, 0]),
    ],
)
def test_points_scale_depends_on_race_type_and_year(key, expected):
    assert get_points_by_position(key, len(expected)).tolist() == expected


@pytest.mark.parametrize(
    ("key", "distance_fraction", "abandoned", "expected"),
    [
        (RaceKey(2025, 1), 0.75, True, [25, 18]),
        (RaceKey(2025, 1), 0.5, False, [19, 14]),
        (RaceKey(2025, 1), 0.25, True, [13, 10]),
        (RaceKey(2025, 1), 0.2, True, [6, 4]),
        (RaceKey(2022, 1), 0.5, False, [25, 18]),
        (RaceKey(2021, 1), 0.5, True, [12.5, 9]),
        (RaceKey(2025, 2, True), 0.5, True, [8, 7]),
        (RaceKey(2025, 2, True), 0.4, True, [0, 0]),
    ],
)
def test_shortened_race_uses_scale_of_its_season(key, distance_fraction, abandoned, expected):
    assert get_points_for_distance(key, 2, distance_fraction, abandoned).tolist() == expected
