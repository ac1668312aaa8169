"""The temporal-difference labels."""

import numpy as np
import pytest

from lapcast.training.returns import TOP_POSITIONS, compute_lambda_returns
from lapcast.training.samples import Labels


def compute_win_returns(decay_per_lap):
    """One car, in shuffled rows: it wins race 1, and is last in race 2."""
    race, laps_to_run, p_win = np.array([[1, 2, 1, 1], [8, 30, 10, 9], [0.6, 0.9, 0.2, 0.4]])
    columns = {"race": race, "time": -laps_to_run, "paid_position": np.where(race == 1, 1, 20)}
    arrays = {each.name: columns.get(each.name, 0 * race) for each in Labels.list_features()}
    labels = Labels(**arrays).map_arrays(lambda values: values[:, None])
    forecast = p_win[:, None, None].repeat(len(TOP_POSITIONS), -1)
    return compute_lambda_returns(forecast, laps_to_run, labels, decay_per_lap)[:, 0, 0]


@pytest.mark.parametrize(
    ("decay_per_lap", "expected"),
    [(0, [1, 0, 0.4, 0.6]), (0.5, [1, 0, 0.6, 0.8]), (1, [1, 0, 1, 1])],
)
def test_a_return_mixes_only_the_later_forecasts_of_its_own_race(decay_per_lap, expected):
    assert compute_win_returns(decay_per_lap) == pytest.approx(expected)
