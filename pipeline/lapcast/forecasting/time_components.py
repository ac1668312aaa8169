"""The part of each car's finish time that is arithmetic: gaps, stops, penalties and wrong tyres."""

import numpy as np

from lapcast.common.schema import Array
from lapcast.features.rows import FeatureRows
from lapcast.features.stage import Feature, Stage, declare
from lapcast.forecasting.pairwise import (
    compute_expected_position,
    compute_pairwise_differences,
    compute_student_t_cdf,
)
from lapcast.forecasting.parameters import ModelParameters
from lapcast.forecasting.strategy.plans import StrategyPlans


class TimeComponents(Stage):
    """Expected seconds that add up to a car's finish time, before the score."""

    seconds_gap: Feature = declare(
        "Gap to the leader", "s", "The gap, or under a safety car the gap expected at the restart"
    )
    seconds_stops: Feature = declare(
        "Stops to come", "s", "Expected loss in the pit lane, with `team_evidence`"
    )
    seconds_penalty: Feature = declare("Penalty to serve", "s", "Unserved time penalties")
    seconds_wrong_tyre: Feature = declare(
        "The wrong tyre for the weather", "s", "Expected loss until the car changes tyre type"
    )

    def sum_components(self) -> Array:
        """Add the components up, in seconds."""
        components = [self.arrays[each.name] for each in TimeComponents.list_features()]
        return np.asarray(np.sum(components, axis=0))


def compute_time_components(
    features: FeatureRows, plans: StrategyPlans, parameters: ModelParameters
) -> TimeComponents:
    """Convert the gaps, the planned stops, the penalties and the tyre type to seconds."""
    imminent_loss = features.pit_loss_to_come + plans.takes_cheap_stop * features.pit_loss_now
    in_queue = (features.safety_car > 0) & np.isnan(features.since_flag)
    outside_gap = imminent_loss * (1 - in_queue)  # in a queue, a stop shows as positions lost
    return TimeComponents(
        seconds_gap=_compute_restart_gap(features, plans, imminent_loss, in_queue, parameters)
        - outside_gap,
        seconds_stops=plans.later_stops * plans.stop_cost + outside_gap + plans.team_evidence,
        seconds_penalty=features.penalty,
        seconds_wrong_tyre=_compute_wrong_tyre_loss(features, plans, parameters),
    )


def _compute_restart_gap(
    features: FeatureRows,
    plans: StrategyPlans,
    imminent_loss: Array,
    in_queue: Array,
    parameters: ModelParameters,
) -> Array:
    """Compute the gap after any stop made now. A safety car compresses it, in the resulting order.

    Rivals mostly decide alike, so only one of two stops as often as their probabilities differ.
    """
    gap = features.gap + imminent_loss
    if not in_queue.any():
        return gap
    variance = features.stop_unmeasured * parameters.unmeasured_stop_seconds**2
    scale = parameters.queue_spacing_seconds + np.sqrt(variance[:, :, None] + variance[:, None])
    deficit = compute_pairwise_differences(features.gap + features.pit_loss_to_come)
    stop_difference = compute_pairwise_differences(plans.takes_cheap_stop)
    one_stop = np.sign(stop_difference) * features.pit_loss_now[:, :, None]
    if_alike = compute_student_t_cdf(deficit / scale)
    if_unlike = compute_student_t_cdf((deficit + one_stop) / scale)
    behind = if_alike + np.abs(stop_difference) * (if_unlike - if_alike)
    position = compute_expected_position(behind, features.running)
    in_queue_gap = parameters.queue_spacing_seconds * position + parameters.queue_gap_share * gap
    return np.where(in_queue, in_queue_gap, gap)


def _compute_wrong_tyre_loss(
    features: FeatureRows, plans: StrategyPlans, parameters: ModelParameters
) -> Array:
    """Compute the seconds lost on the slower of wets and slicks, until a change or the finish.

    A team that has just chosen its tyres expects them to become the faster, so that loss is brief.
    """
    just_changed = (features.stops > 0) * np.exp(
        -features.stint_laps / parameters.recent_choice_laps
    )
    is_brief = np.maximum(just_changed, np.minimum(plans.stops_to_come, 1))
    horizon = np.minimum(features.laps_left, parameters.switch_laps)
    laps = is_brief * np.minimum(parameters.wrong_tyre_laps, horizon) + (1 - is_brief) * horizon
    by_stopping = features.pit_loss + parameters.wrong_tyre_laps * features.wrong_tyre
    by_order = np.minimum(features.stay_out_laps, features.laps_left) * features.wrong_tyre
    return np.asarray(np.maximum(np.minimum(laps * features.wrong_tyre, by_stopping), by_order))
