"""Each car's progress as a function of time: interpolated where timed, and extrapolated after."""

from typing import NamedTuple

import numpy as np

from lapcast.common.schema import Array
from lapcast.race.race import Race
from lapcast.race.rules.distance import find_chequered_time
from lapcast.race.timing.progress import RaceProgress
from lapcast.track.reference_lap import ReferenceLap
from lapcast.track.waypoints import PitLane, Waypoints

GRID_SLOT_METRES = 8.0
LAUNCH_SECONDS = np.array([0.0, 2, 4, 6])  # since lights out
LAUNCH_METRES = np.array([0.0, 10, 55, 135])  # from the grid slot, at `LAUNCH_SECONDS`
EXTRAPOLATED_LAP_COUNT = 2
OVERDUE_TIMEOUT_SECONDS = 2.0  # a car that is later than this at a timing point is held there
PARKING_SECONDS = 10.0  # after the flag, to a slot beyond the line in finishing order
PARKING_SLOT_METRES = 15.0

Keyframes = tuple[Array, Array]  # timestamps, and the progress at each


class Trajectory(NamedTuple):
    """One car's motion, which is linear between keyframes and constant outside them.

    Attributes:
        times: The timestamp of each keyframe, ascending.
        progress: The laps completed plus the lap fraction at each keyframe; never decreasing.
        pit_visits: The entry and exit timestamps, as `(visit, 2)`; infinity for an overdue exit.
    """

    times: Array
    progress: Array
    pit_visits: Array

    def get_progress(self, timestamps: Array) -> Array:
        """Return the progress at each timestamp."""
        return np.asarray(np.interp(timestamps, self.times, self.progress))

    def select_interval(self, start: float, end: float) -> "Trajectory":
        """Return only what is needed between the timestamps `start` and `end`."""
        first, last = self.times.searchsorted([start, end])
        keyframes = slice(max(first - 1, 0), last + 1)
        overlaps = (self.pit_visits[:, 0] <= end) & (self.pit_visits[:, 1] >= start)
        return Trajectory(
            self.times[keyframes], self.progress[keyframes], self.pit_visits[overlaps]
        )


