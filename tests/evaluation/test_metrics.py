"""Metrics against worked examples."""

import numpy as np
import pandas as pd
import pytest

from lapcast.evaluation import metrics, weekend_scores
from lapcast.evaluation.paper.circuit_geometry import STEP_METRES, measure_outline

ROWS = pd.DataFrame(
    {
        "race": "2025-1",
        "lap": 10,
        "position": [2, 1, 3, 4],
        "finish": [1, 2, 3, 15],
        "points": [25, 18, 15, 0],
        "forecast": [18, 25, 15, 0],
        "p_win": [0.25, 0.75, 0, 0],
        "p_podium": [1, 1, 0.5, 0.5],
        "p_points": [1, 1, 0.005, 0.005],
    }
)


def test_accuracy_is_r2_and_mean_absolute_error():
    assert metrics.compute_accuracy(ROWS, "forecast") == pytest.approx(
        {"R²": 1 - 98 / 333, "MAE": 3.5}
    )
    assert metrics.compute_accuracy(ROWS, "forecast", np.array([0, 0, 1, 1]))["MAE"] == 0


def test_rank_metrics_compare_the_forecast_order_with_the_finish():
    assert metrics.compute_rank_metrics(ROWS, "forecast") == pytest.approx(
        {"Exact": 0.25, "Within 1": 0.75, "Within 2": 0.75, "Spearman": 0.8}
    )


def test_probability_metrics_match_a_worked_example():
    assert metrics.compute_brier_scores(ROWS) == pytest.approx(
        {"Brier win": 0.28125, "Brier podium": 0.125, "Brier points": 0.2475125}
    )
    assert metrics.compute_win_log_loss(ROWS) == pytest.approx(np.log(4))
    assert metrics.compute_win_log_loss(ROWS.assign(p_win=0.0)) == pytest.approx(np.log(1000))
    assert metrics.compute_tail_ratio(ROWS) == pytest.approx(100)


def test_calibration_error_is_weighted_by_bin_size():
    bins = metrics.compute_calibration_bins(
        pd.Series([0.25, 0.25, 0.25, 1.0]), pd.Series([False, False, False, True])
    )
    assert bins["rows"].tolist() == [3, 1]
    assert metrics.compute_calibration_error(bins) == pytest.approx(0.1875)


def test_an_unseen_slot_uses_the_nearest_lower_slot():
    past = [(np.array([1, 2]), np.array([2.0, 1.0]))]
    probabilities = weekend_scores.compute_lookup_probabilities(past, np.array([1, 2, 5]))
    assert probabilities[:, :2] == pytest.approx(np.array([[0, 1], [1, 0], [1, 0]]), abs=1e-6)


def test_geometry_of_an_oval_matches_its_dimensions():
    radius, straight_length = 100, 500
    straight = np.zeros(round(straight_length / STEP_METRES))
    corner = np.ones(round(np.pi * radius / STEP_METRES))
    turns = np.concatenate([straight, corner] * 2) * np.pi / len(corner)
    outline = (STEP_METRES * np.exp(1j * turns.cumsum())).cumsum()
    descriptors = measure_outline(outline.real, outline.imag)
    assert (descriptors["chicanes"], descriptors["left_share"]) == (0, 1)
    assert descriptors["min_radius"] == pytest.approx(radius, rel=0.05)
    assert descriptors["longest_straight"] == pytest.approx(straight_length, rel=0.05)
    expected_area = np.pi * radius**2 + 2 * radius * straight_length
    assert descriptors["area"] == pytest.approx(expected_area, rel=0.01)
