"""Standings and clinch conditions, on an invented season."""

import numpy as np
import pytest

from lapcast.championship.clinch import TitleState, describe_driver_clinch, describe_team_clinch
from lapcast.championship.current_race import build_forecast_outcome, build_official_outcome
from lapcast.championship.sampling import compute_max_remaining_score
from lapcast.championship.standings import Championships
from lapcast.common.errors import LapcastError
from lapcast.features.pre_race import PreRace
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.priors import Priors
from lapcast.race.race import RaceKey
from tests.evaluation import invented

YEAR = 2030
SCORE_BY_POSITION = np.array([25, 18, 15, 12, 10, 8, 6, 4, 2, 1, 0.0])


def build_title_state(scores, max_remaining_score=0):
    scores = np.array(scores, float)
    can_score = np.ones(2, bool)
    return TitleState(
        ["A", "B"], scores, scores, can_score, SCORE_BY_POSITION, False, max_remaining_score
    )


def build_championships(key, round_count):
    history = invented.build_history([RaceKey(YEAR, 1)], round_count)
    return Championships(invented.build_race(key), PreRace(history, Priors(Library())))


@pytest.mark.parametrize(
    ("scores", "max_remaining_score", "expected_sentences"),
    [
        ([126, 100], 0, ["A has won the title."]),
        (
            [136, 100],
            25,
            ["As it stands, the title goes to A.", "A takes the title with P3 or better."],
        ),
        ([110, 100], 25, ["A takes the title if he wins and B is P6 or lower."]),
        ([101, 100], 25, ["A takes the title if he wins and B does not score."]),
        ([110, 100], 50, []),
    ],
)
def test_driver_clinch_conditions(scores, max_remaining_score, expected_sentences):
    assert (
        describe_driver_clinch(build_title_state(scores, max_remaining_score)) == expected_sentences
    )


@pytest.mark.parametrize(
    ("lead", "expected_sentences"),
    [
        (87, ["A have won the title."]),
        (50, ["A take the title if they lose no more than 6 to B."]),
        (44, ["A take the title if they match B."]),
        (40, ["A take the title if they outscore B by 4."]),
        (0, []),
    ],
)
def test_team_clinch_conditions(lead, expected_sentences):
    assert describe_team_clinch(build_title_state([100 + lead, 100], 43))[-1:] == expected_sentences


def test_max_remaining_score_includes_sprints_and_the_fastest_lap():
    races = [RaceKey(2024, 5, True), RaceKey(2024, 5)]
    assert compute_max_remaining_score(races, 1) == pytest.approx(8 + 25 + 1, abs=0.05)
    assert compute_max_remaining_score(races, 2) == pytest.approx(15 + 43 + 1, abs=0.05)


@pytest.mark.parametrize(("round_count", "is_decided"), [(2, True), (6, False)])
def test_two_wins_decide_only_a_short_season(round_count, is_decided):
    key = RaceKey(YEAR, 2)
    result = invented.build_result(key)
    outcome = build_official_outcome(invented.build_race(key), result)
    drivers, teams = build_championships(key, round_count).compute_standings(outcome)
    assert drivers.table["driver"].tolist() == result["driver"].tolist()
    assert drivers.table["as_it_stands"].tolist() == (2 * result["points"]).tolist()
    assert teams.table["as_it_stands"].sum() == 202
    assert (drivers.table["p_title"][0] == 1) == is_decided
    assert drivers.clinch == [f"{result['driver'][0]} has won the title."] * is_decided


def test_expected_points_add_the_race_forecast_to_earlier_results():
    race = invented.build_race(RaceKey(YEAR, 2))
    forecast = Forecaster(Library()).forecast_lap(race, 20, explain=False)
    outcome = build_forecast_outcome(race, forecast)
    drivers, _ = build_championships(race.key, 3).compute_standings(outcome)
    table = drivers.table.set_index("driver").loc[forecast["driver"]]
    np.testing.assert_allclose(
        table["expected_points"] - table["points_before"], forecast["expected_points"], atol=1e-6
    )
    assert table["p_title"].sum() == pytest.approx(1)


def test_a_missing_round_raises_an_error():
    with pytest.raises(LapcastError, match="Grand Prix and 1 more"):
        build_championships(RaceKey(YEAR, 4), 4)
