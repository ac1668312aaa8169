"""A local-level (Kalman) filter over races, with a random effect for each circuit."""

from typing import NamedTuple

import numpy as np

from lapcast.common.schema import Array
from lapcast.priors.evidence import Measurements, get_rules_era, get_session_year

INITIAL_LEVEL_VARIANCE = 0.01  # assumed; it affects only the first races of a series


class Variances(NamedTuple):
    """The parameters of `value = level + circuit effect + noise`, where the level is a random walk.

    Attributes:
        noise: Of a measurement with weight 1.
        circuit: Of the circuit effects.
        race_step: Of the level's step before every race.
        season_step: Added to that for each season boundary.
        rule_change_step: Added to both for each change of rules.
    """

    noise: float
    circuit: float
    race_step: float
    season_step: float
    rule_change_step: float


class FilterResult(NamedTuple):
    """The level after the last race, and each race's prediction from the races before it."""

    level: float
    errors: Array
    error_variances: Array

    @property
    def log_likelihoods(self) -> Array:
        """The Gaussian log density of each measurement, given the earlier ones."""
        variances = self.error_variances
        return np.asarray(-(np.log(2 * np.pi * variances) + self.errors**2 / variances) / 2)


def run_level_filter(series: Measurements, variances: Variances) -> FilterResult:
    """Filter `series` in session order, from a level of 0.

    The covariance between the level and the circuit effects is dropped after each update, so an
    update takes constant time.
    """
    years = get_session_year(series.session)
    eras = get_rules_era(years)
    step_variances = (
        variances.race_step
        + variances.season_step * np.diff(years, prepend=years[:1])
        + variances.rule_change_step * np.diff(eras, prepend=eras[:1])
    )
    columns = (series.of, series.value, variances.noise / series.weight, step_variances)
    level, level_variance = 0.0, INITIAL_LEVEL_VARIANCE
    effects: dict[str, tuple[float, float]] = {}  # the mean and variance, by circuit id
    errors, error_variances = [], []
    for circuit_id, value, noise_variance, step_variance in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        level_variance += step_variance
        effect, effect_variance = effects.get(circuit_id, (0.0, variances.circuit))
        error = value - level - effect
        error_variance = level_variance + effect_variance + noise_variance
        level_gain, effect_gain = level_variance / error_variance, effect_variance / error_variance
        level, level_variance = level + level_gain * error, level_variance * (1 - level_gain)
        if circuit_id:
            effects[circuit_id] = effect + effect_gain * error, effect_variance * (1 - effect_gain)
        errors.append(error)
        error_variances.append(error_variance)
    return FilterResult(level, np.array(errors), np.array(error_variances))
