"""The Model page: the forecast's scores, compared with the position lookup baseline."""

import json
from collections import defaultdict

import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.common.paths import MODEL_DIRECTORY
from lapcast_dashboard.figures import (
    ACCENT,
    AMBER,
    BLUE,
    GREEN,
    build_axis,
    build_figure,
    build_line_trace,
)
from lapcast_dashboard.markup import GREY, Figure, Screen, render_template
from lapcast_dashboard.state.viewer import Viewer

SCORES_PATH = MODEL_DIRECTORY / "scores.json"
SCORES_FORMAT_VERSION = 1
METRICS = {  # by column: description, format, and whether higher is better
    "R²": ("Share of the variance in points that is explained", "{:.3f}", True),
    "MAE": ("Mean error of the predicted points", "{:.2f}", False),
    "MAE of the median": ("Mean error of the median points", "{:.2f}", False),
    "Exact": ("Predicted finish is right, with places capped at 11th", "{:.1%}", True),
    "Brier win": ("Squared error of the chance of winning", "{:.4f}", False),
    "Brier podium": ("Squared error of the chance of a podium", "{:.4f}", False),
    "Brier points": ("Squared error of the chance of points", "{:.4f}", False),
}
PATH_METRICS = {  # by column: heading, description and format
    "Movement win": ("Moves", "Win chance, over a calibrated one's: 1 is ideal", "{:.2f}"),
    "Movement points": ("In points", "The same, for predicted points", "{:.2f}"),
    "Reversals": ("Reversals", "Jumps of 15% in a win chance, mostly undone in 30 s", "{:.0f}"),
    "Path Brier": ("Brier", "Squared error of all the chances of winning", "{:.3f}"),
}
EVENT_COLOURS = {"win": ACCENT, "podium": AMBER, "points": BLUE, "retire": GREEN}


def render_page(viewer: Viewer) -> Screen:
    """Render the scores, feature importance, error by lap and calibration."""
    tables = _load_scores()
    seasons = {
        season: {row["Forecast"]: row for row in rows.to_dict("records")}
        for season, rows in tables["seasons"].groupby("Season", sort=False)
    }
    importance = tables["importance"].to_dict("records")
    html = render_template(
        "model",
        seasons=seasons,
        metrics=METRICS,
        paths=tables["paths"].to_dict("records"),
        path_metrics=PATH_METRICS,
        importance=importance,
        race_counts={str(year): count for year, count in tables["races"].to_numpy()},
        calibration_near_70=tables["about_seventy"].to_dict("records"),
    )
    figures = {
        "by-lap": _build_error_figure(tables["by_lap"]),
        "calibration": _build_calibration_figure(tables["calibration"]),
    }
    return Screen(html, figures, title="How good is it?")


def _load_scores() -> dict[str, pd.DataFrame]:
    try:
        stored = json.loads(SCORES_PATH.read_bytes())
        if stored["format"] > SCORES_FORMAT_VERSION:
            raise LapcastError(f"{SCORES_PATH} comes from a newer Lapcast. Upgrade to open it.")
        tables = {name: pd.DataFrame(rows) for name, rows in stored["tables"].items()}
        return defaultdict(pd.DataFrame, tables)  # an older file may lack some tables
    except (OSError, ValueError, KeyError, TypeError):
        raise LapcastError(f"{SCORES_PATH} is missing or damaged. Install Lapcast again.") from None


def _build_error_figure(by_lap: pd.DataFrame) -> Figure:
    laps, hover = by_lap["lap"].tolist(), "Lap %{x}: %{y:.2f} points<extra></extra>"
    traces = [
        build_line_trace(laps, by_lap[column].tolist(), colour, name, hovertemplate=hover)
        for name, column, colour in (("Lapcast", "MAE", ACCENT), ("Lookup", "Lookup MAE", GREY))
    ]
    return build_figure(
        traces, build_axis("Lap"), build_axis("Points", rangemode="tozero"), showlegend=True
    )


def _build_calibration_figure(bins: pd.DataFrame) -> Figure:
    dotted = {"color": GREY, "width": 1, "dash": "dot"}
    traces = [
        build_line_trace([0, 1], [0, 1], GREY, "", line=dotted, showlegend=False, hoverinfo="skip")
    ]
    for event, colour in EVENT_COLOURS.items():
        rows = bins[bins["event"] == event].to_dict("list")
        trace = build_line_trace(
            rows["forecast"],
            rows["observed"],
            colour,
            event.title(),
            mode="lines+markers",
            text=[f", in {count} races" for count in rows.get("races", ())] or " ",
            hovertemplate="Said %{x:.0%}, happened %{y:.0%}%{text}<extra></extra>",
        )
        traces.append(trace)
    axis = {"tickformat": ".0%", "range": [-0.02, 1.02]}
    return build_figure(
        traces, build_axis("Forecast", **axis), build_axis("Happened", **axis), showlegend=True
    )
