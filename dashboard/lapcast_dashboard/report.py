"""The race report, as one self-contained HTML file."""

from typing import Any

import numpy as np
import pandas as pd

from lapcast.explanation import timeline
from lapcast.explanation.story import RaceReport
from lapcast.explanation.turning_points import TurningPoint
from lapcast.race.race import DEMO
from lapcast_dashboard.markup import render_template
from lapcast_dashboard.panels.lines import BAND_STYLES, CAPTIONS, resolve_label_overlaps
from lapcast_dashboard.state.race_forecasts import index_entries

# The plot area, in the SVG's coordinates.
PLOT_LEFT_PIXELS = 44
PLOT_TOP_PIXELS = 30
PLOT_WIDTH_PIXELS = 780
PLOT_HEIGHT_PIXELS = 300
MIN_PLOTTED_WIN_PROBABILITY = 0.1  # a driver who reaches this on any lap gets a line
PLOTTED_RIVAL_COUNT = 4  # in one driver's report
LABEL_SPACING_PIXELS = 15
MARKER_SPACING_PIXELS = 22


def render_report(report: RaceReport) -> str:
    """Render `report` as an HTML document with no external resources."""
    race = report.race
    ranked_points = sorted(
        enumerate(report.turning_points, 1),
        key=lambda pair: (pair[1].is_post_race, pair[1].from_lap),
    )
    return render_template(
        "report",
        report=report,
        race=race,
        demo=race.key == DEMO,
        entries=index_entries(race.entries),
        ranked_points=ranked_points,
        chart=_build_chart(report, ranked_points),
        stints=timeline.list_stints(race).to_dict("records"),
        notes=report.forecaster.list_notes(race),
    )


def _select_win_series(report: RaceReport) -> tuple[pd.DataFrame, dict[str, float]]:
    """Select the contenders' win probabilities by lap, with the axis ticks by label."""
    p_win = report.table.pivot(index="lap", columns="driver", values="p_win")
    p_win = p_win.loc[:, p_win.max() >= min(MIN_PLOTTED_WIN_PROBABILITY, p_win.max().max())]
    return p_win, {f"{percent}%": percent / 100 for percent in range(0, 101, 25)}


def _select_points_series(report: RaceReport, driver: str) -> tuple[pd.DataFrame, dict[str, float]]:
    """Select the expected points of `driver` and the nearest rivals, with the axis ticks by label.

    Both are fractions of the axis.
    """
    points = report.table.pivot(index="lap", columns="driver", values="expected_points")
    distances = points.drop(columns=driver).sub(points[driver], axis=0).abs().mean()
    points = points[[driver, *distances.nsmallest(PLOTTED_RIVAL_COUNT).index]]
    tick_step = int(np.ceil(max(points.to_numpy().max() - 1e-6, 1) / 5))
    return points / (5 * tick_step), {str(index * tick_step): index / 5 for index in range(6)}


def _build_chart(
    report: RaceReport, ranked_points: list[tuple[int, TurningPoint]]
) -> dict[str, Any]:
    """Compute the SVG coordinates of the chart: win probability, or one driver's points."""
    driver = report.driver
    series, y_ticks = (
        _select_points_series(report, driver) if driver else _select_win_series(report)
    )
    series = series[series.iloc[-1].sort_values().index]

    def scale_x(lap: Any) -> Any:
        return np.round(
            PLOT_LEFT_PIXELS + PLOT_WIDTH_PIXELS * np.asarray(lap) / max(report.lap, 1), 1
        )

    def scale_y(fraction: Any) -> Any:
        return np.round(PLOT_TOP_PIXELS + PLOT_HEIGHT_PIXELS * (1 - np.asarray(fraction)), 1)

    label_values = resolve_label_overlaps(
        series.iloc[-1].to_numpy(), LABEL_SPACING_PIXELS / PLOT_HEIGHT_PIXELS, 1
    )
    lines = [
        {
            "driver": name,
            "points": " ".join(map("{},{}".format, scale_x(series.index), scale_y(series[name]))),
            "is_bold": name == (driver or series.columns[-1]),
            "label": scale_y(label),
        }
        for name, label in zip(series, label_values, strict=True)
    ]
    periods = timeline.list_neutral_periods(report.race).to_dict("records")
    bands = [(*scale_x([p["start"], p["end"]]), *BAND_STYLES[p["name"]]) for p in periods]
    start_xs = np.array([scale_x(point.from_lap + 1) for _, point in ranked_points], float)
    markers = zip(
        (rank for rank, _ in ranked_points),
        start_xs,
        resolve_label_overlaps(
            start_xs, MARKER_SPACING_PIXELS, PLOT_LEFT_PIXELS + PLOT_WIDTH_PIXELS
        ),
        strict=True,
    )
    return {
        "box": (
            PLOT_LEFT_PIXELS,
            PLOT_TOP_PIXELS,
            PLOT_LEFT_PIXELS + PLOT_WIDTH_PIXELS,
            PLOT_TOP_PIXELS + PLOT_HEIGHT_PIXELS,
        ),
        "caption": CAPTIONS["expected_points" if driver else "p_win"],
        "lines": lines,
        "bands": bands,
        "markers": list(markers),
        "x_ticks": [
            (lap, scale_x(lap)) for lap in range(0, report.lap + 1, 5 if report.lap < 40 else 10)
        ],
        "y_ticks": [(label, scale_y(fraction)) for label, fraction in y_ticks.items()],
    }
