"""Array operations that compare cars. Pairwise arrays are `(timestamp, car, rival)`."""

import numpy as np

from lapcast.common.arrays import compute_mean, fill_nan
from lapcast.common.schema import Array


def compute_student_t_cdf(standardized: Array) -> Array:
    """Compute the CDF of Student's t with two degrees of freedom, scaled to a slope of 1/2 at 0."""
    return np.asarray(0.5 + 0.5 * standardized / np.sqrt(1 + standardized * standardized))


def compute_sigmoid(log_odds: Array) -> Array:
    """Convert log-odds to a probability, without overflow."""
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2))


def round_smoothly(probability: Array) -> Array:
    """Move a probability toward 0 or 1, continuously, so that the forecast has no step at 1/2."""
    cubed, complement = probability * probability * probability, 1 - probability
    return np.asarray(cubed / (cubed + complement * complement * complement))


def scale_odds(probability: Array, odds_ratio: Array) -> Array:
    """Return the probability whose odds are `odds_ratio` times those of `probability`."""
    return np.asarray(probability * odds_ratio / (probability * odds_ratio + 1 - probability))


def compute_pairwise_differences(values: Array) -> Array:
    """Subtract each rival's value from each car's. `values` is `(timestamp, car)`."""
    return np.asarray(values[:, :, None] - values[:, None, :])


def compute_expected_position(behind: Array, running: Array) -> Array:
    """Compute each car's expected position among the running cars.

    Args:
        behind: Pairwise probability that the car is behind the rival, with 1/2 on the diagonal.
        running: 1 for each running car, as `(timestamp, car)`.
    """
    return np.asarray((behind @ running[:, :, None])[:, :, 0] + 0.5)


def subtract_field_mean(values: Array, running: Array) -> Array:
    """Center `(timestamp, car)` values on the running cars' mean. NaN becomes 0."""
    return fill_nan(values - compute_mean(values, running > 0), 0).astype(np.float32)
