"""Per-car timing state, which emits a lap row at each crossing of the line."""

import math
from typing import Any

import numpy as np

from lapcast.race.race import MAX_LAPS
from lapcast.sources.feed.lap_table import LapTable
from lapcast.sources.feed.protocol import SECTOR_COLUMNS, SPEED_COLUMNS, list_items, parse_number
from lapcast.sources.feed.tyres import TyreTracker

MAX_LATENCY_SECONDS = 5.0  # maximum normal delay between an event and its message
MAX_OUTLIER_LATENCY_SECONDS = 75.0  # seen in 2018, but never on two consecutive laps
MIN_COUNT_INTERVAL_SECONDS = 20.0  # a lap count that increases faster than this is corrupt
MIN_LAP_SECONDS = 50.0  # lower bound on the lap time at any circuit
LINE_COLUMNS = ("sector_3", "speed_fl", "pit_in")  # may arrive after their lap's message
TELEMETRY_COLUMNS = ("speed", "gear", "brake", "throttle")


def has_completed_segment(sector: dict[str, Any]) -> bool:
    """Return whether the car has completed any segment of `sector`."""
    return any(segment.get("Status") for _, segment in list_items(sector.get("Segments", [])))


class Lap:
    """A lap in progress or, once complete, its row and the timing of its crossing."""

    def __init__(self) -> None:
        self.values: dict[str, float] = {}  # columns of `LAPS` received during the lap
        self.splits: dict[str, float] = {}  # end times of the first two sectors
        self.telemetry_samples: list[tuple[float, ...]] = []  # in `TELEMETRY_COLUMNS` order
        self.row: Any = None
        self.number = 0
        # `start_time` remains -inf unless it was measured.
        self.start_time = self.end_time = -math.inf
        # Time of the lap message; remains -inf if `end_time` is an estimate.
        self.received_time = -math.inf
        self.max_latency_seconds = MAX_LATENCY_SECONDS
        self.inferred = False  # ended by the next lap's first sector, with no lap message

    @property
    def lap_time(self) -> float:
        """The lap time in seconds; NaN if it is unknown or the lap has no row."""
        return math.nan if self.row is None else float(self.row["lap_time"])

    def compute_crossing(self, lap_time: float) -> float:
        """Return the crossing time: `start_time + lap_time` if plausible, else `received_time`.

        Message latency varies, so a sum of lap times is more accurate than a message time.
        """
        summed_time = self.start_time + lap_time
        return (
            summed_time
            if lap_time > 0 and 0 < self.received_time - summed_time < self.max_latency_seconds
            else self.received_time
        )


