"""Attributes each car's finish time to its causes, and then its expected points."""

from collections.abc import Mapping

import numpy as np

from lapcast.common.schema import Array
from lapcast.forecasting.finish_times import compute_linear_factor
from lapcast.forecasting.model import Model
from lapcast.forecasting.model_rows import ModelRows
from lapcast.forecasting.pairwise import compute_pairwise_differences
from lapcast.forecasting.position_probabilities import FinishTimeDistribution
from lapcast.forecasting.scores import REGRESSOR_INPUTS, compute_linear_terms, compute_tree_shap
from lapcast.forecasting.time_components import TimeComponents

RIDGE_SCALES = 0.3  # two finish times this close say little of why the points differ


def compute_score_seconds(
    rows: ModelRows, model: Model, scale: Array, mask: Array, extra_inputs: Mapping[str, Array]
) -> dict[str, Array]:
    """Add the linear terms to the regressor's TreeSHAP values, in seconds of finish time.

    Args:
        rows: The rows to explain.
        model: The model whose scores are explained.
        scale: Their error scale, which is the unit of the regressor.
        mask: The `(timestamp, car)` cells whose TreeSHAP values are computed.
        extra_inputs: Those of the model's `extra_features`.

    Returns:
        An array for each key of `REGRESSOR_INPUTS`, each linear or extra input, and `base`, which
        is TreeSHAP's expected value.
    """
    shap = compute_tree_shap({**rows.arrays, **extra_inputs}, model, mask & (rows.running > 0))
    groups = {name: [each.name for each in group] for name, group in REGRESSOR_INPUTS.items()}
    groups |= {name: [name] for name in (*extra_inputs, "base")}
    unit = scale * (1 - rows.finished)
    seconds = {name: unit * sum(shap[each] for each in group) for name, group in groups.items()}
    factor = compute_linear_factor(rows, model.parameters)
    for name, term in compute_linear_terms(rows, model.linear_weights).items():
        seconds[name] = seconds.get(name, 0) + factor * term
    return seconds


def compute_point_contributions(
    rows: ModelRows,
    score_seconds: dict[str, Array],
    finish_times: FinishTimeDistribution,
    points: Array,
) -> dict[str, Array]:
    """Split `points` by cause, under the names of the `shap_*` columns. `base` is the field's mean.

    A car's points above that mean are the mean of its points above each rival. Each such difference
    is shared among the causes in proportion to the seconds that they put between the two cars.
    """
    car_count, running = points.shape[1], rows.running > 0
    both_running = running[:, :, None] & running[:, None, :]
    finishes = 1 - finish_times.retirement_probability
    if_finished = points / np.maximum(finishes, 1e-6)
    by_racing = compute_pairwise_differences(if_finished) * _average_pairs(finishes) * both_running
    by_risk = compute_pairwise_differences(finishes) * _average_pairs(if_finished) * both_running

    lead = -compute_pairwise_differences(finish_times.seconds)
    ridge = RIDGE_SCALES * 2 * _average_pairs(finish_times.scale)
    points_per_second = (by_racing * lead / (lead**2 + ridge**2)).clip(0) / car_count
    own_sensitivity = points_per_second.sum(2)

    def sum_over_rivals(values: Array) -> Array:
        return np.asarray((points_per_second @ values[:, :, None])[:, :, 0])

    components = {
        feature.name.removeprefix("seconds_"): rows.arrays[feature.name]
        for feature in TimeComponents.list_features()
    }
    parts = {name: -own_sensitivity * each for name, each in score_seconds.items()}
    for name, seconds in components.items():
        parts[name] = parts.get(name, 0) + sum_over_rivals(seconds) - own_sensitivity * seconds
    scores = finish_times.seconds - sum(components.values())
    parts["rivals"] = sum_over_rivals(scores) + parts.pop("base")
    parts["uncertainty"] = by_racing.mean(2) - sum(parts.values())
    parts["retirement_risk"] = by_risk.mean(2)
    parts["out"] = (compute_pairwise_differences(points) * ~both_running).mean(2)
    return {"base": points.mean(1, keepdims=True)} | parts


def _average_pairs(values: Array) -> Array:
    return np.asarray((values[:, :, None] + values[:, None, :]) / 2)
