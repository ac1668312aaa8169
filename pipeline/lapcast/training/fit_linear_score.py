"""Fits the linear score and the error scale to pairwise finishing orders."""

import numpy as np

from lapcast.common.schema import Array
from lapcast.forecasting.error_scale import compute_scale_terms
from lapcast.forecasting.model_rows import ModelRows
from lapcast.forecasting.pairwise import (
    compute_pairwise_differences,
    compute_student_t_cdf,
    round_smoothly,
)
from lapcast.forecasting.score_inputs import ScoreInputs, count_scored_laps
from lapcast.training.samples import Labels

MAX_PAIR_COUNT = 400_000
MAX_POSITION_DIFFERENCE = 8  # cars further apart carry little information
WEIGHT_OFFSET_POSITIONS = 5  # a pair weighs 1 / (this + its better position)
SCORE_RIDGE = 3e-3
SCALE_RIDGE = 2e-4
INITIAL_PACE_WEIGHT = 1.2


class FinisherPairs:
    """Pairs of finishers, as indices into flattened `(timestamp, car)` arrays."""

    def __init__(self, rows: ModelRows, labels: Labels) -> None:
        finishes = (rows.running > 0) & (labels.retired == 0) & (rows.finished == 0)
        position, car_count = rows.net_position, finishes.shape[1]
        beat = compute_pairwise_differences(labels.finish) < 0
        beat &= finishes[:, :, None] & finishes[:, None, :]
        is_close = np.abs(compute_pairwise_differences(position)) <= MAX_POSITION_DIFFERENCE
        pairs = np.argwhere(beat & is_close)
        chosen = np.random.default_rng(0).permutation(len(pairs))[:MAX_PAIR_COUNT]
        timestamp, winner, loser = pairs[np.sort(chosen)].T
        self.winner, self.loser = timestamp * car_count + winner, timestamp * car_count + loser
        better_position = np.minimum(position[timestamp, winner], position[timestamp, loser])
        weight = labels.weight[timestamp, winner] / (WEIGHT_OFFSET_POSITIONS + better_position)
        self.weight = (weight / weight.mean()).astype(np.float32)

        # A pair's error is unimodal, so an uncertain stop counts as its mode, with a wider scale.
        survival, seconds = rows.stack_survival(), rows.stack_stop_costs()
        to_mode = (seconds * (round_smoothly(survival) - survival)).sum(0)
        self.component_lead = self.compute_lead(rows.sum_components() + to_mode)
        stop_variance = (seconds**2 * survival * (1 - survival) / 4).sum(0).ravel()
        self._stop_variance = stop_variance[self.winner] + stop_variance[self.loser]
        terms = compute_scale_terms(rows)
        self.term_names = list(terms)
        flat = np.stack([term.ravel() for term in terms.values()], -1, dtype=np.float32)
        self._terms = flat[self.winner], flat[self.loser]

    def compute_lead(self, seconds: Array) -> Array:
        """Compute each winner's advantage from `(timestamp, car)` seconds."""
        return np.asarray(seconds.ravel()[self.loser] - seconds.ravel()[self.winner])

    def compute_scale(self, weights: Array) -> Array:
        """Compute each pair's error scale in seconds, from the `weights` of the terms."""
        variances = [np.exp(2 * terms @ weights) for terms in self._terms]
        return np.asarray(np.sqrt(sum(variances) + self._stop_variance))

    def fit_scale(self, lead: Array, weights: Array | None = None) -> Array:
        """Fit the weights of the scale's terms to each pair's `lead`, starting from `weights`."""
        if weights is None:
            weights = np.array([0.3, 0.65, *[0] * (len(self.term_names) - 2)], np.float32)
        first, second = self._terms
        ridge = SCALE_RIDGE * (np.arange(len(weights)) > 1) + 1e-6
        for _ in range(5):
            variances = [np.exp(2 * terms @ weights)[:, None] for terms in (first, second)]
            total = sum(variances) + self._stop_variance[:, None]
            standardized = lead[:, None] / np.sqrt(total)
            jacobian = -standardized * (first * variances[0] + second * variances[1]) / total
            step = self.compute_fisher_step(standardized[:, 0], jacobian, weights, ridge)
            weights = weights + 0.7 * step
        return weights

    def compute_fisher_step(
        self, standardized: Array, jacobian: Array, weights: Array, ridge: Array
    ) -> Array:
        """Compute one step of Fisher scoring, from the `(pair, weight)` Jacobian of the leads."""
        share = self.weight / self.weight.sum()
        gradient, information = _compute_gradient_and_information(standardized)
        hessian = (jacobian.T * (share * information)) @ jacobian + np.diag(ridge)
        step = np.linalg.solve(hessian, (share * gradient) @ jacobian - ridge * weights)
        return np.asarray(step, np.float32)


def _compute_gradient_and_information(standardized: Array) -> tuple[Array, Array]:
    """Differentiate a pair's log-likelihood by the winner's lead over the error scale."""
    probability = compute_student_t_cdf(standardized).clip(1e-4, 1 - 1e-4)
    variance = 1 + standardized * standardized
    density = 0.5 / (variance * np.sqrt(variance))
    return density / probability, density * density / (probability * (1 - probability))


def fit_linear_score(
    rows: ModelRows, labels: Labels, names: list[str]
) -> tuple[dict[str, float], dict[str, float]]:
    """Fit the weights of a score that is linear in `names`, and those of the scale around it."""
    pairs, laps = FinisherPairs(rows, labels), count_scored_laps(rows)
    leads = np.stack([pairs.compute_lead(rows.arrays[name] * laps) for name in names], -1)
    is_pace = np.array([name == ScoreInputs.usable_pace.name for name in names])
    weights, scale_weights = (INITIAL_PACE_WEIGHT * is_pace).astype(np.float32), None
    for _ in range(4):
        scale_weights = pairs.fit_scale(pairs.component_lead + leads @ weights, scale_weights)
        scale = pairs.compute_scale(scale_weights)
        jacobian = leads / scale[:, None]
        ridge = SCORE_RIDGE * (jacobian**2).mean(0) * ~is_pace + 1e-9
        for _ in range(2):
            standardized = pairs.component_lead / scale + jacobian @ weights
            weights = weights + pairs.compute_fisher_step(standardized, jacobian, weights, ridge)
    assert scale_weights is not None
    return _label_weights(names, weights), _label_weights(pairs.term_names, scale_weights)


def _label_weights(names: list[str], weights: Array) -> dict[str, float]:
    return {name: round(float(weight), 4) for name, weight in zip(names, weights, strict=True)}
