"""Metrics of a forecast table, which has a row per completed lap with `points` and `finish`.

Intervals are 95% bootstrap intervals over whole races, since a race's rows are not independent.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lapcast.common.schema import Array
from lapcast.race.position_matrix import FIRST_NON_SCORING_POSITION

FIRST_SEASON = 2021
LAST_AVERAGED_SEASON = 2025
FIRST_SCORED_LAP = 4
TAIL_PROBABILITY = 0.01
MIN_LOG_LOSS_PROBABILITY = 0.001
MAX_POSITION_BY_EVENT = {"win": 1, "podium": 3, "points": 10}

RESAMPLE_COUNT = 2000


def compute_r2(actual: Array, forecast: Array, weights: Array | None = None) -> float:
    """Compute the coefficient of determination, which is NaN if `actual` is constant."""
    variance = np.average((actual - np.average(actual, weights=weights)) ** 2, weights=weights)
    mean_squared_error = np.average((actual - forecast) ** 2, weights=weights)
    return float(1 - mean_squared_error / variance) if variance else np.nan


def compute_accuracy(
    rows: pd.DataFrame, column: str, weights: Array | None = None
) -> dict[str, float]:
    """Compute the R² and MAE of the forecast in `column` against `points`."""
    actual, forecast = rows["points"].to_numpy(), rows[column].to_numpy()
    error = np.average(np.abs(actual - forecast), weights=weights)
    return {"R²": compute_r2(actual, forecast, weights), "MAE": float(error)}


def compute_rank_metrics(rows: pd.DataFrame, column: str) -> dict[str, float]:
    """Compare the order that `column` implies with the finishing order, within each race and lap.

    Ties are broken by current position, and both ranks are capped at 11.
    """
    rows = rows.sort_values([column, "position"], ascending=[False, True])
    laps = rows.groupby(["race", "lap"])
    forecast = (laps.cumcount() + 1).clip(upper=FIRST_NON_SCORING_POSITION)
    actual = rows["finish"].clip(upper=FIRST_NON_SCORING_POSITION)
    rank_error = (forecast - actual).abs()

    # Spearman's correlation within each lap.
    lap = laps.ngroup()
    ranks = pd.DataFrame({"forecast": forecast, "actual": actual}).groupby(lap).rank()
    centred = ranks - ranks.groupby(lap).transform("mean")
    products = (centred["forecast"] * centred["actual"]).groupby(lap).sum()
    squares = (centred**2).groupby(lap).sum()
    correlation = products / (squares["forecast"] * squares["actual"]) ** 0.5
    return {
        "Exact": float((rank_error == 0).mean()),
        "Within 1": float((rank_error <= 1).mean()),
        "Within 2": float((rank_error <= 2).mean()),
        "Spearman": float(correlation.mean()),
    }


def get_event_outcomes(rows: pd.DataFrame, event: str) -> "pd.Series[bool]":
    """Return whether `event`, a key of `MAX_POSITION_BY_EVENT`, occurred for each row."""
    return (rows["finish"] <= MAX_POSITION_BY_EVENT[event]) & (rows["points"] > 0)


def compute_brier_scores(rows: pd.DataFrame, prefix: str = "p") -> dict[str, float]:
    """Compute the Brier score of each `<prefix>_<event>` column."""
    errors = {
        event: rows[f"{prefix}_{event}"] - get_event_outcomes(rows, event)
        for event in MAX_POSITION_BY_EVENT
    }
    return {f"Brier {event}": float((error**2).mean()) for event, error in errors.items()}


def compute_win_log_loss(rows: pd.DataFrame, prefix: str = "p") -> float:
    """Compute the mean negative log of `<prefix>_win` over the winners' rows."""
    p_winner = rows[f"{prefix}_win"][get_event_outcomes(rows, "win")]
    return float(-np.log(p_winner.clip(MIN_LOG_LOSS_PROBABILITY)).mean())


def compute_tail_ratio(rows: pd.DataFrame, prefix: str = "p") -> float:
    """Compute observed over expected points finishes, among rows under `TAIL_PROBABILITY`."""
    tail = rows[rows[f"{prefix}_points"] < TAIL_PROBABILITY]
    expected = tail[f"{prefix}_points"].sum()
    return float(get_event_outcomes(tail, "points").sum() / expected) if expected else np.nan


