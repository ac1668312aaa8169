"""What the stop count rests on: the stops that are forced, and the value of the others."""

from typing import NamedTuple

import numpy as np

from lapcast.common.schema import Array
from lapcast.features.rows import FeatureRows
from lapcast.features.stage import Feature, Stage, declare
from lapcast.forecasting.pairwise import round_smoothly
from lapcast.forecasting.parameters import ModelParameters
from lapcast.forecasting.strategy.stints import TyreCosts

TYPICAL_NEW_SET = np.array([0, 0.5, 0.5, 0], np.float32)  # by kind of tyre
MAX_SCORING_POSITION = 10


class ForcedStops(NamedTuple):
    """The expected number of stops that a team cannot avoid, by cause, as `(timestamp, car)`."""

    by_rules: Array
    by_field: Array  # which is changing between wet tyres and slicks
    by_loss: Array  # on the wrong one of those


class StopValues(Stage):
    """What further stops would gain on tyres, over the pit loss."""

    first_stop_ratio: Feature = declare("Value of a stop", "", "With the wear that teams plan for")
    second_stop_ratio: Feature = declare("Value of a second", "", "With the same wear")
    first_timed_ratio: Feature = declare("Timed value of a stop", "", "With the wear as timed")
    second_timed_ratio: Feature = declare("Timed value of a second", "", "With the wear as timed")
    stint_share: Feature = declare("Stint at the flag", "", "Tyre age then, over a Grand Prix")


class CheapStopValues(Stage):
    """Why a car might stop under the present flag."""

    stops_to_come: Feature = declare("Stops to come", "", "Before a cheap stop is considered")
    free_stop_laps: Feature = declare(
        "Free stop", "laps", "Stint length of a car in the points whose stop loses no position"
    )


def estimate_forced_stops(features: FeatureRows, parameters: ModelParameters) -> ForcedStops:
    """Estimate the stops that the rules or the weather demand."""
    has_time = _compute_smooth_ramp(features.laps_left, parameters.switch_laps)
    just_chosen = (features.stops > 0) * np.exp(
        -features.stint_laps / parameters.recent_choice_laps
    )
    by_field = _compute_smooth_ramp(features.switch_share, parameters.switch_share) * (
        1 - just_chosen
    )
    by_loss = (2 * features.wrong_tyre / parameters.switch_loss_seconds - 1).clip(0, 1)
    return ForcedStops(
        features.stops_owed,
        (by_field * has_time).astype(np.float32),
        (by_loss * has_time).astype(np.float32),
    )


def _compute_smooth_ramp(values: Array, limit: float) -> Array:
    """Rise smoothly from 0, at a value of 0, to 1 at `limit`."""
    return round_smoothly((values / limit).clip(0, 1))


def can_stop_cheaply(features: FeatureRows) -> Array:
    """Mark the cars that could still stop under the present safety car or VSC."""
    neutralised = (features.neutral_laps > 0) & (features.red_flag == 0)
    may_stop = (features.in_pit == 0) & (features.stay_out_laps == 0) & (features.laps_left > 1)
    return np.asarray(neutralised & may_stop & (features.running > 0))


def build_stop_inputs(features: FeatureRows, parameters: ModelParameters) -> dict[str, Array]:
    """Return the inputs of the stop count's booster, by name."""

    def compute_ratios(implied_weight: float) -> Array:
        tyres = TyreCosts(features, TYPICAL_NEW_SET, implied_weight)
        costs = tyres.compute_costs_by_count(3, 0, TYPICAL_NEW_SET)
        return np.asarray(-np.diff(costs, axis=0) / features.pit_loss)

    planned, timed = compute_ratios(parameters.implied_wear_weight), compute_ratios(0)
    values = StopValues(
        first_stop_ratio=planned[0],
        second_stop_ratio=planned[1],
        first_timed_ratio=timed[0],
        second_timed_ratio=timed[1],
        stint_share=features.tyre_laps_at_flag / features.grand_prix_laps,
    )
    return features.arrays | values.arrays


def build_cheap_stop_inputs(features: FeatureRows, survival: Array) -> dict[str, Array]:
    """Return the inputs of the cheap stop's booster, given the `(timestamp, car, stop)` counts."""
    is_free = (features.places_lost_by_stop == 0) & (features.position <= MAX_SCORING_POSITION)
    values = CheapStopValues(
        stops_to_come=survival.sum(-1),
        free_stop_laps=features.cheap_stop * is_free * features.stint_laps,
    )
    return features.arrays | values.arrays
