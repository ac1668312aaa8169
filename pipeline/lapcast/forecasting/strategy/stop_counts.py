"""How many more stops each car will make, and whether one comes under the present flag."""

from typing import TYPE_CHECKING

import numpy as np

from lapcast.common.arrays import compute_median, fill_nan
from lapcast.common.schema import Array
from lapcast.features.rows import FeatureRows
from lapcast.features.stage import Feature, Stage, declare
from lapcast.forecasting.boosters import predict_masked
from lapcast.forecasting.pairwise import compute_pairwise_differences, compute_sigmoid, scale_odds
from lapcast.forecasting.parameters import ModelParameters
from lapcast.forecasting.strategy.stop_inputs import (
    MAX_SCORING_POSITION,
    build_cheap_stop_inputs,
    build_stop_inputs,
    can_stop_cheaply,
    estimate_forced_stops,
)

if TYPE_CHECKING:
    from xgboost import Booster

MAX_STOP_COUNT = 3
TYPICAL_LAPS_LEFT = 30  # a unit, on which only the offset of the booster depends
LIMIT_STOP_PROBABILITY = 0.9  # of a cheap stop that spares one which a stint limit demands; assumed


class StopCounts(Stage):
    """The distribution of the number of stops to come."""

    first_stop: Feature = declare("A stop", "", "Probability of at least one more stop")
    second_stop: Feature = declare("Two stops", "", "Probability of at least two more")
    third_stop: Feature = declare("Three stops", "", "Probability of at least three more")
    stops_to_come: Feature = declare("Stops to come", "", "Expected number of further stops")
    takes_cheap_stop: Feature = declare(
        "Takes a cheap stop", "", "Probability of a stop before this safety car or VSC ends"
    )
    later_stops: Feature = declare("Later stops", "", "`stops_to_come` less `takes_cheap_stop`")
    cancelled_stops: Feature = declare(
        "Stops called off", "", "Expected stops that a what-if's order to stay out prevents"
    )

    def stack_survival(self) -> Array:
        """Return the probability of making each stop, as `(stop, timestamp, car)`."""
        return np.stack([self.first_stop, self.second_stop, self.third_stop])

    def compute_cheap_share(self) -> Array:
        """Compute the probability that the first stop, if there is one, is a cheap one."""
        return np.asarray(self.takes_cheap_stop / self.first_stop.clip(1e-6))


def predict_stop_counts(
    features: FeatureRows, stops: "Booster", cheap_stop: "Booster", parameters: ModelParameters
) -> StopCounts:
    """Apply the boosters of the stop count and of the cheap stop, and then the rivals' response."""
    # An order to stay out delays or prevents the stops that the team would have chosen.
    scores = predict_stop_scores(
        features.replace(stay_out_laps=0 * features.running), stops, parameters
    )
    survival = compute_survival(features, scores, parameters, features.stay_out_laps)
    unordered = (
        compute_survival(features, scores, parameters) if features.stay_out_laps.any() else survival
    )
    cancelled = (unordered - survival).sum(-1)
    may_stop = can_stop_cheaply(features)
    cheap = predict_masked(cheap_stop, build_cheap_stop_inputs(features, survival), may_stop)
    at_front = (features.position <= MAX_SCORING_POSITION) & (features.cheap_stop > 0)
    cheap = scale_odds(cheap, parameters.cheap_stop_odds_ratio**at_front)
    # However many rivals are stopping, a team that has just fitted its last set keeps it.
    is_new = (features.stops > 0) * (1 - features.stint_laps / parameters.recent_choice_laps).clip(
        0
    )
    cheap *= 1 - is_new * (features.stops_owed == 0)
    cheap = np.maximum(cheap, LIMIT_STOP_PROBABILITY * may_stop * features.stop_meets_limit)
    survival[..., 0] = np.maximum(survival[..., 0], cheap)

    cover = _estimate_cover_probability(features, survival.sum(-1), parameters)
    survival = _add_stop(survival, cover)
    cheap = (cheap + may_stop * cover * (1 - cheap)).astype(np.float32)
    first, second, third = np.moveaxis(survival, -1, 0)
    return StopCounts(
        first_stop=first,
        second_stop=second,
        third_stop=third,
        stops_to_come=first + second + third,
        takes_cheap_stop=cheap,
        later_stops=(first + second + third - cheap).clip(0),
        cancelled_stops=cancelled,
    )


