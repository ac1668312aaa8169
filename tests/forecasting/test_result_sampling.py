"""Sampled finishing orders agree with the forecast, and with its finish times."""

import numpy as np
import pandas as pd
import pytest

import lapcast
from lapcast.explanation.absolute_attribution import compare_drivers
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.position_probabilities import (
    FinishTimeDistribution,
    compute_position_probabilities,
)
from lapcast.forecasting.result_sampling import sample_positions
from lapcast.library import Library

DEMO_RACE = lapcast.load("demo")
SAMPLE_COUNT = 10_000


def assert_samples_match_the_forecast(race, **point):
    forecast = lapcast.forecast(race, **point).set_index("driver").filter(regex=r"^p\d+$")
    results = lapcast.sample_results(race, sample_count=SAMPLE_COUNT, **point)
    positions = np.arange(1, len(forecast) + 1)
    assert (np.sort(results, axis=1) == positions).all()
    frequencies = (results[forecast.index].to_numpy()[:, :, None] == positions).mean(0)
    expected = forecast.to_numpy()
    standard_error = np.sqrt((expected * (1 - expected)).clip(0) / SAMPLE_COUNT)
    assert (np.abs(frequencies - expected) <= 4 * standard_error + 5 / SAMPLE_COUNT).all()
    assert not frequencies[expected == 0].any()


@pytest.mark.parametrize("lap", [0, 1, 30, 57, 58])
def test_frequencies_match_the_forecast_in_the_demo(lap):
    assert_samples_match_the_forecast(DEMO_RACE, lap=lap)


@pytest.mark.parametrize("seconds", [0.1, 20])
def test_frequencies_match_the_forecast_while_the_field_finishes(seconds):
    flag_time = DEMO_RACE.laps["time"][DEMO_RACE.laps["lap"] == DEMO_RACE.distance].min()
    assert_samples_match_the_forecast(DEMO_RACE, time=flag_time + seconds)


@pytest.mark.parametrize(
    ("name", "lap"),
    [("2021-22", 54), ("2023-3", 56), ("2023-4-sprint", 0)],
    ids=["safety car", "red flag", "sprint grid"],
)
def test_frequencies_match_the_forecast_in_real_races(load_real_race, name, lap):
    assert_samples_match_the_forecast(load_real_race(name), lap=lap)


def test_the_seed_determines_the_rows():
    results = lapcast.sample_results(DEMO_RACE, 30, 50, seed=7)
    assert results.shape == (50, 20)
    pd.testing.assert_frame_equal(results, lapcast.sample_results(DEMO_RACE, 30, 50, seed=7))
    assert not results.equals(lapcast.sample_results(DEMO_RACE, 30, 50, seed=8))


def test_two_cars_keep_a_certain_order_while_their_positions_vary():
    """Cars 0 and 1 are 5 s apart with no error, and eight others may finish on either side."""
    arrays = {each.name: np.zeros((1, 10)) for each in FinishTimeDistribution.list_features()}
    scale = np.array([[0.01, 0.01, *[30] * 8]])
    finish_times = FinishTimeDistribution(**arrays).replace(
        seconds=np.array([[0, 5, *np.linspace(-20, 20, 8)]]),
        scale=scale,
        wide_scale=scale,
        incident_seconds=np.ones((1, 10)),
        earliest_seconds=np.full((1, 10), -1e4),
    )
    matrix = compute_position_probabilities(finish_times, np.ones((1, 10)), np.arange(1, 11)[None])
    forecast = pd.DataFrame(
        {name: values[0] for name, values in finish_times.to_columns().items()}
        | {f"p{index + 1}": column for index, column in enumerate(matrix[0].T)}
        | {"shap_preview": 0.0}
    )
    positions = sample_positions(forecast, SAMPLE_COUNT, 0)
    assert positions[:, 0].std() > 1
    assert (positions[:, 0] < positions[:, 1]).mean() > 0.98


def test_head_to_heads_agree_with_the_page():
    table = Forecaster(Library()).forecast_lap(DEMO_RACE, 30)
    results = lapcast.sample_results(DEMO_RACE, 30, SAMPLE_COUNT)
    for index in (0, 4, 9):
        first, second = results.columns[index : index + 2]
        expected = compare_drivers(table, 30, first, second).first_ahead_probability
        assert (results[first] < results[second]).mean() == pytest.approx(expected, abs=0.06)
