"""The markers of events on the line charts."""

from collections import defaultdict
from typing import Any

import numpy as np

from lapcast.common.schema import Array
from lapcast.events import records
from lapcast_dashboard.figures import escape_plotly_text
from lapcast_dashboard.state.race_forecasts import LapSnapshot

# Plotly symbols, in order of priority: a driver has one marker a lap.
SYMBOLS = ("x", "square", "star", "triangle-up", "triangle-down")
OUT, PENALTY, TROUBLE, GAINED, LOST = SYMBOLS
MAX_HOVER_LINE_COUNT = 4
MIN_SPACING_FRACTION = 0.025  # of the race distance: closer markers of one driver are merged


def build_event_trace(
    snapshot: LapSnapshot, values: dict[str, Array], selected: list[str]
) -> dict[str, Any]:
    """Build one trace that marks events on the lines of `values`, described on hover.

    Every line has its retirement marked. Those of the `selected` drivers also have penalties,
    collisions, time losses and overtakes.
    """
    spacing_laps = MIN_SPACING_FRACTION * snapshot.race.distance
    groups: dict[tuple[str, int], list[tuple[str, records.Event]]] = defaultdict(list)
    last_laps: dict[str, int] = {}
    for event in snapshot.events:
        for driver in event.involved_drivers:
            symbol = _select_symbol(event, driver) if driver in values else None
            if symbol == OUT and not snapshot.is_out(driver):
                continue
            if symbol == OUT or (symbol and driver in selected):
                lap = snapshot.find_first_lap(event.time)
                if symbol == OUT or lap - last_laps.get(driver, -np.inf) > spacing_laps:
                    last_laps[driver] = lap
                groups[driver, last_laps[driver]].append((symbol, event))
    return {
        "x": [lap for _, lap in groups],
        "y": [round(values[driver][lap], 2) for driver, lap in groups],
        "text": [_format_hover_text([event for _, event in group]) for group in groups.values()],
        "mode": "markers",
        "name": "events",
        "hovertemplate": "%{text}<extra></extra>",
        "meta": {"do": "pick", "driver": selected[0]},
        "marker": {
            "symbol": [
                min((symbol for symbol, _ in group), key=SYMBOLS.index) for group in groups.values()
            ],
            "size": [12 if driver in selected else 8 for driver, _ in groups],
            "color": [snapshot.entries[driver]["colour"] for driver, _ in groups],
            "line": {"width": 1, "color": "white"},
            "opacity": 1,
        },
    }


def _select_symbol(event: records.Event, driver: str) -> str | None:
    """Select the symbol of `event` on the line of `driver`; None if it is not marked."""
    is_subject = event.driver == driver
    match event:
        case records.Retirement() | records.Disqualification() if is_subject:
            return OUT
        case records.Penalty() if is_subject:
            return PENALTY
        case records.TimeLoss() | records.Incident(is_collision=True):
            return TROUBLE
        case records.Overtake(is_rival_delayed=False):
            return GAINED if is_subject else LOST
    return None


def _format_hover_text(events: list[records.Event]) -> str:
    lines = [escape_plotly_text(f"Lap {event.lap}: {event.description}") for event in events]
    if len(lines) > MAX_HOVER_LINE_COUNT:
        lines[MAX_HOVER_LINE_COUNT - 1 :] = [f"And {len(lines) - MAX_HOVER_LINE_COUNT + 1} more."]
    return "<br>".join(lines)