def predict_stop_scores(
    features: FeatureRows, booster: "Booster", parameters: ModelParameters
) -> Array:
    """Predict the ordinal score of the stops to come.

    Teams cover each other, so an uncertain stop is shrunk toward the field's total.
    """
    running = features.running > 0
    scores = predict_masked(booster, build_stop_inputs(features, parameters), running)
    # Few races are sprints or allow hardly any passing, so the booster learns too little of them.
    is_dry = ~(features.field_on_wets > 0) & ~(features.rain > 0)
    loses_position = features.places_lost_by_stop.clip(max=1)
    blocked = (features.hard_to_pass - parameters.passable_log_difficulty).clip(0) * loses_position
    scores -= is_dry * (
        parameters.blocked_log_odds * blocked + parameters.sprint_log_odds * features.sprint
    )
    total = features.stops + compute_survival(features, scores, parameters).sum(-1)
    over_field = fill_nan(total - compute_median(total, running), 0)
    over_field = over_field.clip(-parameters.max_stops_over_field, parameters.max_stops_over_field)
    return np.asarray(scores - parameters.log_odds_per_stop_over_field * over_field, np.float32)


def compute_survival(
    features: FeatureRows, scores: Array, parameters: ModelParameters, delay_laps: Array | int = 0
) -> Array:
    """Compute the probability of more than 0, 1 and 2 further stops, on a new last axis.

    No stop comes in the next `delay_laps` laps.
    """
    laps_left, optional = (
        features.laps_left - delay_laps,
        compute_optional_share(features, parameters),
    )
    log_odds = compute_log_odds(scores, laps_left, parameters)
    survival = 1 - optional * (1 - compute_sigmoid(log_odds) * (laps_left > 1)[..., None])
    # New tyres of the wrong type have to come off again, and so replace none of the field's stops.
    is_wasted = (features.stint_laps == 0) * estimate_forced_stops(features, parameters).by_loss
    # Under a red flag every car has the same free choice of tyres, and so the same prospects.
    follows_field = np.maximum(features.red_flag, is_wasted)
    if follows_field.any():
        shared = compute_median(np.moveaxis(survival, -1, 0), features.running > 0)
        shared = np.fmax(np.moveaxis(shared, 0, -1), 1 - optional)
        survival += follows_field[..., None] * (shared - survival)
    return _add_stop(survival, is_wasted)


def compute_log_odds(scores: Array, laps_left: Array, parameters: ModelParameters) -> Array:
    """Convert the booster's scores to the log-odds of more than 0, 1 and 2 stops by choice."""
    by_laps = parameters.stop_laps_left_exponent * np.log(laps_left.clip(1) / TYPICAL_LAPS_LEFT)
    thresholds = parameters.log_odds_per_further_stop * np.arange(MAX_STOP_COUNT, dtype=np.float32)
    return np.asarray((scores + by_laps)[..., None] - thresholds)


def compute_optional_share(features: FeatureRows, parameters: ModelParameters) -> Array:
    """Compute the probability that neither the rules nor the weather force each further stop."""
    forced = np.max(estimate_forced_stops(features, parameters), axis=0)
    earlier_stops = np.arange(MAX_STOP_COUNT, dtype=np.float32)
    return np.asarray(1 - (forced[..., None] - earlier_stops).clip(0, 1))


def _estimate_cover_probability(
    features: FeatureRows, stops_to_come: Array, parameters: ModelParameters
) -> Array:
    """Estimate the probability that a car follows a rival who is making a stop more than it plans.

    A stop by choice shows that the rival's team thinks it good. A stop for damage does not.
    """
    can_cover = features.can_cover * (features.laps_left > 1) * (features.stay_out_laps == 0)
    if not can_cover.any():
        return np.asarray(can_cover)
    surplus = (-compute_pairwise_differences(features.stops + stops_to_come)).clip(0, 1)
    nearness = np.exp(
        -np.abs(compute_pairwise_differences(features.gap)) / parameters.cover_range_seconds
    )
    evidence = (features.in_pit * features.chosen_stop)[:, None] * nearness
    is_urgent = (features.neutral_laps > 0) | (features.field_on_wets > 0) | (features.rain > 0)
    odds = np.where(is_urgent, parameters.urgent_cover_odds, parameters.cover_odds)
    probability = (odds / (1 + odds)).astype(np.float32)
    return np.asarray(probability * can_cover * (evidence * surplus).max(2))


def _add_stop(survival: Array, probability: Array) -> Array:
    """Mix `survival` with that of one more stop, which comes with `probability`."""
    with_stop = np.concatenate([np.ones_like(survival[..., :1]), survival[..., :-1]], -1)
    return np.asarray(survival + probability[..., None] * (with_stop - survival), np.float32)
