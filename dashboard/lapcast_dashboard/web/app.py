"""The Streamlit script, which applies a viewer's actions and sends the screen to one component."""

import logging
from collections.abc import Callable, Sequence
from itertools import count
from weakref import WeakValueDictionary

import orjson
import streamlit as st

from lapcast.common.errors import LapcastError
from lapcast_dashboard.markup import Screen, render_template
from lapcast_dashboard.pages import live, model, races, ratings, replay, weekend
from lapcast_dashboard.panels.tabs import TABS
from lapcast_dashboard.panels.why import EXPLANATION_VIEWS
from lapcast_dashboard.state.selection import AllowedValues
from lapcast_dashboard.state.shared import SharedState
from lapcast_dashboard.state.viewer import Action, Viewer

PAGES: dict[str, Callable[[Viewer], Screen]] = {  # in menu order
    "live": live.render_page,
    "replay": replay.render_page,
    "races": races.render_page,
    "weekend": weekend.render_page,
    "ratings": ratings.render_page,
    "model": model.render_page,
}
ALLOWED_VALUES: AllowedValues = {"page": PAGES, "chart": TABS, "why": EXPLANATION_VIEWS}
# Imported by URL, so that it is the instance that `startup.js` has already loaded.
COMPONENT_SCRIPT = """export default async (component) =>
  (await import(`${location.origin}/art/screen.js`)).default(component);"""
VIEWERS = WeakValueDictionary[str, Viewer]()  # by id, while the Streamlit session exists
SCREEN_COUNTER = count()
UNEXPECTED_ERROR_MESSAGE = (
    "Lapcast could not draw this page. The terminal that runs it has the details."
)


def run_script(shared: SharedState) -> None:
    """Execute one Streamlit run. The first run of a session creates its `Viewer`."""
    session_state = st.session_state
    if "viewer" not in session_state:
        st.set_page_config("Lapcast", "/art/logo.svg", "wide")
        session_state.mount = st.components.v2.component(
            "screen", js=COMPONENT_SCRIPT, isolate_styles=False
        )
        session_state.viewer = Viewer(shared, st.query_params.to_dict(), ALLOWED_VALUES)
        VIEWERS[session_state.viewer.id] = session_state.viewer
    payload = build_payload(
        session_state.viewer, session_state.get("screen", {}).get("actions") or []
    )
    session_state.mount(key="screen", data=payload, on_actions_change=lambda: None)


def build_payload(viewer: Viewer, actions: Sequence[Action] = ()) -> bytes:
    """Apply `actions`, render the viewer's page, and serialize it as JSON for `screen.js`."""
    with viewer.lock:
        viewer.apply_actions(actions)
        screen, selection = render_page(viewer), viewer.selection
        html = render_template(
            "frame", pages=PAGES, selection=selection, notice=viewer.notice, page=screen.html
        )
        data = vars(screen) | {
            "html": html,
            "title": f"{screen.title or selection.page.title()} · Lapcast",
            "address": selection.build_url(viewer.shared.home_page),
            "last_action": viewer.last_action,
            "remember": viewer.stored_delay,
            "viewer": viewer.id,
            "number": next(SCREEN_COUNTER),
        }
    return orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY)


def render_page(viewer: Viewer) -> Screen:
    """Render the viewer's selected page, or the error page if that raises."""
    try:
        return PAGES[viewer.selection.page](viewer)
    except LapcastError as error:
        message = str(error)
    except Exception:
        logging.getLogger(__name__).exception("The %s page failed.", viewer.selection.page)
        message = UNEXPECTED_ERROR_MESSAGE
    viewer.selection = viewer.selection.pause_playback()
    return Screen(render_template("error", message=message))
