"""The Ratings page: driver and car ratings since 1950."""

from dataclasses import replace
from typing import Any

import pandas as pd

from lapcast import ratings
from lapcast.race import reference_data
from lapcast_dashboard.figures import (
    ACCENT,
    AMBER,
    BLUE,
    GREEN,
    build_axis,
    build_figure,
    build_interval_trace,
    build_line_trace,
    escape_plotly_text,
)
from lapcast_dashboard.markup import Figure, Screen, render_template, sanitize_colour
from lapcast_dashboard.state.selection import CONDITIONS, MAX_LISTED_DRIVERS
from lapcast_dashboard.state.viewer import Viewer

MAX_RANKING_ROWS = 100
MAX_CONTEMPORARIES = 3  # plotted beside a single selected driver
CAREER_COLOURS = (ACCENT, BLUE, AMBER, GREEN, "#b268e6", "#18b5c9")


def render_page(viewer: Viewer) -> Screen:
    """Render the ranking, the careers chart, the current grid and the variance shares."""
    fitted, selection = ratings.load(viewer.shared.library), viewer.selection
    names = dict(zip(fitted.careers["driver_id"], fitted.careers["name"], strict=True))
    selected, notice = _select_drivers(selection.career, names)
    if notice:
        viewer.notice = notice
        viewer.selection = selection = replace(selection, career=",".join(selected))
    ranking = fitted.best(selection.conditions)
    best, plotted = ranking.head(MAX_RANKING_ROWS), selected or [fitted.grid["driver_id"].iloc[0]]
    if len(plotted) == 1:
        plotted = plotted + _find_contemporaries(fitted.careers, best, plotted[0])
    grid = fitted.grid.assign(
        colour=fitted.grid["team_id"].map(reference_data.get_team_colour).map(sanitize_colour)
    )
    shares = fitted.shares[fitted.shares["level"] == "driver"]
    html = render_template(
        "ratings",
        selection=selection,
        conditions=CONDITIONS,
        best=best.to_dict("records"),
        rows=_search_drivers(selection.search, names, ranking) if selection.search else None,
        selected={driver: names[driver] for driver in selected},
        is_full=len(selected) == MAX_LISTED_DRIVERS,
        grid=grid.to_dict("records"),
        last_race=fitted.last_race,
        shares=shares[shares["by"] != "year"].to_dict("records"),
    )
    careers = _build_careers_figure(fitted.careers, plotted)
    title = ", ".join(names[driver] for driver in selected) or "Driver or car?"
    return Screen(
        html, {"careers": careers, "shares": _build_shares_figure(fitted.shares)}, title=title
    )


def _select_drivers(career: str, names: dict[str, str]) -> tuple[list[str], str]:
    """Return the ids in `career` that can be plotted, and a notice that names the others."""
    requested = dict.fromkeys(filter(None, map(str.strip, career.split(","))))
    known = [driver for driver in requested if driver in names]
    notices = []
    if unknown := [driver for driver in requested if driver not in names]:
        notices.append(f"No driver has the id {' or '.join(unknown)}. Search for the name instead.")
    if excess := [names[driver] for driver in known[MAX_LISTED_DRIVERS:]]:
        notices.append(
            f"The chart holds {MAX_LISTED_DRIVERS} drivers. "
            f"Take one off to make room for {' or '.join(excess)}."
        )
    return known[:MAX_LISTED_DRIVERS], " ".join(notices)


def _find_contemporaries(careers: pd.DataFrame, best: pd.DataFrame, driver: str) -> list[str]:
    median_year = careers.loc[careers["driver_id"] == driver, "year"].median()
    peers = best[(best["first_year"] <= median_year) & (best["last_year"] >= median_year)]
    return [peer for peer in peers["driver_id"] if peer != driver][:MAX_CONTEMPORARIES]


def _search_drivers(
    search: str, names: dict[str, str], ranking: pd.DataFrame
) -> list[dict[Any, Any]]:
    """Return the drivers whose name contains every word of `search`, in any order, by rank.

    Too few starts give a NaN rank.
    """
    words = reference_data.make_slug(search).split("-")
    # Without separators, so that `devries` finds de Vries.
    letters = {d: reference_data.make_slug(name).replace("-", "") for d, name in names.items()}
    matches = {d: name for d, name in names.items() if all(word in letters[d] for word in words)}
    table = pd.DataFrame({"driver_id": list(matches), "name": list(matches.values())}, dtype=object)
    table = table.merge(ranking.drop(columns="name"), "left", "driver_id")
    return table.sort_values("rank").head(MAX_RANKING_ROWS).to_dict("records")


def _build_careers_figure(careers: pd.DataFrame, drivers: list[str]) -> Figure:
    traces = []
    for driver, colour in zip(drivers, CAREER_COLOURS, strict=False):
        career = careers[careers["driver_id"] == driver].to_dict("list")
        name = escape_plotly_text(career["name"][0])
        hover = f"<b>{name}</b><br>%{{x}}, %{{text}}: %{{y:.2f}}<extra></extra>"
        traces += [
            build_interval_trace(career["year"], career["low"], career["high"], colour)
            | {"legendgroup": driver},
            build_line_trace(
                career["year"],
                career["rating"],
                colour,
                career["name"][0],
                mode="lines+markers",
                marker={"size": 4},
                text=[*map(escape_plotly_text, career["team"])],
                hovertemplate=hover,
                legendgroup=driver,
            ),
        ]
    return build_figure(
        traces, {"tickformat": "d"}, build_axis("Rating"), showlegend=True, uirevision=str(drivers)
    )


def _build_shares_figure(shares: pd.DataFrame) -> Figure:
    traces = []
    for level, colour in (("car", BLUE), ("driver", ACCENT)):
        rows = shares[(shares["by"] == "year") & (shares["level"] == level)].to_dict("list")
        years, hover = [*map(int, rows["value"])], "%{x}: %{y:.0%}<extra></extra>"
        traces += [
            build_interval_trace(years, rows["low"], rows["high"], colour) | {"legendgroup": level},
            build_line_trace(
                years, rows["share"], colour, level.title(), hovertemplate=hover, legendgroup=level
            ),
        ]
    return build_figure(traces, {}, {"range": [0, 1], "tickformat": ".0%"}, showlegend=True)
