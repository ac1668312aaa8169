"""The multilevel models of Bell, Smith, Sabel and Jones (2016), and one with time-varying drivers.

The fitting functions take `starts` as `add_model_columns` returns it.
"""

from typing import Any

import numpy as np
import pandas as pd

from lapcast.common.schema import Array
from lapcast.mixed_models import (
    FIXED_EFFECT_SD,
    INTERCEPT,
    Z95,
    Effect,
    MixedModelFit,
    fit_mixed_model,
)
from lapcast.ratings.starts import add_career_stage, compute_normal_scores

FIRST_MODERN_SEASON = 1979  # before this, a team could be a privateer with one customer car
LEVELS = {"driver": ("driver_id",), "team": ("line",), "team-year": ("line", "year")}
CONTROLS = (INTERCEPT, "field_size", "competitiveness")


def add_model_columns(starts: pd.DataFrame) -> pd.DataFrame:
    """Add the outcome, `rankit`, and the covariates to the result of `build_starts_table`.

    The outcome is the rankit (normal score) of the paper's points. Those decrease strictly with
    position, so positions give the same rankits.
    """
    relative_position = starts["finish_rank"] / starts["car_count"]
    career_mean_position = relative_position.groupby(starts["driver_id"]).transform("mean")
    competitiveness = career_mean_position.groupby(starts["race"]).transform("mean")
    return starts.assign(
        rankit=compute_normal_scores((starts["finish_rank"].rank() - 0.5) / len(starts)),
        field_size=starts["car_count"] - starts["car_count"].mean(),
        competitiveness=competitiveness - competitiveness.mean(),
        decades=_compute_decades_since_2000(starts["year"]),
        street=starts["track"] == "street",
        temporary=starts["track"] == "temporary",
    )


def fit_model(starts: pd.DataFrame, *slope_columns: str, **overrides: Effect) -> MixedModelFit:
    """Fit driver, team and team-year effects, each with a random slope on every slope column.

    `overrides` adds effects, or replaces those of the same name.
    """
    effects = {level: Effect(by=by, on=(INTERCEPT, *slope_columns)) for level, by in LEVELS.items()}
    effects["controls"] = Effect(on=CONTROLS + slope_columns, sd=FIXED_EFFECT_SD)
    return fit_mixed_model(
        starts, "rankit", effects | overrides, weight_column="weight", use_flat_sd_prior=True
    )


def fit_ranking(starts: pd.DataFrame, condition: str | None = None) -> pd.DataFrame:
    """Rank drivers by descending rating.

    With `condition`, the name of an indicator column, the ratings are for that condition and only
    drivers who raced in it are listed.
    """
    slope_columns = [condition] if condition else []
    starts = starts.dropna(subset=slope_columns).reset_index(drop=True)
    matching_starts = starts[starts[condition] == 1] if condition else starts
    drivers = _summarize_starts(matching_starts, ["driver_id"]).drop(columns="team")
    ranking = _add_ratings(drivers, fit_model(starts, *slope_columns), ["driver"])
    ranking = ranking.sort_values("rating", ascending=False, kind="stable", ignore_index=True)
    ranking.insert(0, "rank", ranking.index + 1)
    return ranking


def fit_careers(starts: pd.DataFrame) -> pd.DataFrame:
    """Rate each driver in each season, as a random walk plus a shared career-stage curve."""
    starts = add_career_stage(starts).reset_index(drop=True)
    starts["rookie"] = starts.groupby(["driver_id", "year"])["rookie"].transform("mean")
    model = fit_model(
        starts,
        driver=Effect(by="driver_id", time_column="year"),
        stage=Effect(on=("rookie", "veteran"), sd=FIXED_EFFECT_SD),
    )
    seasons = _summarize_starts(starts, ["driver_id", "year"])
    seasons = seasons.drop(columns=["first_year", "last_year"])
    return _add_ratings(seasons, model, ["driver", "stage"])


def fit_variance_shares(starts: pd.DataFrame) -> pd.DataFrame:
    """Decompose the non-residual variance since 1979: overall, and by year, rain and track type."""
    starts = starts[starts["year"] >= FIRST_MODERN_SEASON]
    years = range(FIRST_MODERN_SEASON, starts["year"].max() + 1)
    year_values = {str(year): [_compute_decades_since_2000(year)] for year in years}
    track_values = {"permanent": [0.0, 0.0], "street": [1.0, 0.0], "temporary": [0.0, 1.0]}
    cases = {
        "overall": (fit_model(starts), {"all": []}),
        "year": (fit_model(starts, "decades"), year_values),
        "rain": (fit_model(starts.dropna(subset="wet"), "wet"), {"dry": [0.0], "wet": [1.0]}),
        "track": (fit_model(starts, "street", "temporary"), track_values),
    }
    tables = {name: decompose_variance(*case) for name, case in cases.items()}
    return pd.concat(tables, names=["by", None]).reset_index("by").reset_index(drop=True)


def decompose_variance(
    model: MixedModelFit, covariate_values: dict[str, list[float]]
) -> pd.DataFrame:
    """Compute each level's variance and its share of their sum, with 95% intervals.

    Args:
        model: The result of `fit_model`.
        covariate_values: The values of the model's slope columns to evaluate at, by label.

    Returns:
        One row per label (`value`) and `level`. The level `car` is `team` plus `team-year`.
    """
    # Index 0 is the point estimate, and the rest are samples.
    samples = [model.effects, *(effects for effects, _ in model.sample_variance_components())]
    covariances = np.array([[sample[level].covariance for sample in samples] for level in LEVELS])
    rows = []
    for label, values in covariate_values.items():
        covariates = [1, *values]
        driver, team, team_year = covariances @ covariates @ covariates
        variances = {
            "driver": driver,
            "car": team + team_year,
            "team": team,
            "team-year": team_year,
        }
        for level, variance in variances.items():
            share = variance / (driver + team + team_year)
            rows.append([label, level, *_summarize_samples(share), *_summarize_samples(variance)])
    columns = [
        "value",
        "level",
        "share",
        "low",
        "high",
        "variance",
        "variance_low",
        "variance_high",
    ]
    return pd.DataFrame(rows, columns=columns)


def _summarize_samples(values: Array) -> list[float]:
    """Return the point estimate `values[0]`, and the 95% interval of the samples `values[1:]`."""
    return [values[0], *np.quantile(values[1:], [0.025, 0.975])]


def _compute_decades_since_2000(year: Any) -> Any:
    return (year - 2000) / 10


def _summarize_starts(starts: pd.DataFrame, group_columns: list[str]) -> pd.DataFrame:
    """Return one row per group. `row_index` is its last start, at which it is rated."""
    return (
        starts.reset_index()
        .groupby(group_columns, as_index=False)
        .agg(
            row_index=("index", "last"),
            name=("name", "last"),
            team=("team", "last"),
            starts=("race", "nunique"),
            first_year=("year", "min"),
            last_year=("year", "max"),
        )
    )


def _add_ratings(
    summary: pd.DataFrame, model: MixedModelFit, effect_names: list[str]
) -> pd.DataFrame:
    mean, sd = model.predict(summary["row_index"], effect_names).to_numpy().T
    return summary.drop(columns="row_index").assign(
        rating=mean, low=mean - Z95 * sd, high=mean + Z95 * sd
    )
