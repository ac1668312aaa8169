"""Build a `Race` from a `Session`, fast enough to run on every lap."""

import math
from typing import Any

import numpy as np
import pandas as pd

from lapcast.common.arrays import fill_nan
from lapcast.common.errors import LapcastError
from lapcast.common.schema import Array, Schema
from lapcast.library import calendar
from lapcast.library.calendar import Event
from lapcast.library.history import History
from lapcast.race import reference_data
from lapcast.race.control.messages import (
    ABANDONED_TEXT,
    CHEQUERED_TEXT,
    MessageType,
    match_message_types,
)
from lapcast.race.race import Race, RaceKey
from lapcast.race.schema import FLAGS, MESSAGES, STOPPAGES, UNFINISHED, WEATHER, mark_validated
from lapcast.race.timing import splits
from lapcast.sources.feed.car import MIN_LAP_SECONDS
from lapcast.sources.feed.identity import build_entries, find_event, parse_scheduled_start
from lapcast.sources.feed.lap_table import COLUMNS
from lapcast.sources.feed.protocol import DAY_SECONDS
from lapcast.sources.feed.session import Session

CLOCK_LEAD_SECONDS = 3600.0  # F1's session clock starts about this long before the session
MISSING_LAPS_NOTE = (
    "Some laps were not received. Times just after a gap are estimated from the gaps shown."
)


