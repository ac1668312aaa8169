"""The race screen's tabs. To add one, write its render function and list it in `TAB_GROUPS`."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from lapcast_dashboard.markup import Screen
from lapcast_dashboard.panels import calls, lines, pace, standings, strategy, tables, track, whatif
from lapcast_dashboard.state.race_forecasts import LapSnapshot
from lapcast_dashboard.state.selection import Selection
from lapcast_dashboard.state.viewer import Viewer

SharedRenderer = Callable[[LapSnapshot, Selection], Screen]
ViewerRenderer = Callable[[Viewer, LapSnapshot, Selection], Screen]

RENDER_LOCK = threading.Lock()  # concurrent viewers wait for one cached render


class Tab(NamedTuple):
    """A tab's title and render functions."""

    title: str
    render: ViewerRenderer
    prerender: Callable[[LapSnapshot, Selection], object] | None = None  # fills its caches
    requires_finish: bool = False  # hidden until the leader has taken the flag


def create_shared_tab(title: str, render: SharedRenderer, requires_finish: bool = False) -> Tab:
    """Create a tab that depends only on the snapshot and selection, cached for all viewers."""

    def render_locked(snapshot: LapSnapshot, selection: Selection) -> Screen:
        with RENDER_LOCK:
            return _render_cached(render, snapshot, selection.reset_playback())

    return Tab(
        title,
        lambda _, snapshot, selection: render_locked(snapshot, selection),
        render_locked,
        requires_finish,
    )


@lru_cache(maxsize=16)
def _render_cached(render: SharedRenderer, snapshot: LapSnapshot, selection: Selection) -> Screen:
    return render(snapshot, selection)


TAB_GROUPS = {  # by title, then by the `chart` URL parameter; a group opens on its first tab
    "Forecast": {
        "points": create_shared_tab("Points", lines.render_points_chart),
        "win": create_shared_tab("Win", lines.render_win_chart),
        "places": create_shared_tab("Places", tables.render_positions),
        "standings": Tab("Standings", standings.render_tab, standings.render_tables),
    },
    "Strategy": {
        "stints": create_shared_tab("Plans", strategy.render_tab),
        "battles": create_shared_tab("Battles", tables.render_battles),
        "whatif": create_shared_tab("What if", whatif.render_tab),
    },
    "Timing": {
        "track": Tab("Track", track.render_tab),
        "gaps": create_shared_tab("Gaps", lines.render_gap_chart),
        "pace": create_shared_tab("Pace", pace.render_tab),
    },
    "Story": {
        "events": create_shared_tab("Events", tables.render_events),
        "control": create_shared_tab("Race control", tables.render_race_control),
        "calls": Tab("Calls", calls.render_tab),
        "result": create_shared_tab("Result", tables.render_result, requires_finish=True),
    },
}
TABS = {name: tab for group in TAB_GROUPS.values() for name, tab in group.items()}


def is_tab_available(name: str, snapshot: LapSnapshot) -> bool:
    """Return whether the tab `name` is shown at `snapshot`."""
    return not TABS[name].requires_finish or snapshot.has_finished


def get_tab_titles(snapshot: LapSnapshot) -> dict[str, dict[str, str]]:
    """Return the titles of the tabs that are available at `snapshot`, by group and name."""
    return {
        title: {name: tab.title for name, tab in group.items() if is_tab_available(name, snapshot)}
        for title, group in TAB_GROUPS.items()
    }
