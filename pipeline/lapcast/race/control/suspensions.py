"""Detection and duration of race suspensions."""

import numpy as np

from lapcast.common.arrays import compute_mean, find_last_time, lookup_as_of
from lapcast.common.schema import Array
from lapcast.race.control.flags import Flag
from lapcast.race.race import MIN_SUSPENSION_SECONDS
from lapcast.race.timing.crossings import Crossings
from lapcast.race.timing.progress import RaceProgress


def compute_suspended_mask(progress: RaceProgress, running: Array) -> Array:
    """Compute whether the race is suspended, as a `(timestamp, 1)` mask.

    A suspension lasts from a red flag until most `running` cars have left the pit lane and crossed
    the line.
    """
    chart, start = progress.chart, progress.race.start
    red_flag_end_times = chart.flags.red_flag_end_times
    not_crossed_since = progress.last_crossing_time < find_last_time(
        red_flag_end_times[red_flag_end_times > start], progress.time
    )
    in_pit_lane = progress.get_latest(chart.pits.in_lap & chart.stops.under_red_flag)
    majority_waiting = compute_mean(not_crossed_since | in_pit_lane, running) > 0.5
    return np.asarray(((progress.flag == Flag.RED) | majority_waiting) & (progress.time > start))


def detect_suspension_on_lead_lap(progress: RaceProgress) -> Array:
    """Return a `(timestamp, 1)` mask of suspensions since the leader's last line crossing."""
    chart = progress.chart
    red_flag = (
        find_last_time(chart.flags.red_flag_end_times, progress.time)
        > progress.leader_crossing_time
    )
    long_interval = compute_suspended_seconds(chart, progress.time) > compute_suspended_seconds(
        chart, progress.leader_crossing_time
    )
    return np.asarray(red_flag | long_interval)


def compute_suspended_seconds(crossings: Crossings, timestamps: Array) -> Array:
    """Compute the cumulative suspension time at each timestamp, in seconds.

    A suspension is an interval longer than `MIN_SUSPENSION_SECONDS` with no line crossing.
    """
    start = crossings.race.start
    crossing_times = np.append(start, crossings.crossing_times)
    intervals = np.diff(crossing_times, prepend=start)
    suspension_seconds = np.where(intervals > MIN_SUSPENSION_SECONDS, intervals, 0)
    past_seconds = lookup_as_of(crossing_times, suspension_seconds.cumsum(), timestamps, 0)
    current_interval = timestamps - find_last_time(crossing_times, timestamps, start)
    return np.asarray(past_seconds + current_interval * (current_interval > MIN_SUSPENSION_SECONDS))
