"""The events that users see: the log without its provisional records."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lapcast.events.log import EventLog
from lapcast.events.records import Event, Finish, PitEntry, Resumption, Retirement
from lapcast.events.timeline import list_row_times
from lapcast.race.race import Race

# Of the 35 cars of 2018-26 that counted as out and resumed, 22 did so within this interval.
CONFIRMATION_SECONDS = 30.0


def build_public_log(race: Race, log: EventLog) -> EventLog:
    """Return the `log` of `race` without pit entries, and with retirements once confirmed.

    The full log has a retirement as soon as the forecast counts the car as out.
    """
    return EventLog(_iter_public_events(race, log))


def _iter_public_events(race: Race, log: EventLog) -> Iterator[Event]:
    row_times = list_row_times(race)
    finish_time = min((event.time for event in log.list_records(Finish)), default=np.inf)
    resumptions, withdrawn = log.list_records(Resumption), set[Event]()
    for event in log:
        if isinstance(event, Retirement):
            # The data may end at the finish, so no retirement waits beyond it.
            deadline = min(event.time + CONFIRMATION_SECONDS, max(finish_time, event.time))
            time = float(row_times[row_times >= deadline].min(initial=np.inf))
            early_resumptions = [
                each
                for each in resumptions
                if each.driver == event.driver and event.time < each.time <= time
            ]
            withdrawn.update(early_resumptions[:1])
            if time < np.inf and not early_resumptions:
                yield replace(event, time=time)
        elif not isinstance(event, PitEntry) and event not in withdrawn:
            yield event
