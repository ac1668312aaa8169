"""Builders for Plotly figures. The colours suit both themes, and the stylesheet colours text."""

from typing import Any

from lapcast_dashboard.markup import GREY, Figure

GRID_COLOUR = "rgba(138,143,152,.16)"
ACCENT = "#e8283c"
BLUE = "#3d8bfd"
AMBER = "#f0a500"
GREEN = "#1fb86e"


def build_figure(
    traces: list[dict[str, Any]], x_axis: Figure, y_axis: Figure, **layout: Any
) -> Figure:
    """Build a figure with the shared layout, whose keys `layout` overrides.

    Plotly keeps a viewer's zoom until `uirevision` changes.
    """
    axis_defaults = {"gridcolor": GRID_COLOUR, "zeroline": False, "ticklabelstandoff": 4}
    layout_defaults = {
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"family": "Source Sans, sans-serif", "size": 12, "color": GREY},
        "margin": {"l": 48, "r": 12, "t": 10, "b": 42},
        "showlegend": False,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "tracegroupgap": 0},
        "hovermode": "closest",
        "hoverdistance": 40,
        "uirevision": "kept",
        "xaxis": axis_defaults | x_axis,
        "yaxis": axis_defaults | y_axis,
    }
    return {"data": traces, "layout": layout_defaults | layout}


def escape_plotly_text(text: object) -> str:
    """Escape `text`, so that Plotly parses it as neither a tag nor a `%{placeholder}`."""
    return str(text).translate({ord(character): f"&#{ord(character)};" for character in "&<>%$"})


def build_axis(title: str, **axis: Any) -> Figure:
    """Build an axis with `title` and the further Plotly options in `axis`."""
    return {"title": {"text": title, "standoff": 6}, **axis}


def build_interval_trace(
    x: list[Any], low: list[float], high: list[float], colour: str
) -> dict[str, Any]:
    """Build a trace that shades the area between `low` and `high`."""
    return {
        "x": x + x[::-1],
        "y": high + low[::-1],
        "mode": "none",
        "fill": "toself",
        "fillcolor": colour,
        "opacity": 0.14,
        "hoverinfo": "skip",
        "showlegend": False,
    }


def build_line_trace(
    x: list[Any], y: list[float], colour: str, name: str, **options: Any
) -> dict[str, Any]:
    """Build a line trace, whose default keys `options` overrides."""
    defaults = {"x": x, "y": y, "mode": "lines", "line": {"color": colour, "width": 2.5}}
    return defaults | {"name": escape_plotly_text(name), **options}
