"""The Calls tab. A snapshot computes its calls once, for all viewers."""

from lapcast_dashboard.markup import Screen, render_template
from lapcast_dashboard.state.race_forecasts import LapSnapshot
from lapcast_dashboard.state.selection import Selection
from lapcast_dashboard.state.viewer import Viewer


def render_tab(viewer: Viewer, snapshot: LapSnapshot, selection: Selection) -> Screen:
    """Render the strategy calls that mattered, up to the lap of `snapshot`."""
    return Screen(render_template("panels/calls", calls=snapshot.report.calls))
