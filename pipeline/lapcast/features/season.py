"""Features of the season as a whole, from the races before this one."""

import numpy as np

from lapcast.features.inputs import FeatureInputs
from lapcast.features.stage import Feature, Stage, declare
from lapcast.priors.circuits import CircuitPrior


class SeasonFeatures(Stage):
    """The field's levels, net of circuit effects. Each is 0 at its long-run value."""

    season_retirement_log_odds: Feature = declare(
        "Season's retirement rate",
        "",
        "Log odds of retiring after lap 1 at the season's rate, minus those at the long-run rate",
    )
    season_log_dispersion: Feature = declare(
        "Season's dispersion",
        "",
        "Logarithm of the finishers' change of rank from the grid, over its long-run value",
    )


def compute_season_features(inputs: FeatureInputs) -> SeasonFeatures:
    """Convert the season's factors to additive offsets."""
    long_run_hazard = CircuitPrior.retirements
    odds_ratio = np.expm1(long_run_hazard * inputs.season.retirements) / np.expm1(long_run_hazard)
    return SeasonFeatures(
        season_retirement_log_odds=np.array(np.log(odds_ratio)),
        season_log_dispersion=np.array(np.log(inputs.season.dispersion)),
    )
