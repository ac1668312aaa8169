"""The `Race` data model.

A race contains only data that was known while it ran; the official result is in `History`. All
times are in seconds on the session clock.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from lapcast.common.arrays import fill_nan, rank_by_keys
from lapcast.common.errors import LapcastError
from lapcast.common.schema import Array
from lapcast.race.control.messages import MessageType, find_message_times
from lapcast.race.schema import (
    ENTRIES,
    FLAGS,
    LAPS,
    MESSAGES,
    STOPPAGES,
    TIMESTAMPED_SCHEMAS,
    UNFINISHED,
    WEATHER,
    conform_unless_validated,
    mark_validated,
)
from lapcast.race.timing.screen import TimingScreen
from lapcast.race.timing.splits import build_unfinished_laps
from lapcast.race.tyres.compounds import COMPOUNDS_2018

MAX_CARS = 40
MAX_LAPS = 200
CHEQUERED_TOLERANCE_SECONDS = 15.0  # maximum offset between the message and the winner's crossing
MIN_SUSPENSION_SECONDS = 300.0  # a longer interval between line crossings implies a suspension


class RaceKey(NamedTuple):
    """The identifier of a Grand Prix or a sprint."""

    year: int
    round: int
    sprint: bool = False

    def __str__(self) -> str:
        if self == DEMO:
            return "demo"
        return f"{self.year}-{self.round}" + "-sprint" * self.sprint

    @property
    def order(self) -> int:
        """A chronological sort key, in which a sprint precedes its Grand Prix."""
        return self.year * 1000 + self.round * 10 + (not self.sprint)

    @classmethod
    def from_order(cls, order: int) -> Self:
        """Return the key whose `order` property equals `order`."""
        return cls(order // 1000, order // 10 % 100, order % 10 == 0)


DEMO = RaceKey(9999, 0)  # later than any real race, so it uses the newest model


@dataclass(frozen=True, eq=False)
class Race:
    """The entries, laps and race-control data of one race, validated on construction.

    `lapcast.race.schema` defines the columns of each table.

    Attributes:
        key: The season, the round and whether the race is a sprint.
        name: The event name.
        circuit_id: Jolpica's circuit id, or "" if unknown.
        distance: The announced or planned number of laps, never the number actually run.
        start: The timestamp of lights out.
        source: "fastf1", "archive", "jolpica", "file", "live" or "simulated".
        entries: One row per car; the row number is the car index.
        laps: One row per completed lap, in time order.
        flags: Track status changes.
        messages: Race-control messages.
        stoppages: The live feed's reports of cars stopped on track.
        weather: Weather readings.
        notes: User-facing notes about the data.
        announced: Whether `distance` was given rather than derived from the circuit length.
        unfinished: Partial data of the laps in progress.
        timing_screen: The live feed's timing screen; empty for other sources.
    """

    key: RaceKey
    name: str
    circuit_id: str
    distance: int
    start: float
    source: str
    entries: pd.DataFrame
    laps: pd.DataFrame = field(default_factory=LAPS.create_empty_table)
    flags: pd.DataFrame = field(default_factory=FLAGS.create_empty_table)
    messages: pd.DataFrame = field(default_factory=MESSAGES.create_empty_table)
    stoppages: pd.DataFrame = field(default_factory=STOPPAGES.create_empty_table)
    weather: pd.DataFrame = field(default_factory=WEATHER.create_empty_table)
    notes: tuple[str, ...] = ()
    announced: bool = True
    unfinished: pd.DataFrame = field(default_factory=UNFINISHED.create_empty_table)
    timing_screen: TimingScreen = field(default_factory=TimingScreen)

    def __post_init__(self) -> None:
        object.__setattr__(self, "entries", ENTRIES.conform_table(self.entries))
        object.__setattr__(
            self, "unfinished", conform_unless_validated(UNFINISHED, self.unfinished)
        )
        for name, schema in TIMESTAMPED_SCHEMAS.items():
            table = conform_unless_validated(schema, getattr(self, name))
            if not table["time"].is_monotonic_increasing:
                table = table.sort_values("time", kind="stable", ignore_index=True)
            object.__setattr__(self, name, table)
        self._validate()

    def truncate_at(self, time: float) -> Self:
        """Return the race with only the data that was known at `time`.

        If that is all of its data, the result is this race, whose cached chart and events apply.
        """
        tables = {name: getattr(self, name) for name in TIMESTAMPED_SCHEMAS}
        row_counts = {
            name: table["time"].to_numpy().searchsorted(time, "right")
            for name, table in tables.items()
        }
        unfinished = UNFINISHED.conform_table(
            build_unfinished_laps(self.laps, self.unfinished, time)
        )
        keeps_rows = all(row_counts[name] == len(table) for name, table in tables.items())
        if keeps_rows and unfinished.equals(self.unfinished):
            return self
        truncated_tables: dict[str, Any] = {
            name: mark_validated(table.iloc[: row_counts[name]].copy())
            for name, table in tables.items()
        }
        return replace(self, unfinished=mark_validated(unfinished), **truncated_tables)

    def get_car_indices(self, drivers: "pd.Series[str]") -> Array:
        """Return each driver's row index in `entries`, or -1 for a driver with no entry."""
        indices = {driver: index for index, driver in enumerate(self.entries["driver"].tolist())}
        return np.array([indices.get(driver, -1) for driver in drivers.tolist()], np.intp)

    @property
    def has_grid(self) -> bool:
        """Whether any entry has a grid slot."""
        return not np.isnan(self.entries["grid"].to_numpy()).all()

    @property
    def grid(self) -> Array:
        """Each entry's 1-based grid slot. Empty slots are kept; entries with no slot are last."""
        slots = self.entries["grid"].to_numpy()
        order = rank_by_keys(fill_nan(slots, np.inf))
        unslotted_rank = order - np.isfinite(slots).sum()
        fallback_slots = np.nanmax(slots, initial=0) + unslotted_rank
        slots = fill_nan(slots, fallback_slots).clip(max=MAX_CARS)
        return np.asarray(np.maximum(order, slots), int)

    @property
    def flags_inferred(self) -> bool:
        """Whether flags are inferred from lap times, which cannot tell a safety car from rain."""
        return self.flags.empty and bool(self.laps["track_status"].isna().all())

    def get_lap_timestamps(self) -> "pd.Series[float]":
        """Return each lap's timestamp: just before the leader completes the next lap.

        Lap 0 is lights out, and the latest lap has the timestamp of the last event of any car. Once
        the race has ended, that includes the stewards' rulings.
        """
        lap, time = self.laps["lap"].to_numpy(), self.laps["time"].to_numpy()
        leader_lap = np.maximum.accumulate(lap)
        leader_rows = np.flatnonzero(np.diff(leader_lap, prepend=0))
        last_stoppage = self.stoppages["time"].to_numpy().max(initial=self.start)
        last_timestamp = self._find_last_ruling_time(time.max(initial=last_stoppage))
        before_next_crossing = np.nextafter(time[leader_rows[1:]], -np.inf)
        lap_timestamps = np.append(before_next_crossing, last_timestamp)[: len(leader_rows)]
        return pd.Series(
            [self.start, *lap_timestamps], index=pd.Index([0, *lap[leader_rows]], name="lap")
        )

    def get_lap_timestamp(self, lap: int) -> float:
        """Return the timestamp of `lap`, as defined by `get_lap_timestamps`.

        Raises:
            LapcastError: If the leader has not completed `lap`.
        """
        timestamps = self.get_lap_timestamps()
        if lap not in timestamps:
            raise LapcastError(f"{self.key} has no lap {lap}. It has 0 to {timestamps.index[-1]}.")
        return float(timestamps[lap])

    def sample_timestamps(self, interval: float) -> Array:
        """Return a timestamp every `interval` seconds, from lights out past the last crossing."""
        duration = self.laps["time"].to_numpy().max(initial=self.start) - self.start
        return np.asarray(self.start + interval * np.arange(np.ceil(duration / interval) + 1))

    def _find_last_ruling_time(self, last_event_time: float) -> float:
        """Return `last_event_time`, or the time of a later ruling if the laps reach the finish."""
        ruling_times = find_message_times(
            self.messages, MessageType.PENALTY, MessageType.BLACK_FLAG, MessageType.ABANDONED
        )
        if not (ruling_times > last_event_time).any():
            return last_event_time
        chequered_times = find_message_times(self.messages, MessageType.CHEQUERED)
        chequered_shown = (chequered_times <= last_event_time + CHEQUERED_TOLERANCE_SECONDS).any()
        distance_completed = (self.laps["lap"] >= self.distance).any()
        red_flag_time = find_message_times(self.messages, MessageType.RED_FLAG).max(initial=-np.inf)
        abandoned = len(find_message_times(self.messages, MessageType.ABANDONED)) > 0
        ended = (
            chequered_shown
            or distance_completed
            or (abandoned and red_flag_time <= last_event_time + MIN_SUSPENSION_SECONDS)
        )
        return float(ruling_times.max()) if ended else last_event_time

    def _validate(self) -> None:
        drivers, laps = self.entries["driver"], self.laps
        if not 0 < len(drivers) <= MAX_CARS or not drivers.is_unique:
            raise LapcastError(
                f"{self.key} needs 1 to {MAX_CARS} drivers, each entered once; "
                f"it has {len(drivers)} entries for {drivers.nunique()} drivers."
            )
        car = self.get_car_indices(laps["driver"])
        lap, time = laps["lap"].to_numpy(), laps["time"].to_numpy()
        if not 0 < self.distance <= MAX_LAPS or ((lap < 1) | (lap > MAX_LAPS)).any():
            raise LapcastError(
                f"{self.key} must be 1 to {MAX_LAPS} laps long; its distance is {self.distance}"
                + (f" and its laps are numbered {lap.min()} to {lap.max()}." if len(lap) else ".")
            )
        if not (np.isfinite(time).all() and np.isfinite(self.start)):
            raise LapcastError(f"{self.key} has a time that is not a finite number.")
        if (car < 0).any():
            raise LapcastError(f"{laps['driver'][car.argmin()]} has laps but no entry.")
        rows_by_car = np.argsort(car, kind="stable")
        out_of_order = (np.diff(car[rows_by_car]) == 0) & (np.diff(lap[rows_by_car]) <= 0)
        if out_of_order.any():
            row = rows_by_car[out_of_order.argmax() + 1]
            raise LapcastError(
                f"{self.key}: lap {lap[row]} of {laps['driver'][row]} is repeated or out of order."
            )
        valid_compounds = COMPOUNDS_2018.keys() | {None}
        if unknown_compounds := set(laps["compound"].unique()) - valid_compounds:
            raise LapcastError(
                f"{self.key} has an unknown tyre compound: {unknown_compounds.pop()}."
            )
