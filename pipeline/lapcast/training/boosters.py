"""A booster's inputs and parameters, and how each strategy booster is fitted."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xgboost
from scipy.special import logit

from lapcast.common.schema import Array
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.boosters import build_input_matrix
from lapcast.forecasting.pairwise import compute_sigmoid
from lapcast.forecasting.parameters import ModelParameters
from lapcast.forecasting.strategy.stints import (
    describe_next_stint,
    describe_unknown_stint,
    is_fitting_tyres,
)
from lapcast.forecasting.strategy.stop_counts import compute_log_odds, compute_optional_share
from lapcast.forecasting.strategy.stop_inputs import build_stop_inputs, can_stop_cheaply
from lapcast.training.samples import Labels

Loss = Callable[[Array], tuple[Array, Array]]  # the gradient and Hessian at some predictions

# A stop that everyone makes later, as for rain, changes no position. So this share of an error that
# is common to a whole field is ignored.
COMMON_ERROR_SHARE = 0.7


@dataclass(frozen=True)
class BoosterConfig:
    """XGBoost's parameters, and the names of the inputs by constraint, separated by spaces.

    A constraint overrides a name in `unconstrained`.
    """

    round_count: int
    parameters: Mapping[str, Any]
    monotone_increasing: str = ""
    monotone_decreasing: str = ""
    unconstrained: str = ""

    @property
    def constraints(self) -> dict[str, int]:
        """XGBoost's monotone constraint for each input, in the booster's order."""
        kinds = {0: self.unconstrained, 1: self.monotone_increasing, -1: self.monotone_decreasing}
        return {name: sign for sign, names in kinds.items() for name in names.split()}

    def add_inputs(self, names: Iterable[str]) -> Self:
        """Return a copy with more unconstrained inputs."""
        return replace(self, unconstrained=" ".join([self.unconstrained, *names]))

    def fit(
        self,
        inputs: Mapping[str, Array],
        mask: Array,
        weight: Array,
        target: Array | None = None,
        loss: Loss | None = None,
        offset: Array | None = None,
    ) -> xgboost.Booster:
        """Fit the cells of `mask` to a `target`, or to a `loss` of their predictions.

        Every array is `(timestamp, car)`. A classifier's `offset` is added to its log-odds.
        """
        names = list(self.constraints)
        if not mask.any():  # as for cheap stops in races with no safety car
            return self._fit_constant(names)
        matrix = xgboost.QuantileDMatrix(
            build_input_matrix(inputs, names, mask),
            None if target is None else target[mask],
            weight=weight[mask],
            base_margin=None
            if offset is None
            else offset[mask] + logit(self.parameters["base_score"]),
            feature_names=names,
            nthread=1,
        )
        parameters = {"monotone_constraints": tuple(self.constraints.values()), "nthread": 1}
        parameters |= self.parameters
        objective = (lambda predicted, _: loss(predicted)) if loss else None
        return xgboost.train(parameters, matrix, self.round_count, obj=objective)

    def _fit_constant(self, names: list[str]) -> xgboost.Booster:
        """Build a booster that reads `names` and has no trees."""
        matrix = xgboost.DMatrix(np.zeros((1, len(names))), [0], feature_names=names)
        return xgboost.train({"base_score": 0.5, "nthread": 1, **self.parameters}, matrix, 0)


def fit_stops(
    config: BoosterConfig, features: FeatureRows, labels: Labels, parameters: ModelParameters
) -> xgboost.Booster:
    """Fit the number of stops to come, as an ordinal regression."""
    mask = (features.running > 0) & (labels.retired == 0) & (features.finished == 0)
    timestamp, weight = mask.nonzero()[0], labels.weight[mask]
    laps_left = features.laps_left[mask]
    optional = compute_optional_share(features, parameters)[mask]
    made_more = labels.stops_made_later[mask][:, None] > np.arange(optional.shape[1])

    def compute_loss(scores: Array) -> tuple[Array, Array]:
        survival = compute_sigmoid(compute_log_odds(scores, laps_left, parameters))
        gradient = ((survival - made_more) * optional).sum(1)
        hessian = (survival * (1 - survival) * optional).sum(1) + 1e-3
        common = np.bincount(timestamp, gradient) / np.bincount(timestamp, hessian).clip(1e-3)
        own_gradient = gradient - COMMON_ERROR_SHARE * hessian * common[timestamp]
        return own_gradient * weight, (hessian + 0.02) * weight

    return config.fit(
        build_stop_inputs(features, parameters), mask, labels.weight, loss=compute_loss
    )


def fit_compound(config: BoosterConfig, features: FeatureRows, labels: Labels) -> xgboost.Booster:
    """Fit the kind of the next unlisted set, given the number of stops that the car went on to."""
    is_fitting = is_fitting_tyres(features)
    stop_count = np.where(is_fitting, labels.stops_made_later, labels.stops_made_later.clip(1))
    stint = describe_unknown_stint(
        features, stop_count, labels.took_cheap_stop * can_stop_cheaply(features)
    )
    kind = np.where(is_fitting, labels.unknown_tyre, labels.next_tyre)
    # In 2018 compounds had absolute names, which say nothing of the later three.
    mask = (features.running > 0) & np.isfinite(kind + features.last_tyre) & (labels.year != 2018)
    return config.fit(features.arrays | stint.arrays, mask, labels.weight, kind)


def fit_stop_lap(config: BoosterConfig, features: FeatureRows, labels: Labels) -> xgboost.Booster:
    """Fit the lap of the next stop, given the number of stops and that it is no cheap one."""
    stint = describe_next_stint(features, labels.stops_made_later, 0 * features.running)
    is_cheap = (labels.took_cheap_stop > 0) & can_stop_cheaply(features)
    mask = (features.running > 0) & np.isfinite(labels.laps_to_stop) & ~is_cheap
    share = labels.laps_to_stop / features.field_laps_left.clip(1)
    return config.fit(features.arrays | stint.arrays, mask, labels.weight, share)
