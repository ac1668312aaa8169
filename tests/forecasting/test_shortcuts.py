"""Each shortcut that saves time gives what the direct computation gives."""

import numpy as np
import pandas as pd
import xgboost

from lapcast.forecasting.boosters import predict_masked
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.preview import build_compared_preview, build_race_preview
from lapcast.library import Library
from lapcast.simulation.demo import build_demo_race


def test_repeated_rows_get_their_own_prediction_across_gaps_in_the_mask():
    rng = np.random.default_rng(0)
    values = rng.choice([0, 1, np.nan], (2, 60, 5), p=[0.7, 0.2, 0.1])
    mask = rng.random((60, 5)) < 0.7
    rows = values[:, mask].T
    labels = np.nan_to_num(rows, nan=3) @ [1, 10] + 1
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(rows, labels, feature_names=["a", "b"]))

    scores = predict_masked(booster, {"a": values[0], "b": values[1]}, mask)
    assert (scores[mask] == booster.inplace_predict(rows)).all()
    assert not scores[~mask].any()


def test_the_compared_preview_joins_both_previews():
    race, forecaster = build_demo_race(), Forecaster(Library())
    on_grid, earlier = (
        build_race_preview(race, forecaster.priors, forecaster.history, before_qualifying)
        for before_qualifying in (False, True)
    )
    earlier = earlier.set_index("driver")[["expected_points", "p_win"]]
    expected = on_grid.join(earlier.add_prefix("pre_qualifying_"), on="driver")
    actual = build_compared_preview(race, forecaster.forecast_grid(race), forecaster.pre_race)
    pd.testing.assert_frame_equal(actual, expected, check_like=True)
