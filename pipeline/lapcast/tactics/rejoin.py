"""Prediction of the position in which each car would rejoin after an immediate stop."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lapcast.common.arrays import fill_nan
from lapcast.common.schema import Array
from lapcast.features.rows import FeatureRows
from lapcast.features.stage import Feature
from lapcast.forecasting.pairwise import compute_student_t_cdf
from lapcast.forecasting.strategy.plans import StrategyPlans
from lapcast.race.control.flags import NEUTRALISING_FLAGS, Flag, get_pit_loss_ratio

# Assumed, and chosen on 2021-24.
GAP_SCALE_SECONDS = 1.5  # of the error in a predicted gap
PIT_ENTRY_LAP_FRACTION = 0.95  # assumed; beyond it, a car has passed the pit entry


def can_stop_and_rejoin(car: Mapping[Any, Any]) -> bool:
    """Return whether the next pit entry of the explained forecast row `car` leaves a lap to run."""
    has_passed_entry = car["position"] == 1 and car["lap_share"] > PIT_ENTRY_LAP_FRACTION
    return bool(car[FeatureRows.laps_left] - has_passed_entry > 1)


def predict_rejoin_positions(
    snapshot: pd.DataFrame, stop_probability: Array, safety_car: bool = False
) -> pd.DataFrame:
    """Predict each running car's position after a stop, allowing for rivals that also stop.

    Args:
        snapshot: An explained forecast of the whole field at one timestamp.
        stop_probability: For each row of `snapshot`, the plans' probability of a stop on this lap.
        safety_car: Whether to assume that a safety car has just been deployed. It has no effect
            if the race is already neutralised.

    Returns:
        A row per running car: `driver`, `position`, and the driver whom it rejoins `behind`
        (None in the lead).
    """
    is_running = np.isin(snapshot["state"].to_numpy(), ["running", "in pit"])
    drivers = snapshot["driver"].to_numpy()[is_running]
    flag = int(snapshot["flag"].iloc[0])
    if safety_car and flag not in NEUTRALISING_FLAGS:
        flag = Flag.SAFETY_CAR

    def get_values(feature: Feature) -> Array:
        return fill_nan(snapshot[feature].to_numpy(float)[is_running], 0)

    pit_loss = get_pit_loss_ratio(flag) * get_values(FeatureRows.pit_loss)
    undercut = get_values(StrategyPlans.stop_cost) - get_values(FeatureRows.pit_loss)
    stopping = get_values(FeatureRows.in_pit) > 0
    gap = (
        get_values(FeatureRows.gap)
        + get_values(FeatureRows.pit_loss_to_come)
        + (flag not in NEUTRALISING_FLAGS) * get_values(FeatureRows.recent_pace)
    )
    stop_probability = stop_probability[is_running] * ~stopping
    gap_after_stop = gap + ~stopping * (pit_loss + get_values(FeatureRows.penalty)) - undercut
    behind_if_stays, behind_if_stops = (
        compute_student_t_cdf((gap_after_stop[:, None] - rival_gap) / GAP_SCALE_SECONDS)
        for rival_gap in (gap, gap + pit_loss - undercut)
    )
    behind_probability = (
        (1 - stop_probability) * behind_if_stays + stop_probability * behind_if_stops
    ) * (1 - np.eye(len(drivers)))
    position = (1 + behind_probability.sum(1)).round().astype(int)
    order = np.argsort(get_values(FeatureRows.position))
    behind = [
        drivers[order[order != car][new_position - 2]] if new_position > 1 else None
        for car, new_position in enumerate(position)
    ]
    return pd.DataFrame({"driver": drivers, "position": position, "behind": behind})
