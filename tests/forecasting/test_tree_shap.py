"""The lookup table of TreeSHAP values, against XGBoost's own implementation."""

import numpy as np
import pytest
import xgboost

import lapcast
from lapcast.forecasting.tree_shap import TreeShapTable


def assert_matches_xgboost(booster, rows):
    expected = booster.predict(xgboost.DMatrix(rows), pred_contribs=True, validate_features=False)
    actual = TreeShapTable(booster).compute_values(rows)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("max_depth", [1, 4, 7])
@pytest.mark.parametrize("min_split_loss", [0, 1e9], ids=["splits", "leaves only"])
def test_values_match_with_missing_values_ties_and_repeated_inputs(max_depth, min_split_loss):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 5)).round(1).astype(np.float32)  # some equal a threshold
    labels = 3 + np.sin(3 * rows[:, 0]) + rows[:, 1] * rows[:, 2]
    rows[rng.random(rows.shape) < 0.2] = np.nan
    settings = {"max_depth": max_depth, "min_split_loss": min_split_loss, "nthread": 1}
    assert_matches_xgboost(xgboost.train(settings, xgboost.DMatrix(rows, labels), 10), rows)


def test_values_match_for_the_shipped_regressor():
    booster = lapcast.load_model("demo").score
    rows = lapcast.build_features("demo")[booster.feature_names].to_numpy(np.float32)
    assert_matches_xgboost(booster, rows[::5])


def test_no_rows_give_no_values():
    model = lapcast.load_model("demo")
    input_count = model.score.num_features()
    assert model.shap_table.compute_values(np.zeros((0, input_count))).shape == (0, input_count + 1)
