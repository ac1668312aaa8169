"""The state of the race: the running order, the distance run and the flags."""

import numpy as np

from lapcast.common.arrays import compute_mean
from lapcast.common.schema import Array
from lapcast.features.inputs import FeatureInputs
from lapcast.features.stage import Feature, Stage, declare
from lapcast.race.control.flags import VSC_FLAGS, Flag
from lapcast.race.state import RaceState
from lapcast.race.timing.timing_points import POINTS_PER_LAP

MAX_RACING_DELAY_SECONDS = 2.0  # late at the line by less, a car has only lost a position; assumed


class OrderFeatures(Stage):
    """Positions and gaps."""

    position: Feature = declare("Position", "place", "Running order at the latest timing point")
    held_position: Feature = declare(
        "Position held", "place", "Mean position over the latest timing points"
    )
    gap: Feature = declare("Gap to the leader", "s", "Time behind the leader")
    overdue: Feature = declare(
        "Overdue", "s", "Delay at the next timing point that no stop or queue explains"
    )


def compute_order_features(inputs: FeatureInputs) -> OrderFeatures:
    """Read the running order and the gaps."""
    state = inputs.state
    delay = state.gaps.behind_reference - state.gaps.estimate
    is_missing = (delay > MAX_RACING_DELAY_SECONDS) & ~(state.stopping | state.awaiting_restart)
    return OrderFeatures(
        position=state.position,
        held_position=np.mean(state.recent_positions, 0),
        gap=state.gap.clip(0),
        overdue=np.minimum(state.overdue_seconds, delay) * is_missing,
    )


class ProgressFeatures(Stage):
    """The distance run and left."""

    running: Feature = declare("Running", "", "1 unless the car is out of the race")
    finished: Feature = declare("Finished", "", "1 once the car has taken the chequered flag")
    laps_done: Feature = declare("Laps completed", "laps", "The car's completed laps")
    laps_left: Feature = declare("Laps left", "laps", "Laps that this car has yet to complete")
    race_left: Feature = declare(
        "Share of the race left", "", "`field_laps_left` over the distance"
    )
    field_laps_left: Feature = declare(
        "Leader's laps left", "laps", "Whole laps left for the leader"
    )
    laps_to_run: Feature = declare(
        "Distance left", "laps", "The leader's laps left, to the latest timing point"
    )
    cars_running: Feature = declare("Cars running", "", "Number of cars that are not out")
    since_flag: Feature = declare(
        "Time since the flag", "s", "Time since the winner finished; NaN before that"
    )
    sprint: Feature = declare("Sprint", "", "1 in a sprint")


def compute_progress_features(inputs: FeatureInputs) -> ProgressFeatures:
    """Count the laps run and left."""
    state = inputs.state
    laps_timed = state.gaps.point.max(1, keepdims=True) / POINTS_PER_LAP
    return ProgressFeatures(
        running=state.running,
        finished=state.finished,
        laps_done=state.laps_done,
        laps_left=np.minimum(state.laps_remaining, (state.distance - state.lap).clip(1)),
        race_left=(state.distance - state.lap) / state.distance,
        field_laps_left=state.distance - state.lap,
        laps_to_run=(state.distance - laps_timed).clip(0),
        cars_running=state.running.sum(1, keepdims=True),
        since_flag=np.where(
            np.isfinite(state.chequered_time), state.time - state.chequered_time, np.nan
        ),
        sprint=np.array(state.race.key.sprint),
    )


class FlagFeatures(Stage):
    """The track status and the weather."""

    safety_car: Feature = declare(
        "Safety car", "", "1 behind the safety car, under a red flag or on the way to a restart"
    )
    virtual_safety_car: Feature = declare("VSC", "", "1 under a virtual safety car")
    red_flag: Feature = declare("Red flag", "", "1 while the race is suspended")
    cheap_stop: Feature = declare(
        "Cheap stop available", "", "1 if the car has not passed the pits since a safety car or VSC"
    )
    neutral_laps: Feature = declare(
        "Time neutralised", "laps", "Duration of the safety car or VSC so far, in racing laps"
    )
    rain: Feature = declare("Rain", "", "1 if the latest weather reading reports rain")


def compute_flag_features(inputs: FeatureInputs) -> FlagFeatures:
    """Read the track status and the weather."""
    state = inputs.state
    is_virtual = np.isin(state.flag, VSC_FLAGS)
    is_neutralised = ((state.flag == Flag.SAFETY_CAR) | is_virtual) & ~state.suspended
    yet_to_pass_pits = (state.last_crossing_time < state.flag_start_time) & ~state.stopping
    yet_to_pass_pits &= ~state.passed_pit_entry
    return FlagFeatures(
        safety_car=is_bunched(state),
        virtual_safety_car=is_virtual,
        red_flag=state.suspended,
        cheap_stop=is_neutralised & yet_to_pass_pits,
        neutral_laps=is_neutralised * (state.time - state.flag_start_time) / state.lap_seconds,
        rain=state.get_weather("rain"),
    )


def is_bunched(state: RaceState) -> Array:
    """Mark the timestamps behind the safety car, under a red flag, or before a restart."""
    chart = state.chart
    # The restart follows the lap that leaves the pit lane, wherever the line is crossed.
    led_to_restart = chart.stops.under_red_flag & (chart.flags.red | chart.pits.out_lap)
    restarting = compute_mean(state.get_latest(led_to_restart), state.running) > 0.5
    # The track status clears before the line, which is where racing resumes.
    flags = np.hstack([state.flag, state.chart.flags.get_flag(state.leader_crossing_time)])
    return np.asarray(
        (flags == Flag.SAFETY_CAR).any(1, keepdims=True) | state.suspended | restarting
    )
