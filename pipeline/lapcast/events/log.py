"""A race's events in time order. `build_event_log` is the package's entry point."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import TypeVar
from weakref import WeakKeyDictionary

import pandas as pd

from lapcast.events import flags, overtakes, pit_stops, results, stewards, strategy, weather
from lapcast.events.records import Event, Incident, Investigation, PitStop
from lapcast.events.retirements import detect_retirements
from lapcast.events.starts import detect_starts
from lapcast.events.time_losses import detect_time_losses
from lapcast.events.timeline import Timeline
from lapcast.race.race import Race

Record = TypeVar("Record", bound=Event)

COLUMN_TYPES = {
    "time": "float64",
    "lap": "int64",
    "kind": "object",
    "driver": "object",
    "rival": "object",
    "position_before": "Int64",
    "position_after": "Int64",
    "description": "object",
}


class EventLog:
    """An immutable sequence of events, ordered by the timestamp from which each is known."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.events = tuple(sorted(events, key=lambda event: event.time))
        self._times = [event.time for event in self.events]

    def __iter__(self) -> Iterator[Event]:
        return iter(self.events)

    def __len__(self) -> int:
        return len(self.events)

    def select(
        self, *, after: float = -math.inf, until: float = math.inf, driver: str | None = None
    ) -> "EventLog":
        """Select the events with `after < time <= until` that name `driver`, if one is given."""
        events = self.events[bisect_right(self._times, after) : bisect_right(self._times, until)]
        return EventLog(event for event in events if not driver or driver in event.involved_drivers)

    def list_records(self, record_type: type[Record]) -> list[Record]:
        """List the events that are instances of `record_type`."""
        return [event for event in self.events if isinstance(event, record_type)]

    def list_open_investigations(self, time: float = math.inf) -> list[Investigation]:
        """List the latest record of each investigation that awaits a ruling at `time`."""
        records = self.select(until=time).list_records(Investigation)
        latest_records = {record.case_number: record for record in records}
        return [record for record in latest_records.values() if record.is_open]

    def to_table(self) -> pd.DataFrame:
        """Return a row for each event, in the columns of `lapcast events`."""
        return pd.DataFrame(
            {
                column: pd.Series([getattr(event, column) for event in self], dtype=dtype)
                for column, dtype in COLUMN_TYPES.items()
            }
        )


_logs: WeakKeyDictionary[Race, EventLog] = WeakKeyDictionary()


def build_event_log(race: Race, official_result: pd.DataFrame | None = None) -> EventLog:
    """Build the log of `race`. The events from timing and race control are cached per race.

    Args:
        race: A whole or truncated race, from any source.
        official_result: The race's rows of `History.results`. Once the race is over, the log then
            ends with the post-race disqualifications and reclassifications.
    """
    if race not in _logs:
        _logs[race] = EventLog(_detect_events(Timeline(race)))
    log = _logs[race]
    if official_result is None:
        return log
    return EventLog([*log, *results.list_rulings(race, log.events, official_result)])


def _detect_events(timeline: Timeline) -> list[Event]:
    rulings = stewards.detect_stewards_events(timeline)
    incidents = [event for event in rulings if isinstance(event, Incident)]
    time_losses = list(detect_time_losses(timeline, incidents))
    visits = pit_stops.detect_pit_events(timeline)
    stops = [event for event in visits if isinstance(event, PitStop)]
    return [
        *detect_starts(timeline),
        *rulings,
        *flags.detect_neutralisations(timeline, incidents, time_losses),
        *detect_retirements(timeline, incidents),
        *time_losses,
        *overtakes.detect_overtakes(timeline),
        *visits,
        *strategy.detect_stay_outs(timeline, stops),
        *strategy.detect_undercuts(timeline, stops),
        *weather.detect_rain_changes(timeline),
        *weather.detect_tyre_switches(timeline, visits),
        *results.detect_finishes(timeline),
    ]
