"""How a number of stops divides the laps left, which compounds it uses, and what they cost."""

from typing import TYPE_CHECKING

import numpy as np

from lapcast.common.schema import Array
from lapcast.features.rows import FeatureRows
from lapcast.features.stage import Feature, Stage, declare
from lapcast.features.tyre_choices import encode_tyre_kind
from lapcast.forecasting.boosters import predict_masked
from lapcast.priors.race_pace import HARD, MEDIUM, SOFT, WET

if TYPE_CHECKING:
    from xgboost import Booster

MEDIUM_SET_COUNT = 3  # in a weekend's allocation
HARD_SET_COUNT = 2


class NextStint(Stage):
    """The stint for which a set is chosen: the inputs that tell one plan from another."""

    stop_count: Feature = declare("Stops in the plan", "", "From now, with the one in question")
    laps_to_stop: Feature = declare("Laps to the stop", "laps", "If the stints come out equal")
    next_stint_laps: Feature = declare("Next stint", "laps", "If the stints come out equal")


def describe_next_stint(features: FeatureRows, stop_count: Array, stops_now: Array) -> NextStint:
    """Describe the next stint of a plan of `stop_count` stops.

    `stops_now` is the probability that the first of them is made at once.
    """
    stop_count = stop_count.clip(1)
    laps_to_stop = _count_laps_on_this_set(features, stop_count) * (1 - stops_now)
    next_stint_laps = (features.field_laps_left - laps_to_stop) / stop_count
    return NextStint(
        stop_count=stop_count, laps_to_stop=laps_to_stop, next_stint_laps=next_stint_laps
    )


def describe_unknown_stint(
    features: FeatureRows, stop_count: Array, cheap_stop: Array
) -> NextStint:
    """Describe the first stint whose compound is unknown: one being fitted, or else the next."""
    is_fitting = is_fitting_tyres(features)
    return describe_next_stint(
        features, stop_count + is_fitting, np.maximum(cheap_stop, is_fitting)
    )


def is_fitting_tyres(features: FeatureRows) -> Array:
    """Mark the cars whose new set is not listed yet."""
    return np.asarray(np.isnan(features.tyre) & np.isfinite(features.last_tyre))


def predict_compounds(
    features: FeatureRows, stint: NextStint, booster: "Booster", compound_owed: Array
) -> Array:
    """Predict each kind of tyre that the rules, the allocation and the weather allow for `stint`.

    Args:
        features: The rows.
        stint: The stint for which the set is chosen.
        booster: The classifier of compounds.
        compound_owed: The probability that a last set has to differ from `last_tyre`.

    Returns:
        `(timestamp, car, kind)` probabilities.
    """
    must_change = compound_owed * (2 - stint.stop_count).clip(0, 1)
    is_legal = 1 - must_change[..., None] * encode_tyre_kind(features.last_tyre)
    is_legal[..., MEDIUM] *= features.medium_sets < MEDIUM_SET_COUNT
    is_legal[..., HARD] *= features.hard_sets < HARD_SET_COUNT
    is_legal[..., WET] *= (features.field_on_wets > 0) | (features.rain > 0)
    is_legal[..., SOFT] += ~is_legal.any(-1)
    predicted = predict_masked(booster, features.arrays | stint.arrays, features.running > 0)
    weight = (predicted + 1e-9) * is_legal
    return np.asarray(weight / weight.sum(-1, keepdims=True), np.float32)


class TyreCosts:
    """The seconds that compound and wear cost from now to the flag."""

    def __init__(
        self,
        features: FeatureRows,
        unknown_kind: Array,
        implied_weight: float,
    ) -> None:
        """`unknown_kind` holds the probability of each kind of tyre for an unlisted set."""
        self._features = features
        self._paces = features.stack_paces()
        self._wear = _estimate_planning_wear(features, implied_weight)
        is_known = np.isfinite(features.tyre)[..., None]
        kind = np.where(is_known, encode_tyre_kind(features.tyre), unknown_kind).astype(np.float32)
        self.new_tyre_pace, self.wear = self.describe_set(kind)
        self.measured_wear = (kind * features.stack_wear()).sum(-1)

    def describe_set(self, kind: Array) -> tuple[Array, Array]:
        """Return the pace when new, and the wear, from the probability of each kind of tyre."""
        return (kind * self._paces).sum(-1), (kind * self._wear).sum(-1)

    def compute_gain(self, kind: Array) -> Array:
        """Compute the seconds that the first lap on a new set of `kind` gains on this set."""
        new_pace, new_wear = self.describe_set(kind)
        present_pace = self.new_tyre_pace + self.wear * self._features.tyre_laps
        return np.asarray(present_pace - new_pace - new_wear)

    def compute_costs_by_count(self, size: int, stops_now: Array | int, next_kind: Array) -> Array:
        """Compute the cost of 0 to `size` - 1 stops, on a new first axis."""
        stop_counts = np.arange(size, dtype=np.float32)[:, None, None]
        return self.compute_cost(stop_counts, stops_now, next_kind)

    def compute_cost(self, stop_count: Array, stops_now: Array | int, next_kind: Array) -> Array:
        """Compute the seconds of a plan whose new sets have the probabilities `next_kind`."""
        features = self._features
        laps, age = features.field_laps_left, features.tyre_laps
        next_pace, next_wear = self.describe_set(next_kind)

        def compute_split_cost(on_this_set: Array | float) -> Array:
            on_new_sets = laps - on_this_set
            this_set = on_this_set * (self.new_tyre_pace + self.wear * (age + on_this_set / 2))
            new_sets = on_new_sets * (next_pace + next_wear * on_new_sets / stop_count.clip(1) / 2)
            return np.asarray(this_set + new_sets)

        later = compute_split_cost(_count_laps_on_this_set(features, stop_count))
        return np.asarray(later + stops_now * (stop_count > 0) * (compute_split_cost(0) - later))


def _count_laps_on_this_set(features: FeatureRows, stop_count: Array) -> Array:
    """Count the laps until the next stop, with stints as equal as they can still be."""
    laps, age = features.field_laps_left, features.tyre_laps
    equal_stints = (age + laps) / (stop_count + 1) - age
    return np.asarray(np.minimum(np.maximum(equal_stints, features.stay_out_laps), laps))


def _estimate_planning_wear(features: FeatureRows, implied_weight: float) -> Array:
    """Estimate the wear of each kind of tyre for a car that pushes.

    Drivers manage their tyres, so lap times show less wear than a circuit's usual stops imply.
    """
    stops, measured = features.usual_stops, features.stack_wear()
    implied = 2 * features.pit_loss * (stops + 0.5) * (stops + 1.5) / features.grand_prix_laps**2
    hidden = implied_weight * (implied - features.tyre_wear)
    return np.asarray(
        np.maximum(measured + hidden[..., None], measured * max(1 - implied_weight, 0)), np.float32
    )
