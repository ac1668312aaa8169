"""The feature rows: the one input of the forecast in training, replay and live."""

from typing import TypeVar

import numpy as np

from lapcast.features.inputs import FeatureInputs
from lapcast.features.lags import LagFeatures, compute_lag_features
from lapcast.features.pace import PaceFeatures, compute_pace_features
from lapcast.features.pre_race import PriorFeatures, compute_prior_features
from lapcast.features.racing import (
    FlagFeatures,
    OrderFeatures,
    ProgressFeatures,
    compute_flag_features,
    compute_order_features,
    compute_progress_features,
)
from lapcast.features.recent_results import FormFeatures
from lapcast.features.season import SeasonFeatures, compute_season_features
from lapcast.features.stage import Stage
from lapcast.features.stints import (
    StintFeatures,
    WetTyreFeatures,
    compute_stint_features,
    compute_wet_tyre_features,
)
from lapcast.features.tyre_choices import (
    ChoiceFeatures,
    CompoundFeatures,
    compute_choice_features,
    compute_compound_features,
)

StageT = TypeVar("StageT", bound=Stage)


class FeatureRows(
    OrderFeatures,
    ProgressFeatures,
    FlagFeatures,
    PaceFeatures,
    WetTyreFeatures,
    StintFeatures,
    CompoundFeatures,
    ChoiceFeatures,
    LagFeatures,
    PriorFeatures,
    FormFeatures,
    SeasonFeatures,
):
    """Everything that is read from the race and the priors, as float32 `(timestamp, car)`."""


def build_feature_rows(inputs: FeatureInputs) -> FeatureRows:
    """Compute every group of features at the timestamps of `inputs.state`."""
    stints = compute_stint_features(inputs)
    rows = FeatureRows.from_stages(
        compute_order_features(inputs),
        compute_progress_features(inputs),
        compute_flag_features(inputs),
        compute_pace_features(inputs),
        compute_wet_tyre_features(inputs),
        stints,
        compute_compound_features(inputs),
        compute_choice_features(inputs.state, stints),
        compute_lag_features(inputs),
        compute_prior_features(inputs),
        compute_season_features(inputs),
        inputs.form,
    )
    return broadcast_stage(rows, inputs.state.position.shape)


def broadcast_stage(stage: StageT, shape: tuple[int, ...]) -> StageT:
    """Copy every array of `stage` to float32 of `shape`, in one allocation."""
    block = np.empty((len(stage.arrays), *shape), np.float32)
    for destination, values in zip(block, stage.arrays.values(), strict=True):
        destination[:] = values
    return stage.from_array(block)
