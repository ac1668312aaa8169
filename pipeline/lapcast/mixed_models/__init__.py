"""Linear mixed models, solved exactly with one sparse factorisation and no MCMC.

    model = fit_mixed_model(laps, "seconds", {
        "race": Effect(by="race", sd=FIXED_EFFECT_SD),           # a fixed intercept per race
        "fuel": Effect(on="laps_left", sd=FIXED_EFFECT_SD),      # one fixed slope
        "wear": Effect(by="compound", on="age", sd=0.03),        # random slopes, known sd
        "driver": Effect(by="driver", on=(INTERCEPT, "wet")),    # correlated, estimated sds
        "car": Effect(by="team", time_column="year", sd=1.0, step_sd=0.4),  # a random walk
    })
    model.summarize_effect("car")                                # team, year, on, mean, sd
    model.predict(laps["seconds"].isna(), ["driver", "car"])     # mean, sd
    model.summarize_standard_deviations()                        # estimates with intervals

Rows whose outcome is NaN do not enter the likelihood, but get their effects like any other row.
Add such rows to predict for an unseen group or a future time.
"""

from collections.abc import Mapping

import pandas as pd

from lapcast.mixed_models.effects import FIXED_EFFECT_SD, INTERCEPT, Z95, Effect, NormalEquations
from lapcast.mixed_models.posterior import MixedModelFit

__all__ = ["FIXED_EFFECT_SD", "INTERCEPT", "Z95", "Effect", "MixedModelFit", "fit_mixed_model"]


def fit_mixed_model(
    data: pd.DataFrame,
    outcome_column: str,
    effects: Mapping[str, Effect],
    noise_sd: float | None = None,
    weight_column: str | None = None,
    use_flat_sd_prior: bool = False,
) -> MixedModelFit:
    """Fit the outcome as the sum of `effects` and an error with sd `noise_sd / sqrt(weight)`.

    Args:
        data: One row per observation, with every column that `effects` names.
        outcome_column: The response. Rows where it is NaN are predicted but not fitted.
        effects: The model's terms, by name.
        noise_sd: The residual standard deviation at weight 1. None estimates it by REML.
        weight_column: Non-negative precision weights. None gives every row weight 1.
        use_flat_sd_prior: Put a flat prior on each estimated standard deviation, which keeps the
            estimate above zero.

    Returns:
        The posterior. Its `effects` and `noise_sd` have every standard deviation set, so passing
        them to another fit skips REML.
    """
    equations = NormalEquations(data, outcome_column, effects, weight_column)
    if noise_sd and all(effect.has_known_variances for effect in effects.values()):
        return MixedModelFit(equations, effects, noise_sd)
    from lapcast.mixed_models.reml import RemlOptimizer

    optimizer = RemlOptimizer(equations, effects, noise_sd, use_flat_sd_prior)
    model = MixedModelFit(equations, *optimizer.unpack_parameters(optimizer.optimum))
    model.variance_sampler = optimizer.sample_variance_components
    return model
