"""The posterior of a mixed model's coefficients, given its variance components."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import splu

from lapcast.common.schema import Array
from lapcast.mixed_models.effects import INTERCEPT, Effect, NormalEquations

# The effects and the noise's standard deviation, with no standard deviation left as None.
VarianceComponents = tuple[dict[str, Effect], float]


class MixedModelFit:
    """The exact Gaussian posterior of every coefficient, given `effects` and `noise_sd`.

    Attributes:
        mean: The posterior mean, shape `(coefficient,)`.
        variance_sampler: Samples the variance components; None unless REML estimated them.
    """

    def __init__(
        self, equations: NormalEquations, effects: Mapping[str, Effect], noise_sd: float
    ) -> None:
        self.equations = equations
        self.effects = dict(effects)
        self.noise_sd = noise_sd
        self.variance_sampler: Callable[[int], list[VarianceComponents]] | None = None
        self._whitening_matrix = _build_whitening_matrix(equations, effects)
        prior_precision = self._whitening_matrix.T @ self._whitening_matrix
        precision = equations.gram_matrix / noise_sd**2 + prior_precision
        self._permutation = equations.elimination_order
        if self._permutation is not None:
            precision = precision[:, self._permutation][self._permutation]
        self._lu = splu(
            precision,
            permc_spec="MMD_AT_PLUS_A" if self._permutation is None else "NATURAL",
            diag_pivot_thresh=0,
            panel_size=1,  # the factors are too sparse to gain from blocking
            relax=1,
            options={"SymmetricMode": True},
        )
        if self._permutation is None:
            equations.elimination_order = self._lu.perm_c.argsort()
        self.mean = self._solve_system(equations.moment_vector / noise_sd**2)

    @cached_property
    def deviance(self) -> float:
        """Minus twice the restricted log likelihood, up to a constant."""
        equations = self.equations
        residuals = equations.outcome - equations.design @ self.mean
        data_term = equations.weights @ residuals**2 / self.noise_sd**2
        prior_term = np.square(self._whitening_matrix @ self.mean).sum()
        # log(det(posterior precision) / det(prior precision)), from their triangular factors.
        posterior_pivots = np.abs(self._lu.U.diagonal())
        prior_pivots = self._whitening_matrix.diagonal() ** 2
        log_determinant_ratio = np.log(posterior_pivots / prior_pivots).sum()
        noise_term = 2 * np.count_nonzero(equations.weights) * math.log(self.noise_sd)
        return float(data_term + prior_term + log_determinant_ratio + noise_term)

    def summarize_effect(self, name: str, include_sd: bool = True) -> pd.DataFrame:
        """Return an effect's posterior, with one row per level and covariate.

        The columns are the level's keys, `on`, `mean` and, with `include_sd`, `sd`, which takes
        most of the time.
        """
        term, indices = self.equations.terms[name], self._get_coefficient_indices(name)
        level_indices = np.arange(term.coefficient_count) // term.covariate_count
        table = term.levels.iloc[level_indices].reset_index(drop=True)
        table["on"] = self.effects[name].covariates * len(term.levels)
        table["mean"] = self.mean[indices]
        if include_sd:
            identity = sparse.eye_array(len(self.mean), format="csr")
            table["sd"] = self._compute_sd(identity[indices])
        return table

    def predict(
        self, rows: ArrayLike, effect_names: Iterable[str] | None = None, include_sd: bool = True
    ) -> pd.DataFrame:
        """Return the posterior `mean` and `sd` of a sum of effects, excluding the noise.

        Args:
            rows: A Boolean mask or integer indices that select rows of the fitted data.
            effect_names: The effects to sum. None sums all of them.
            include_sd: Whether to compute the `sd` column.
        """
        design = self._select_design(rows, effect_names)
        table = pd.DataFrame({"mean": design @ self.mean}, self.equations.index[np.asarray(rows)])
        return table.assign(sd=self._compute_sd(design)) if include_sd else table

    def predict_joint(
        self, rows: ArrayLike, effect_names: Iterable[str] | None = None
    ) -> tuple[Array, Array]:
        """Return what `predict` does as a mean `(row,)` and a full covariance `(row, row)`."""
        design = self._select_design(rows, effect_names)
        return design @ self.mean, design @ self._solve_system(design.T.toarray())

    def sample_variance_components(self, sample_count: int = 2000) -> list[VarianceComponents]:
        """Sample the variance components, for an interval on any function of them.

        Components that were given rather than estimated are the same in every sample.
        """
        if self.variance_sampler:
            return self.variance_sampler(sample_count)
        return [(self.effects, self.noise_sd)] * sample_count

    def summarize_standard_deviations(self) -> pd.DataFrame:
        """Return each standard deviation by name: `sd`, and a 95% interval `low` to `high`."""
        table = pd.Series(_label_standard_deviations(self.effects, self.noise_sd)).to_frame("sd")
        samples = pd.DataFrame(
            _label_standard_deviations(*sample) for sample in self.sample_variance_components()
        )
        return table.assign(low=samples.quantile(0.025), high=samples.quantile(0.975))

    def _solve_system(self, right_hand_side: Array) -> Array:
        """Solve `precision @ x = right_hand_side`."""
        if self._permutation is None:
            return np.asarray(self._lu.solve(right_hand_side))
        solution = self._lu.solve(right_hand_side[self._permutation])
        return np.asarray(solution[self._permutation.argsort()])

    def _get_coefficient_indices(self, name: str) -> Array:
        """Return the indices of an effect's coefficients in `mean`."""
        coefficient_count = self.equations.terms[name].coefficient_count
        return np.asarray(self.equations.term_offsets[name] + np.arange(coefficient_count))

    def _select_design(self, rows: ArrayLike, effect_names: Iterable[str] | None) -> Any:
        """Return `rows` of the sparse design matrix, with other effects' columns zeroed."""
        column_mask = np.zeros(len(self.mean))
        for name in self.effects if effect_names is None else effect_names:
            column_mask[self._get_coefficient_indices(name)] = 1
        row_indices = np.arange(len(self.equations.index))[np.asarray(rows)]
        return self.equations.design[row_indices].multiply(column_mask).tocsr()

    def _compute_sd(self, design: Any, batch_size: int = 256) -> Array:
        """Compute the posterior sd of each row of `design @ mean`, in batches to bound memory."""
        variances = np.zeros(design.shape[0])
        for start in range(0, len(variances), batch_size):
            batch = design[start : start + batch_size].T.toarray()
            variances[start : start + batch_size] = (batch * self._solve_system(batch)).sum(axis=0)
        return np.sqrt(variances)


def _build_whitening_matrix(equations: NormalEquations, effects: Mapping[str, Effect]) -> Any:
    """Build the sparse matrix that makes every coefficient standard normal under the prior."""
    blocks = []
    for name, term in equations.terms.items():
        rows, columns, values = term.build_whitening_entries(effects[name])
        offset = equations.term_offsets[name]
        blocks.append((offset + rows, offset + columns, values))
    rows, columns, values = map(np.concatenate, zip(*blocks, strict=True))
    return sparse.csr_array((values, (rows, columns)), equations.gram_matrix.shape)


def _label_standard_deviations(effects: Mapping[str, Effect], noise_sd: float) -> dict[str, float]:
    sd_by_label = {"noise": noise_sd}
    for name, effect in effects.items():
        variances = effect.covariance.diagonal()
        for covariate, variance in zip(effect.covariates, variances, strict=True):
            label = name if covariate == INTERCEPT else f"{name} {covariate}"
            sd_by_label[label] = math.sqrt(variance)
        if effect.time_column and effect.step_sd:
            sd_by_label[f"{name} step"] = effect.step_sd
    return sd_by_label
