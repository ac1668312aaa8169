"""The page's WebSocket, which answers actions with screens in half the time of a Streamlit rerun.

On the Live page it also pushes each change of the view's version or clock.
"""

import asyncio
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from lapcast_dashboard.pages.live import format_clock
from lapcast_dashboard.state.viewer import Viewer
from lapcast_dashboard.web.app import VIEWERS, build_payload

POLL_INTERVAL_SECONDS = 0.05  # between reads of the follower's view


async def serve_websocket(socket: WebSocket) -> None:
    """Handle one connection until it closes.

    An unknown viewer id closes the socket, and the page then gets a new viewer through Streamlit.
    """
    await socket.accept()
    viewer, last_update = None, None
    receive_task = asyncio.ensure_future(socket.receive_json())
    with suppress(WebSocketDisconnect):
        while True:
            update = _build_live_update(viewer) if viewer else None
            if update and update != last_update:
                await socket.send_json(last_update := update)
            await _wait_for_activity(receive_task, viewer if update else None)
            if receive_task.done():
                message = receive_task.result()
                if not (viewer := VIEWERS.get(message["viewer"])):
                    return await socket.close()
                payload = await asyncio.to_thread(build_payload, viewer, message["actions"])
                await socket.send_bytes(payload)
                receive_task = asyncio.ensure_future(socket.receive_json())
    return None


async def _wait_for_activity(receive_task: asyncio.Future[Any], viewer: Viewer | None) -> None:
    """Wait for `receive_task`; for a live `viewer`, also for a new view or the poll interval."""
    loop, follower = asyncio.get_running_loop(), viewer.shared.follower if viewer else None
    published = loop.create_future()
    wake = partial(loop.call_soon_threadsafe, published.cancel)  # `cancel` is idempotent
    with follower.subscribe_to_views(wake) if follower else nullcontext():
        await asyncio.wait(
            [receive_task, published],
            timeout=POLL_INTERVAL_SECONDS if viewer else None,
            return_when=asyncio.FIRST_COMPLETED,
        )


def _build_live_update(viewer: Viewer) -> dict[str, object] | None:
    """Return the live view's version and clock text, or None if another page is selected."""
    if viewer.selection.page != "live":
        return None
    follower = viewer.shared.follower
    view = follower.get_view(viewer.selection.delay) if follower else None
    return {"version": view.version if view else None, "clock": format_clock(view) if view else ""}
