"""The uvicorn server, which hosts Streamlit, the HTTP routes and the WebSocket.

It answers as soon as Streamlit is imported. A background thread imports the rest of Lapcast and
forecasts the first race, while the browser loads Streamlit's and Plotly's scripts. So this module
imports nothing that imports pandas.
"""

import asyncio
import gc
import socket
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib.resources import files
from typing import TYPE_CHECKING

import streamlit as st
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from lapcast_dashboard.web import settings
from lapcast_dashboard.web.access_control import AccessPolicy, add_access_control

if TYPE_CHECKING:
    from lapcast_dashboard.state.shared import SharedState

ASSETS = files("lapcast_assets")
STATIC_DIRECTORIES = {"/art": str(ASSETS), "/plotly": str(ASSETS / "plotly")}  # by URL path
STREAMLIT_PATH_PREFIXES = ("/_stcore/", "/static/", "/favicon.png", *STATIC_DIRECTORIES)
STARTUP_SCRIPT = (ASSETS / "startup.js").read_text("utf-8")


def run_server(
    create_state: Callable[[], "SharedState"], listener: socket.socket, policy: AccessPolicy
) -> None:
    """Serve the dashboard on `listener` until Ctrl-C.

    Args:
        create_state: Called once, in a background thread. If it raises, the server stops and
            this function raises the same error.
        listener: A listening socket.
        policy: The host names and the secret that every request must have.
    """

    def run_script() -> None:
        startup = st.components.v2.component("startup", js=STARTUP_SCRIPT, isolate_styles=False)
        startup(key="startup", data={"isStarting": not preload.done()})
        shared = state.result()
        from lapcast_dashboard.web import app

        app.run_script(shared)

    def stop_if_failed(future: Future["SharedState"]) -> None:
        server.should_exit |= bool(future.exception())

    async def dispatch_request(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "/")  # a lifespan scope has none
        is_streamlit_path = path == "/" or path.startswith(STREAMLIT_PATH_PREFIXES)
        target = streamlit_app if is_streamlit_path else await asyncio.wrap_future(routes_app)
        await target(scope, receive, send)

    settings.apply_settings()
    settings.disable_component_discovery()
    mounts = [Mount(url, StaticFiles(directory=path)) for url, path in STATIC_DIRECTORIES.items()]
    streamlit_app = st.App(run_script, routes=mounts)
    config = uvicorn.Config(
        add_access_control(dispatch_request, policy),
        log_level="error",
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    gc.disable()  # until the preload ends: start-up creates almost no garbage
    # Leaving the block joins the thread: Python can hang if it exits while one loads native code.
    with ThreadPoolExecutor(1) as executor:
        state = executor.submit(create_state)
        state.add_done_callback(stop_if_failed)
        routes_app = executor.submit(lambda: _build_routes_app(state.result(), streamlit_app))
        preload = executor.submit(lambda: _preload_home_page(state.result()))
        executor.submit(_resume_garbage_collection)
        server.run([listener])
    state.result()


def _build_routes_app(shared: "SharedState", fallback: ASGIApp) -> ASGIApp:
    """Build the application with Lapcast's own routes, which passes other paths to `fallback`."""
    from lapcast_dashboard.web import routes, websocket

    pulse = WebSocketRoute("/pulse", websocket.serve_websocket)
    return Starlette(routes=[*routes.build_routes(shared), pulse, Mount("/", fallback)])


def _preload_home_page(shared: "SharedState") -> None:
    """Load the model and the first race, which fills the caches for the first viewer."""
    from lapcast_dashboard.state.viewer import Viewer
    from lapcast_dashboard.web import app

    with suppress(Exception):  # the error recurs, and is shown, when the page is opened
        app.build_payload(Viewer(shared, {}, app.ALLOWED_VALUES))


def _resume_garbage_collection() -> None:
    """Enable garbage collection, of only the objects that are created from now on."""
    gc.freeze()
    gc.enable()
