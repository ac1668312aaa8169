"""The driver card's explanations: the change in a forecast, its level, and a head-to-head."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from lapcast.explanation.absolute_attribution import build_waterfall, compare_drivers, sum_by_reason
from lapcast.explanation.details import Bar, Detail, list_bars
from lapcast_dashboard.markup import format_number, is_finite, render_template
from lapcast_dashboard.panels.timeline import render_timeline
from lapcast_dashboard.state.race_forecasts import LapSnapshot
from lapcast_dashboard.state.selection import Selection

MIN_SPAN_POINTS = 4.0  # of the axis, so that a small change looks small


def render_change_attribution(snapshot: LapSnapshot, selection: Selection) -> Markup:
    """Render the change in expected points between the selected laps as a waterfall."""
    forecasts = snapshot.forecasts
    until = forecasts.find_lap(snapshot.lap if selection.until is None else selection.until)
    if selection.since is None:
        since = forecasts.find_lap(until, -1)
    else:
        since = forecasts.find_lap(selection.since)
    if since == until:
        return render_absolute_attribution(snapshot, selection)
    points = snapshot.pivot_by_driver("expected_points")[selection.driver]
    explanation = forecasts.narrator.explain_change(selection.driver, since, until)
    return render_template(
        "panels/why",
        since=since,
        until=until,
        laps=snapshot.laps,
        driver=selection.driver,
        sentence=explanation.sentence,
        **_build_waterfall_context(list_bars(explanation), points[since], points[until]),
    )


def render_absolute_attribution(snapshot: LapSnapshot, selection: Selection) -> Markup:
    """Render expected points as a waterfall that starts from the field mean."""
    attributions = build_waterfall(snapshot.lap_forecast, selection.driver, snapshot.lap)
    rows = attributions.to_dict("records")
    bars = [
        Bar(str(name), change, [_build_detail(row) for row in rows if row["reason"] == name])
        for name, change in sum_by_reason(attributions).items()
    ]
    end = snapshot.cars[selection.driver]["expected_points"]
    context = _build_waterfall_context(bars, end - attributions["change"].sum(), end)
    return render_template(
        "panels/why", since=None, until=snapshot.lap, driver=selection.driver, **context
    )


def _build_detail(attribution: dict[Any, Any]) -> Detail:
    value = attribution["value"]
    text = (
        f"{format_number(value, 2 * (value != round(value)))} {attribution['unit']}"
        if is_finite(value)
        else ""
    )
    return Detail(attribution["label"], text, attribution["change"])


def render_head_to_head(snapshot: LapSnapshot, selection: Selection) -> Markup:
    """Render the probability of finishing ahead of the rival, and the points gap by reason."""
    if selection.rival == selection.driver:
        return Markup('<p class="empty">There is nobody else in this race.</p>')
    p_ahead, reasons = compare_drivers(
        snapshot.lap_forecast, snapshot.lap, selection.driver, selection.rival
    )
    return render_template(
        "panels/duel",
        first=snapshot.cars[selection.driver],
        second=snapshot.cars[selection.rival],
        drivers=[driver for driver in snapshot.cars if driver != selection.driver],
        p_ahead=p_ahead,
        reasons=reasons.to_dict(),
        axis_limit=max(reasons.abs().max(), MIN_SPAN_POINTS),
    )


def _build_waterfall_context(bars: list[Bar], start: float, end: float) -> dict[str, Any]:
    """Lay out `bars` from `start` to `end` points, in percent of the width.

    The cumulative totals are rounded instead of the changes, so that the printed values add up.
    """
    ends = start + np.cumsum([bar.points for bar in bars[:-1]])
    totals = np.round([start, *ends, end], 2)
    span = max(np.ptp(totals), MIN_SPAN_POINTS)
    middle = (totals.min() + totals.max()) / 2
    offsets = 50 + 96 * (totals - middle) / span  # centred, with a margin of 2% on each side
    steps = [
        {
            "reason": bar.title,
            "clause": bar.clause,
            "key": bar.key,
            "change": totals[index + 1] - totals[index],
            "left": min(offsets[index], offsets[index + 1]),
            "width": abs(offsets[index + 1] - offsets[index]),
            "details": bar.details,
        }
        for index, bar in enumerate(bars)
    ]
    return {
        "steps": steps,
        "start": totals[0],
        "end": totals[-1],
        "marker_offsets": offsets[[0, -1]],
    }


class ExplanationView(NamedTuple):
    """The title and render function of one tab of the driver card."""

    title: str
    render: Callable[[LapSnapshot, Selection], Markup]


EXPLANATION_VIEWS = {  # by the `why` URL parameter
    "moved": ExplanationView("Why it moved", render_change_attribution),
    "level": ExplanationView("Why this figure", render_absolute_attribution),
    "duel": ExplanationView("Head to head", render_head_to_head),
    "timeline": ExplanationView("Timeline", render_timeline),
}
