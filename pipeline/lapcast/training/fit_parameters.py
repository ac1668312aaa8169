"""Fits `ModelParameters` to the likelihood of finishing positions and of the stops made."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lapcast.common.schema import Array
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.finish_times import build_finish_times, build_model_rows
from lapcast.forecasting.model import Model
from lapcast.forecasting.parameters import ModelParameters
from lapcast.forecasting.strategy.model import StrategyModel
from lapcast.forecasting.strategy.stop_inputs import can_stop_cheaply
from lapcast.training.returns import EVENT_WEIGHTS, predict_events
from lapcast.training.samples import Samples
from lapcast.training.workers import THREAD_COUNT

TIMESTAMP_COUNT = 1200
EVENTFUL_WEIGHT = 4  # in the sample, of a timestamp under a flag or in the wet
STOP_EVENT_WEIGHT = 0.3
PRIOR_LOG_SD = 0.35
DIFFERENCE_STEP = 0.1
ITERATION_COUNT = 3
LABEL_NOISE = 1e-3  # so that a disqualification does not set the shape of the tails


class Fold(NamedTuple):
    """Some timestamps, and strategy boosters that were fitted without their races."""

    mask: Array
    strategy: StrategyModel


def fit_parameters(
    model: Model, samples: Samples, returns: Array, folds: Sequence[Fold]
) -> ModelParameters:
    """Find the posterior mode by Fisher scoring on a sample of timestamps, with one Jacobian.

    Args:
        model: The model to start from. Its regressor is not used.
        samples: The training rows.
        returns: Their `compute_lambda_returns`.
        folds: A partition of the timestamps. On the races that fitted them, the boosters are more
            accurate than they will be in use.
    """
    chosen = _sample_timestamps(samples.features)
    indices = [chosen[fold.mask[chosen]] for fold in folds]
    parts = [
        (samples.features.select_timestamps(index), fold.strategy)
        for index, fold in zip(indices, folds, strict=True)
        if len(index)
    ]
    chosen = np.concatenate(indices)
    observed, weight = _label_events(samples.select_timestamps(chosen), returns[chosen])
    prior = np.array(ModelParameters())

    def predict(log_ratios: Array) -> Array:
        parameters = ModelParameters(*(prior * np.exp(log_ratios)).tolist())
        events = [
            _predict_all_events(features, replace(model, strategy=strategy, parameters=parameters))
            for features, strategy in parts
        ]
        return np.asarray(LABEL_NOISE + (1 - 2 * LABEL_NOISE) * np.concatenate(events).ravel())

    log_ratios, identity = np.zeros(len(prior)), np.eye(len(prior))
    probability = predict(log_ratios)
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        shifted = np.array(list(pool.map(predict, DIFFERENCE_STEP * identity)))
    slopes = (shifted - probability) / DIFFERENCE_STEP
    weighted = slopes * (weight / (probability * (1 - probability)))
    information = weighted @ slopes.T + identity / PRIOR_LOG_SD**2
    for _ in range(ITERATION_COUNT):
        gradient = weighted @ (observed - predict(log_ratios)) - log_ratios / PRIOR_LOG_SD**2
        log_ratios += np.linalg.solve(information, gradient)
    return ModelParameters(*(prior * np.exp(log_ratios)).round(4).tolist())


def _sample_timestamps(features: FeatureRows) -> Array:
    """Draw timestamps between the start and the flag, and more of those that are rare."""
    racing = np.flatnonzero((features.laps_done.max(1) > 0) & (features.finished.max(1) == 0))
    is_eventful = (features.neutral_laps[racing, 0] > 0) | (features.field_on_wets[racing, 0] > 0)
    weight = np.where(is_eventful, EVENTFUL_WEIGHT, 1)
    count = min(TIMESTAMP_COUNT, len(racing))
    return np.random.default_rng(0).choice(racing, count, replace=False, p=weight / weight.sum())


def _predict_all_events(features: FeatureRows, model: Model) -> Array:
    """Predict the finishing events, and then one more stop, two more, and a cheap one."""
    rows = build_model_rows(features, model)
    finish_times = build_finish_times(rows, model)
    events = [predict_events(finish_times, rows), rows.first_stop, rows.second_stop]
    return np.dstack([*events, rows.takes_cheap_stop]).clip(0, 1)


def _label_events(samples: Samples, returns: Array) -> tuple[Array, Array]:
    """Return the flat labels and weights of `_predict_all_events`. A race weighs as one sample."""
    features, labels = samples
    observed = [labels.stops_made_later > 0, labels.stops_made_later > 1, labels.took_cheap_stop]
    stop_weight = STOP_EVENT_WEIGHT * (labels.retired == 0)
    weight = np.dstack(
        [
            np.broadcast_to(EVENT_WEIGHTS, returns.shape),
            stop_weight,
            stop_weight,
            stop_weight * can_stop_cheaply(features),
        ]
    )
    races_per_timestamp = len(np.unique(labels.race)) / len(returns)
    weight *= (races_per_timestamp * labels.weight * features.running)[..., None]
    return np.dstack([returns, *observed]).ravel(), weight.ravel()