class RaceBuilder:
    """Builds a session's `Race`, caching the event, the entries and unchanged tables.

    `key`, if given, overrides the race that the feed identifies.
    """

    def __init__(self, session: Session, history: History, key: RaceKey | None = None) -> None:
        self.session, self.history, self.key = session, history, key
        self._cached_identity: Any = (
            None  # the inputs from which the event and entries were derived
        )
        self._table_cache: dict[str, tuple[Any, pd.DataFrame]] = {}
        self._origin = math.nan

    @property
    def current_time(self) -> float:
        """The latest time on the race's clock. A snapshot's events can follow its heartbeat."""
        cars = self.session.cars.values()
        event_times = (
            max(car.crossing_time, car.pit_exit_time, *car.current_lap.splits.values())
            for car in cars
        )
        return max([self.session.current_time, *event_times]) - self.origin

    @property
    def origin(self) -> float:
        """The message time at which the race's clock is zero; 0 for an archived stream."""
        first_time, scheduled_start = (
            self.session.first_time,
            parse_scheduled_start(self.session.info),
        )
        if math.isnan(self._origin):
            reference_time = (
                scheduled_start
                if abs(scheduled_start - first_time) < DAY_SECONDS / 2
                else math.floor(first_time)
            )
            self._origin = reference_time - CLOCK_LEAD_SECONDS if first_time > DAY_SECONDS else 0.0
        return self._origin

    def build_race(self) -> Race:
        """Return the race as of the latest message.

        Raises:
            LapcastError: If neither the session nor `key` identifies the race.
        """
        session, cars = self.session, self.session.participants
        identity = (
            session.info,
            [(car.number, dict(car.driver_info), str(car.grid)) for car in cars],
        )
        if identity != self._cached_identity:
            self._event = self._find_event()
            self._entries = build_entries(cars, self._event.key, self.history)
            self._race_spec = reference_data.get_race_spec(self._event.key, self._event.circuit_id)
            self._cached_identity = identity
        codes = dict(zip((car.number for car in cars), self._entries["driver"], strict=True))
        rows = session.lap_table.rows
        rows = rows.take(np.argsort(rows["time"], kind="stable"))
        start = self._estimate_start(rows)
        stoppages = [
            (max(time, start), codes[car], stopped) for time, car, stopped in session.stoppages
        ]
        observed_started = [bool(car.lap_count or car.has_moved or not car.stopped) for car in cars]
        started = fill_nan(self._entries["started"].to_numpy(), np.array(observed_started, float))
        return Race(
            *self._event,
            session.distance or self._race_spec.planned_laps,
            start - self.origin,
            "live",
            self._entries.assign(started=started),
            self._build_laps(rows, codes),
            self._build_table(FLAGS, session.flags),
            self._build_table(MESSAGES, self._list_messages()),
            self._build_table(STOPPAGES, stoppages if session.racing else []),
            self._build_table(WEATHER, session.weather),
            (MISSING_LAPS_NOTE,)
            if session.received_lap_count < sum(car.lap_count for car in cars)
            else (),
            announced=bool(session.distance),
            unfinished=self._build_unfinished_laps(codes),
            timing_screen=session.tower.build_timing_screen(cars, self.origin),
        )

    def _list_messages(self) -> list[tuple[float, str]]:
        """Return race control's messages, adding one for an unannounced early end of the race."""
        session, messages = self.session, list(self.session.messages.values())
        if math.isnan(session.end_time):
            return messages
        announced = match_message_types(
            (text for _, text in messages), MessageType.CHEQUERED, MessageType.ABANDONED
        ).any()
        completed_laps = max((car.lap_count for car in session.cars.values()), default=0)
        if announced or 0 < session.distance <= completed_laps:
            return messages
        return [
            *messages,
            (session.end_time, ABANDONED_TEXT if session.abandoned else CHEQUERED_TEXT),
        ]

    def _find_event(self) -> Event:
        event = find_event(self.session.info, self.session.first_time, self.history)
        if self.key and (not event or event.key != self.key):
            return calendar.get_event(self.key, self.history)
        if not event:
            raise LapcastError(
                "The timing data does not identify the race. Add --race, as in 2025-1."
            )
        return event

    def _estimate_start(self, rows: Array) -> float:
        """Return the time of lights out: the current time before it, an estimate on a late join."""
        start_time = self.session.start_time
        if not len(rows):
            fallback_time = (
                self.session.first_time if self.session.racing else self.session.current_time
            )
            return fallback_time if math.isnan(start_time) else start_time
        lap, time, typical_lap_seconds = (
            rows[0]["lap"],
            rows[0]["time"],
            self._race_spec.lap_seconds,
        )
        if start_time < time - MIN_LAP_SECONDS * (lap - 1):  # else it was a restart
            return start_time
        return float(
            time
            - np.fmax(rows[0]["lap_time"], typical_lap_seconds)
            - (lap - 1) * typical_lap_seconds
        )

    def _build_laps(self, rows: Array, codes: dict[str, str]) -> pd.DataFrame:
        """Return `rows` as a `LAPS` table. `ROW_DTYPE` already enforces the schema's types."""
        columns = {name: rows[name] for name in COLUMNS}
        columns |= {name: rows[name] - self.origin for name in ("time", "pit_in", "pit_out")}
        columns["driver"] = np.array([codes[car] for car in rows["driver"]], object)
        columns["position"] = fill_nan(rows["position"], _rank_within_lap(rows["lap"]))
        return mark_validated(pd.DataFrame(columns))

    def _build_unfinished_laps(self, codes: dict[str, str]) -> pd.DataFrame:
        laps = [car.build_unfinished_lap() for car in self.session.participants]
        columns: dict[str, Array] = {
            name: np.array(
                [lap.get(name) for lap in laps], object if column_type is str else column_type
            )
            for name, column_type in {**UNFINISHED.required, **UNFINISHED.optional}.items()
        }
        columns |= {name: columns[name] - self.origin for name in splits.CLOCK_COLUMNS}
        columns["driver"] = np.array(list(codes.values()), object)
        return mark_validated(pd.DataFrame(columns))

    def _build_table(self, schema: Schema, events: list[Any]) -> pd.DataFrame:
        if schema.name not in self._table_cache or self._table_cache[schema.name][0] != events:
            table = pd.DataFrame(events, columns=[*schema.required, *schema.optional])
            table["time"] -= self.origin
            self._table_cache[schema.name] = (
                list(events),
                mark_validated(schema.conform_table(table)),
            )
        return self._table_cache[schema.name][1]


def _rank_within_lap(laps: Array) -> Array:
    """Return each row's rank, from 1, among the rows of its lap. `laps` must be in time order."""
    sort_indices = np.argsort(laps, kind="stable")
    sorted_laps = laps[sort_indices]
    first_of_lap = np.searchsorted(sorted_laps, sorted_laps)
    ranks = np.empty(len(laps))
    ranks[sort_indices] = np.arange(len(laps)) - first_of_lap + 1
    return ranks
