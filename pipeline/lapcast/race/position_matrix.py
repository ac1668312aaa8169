"""Finishing-position probability matrices and the forecast columns derived from them.

A matrix has shape `(..., car, position)`. Any leading axes are timestamps.
"""

import numpy as np
import pandas as pd

from lapcast.common.arrays import rank_by_keys
from lapcast.common.schema import Array

FIRST_NON_SCORING_POSITION = 11
POSITION_COLUMN_PATTERN = r"^p\d+$"


def normalize_sinkhorn(weights: Array, iteration_count: int = 60) -> Array:
    """Scale non-negative `weights` to a doubly stochastic matrix by Sinkhorn iteration.

    Args:
        weights: An array of shape `(..., car, position)`.
        iteration_count: The number of alternating row and column normalizations.

    Returns:
        Probabilities of the same shape, in which every row and every column sums to 1.
    """
    position_scale = np.ones_like(weights[..., :1, :])
    for _ in range(iteration_count):
        car_scale = 1 / (weights @ position_scale.mT)
        position_scale = 1 / (car_scale.mT @ weights)
    probabilities = car_scale * weights * position_scale
    # Distribute the residual exactly, as in Altschuler, Weed and Rigollet (2017).
    probabilities /= np.maximum(probabilities.sum(-1, keepdims=True), 1)
    car_residual, position_residual = (_compute_residual(probabilities, axis) for axis in (-1, -2))
    total = np.maximum(car_residual.sum(-2, keepdims=True), 1e-12)
    return np.asarray(probabilities + car_residual * position_residual / total)


def _compute_residual(probabilities: Array, axis: int) -> Array:
    residual = 1 - probabilities.sum(axis, keepdims=True)
    return np.where(residual > 1e-12, residual, 0)


def compute_forecast_columns(
    probabilities: Array,
    retirement_probability: Array,
    points: Array,
    classified: Array | bool = True,
) -> dict[str, Array]:
    """Compute every forecast column that follows from the position probabilities.

    Args:
        probabilities: Finishing-position probabilities, of shape `(..., car, position)`.
        retirement_probability: The `p_retire` column, of shape `(..., car)`.
        points: The points for each position, of shape `(..., position)`.
        classified: A mask of the cars that are eligible for points.

    Returns:
        Arrays of shape `(..., car)`, keyed by column name.
    """
    position_count = probabilities.shape[-1]
    expected_points = _compute_expectation(probabilities, points) * classified
    mean_index = probabilities @ np.arange(position_count)
    forecast_rank = rank_by_keys(-expected_points, mean_index)
    p_points = _compute_expectation(probabilities, points > 0).clip(0, 1) * classified
    p_podium = probabilities[..., :3].sum(-1).clip(0, 1) * classified
    median_index = (probabilities.cumsum(-1) >= 0.5).argmax(-1)
    return {
        "expected_points": expected_points,
        "median_points": np.take_along_axis(points, median_index, -1) * classified,
        "forecast_position": np.minimum(forecast_rank, FIRST_NON_SCORING_POSITION),
        "p_win": probabilities[..., 0],
        "p_podium": np.where(points[..., :1] > 0, np.minimum(p_podium, p_points), p_podium),
        "p_points": p_points,
        "p_retire": retirement_probability,
    } | {f"p{index + 1}": probabilities[..., index] for index in range(position_count)}


def _compute_expectation(probabilities: Array, position_values: Array) -> Array:
    return np.asarray(probabilities @ position_values[..., None])[..., 0]


def concatenate_forecasts(forecasts: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate races' forecasts, with probability 0 for positions beyond a race's field size."""
    table = pd.concat(forecasts, ignore_index=True)
    return table.fillna(dict.fromkeys(table.filter(regex=POSITION_COLUMN_PATTERN).columns, 0))
