"""The recent events and turning points, of which `notifications.js` announces the new ones."""

from functools import lru_cache
from typing import TypedDict

from lapcast.events import records
from lapcast.events.public_log import build_public_log
from lapcast.explanation.turning_points import TurningPoint
from lapcast_dashboard.state.race_forecasts import LapSnapshot
from lapcast_dashboard.state.selection import Selection

MAX_EVENT_AGE_SECONDS = 300.0  # more than the race time between two screens of a replay at 60x
MAX_TURNING_POINT_AGE_LAPS = 2  # an older one is listed late only because the ranking changed
SILENT_EVENT_TYPES = (records.StayOut, records.TyreSwitch, records.Neutralisation, records.Restart)


class NotificationItem(TypedDict):
    """Something to announce once."""

    keys: list[str]  # an item that shares a key with an earlier one is a revision of it
    drivers: tuple[str, ...] | None  # whose followers it is for; None for every follower
    text: str


def build_notification_data(snapshot: LapSnapshot, selection: Selection) -> dict[str, object]:
    """Build the `Screen.data` of `notifications.js`."""
    return {
        "page": selection.page,
        "race": str(snapshot.race.key),
        "delay": selection.delay,
        "title": snapshot.race.name,
        "items": list_notification_items(snapshot),
    }


@lru_cache(maxsize=4)
def list_notification_items(snapshot: LapSnapshot) -> list[NotificationItem]:
    """List the turning points and the drivers' events that are recent at `snapshot`."""
    events = build_public_log(snapshot.race, snapshot.events).select(
        after=snapshot.time - MAX_EVENT_AGE_SECONDS
    )
    return [
        _build_turning_point_item(point)
        for point in snapshot.turning_points
        if point.to_lap >= snapshot.lap - MAX_TURNING_POINT_AGE_LAPS
    ] + [
        _build_event_item(event)
        for event in events
        if event.involved_drivers and not isinstance(event, SILENT_EVENT_TYPES)
    ]


def _build_event_item(event: records.Event) -> NotificationItem:
    """Build the item of `event`. Its key has no time or tyre, which the feed may yet correct."""
    key = f"{event.kind} {event.driver} {event.rival} {event.lap}"
    if isinstance(event, records.Investigation):
        key += f" {event.status.name}"
    drivers = event.involved_drivers
    if isinstance(event, records.Overtake) and event.is_rival_delayed:
        drivers = (event.driver,)  # the rival's loss of time is one event, however many cars pass
    return {"keys": [key], "drivers": drivers, "text": f"Lap {event.lap}: {event.description}"}


def _build_turning_point_item(point: TurningPoint) -> NotificationItem:
    """Build the item of `point`. As it unfolds, its laps grow and its driver or reason changes."""
    keys = [
        f"turning point {subject} {lap}"
        for lap in range(point.from_lap + 1, point.to_lap + 1)
        for subject in (point.driver, point.reason)
    ]
    return {"keys": keys, "drivers": None, "text": f"Turning point: {point.sentence}"}
