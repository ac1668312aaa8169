"""The regressor's label: the change of score that would move a forecast to its λ-return."""

from typing import NamedTuple

import numpy as np

from lapcast.common.schema import Array
from lapcast.forecasting.finish_times import build_finish_times
from lapcast.forecasting.model import Model
from lapcast.forecasting.model_rows import ModelRows
from lapcast.forecasting.position_probabilities import compute_position_slopes
from lapcast.training.returns import (
    BATCH_SIZE,
    EVENT_WEIGHTS,
    compute_lambda_returns,
    predict_events,
    select_events,
)
from lapcast.training.samples import Labels, split_batches

DECAY_PER_LAP = 0.85
MIN_EVENT_VARIANCE = 0.02  # so that a near-certain event does not dominate
INFORMATION_RIDGE = 0.02  # relative to the mean, so that a car with no prospects has a label
MIN_WEIGHT = 0.06  # relative to the mean; lighter rows only slow the fit


class RegressorTargets(NamedTuple):
    """A weighted least-squares problem, as `(timestamp, car)` arrays."""

    mask: Array
    weight: Array
    score: Array  # in error scales


def compute_regressor_targets(rows: ModelRows, labels: Labels, model: Model) -> RegressorTargets:
    """Compute each row's Newton step on the events' log-likelihood, from the linear score alone."""
    finish_times = build_finish_times(rows, model)
    forecast = predict_events(finish_times, rows)
    returns = compute_lambda_returns(forecast, rows.laps_to_run[:, 0], labels, DECAY_PER_LAP)
    slopes = np.concatenate(
        [
            select_events(
                compute_position_slopes(finish_times.select_timestamps(batch), rows.running[batch])
            )
            for batch in split_batches(np.arange(len(forecast)), BATCH_SIZE)
        ]
    )
    slopes *= finish_times.scale[..., None]
    weighted = slopes * EVENT_WEIGHTS / (forecast * (1 - forecast)).clip(MIN_EVENT_VARIANCE)
    mask = (rows.running > 0) & ~rows.finished.any(1, keepdims=True)
    information = (weighted * slopes).sum(-1)
    information += INFORMATION_RIDGE * information[mask].mean()
    weight = information * labels.weight
    score = (weighted * (returns - forecast)).sum(-1) / information
    weight /= weight[mask].mean()
    return RegressorTargets(mask & (weight > MIN_WEIGHT), weight, score)
