"""The mixed-model solver, against closed-form results."""

import numpy as np
import pandas as pd
import pytest

from lapcast.mixed_models import FIXED_EFFECT_SD, INTERCEPT, Effect, fit_mixed_model


def build_random_data(seed=0, row_count=120):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "driver": rng.choice(list("abcdef"), row_count),
            "team": rng.choice(list("xyz"), row_count),
            "year": rng.choice([2001, 2002, 2005], row_count),
            "fuel": rng.normal(size=row_count),
            "weight": rng.uniform(0.5, 2, row_count),
            "y": rng.normal(size=row_count),
        }
    )


def compute_equality_matrix(column):
    return np.equal.outer(column.to_numpy(), column.to_numpy())


def test_posterior_and_likelihood_equal_dense_gaussian_conditioning():
    data = build_random_data()
    data.loc[:4, "y"] = np.nan
    data.loc[0, "driver"], data.loc[1, "year"] = "newcomer", 2008
    factor = np.array([[0.5, 0], [0.2, 0.3]])
    effects = {
        "driver": Effect(by="driver", on=(INTERCEPT, "fuel"), sd=factor),
        "car": Effect(by="team", time_column="year", sd=0.8, step_sd=0.4),
    }
    model = fit_mixed_model(data, "y", effects, noise_sd=0.7, weight_column="weight")

    covariates, age = (
        np.column_stack([np.ones(len(data)), data["fuel"]]),
        data["year"].to_numpy() - 2001,
    )
    prior = compute_equality_matrix(data["driver"]) * (
        covariates @ factor @ factor.T @ covariates.T
    )
    prior += compute_equality_matrix(data["team"]) * (0.8**2 + 0.4**2 * np.minimum.outer(age, age))
    y, weights = data["y"].to_numpy()[5:], data["weight"].to_numpy()[5:]
    observed_covariance = prior[5:, 5:] + np.diag(0.7**2 / weights)
    gain = np.linalg.solve(observed_covariance, prior[5:, :5]).T
    mean, covariance = model.predict_joint(data["y"].isna())
    assert mean == pytest.approx(gain @ y)
    assert covariance == pytest.approx(prior[:5, :5] - gain @ prior[5:, :5])
    assert model.predict(data["y"].isna())["sd"].to_numpy() ** 2 == pytest.approx(
        covariance.diagonal()
    )
    deviance = (
        y @ np.linalg.solve(observed_covariance, y)
        + np.linalg.slogdet(observed_covariance)[1]
        + np.log(weights).sum()
    )
    assert model.deviance == pytest.approx(deviance)


def test_fixed_effects_equal_least_squares():
    data = build_random_data()
    model = fit_mixed_model(data, "y", {"line": Effect(on=(INTERCEPT, "fuel"), sd=FIXED_EFFECT_SD)})
    (slope, intercept), covariance = np.polyfit(data["fuel"], data["y"], 1, cov=True)
    assert model.summarize_effect("line")["mean"].tolist() == pytest.approx(
        [intercept, slope], abs=1e-6
    )
    design = np.column_stack([data["fuel"], np.ones(len(data))])[:2]
    _, predicted_covariance = model.predict_joint(np.arange(2))
    assert predicted_covariance == pytest.approx(design @ covariance @ design.T, rel=0.01)
    expected_variances = covariance.diagonal()[::-1]
    assert model.summarize_effect("line")["sd"].to_numpy() ** 2 == pytest.approx(
        expected_variances, rel=0.01
    )


def test_reml_equals_anova_on_balanced_groups():
    rng = np.random.default_rng(1)
    y = rng.normal(0, 2, (30, 1)) + rng.normal(5, 1, (30, 8))
    data = pd.DataFrame({"team": np.arange(30).repeat(8), "y": y.ravel()})
    estimates = fit_mixed_model(
        data, "y", {"intercept": Effect(sd=FIXED_EFFECT_SD), "team": Effect(by="team")}
    ).summarize_standard_deviations()
    within = y.var(1, ddof=1).mean()
    between = y.mean(1).var(ddof=1) - within / 8
    assert estimates.loc[["noise", "team"], "sd"].tolist() == pytest.approx(
        np.sqrt([within, between]), rel=0.01
    )
    assert estimates.loc["team", "low"] < 2 < estimates.loc["team", "high"]


def test_random_walk_forecast_decays_in_mean_and_grows_in_variance():
    data = pd.DataFrame({"team": "x", "year": [2000, 2002], "y": [3.0, np.nan]})
    car = Effect(by="team", time_column="year", sd=FIXED_EFFECT_SD, step_sd=0.5, persistence=0.5)
    table = fit_mixed_model(data, "y", {"car": car}, noise_sd=0.01).summarize_effect("car")
    assert table["mean"].tolist() == pytest.approx([3, 0.75])
    assert table["sd"][1] == pytest.approx(0.5 * 2**0.5, rel=0.001)


def test_nan_covariate_is_rejected():
    with pytest.raises(ValueError, match="of effect 'fuel' must be finite"):
        fit_mixed_model(
            build_random_data().assign(fuel=np.nan),
            "y",
            {"fuel": Effect(on="fuel", sd=1.0)},
            noise_sd=1.0,
        )


def test_negative_weight_is_rejected():
    data = build_random_data().assign(weight=-2.0)
    with pytest.raises(ValueError, match=r"weight_column='weight' .* contains -2\.0"):
        fit_mixed_model(data, "y", {"fuel": Effect(on="fuel", sd=1.0)}, 1.0, "weight")
