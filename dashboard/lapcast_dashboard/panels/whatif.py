"""The What if tab: the forecast after any combination of events."""

from functools import lru_cache
from typing import Any

import numpy as np

from lapcast.common.errors import LapcastError
from lapcast.forecasting.what_if.events import MAX_PENALTY_SECONDS, WhatIf
from lapcast.race.race import MAX_LAPS
from lapcast_dashboard.markup import Screen, render_template
from lapcast_dashboard.state.event_list import TYRE_CHOICES, parse_events
from lapcast_dashboard.state.race_forecasts import LapSnapshot
from lapcast_dashboard.state.selection import Selection

RACE_EVENT_LABELS = {
    "safety car": "Safety car",
    "vsc": "VSC",
    "red flag": "Red flag",
    "rain": "Rain",
}
DRIVER_EVENT_LABELS = {
    "stop": "Stops now",
    "stay out": "Stays out",
    "retire": "Retires",
    "penalty": "Penalty",
}
INACTIVE_STATES = ("out", "not started")


def render_tab(snapshot: LapSnapshot, selection: Selection) -> Screen:
    """Render the selected events, and their forecast or the reason that they are impossible."""
    events = tuple(parse_events(selection.events))
    try:
        rows, notes, error = _list_outcomes(snapshot, events), snapshot.what_ifs.notes, ""
    except LapcastError as refusal:
        rows, notes, error = [], (), str(refusal)
    html = render_template(
        "panels/whatif",
        driver=selection.driver,
        events=events,
        active_events={(event.kind, event.driver) for event in events},
        race_labels=RACE_EVENT_LABELS,
        driver_labels=DRIVER_EVENT_LABELS,
        can_stop=snapshot.can_stop(selection.driver),
        tyres=TYRE_CHOICES,
        max_laps=MAX_LAPS,
        max_penalty=MAX_PENALTY_SECONDS,
        entries=snapshot.entries,
        lap=snapshot.lap,
        rows=rows,
        notes=notes,
        error=error,
    )
    return Screen(html)


@lru_cache(maxsize=16)
def _list_outcomes(snapshot: LapSnapshot, events: tuple[WhatIf, ...]) -> list[dict[Any, Any]]:
    """List the running cars' rows, by descending change in points and then by position."""
    table = snapshot.what_ifs.apply_events(*events)
    absolute_change = table.get("change_expected_points", 0 * table["position"]).abs().round(1)
    rows = table.iloc[np.lexsort((table["position"], -absolute_change))].to_dict("records")
    return [row for row in rows if snapshot.cars[row["driver"]]["state"] not in INACTIVE_STATES]
