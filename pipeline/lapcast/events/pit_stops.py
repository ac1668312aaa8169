"""Pit-lane visits: stops, penalties served, and tyre changes outside racing."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

import numpy as np

from lapcast.common.arrays import fill_nan
from lapcast.events.records import DriverEvent, PenaltyServed, PitEntry, PitStop, TyreChange
from lapcast.events.timeline import Timeline
from lapcast.race.control.flags import NEUTRALISING_FLAGS, Flag
from lapcast.race.pits.current_visit import MIN_STOP_COUNT
from lapcast.race.state import RaceState
from lapcast.race.timing.splits import TYRE_LISTING_DELAY_SECONDS

ROUTINE_STOP_TOLERANCE_SECONDS = 2.0  # from the median time in the pit lane; assumed


class _Visits:
    """Every pit-lane visit before the finish, as `(visit,)` arrays in order of entry.

    Attributes:
        cars: The car index.
        laps: The in-lap.
        out_laps: The lap of the pit exit.
        entry: The timestamp of the pit entry, or of the in-lap's end if that reveals it earlier.
        exit: The timestamp of the pit exit, or NaN.
        lane_seconds: Seconds from the pit entry to the pit exit, or NaN.
        listing_time: When the new set is listed; infinity if that is still to come.
        end_time: The end of the out-lap; infinity if that is still to come.
        state: The race at each `listing_time`, then at each `end_time`.
    """

    def __init__(self, timeline: Timeline) -> None:
        entry, exit_time = timeline.pit_in, timeline.pit_out
        line_time = np.pad(timeline.chart.time, ((0, 0), (0, 2)), constant_values=np.nan)
        within_lap = exit_time > entry
        is_racing = (entry > timeline.race.start) & (entry <= timeline.finish_times[:, None])
        cars, laps = np.nonzero(is_racing)
        order = entry[cars, laps].argsort(kind="stable")
        self.cars, self.laps = cars[order], laps[order]
        self.out_laps = self.laps + ~within_lap[self.cars, self.laps]
        self.entry = np.fmin(entry, line_time)[self.cars, self.laps]
        self.exit = exit_time[self.cars, self.out_laps]
        self.lane_seconds = self.exit - entry[self.cars, self.laps]
        self.end_time = fill_nan(line_time[self.cars, self.out_laps], np.inf)
        self.listing_time = np.minimum(
            timeline.find_next_data_time(self.exit + TYRE_LISTING_DELAY_SECONDS), self.end_time
        )
        times = np.concatenate([self.listing_time, self.end_time])
        self.state = RaceState(timeline.race, np.where(times < np.inf, times, timeline.race.start))


def detect_pit_events(timeline: Timeline) -> list[DriverEvent]:
    """List each pit entry and what the car did there, in time order."""
    visits = _Visits(timeline)
    events = (
        event
        for index in range(len(visits.cars))
        for event in _iter_visit_events(timeline, visits, index)
    )
    return list(_add_stop_history(timeline, sorted(events, key=lambda event: event.time)))


def _iter_visit_events(timeline: Timeline, visits: _Visits, index: int) -> Iterator[DriverEvent]:
    chart, state = timeline.chart, visits.state
    car, lap, out_lap = (int(each[index]) for each in (visits.cars, visits.laps, visits.out_laps))
    entry, exit_time = float(visits.entry[index]), float(visits.exit[index])
    driver, flag = timeline.drivers[car], timeline.get_flag(entry)
    position_before = timeline.order.find_last_position(car, lap, entry)
    yield PitEntry(
        time=entry,
        start_time=entry,
        lap=lap,
        driver=driver,
        position_before=position_before,
        flag=flag,
    )

    is_early = visits.listing_time[index] < visits.end_time[index] and _is_evident_change(
        state, index, car, lap
    )
    row = index if is_early else index + len(visits.cars)
    time = float((visits.listing_time if is_early else visits.end_time)[index])
    if np.isinf(time):
        return
    hardness_before = chart.stints.compound[car, lap] if out_lap > lap else np.nan
    hardness_after = (
        state.current_lap.compound[row, car] if is_early else chart.stints.compound[car, out_lap]
    )
    compound_before, compound_after = map(
        timeline.get_compound_name, (hardness_before, hardness_after)
    )
    position_after = int(state.position[row, car])
    is_suspended = Flag.RED in timeline.list_flags(entry, float(np.fmin(exit_time, time)))
    has_new_tyres = is_early or chart.stops.tyre_change[car, out_lap]
    if has_new_tyres and is_suspended:
        yield TyreChange(
            time=time,
            start_time=entry,
            lap=lap,
            driver=driver,
            occasion="red flag",
            compound_before=compound_before,
            compound_after=compound_after,
        )
    elif has_new_tyres:
        lane_seconds = round(float(visits.lane_seconds[index]), 3)
        exit_flag = timeline.get_flag(exit_time) if exit_time > entry else flag
        yield PitStop(
            time=time,
            start_time=entry,
            lap=lap,
            driver=driver,
            position_before=position_before,
            position_after=position_after,
            stop_number=0,
            compound_before=compound_before,
            compound_after=compound_after,
            lane_seconds=lane_seconds if lane_seconds > 0 else None,
            field_lane_seconds=None,
            penalty_seconds=timeline.sum_unserved_seconds(car, entry),
            flag=flag if flag in NEUTRALISING_FLAGS else exit_flag,
        )
    elif any(
        penalty.car == car and chart.stops.find_served_time(penalty) == time
        for penalty in chart.penalties
    ):
        yield PenaltyServed(
            time=time,
            start_time=entry,
            lap=lap,
            driver=driver,
            position_before=position_before,
            position_after=position_after,
        )


def _is_evident_change(state: RaceState, row: int, car: int, in_lap: int) -> bool:
    """Return whether a visit is known at `row`, on its out-lap, to have changed the tyres."""
    visit, listed, current_lap = state.visit, state.chart.listed_tyres, state.current_lap
    if state.laps_done[row, car] != in_lap or visit.visit_penalty_seconds[row, car] > 0:
        return False
    compound_change = current_lap.compound[row, car] - listed.compound[car, in_lap]
    age_change = current_lap.tyre_life[row, car] - listed.life[car, in_lap]
    if np.isnan(compound_change):
        return False
    # A source may list a new set of the same compound for a car that was only led through.
    may_pass_through = visit.in_convoy[row, car] or visit.ordered_through[row, car]
    return bool(compound_change or (abs(age_change - 1) > 0 and not may_pass_through))


def _add_stop_history(timeline: Timeline, events: list[DriverEvent]) -> Iterator[DriverEvent]:
    """Give each stop its number, and the median pit-lane time of the stops before it."""
    stop_counts: Counter[str] = Counter()
    lane_times: list[float] = []
    for event in events:
        if not isinstance(event, PitStop):
            yield event
            continue
        stop_counts[event.driver] += 1
        car = timeline.drivers.index(event.driver)
        is_queued = timeline.chart.stops.under_red_flag[car, event.lap]
        yield replace(
            event,
            stop_number=stop_counts[event.driver],
            field_lane_seconds=None if is_queued else _compute_field_seconds(lane_times),
        )
        if event.lane_seconds and not is_queued:
            lane_times.append(event.lane_seconds - event.penalty_seconds)


def _compute_field_seconds(lane_times: list[float]) -> float | None:
    """Compute the median of `lane_times`; None until `MIN_STOP_COUNT` of them are close to it.

    The first stops of a race are often repairs, whose median is no routine stop's time.
    """
    seconds = median(lane_times or [np.nan])
    routine_count = sum(abs(each - seconds) < ROUTINE_STOP_TOLERANCE_SECONDS for each in lane_times)
    return round(seconds, 3) if routine_count >= MIN_STOP_COUNT else None
