"""The charts with a line per driver: predicted points, win probability and gaps."""

from typing import Any

import numpy as np

from lapcast.common.schema import Array
from lapcast.race.rules.points import get_full_points
from lapcast_dashboard.figures import ACCENT, AMBER, build_figure, escape_plotly_text
from lapcast_dashboard.markup import GREY, Figure, Screen, render_template
from lapcast_dashboard.panels.event_markers import build_event_trace
from lapcast_dashboard.state.race_forecasts import LapSnapshot
from lapcast_dashboard.state.selection import Selection

MAX_LABEL_COUNT = 23  # that fit in a tall chart; the browser spreads them further in a short one
MIN_LABELLED_PEAK_FRACTION = 0.15  # of the axis: a line that has reached this keeps its label
MAX_GAP_SECONDS = 120.0
NEIGHBOUR_COUNT = 2  # on each side
BAND_LABEL_SPACING_FRACTION = 0.09  # of the race distance: closer labels use different rows
MIN_BAND_WIDTH_LAPS = 0.3
CAPTIONS = {
    "expected_points": "Predicted points",
    "p_win": "Chance of winning",
    "p_podium": "Chance of a podium",
    "p_points": "Chance of points",
}
BAND_STYLES = {
    "safety car": ("SC", AMBER),
    "virtual safety car": ("VSC", AMBER),
    "red flag": ("RED", ACCENT),
    "slow laps": ("SLOW", AMBER),
}


def render_points_chart(snapshot: LapSnapshot, selection: Selection) -> Screen:
    """Render each driver's expected points by lap."""
    figure = build_forecast_figure(snapshot, selection, "expected_points")
    return _render_figure(figure, selection, CAPTIONS["expected_points"])


def render_win_chart(snapshot: LapSnapshot, selection: Selection) -> Screen:
    """Render each driver's win probability by lap, in percent."""
    figure = build_forecast_figure(snapshot, selection, "p_win")
    return _render_figure(figure, selection, CAPTIONS["p_win"])


def build_forecast_figure(snapshot: LapSnapshot, selection: Selection, column: str) -> Figure:
    """Build the chart of `column` by lap: expected points, or a probability in percent."""
    values = snapshot.pivot_by_driver(column)
    if column == "expected_points":
        maximum = float(get_full_points(snapshot.race.key, 1)[0])
        axis: Figure = {"range": [-0.03 * maximum, 1.05 * maximum]}
        return _build_chart(snapshot, selection, values, axis, " points", maximum, 0.03 * maximum)
    percentages = {driver: 100 * probability for driver, probability in values.items()}
    axis = {"range": [-3, 105], "ticksuffix": "%"}
    return _build_chart(snapshot, selection, percentages, axis, "%", maximum=100, minimum=1)


def render_gap_chart(snapshot: LapSnapshot, selection: Selection) -> Screen:
    """Render the gap to the leader by lap, for the selected driver's neighbours and rival only."""
    order = list(snapshot.cars)
    first_index = min(
        max(order.index(selection.driver) - NEIGHBOUR_COUNT, 0),
        len(order) - 2 * NEIGHBOUR_COUNT - 1,
    )
    neighbours = {
        order[0],
        selection.rival,
        *order[max(first_index, 0) : first_index + 2 * NEIGHBOUR_COUNT + 1],
    }
    values = {
        driver: series
        for driver, series in snapshot.pivot_by_driver("gap").items()
        if driver in neighbours
    }
    max_gap = float(np.clip(np.nan_to_num([*values.values()]).max(initial=0), 10, MAX_GAP_SECONDS))
    limits = {"clipmax": 1.03 * max_gap, "include": [-0.03 * max_gap, max_gap]}
    axis = {"autorange": "reversed", "autorangeoptions": limits, "ticksuffix": " s"}
    caption, unit = (
        f"Gap to the leader, for the cars around {selection.driver}",
        " s behind the leader",
    )
    figure = _build_chart(snapshot, selection, values, axis, unit, max_gap, minimum=0)
    return _render_figure(figure, selection, caption)


