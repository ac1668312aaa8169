"""The track status at any timestamp and on each lap, inferred where the source has none.

It includes laps behind the safety car at a start or restart, which F1's track status reports as
green.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lapcast.common.arrays import (
    compute_median,
    fill_nan,
    find_last_time,
    lookup_as_of,
    shift_right,
)
from lapcast.common.schema import Array
from lapcast.race.control.flags import NEUTRALISING_FLAGS, Flag
from lapcast.race.control.messages import MessageType, find_message_times
from lapcast.race.timing.crossings import Crossings

PACE_WINDOW_CROSSINGS = 5  # the field's pace is the median lap time of this many crossings
MIN_NEUTRALISED_PACE_RATIO = 1.22  # relative to the best pace so far
MAX_BEST_PACE_RATIO = 1.15  # relative to a dry lap; allows for a wet track
FIRST_LAP_PACE_RATIO = 1.1  # lap 1, from a standing start, relative to a flying lap
PIT_LAP_LOSS_SECONDS = 10.0  # on an in-lap or an out-lap; assumed
MIN_RED_FLAG_LAP_SECONDS = 400  # a lap that takes longer was interrupted by a red flag


# By the regulations, a suspended start resumes behind the safety car.
OPENING_MESSAGE_TYPES = MessageType.SAFETY_CAR_LEADS, MessageType.START_SUSPENDED
CLOSING_MESSAGE_TYPES = MessageType.START_TYPE, MessageType.SAFETY_CAR_ENDING


class TrackStatus:
    """The flag as a function of time and of lap.

    Before the source's first flag, each lap's `track_status` is used; if that is missing too, the
    flag is inferred from the field's pace.

    Attributes:
        times: The timestamp of each status, ascending.
        statuses: The `Flag` code at each of `times`.
        changes: `times` and `statuses`, without consecutive repeats of a status.
        red: A `(car, lap)` mask of the laps run at least partly under a red flag.
        neutralised: The same for any of `NEUTRALISING_FLAGS`.
    """

    def __init__(self, crossings: Crossings) -> None:
        self._crossings = crossings
        max_racing_lap_seconds = MIN_NEUTRALISED_PACE_RATIO * crossings.spec.lap_seconds
        self.times, self.statuses = add_safety_car_starts(crossings, max_racing_lap_seconds)
        self._inferred_count = int(
            crossings.crossing_times.searchsorted(self.times.min(initial=np.inf))
        )
        if self._inferred_count:
            self.times = np.append(crossings.crossing_times[: self._inferred_count], self.times)
            self.statuses = np.append(
                _infer_flags_from_laps(crossings, self._inferred_count), self.statuses
            )

        changed = self.statuses != shift_right(self.statuses, 0)
        self.changes = self.times[changed], self.statuses[changed]
        self.red = self._compute_lap_mask(Flag.RED)
        self.neutralised = self._compute_lap_mask(*NEUTRALISING_FLAGS)

    def get_flag(self, timestamps: Array) -> Array:
        """Return the `Flag` code at each timestamp; green before the first status."""
        return lookup_as_of(self.times, self.statuses, timestamps, Flag.GREEN.value)

    def get_last_change_time(self, timestamps: Array, default: float = -np.inf) -> Array:
        """Return the time of the last flag change at each timestamp, or `default` if none."""
        return find_last_time(self.changes[0], timestamps, default)

    @property
    def red_flag_end_times(self) -> Array:
        """The timestamps of the statuses that followed a red flag."""
        return np.asarray(self.times[shift_right(self.statuses, 0) == Flag.RED])

    def _compute_lap_mask(self, *flags: Flag) -> Array:
        """Compute a `(car, lap)` mask of the laps run at least partly under any of `flags`."""
        crossings, matches = self._crossings, np.isin(self.statuses, flags)
        start_time, end_time = crossings.time - fill_nan(crossings.duration, 0), crossings.time
        match_count = matches.cumsum()
        raised_during = lookup_as_of(self.times, match_count, end_time, 0) > lookup_as_of(
            self.times, match_count, start_time, 0
        )
        active_at_start = np.isin(self.get_flag(start_time), flags)
        mask = crossings.observed & (crossings.lap > 0) & (raised_during | active_at_start)

        # A status inferred from a lap applies to that lap only, not to the next.
        inferred = slice(self._inferred_count)
        codes = set(map(str, flags))
        lap_statuses = crossings.race.laps["track_status"][inferred]
        listed = np.array([not codes.isdisjoint(status or "") for status in lap_statuses], bool)
        mask[crossings.cars[inferred], crossings.laps[inferred]] = matches[inferred] | listed
        return np.asarray(mask)


def _infer_flags_from_laps(crossings: Crossings, crossing_count: int) -> Array:
    """Return the flag at each of the first `crossing_count` crossings."""
    lap_statuses = crossings.race.laps["track_status"].iloc[:crossing_count]
    listed = np.array([int(status[-1]) if status else 0 for status in lap_statuses])
    return np.where(listed > 0, listed, _infer_flags_from_pace(crossings, crossing_count))


def _infer_flags_from_pace(crossings: Crossings, crossing_count: int) -> Array:
    durations = crossings.to_crossings(crossings.duration)[:crossing_count]
    visits = (
        crossings.race.laps[["pit_in", "pit_out"]].notna().any(axis=1).to_numpy()[:crossing_count]
    )
    # Simultaneous stops are not a safety car, so the pace of the cars on track can override them.
    pace = np.fmin(
        _compute_recent_median(durations - PIT_LAP_LOSS_SECONDS * visits),
        _compute_recent_median(np.where(visits, np.nan, durations)),
    )
    best_pace = np.fmin(np.fmin.accumulate(pace), MAX_BEST_PACE_RATIO * crossings.spec.lap_seconds)
    allowance = np.where(crossings.laps[:crossing_count] == 1, FIRST_LAP_PACE_RATIO, 1)
    flags = np.where(
        pace > MIN_NEUTRALISED_PACE_RATIO * best_pace * allowance, Flag.SAFETY_CAR, Flag.GREEN
    )
    flags[(durations > MIN_RED_FLAG_LAP_SECONDS) & (pace > MIN_RED_FLAG_LAP_SECONDS)] = Flag.RED
    return flags


def _compute_recent_median(durations: Array) -> Array:
    padded = np.pad(durations, (PACE_WINDOW_CROSSINGS - 1, 0), constant_values=np.nan)
    return np.asarray(compute_median(sliding_window_view(padded, PACE_WINDOW_CROSSINGS))[:, 0])


def add_safety_car_starts(
    crossings: Crossings, max_racing_lap_seconds: float
) -> tuple[Array, Array]:
    """Return the race's flag times and statuses, with starts behind the safety car added.

    Args:
        crossings: The race's line crossings.
        max_racing_lap_seconds: A faster lap by the leader ends a safety-car period that no message
            has ended.
    """
    race = crossings.race
    times, statuses = race.flags["time"].to_numpy(), race.flags["status"].to_numpy()
    for message_time in find_message_times(race.messages, *OPENING_MESSAGE_TYPES):
        start = max(message_time, race.start)
        end = _find_period_end(crossings, message_time, max_racing_lap_seconds)
        if times.min(initial=np.inf) <= start < end:
            merged = np.union1d(times, [start, end] if np.isfinite(end) else [start])
            times, statuses = merged, lookup_as_of(times, statuses, merged, Flag.GREEN)
            in_period = (times >= start) & (times < end) & ~np.isin(statuses, NEUTRALISING_FLAGS)
            statuses = np.where(in_period, Flag.SAFETY_CAR, statuses)
            changed = statuses != shift_right(statuses, 0)
            times, statuses = times[changed], statuses[changed]
    return times, statuses


def _find_period_end(
    crossings: Crossings, message_time: float, max_racing_lap_seconds: float
) -> float:
    """Return the end of the safety-car period announced at `message_time`; infinity if open."""
    race = crossings.race
    start = max(message_time, race.start)
    lap_ends = np.append(race.start, crossings.crossing_times[crossings.leading])

    closing_times = find_message_times(race.messages, *CLOSING_MESSAGE_TYPES)
    closing_time = closing_times[closing_times > message_time].min(initial=np.inf)
    by_message = lap_ends[lap_ends >= closing_time]  # `race.start` if it led only formation laps

    by_pace = lap_ends[1:][(lap_ends[:-1] >= start) & (np.diff(lap_ends) < max_racing_lap_seconds)]

    times, statuses = race.flags["time"].to_numpy(), race.flags["status"].to_numpy()
    withdrawn = (shift_right(statuses, 0) == Flag.SAFETY_CAR) & ~np.isin(
        statuses, NEUTRALISING_FLAGS
    )
    by_status = times[withdrawn & (times > start)]
    return float(np.concatenate([by_message, by_pace, by_status]).min(initial=np.inf))
