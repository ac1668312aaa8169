"""The two scores of a car's row: a linear term, and the XGBoost regressor beside it."""

from collections.abc import Mapping

import numpy as np

from lapcast.common.schema import Array
from lapcast.features.lags import LagFeatures
from lapcast.features.stage import Feature, Stage, declare
from lapcast.forecasting.boosters import build_input_matrix, get_input_names, predict_masked
from lapcast.forecasting.model import Model
from lapcast.forecasting.model_rows import ModelRows


def _list_lags(feature: Feature) -> list[Feature]:
    return [lag for lag in LagFeatures.list_features() if lag.startswith(f"{feature}_lag_")]


# The regressor's inputs, by the `shap_*` column that their contributions join.
REGRESSOR_INPUTS = {
    "gap": _list_lags(ModelRows.gap),
    "stops": [
        ModelRows.relative_later_stops,
        *_list_lags(ModelRows.stops),
    ],
    "penalty": [ModelRows.penalty],
    "conditions": [
        ModelRows.race_left,
        ModelRows.hard_to_pass,
    ],
    ModelRows.track_position.name: [
        ModelRows.positions_to_gain,
        *_list_lags(ModelRows.position),
    ],
    ModelRows.tyre_offset.name: [
        ModelRows.tyre_pace,
        *_list_lags(ModelRows.tyre_laps),
    ],
    ModelRows.usable_pace.name: [ModelRows.pace, ModelRows.usable_pace],
    ModelRows.momentum.name: [ModelRows.recent_pace],
    ModelRows.lap_times.name: [ModelRows.race_pace],
    ModelRows.held_up.name: [ModelRows.traffic],
    ModelRows.slow_lap_1.name: _list_lags(ModelRows.time_lost),
    ModelRows.expected_pace.name: [ModelRows.prior_pace, ModelRows.relative_form],
}


class Scores(Stage):
    """What a car will lose to the field from here to the flag, beyond the time components."""

    linear_score: Feature = declare(
        "Linear score", "s a lap", "The sum of `Model.linear_weights` times their inputs"
    )
    score: Feature = declare("Regressor's score", "error scales", "The output of `Model.regressor`")


def compute_linear_terms(rows: ModelRows, weights: Mapping[str, float]) -> dict[str, Array]:
    """Compute each input's term of the linear score."""
    return {name: weight * rows.running * rows.arrays[name] for name, weight in weights.items()}


def compute_linear_score(rows: ModelRows, weights: Mapping[str, float]) -> Array:
    """Add up `compute_linear_terms`."""
    return sum(compute_linear_terms(rows, weights).values(), np.zeros_like(rows.running))


def predict_score(
    rows: ModelRows, model: Model, extra_inputs: Mapping[str, Array] | None = None
) -> Array:
    """Apply the regressor to each running car. `extra_inputs` are those of `extra_features`."""
    return predict_masked(model.score, {**rows.arrays, **(extra_inputs or {})}, rows.running > 0)


def predict_scores(rows: ModelRows, model: Model, extra_inputs: Mapping[str, Array]) -> Scores:
    """Compute both scores of each running car."""
    return Scores(
        linear_score=compute_linear_score(rows, model.linear_weights),
        score=predict_score(rows, model, extra_inputs),
    )


def compute_tree_shap(inputs: Mapping[str, Array], model: Model, mask: Array) -> dict[str, Array]:
    """Compute the regressor's TreeSHAP values in the `(timestamp, car)` cells of `mask`.

    Returns:
        An array for each input, and `base`, which is the expected value. They add up to the score.
    """
    names = get_input_names(model.score)
    shap = np.zeros((len(names) + 1, *mask.shape), np.float32)
    shap[:, mask] = model.shap_table.compute_values(build_input_matrix(inputs, names, mask)).T
    return dict(zip([*names, "base"], shap, strict=True))