class FieldTrajectories:
    """The trajectories of a race that is known up to `now`: its end, or the present in live.

    Attributes:
        by_driver: Each car's trajectory. After a late join, a car has none until it is timed.
        flag_changes: The timestamps at which the flag changed, and the `Flag` codes.
        chequered_time: When the winner took the chequered flag; infinity until then.
    """

    def __init__(self, race: Race, lap: ReferenceLap, now: float) -> None:
        progress = RaceProgress(race, np.array([now]))
        self._race, self._lap, self._now, self._chart = race, lap, now, progress.chart
        self._waypoints, self._pit_lane = Waypoints(self._chart, lap), PitLane(self._chart, lap)
        self.flag_changes = self._chart.flags.changes
        self.chequered_time = float(find_chequered_time(progress).item())
        self._last_crossing_times = progress.last_crossing_time[0]
        columns = ["driver", "lap", "pit_in", "pit_out"]
        self._pit_laps = {
            name: np.append(race.laps[name], race.unfinished[name]) for name in columns
        }
        is_late_join = len(race.laps) > 0 and race.laps["lap"].min() > 1
        self.by_driver = {
            driver: self._build_trajectory(car, driver, slot)
            for car, (driver, slot) in enumerate(
                zip(race.entries["driver"], race.grid, strict=True)
            )
            if progress.laps_done[0, car] or not is_late_join
        }

    def _build_trajectory(self, car: int, driver: str, slot: int) -> Trajectory:
        times = self._race.start + LAUNCH_SECONDS
        progress = self._lap.convert_to_progress(LAUNCH_METRES - GRID_SLOT_METRES * slot)
        if self._now <= self._race.start:
            return Trajectory(times[:1], progress[:1], np.empty((0, 2)))
        (points,) = np.nonzero(self._waypoints.time[car] > times[-1])
        keyframes = (
            np.maximum.accumulate(np.append(times, self._waypoints.time[car, points])),
            np.append(progress, self._waypoints.get_progress(points)),
        )
        entries, exits = self._list_pit_keyframes(driver)
        keyframes = _insert_keyframes(_insert_keyframes(keyframes, entries), exits)
        in_lap = _find_open_visit(keyframes, entries)
        if self._last_crossing_times[car] >= self.chequered_time:
            future = self._build_parking_keyframes(car, keyframes)
        else:
            future = self._extrapolate_keyframes(car, keyframes, in_lap)
        times, progress = map(np.append, keyframes, future)
        pit_visits = _list_pit_visits((times, progress), entries)
        if in_lap is not None and times[-1] < self._now:  # overdue at the exit
            pit_visits[-1, 1] = np.inf
        return Trajectory(*self._add_flag_keyframes((times, progress)), pit_visits)

    def _list_pit_keyframes(self, driver: str) -> tuple[Keyframes, Keyframes]:
        """Return the keyframes of the pit entries of `driver` since the start, and of the exits."""
        rows = self._pit_laps["driver"] == driver
        laps, entry_times, exit_times = (
            self._pit_laps[name][rows] for name in ("lap", "pit_in", "pit_out")
        )
        has_entry, has_exit = entry_times > self._race.start, exit_times > self._race.start
        return (
            (entry_times[has_entry], laps[has_entry] + self._pit_lane.entry_offset),
            (exit_times[has_exit], laps[has_exit] - 1 + self._pit_lane.exit_offset),
        )

    def _build_parking_keyframes(self, car: int, keyframes: Keyframes) -> Keyframes:
        is_ahead = (self._last_crossing_times >= self.chequered_time) & (
            self._last_crossing_times < self._last_crossing_times[car]
        )
        metres = PARKING_SLOT_METRES * np.array([len(is_ahead) - is_ahead.sum()])
        times, progress = keyframes
        return times[-1:] + PARKING_SECONDS, progress[-1:] + self._lap.convert_to_progress(metres)

    def _extrapolate_keyframes(
        self, car: int, keyframes: Keyframes, in_lap: int | None
    ) -> Keyframes:
        """Predict the keyframes after the last of `keyframes`.

        Args:
            car: The car index.
            keyframes: The known keyframes.
            in_lap: The lap on which the car entered the pit lane, if it is still there.
        """
        time, progress = keyframes[0][-1], keyframes[1][-1]
        if in_lap is None:
            times, values = self._predict_waypoints(car, time, progress)
            awaited = 0 if self._has_timed_splits(car) else int(np.argmax(values % 1 == 0))
            deadline = times[awaited] + OVERDUE_TIMEOUT_SECONDS
        else:
            lane = self._pit_lane
            first = int(progress >= in_lap)
            seconds = np.cumsum([lane.seconds_before_line, lane.seconds_after_line][first:])
            lane_keyframes = time + seconds, (in_lap + np.array([0, lane.exit_offset]))[first:]
            later = self._predict_waypoints(car, lane_keyframes[0][-1], lane_keyframes[1][-1])
            times, values = map(np.append, lane_keyframes, later)
            deadline = times[0]
        if self._now <= deadline:
            return times, values
        held_times = np.append(times[times < deadline], deadline)
        return held_times, np.interp(
            held_times, np.append(time, times), np.append(progress, values)
        )

    def _predict_waypoints(self, car: int, time: float, progress: float) -> Keyframes:
        """Predict when a car that is at `progress` at `time` passes each later waypoint."""
        waypoints, count = self._waypoints, self._waypoints.points_per_lap
        points = count * int(np.floor(progress)) + np.arange(
            count * (EXTRAPOLATED_LAP_COUNT + 1) + 1
        )
        values = waypoints.get_progress(points)
        elapsed = np.append(0, waypoints.segment_seconds[car, points[:-1] % count].cumsum())
        is_later = values > max(progress, 0)  # no car is timed as it leaves the grid
        seconds = elapsed[is_later] - np.interp(progress, values, elapsed)
        return waypoints.add_racing_seconds(time, seconds), values[is_later]

    def _has_timed_splits(self, car: int) -> bool:
        """Return whether the car's lap has timed splits, which a start or a restart may lack."""
        crossing_times = self._chart.time[car, self._chart.observed[car]]
        last_red_flag_end = self._chart.flags.red_flag_end_times.max(initial=-np.inf)
        return len(crossing_times) > 1 and bool(last_red_flag_end <= crossing_times[-2])

    def _add_flag_keyframes(self, keyframes: Keyframes) -> Keyframes:
        """Add a keyframe at each change of flag, so that a car changes speed at that time."""
        times, progress = keyframes
        change_times = self.flag_changes[0]
        all_times = np.union1d(
            times, change_times[(change_times > times[0]) & (change_times < times[-1])]
        )
        racing_times = self._waypoints.to_racing_time(all_times)
        return all_times, np.interp(
            racing_times, racing_times[all_times.searchsorted(times)], progress
        )


def _insert_keyframes(keyframes: Keyframes, additions: Keyframes) -> Keyframes:
    """Merge the `additions` whose time and progress lie between the same two `keyframes`."""
    time_indices, progress_indices = map(np.searchsorted, keyframes, additions)
    is_consistent = time_indices == progress_indices
    times, progress = (
        np.sort(np.append(values, added[is_consistent]))
        for values, added in zip(keyframes, additions, strict=True)
    )
    return times, progress


def _find_open_visit(keyframes: Keyframes, entries: Keyframes) -> int | None:
    """Return the in-lap of a visit after which the car was timed at no point beyond the line."""
    in_lap = int(np.ceil(entries[1].max(initial=-1)))
    return in_lap if len(entries[1]) and keyframes[1][-1] <= in_lap else None


def _list_pit_visits(keyframes: Keyframes, entries: Keyframes) -> Array:
    """Pair each pit entry with the first keyframe beyond the line, which is normally the exit."""
    times, progress = keyframes
    exit_indices = progress.searchsorted(np.ceil(entries[1]), "right")
    return np.stack([entries[0], np.append(times, np.inf)[exit_indices]], -1)
