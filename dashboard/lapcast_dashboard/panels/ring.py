"""The lap as a ring, clockwise from the finish line at the top, with cars positioned by time."""

import numpy as np
from markupsafe import Markup

from lapcast.common.schema import Array
from lapcast.tactics.net_order import compute_lap_fraction_after_stop, compute_lap_fractions
from lapcast_dashboard.markup import render_template
from lapcast_dashboard.panels.lines import resolve_label_overlaps
from lapcast_dashboard.state.race_forecasts import LapSnapshot

LABEL_SPACING_DEGREES = 7.0


def render_ring(snapshot: LapSnapshot, driver: str) -> Markup:
    """Render the ring as SVG, with the point at which `driver` would rejoin after a stop."""
    lap_fractions, rejoins = (
        compute_lap_fractions(snapshot.lap_forecast),
        snapshot.list_rejoins(driver),
    )
    angles = 360 * np.array(list(lap_fractions.values()))
    cars = [
        snapshot.entries[name] | {"angle": angle, "label": label}
        for name, angle, label in zip(
            lap_fractions, angles, _compute_label_angles(angles), strict=True
        )
    ]
    rejoin = rejoins[0] if rejoins else None
    rejoin_angle = rejoin and 360 * compute_lap_fraction_after_stop(
        snapshot.lap_forecast, driver, rejoin["position"]
    )
    return render_template(
        "panels/ring",
        cars=cars,
        selected=snapshot.entries[driver],
        rejoin=rejoin,
        rejoin_angle=rejoin_angle,
    )


def _compute_label_angles(angles: Array) -> Array:
    """Return non-overlapping label angles in degrees, unwrapping the ring at its largest gap."""
    if not len(angles):
        return angles
    ordered = np.sort(angles)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    origin = ordered[gaps.argmax()] + gaps.max() / 2
    relative_angles = (angles - origin) % 360
    order, labels = relative_angles.argsort(), np.empty_like(angles)
    labels[order] = resolve_label_overlaps(
        relative_angles[order], LABEL_SPACING_DEGREES, 360 - LABEL_SPACING_DEGREES
    )
    return np.asarray((labels + origin) % 360)
