"""Applies an XGBoost booster to arrays that are named as its inputs."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from lapcast.common.schema import Array

if TYPE_CHECKING:
    from xgboost import Booster


def get_input_names(booster: "Booster") -> list[str]:
    """Return the names of the inputs that `booster` was trained on, in order."""
    return list(booster.feature_names or ())


def build_input_matrix(inputs: Mapping[str, Array], names: list[str], mask: Array) -> Array:
    """Build a `(row, input)` matrix, with a row for each true cell of `mask`."""
    return np.stack([inputs[name][mask] for name in names], -1)


def predict_masked(booster: "Booster", inputs: Mapping[str, Array], mask: Array) -> Array:
    """Return the booster's output where the `(timestamp, car)` mask is true, and 0 elsewhere.

    A booster with several outputs adds a last axis. Between close timestamps most cars' inputs do
    not change, so a row that repeats the one before it is not predicted again.
    """
    block = np.array([inputs[name] for name in get_input_names(booster)], np.float32)
    bits, is_repeat = block.view(np.int32), np.zeros_like(mask)  # NaN equals itself as bits
    is_repeat[1:] = (bits[:, 1:] == bits[:, :-1]).all(0) & mask[1:] & mask[:-1]
    is_new = mask & ~is_repeat
    rows = np.moveaxis(block, 0, -1)[is_new]
    # XGBoost warns of an empty matrix, and gives it no axis of outputs.
    padded = rows if len(rows) else np.zeros((1, rows.shape[1]), np.float32)
    predicted = booster.inplace_predict(padded, validate_features=False)[: len(rows)]
    scores = np.zeros((*mask.shape, *predicted.shape[1:]), np.float32)
    scores[is_new] = predicted
    source_indices = np.maximum.accumulate(np.arange(len(mask))[:, None] * ~is_repeat)
    return np.asarray(scores[source_indices, np.arange(mask.shape[1])])
