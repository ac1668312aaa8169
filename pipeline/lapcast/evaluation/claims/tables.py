"""One race's raw tables, with the lookups that the checks need. Times are session seconds."""

import math
import sys
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

TABLE_NAMES = ("laps", "race_control", "track_status", "weather", "results", "pit_stops")
CLOCK_SHIFT_RANGE_SECONDS = (0.3, 5.0)
MAX_TIME = sys.float_info.max  # later than any time but infinity
FLAG_BY_STATUS = {
    "4": "safety car",
    "5": "red flag",
    "6": "virtual safety car",
    "7": "virtual safety car",
}


class FlagPeriod(NamedTuple):
    """A run of `track_status` rows under one flag, which is "green" unless neutralised."""

    flag: str
    start: float
    end: float


class PitVisit(NamedTuple):
    """A pit entry on in-lap `lap`. `exit` is infinite if the car never left the pit lane."""

    driver: str
    lap: int
    entry: float
    exit: float


class Message(NamedTuple):
    """A message of race control, on the laps' clock."""

    time: float
    text: str


def read_race_tables(directories: list[Path], year: int, round_number: int) -> "RaceTables":
    """Read each of the race's tables from the first of `directories` that has rows for it."""
    filters = [("Year", "==", year), ("Round", "==", round_number)]

    def read_table(name: str) -> pd.DataFrame:
        table = pd.DataFrame()
        for path in (directory / f"{name}.parquet" for directory in directories):
            if table.empty and path.exists():
                table = pd.read_parquet(path, filters=filters)
        return table

    return RaceTables({name: read_table(name) for name in TABLE_NAMES})


def _clean_laps(laps: pd.DataFrame) -> pd.DataFrame:
    """Convert durations to seconds, and undo two artefacts of FastF1 in `Time`."""
    laps = laps.astype({"LapNumber": int})
    for column in laps.select_dtypes("timedelta"):
        laps[column] = laps[column].dt.total_seconds()
    # It invents the end of the lap on which a car stops on track or ends in its garage.
    is_last = laps["LapNumber"] == laps.groupby("Driver")["LapNumber"].transform("max")
    is_invented = laps["FastF1Generated"].fillna(False).astype(bool) | (
        is_last & laps["LapTime"].isna() & (laps["Time"] < laps["PitInTime"] + 0.5)
    )
    # It can shift all of one car's line crossings, whose first lap then starts at another time.
    first_laps = laps[laps["LapNumber"] == 1].set_index("Driver")
    starts = first_laps["Time"] - first_laps["LapTime"]
    shifts = starts - float(starts.quantile())
    shifts = shifts.where(shifts.abs().between(*CLOCK_SHIFT_RANGE_SECONDS), 0)
    return laps.assign(Time=laps["Time"].mask(is_invented) - laps["Driver"].map(shifts).fillna(0))


