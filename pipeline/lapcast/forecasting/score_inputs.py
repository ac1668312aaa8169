"""The inputs of the scores: what makes a car faster or slower from here to the flag.

A score is in seconds a lap, so a linear input whose effect does not last is divided by the laps
left.
"""

import numpy as np

from lapcast.common.arrays import fill_nan
from lapcast.common.schema import Array
from lapcast.features.rows import FeatureRows
from lapcast.features.stage import Feature, Stage, declare
from lapcast.forecasting.net_position import compute_net_position
from lapcast.forecasting.pairwise import subtract_field_mean
from lapcast.forecasting.parameters import ModelParameters
from lapcast.forecasting.strategy.plans import StrategyPlans, compute_passable_share
from lapcast.forecasting.time_components import TimeComponents

SPARE_LAPS = 2  # added to the laps left, so that the score still counts on the last lap; assumed


class ScoreInputs(Stage):
    """The linear score's inputs, proportional to seconds a lap, and two that they share."""

    net_position: Feature = declare(
        "Net position", "place", "Expected position once stops are evened out and penalties served"
    )
    tyre_pace: Feature = declare(
        "Tyre pace", "s a lap", "Mean cost of compound and wear to the flag, against the field"
    )
    usable_pace: Feature = declare(
        "Pace on like tyres", "", "`pace` with any reserve, discounted where passing is hard"
    )
    tyre_offset: Feature = declare(
        "Compound and wear, to the flag", "", "`tyre_pace`, discounted where passing is hard"
    )
    track_position: Feature = declare(
        "Cars to pass, once stops are made", "", "`net_position`, centred and scaled"
    )
    clear_air: Feature = declare(
        "Running at the front", "", "Logarithm of `net_position`, centred and scaled"
    )
    momentum: Feature = declare("Recent lap times", "", "`recent_pace`, scaled by the laps left")
    lap_times: Feature = declare("Lap times against the field", "", "`race_pace`, scaled")
    held_up: Feature = declare("Share of laps spent in traffic", "", "`traffic`, scaled")
    slow_lap: Feature = declare(
        "Last lap against the field", "", "`time_lost` beyond the usual noise, over the laps left"
    )
    slow_lap_1: Feature = declare("The lap before that", "", "`slow_lap`, one lap earlier")
    expected_pace: Feature = declare(
        "Pace expected before the race", "", "`prior_pace` times `race_left`"
    )


class RelativeInputs(Stage):
    """The regressor's inputs that compare a car with the field."""

    positions_to_gain: Feature = declare("Positions to gain", "", "`position` less `net_position`")
    relative_later_stops: Feature = declare(
        "Later stops, centred", "", "`later_stops` less the field's mean"
    )
    relative_form: Feature = declare("Form, centred", "points", "The same of `recent_points`")


def count_scored_laps(features: FeatureRows) -> Array:
    """Count the laps over which a score, in seconds a lap, applies."""
    return np.asarray((features.laps_to_run + SPARE_LAPS) * (1 - features.finished))


def compute_score_inputs(
    features: FeatureRows,
    plans: StrategyPlans,
    components: TimeComponents,
    parameters: ModelParameters,
) -> ScoreInputs:
    """Scale pace, tyres and position by how much each can matter in the laps left."""
    laps, running = features.laps_to_run + SPARE_LAPS, features.running
    wet = fill_nan(features.field_on_wets, 0)
    # Pace counts only on laps that will be run, and little where hardly anyone passes.
    pace_share = features.laps_to_run / laps * compute_passable_share(features, parameters)
    position_value = (
        np.exp(parameters.position_difficulty_exponent * features.hard_to_pass)
        * parameters.wet_input_ratio**wet
        / np.sqrt(laps)
    )
    position = compute_net_position(features, plans, components, parameters)
    tyre_pace = subtract_field_mean(plans.tyre_seconds / features.field_laps_left.clip(1), running)

    def compute_excess(time_lost: Array) -> Array:
        return (fill_nan(time_lost, 0) - parameters.lap_noise_seconds).clip(0, features.pit_loss)

    return ScoreInputs(
        net_position=position,
        tyre_pace=tyre_pace,
        usable_pace=_estimate_full_pace(features, parameters)
        * pace_share
        * parameters.wet_input_ratio**wet,
        tyre_offset=tyre_pace * pace_share,
        track_position=subtract_field_mean(position, running) * position_value,
        clear_air=subtract_field_mean(np.log(position), running) * position_value,
        momentum=features.recent_pace * pace_share / np.sqrt(laps),
        lap_times=features.race_pace * pace_share,
        held_up=features.traffic * pace_share,
        slow_lap=compute_excess(features.time_lost) / laps,
        slow_lap_1=compute_excess(features.time_lost_lag_1) / laps,
        expected_pace=features.prior_pace * features.race_left,
    )


def compute_relative_inputs(
    features: FeatureRows, plans: StrategyPlans, net_position: Array
) -> RelativeInputs:
    """Centre some features on the field's mean."""
    running = features.running
    return RelativeInputs(
        positions_to_gain=features.position - net_position,
        relative_later_stops=subtract_field_mean(plans.later_stops, running),
        relative_form=subtract_field_mean(features.recent_points, running),
    )


def _estimate_full_pace(features: FeatureRows, parameters: ModelParameters) -> Array:
    """Estimate the seconds a lap against the field, on like tyres, of a car that has to push."""
    pace = subtract_field_mean(features.pace, features.running)
    form = subtract_field_mean(features.recent_points, features.running)
    reserve = parameters.pace_reserve_share * (-pace - parameters.managed_pace_seconds).clip(0)
    excess_form = (form - parameters.dominance_points).clip(0)
    dominance = parameters.dominance_seconds_per_point * excess_form
    # Qualifying sets most of `pace`, and understates a car that usually finishes ahead of it.
    race_day_points = fill_nan(features.race_day_gain * features.recent_points, 0)
    race_day = parameters.race_day_seconds_per_point * race_day_points
    return np.asarray(pace - reserve - dominance - race_day)
