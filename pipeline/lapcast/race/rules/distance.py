"""Race distance: the scheduled laps, the time limits and the chequered flag."""

import numpy as np

from lapcast.common.schema import Array
from lapcast.race.control import suspensions
from lapcast.race.control.flags import Flag
from lapcast.race.control.messages import MessageType, find_message_times
from lapcast.race.lap_chart import LapChart
from lapcast.race.race import CHEQUERED_TOLERANCE_SECONDS, Race, RaceKey
from lapcast.race.timing.crossings import Crossings
from lapcast.race.timing.progress import RaceProgress

HOUR_SECONDS = 3600.0
# Seconds from the closing of the pit exit to the scheduled start.
PIT_EXIT_LEAD_SECONDS = 1800.0
SPRINT_PIT_EXIT_LEAD_SECONDS = 1500.0
FORMATION_LAP_SECONDS = 300.0  # from its start to the subsequent suspension; assumed
FIRST_DELAYED_LIMIT_YEAR = 2023  # in 2021-12 and 2022-7, a delay did not move the limit


def get_scheduled_laps(crossings: Crossings) -> int:
    """Return the distance at lights out; a circuit-derived one excludes extra formation laps."""
    race, spec = crossings.race, crossings.spec
    if race.distance != spec.planned_laps:
        return race.distance
    extra_laps = find_message_times(race.messages, MessageType.EXTRA_FORMATION_LAP) <= race.start
    return spec.laps_at_start or race.distance - int(extra_laps.sum())


def is_distance_known(crossings: Crossings) -> bool:
    """Return whether the distance was announced or follows from a known circuit's length."""
    return crossings.race.announced or crossings.spec.circuit_known


def estimate_total_laps(progress: RaceProgress, suspended: Array) -> Array:
    """Estimate an unfinished race's distance: the scheduled laps, capped by the time limit.

    Args:
        progress: The race progress.
        suspended: A `(timestamp, 1)` mask of the timestamps at which the race is suspended.

    Returns:
        Laps, of shape `(timestamp, 1)`.
    """
    next_lap_start_time = np.where(suspended, progress.time, progress.leader_crossing_time)
    remaining_seconds = _compute_deadline(progress.chart, next_lap_start_time) - next_lap_start_time
    laps_in_time = np.ceil(remaining_seconds / progress.lap_seconds).clip(0)
    # The race ends one lap after the time limit.
    time_limited_laps = progress.lap + laps_in_time + 1
    laps = np.minimum(time_limited_laps, get_scheduled_laps(progress.chart))
    return np.asarray(np.maximum(laps, progress.lap + 1))


def find_chequered_time(progress: RaceProgress) -> Array:
    """Return when the winner took the flag, of shape `(timestamp, 1)`; infinity until then."""
    race, chart, scheduled = progress.race, progress.chart, get_scheduled_laps(progress.chart)
    laps, leader_times = chart.laps[chart.leading], chart.crossing_times[chart.leading]

    distance_completed_time = leader_times[laps >= scheduled].min(initial=np.inf)
    announced = race.announced and scheduled == race.distance
    # Any further lap disproves a distance that was not announced.
    trusted = announced | (is_distance_known(chart) & (progress.lap <= scheduled))
    by_distance = np.where(trusted, distance_completed_time, np.inf)

    message_time = find_message_times(race.messages, MessageType.CHEQUERED).min(initial=np.inf)
    flag_crossing_time = leader_times[
        leader_times >= message_time - CHEQUERED_TOLERANCE_SECONDS
    ].min(initial=np.inf)
    by_message = np.where(progress.time >= message_time, flag_crossing_time, np.inf)

    chequered_time = np.minimum(by_distance, by_message)
    return np.where(chequered_time <= progress.time, chequered_time, np.inf)


def get_time_limits(key: RaceKey) -> tuple[float, float]:
    """Return the racing time limit and its maximum extension by suspensions, in seconds."""
    if key.sprint:
        return HOUR_SECONDS, HOUR_SECONDS / 2
    return 2 * HOUR_SECONDS, (HOUR_SECONDS if key.year >= 2021 else 2 * HOUR_SECONDS)


def _compute_deadline(chart: LapChart, timestamps: Array) -> Array:
    """Compute when the time limit expires, given the suspensions up to each timestamp."""
    race = chart.race
    racing_seconds, max_suspension_seconds = get_time_limits(race.key)
    deadline = (
        race.start
        + racing_seconds
        + np.minimum(
            suspensions.compute_suspended_seconds(chart, timestamps), max_suspension_seconds
        )
    )
    return np.asarray(
        np.minimum(deadline, _find_suspended_start(race) + racing_seconds + max_suspension_seconds)
    )


def _find_suspended_start(race: Race) -> float:
    """Return when the overall time limit began if the start was suspended, else infinity.

    That is the scheduled start or, after a delay, the start of the formation lap that preceded the
    suspension.
    """

    def list_times_before_start(message_type: MessageType) -> Array:
        times = find_message_times(race.messages, message_type)
        return np.asarray(times[times < race.start])

    flag_times, statuses = race.flags["time"].to_numpy(), race.flags["status"].to_numpy()
    red_flags = flag_times[(statuses == Flag.RED) & (flag_times < race.start)]
    suspended_at = np.append(red_flags, list_times_before_start(MessageType.START_SUSPENDED))
    if not len(suspended_at):
        return np.inf
    lead_time = SPRINT_PIT_EXIT_LEAD_SECONDS if race.key.sprint else PIT_EXIT_LEAD_SECONDS
    scheduled = list_times_before_start(MessageType.PIT_EXIT_CLOSED).min(initial=np.inf) + lead_time
    was_delayed = len(list_times_before_start(MessageType.START_DELAYED)) > 0
    if was_delayed and race.key.year >= FIRST_DELAYED_LIMIT_YEAR:
        return float(max(scheduled, suspended_at.max() - FORMATION_LAP_SECONDS))
    return float(scheduled)