class RaceTables:
    """The rows of one race in each of `TABLE_NAMES`."""

    def __init__(self, tables: dict[str, pd.DataFrame]) -> None:
        self.tables = tables
        laps = _clean_laps(tables["laps"])
        self.laps: dict[tuple[str, int], Any] = {
            (row.Driver, row.LapNumber): row  # type: ignore[misc]
            for row in laps.itertuples()
        }
        self.results: dict[Any, Any] = {row.Driver: row for row in tables["results"].itertuples()}
        self.start_time = float(laps.loc[laps["LapNumber"] == 1, "LapStartTime"].min())
        crossings = laps.pivot(index="LapNumber", columns="Driver", values="Time").dropna(how="all")
        self.drivers: list[str] = list(crossings.columns)
        self.lap_count = len(crossings)
        # Row n holds the end of lap n; a lap that was not completed ends at infinity.
        self._crossings = np.vstack(
            [np.full(len(self.drivers), self.start_time), crossings.fillna(math.inf).to_numpy()]
        )
        self._leader_crossings = self._crossings.min(axis=1)
        self._times: dict[str | None, list[float]] = {
            None: self._leader_crossings.tolist(),
            **dict(zip(self.drivers, self._crossings.T.tolist(), strict=True)),
        }
        self._orders: dict[float, list[str]] = {}
        self._columns = {driver: index for index, driver in enumerate(self.drivers)}

    def get_crossing(self, driver: str | None, lap: int) -> float:
        """Return when `driver`, or with None the leader, completed `lap`; infinite if never."""
        times = self._times.get(driver, ())
        return times[max(lap, 0)] if max(lap, 0) < len(times) else math.inf

    def get_lap(self, driver: str | None, time: float) -> int:
        """Return the lap that `driver`, or with None the leader, is running at `time`."""
        return max(bisect_left(self._times.get(driver, ()), time), 1)

    def get_last_lap(self, driver: str) -> int:
        """Return the number of laps that `driver` completed."""
        return self.get_lap(driver, math.inf) - 1

    def get_lap_time(self, driver: str, lap: int) -> float:
        """Return the seconds between two line crossings; NaN or infinite if `lap` has no end."""
        return self.get_crossing(driver, lap) - self.get_crossing(driver, lap - 1)

    def get_position(self, driver: str, lap: int) -> int | None:
        """Return the position of `driver` at the end of `lap`, or for lap 0 on the grid."""
        if lap <= 0:
            slot = self.results[driver].GridPosition if driver in self.results else None
            return None if slot is None or pd.isna(slot) else int(slot)
        time = self.get_crossing(driver, lap)
        return int((self._crossings[lap] < time).sum()) + 1 if time < math.inf else None

    def list_positions(self, driver: str, start: float, end: float) -> range:
        """Return the range of the positions of `driver` at the timing points from `start` to `end`.

        It includes the last point before `start`, and the running order at both times.
        """
        if driver not in self._columns:
            return range(0)
        times = self._timing_points[:, self._columns[driver]]
        first, last = (int((times[1:] <= min(time, MAX_TIME)).sum()) for time in (start, end))
        points = slice(max(first, 1), last + 1)
        positions = ((self._timing_points[points] < times[points, None]).sum(axis=1) + 1).tolist()
        positions += [
            self.list_running_order(time).index(driver) + 1
            for time in (start, end)
            if times[1] <= time < math.inf
        ]
        if not first and (slot := self.get_position(driver, 0)):
            positions.append(slot)
        return range(min(positions, default=1), max(positions, default=0) + 1)

    def get_next_timing_point(self, driver: str, time: float) -> float:
        """Return when `driver` passes its first timing point after `time`; infinite if never."""
        if driver not in self._columns:
            return math.inf
        times = self._timing_points[:, self._columns[driver]]
        return float(times.min(where=times > time, initial=math.inf))

    def list_nearby_positions(self, driver: str, time: float, step: int, margin: float) -> range:
        """Return the positions that `driver` would have with its time changed by up to `margin`.

        They are read at the last timing point before `time`, or with a `step` of 1, at the next.
        """
        times = self._timing_points[:, self._columns[driver]]
        index = min(int((times[1:] <= time).sum()) + step, len(times) - 1)
        gaps = self._timing_points[index] - min(times[index], MAX_TIME)
        return range(int((gaps < -margin).sum()) + 1, int((gaps <= margin).sum()) + 1)

    def list_running_order(self, time: float) -> list[str]:
        """List the drivers by timing points passed at `time`, and then by the last one's time."""
        if time not in self._orders:
            counts = (self._timing_points[1:] <= time).sum(axis=0)
            order = np.lexsort((self._timing_points[counts, np.arange(len(counts))], -counts))
            self._orders[time] = [self.drivers[index] for index in order]
        return self._orders[time]

    @cached_property
    def _timing_points(self) -> np.ndarray:
        """`_crossings` with both sector lines of each lap. A missing time is interpolated."""
        points = np.full((3 * self.lap_count + 1, len(self.drivers)), math.nan)
        points[::3] = np.where(np.isfinite(self._crossings), self._crossings, math.nan)
        for (driver, lap), row in self.laps.items():
            for index, time in enumerate((row.Sector1SessionTime, row.Sector2SessionTime), 1):
                if lap <= self.lap_count and self.get_crossing(driver, lap - 1) < time:
                    points[3 * lap - 3 + index, self._columns[driver]] = time
        filled = pd.DataFrame(points).interpolate(limit_area="inside")
        return filled.fillna(math.inf).to_numpy()

    def compute_lead(self, driver: str, rival: str, lap: int) -> float:
        """Return the seconds by which `driver` leads `rival` at the end of `lap`."""
        return self.get_crossing(rival, lap) - self.get_crossing(driver, lap)

    def is_ahead(self, driver: str, rival: str, lap: int) -> bool:
        """Return whether `driver` is ahead of `rival` at the end of `lap`, or on the grid."""
        if lap > 0:
            return self.compute_lead(driver, rival, lap) > 0
        slots = [self.get_position(each, 0) or math.inf for each in (driver, rival)]
        return slots[0] < slots[1]

    def get_compound(self, driver: str, lap: int) -> str | None:
        """Return the compound of `driver` on `lap` in lower case, or None if it is unknown."""
        compound = getattr(self.laps.get((driver, lap)), "Compound", None)
        is_known = isinstance(compound, str) and "UNKNOWN" not in compound
        return str(compound).lower() if is_known else None

    @cached_property
    def final_lap(self) -> int:
        """The lap at whose end the chequered flag is first shown, even if the cars race on."""
        times = [time for time, text in self.messages if text == "CHEQUERED FLAG"]
        return min(self.get_lap(None, times[0] - 1), self.lap_count) if times else self.lap_count

    @cached_property
    def finish_time(self) -> float:
        """When the leader completed `final_lap`."""
        return self.get_crossing(None, self.final_lap)

    @cached_property
    def pit_visits(self) -> dict[str, list[PitVisit]]:
        """Each driver's pit entries, in time order."""
        visits: dict[str, list[PitVisit]] = {driver: [] for driver in self.drivers}
        for (driver, lap), row in sorted(self.laps.items()):
            if pd.notna(row.PitInTime):
                exit_time = getattr(self.laps.get((driver, lap + 1)), "PitOutTime", math.nan)
                exit_time = math.inf if math.isnan(exit_time) else exit_time
                visits[driver].append(PitVisit(driver, lap, row.PitInTime, exit_time))
        return visits

    @cached_property
    def listed_stops(self) -> set[tuple[str, int]]:
        """The driver and in-lap of each row of `pit_stops`, which omits a few stops."""
        table = self.tables["pit_stops"]
        return set(zip(table["Driver"], table["Lap"], strict=True)) if len(table) else set()

    @cached_property
    def flag_periods(self) -> list[FlagPeriod]:
        """The flag periods, which cover all time."""
        table = self.tables["track_status"]
        changes = [(-math.inf, "green")]
        for time, status in zip(table["Time"].dt.total_seconds(), table["Status"], strict=True):
            if (flag := FLAG_BY_STATUS.get(status, "green")) != changes[-1][1]:
                changes.append((time, flag))
        ends = [*(time for time, _ in changes[1:]), math.inf]
        return [
            FlagPeriod(flag, time, end) for (time, flag), end in zip(changes, ends, strict=True)
        ]

    def list_flags(self, start: float, end: float) -> list[str]:
        """List the flags shown at any time from `start` to `end`."""
        return [each.flag for each in self.flag_periods if each.start <= end and each.end >= start]

    def get_neutralisation(self, time: float) -> FlagPeriod:
        """Return the period around `time` between two green ones, whatever its flags."""
        greens = [each for each in self.flag_periods if each.flag == "green"]
        start = max((each.end for each in greens if each.end <= time), default=time)
        end = min((each.start for each in greens if each.start >= start), default=math.inf)
        return FlagPeriod("neutralised", start, end)

    @cached_property
    def messages(self) -> list[Message]:
        """Race control's messages. Their UTC clock is aligned at the chequered flag."""
        table = self.tables["race_control"]
        times = (table["Time"] - table["Time"].min()).dt.total_seconds().to_numpy()
        laps = table["Lap"].fillna(0).to_numpy(int)
        is_racing = (laps > 1) & (laps < self.lap_count)
        midpoints = (self._leader_crossings[:-1] + self._leader_crossings[1:]) / 2
        offset = (
            np.median(midpoints[laps[is_racing] - 1] - times[is_racing]) if any(is_racing) else 0
        )
        for time in times[table["Message"] == "CHEQUERED FLAG"][:1]:
            offsets = self._leader_crossings[-3:] - time  # the flag has been shown two laps early
            offset = offsets[np.abs(offsets - offset).argmin()]
        return list(map(Message, times + offset, table["Message"]))

    def iter_rain_changes(self) -> Iterator[tuple[float, bool]]:
        """Yield the time and `Rainfall` of each weather row that differs from the one before."""
        table, was_raining = self.tables["weather"], False
        for time, rainfall in zip(table["Time"], table["Rainfall"].fillna(False), strict=True):
            if rainfall != was_raining:
                yield time.total_seconds(), bool(rainfall)
            was_raining = rainfall
