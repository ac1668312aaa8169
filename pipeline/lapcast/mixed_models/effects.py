"""The specification of a model's effects, and its design matrix and normal equations."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from lapcast.common.schema import Array

INTERCEPT = "1"  # the name of the constant covariate
FIXED_EFFECT_SD = 1e3  # a prior so wide that it does not shrink, yet identifies collinear effects
Z95 = 1.959964  # the half-width of a normal 95% interval, in standard deviations


@dataclass(frozen=True, eq=False)
class Effect:
    """A zero-mean Gaussian coefficient for each covariate in `on`, for each group in `by`.

    Attributes:
        by: The grouping columns. With none, all rows form one group.
        on: The covariate columns, or `INTERCEPT`.
        sd: The coefficients' prior standard deviation, or the lower Cholesky factor of their
            covariance. With `time_column`, it applies at a group's first time. None is estimated
            by REML.
        time_column: If set, the coefficients follow a random walk over this column.
        step_sd: The walk's standard deviation per square root of a unit of time. None is
            estimated by REML.
        persistence: The walk's autoregressive coefficient per unit of time.
    """

    by: str | tuple[str, ...] = ()
    on: str | tuple[str, ...] = INTERCEPT
    sd: float | Array | None = None
    time_column: str | None = None
    step_sd: float | None = None
    persistence: float = 1.0

    @property
    def covariates(self) -> list[str]:
        """The names in `on`, as a list."""
        return [self.on] if isinstance(self.on, str) else list(self.on)

    @property
    def has_known_variances(self) -> bool:
        """Whether no standard deviation is left for REML to estimate."""
        return self.sd is not None and (bool(self.step_sd) or not self.time_column)

    @property
    def cholesky_factor(self) -> Array:
        """The lower Cholesky factor of `covariance`."""
        sd = np.asarray(self.sd, float)
        return sd if sd.ndim == 2 else sd * np.eye(len(self.covariates))

    @property
    def covariance(self) -> Array:
        """The coefficients' prior covariance, shape `(covariate, covariate)`."""
        return np.asarray(self.cholesky_factor @ self.cholesky_factor.T)


class _Term:
    """An effect applied to the data: its levels, design columns and prior structure."""

    def __init__(self, effect: Effect, data: pd.DataFrame) -> None:
        group_columns = [effect.by] if isinstance(effect.by, str) else list(effect.by)
        keys = group_columns + ([effect.time_column] if effect.time_column else [])
        key_codes = np.zeros(len(data), int)  # encodes each row's keys, preserving their order
        for key in keys:
            codes, uniques = pd.factorize(data[key], sort=True, use_na_sentinel=False)
            key_codes = key_codes * len(uniques) + codes
        _, first_rows, row_levels = np.unique(key_codes, return_index=True, return_inverse=True)
        self.levels = data[keys].iloc[first_rows].reset_index(drop=True)

        self.covariate_count = len(effect.covariates)
        self.coefficient_count = len(self.levels) * self.covariate_count
        self.columns = self._get_columns(row_levels)
        self.values = np.column_stack([_get_covariate(data, name) for name in effect.covariates])

        # In a random walk, each level except a group's first depends on the previous level.
        has_predecessor = np.zeros(len(self.levels), bool)
        self.time_steps = np.empty(0)
        if effect.time_column:
            groups = self.levels[group_columns].to_numpy()
            has_predecessor[1:] = (groups[1:] == groups[:-1]).all(axis=1)
            times = self.levels[effect.time_column].to_numpy(float)
            self.time_steps = np.diff(times)[has_predecessor[1:]]
        self.initial_levels = np.flatnonzero(~has_predecessor)
        self.subsequent_levels = np.flatnonzero(has_predecessor)

    def build_whitening_entries(self, effect: Effect) -> tuple[Array, Array, Array]:
        """Return the COO rows, columns and values of the triangular prior whitening matrix."""
        # An initial level is multiplied by the inverse of the Cholesky factor.
        row, column = np.tril_indices(self.covariate_count)
        block_offsets = self.initial_levels[:, None] * self.covariate_count
        inverse_factor = np.linalg.inv(effect.cholesky_factor)[row, column]
        initial_rows = (block_offsets + row).ravel()
        initial_columns = (block_offsets + column).ravel()
        initial_values = np.tile(inverse_factor, len(block_offsets))

        # A subsequent level becomes (current - decay * previous) / the step's standard deviation.
        current = self._get_columns(self.subsequent_levels).ravel()
        previous = current - self.covariate_count
        time_steps = self.time_steps.repeat(self.covariate_count)
        scale = 1 / ((effect.step_sd or 1.0) * np.sqrt(time_steps))
        decay = effect.persistence**time_steps
        return (
            np.concatenate([initial_rows, current, current]),
            np.concatenate([initial_columns, current, previous]),
            np.concatenate([initial_values, scale, -scale * decay]),
        )

    def _get_columns(self, levels: Array) -> Array:
        """Return the design column of each coefficient, shape `(level, covariate)`."""
        return np.asarray(levels[:, None] * self.covariate_count + np.arange(self.covariate_count))


def _get_covariate(data: pd.DataFrame, name: str) -> Array:
    return np.ones(len(data)) if name == INTERCEPT else data[name].to_numpy(float)


class NormalEquations:
    """The design matrix and sufficient statistics, which do not depend on the variances."""

    def __init__(
        self,
        data: pd.DataFrame,
        outcome_column: str,
        effects: Mapping[str, Effect],
        weight_column: str | None,
    ) -> None:
        self.index = data.index
        self.terms = {name: _Term(effect, data) for name, effect in effects.items()}
        term_ends = np.cumsum([term.coefficient_count for term in self.terms.values()])
        self.term_offsets = dict(zip(self.terms, [0, *term_ends], strict=False))
        columns = np.hstack(
            [term.columns + self.term_offsets[name] for name, term in self.terms.items()]
        )
        values = np.hstack([term.values for term in self.terms.values()])
        outcome = data[outcome_column].to_numpy(float)
        row_weights = data[weight_column].to_numpy(float) if weight_column else 1.0
        weights = np.isfinite(outcome) * row_weights
        for name, term in self.terms.items():
            if not np.isfinite(term.values).all():
                raise ValueError(
                    f"The covariates {effects[name].covariates} of effect {name!r} must be finite."
                )
        if len(invalid_weights := weights[~np.isfinite(weights) | (weights < 0)]):
            raise ValueError(
                f"weight_column={weight_column!r} must be finite and non-negative, "
                f"but contains {invalid_weights[0]}."
            )

        row_offsets = np.arange(len(data) + 1) * values.shape[1]
        self.design = sparse.csr_array(
            (values.ravel(), columns.ravel(), row_offsets), (len(data), term_ends[-1])
        )
        self.design.eliminate_zeros()
        self.outcome = np.where(weights > 0, outcome, 0)
        self.weights = weights
        weighted_transpose = self.design.T.multiply(weights).tocsr()
        self.gram_matrix = (weighted_transpose @ self.design).tocsc()  # X'WX
        self.moment_vector = weighted_transpose @ self.outcome  # X'Wy
        # A fill-reducing permutation, which the first factorisation sets and later ones reuse.
        self.elimination_order: Array | None = None
