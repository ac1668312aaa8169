"""The regressor and its rows, as a data scientist uses them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost

import lapcast
from lapcast.forecasting.parameters import ModelParameters
from tests.training.invented import KEYS, build_library, build_results

pytestmark = pytest.mark.filterwarnings("ignore::lapcast.DataNote")


def test_the_regressor_and_the_shap_package_give_the_published_values():
    import shap

    regressor = lapcast.load_model("demo").regressor
    rows = lapcast.build_features("demo", explain=True)
    inputs = rows[regressor.feature_names_in_]
    assert isinstance(regressor, xgboost.XGBRegressor)
    assert regressor.get_booster().attributes().keys() <= {"scikit_learn"}
    assert rows["score"].std() > 0.05
    assert regressor.predict(rows) == pytest.approx(rows["score"].to_numpy(), abs=1e-6)
    published = rows[[f"score_shap_{name}" for name in inputs]].to_numpy()
    assert shap.TreeExplainer(regressor).shap_values(inputs) == pytest.approx(published, abs=1e-5)


def test_the_linear_score_is_the_sum_of_the_named_weights():
    rows, weights = lapcast.build_features("demo", 20), lapcast.load_model("demo").linear_weights
    expected = rows[list(weights)] @ pd.Series(weights)
    assert rows["linear_score"].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-5)


def test_the_shipped_regressor_splits_on_every_lag():
    split_inputs = lapcast.load_model("demo").score.get_score()
    assert {name[-5:] for name in split_inputs} >= {"lag_1", "lag_2", "lag_3"}


@pytest.mark.parametrize("lag", [1, 2, 3])
def test_a_lag_is_the_value_at_the_line_that_many_laps_earlier(lag):
    race = lapcast.load("demo")
    rows = lapcast.build_features(race, 12).set_index("driver")
    earlier = race.laps[race.laps["lap"] == 12 - lag].set_index("driver")["time"][rows.index]
    assert rows[f"gap_lag_{lag}"].to_dict() == pytest.approx(
        (earlier - earlier.min()).to_dict(), abs=1e-3
    )
    assert rows[f"position_lag_{lag}"].to_dict() == earlier.rank().to_dict()


def test_an_extra_feature_that_reveals_the_result_improves_the_paired_score():
    finish = build_results(build_library().load_race(KEYS[0]))["position"]

    def add_hindsight(rows):
        return rows.assign(surprise=rows["driver"].map(finish) - rows["net_position"])

    model = lapcast.train_model(2030, extra_features=add_hindsight)
    assert model.through == KEYS[0]
    assert model.parameters != ModelParameters()
    rows = lapcast.build_features("2032-1", 10, model=model)
    assert model.regressor.predict(rows) == pytest.approx(rows["score"].to_numpy(), abs=1e-6)
    assert rows["score"].corr(rows["surprise"]) > 0.3
    table = lapcast.forecast("2032-1", 10, explain=True, model=model)
    assert table["shap_surprise"].abs().max() > 0
    assert table.filter(regex="^shap_").sum(axis=1).to_numpy() == pytest.approx(
        table["expected_points"].to_numpy()
    )
    scores = lapcast.compare_models(model, 2032)
    assert scores.loc["R²", "difference"] > 0
    with pytest.raises(lapcast.LapcastError, match="trained up to 2030-1"):
        lapcast.compare_models(model, 2030)


def test_an_error_in_an_extra_feature_is_raised_before_the_fit(monkeypatch):
    build_library()
    monkeypatch.delattr("lapcast.training.recipe.fit_linear_model")
    with pytest.raises(KeyError, match="misspelt"):
        lapcast.train_model(2030, extra_features=lambda rows: rows["misspelt"])


def add_to_shipped_model(extra_features):
    return replace(lapcast.load_model("demo"), extra_features=extra_features)


@pytest.mark.parametrize(
    ("extra_features", "message"),
    [
        (lambda rows: None, "returned NoneType"),
        (lambda rows: rows, "0 new columns"),
        (lambda rows: rows.head(3).assign(mine=1), "3 rows"),
        (lambda rows: rows.assign(mine="fast"), "Return numbers"),
        (lambda rows: rows.assign(score=1), "the column 'score'"),
        (lambda rows: rows.assign(**{"a<b": 1}), "the column 'a<b'"),
        (lambda rows: rows.assign(gap=rows["gap"] + 1), "changed 'gap'"),
    ],
)
def test_an_unusable_extra_feature_raises_an_error_with_the_cause(extra_features, message):
    with pytest.raises(lapcast.LapcastError, match=message):
        lapcast.build_features("demo", 10, model=add_to_shipped_model(extra_features))


def test_a_series_in_another_order_is_aligned_by_its_index():
    model = add_to_shipped_model(lambda rows: (2 * rows["gap"]).sort_values(ascending=False))
    rows = lapcast.build_features("demo", 10, model=model)
    assert np.array_equal(rows["extra_feature"], 2 * rows["gap"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lapcast.train_model(2029), "no 2029 race"),
        (lambda: lapcast.train_model([]), "at least one season"),
        (lambda: lapcast.train_model(2030, "gap"), "`extra_features`"),
        (lambda: lapcast.forecast("demo", model="latest"), "`model`"),
    ],
)
def test_an_invalid_argument_raises_an_error_with_the_cause(call, message):
    build_library()
    with pytest.raises(lapcast.LapcastError, match=message):
        call()