def compute_bin_index(fraction: "pd.Series[float]") -> "pd.Series[int]":
    """Compute the index of each value among ten equal-width bins from 0 to 1."""
    return (fraction * 10).astype(int).clip(upper=9)


def compute_calibration_bins(
    probability: "pd.Series[float]", outcome: "pd.Series[bool]"
) -> pd.DataFrame:
    """Compute `forecast`, `observed` and `rows` for each non-empty bin of `compute_bin_index`."""
    pairs = pd.DataFrame({"forecast": probability, "observed": outcome * 1.0})
    bins = pairs.groupby(compute_bin_index(probability))
    return bins.mean().assign(rows=bins.size()).reset_index(drop=True)


def compute_calibration_error(bins: pd.DataFrame) -> float:
    """Compute the expected calibration error from the result of `compute_calibration_bins`."""
    return float(np.average((bins["forecast"] - bins["observed"]).abs(), weights=bins["rows"]))


def bootstrap_accuracy(rows: pd.DataFrame, column: str) -> dict[str, Array]:
    """Compute R² and MAE on each resample of the races. Every `column` gets the same resamples."""
    actual, error = rows["points"], rows["points"] - rows[column]
    terms = {
        "n": 1,
        "sum": actual,
        "squares": actual**2,
        "squared_error": error**2,
        "absolute_error": error.abs(),
    }
    sums = bootstrap_sums(pd.DataFrame(terms), rows["race"])
    total_sum_of_squares = sums["squares"] - sums["sum"] ** 2 / sums["n"]
    return {
        "R²": (1 - sums["squared_error"] / total_sum_of_squares).to_numpy(),
        "MAE": (sums["absolute_error"] / sums["n"]).to_numpy(),
    }


def compute_diebold_mariano(rows: pd.DataFrame, first: str, second: str) -> tuple[float, float]:
    """Compute the MAE of column `first` minus that of `second`, and its two-sided p-value.

    The standard error is clustered by driver and race.
    """
    from scipy.stats import t

    loss_difference = (rows["points"] - rows[first]).abs() - (rows["points"] - rows[second]).abs()
    sums = (loss_difference - loss_difference.mean()).groupby([rows["race"], rows["driver"]]).sum()
    standard_error = np.sqrt((sums**2).sum() * len(sums) / (len(sums) - 1)) / len(loss_difference)
    return float(loss_difference.mean()), float(
        2 * t.sf(abs(loss_difference.mean() / standard_error), len(sums) - 1)
    )


def adjust_p_values(p_values: Array) -> Array:
    """Adjust `p_values` for multiple comparisons by Holm's method."""
    ascending = p_values.argsort()
    adjusted = np.maximum.accumulate(p_values[ascending] * np.arange(len(p_values), 0, -1)).clip(
        max=1
    )
    return np.asarray(adjusted[ascending.argsort()])


def bootstrap_sums(terms: pd.DataFrame, races: "pd.Series[Any]") -> pd.DataFrame:
    """Sum each column of `terms` over resamples of whole races.

    The same races always give the same resamples, so the results of two calls can be subtracted
    for a paired interval.

    Args:
        terms: The values to sum.
        races: Each row's race, in the order of the rows.

    Returns:
        `RESAMPLE_COUNT` rows, with the columns of `terms`.
    """
    by_race = terms.groupby(races.to_numpy()).sum().to_numpy(float)
    race_indices = np.random.default_rng(0).integers(
        len(by_race), size=(RESAMPLE_COUNT, len(by_race))
    )
    return pd.DataFrame(by_race[race_indices].sum(axis=1), columns=terms.columns)


def bootstrap_means(values: "pd.Series[float]") -> "pd.Series[float]":
    """Compute the mean of each resample of `values`, which has one value per race or season."""
    group_ids = pd.Series(range(len(values)))
    return bootstrap_sums(values.to_frame("sum"), group_ids)["sum"] / len(values)


def compute_interval(values: ArrayLike) -> tuple[float, float]:
    """Compute the 2.5th and 97.5th percentiles of `values`."""
    low, high = np.percentile(np.asarray(values, float), [2.5, 97.5])
    return float(low), float(high)


def format_interval(values: ArrayLike, format_spec: str = ".3f") -> str:
    """Format the central 95% interval of `values` as "low to high"."""
    low, high = compute_interval(values)
    return f"{low:{format_spec}} to {high:{format_spec}}"
