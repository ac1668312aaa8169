"""Array helpers that operate along the last axis and treat NaN as missing."""

import numpy as np

from lapcast.common.schema import Array


def compute_median(values: Array, mask: Array | bool = True) -> Array:
    """Compute the median of the non-NaN `values` selected by `mask`.

    Unlike `np.nanmedian`, it is fast on many short rows and does not warn on empty ones.

    Returns:
        An array of shape `(..., 1)`; NaN for a row with no selected value.
    """
    sorted_values = np.sort(np.where(mask, values, np.nan))
    count = np.isfinite(sorted_values).sum(-1, keepdims=True)
    row_starts = np.arange(count.size).reshape(count.shape) * sorted_values.shape[-1]
    lower, upper = row_starts + np.maximum(count - 1, 0) // 2, row_starts + count // 2
    return np.asarray((sorted_values.take(lower) + sorted_values.take(upper)) / 2)


def compute_scalar_median(values: Array) -> float:
    """Compute the median of a 1-D array, ignoring NaN; NaN if the array is empty."""
    return float(compute_median(np.append(values, np.nan))[0])


def compute_mean(values: Array, mask: Array | bool = True) -> Array:
    """Compute the mean of the finite `values` selected by `mask`.

    Returns:
        An array of shape `(..., 1)`; NaN for a row with no selected value.
    """
    included = np.isfinite(values) & mask
    total = np.where(included, values, 0).sum(-1, keepdims=True)
    count = included.sum(-1, keepdims=True)
    return np.asarray(total / np.where(count, count, np.nan))


def fill_nan(values: Array, fallback: Array | float) -> Array:
    """Replace each NaN in `values` with the corresponding element of `fallback`."""
    return np.where(np.isnan(values), fallback, values)


def shift_right(values: Array, fill_value: float | bool = np.nan) -> Array:
    """Shift `values` right by one element, inserting `fill_value` at index 0."""
    return np.concatenate([np.full_like(values[..., :1], fill_value), values[..., :-1]], -1)


def forward_fill(values: Array, mask: Array) -> Array:
    """Propagate each value at which `mask` is True forward to the next such index.

    Indices before the first True element take the value at index 0.
    """
    masked_indices = np.where(mask, np.arange(values.shape[-1]), 0)
    last_indices = np.maximum.accumulate(masked_indices, -1)
    return np.take_along_axis(values, last_indices, -1)


def rank_by_keys(*keys: Array) -> Array:
    """Return 1-based ascending ranks by `keys`; later keys break ties."""
    return np.lexsort(keys[::-1]).argsort() + 1


def lookup_as_of(times: Array, values: Array, timestamps: Array, default: float = np.nan) -> Array:
    """Return the last of `values` recorded at or before each timestamp.

    Args:
        times: Ascending record times, of shape `(record,)`.
        values: The value of each record.
        timestamps: Query times, of any shape; the result has the same shape.
        default: The result for a timestamp that precedes every record.
    """
    return np.concatenate([[default], values])[times.searchsorted(timestamps, "right")]


def find_last_time(times: Array, timestamps: Array, default: float = -np.inf) -> Array:
    """Return the last of the ascending `times` at or before each timestamp, else `default`."""
    return lookup_as_of(times, times, timestamps, default)
