"""The what-if's events in a URL, as in `safety car,stop:VER:SOFT,penalty:HAM:10`."""

from collections.abc import Sequence

from lapcast.common.errors import LapcastError
from lapcast.forecasting.what_if.events import (
    FLAG_BY_KIND,
    MAX_PENALTY_SECONDS,
    RACE_KINDS,
    WHAT_IF_KINDS,
    WhatIf,
)
from lapcast.race.race import MAX_LAPS
from lapcast.race.tyres.compounds import COMPOUNDS

BEST_TYRE = "BEST"  # whichever compound the team is likely to choose
TYRE_CHOICES = (BEST_TYRE, *COMPOUNDS)
MAX_EVENT_COUNT = 6


def parse_events(text: str) -> list[WhatIf]:
    """Parse comma-separated `KIND[:DRIVER[:VALUE]]` items, or raise `ValueError`."""
    events = [_parse_event(*item.split(":", 2)) for item in text.split(",") if item.strip()]
    if len(events) > MAX_EVENT_COUNT:
        raise ValueError(text)
    return events


def format_events(events: Sequence[WhatIf]) -> str:
    """Format `events` as `parse_events` reads them."""
    return ",".join(
        ":".join(filter(None, (event.kind, event.driver, _format_value(event)))) for event in events
    )


def add_event(text: str, item: str) -> str:
    """Add the event `item` to the list `text`, replacing any event that it excludes."""
    try:
        (event,) = parse_events(item)
    except ValueError:
        raise LapcastError(f"Ignored the event {item!r:.40}, which Lapcast cannot use.") from None
    events = parse_events(text)
    groups = [_get_exclusion_group(each) for each in events]
    if (group := _get_exclusion_group(event)) in groups:
        events[groups.index(group)] = event
    elif len(events) < MAX_EVENT_COUNT:
        events.append(event)
    else:
        raise LapcastError(f"A what-if holds up to {MAX_EVENT_COUNT} events. Remove one first.")
    return format_events(events)


def remove_event(text: str, item: str) -> str:
    """Remove the event `item`, given as `KIND:DRIVER`, from the list `text`."""
    return format_events([e for e in parse_events(text) if f"{e.kind}:{e.driver}" != item])


def _parse_event(kind: str, driver: str = "", value: str = "") -> WhatIf:
    kind, driver, value = kind.strip().lower(), driver.strip().upper(), value.strip().upper()
    if kind in WHAT_IF_KINDS and bool(driver) != (kind in RACE_KINDS):
        if not value or (kind, value) == ("stop", BEST_TYRE):
            return WhatIf(kind, driver)
        if kind == "stop" and value in COMPOUNDS:
            return WhatIf(kind, driver, tyre=value)
        if kind == "stay out" and 1 <= int(value) <= MAX_LAPS:
            return WhatIf(kind, driver, laps=int(value))
        if kind == "penalty" and 1 <= int(value) <= MAX_PENALTY_SECONDS:
            return WhatIf(kind, driver, seconds=int(value))
    raise ValueError(kind, driver, value)


def _format_value(event: WhatIf) -> str:
    values = {"stop": event.tyre, "stay out": str(event.laps), "penalty": f"{event.seconds:g}"}
    return values.get(event.kind, "")


def _get_exclusion_group(event: WhatIf) -> tuple[str, str]:
    """Return a key shared by events that cannot be combined: two flags, or a driver's actions."""
    if event.kind in FLAG_BY_KIND:
        return "flag", ""
    return event.kind if event.kind in ("rain", "penalty") else "action", event.driver
