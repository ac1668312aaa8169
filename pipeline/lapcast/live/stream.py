"""A live race as a stream of items that hold only JSON's types, for bots and overlays."""

import logging
from collections.abc import Generator, Iterable
from typing import Any

import pandas as pd

from lapcast.explanation.narrator import Narrator
from lapcast.live.follower import Follower
from lapcast.live.new_events import EventTracker
from lapcast.live.view import LiveForecast, LiveState, View
from lapcast.race.control.flags import Flag

ENTRY_COLUMNS = ["name", "team", "colour"]
DRIVER_COLUMNS = """driver position state laps_done gap interval laps_down last_lap compound
tyre_age stops penalty expected_points p_win p_podium p_points p_retire""".split()
INACTIVE_STATES = ("finished", "out", "not started")

Item = dict[str, Any]

logger = logging.getLogger(__name__)


def iter_items(follower: Follower, delay_seconds: float) -> Generator[Item, None, None]:
    """Run `follower`, and yield an item for each view of one race. Stop it on any exit."""
    try:
        yield from convert_views(follower.start().iter_views(delay_seconds))
    finally:
        follower.stop()


def convert_views(views: Iterable[View]) -> Generator[Item, None, None]:
    """Yield an item for each view of the first race in `views`, and log the other views."""
    tracker, session, logged_detail = EventTracker(), None, ""
    for view in views:
        if session and not (view.reference and view.reference.session is session):
            return  # the feed has moved on to another session
        if view.reference and (forecast := view.live_forecast):
            session = view.reference.session
            events = tracker.list_new_events(forecast.race, forecast.time)
            yield _build_item(view, forecast) | {"events": events}
            is_field_inactive = forecast.current["state"].isin(INACTIVE_STATES).all()
            if view.is_closed or (view.state == LiveState.FINISHED and is_field_inactive):
                return
        elif view.state != LiveState.CONNECTING:
            detail = " ".join([view.detail, *view.warnings])
            if detail != logged_detail:
                logger.warning("%s", detail)
            logged_detail = detail


def _build_item(view: View, forecast: LiveForecast) -> Item:
    race, current = forecast.race, forecast.current
    drivers = (
        current[DRIVER_COLUMNS]
        .join(race.entries.set_index("driver")[ENTRY_COLUMNS], on="driver")
        .assign(
            position=current["position"].where(current["has_order"]).astype("Int64"),
            sentence=current["driver"].map(_build_sentences(forecast)),
        )
    )
    return {
        "race": str(race.key),
        "name": race.name,
        "state": view.state.name.lower(),
        "detail": view.detail,
        "time": float(forecast.time),
        "lap": int(current["lap"].iloc[0]),
        "distance": int(current["distance"].iloc[0]),
        "flag": Flag(current["flag"].iloc[0]).name.lower(),
        "notes": [*view.warnings, *forecast.forecaster.list_notes(race)],
        "drivers": drivers.astype(object).where(drivers.notna(), None).to_dict("records"),
    }


def _build_sentences(forecast: LiveForecast) -> dict[str, str]:
    """Explain each driver's change since the previous lap; empty if there is no such lap."""
    earlier, current = forecast.completed_laps, forecast.current
    if earlier.empty:
        return {}
    since, lap = int(earlier["lap"].iloc[-1]), int(current["lap"].iloc[0])
    table = pd.concat([earlier[earlier["lap"] == since], current])
    narrator = Narrator(forecast.race, table)
    return {
        driver: narrator.explain_change(driver, since, lap).sentence for driver in narrator.drivers
    }
