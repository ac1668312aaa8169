"""The time that a stop costs in this race, and the part that each car has yet to lose."""

import numpy as np

from lapcast.common.arrays import compute_median, fill_nan, lookup_as_of, shift_right
from lapcast.common.schema import Array
from lapcast.race.control.flags import NEUTRALISING_FLAGS, get_pit_loss_ratio
from lapcast.race.pits.current_visit import MIN_STOP_COUNT
from lapcast.race.state import RaceState
from lapcast.race.timing.timing_points import POINTS_PER_LAP

# All assumed.
MAX_ROUTINE_EXCESS_SECONDS = 10.0  # by which a routine pit-lane time may exceed the pit loss
MAX_TIME_SAVED_SECONDS = 1.5  # by a fast stop, relative to the median
MAX_PRIOR_ERROR_SECONDS = 8.0  # a stop further than this from the prior is an outlier
PRIOR_WEIGHT_STOPS = 1.0


def estimate_pit_loss(state: RaceState, prior_loss: float) -> Array:
    """Estimate the green-flag pit loss by updating a prior with this race's stops.

    A stop's loss is the time of its in-lap's last sector and its out-lap's first sector, minus the
    same sectors one lap earlier.

    Args:
        state: The race state.
        prior_loss: The prior pit loss, in seconds.

    Returns:
        Seconds, of shape `(timestamp, 1)`.
    """
    chart, time = state.chart, state.gaps.points.time
    split_time = time[:, 1::POINTS_PER_LAP]  # indexed by the previous lap, a stop's in-lap
    two_sector_seconds = split_time - shift_right(time[:, 2::POINTS_PER_LAP])
    loss = two_sector_seconds - shift_right(two_sector_seconds)
    green = ~chart.flags.neutralised & ~np.isin(
        chart.flags.get_flag(split_time), NEUTRALISING_FLAGS
    )
    routine = chart.pits.in_lap & shift_right(chart.pace.clean, False) & green
    routine &= np.abs(loss - prior_loss) < MAX_PRIOR_ERROR_SECONDS

    order = split_time[routine].argsort()
    losses, stop_count = loss[routine][order], np.arange(1, len(order) + 1)
    if not len(losses):
        return np.full(state.time.shape, prior_loss)
    running_median = compute_median(losses, np.tri(len(losses), dtype=bool))[:, 0]
    # A single stop may be an outlier.
    weight = stop_count / (stop_count + PRIOR_WEIGHT_STOPS) * (stop_count >= MIN_STOP_COUNT)
    posterior = prior_loss + (running_median - prior_loss) * weight
    return lookup_as_of(split_time[routine][order], posterior, state.time, prior_loss)


def estimate_remaining_pit_loss(state: RaceState, green_loss: Array | float) -> Array:
    """Estimate the part of a current stop's loss that the gap and pending penalty exclude.

    It applies until the out-lap's first split.

    Args:
        state: The race state.
        green_loss: The green-flag pit loss, in seconds.

    Returns:
        Seconds, of shape `(timestamp, car)`. They are negative where `state.gap` and
        `state.pending_penalty_seconds` overcount, as when a penalty is served before the line.
    """
    visit, gaps = state.visit, state.gaps
    is_drive_through = visit.visit_penalty_seconds > 0
    penalty_seconds = visit.time_penalty_seconds + visit.visit_penalty_seconds
    routine_loss = green_loss * get_pit_loss_ratio(visit.flag) * ~is_drive_through

    excess_seconds = (visit.lane_time - green_loss - MAX_ROUTINE_EXCESS_SECONDS).clip(0)
    delay = fill_nan(
        visit.lane_time - visit.median_lane_time, np.fmax(excess_seconds, penalty_seconds)
    )
    unrealized_loss = routine_loss + gaps.late_to_pit_entry - gaps.stop_seconds
    in_lane_loss = np.maximum(unrealized_loss, -penalty_seconds - MAX_TIME_SAVED_SECONDS)
    extra_seconds = np.where(
        is_drive_through, visit.visit_penalty_seconds, delay.clip(-MAX_TIME_SAVED_SECONDS)
    )
    rejoined_loss = (unrealized_loss + extra_seconds).clip(-MAX_TIME_SAVED_SECONDS)
    voluntary = (
        gaps.stop_unmeasured & ~visit.suspended & ~visit.ordered_through & ~state.awaiting_restart
    )
    current_stop = (
        np.where(visit.completed, rejoined_loss * ~visit.neutralised, in_lane_loss) * voluntary
    )
    second_stop = routine_loss * (state.stopping & visit.completed)
    return np.asarray(current_stop + second_stop)
