"""Replay a car's pit entries, crossings, pit exits and tyre changes during a gap in the feed.

A snapshot has the pit visit count and every stint, but no times. The events are applied in the
order of the lost messages, so that a stop during a gap produces the same rows as any other.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lapcast.common.arrays import compute_scalar_median
from lapcast.sources.feed.car import MAX_LATENCY_SECONDS, Car, Lap, has_completed_segment
from lapcast.sources.feed.lap_table import LapTable
from lapcast.sources.feed.missed_visits import CarState, find_missed_exits
from lapcast.sources.feed.protocol import SECTOR_COLUMNS, SPEED_COLUMNS, list_items, parse_number
from lapcast.sources.feed.snapshot import Crossing, get_lap_time
from lapcast.sources.feed.tyres import MAX_STINTS

# Assumed until a pit visit has been measured.
DEFAULT_ENTRY_TO_LINE_SECONDS = 8.0
DEFAULT_LINE_TO_EXIT_SECONDS = 14.0
MIN_ENTRY_TO_LINE_SECONDS = 0.01  # an entry exactly on the line would be read as having no time


class FeedGap(NamedTuple):
    """An interval without messages that ends with a snapshot."""

    start: float  # time of the last message before the gap; -inf unless `visits_known`
    end: float  # the snapshot's time
    suspended: bool
    visits_known: bool  # whether pit visits before the gap were counted
    entry_to_line_seconds: float  # used to estimate the time of a missed entry or exit
    line_to_exit_seconds: float


def measure_pit_lane(lap_table: LapTable) -> tuple[float, float]:
    """Return the median seconds from pit entry to the line, and from the line to pit exit."""
    rows = lap_table.rows
    entry_to_line = compute_scalar_median(rows["time"] - rows["pit_in"])
    line_to_exit = compute_scalar_median(rows["pit_out"] - (rows["time"] - rows["lap_time"]))
    return (
        float(np.nan_to_num(entry_to_line, nan=DEFAULT_ENTRY_TO_LINE_SECONDS)),
        float(np.nan_to_num(line_to_exit, nan=DEFAULT_LINE_TO_EXIT_SECONDS)),
    )


def replay_gap(
    car: Car, line: dict[str, Any], stints: Any, crossings: dict[int, Crossing], gap: FeedGap
) -> None:
    """Advance `car` to the state in a snapshot.

    Args:
        car: The car to update.
        line: Its `TimingData` line in the snapshot.
        stints: Its `Stints` in the snapshot.
        crossings: The laps that ended during the gap and can be timed, by lap number.
        gap: The interval without messages.
    """
    _GapReplay(car, line, stints, crossings, gap).replay_events()


class _GapReplay:
    def __init__(
        self,
        car: Car,
        line: dict[str, Any],
        stints: Any,
        crossings: dict[int, Crossing],
        gap: FeedGap,
    ) -> None:
        self.car, self.line, self.crossings, self.gap = car, line, crossings, gap
        sectors = list_items(line.get("Sectors", []))
        self.sectors = {
            SECTOR_COLUMNS[i]: parse_number(sector["Value"])
            for i, sector in sectors
            if "Value" in sector
        }
        # The last sector's time is shown at the line, and cleared when the first sector ends.
        self.past_first_sector = math.isnan(self.sectors.get("sector_3", 0))
        lap_count = max(crossings, default=car.lap_count)
        self.state = CarState(
            lap_count=lap_count,
            just_crossed=lap_count in crossings
            and crossings[lap_count].time > gap.end - MAX_LATENCY_SECONDS,
            in_pit=line.get("InPit") is True,
            past_line=bool(crossings) and not self.past_first_sector,
            visit_count=int(line.get("NumberOfPitStops", 0)),
            stints={int(i): stint for i, stint in list_items(stints) if 0 <= int(i) < MAX_STINTS},
        )

    def replay_events(self) -> None:
        car, state, gap = self.car, self.state, self.gap
        visits = find_missed_exits(car, state, gap.visits_known and not car.tyres.is_stint_unknown)
        # A stint is withheld until the exit that it follows.
        withheld_from = [*(visit.stint_index for visit in visits), MAX_STINTS]
        exits = {visit.in_lap: end for visit, end in zip(visits, withheld_from[1:], strict=True)}
        self._apply_stints(withheld_from[0], gap.suspended or car.can_change_tyres(gap.start))
        if state.stints:
            car.tyres.is_stint_unknown = False
        elif min(self.crossings, default=0) > car.lap_count + 1:
            car.tyres.synchronize_counts(state.lap_count)

        in_laps = set(exits)
        left_garage = state.visit_count or state.lap_count or (car.has_timing and not car.in_pit)
        if state.in_pit and left_garage and (visits or not car.on_visit):
            in_laps.add(max(state.lap_count + (not state.past_line), max(exits, default=0) + 1))
        if car.in_pit and not car.on_visit and (left_garage or not state.in_pit):
            car.exit_pit(gap.start if self.crossings else gap.end, in_lap=0)
        self._replay_laps(in_laps, exits)

        car.in_pit, car.has_timing = state.in_pit, True
        car.reported_laps, car.reported_visits = state.lap_count, state.visit_count
        car.completed_visits = max(state.visit_count - state.in_pit, 0)
        self._restore_readings()

    def _replay_laps(self, in_laps: set[int], exits: dict[int, int]) -> None:
        """Apply pit entries, crossings and pit exits in lap order.

        Args:
            in_laps: The laps on which the car entered the pit lane.
            exits: By in-lap, the first stint index that is still withheld after that exit.
        """
        car, next_lap = self.car, self.car.lap_count + 1
        for lap in sorted({*self.crossings, *in_laps}):
            if lap > next_lap:  # `current_lap` ended during the gap and has no row
                car.current_lap = Lap()
            if lap in in_laps and not car.on_visit:
                self._enter_pit(lap)
            if lap in self.crossings:
                self._add_row(lap)
            elif car.lap_count < lap <= self.state.lap_count:
                car.current_lap = Lap()
            if lap in exits:
                self._exit_pit(lap)
                self._apply_stints(exits[lap], may_change=True)
            next_lap = max(next_lap, lap + 1)

    def _enter_pit(self, in_lap: int) -> None:
        car, gap, crossing = self.car, self.gap, self.crossings.get(in_lap)
        car.enter_pit()
        if crossing:
            entry_time = max(
                crossing.time - gap.entry_to_line_seconds, gap.start, car.pit_exit_time
            )
            car.current_lap.values["pit_in"] = min(
                entry_time, crossing.time - MIN_ENTRY_TO_LINE_SECONDS
            )
        elif in_lap > car.lap_count:
            car.current_lap.values["pit_in"] = max(gap.end, car.pit_exit_time)

    def _add_row(self, lap: int) -> None:
        car, crossing = self.car, self.crossings[lap]
        if not car.in_pit:
            car.tyres.reconcile_set()
        if crossing.measured:
            car.current_lap.start_time, car.current_lap.received_time = (
                car.crossing_time,
                crossing.time,
            )
        sectors = self.sectors if self.state.past_line and lap == self.state.lap_count else {}
        values = car.current_lap.values | sectors | crossing.values
        car.add_lap_row(lap, crossing.time, values | car.tyres.get_lap_columns(lap))

    def _exit_pit(self, in_lap: int) -> None:
        car, gap = self.car, self.gap
        if in_lap > self.state.lap_count:  # the lap count has not increased yet
            car.exit_pit(gap.end + 0.001, self.state.lap_count)
        elif in_lap == car.lap_count:
            car.exit_pit(
                max(car.crossing_time + max(gap.line_to_exit_seconds, 0.001), gap.start), in_lap
            )
        else:  # the in-lap has no row, so the exit has no time
            car.exit_pit(car.pit_exit_time, in_lap)
            del car.current_lap.values["pit_out"]

    def _apply_stints(self, end_index: int, may_change: bool) -> None:
        stints = self.state.stints
        delta = {str(index): stint for index, stint in stints.items() if index < end_index}
        self.car.tyres.update_stints(delta, may_change, on_grid=False)

    def _restore_readings(self) -> None:
        car, line = self.car, self.line
        traps = list_items(line.get("Speeds", {}))
        speeds = {SPEED_COLUMNS[trap]: parse_number(speed.get("Value")) for trap, speed in traps}
        car.readings |= self.sectors | speeds | {"lap_time": get_lap_time(line)}
        car.has_moved = car.has_moved or any(
            has_completed_segment(sector_fields)
            for _, sector_fields in list_items(line.get("Sectors", []))
        )
        if car.lap_count and self.past_first_sector and not car.is_crossing_estimated:
            for sector in ("sector_1", "sector_2"):
                if sector in self.sectors and "split_2" not in car.current_lap.splits:
                    car.read_split(sector, self.gap.end)