def _render_figure(figure: Figure, selection: Selection, caption: str) -> Screen:
    name = f"chart-{selection.chart}"
    return Screen(render_template("panels/lines", name=name, caption=caption), {name: figure})


def _build_chart(
    snapshot: LapSnapshot,
    selection: Selection,
    values: dict[str, Array],
    axis: Figure,
    unit: str,
    maximum: float,
    minimum: float,
) -> Figure:
    """Build a line chart of `values`.

    Args:
        snapshot: The lap to render.
        selection: The drivers to highlight and the laps to shade.
        values: Each driver's series, of shape `(snapshot.lap + 1,)`.
        axis: Plotly options of the y axis.
        unit: The suffix of values in hover labels.
        maximum: The highest value that gets a label.
        minimum: An unselected driver is plotted only if their series has reached this.
    """
    selected = (
        [selection.driver, selection.rival] if selection.why == "duel" else [selection.driver]
    )
    values = {
        d: series for d, series in values.items() if d in selected or (series >= minimum).any()
    }
    end_values = {
        driver: series[-1]
        for driver, series in values.items()
        if minimum <= series[-1] <= 1.001 * maximum
        or (
            series[-1] < minimum
            and (driver in selected or (series >= MIN_LABELLED_PEAK_FRACTION * maximum).any())
        )
    }
    labelled = {d: series for d, series in values.items() if d in end_values or d in selected}
    traces = [
        _build_driver_trace(snapshot.entries[driver], values[driver], unit, driver in selected)
        for driver in sorted(labelled, key=selected.__contains__)
    ]
    traces += [
        _build_unlabelled_trace(
            {d: series for d, series in values.items() if d not in labelled}, unit
        )
    ]
    traces += [
        _build_stop_trace(snapshot, labelled, selected),
        build_event_trace(snapshot, labelled, selected),
        *_build_end_traces(snapshot, end_values, selected, maximum),
    ]
    return build_figure(
        traces,
        build_lap_axis(snapshot),
        axis,
        shapes=build_bands(snapshot, selection),
        uirevision=str(snapshot.race.key),
        margin={"l": 42, "r": 44, "t": 6, "b": 24},
    )


def build_lap_axis(snapshot: LapSnapshot) -> Figure:
    """Build an x axis that spans the whole race distance."""
    lap_range = [-0.5, max(snapshot.leader["distance"], snapshot.lap) + 0.5]
    return {"range": lap_range, "showgrid": False, "tickprefix": "Lap ", "showtickprefix": "first"}


def _build_driver_trace(
    entry: dict[str, Any], values: Array, unit: str, is_selected: bool
) -> dict[str, Any]:
    name = escape_plotly_text(entry["name"])
    dash = "6px,3px" if entry["is_second_car"] else "solid"
    return {
        "name": escape_plotly_text(entry["driver"]),
        "y": values.round(2),
        "mode": "lines",
        "opacity": 1 if is_selected else 0.55,
        "line": {"color": entry["colour"], "width": 3.5 if is_selected else 1.4, "dash": dash},
        "hovertemplate": f"<b>{name}</b><br>Lap %{{x}}: %{{y:.1f}}{unit}<extra></extra>",
        "meta": {"do": "pick", "driver": entry["driver"]},
    }


def _build_unlabelled_trace(values: dict[str, Array], unit: str) -> dict[str, Any]:
    """Build one grey trace of all unlabelled lines, since each trace costs 3 ms to render."""
    points = [
        (d, lap, y) for d, series in values.items() for lap, y in enumerate([*series, np.nan])
    ]
    return {
        "x": [lap for _, lap, _ in points],
        "y": np.round([y for _, _, y in points], 2),
        "text": [escape_plotly_text(driver) for driver, _, _ in points],
        "mode": "lines",
        "line": {"color": GREY, "width": 1},
        "opacity": 0.35,
        "hovertemplate": f"<b>%{{text}}</b><br>Lap %{{x}}: %{{y:.1f}}{unit}<extra></extra>",
    }


