"""Exact TreeSHAP values from a lookup table, as XGBoost's `pred_contribs` gives them but faster.

A leaf's contribution depends only on which of the conditions on its path a row meets. A shallow
tree has few such patterns, so each is computed once per booster, and a row only looks them up.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import orjson

from lapcast.common.schema import Array

if TYPE_CHECKING:
    from xgboost import Booster

MAX_BATCH_ROW_COUNT = 64  # keeps the `(row, leaf, condition)` values in the processor's cache


class _Condition(NamedTuple):
    """What the path to a leaf requires of one input. By default, any value meets it."""

    input_index: int = 0
    lower: float = -np.inf  # inclusive
    upper: float = np.inf  # exclusive
    accepts_nan: bool = True
    cover_share: float = 1.0  # of the training weight, at the path's splits on this input


class TreeShapTable:
    """The TreeSHAP values of a regressor with one output and numeric splits."""

    def __init__(self, booster: "Booster") -> None:
        learner = orjson.loads(booster.save_raw("json"))["learner"]
        trees = learner["gradient_booster"]["model"]["trees"]
        leaves = [leaf for tree in trees for leaf in _iter_leaves(tree, 0, {})]
        leaf_values = np.array([value for value, _ in leaves])
        depth = max(1, *(len(path) for _, path in leaves))
        padded = [path + [_Condition()] * (depth - len(path)) for _, path in leaves]
        # Paths share most of their conditions, so a row is tested against each distinct one.
        indices: dict[_Condition, int] = {}
        self._paths = np.array(
            [[indices.setdefault(each, len(indices)) for each in path] for path in padded]
        )
        input_indices, lower, upper, accepts_nan, cover_shares = map(
            np.array, zip(*indices, strict=True)
        )
        self._input_indices, self._accepts_nan = input_indices, accepts_nan[:, None]
        self._lower, self._upper = np.array([lower, upper], np.float32)[..., None]

        cover_shares = cover_shares[self._paths]
        table = leaf_values[:, None, None] * _compute_shapley_weights(cover_shares)
        self._table = table.reshape(-1, depth).astype(np.float32)
        self._leaf_offsets = np.arange(len(leaves)) << depth
        one_hot = np.eye(booster.num_features(), dtype=np.float32)
        self._input_matrix = one_hot[input_indices[self._paths].ravel()]
        (base_score,) = orjson.loads(learner["learner_model_param"]["base_score"])
        self._expected_value = base_score + leaf_values @ cover_shares.prod(1)

    def compute_values(self, rows: Array) -> Array:
        """Compute the contributions for a `(row, input)` matrix of finite values or NaN.

        Returns:
            Shape `(row, input + 1)`. The last column is the expected value.
        """
        shap = np.full((len(rows), rows.shape[1] + 1), self._expected_value, np.float32)
        for start in range(0, len(rows), MAX_BATCH_ROW_COUNT):
            batch = slice(start, start + MAX_BATCH_ROW_COUNT)
            by_leaf = self._table.take(self._find_patterns(rows[batch]) + self._leaf_offsets, 0)
            shap[batch, :-1] = by_leaf.reshape(len(by_leaf), -1) @ self._input_matrix
        return shap

    def _find_patterns(self, rows: Array) -> Array:
        """Return `(row, leaf)` integers, in which bit n is set if the path's condition n is met."""
        values = rows.T.astype(np.float32)[self._input_indices]
        is_met = (self._lower <= values) & (values < self._upper)
        is_met |= np.isnan(values) & self._accepts_nan
        bits = is_met.astype(np.uint16)[self._paths.T]
        return np.asarray(sum(bit << index for index, bit in enumerate(bits))).T


def _iter_leaves(
    tree: dict[str, Any], node: int, path: dict[int, _Condition]
) -> Iterator[tuple[float, list[_Condition]]]:
    """Yield the value and the conditions of each leaf under `node`. `path` is keyed by input."""
    left, right = tree["left_children"][node], tree["right_children"][node]
    threshold, cover = tree["split_conditions"][node], tree["sum_hessian"]
    if left < 0:
        yield threshold, list(path.values())  # a leaf stores its value as its threshold
        return
    index = tree["split_indices"][node]
    _, lower, upper, accepts_nan, cover_share = path.get(index, _Condition())
    nan_child = left if tree["default_left"][node] else right
    bounds = {left: (lower, min(upper, threshold)), right: (max(lower, threshold), upper)}
    for child in (left, right):
        child_share = cover_share * cover[child] / cover[node]
        condition = _Condition(
            index, *bounds[child], accepts_nan and child == nan_child, child_share
        )
        yield from _iter_leaves(tree, child, path | {index: condition})


def _compute_shapley_weights(cover_shares: Array) -> Array:
    """Compute the Shapley values for leaves of value 1, as `(leaf, pattern, condition)`.

    A known input multiplies the leaf's weight by 1 or 0, and an unknown one by its entry of the
    `(leaf, condition)` `cover_shares`. The Shapley value is the derivative of that product,
    integrated as the probability that each input is known goes from 0 to 1. The integrand is a
    polynomial, so Gauss-Legendre quadrature is exact.
    """
    depth = cover_shares.shape[1]
    is_met = (np.arange(1 << depth)[:, None] >> np.arange(depth)) & 1
    slopes = is_met - cover_shares[:, None]
    nodes, weights = np.polynomial.legendre.leggauss((depth + 1) // 2)
    integral = np.zeros_like(slopes)
    for probability, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
        factors = cover_shares[:, None] + probability * slopes
        integral += weight * factors.prod(-1, keepdims=True) / factors
    return np.asarray(slopes * integral)
