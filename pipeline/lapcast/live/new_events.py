"""The events that are new between two forecasts of a live race."""

from collections import Counter
from typing import Any

from lapcast.events.log import COLUMN_TYPES, build_event_log
from lapcast.events.public_log import build_public_log
from lapcast.race.race import Race

EventKey = tuple[str, str | None, str | None, int]  # kind, driver, rival and lap


class EventTracker:
    """Reports each event of one race once, even if the feed corrects, withdraws or repeats it."""

    def __init__(self) -> None:
        self._has_baseline = False
        self._reported_counts: Counter[EventKey] = Counter()

    def list_new_events(self, race: Race, time: float) -> list[dict[str, Any]]:
        """List the rows of `lapcast events` that are new at `time`. The first call lists none."""
        counts: Counter[EventKey] = Counter()
        rows = []
        for event in build_public_log(race, build_event_log(race)).select(until=time):
            key = event.kind, event.driver, event.rival, event.lap
            counts[key] += 1
            if self._has_baseline and counts[key] > self._reported_counts[key]:
                rows.append({column: getattr(event, column) for column in COLUMN_TYPES})
        self._reported_counts |= counts
        self._has_baseline = True
        return rows
