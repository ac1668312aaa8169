"""Passes on track, from the order in which cars reach each timing point.

A segment is the track between two consecutive points at which both cars were timed. A pass is known
when both have reached the end of its segment, which shows whether either entered the pit lane. The
live feed's order adds the passes that are reversed within a segment, or that precede a pit entry.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lapcast.common.arrays import compute_scalar_median, shift_right
from lapcast.events.records import Overtake
from lapcast.events.timeline import Timeline
from lapcast.race.control.flags import NEUTRALISING_FLAGS, Flag
from lapcast.race.race import Race
from lapcast.race.timing.screen import TimingSnapshot
from lapcast.race.timing.timing_points import POINTS_PER_LAP

# All assumed.
MIN_DELAY_SECONDS = 4.0  # a car that loses this to its passer, and half to the field, was delayed
MIN_HELD_SECONDS = 1.5  # the feed's order alternates faster between cars that are side by side
MAX_EXCHANGE_GAP_SECONDS = 1.5  # cars further apart swap in the feed only if a transponder fails
PIT_ROAD_SECONDS = 5.0  # from leaving the track to the pit entry
MIN_SECTOR_LAP_FRACTION = 0.1  # of the nominal lap time; a faster sector is a timing fault


class _FeedSwap(NamedTuple):
    """`car` takes `position` from `rival` in the feed's order."""

    time: float
    car: int
    rival: int
    position: int


class _Segment(NamedTuple):
    """The track from point `start` to point `end`, on which `car` may have passed `rival`."""

    car: int
    rival: int
    start: int
    end: int


def detect_overtakes(timeline: Timeline) -> list[Overtake]:
    """List the passes after lap 1, with each reversed pass before the others of its segment."""
    detector = _PassDetector(timeline)
    return [*detector.iter_reversed_passes(), *detector.iter_net_passes()]


