"""The running order once penalties are served and stops are evened out."""

import numpy as np

from lapcast.common.arrays import compute_median, fill_nan
from lapcast.common.schema import Array
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.pairwise import (
    compute_expected_position,
    compute_pairwise_differences,
    compute_sigmoid,
    round_smoothly,
)
from lapcast.forecasting.parameters import ModelParameters
from lapcast.forecasting.strategy.plans import StrategyPlans
from lapcast.forecasting.time_components import TimeComponents


def compute_net_position(
    features: FeatureRows,
    plans: StrategyPlans,
    components: TimeComponents,
    parameters: ModelParameters,
) -> Array:
    """Compute the expected position once each pair of cars has made equally many stops.

    Only whole stops count, so neither a planned stop nor a slightly uncertain one changes it.
    """
    later_loss = plans.later_stops * plans.stop_cost
    on_track = components.seconds_gap + components.seconds_stops - later_loss
    deficit = compute_pairwise_differences(on_track + components.seconds_wrong_tyre)
    separation = _estimate_separation(features, plans, components, parameters)
    deficit += _subtract_separation(
        compute_pairwise_differences(components.seconds_penalty), separation
    )
    more_stops = compute_pairwise_differences(plans.later_stops)
    fraction, whole = np.modf(np.abs(more_stops))
    one_stop = _subtract_separation(np.sign(more_stops) * plans.stop_cost[:, :, None], separation)

    # A gap across the pit lane is an estimate, which a safety car's queue has already allowed for.
    in_queue, unmeasured = features.safety_car[:, :, None] > 0, features.stop_unmeasured
    unmeasured = (unmeasured[:, :, None] + unmeasured[:, None]) * ~in_queue
    # On track, the car in front is hard to pass.
    order = np.where(
        in_queue,
        compute_pairwise_differences(components.seconds_gap) / parameters.queue_spacing_seconds,
        compute_pairwise_differences(features.held_position),
    )
    on_same_plan = (unmeasured == 0) * (1 - np.abs(more_stops).clip(max=1))
    deficit += parameters.defence_seconds * order.clip(-1, 1) * on_same_plan

    wet = fill_nan(features.field_on_wets, 0)[:, :, None]
    scale = parameters.net_scale_seconds + parameters.net_scale_seconds_wet * wet
    scale = scale + parameters.net_scale_seconds_per_stop * whole
    scale += parameters.unmeasured_stop_seconds * unmeasured
    behind = compute_sigmoid((deficit + whole * one_stop) / scale)
    behind_with_one_more = compute_sigmoid(
        (deficit + (whole + 1) * one_stop) / (scale + parameters.net_scale_seconds_per_stop)
    )
    behind = behind + round_smoothly(fraction) * (behind_with_one_more - behind)
    return compute_expected_position(behind, features.running)


def _estimate_separation(
    features: FeatureRows,
    plans: StrategyPlans,
    components: TimeComponents,
    parameters: ModelParameters,
) -> Array:
    """Estimate the seconds that each car gains on each rival as a bunched field spreads out.

    It has until its next stop, or else the flag, to do so.
    """
    spacing = fill_nan(
        compute_median(components.seconds_gap / features.position, features.running > 0), 0
    )
    bunched_share = (1 - spacing / parameters.open_spacing_seconds).clip(0, 1)
    laps = (
        bunched_share
        * features.laps_to_run
        / (1 + parameters.separation_stop_weight * plans.later_stops)
    )
    positions_ahead = -compute_pairwise_differences(features.position)
    return np.asarray(parameters.separation_seconds_per_lap * laps[:, :, None] * positions_ahead)


def _subtract_separation(loss: Array, separation: Array) -> Array:
    """Reduce a pairwise `loss` to come by the lead that the car which suffers it opens first."""
    sign = np.sign(loss)
    return np.asarray(sign * (np.abs(loss) - (sign * separation).clip(0)).clip(0))