class Car:
    """The timing, pit and tyre state of one car. Times are seconds on the messages' clock.

    Args:
        racing_number: The number that identifies the car in the feed.
        slot: The car's index in the timing tower's arrays.
        lap_table: The session's table, to which completed laps are added.
    """

    def __init__(self, racing_number: str, slot: int, lap_table: LapTable) -> None:
        self.number, self.slot, self.lap_table = racing_number, slot, lap_table
        self.has_timing = False  # a listed car may not participate
        self.driver_info: dict[str, str] = {}  # fields of `DriverList`
        self.grid = math.nan
        self.tyres = TyreTracker()
        self.stopped = self.has_moved = False
        self.readings: dict[str, float] = {}  # only changes are sent, so these persist across laps

        self.current_lap, self.last_lap = Lap(), Lap()
        self._previous_laps: list[Lap] = []  # previous values of `last_lap`
        self.reported_laps = 0  # the feed's `NumberOfLaps`
        self.next_sector_1 = math.nan  # received before the message that ends `current_lap`

        self.in_pit = False
        self.on_visit = False  # it entered the pit lane after the start, and has not left
        self.pit_exit_time = -math.inf
        self.reported_visits = 0  # the feed's `NumberOfPitStops`
        self.completed_visits = 0  # `NumberOfPitStops` at the latest pit exit

    @property
    def lap_count(self) -> int:
        """The number of completed laps."""
        return self.last_lap.number

    @property
    def crossing_time(self) -> float:
        """The time of the latest crossing; -inf before the first."""
        return self.last_lap.end_time

    @property
    def is_crossing_estimated(self) -> bool:
        """Whether the latest crossing was estimated from a snapshot's gaps."""
        return self.lap_count > 0 and self.last_lap.received_time == -math.inf

    def apply_line(self, line: dict[str, Any], time: float, racing: bool) -> None:
        """Apply every field of a `TimingData` line except `NumberOfLaps`.

        Args:
            line: The car's entry in `Lines`.
            time: The message time.
            racing: False before the start, when splits and pit visits are not recorded.
        """
        self.has_timing = True
        if "Sectors" in line:
            for index, sector in list_items(line["Sectors"]):
                if "Value" in sector:
                    self._store_reading(SECTOR_COLUMNS[index], parse_number(sector["Value"]), time)
                    if racing and index != "2":
                        self.read_split(SECTOR_COLUMNS[index], time)
                    elif racing and sector["Value"] == "":
                        self._read_repeated_split(time)
                elif not self.has_moved and "Segments" in sector and racing:
                    self.has_moved = has_completed_segment(sector)
        if racing and not self.has_moved:  # older feeds have no segments, but time each car's gap
            self.has_moved = str(line.get("GapToLeader")).startswith("+")
        if "Speeds" in line:
            for trap, speed in line["Speeds"].items():
                if "Value" in speed:
                    self._store_reading(SPEED_COLUMNS[trap], parse_number(speed["Value"]), time)
        if "LastLapTime" in line and "Value" in line["LastLapTime"]:
            self._read_lap_time(parse_number(line["LastLapTime"]["Value"]), time)
        if "NumberOfPitStops" in line:
            self.reported_visits = int(line["NumberOfPitStops"])
            self.completed_visits = max(self.completed_visits, self.reported_visits - 1)
        if "InPit" in line and self.in_pit != (line["InPit"] is True):
            if not racing:  # on the way to the grid
                self.in_pit, self.on_visit = not self.in_pit, False
                self.current_lap.values.pop("pit_in", None)
            elif self.in_pit:
                self.exit_pit(time, self.lap_count)
            else:
                self.enter_pit()
                self._store_reading("pit_in", time, time)

    def enter_pit(self) -> None:
        """Record a pit entry."""
        self.tyres.reconcile_set()
        self.in_pit = self.on_visit = True
        self.lap_table.edit_count += 1

    def exit_pit(self, time: float, in_lap: int) -> None:
        """Record a pit exit at `time`. `in_lap` is 0 for a pit-lane start."""
        self.current_lap.values["pit_out"] = self.pit_exit_time = time
        self.tyres.unmatched_in_lap = in_lap or None
        if in_lap:
            # The feed may reuse a spurious stint's index for the real set.
            self.tyres.spurious_indexes.clear()
        else:
            self.current_lap.values.pop("pit_in", None)
        self.in_pit = self.on_visit = False
        self.completed_visits = self.reported_visits
        self.lap_table.edit_count += 1

    def can_change_tyres(self, time: float) -> bool:
        """Return whether a pit visit can account for a stint change received at `time`."""
        has_unmatched_exit = self.tyres.unmatched_in_lap is not None
        return (
            self.in_pit
            or has_unmatched_exit
            or time - self.pit_exit_time < MAX_OUTLIER_LATENCY_SECONDS
        )

    def can_reach_lap(self, lap: int, time: float) -> bool:
        """Return whether the lap count can have increased to `lap` by `time`."""
        max_lap = (
            self.lap_count + 1 + max(time - self.crossing_time, 0) / MIN_COUNT_INTERVAL_SECONDS
        )
        return self.lap_count < lap <= min(max_lap, MAX_LAPS)

    def can_complete_lap(self, lap: int, time: float) -> bool:
        """Return whether a message at `time` can complete `lap`.

        A count that increases within `MIN_LAP_SECONDS` requires a lap time as confirmation.
        """
        has_lap_time = "lap_time" in self.current_lap.values
        plausible = (
            has_lap_time
            or self.is_crossing_estimated
            or time - self.crossing_time >= MIN_LAP_SECONDS
        )
        return plausible and self.can_reach_lap(lap, time)

    def complete_lap(self, lap: int, time: float, track_status: str | None) -> None:
        """Complete `lap`, whose message was received at `time`, and add its row."""
        current, last = self.current_lap, self.last_lap
        current.received_time = time
        if lap == self.lap_count + 1 and not self.is_crossing_estimated:
            current.start_time = self.crossing_time
        lap_time = current.values.get("lap_time", self.readings.get("lap_time", math.nan))
        if (
            "lap_time" not in current.values
            and not abs(time - current.start_time - lap_time) < MAX_LATENCY_SECONDS
        ):
            lap_time = math.nan  # it has not arrived yet, and was not omitted as a repeat
        if lap_time != last.lap_time and last.received_time - last.end_time < MAX_LATENCY_SECONDS:
            current.max_latency_seconds = MAX_OUTLIER_LATENCY_SECONDS
        crossing_time = current.compute_crossing(lap_time)

        # If the message is late or lost, the car may have left the pit lane before it.
        exited = crossing_time < current.values.get("pit_out", math.nan)
        next_values = {"pit_out": current.values.pop("pit_out")} if exited else {}
        if self.tyres.is_stint_unknown:
            self.tyres.synchronize_counts(lap - 1)
        if exited:
            self.tyres.unmatched_in_lap = lap
        elif not self.in_pit:
            self.tyres.reconcile_set()

        values: dict[str, Any] = self.readings | current.values | self.tyres.get_lap_columns(lap)
        if current.telemetry_samples:
            values |= zip(TELEMETRY_COLUMNS, np.mean(current.telemetry_samples, 0), strict=True)
        self.add_lap_row(
            lap, crossing_time, values | {"lap_time": lap_time, "track_status": track_status}
        )
        self.current_lap.values = next_values

    def complete_inferred_lap(self, time: float, track_status: str | None) -> None:
        """Complete a lap whose message is missing, from `next_sector_1` received at `time`."""
        current, crossing_time = self.current_lap, time - self.next_sector_1
        current.inferred = True
        current.values.setdefault("sector_3", round(crossing_time - current.splits["split_2"], 3))
        if self.lap_count and not self.is_crossing_estimated:
            current.values.setdefault("lap_time", round(crossing_time - self.crossing_time, 3))
        self.complete_lap(self.lap_count + 1, crossing_time, track_status)
        self.read_split("sector_1", time)

    def add_lap_row(self, lap: int, time: float, values: dict[str, Any]) -> None:
        """Add a row of `values` for `current_lap`, ending at `time`, and start the next lap."""
        completed = self.current_lap
        completed.number, completed.end_time = lap, max(time, self.crossing_time + 0.001)
        completed.row = self.lap_table.add_row(
            values | {"driver": self.number, "lap": lap, "time": completed.end_time}
        )
        completed.telemetry_samples = []
        self._previous_laps.append(self.last_lap)
        self.last_lap, self.current_lap = completed, Lap()

    def insert_missed_lap(self, lap: int, time: float) -> None:
        """Add a row before `current_lap`, for a lap of which only the crossing time is known."""
        current, self.current_lap = self.current_lap, Lap()
        self.add_lap_row(lap, time, self.tyres.get_lap_columns(lap))
        self.current_lap = current

    def correct_lap_count(self, lap: int, time: float) -> int:
        """Apply a reported count `lap` that does not exceed `lap_count`.

        Returns:
            The change in the number of lap messages received: -1, 0 or 1.
        """
        last = self.last_lap
        if last.inferred and lap == self.lap_count and "split_2" not in self.current_lap.splits:
            is_first_message = last.received_time - last.end_time < MAX_LATENCY_SECONDS
            last.received_time = time  # so that the values in this late message go to its row
            return int(is_first_message)
        if last.inferred and lap == self.lap_count:  # the feed did not count the inferred lap
            self._retract_lap()
        elif 0 < lap < self.lap_count and self._previous_laps[-1].number <= lap:
            confirmed = last.lap_time < last.received_time - last.start_time + MAX_LATENCY_SECONDS
            if not (confirmed or last.inferred or self.is_crossing_estimated):
                self._retract_lap()
                return -1
        return 0

    def build_unfinished_lap(self) -> dict[str, Any]:
        """Return the known values of the lap in progress, keyed by `UNFINISHED` column."""
        current = self.current_lap
        starts_stint = "pit_out" in current.values or not self.lap_count
        tyres = self.tyres.get_provisional_columns(self.lap_count + 1) if starts_stint else {}
        return {"lap": self.lap_count + 1} | current.values | current.splits | tyres

    def read_split(self, sector: str, time: float) -> None:
        """Assign the reading of `sector`, received at `time`, to the lap that it belongs to."""
        seconds, splits = self.readings[sector], self.current_lap.splits
        trails_last_lap = time - self.last_lap.received_time < MAX_LATENCY_SECONDS
        if not seconds > 0 or (
            trails_last_lap and time - self.crossing_time < seconds - MAX_LATENCY_SECONDS
        ):
            return
        if (
            sector == "sector_1"
            and time - seconds > splits.get("split_2", math.inf) + MAX_LATENCY_SECONDS
        ):
            self.next_sector_1 = seconds
            return
        self.current_lap.values[sector] = seconds
        # Split times are sums of sector times, as when they are derived from the lap's row.
        if sector == "sector_2":
            splits["split_2"] = splits.get("split_1", time - seconds) + seconds
        elif self.lap_count:
            splits["split_1"] = self.crossing_time + seconds

    def _read_repeated_split(self, time: float) -> None:
        """Record a first sector whose time the feed omits because it equals the previous lap's.

        Its end is still observable, because it clears the value of the third sector.
        """
        matches_last_reading = (
            abs(time - self.crossing_time - self.readings.get("sector_1", math.nan))
            < MAX_LATENCY_SECONDS
        )
        if matches_last_reading and not self.current_lap.splits:
            self.read_split("sector_1", time)

    def _retract_lap(self) -> None:
        """Remove the row of `last_lap` and make it the lap in progress again."""
        retracted, current = self.last_lap, self.current_lap
        current.values = retracted.values | current.values
        current.splits = retracted.splits | current.splits
        self.last_lap = self._previous_laps.pop()
        self.lap_table.remove_laps(self.number, self.lap_count)

    def _store_reading(self, column: str, value: float, time: float) -> None:
        if column != "pit_in":
            self.readings[column] = value
        if column not in LINE_COLUMNS or math.isnan(value):
            return
        if time - self.last_lap.received_time >= MAX_LATENCY_SECONDS:
            self.current_lap.values[column] = value
        else:
            self.last_lap.row[column] = self.last_lap.values[column] = value
            self.lap_table.edit_count += 1

    def _read_lap_time(self, lap_time: float, time: float) -> None:
        """Assign `lap_time` to the current lap or, if too early and not stale, to the last lap."""
        self.readings["lap_time"], last = lap_time, self.last_lap
        if math.isnan(lap_time):
            return
        too_soon = (
            time - last.end_time < min(MIN_LAP_SECONDS, lap_time - MAX_LATENCY_SECONDS)
            and not self.is_crossing_estimated
        )
        if time - last.received_time >= MAX_LATENCY_SECONDS and not too_soon:
            self.current_lap.values["lap_time"] = lap_time
            return
        elapsed = last.received_time - last.start_time
        has_larger_residual = (
            abs(elapsed - lap_time) > abs(elapsed - last.lap_time) + MAX_LATENCY_SECONDS
        )
        stale = lap_time == self._previous_laps[-1].lap_time or (
            has_larger_residual and not last.inferred
        )
        if stale and last.lap_time > 0:
            return
        last.row["lap_time"] = lap_time
        if not last.inferred and last.start_time > -math.inf:
            last.row["time"] = last.end_time = max(
                last.compute_crossing(lap_time), last.start_time + 0.001
            )
        self.lap_table.edit_count += 1
