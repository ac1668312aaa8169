"""Each car's plans, by number of stops: their probabilities, and what each stop costs and gains."""

import numpy as np

from lapcast.common.arrays import compute_median, fill_nan
from lapcast.common.schema import Array
from lapcast.features.rows import FeatureRows
from lapcast.features.stage import Feature, Stage, declare
from lapcast.forecasting.pairwise import round_smoothly
from lapcast.forecasting.parameters import ModelParameters
from lapcast.forecasting.strategy.model import StrategyModel
from lapcast.forecasting.strategy.stints import (
    TyreCosts,
    describe_unknown_stint,
    is_fitting_tyres,
    predict_compounds,
)
from lapcast.forecasting.strategy.stop_counts import (
    MAX_STOP_COUNT,
    StopCounts,
    predict_stop_counts,
)
from lapcast.forecasting.strategy.stop_inputs import TYPICAL_NEW_SET


class PlanCosts(Stage):
    """The seconds that the plans lose in the pit lane and on worn tyres."""

    stop_cost: Feature = declare("Cost of a stop", "s", "`pit_loss` plus the undercut conceded")
    new_tyre_pace: Feature = declare("Compound's pace", "s a lap", "Offset of this set when new")
    wear: Feature = declare("Wear", "s a lap", "Lap time that this set loses with each lap of age")
    new_set_gain: Feature = declare("Gain of a new set", "s a lap", "On this set, on its first lap")
    tyre_seconds: Feature = declare(
        "Tyre cost", "s", "Compound and wear to the flag, over all plans"
    )
    first_stop_cost: Feature = declare("Net cost of a stop", "s", "Pit loss less tyre gain")
    second_stop_cost: Feature = declare("Net cost of a second", "s", "As `first_stop_cost`")
    third_stop_cost: Feature = declare("Net cost of a third", "s", "As `first_stop_cost`")
    team_evidence: Feature = declare(
        "Team's evidence", "s", "Change in finish time that a team's own choice of plan implies"
    )

    def stack_stop_costs(self) -> Array:
        """Return the net cost of each further stop, as `(stop, timestamp, car)`."""
        return np.stack([self.first_stop_cost, self.second_stop_cost, self.third_stop_cost])


class StrategyPlans(StopCounts, PlanCosts):
    """A plan for each number of stops from 0 to 3. The forecast is their mixture."""


def predict_plans(
    features: FeatureRows, model: StrategyModel, parameters: ModelParameters
) -> StrategyPlans:
    """Predict each car's number of stops and its compounds, and cost them."""
    counts = predict_stop_counts(features, model.stops, model.cheap_stop, parameters)
    stint = describe_unknown_stint(features, counts.stops_to_come, counts.takes_cheap_stop)
    owed = np.where(is_fitting_tyres(features), 1 - features.optional_stop, features.compound_owed)
    kind = predict_compounds(features, stint, model.compound, owed)
    tyres, cheap_share = (
        TyreCosts(features, kind, parameters.implied_wear_weight),
        counts.compute_cheap_share(),
    )
    tyre_costs = tyres.compute_costs_by_count(MAX_STOP_COUNT + 1, cheap_share, kind)
    gains = -np.diff(tyre_costs, axis=0)

    stop_cost = features.pit_loss + parameters.undercut_seconds
    net_costs = stop_cost - compute_tyre_weight(features, parameters) * gains
    net_costs[0] += cheap_share * (features.pit_loss_now - stop_cost)
    # A team that is likely to stop expects its tyres to lose at least as much as the stop would.
    fraction, whole = np.modf(counts.cancelled_stops)
    evidence = (whole + round_smoothly(fraction)) * net_costs[0].clip(0)
    evidence -= credit_chosen_stop(features, counts, tyres, parameters)
    costs = PlanCosts(
        stop_cost=stop_cost,
        new_tyre_pace=tyres.new_tyre_pace,
        wear=tyres.measured_wear,
        new_set_gain=tyres.compute_gain(TYPICAL_NEW_SET),
        tyre_seconds=tyre_costs[0] - (counts.stack_survival() * gains).sum(0),
        first_stop_cost=net_costs[0],
        second_stop_cost=net_costs[1],
        third_stop_cost=net_costs[2],
        team_evidence=evidence,
    )
    return StrategyPlans.from_stages(counts, costs)


def compute_passable_share(features: FeatureRows, parameters: ModelParameters) -> Array:
    """Compute the share of pace that counts: 1, except where hardly anyone passes."""
    return np.asarray(np.exp(-(features.hard_to_pass - parameters.passable_log_difficulty).clip(0)))


def compute_tyre_weight(features: FeatureRows, parameters: ModelParameters) -> Array:
    """Compute the share of a difference in tyre cost that shows in the finish time."""
    return np.asarray(parameters.tyre_weight * compute_passable_share(features, parameters))


def credit_chosen_stop(
    features: FeatureRows, counts: StopCounts, tyres: TyreCosts, parameters: ModelParameters
) -> Array:
    """Compute the seconds still to be won back from a dry stop that the field has not matched.

    A team knows more than the model, and makes an optional stop only if it expects it to pay. The
    credit is a share of what the stop would otherwise lose, and runs out with the laps.
    """
    laps_at_stop = (features.field_laps_left + features.stint_laps).clip(1)
    gain = tyres.wear * features.removed_tyre_laps * laps_at_stop / (1 + counts.later_stops)
    net_cost = (features.pit_loss * features.stop_loss_ratio - parameters.tyre_weight * gain).clip(
        0
    )
    total = features.stops + counts.stops_to_come
    unmatched = fill_nan(total - compute_median(total, features.running > 0), 0).clip(0, 1)
    is_chosen = features.chosen_stop * features.optional_stop * (1 - features.safety_car)
    is_dry = (fill_nan(features.field_on_wets, 0) == 0) & ~(features.rain > 0)
    share = is_chosen * unmatched * is_dry * features.field_laps_left / laps_at_stop
    return np.asarray(
        parameters.chosen_stop_weight
        * compute_passable_share(features, parameters)
        * share
        * net_cost,
        np.float32,
    )
