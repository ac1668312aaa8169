"""A Plackett-Luce model of the finishing order, from the grid and the priors."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from lapcast.common.arrays import rank_by_keys
from lapcast.common.paths import MODEL_ERROR_HINT
from lapcast.common.schema import Array
from lapcast.common.storage import get_mtime_ns, read_bundle
from lapcast.priors.circuits import CircuitPrior
from lapcast.priors.store import PacePosterior

RANKING_FILE_NAME = "priors-ranking.zip"
SAMPLE_COUNT = 10_000
FEATURES = ("log_grid", "grid", "race_pace", "log_pace_rank", "grid_if_hard", "pace_if_hard")


def build_features(grid: Array, posterior: PacePosterior, circuit: CircuitPrior) -> Array:
    """Build the `FEATURES` matrix, shape `(car, feature)`.

    The interactions with passing difficulty let the grid weigh more, and pace less, at a circuit
    where passing is difficult.
    """
    log_difficulty, pace = np.log(circuit.passing_difficulty), posterior.race_pace
    columns = {
        "log_grid": np.log(grid),
        "grid": grid / 10,
        "race_pace": pace,
        "log_pace_rank": np.log(rank_by_keys(pace, grid)),
        "grid_if_hard": log_difficulty * grid / 10,
        "pace_if_hard": log_difficulty * pace,
    }
    return np.column_stack([columns[name] for name in FEATURES])


def load_weights(model_directory: Path, year: int) -> Array:
    """Load the weights of `FEATURES` fitted on the seasons before `year`, or else the earliest."""
    path = model_directory / RANKING_FILE_NAME
    table = _read_weights_cached(path, get_mtime_ns(path))
    row_index = max(int(table["year"].searchsorted(year, "right")) - 1, 0)
    return np.asarray(table[list(FEATURES)].to_numpy()[row_index])


@lru_cache(maxsize=2)
def _read_weights_cached(path: Path, mtime_ns: int) -> pd.DataFrame:
    """Read `path`. `mtime_ns` is only part of the cache key."""
    return read_bundle(path, MODEL_ERROR_HINT)[1]["weights"]


def estimate_position_probabilities(scores: Array, retirement_probability: Array) -> Array:
    """Estimate the finishing-position probabilities by sampling, with a fixed seed.

    Positions are drawn from last to first, so a favourite is likelier to finish far below its
    expected position than an outsider is to finish far above. Retired cars rank behind every
    finisher, in random order.

    Args:
        scores: Each car's logit for finishing last, so lower is better. Shape `(car,)`.
        retirement_probability: Shape `(car,)`.

    Returns:
        Probabilities, shape `(car, position)`.
    """
    rng, shape = np.random.default_rng(0), (SAMPLE_COUNT, len(scores))
    finisher_scores = scores - np.log(rng.standard_exponential(shape))  # Gumbel noise
    uniform = rng.random(shape)
    is_retired = uniform < retirement_probability
    retired_scores = 1e3 + uniform / retirement_probability
    order = np.where(is_retired, retired_scores, finisher_scores).argsort()
    return count_positions(order.T) / SAMPLE_COUNT


def count_positions(order: Array) -> Array:
    """Count how often each car finishes in each position.

    Args:
        order: The index of the car in each position, shape `(position, sample)`.

    Returns:
        Counts, shape `(car, position)`.
    """
    car_count = len(order)
    flat_indices = order * car_count + np.arange(car_count)[:, None]
    return np.bincount(flat_indices.ravel(), minlength=car_count**2).reshape(car_count, car_count)
