"""The Pace tab: the selected drivers' fuel-corrected lap times, and every car's last lap."""

from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

import pandas as pd

from lapcast.features.rows import FeatureRows
from lapcast.tactics.lap_times import compute_lap_times, describe_faster_tyre
from lapcast_dashboard.figures import build_figure, escape_plotly_text
from lapcast_dashboard.markup import (
    Screen,
    format_lap_time,
    format_signed,
    is_finite,
    render_template,
)
from lapcast_dashboard.panels.lines import build_bands, build_lap_axis
from lapcast_dashboard.state.race_forecasts import CarRow, LapSnapshot
from lapcast_dashboard.state.selection import MAX_LISTED_DRIVERS, Selection, parse_driver_list

NO_DRIVERS = "NONE"  # as `Selection.compare`, where an empty value selects the rival


def render_tab(snapshot: LapSnapshot, selection: Selection) -> Screen:
    """Render the lap time chart of the selected and compared drivers, and the wear table."""
    others = [driver for driver in parse_driver_list(selection.compare) if driver in snapshot.cars]
    if not others and selection.compare != NO_DRIVERS:
        others = [selection.rival]
    drivers = list(dict.fromkeys([selection.driver, *others]))
    laps = _get_lap_times(snapshot)
    traces = [
        trace
        for driver in drivers
        for trace in _build_stint_traces(snapshot.entries[driver], laps[laps["driver"] == driver])
    ]
    chart = build_figure(
        traces,
        build_lap_axis(snapshot),
        {"ticksuffix": " s"},
        shapes=build_bands(snapshot, selection),
        showlegend=True,
        uirevision=str(snapshot.race.key),
        margin={"l": 48, "r": 8, "t": 6, "b": 24},
    )
    html = render_template(
        "panels/pace",
        cars=[car for car in snapshot.cars.values() if car[FeatureRows.running]],
        wear=laps.groupby("driver")["wear"].last(skipna=False).to_dict(),
        drivers=drivers,
        actions={
            driver: _build_toggle_action(selection, others, driver) for driver in snapshot.cars
        },
        is_full=len(others) == MAX_LISTED_DRIVERS,
        faster_tyre=describe_faster_tyre(snapshot.lap_forecast),
    )
    return Screen(html, {"chart-pace": chart})


def _build_toggle_action(selection: Selection, others: list[str], driver: str) -> dict[str, str]:
    """Build the action that adds `driver` to `others` or removes them; empty if it cannot."""
    if driver == selection.driver or (driver not in others and len(others) == MAX_LISTED_DRIVERS):
        return {}
    if others == [driver]:
        return {"compare": NO_DRIVERS}
    toggle = {"do": "toggle", "list": "compare", "value": driver}
    compare = ",".join(others)  # includes the default rival, which `selection.compare` does not
    return toggle if compare == selection.compare else toggle | {"compare": compare}


@lru_cache(maxsize=4)
def _get_lap_times(snapshot: LapSnapshot) -> pd.DataFrame:
    _, _, circuit = snapshot.forecasts.forecaster.pre_race.get_knowledge(snapshot.race)
    return compute_lap_times(snapshot.race, circuit)


def _build_stint_traces(entry: CarRow, laps: pd.DataFrame) -> list[dict[str, Any]]:
    """Build a marker per racing lap and a trend line per stint, with its wear in the legend."""
    rows = [row for row in laps.to_dict("records") if is_finite(row["corrected"])]
    colour, name = entry["colour"], escape_plotly_text(entry["driver"])
    markers = {
        "x": [row["lap"] for row in rows],
        "y": [round(row["corrected"], 2) for row in rows],
        "text": [f"{format_lap_time(row['lap_time'], 3)} {_format_compound(row)}" for row in rows],
        "mode": "markers",
        "marker": {
            "color": colour,
            "size": 6,
            "symbol": "circle" + "-open" * entry["is_second_car"],
        },
        "hovertemplate": f"<b>{name}</b>, lap %{{x}}: %{{text}}<extra></extra>",
    }
    x, y, wear = list[float | None](), list[float | None](), []
    fitted_rows = [row for row in rows if is_finite(row["trend"])]
    for _, stint in groupby(fitted_rows, itemgetter("stint")):
        first, *_, last = stint
        x += [first["lap"], last["lap"], None]
        y += [round(first["trend"], 2), round(last["trend"], 2), None]
        wear.append(f"{_format_compound(first)[:1]} {format_signed(first['wear'], 2)}".strip())
    markers["name"] = f"<b>{name}</b> {' · '.join(wear)}"
    line = {"color": colour, "width": 2, "dash": "6px,3px" if entry["is_second_car"] else "solid"}
    trend = {
        "x": x,
        "y": y,
        "mode": "lines",
        "line": line,
        "hoverinfo": "skip",
        "showlegend": False,
    }
    return [trace | {"legendgroup": name} for trace in (markers, trend)]


def _format_compound(lap: dict[Any, Any]) -> str:
    return lap["compound"].title() if isinstance(lap["compound"], str) else ""
