"""The driver card's timeline: what happened to the driver, and what each event was worth."""

from markupsafe import Markup

from lapcast.explanation.driver_timeline import build_driver_timeline
from lapcast_dashboard.markup import render_template
from lapcast_dashboard.state.race_forecasts import LapSnapshot
from lapcast_dashboard.state.selection import Selection


def render_timeline(snapshot: LapSnapshot, selection: Selection) -> Markup:
    """Render the selected driver's events so far, newest first."""
    timeline = build_driver_timeline(
        snapshot.forecasts.narrator, snapshot.events, selection.driver, snapshot.lap
    )
    return render_template("panels/timeline", timeline=timeline, driver=selection.driver)
