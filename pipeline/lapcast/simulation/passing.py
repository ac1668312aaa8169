"""The one model of a pass on track, for the simulator and for the battles.

A faster car closes to the following gap. It passes on a lap on which it would, in free air, get
ahead by more than a random margin, which is log-logistic. Both grow with the circuit's
`passing_difficulty`.
"""

import numpy as np

from lapcast.common.schema import Array

# Chosen so that the simulated passes match each circuit's prior rate on 2021-24.
MEDIAN_MARGIN_SECONDS = 1.05  # at a typical circuit
DIFFICULTY_EXPONENT = 0.6
# The constants below are assumed.
FOLLOWING_GAP_SECONDS = 0.4  # the minimum at the timing line, at a typical circuit
MARGIN_SHAPE = 3.6  # of the log-logistic distribution


def compute_following_gap(difficulty: Array | float) -> Array:
    """Compute the seconds by which a car that cannot pass trails the car ahead."""
    return np.asarray(FOLLOWING_GAP_SECONDS * difficulty**DIFFICULTY_EXPONENT)


def compute_lap_pass_probability(pace_advantage: Array, difficulty: Array | float) -> Array:
    """Compute the probability that a car at the following gap passes within one lap.

    Args:
        pace_advantage: The seconds a lap by which it is faster in free air.
        difficulty: The circuit's `passing_difficulty`.
    """
    surplus = (pace_advantage - compute_following_gap(difficulty)).clip(0)
    odds = (surplus / _compute_median_margin(difficulty)) ** MARGIN_SHAPE
    return np.asarray(odds / (1 + odds))


def sample_passing_margins(
    difficulty: float, shape: tuple[int, int], rng: np.random.Generator
) -> Array:
    """Sample float32 margins in seconds, by inverting `compute_lap_pass_probability`."""
    quantile = rng.random(shape, np.float32)
    ratio = (quantile / (1 - quantile)) ** (1 / MARGIN_SHAPE)
    return np.asarray(_compute_median_margin(difficulty) * ratio, np.float32)


def _compute_median_margin(difficulty: Array | float) -> Array | float:
    return MEDIAN_MARGIN_SECONDS * difficulty**DIFFICULTY_EXPONENT
