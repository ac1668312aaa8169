"""Each car's latest stop: the age of the set that it removed, and whether the team chose it."""

from typing import NamedTuple

import numpy as np

from lapcast.common.arrays import fill_nan, find_last_time
from lapcast.common.schema import Array
from lapcast.race.control.flags import NEUTRALISING_FLAGS, Flag, get_pit_loss_ratio
from lapcast.race.control.messages import parse_collision_drivers
from lapcast.race.state import RaceState
from lapcast.race.timing.timing_points import POINTS_PER_LAP

# All assumed.
MIN_CHOSEN_STINT_LAPS = 5
DAMAGE_LOSS_SECONDS = (2.0, 5.0)  # a loss before a stop that begins to show damage, and proves it
CONTACT_WINDOW_SECONDS = 240.0  # between a stop and race control's note of a collision
SPLIT_TO_EXIT_SECONDS = 45.0  # from the last split of an in-lap


class LastStop(NamedTuple):
    """Arrays are `(timestamp, car)`, and 0 for a car that has not stopped."""

    removed_tyre_laps: Array
    by_choice: Array  # probability that no damage prompted it
    loss_ratio: Array  # its pit loss over that of a stop under green; 0 if a safety car erased it
    was_optional: Array  # the two-compound rule was already met


def describe_last_stop(state: RaceState) -> LastStop:
    """Describe the stop under way, or else the latest one."""
    chart, car = state.chart, state.car
    stints = chart.stints
    completed = state.laps_done - state.stint_laps
    in_lap = np.where(state.stopping, state.laps_done + state.visit.entering, completed).astype(int)
    lap_before = (in_lap - 1).clip(0)
    has_stopped = (state.stopping | (state.stop_count > 0)) & (in_lap > 0)

    times = state.gaps.points.time
    last_split = in_lap * POINTS_PER_LAP - 1
    splits = np.stack(
        [times[car, (last_split - lag * POINTS_PER_LAP).clip(0)] for lag in range(4)], -1
    )
    splits = np.where(splits <= state.time[..., None], splits, np.nan)
    laps = -np.diff(splits)  # the three rolling laps before the pit entry, latest first
    loss = fill_nan(np.fmax(laps[..., 0], laps[..., 1]) - laps[..., 2], 0)
    damage = np.interp(loss, DAMAGE_LOSS_SECONDS, (0, 1))

    stop_time = fill_nan(splits[..., 0], chart.time[car, lap_before] + state.lap_seconds * 2 / 3)
    flags = [
        chart.flags.get_flag(np.fmin(stop_time + delay, state.time))
        for delay in (0, SPLIT_TO_EXIT_SECONDS)
    ]
    is_neutralised = np.isin(flags, NEUTRALISING_FLAGS).any(0)
    is_routine = has_stopped & ~np.equal(flags, Flag.RED).any(0) & ~state.suspended
    is_routine &= stints.laps[car, lap_before] + 1 >= MIN_CHOSEN_STINT_LAPS
    is_routine &= ~_mark_contact(state, stop_time)
    safety_car_times = chart.flags.changes[0][chart.flags.changes[1] == Flag.SAFETY_CAR]
    is_erased = np.equal(flags, Flag.SAFETY_CAR).any(0)
    is_erased |= find_last_time(safety_car_times, state.time) > stop_time
    return LastStop(
        removed_tyre_laps=fill_nan(stints.tyre_laps[car, lap_before] + 1, 0) * has_stopped,
        by_choice=is_routine * (1 - damage * ~is_neutralised),
        loss_ratio=get_pit_loss_ratio(np.array(flags)).min(0) * ~is_erased,
        was_optional=stints.tyre_rule_met[car, lap_before] & has_stopped,
    )


def _mark_contact(state: RaceState, stop_time: Array) -> Array:
    """Mark the cars that race control has named in a collision near `stop_time`."""
    messages, drivers = state.race.messages, state.race.entries["driver"].to_numpy()
    had_contact = np.zeros(stop_time.shape, bool)
    for time, text in zip(messages["time"].to_numpy(), messages["text"].to_numpy(), strict=True):
        if involved := parse_collision_drivers(text):
            is_near = np.abs(stop_time - time) < CONTACT_WINDOW_SECONDS
            had_contact |= is_near & (time <= state.time) & np.isin(drivers, list(involved))
    return had_contact
