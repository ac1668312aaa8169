"""The Track tab: the circuit, or else a ring, on which `track_map.js` animates every car."""

from functools import lru_cache
from typing import Any

import numpy as np

from lapcast.race.control.flags import Flag
from lapcast.race.race import DEMO
from lapcast.sources.adapters import FIRST_ARCHIVED_YEAR
from lapcast.tactics.net_order import compute_lap_fraction_after_stop, compute_lap_fractions
from lapcast.track.reference_lap import ReferenceLap
from lapcast.track.synthetic_laps import build_ring_lap
from lapcast.track.trajectories import FieldTrajectories, Trajectory
from lapcast_dashboard.markup import (
    CHEQUERED_STYLE,
    Screen,
    get_flag_styles,
    is_finite,
    render_template,
)
from lapcast_dashboard.state.race_forecasts import LapSnapshot
from lapcast_dashboard.state.selection import Selection
from lapcast_dashboard.state.track_maps import get_track_maps
from lapcast_dashboard.state.viewer import Viewer

HORIZON_SECONDS = 600.0  # of motion in each screen: 10 s at the highest rate
POLL_INTERVAL_SECONDS = 0.5  # while the reference lap downloads

_build_cached_trajectories = lru_cache(maxsize=8)(FieldTrajectories)


def render_tab(viewer: Viewer, snapshot: LapSnapshot, selection: Selection) -> Screen:
    """Render the tab, and start downloading the race's reference lap if it is not stored."""
    key = snapshot.race.key
    status = get_track_maps(viewer.shared.library).request_lap(key)
    rejoin = next(iter(snapshot.list_rejoins(selection.driver)), None)
    html = render_template(
        "panels/track",
        status=status,
        is_demo=key == DEMO,
        first_year=FIRST_ARCHIVED_YEAR,
        selected=snapshot.entries[selection.driver],
        rejoin=rejoin,
        out_cars=[car for driver, car in snapshot.cars.items() if snapshot.is_out(driver)],
    )
    data = _build_map_data(snapshot, status.lap or build_ring_lap()) | {
        "selected": selection.driver,
        "rejoin_lag": rejoin
        and _compute_rejoin_lag(snapshot, selection.driver, rejoin["position"]),
    }
    redraw_after = POLL_INTERVAL_SECONDS if status.is_downloading else None
    return Screen(html, redraw_after=redraw_after, data={"track_map": data})


@lru_cache(maxsize=8)
def _build_map_data(snapshot: LapSnapshot, lap: ReferenceLap) -> dict[str, Any]:
    """Build the part of the script's input that is the same for every viewer."""
    race = snapshot.forecasts.race
    now = race.laps["time"].to_numpy().max(initial=snapshot.forecasts.last_time)
    field = _build_cached_trajectories(race, lap, float(now))
    start, end = snapshot.time, snapshot.time + HORIZON_SECONDS
    return {
        "time": start,
        "outline": lap.outline.round(1).tolist(),
        "flags": _list_flags(field, end, get_flag_styles(race.flags_inferred)),
        "cars": [
            {name: car[name] for name in ("driver", "colour")}
            | _encode_trajectory(field.by_driver[driver].select_interval(start, end))
            for driver, car in snapshot.cars.items()
            if driver in field.by_driver and not snapshot.is_out(driver)
        ],
    }


def _encode_trajectory(trajectory: Trajectory) -> dict[str, Any]:
    return {
        "times": trajectory.times.round(2),
        "progress": trajectory.progress.round(4),
        "pit_visits": np.nan_to_num(trajectory.pit_visits).tolist(),  # JSON has no infinity
    }


def _list_flags(
    field: FieldTrajectories, end: float, styles: dict[Flag, tuple[str, str]]
) -> list[tuple[float, str, str]]:
    """List the changes of flag up to `end`, as `(time, CSS class, label)`; both empty for green."""
    changes = [
        (float(time), *styles.get(code, ("", "")))
        for time, code in zip(*field.flag_changes, strict=True)
        if time < field.chequered_time
    ]
    return [
        change
        for change in (*changes, (field.chequered_time, *CHEQUERED_STYLE))
        if change[0] <= end
    ]


def _compute_rejoin_lag(snapshot: LapSnapshot, driver: str, position: int) -> float | None:
    """Compute the fraction of a lap by which `driver` would fall back after stopping now."""
    cars = snapshot.lap_forecast
    fraction = compute_lap_fractions(cars).get(driver, np.nan)
    lag = (fraction - compute_lap_fraction_after_stop(cars, driver, position)) % 1
    return lag if is_finite(lag) else None
