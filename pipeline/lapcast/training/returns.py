"""Temporal-difference labels: what the later forecasts of a race, and its result, went on to say.

A result gives one noisy label for every row of a race. The forecast a few laps later is a label
of far lower variance, and differs from row to row.
"""

import numpy as np

from lapcast.common.schema import Array
from lapcast.forecasting.model_rows import ModelRows
from lapcast.forecasting.position_probabilities import (
    FinishTimeDistribution,
    compute_position_probabilities,
)
from lapcast.training.samples import Labels, split_batches

TOP_POSITIONS = np.array([1, 3, 6, 10])  # each event is a finish in this position or better
EVENT_WEIGHTS = np.array([2, 1, 0.5, 0.5])
BATCH_SIZE = 50


def predict_events(finish_times: FinishTimeDistribution, rows: ModelRows) -> Array:
    """Predict the probability of each event, as `(timestamp, car, event)`."""
    return np.concatenate(
        [
            select_events(
                compute_position_probabilities(
                    finish_times.select_timestamps(batch), rows.running[batch], rows.position[batch]
                )
            )
            for batch in split_batches(np.arange(len(rows.running)), BATCH_SIZE)
        ]
    )


def select_events(position_probabilities: Array) -> Array:
    """Convert a last axis of positions to one of events."""
    return np.asarray(position_probabilities.cumsum(-1)[..., TOP_POSITIONS - 1], np.float32)


def compute_lambda_returns(
    forecast: Array, laps_to_run: Array, labels: Labels, decay_per_lap: float
) -> Array:
    """Average the later forecasts of each race and its result, with exponentially decaying weights.

    Args:
        forecast: The output of `predict_events`, in any order of timestamps.
        laps_to_run: The leader's laps left, as `(timestamp,)`.
        labels: The labels of the same rows.
        decay_per_lap: λ. At 0 the label is the next forecast, and at 1 it is the result.
    """
    race = labels.race[:, 0]
    returns = (labels.paid_position[..., None] <= TOP_POSITIONS).astype(np.float32)
    order = np.lexsort((labels.time[:, 0], race))
    for index, following in zip(order[-2::-1], order[:0:-1], strict=True):
        if race[index] == race[following]:
            decay = decay_per_lap ** max(laps_to_run[index] - laps_to_run[following], 0)
            returns[index] = (1 - decay) * forecast[following] + decay * returns[following]
    return returns
