"""Estimates a model's variance components by restricted maximum likelihood (REML)."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from lapcast.common.schema import Array
from lapcast.mixed_models.effects import Effect, NormalEquations
from lapcast.mixed_models.posterior import MixedModelFit, VarianceComponents


class FreeParameter(NamedTuple):
    """A parameter to estimate: a log standard deviation, or an off-diagonal Cholesky ratio."""

    is_log: bool
    effective_sample_size: float  # approximate


def _list_free_parameters(
    equations: NormalEquations, effects: Mapping[str, Effect], noise_sd: float | None
) -> list[FreeParameter]:
    """List the parameters in the order that `RemlOptimizer.unpack_parameters` reads them."""
    parameters = []
    if noise_sd is None:
        parameters.append(FreeParameter(True, float(np.count_nonzero(equations.weights))))
    for name, effect in effects.items():
        term = equations.terms[name]
        if effect.sd is None:
            for row, column in zip(*np.tril_indices(term.covariate_count), strict=True):
                parameters.append(FreeParameter(row == column, len(term.initial_levels) / 10))
        if effect.time_column and effect.step_sd is None:
            parameters.append(FreeParameter(True, len(term.subsequent_levels) / 20))
    return parameters


class RemlOptimizer:
    """Estimates, on construction, every standard deviation that is None.

    Attributes:
        scale: The preconditioner. A parameter vector holds each free parameter times its scale,
            which roughly equalises the objective's curvature.
        optimum: The parameter vector that minimises the objective.
    """

    def __init__(
        self,
        equations: NormalEquations,
        effects: Mapping[str, Effect],
        noise_sd: float | None,
        use_flat_sd_prior: bool,
    ) -> None:
        self.equations = equations
        self.effects = effects
        self.noise_sd = noise_sd
        self.outcome_sd = float(equations.outcome[equations.weights > 0].std()) or 1.0
        free_parameters = _list_free_parameters(equations, effects, noise_sd)
        is_log, sample_sizes = np.array(free_parameters, float).T
        self.scale = np.sqrt(np.maximum(sample_sizes, 1))
        # A flat prior on a standard deviation has a log density that is linear in its log.
        self.log_prior_slope = is_log * use_flat_sd_prior
        initial_values = -is_log
        if noise_sd is None:
            initial_values[0] = -0.2
        self.optimum = minimize(
            self.compute_objective,
            initial_values * self.scale,
            method="L-BFGS-B",
            bounds=np.outer(self.scale, [-9, 6]),
            options={"eps": 1e-4, "ftol": 1e-10, "gtol": 0.02, "maxcor": 30},
        ).x

    def unpack_parameters(self, parameters: Array) -> VarianceComponents:
        """Convert a scaled parameter vector to variance components."""
        values = iter(parameters / self.scale)
        noise_sd = self.noise_sd or self.outcome_sd * math.exp(next(values))
        effects = {}
        for name, effect in self.effects.items():
            if effect.sd is None:
                factor = np.zeros((len(effect.covariates),) * 2)
                for i in range(len(factor)):
                    factor[i, :i] = [next(values) * factor[j, j] for j in range(i)]
                    factor[i, i] = self.outcome_sd * math.exp(next(values))
                effect = replace(effect, sd=factor if len(factor) > 1 else float(factor[0, 0]))
            if effect.time_column and effect.step_sd is None:
                effect = replace(effect, step_sd=self.outcome_sd * math.exp(next(values)))
            effects[name] = effect
        return effects, noise_sd

    def compute_objective(self, parameters: Array) -> float:
        """Compute the negative restricted log likelihood, less any log prior."""
        deviance = MixedModelFit(self.equations, *self.unpack_parameters(parameters)).deviance
        log_prior = self.log_prior_slope @ (parameters / self.scale)
        return float(deviance / 2 - log_prior)

    @cached_property
    def hessian(self) -> Array:
        """The Hessian of the objective at `optimum`, by finite differences."""
        step_size = 0.05
        steps = step_size * np.eye(len(self.optimum))
        centre = self.compute_objective(self.optimum)
        forward = np.array([self.compute_objective(self.optimum + step) for step in steps])
        backward = np.array([self.compute_objective(self.optimum - step) for step in steps])
        differences = np.diag(forward + backward - 2 * centre)
        for i, j in zip(*np.tril_indices(len(steps), -1), strict=True):
            joint = self.compute_objective(self.optimum + steps[i] + steps[j])
            differences[i, j] = differences[j, i] = joint - forward[i] - forward[j] + centre
        return np.asarray(differences / step_size**2)

    def sample_variance_components(self, sample_count: int) -> list[VarianceComponents]:
        """Sample from the Laplace approximation at `optimum`, with a fixed seed."""
        precision = self.hessian * np.outer(self.scale, self.scale)
        eigenvalues, eigenvectors = np.linalg.eigh(precision)
        eigenvalues = np.maximum(eigenvalues, 0.1)  # bounds the variance in a flat direction
        normals = np.random.default_rng(0).standard_normal((sample_count, len(self.optimum)))
        offsets = normals / np.sqrt(eigenvalues) @ eigenvectors.T * self.scale
        return [self.unpack_parameters(parameters) for parameters in self.optimum + offsets]
