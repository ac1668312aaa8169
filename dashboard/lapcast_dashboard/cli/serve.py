"""`lapcast` and `lapcast live`: the dashboard."""

import secrets
import socket
import threading
import webbrowser
from argparse import Namespace
from contextlib import ExitStack
from typing import TYPE_CHECKING

from lapcast.common.errors import LapcastError
from lapcast_dashboard.cli.logs import log_to_file
from lapcast_dashboard.cli.main import suspend_garbage_collection

if TYPE_CHECKING:
    from lapcast_dashboard.state.shared import SharedState

LOG_PATH = "logs/live.log"  # relative to the library's directory
DEFAULT_PORTS = range(8501, 8521)  # tried in order when `--port` is absent


def run_dashboard(args: Namespace) -> None:
    """Serve the dashboard until interrupted."""
    _serve_dashboard(args, is_live=False)


def run_live(args: Namespace) -> None:
    """Serve the dashboard on its Live page, connected to the feed, until interrupted.

    With `--json`, print the forecasts instead.
    """
    if not args.json:
        _serve_dashboard(args, is_live=True)
    elif args.share or args.port is not None:
        raise LapcastError("--json starts no server, so --share and --port must be left out.")
    else:
        with suspend_garbage_collection():
            from lapcast.library import Library
            from lapcast_dashboard.cli.stream import print_forecasts

        with log_to_file(Library().home / LOG_PATH):
            print_forecasts(args.url, args.delay or 0)


def _serve_dashboard(args: Namespace, is_live: bool) -> None:
    interface, hosts, secret = "127.0.0.1", [], ""
    if args.share:
        from lapcast_dashboard.cli import share

        interface = share.ALL_INTERFACES
        hosts = share.list_local_addresses()
        secret = secrets.token_urlsafe(16)
    with _open_listener(interface, args.port) as listener, ExitStack() as resources:
        url_suffix = f":{listener.getsockname()[1]}/" + f"?key={secret}" * args.share
        url = f"http://127.0.0.1{url_suffix}"
        if not args.no_browser:  # starts during the imports; its request waits in the backlog
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        with suspend_garbage_collection():
            from lapcast_dashboard.web import server
            from lapcast_dashboard.web.access_control import LOOPBACK_HOSTS, AccessPolicy

        print(f"Lapcast is at {url}  Press Ctrl-C to stop it.", flush=True)
        if args.share:
            share.print_share_urls([f"http://{host}{url_suffix}" for host in hosts])
        policy = AccessPolicy((*LOOPBACK_HOSTS, *hosts), secret)
        server.run_server(lambda: _create_state(args, is_live, resources), listener, policy)


def _create_state(args: Namespace, is_live: bool, resources: ExitStack) -> "SharedState":
    """Create the server's state and its log file, both of which `resources` closes."""
    from lapcast.library import Library
    from lapcast_dashboard.state.shared import SharedState

    shared = SharedState(Library())
    resources.enter_context(log_to_file(shared.library.home / LOG_PATH))
    resources.callback(shared.close)
    if is_live:
        shared.home_page = "live"
        shared.delay = args.delay
        shared.connect_feed(args.url)
    return shared


def _open_listener(interface: str, port: int | None) -> socket.socket:
    for candidate in DEFAULT_PORTS if port is None else [port]:
        try:
            return socket.create_server((interface, candidate))
        except OSError as error:
            reason = (error.strerror or str(error)).partition(" (")[0]
    raise LapcastError(f"Cannot listen on port {candidate}: {reason}. Choose another with --port.")
