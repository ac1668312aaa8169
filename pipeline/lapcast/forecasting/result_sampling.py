"""Samples of the finishing order, whose frequencies are the forecast's `p1` to `pN`.

Candidate orders are drawn from the cars' finish times. The forecast differs from those by the
classification rules and by Sinkhorn scaling. So the candidates are weighted to match it, by
iterative proportional fitting, and then resampled.
"""

import numpy as np
import pandas as pd

from lapcast.common.schema import Array
from lapcast.forecasting.position_probabilities import FinishTimeDistribution, _FinishTimeGrid
from lapcast.race.position_matrix import POSITION_COLUMN_PATTERN

MIN_CANDIDATE_COUNT = 10_000
FITTING_ITERATION_COUNT = 10
CERTAIN_PROBABILITY = 1 - 1e-9


def sample_positions(forecast: pd.DataFrame, sample_count: int, seed: int) -> Array:
    """Sample finishing positions, from 1, as `(sample, car)`. Each row is a permutation.

    Args:
        forecast: An explained forecast of the whole field at one timestamp, with a row per car.
        sample_count: The number of samples.
        seed: The seed of the random numbers.
    """
    rng = np.random.default_rng(seed)
    probabilities = forecast.filter(regex=POSITION_COLUMN_PATTERN).to_numpy(float)
    if forecast["shap_preview"].any():  # the preview has no finish times, so positions stand in
        cdf = np.pad(probabilities.cumsum(1), [(0, 0), (1, 0)])
    else:
        cdf = _compute_finish_time_cdf(forecast)
    times = _sample_times(cdf, max(sample_count, MIN_CANDIDATE_COUNT), rng)
    candidates = _assign_positions(times, probabilities)
    weights = _fit_weights(candidates, probabilities)
    # Systematic resampling repeats fewer candidates than independent draws would.
    quantiles = (rng.permutation(sample_count) + rng.random()) / sample_count
    return np.asarray(candidates.T[weights.cumsum()[:-1].searchsorted(quantiles, "right")] + 1)


def _compute_finish_time_cdf(forecast: pd.DataFrame) -> Array:
    """Compute the `(car, node)` CDF of the finish times, on the forecast's own grid of times."""
    parameters = forecast[list(FinishTimeDistribution.list_features())].to_numpy(float)
    finish_times = FinishTimeDistribution.from_array(parameters.T[:, None])
    return np.asarray(_FinishTimeGrid(finish_times).compute_mixture_cdf()[0])


def _sample_times(cdf: Array, count: int, rng: np.random.Generator) -> Array:
    """Sample `(car, candidate)` times, as fractional node indices, by inverting each car's CDF."""
    nodes = np.arange(cdf.shape[1])
    return np.array([np.interp(rng.random(count), car_cdf, nodes) for car_cdf in cdf])


def _assign_positions(times: Array, probabilities: Array) -> Array:
    """Return `(car, candidate)` position indices. A car whose position is certain keeps it."""
    is_fixed = probabilities.max(1) > CERTAIN_PROBABILITY
    likeliest = probabilities.argmax(1)
    open_indices = np.setdiff1d(np.arange(len(times)), likeliest[is_fixed])
    indices = np.repeat(likeliest[:, None], times.shape[1], 1)
    indices[~is_fixed] = open_indices[times[~is_fixed].argsort(0).argsort(0)]
    return indices


def _fit_weights(candidates: Array, probabilities: Array) -> Array:
    """Fit the weights nearest to uniform under which `candidates` have `probabilities`."""
    car_count, candidate_count = candidates.shape
    is_possible = np.take_along_axis(probabilities > 0, candidates, 1).all(0)
    weights = is_possible / is_possible.sum()
    smoothing = 1 / candidate_count  # limits the step for a position that few candidates have
    for _ in range(FITTING_ITERATION_COUNT):
        for indices, expected in zip(candidates, probabilities, strict=True):
            observed = np.bincount(indices, weights, car_count)
            weights *= ((expected + smoothing) / (observed + smoothing))[indices]
    return np.asarray(weights / weights.sum())