def _build_stop_trace(
    snapshot: LapSnapshot, values: dict[str, Array], selected: list[str]
) -> dict[str, Any]:
    stops = [
        (driver, int(lap))
        for driver, stop_counts in snapshot.pivot_by_driver("stops").items()
        if driver in values
        for lap in np.flatnonzero(np.diff(stop_counts) > 0) + 1
    ]
    return {
        "x": [lap for _, lap in stops],
        "y": [round(values[d][lap], 2) for d, lap in stops],
        "mode": "markers",
        "hoverinfo": "skip",
        "name": "stops",
        "marker": {
            "symbol": "diamond",
            "size": [11 if d in selected else 5 for d, _ in stops],
            "color": [snapshot.entries[d]["colour"] for d, _ in stops],
            "line": {"width": 0},
            "opacity": 0.9,
        },
    }


def _build_end_traces(
    snapshot: LapSnapshot, end_values: dict[str, float], selected: list[str], maximum: float
) -> list[dict[str, Any]]:
    drivers = sorted(end_values, key=end_values.__getitem__)
    heights = np.array([end_values[driver] for driver in drivers])
    colours = [snapshot.entries[driver]["colour"] for driver in drivers]
    shared_options = {"x": [snapshot.lap] * len(drivers), "hoverinfo": "skip", "cliponaxis": False}
    sizes = [10 if driver in selected else 5 for driver in drivers]
    weights = [900 if driver in selected else 600 for driver in drivers]
    markers = {
        "y": heights.round(2),
        "mode": "markers",
        "marker": {"color": colours, "size": sizes, "opacity": 1, "line": {"width": 0}},
    }
    labels = {
        "uid": "endlabels",  # `end_labels.js` finds the trace by this
        "y": resolve_label_overlaps(heights, maximum / MAX_LABEL_COUNT, maximum).round(2),
        "mode": "text",
        "textfont": {"color": colours, "size": 12, "weight": weights},
        "text": [f"\u2002\u2009{escape_plotly_text(driver)}" for driver in drivers],
        "textposition": "middle right",
    }
    return [shared_options | markers, shared_options | labels]


def resolve_label_overlaps(positions: Array, spacing: float, maximum: float) -> Array:
    """Move ascending `positions` at least `spacing` apart, within 0 to `maximum`."""
    # After subtracting the offsets, the spacing constraint is that the values are ascending.
    offsets = spacing * np.arange(len(positions))
    shifted = positions - offsets
    upper = np.maximum.accumulate(shifted)
    lower = np.minimum.accumulate(shifted[::-1])[::-1]
    midpoints = (upper + lower) / 2
    upper_bound = maximum - offsets.max(initial=0)
    return np.asarray(midpoints.clip(0, upper_bound) + offsets)


def build_bands(snapshot: LapSnapshot, selection: Selection) -> list[dict[str, Any]]:
    """Build Plotly shapes that shade the neutralised periods and the compared laps."""
    shapes, next_free_laps = [], [-np.inf] * 3
    for period in snapshot.neutral_periods:
        label, colour = BAND_STYLES[period["name"]]
        end = max(period["end"], period["start"] + MIN_BAND_WIDTH_LAPS)
        middle = (period["start"] + end) / 2
        row = next((row for row, lap in enumerate(next_free_laps) if lap <= middle), None)
        if row is not None:
            next_free_laps[row] = middle + BAND_LABEL_SPACING_FRACTION * snapshot.race.distance
        shapes.append(
            _build_band(period["start"], end, colour, "" if row is None else " <br>" * row + label)
        )
    if selection.since is not None:
        until = snapshot.lap if selection.until is None else selection.until
        shapes.append(_build_band(selection.since, until, GREY, ""))
    return shapes


def _build_band(start: float, end: float, colour: str, label: str) -> dict[str, Any]:
    red, green, blue = bytes.fromhex(colour[1:])
    font = {"size": 10, "color": colour, "weight": 700}
    return {
        "type": "rect",
        "x0": start,
        "x1": end,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "layer": "below",
        "line": {"width": 0},
        "fillcolor": f"rgba({red},{green},{blue},.14)",
        "label": {"text": label, "textposition": "top center", "padding": 1, "font": font},
    }
