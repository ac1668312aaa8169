"""Each car's pace against the field, and the traffic that may hide it."""

import numpy as np

from lapcast.common.arrays import compute_median, fill_nan, shift_right
from lapcast.common.schema import Array
from lapcast.features.inputs import FeatureInputs
from lapcast.features.stage import Feature, Stage, declare
from lapcast.race.lap_chart import LapChart
from lapcast.race.state import RaceState

CLEAR_AIR_SECONDS = 1.6  # behind the car ahead
RECENT_DECAY = 0.7  # a lap's weight relative to the next one's
MAX_DEFICIT_SECONDS = 3.0  # a clean lap further from the median is an outlier


class PaceFeatures(Stage):
    """Lap times against the field. Positive is slower."""

    pace: Feature = declare(
        "Pace on like tyres", "s a lap", "Posterior pace, adjusted for compound and tyre age"
    )
    race_pace: Feature = declare(
        "Lap times against the field", "s a lap", "Mean clean lap less the field's median"
    )
    recent_pace: Feature = declare(
        "Recent lap times", "s a lap", "As `race_pace`, weighted to the last three laps or so"
    )
    traffic: Feature = declare(
        "Share of laps spent in traffic", "", "Share of clean laps within 1.6 s of the car ahead"
    )
    time_lost: Feature = declare(
        "Last lap against the field", "s", "Latest lap less the median; NaN after a stop or flag"
    )


def compute_pace_features(inputs: FeatureInputs) -> PaceFeatures:
    """Compare each car's laps so far with the field's."""
    chart, state = inputs.chart, inputs.state
    clean = chart.group_by_period(chart.pace.clean_duration)
    deficit = (clean - compute_median(clean)).clip(-MAX_DEFICIT_SECONDS, MAX_DEFICIT_SECONDS)
    in_clear_air = chart.group_by_period(chart.interval) > CLEAR_AIR_SECONDS
    in_traffic = np.where(np.isnan(deficit), np.nan, ~in_clear_air)
    return PaceFeatures(
        pace=inputs.pace_estimate.pace,
        race_pace=_compute_running_mean(state, deficit),
        recent_pace=_compute_running_mean(state, deficit, RECENT_DECAY),
        traffic=_compute_running_mean(state, in_traffic),
        time_lost=_compute_time_lost(state),
    )


def _compute_running_mean(state: RaceState, values: Array, decay: float = 1.0) -> Array:
    """Compute a decaying mean of `(period, car)` values, over the periods that have ended.

    Every car's mean changes when the leader crosses the line, so none is updated before a rival.
    One pseudo-observation of zero shrinks a mean of few laps.
    """
    # Weights grow lap by lap, and each running sum is scaled so that its last lap weighs 1.
    scale = decay ** np.arange(len(values))[:, None]
    weight = np.isfinite(values) / scale
    total = (weight * fill_nan(values, 0)).cumsum(0) * scale
    laps = weight.cumsum(0) * scale
    return np.asarray((total / (laps + 1))[(state.lap[:, 0] - 1).clip(0)])


def get_unexplained_durations(chart: LapChart) -> Array:
    """Return the `(car, lap)` lap times, with NaN where a stop or a flag slowed the car."""
    restart = shift_right(chart.stops.under_red_flag, False)  # includes the wait on the grid
    explained = chart.pits.in_or_out_lap | chart.flags.neutralised | restart
    return np.where(explained, np.nan, chart.duration)


def _compute_time_lost(state: RaceState) -> Array:
    """Compute the seconds lost on a lap that neither a stop nor a flag explains.

    The comparison is with the cars that have run the same lap by now, so the first car to meet
    rain or a yellow flag loses nothing.
    """
    duration, lap = get_unexplained_durations(state.chart), state.laps_done
    has_run_lap = state.laps_done[:, None] >= lap[..., None]
    typical = compute_median(duration.T[lap], has_run_lap)[..., 0]
    return np.asarray(state.get_latest(duration) - typical)