class _PassDetector:
    """Compares each pair of cars at the timing points and in the feed's order."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._order = timeline, timeline.order
        self._time = time = timeline.order.time.copy()
        time[:, :POINTS_PER_LAP] = np.nan
        time[time > timeline.finish_times[:, None]] = np.nan
        # As `(car, rival, point)`: the car's lead in seconds, and the start of the segment.
        self._lead = time[None] - time[:, None]
        ordered_points = np.where(np.abs(self._lead) > 0, np.arange(time.shape[1]), 0)
        self._start = shift_right(np.maximum.accumulate(ordered_points, -1), 0)
        self._via_pit_lane = timeline.order.via_pit_lane.tolist()  # lists slice faster
        self._swaps: defaultdict[frozenset[int], list[_FeedSwap]] = defaultdict(list)
        for swap in _iter_feed_swaps(timeline.race):
            self._swaps[frozenset((swap.car, swap.rival))].append(swap)

    def iter_net_passes(self) -> Iterator[Overtake]:
        """Yield a pass wherever two cars swap order between consecutive points."""
        start_lead = np.take_along_axis(self._lead, self._start, -1)
        for car, rival, end in np.argwhere((self._lead > 0) & (start_lead < 0)).tolist():
            segment = _Segment(car, rival, int(self._start[car, rival, end]), end)
            is_on_track = self._is_clear_of_pit_lane(segment) or self._is_before_pit_entry(segment)
            if is_on_track and (overtake := self._build_overtake(segment)):
                yield overtake

    def iter_reversed_passes(self) -> Iterator[Overtake]:
        """Yield both passes wherever the feed's order swaps and swaps back within one segment."""
        for second, first, segment in sorted(self._iter_exchanges()):
            if second.time - first.time < MIN_HELD_SECONDS or not self._is_clear_of_pit_lane(
                segment
            ):
                continue
            for swap in (first, second):
                passer_segment = segment._replace(car=swap.car, rival=swap.rival)
                if overtake := self._build_overtake(passer_segment):
                    yield replace(
                        overtake,
                        start_time=swap.time,
                        position_before=swap.position + 1,
                        position_after=swap.position,
                        rival_position_before=swap.position,
                        rival_position_after=swap.position + 1,
                        is_position_certain=True,
                    )

    def _iter_exchanges(self) -> Iterator[tuple[_FeedSwap, _FeedSwap, _Segment]]:
        """Yield each swap that reverses the previous one, then that swap and their segment."""
        for swaps in self._swaps.values():
            first = None
            for second in swaps:
                if first and (segment := self._find_exchange_segment(first, second)):
                    yield second, first, segment
                    first = None
                else:
                    first = second

    def _find_exchange_segment(self, first: _FeedSwap, second: _FeedSwap) -> _Segment | None:
        """Return the segment that holds both swaps, if the timing makes them plausible."""
        car, rival = first.car, first.rival
        is_later = self._time[[car, rival]].min(0) >= second.time
        end = int(is_later.argmax())
        segment = _Segment(car, rival, int(self._start[car, rival, end]), end)
        is_plausible = (
            second.car == rival
            and is_later.any()
            and self._is_plausible_swap(segment, first)
            and abs(self._lead[car, rival, end]) < MAX_EXCHANGE_GAP_SECONDS
        )
        return segment if is_plausible else None

    def _is_plausible_swap(self, segment: _Segment, swap: _FeedSwap) -> bool:
        """Return whether `swap` is a pass by `segment.car`, which began `segment` close behind."""
        car, rival, start, _ = segment
        return bool(
            swap.car == car
            and self._time[rival, start] < swap.time
            and -MAX_EXCHANGE_GAP_SECONDS < self._lead[car, rival, start] < 0
        )

    def _is_clear_of_pit_lane(self, segment: _Segment) -> bool:
        car, rival, start, end = segment
        points = slice(start + 1, end + 1)
        return not any(self._via_pit_lane[car][points] + self._via_pit_lane[rival][points])

    def _is_before_pit_entry(self, segment: _Segment) -> bool:
        """Return whether the rival was passed before the pit entry at the end of `segment`.

        The evidence is the order at the pit entry if both cars use it, or else that the car was
        ahead, at the line or in the feed, while the rival was still on the track.
        """
        car, rival, _, end = segment
        entry, rival_entry = (self._get_entry_time(each, end) for each in (car, rival))
        if np.isnan(rival_entry) or not self._is_clear_of_pit_lane(segment._replace(end=end - 1)):
            return False
        if self._order.via_pit_lane[car, end]:
            return entry < rival_entry
        deadline = rival_entry - PIT_ROAD_SECONDS
        swaps = [each for each in self._swaps[frozenset((car, rival))] if each.time < deadline]
        return bool(
            self._time[car, end] < deadline
            or (swaps and self._is_plausible_swap(segment, swaps[-1]))
        )

    def _get_entry_time(self, car: int, point: int) -> float:
        """Return when `car` entered the pit lane before the line at `point`; NaN if untimed."""
        lap, sector = divmod(point, POINTS_PER_LAP)
        entry = np.nan if sector else float(self._timeline.chart.pits.entry[car, lap])
        return entry if entry != self._time[car, point] else np.nan

    def _build_overtake(self, segment: _Segment) -> Overtake | None:
        """Return the pass in `segment`; None if a flag or a timing fault explains the swap."""
        timeline, order, (car, rival, start, end) = self._timeline, self._order, segment
        start_time, time = float(self._time[car, start]), float(self._time[[car, rival], end].max())
        flags = timeline.list_flags(start_time, time)
        is_rival_delayed = self._is_rival_delayed(segment, time)
        min_seconds = MIN_SECTOR_LAP_FRACTION * timeline.chart.spec.lap_seconds * (end - start)
        if (
            end - start > POINTS_PER_LAP
            or self._time[car, end] - start_time < min_seconds
            or Flag.RED in flags
            or (flags <= set(NEUTRALISING_FLAGS) and not is_rival_delayed)
        ):
            return None
        return Overtake(
            time=time,
            start_time=start_time,
            lap=-(-end // POINTS_PER_LAP),
            driver=timeline.drivers[car],
            rival=timeline.drivers[rival],
            position_before=order.get_position(car, start),
            position_after=order.get_position(car, end),
            rival_position_before=order.get_position(rival, start),
            rival_position_after=order.get_position(rival, end),
            is_position_certain=(
                order.is_position_certain(car, end, time) and not order.via_pit_lane[car, end]
            ),
            is_rival_delayed=is_rival_delayed,
        )

    def _is_rival_delayed(self, segment: _Segment, time: float) -> bool:
        """Return whether the rival lost time on track to the car, and to those timed by `time`."""
        car, rival, start, end = segment
        start_times, end_times = self._time[:, start], self._time[:, end]
        seconds, rival_seconds = (
            np.fmin(end_times[each], self._get_entry_time(each, end)) - start_times[each]
            for each in (car, rival)
        )
        if not rival_seconds - seconds >= MIN_DELAY_SECONDS:
            return False
        is_reference = (end_times <= time) & ~self._order.via_pit_lane[:, end]
        field_seconds = compute_scalar_median((end_times - start_times)[is_reference])
        return not rival_seconds - field_seconds < MIN_DELAY_SECONDS / 2


def _iter_feed_swaps(race: Race) -> Iterator[_FeedSwap]:
    """Yield each exchange of adjacent positions on the timing screen, in time order."""
    screen, field = race.timing_screen, TimingSnapshot._fields.index("position")
    if not screen.frames:
        return
    positions = np.array([frame[field] for frame in screen.frames])[:, screen.slots]
    for frame, car in np.argwhere(np.diff(positions, axis=0) == -1).tolist():
        before, after = positions[frame : frame + 2]
        for rival in np.flatnonzero((before == after[car]) & (after == before[car])).tolist():
            yield _FeedSwap(screen.times[frame + 1] - screen.origin, car, rival, int(after[car]))
