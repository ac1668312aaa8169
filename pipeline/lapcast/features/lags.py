"""Each car's values at the line, on the three laps before the leader's latest.

Every car's lags advance when the leader crosses the line, so none is updated before a rival.
"""

from typing import Any

from lapcast.common.arrays import compute_median
from lapcast.features.inputs import FeatureInputs
from lapcast.features.pace import PaceFeatures, get_unexplained_durations
from lapcast.features.racing import OrderFeatures
from lapcast.features.stage import Feature, Stage, declare
from lapcast.features.stints import StintFeatures

LAGS = (1, 2, 3)


def declare_lag(feature: Feature, lag: int) -> Any:
    """Declare `feature` as it was at the line, `lag` laps before the leader's latest lap."""
    description = f"`{feature.name}` at the line, {lag} lap{'s' * (lag > 1)} before the latest"
    return declare(f"{feature.label}, lag {lag}", feature.unit, description)


class LagFeatures(Stage):
    """NaN for a car that did not cross the line during that lap of the leader's."""

    position_lag_1: Feature = declare_lag(OrderFeatures.position, 1)
    position_lag_2: Feature = declare_lag(OrderFeatures.position, 2)
    position_lag_3: Feature = declare_lag(OrderFeatures.position, 3)
    gap_lag_1: Feature = declare_lag(OrderFeatures.gap, 1)
    gap_lag_2: Feature = declare_lag(OrderFeatures.gap, 2)
    gap_lag_3: Feature = declare_lag(OrderFeatures.gap, 3)
    time_lost_lag_1: Feature = declare_lag(PaceFeatures.time_lost, 1)
    time_lost_lag_2: Feature = declare_lag(PaceFeatures.time_lost, 2)
    time_lost_lag_3: Feature = declare_lag(PaceFeatures.time_lost, 3)
    stops_lag_1: Feature = declare_lag(StintFeatures.stops, 1)
    stops_lag_2: Feature = declare_lag(StintFeatures.stops, 2)
    stops_lag_3: Feature = declare_lag(StintFeatures.stops, 3)
    tyre_laps_lag_1: Feature = declare_lag(StintFeatures.tyre_laps, 1)
    tyre_laps_lag_2: Feature = declare_lag(StintFeatures.tyre_laps, 2)
    tyre_laps_lag_3: Feature = declare_lag(StintFeatures.tyre_laps, 3)


def compute_lag_features(inputs: FeatureInputs) -> LagFeatures:
    """Read every lag from the lap chart."""
    chart = inputs.chart
    duration = chart.group_by_period(get_unexplained_durations(chart))
    by_period = {
        OrderFeatures.position: chart.group_by_period(chart.position),
        OrderFeatures.gap: chart.group_by_period(chart.gap),
        PaceFeatures.time_lost: duration - compute_median(duration),
        StintFeatures.stops: chart.group_by_period(chart.stints.stop_count),
        StintFeatures.tyre_laps: chart.group_by_period(chart.stints.tyre_laps),
    }
    return LagFeatures(
        **{
            f"{feature.name}_lag_{lag}": values[(inputs.state.lap[:, 0] - lag).clip(0)]
            for feature, values in by_period.items()
            for lag in LAGS
        }
    )
