import math
from contextlib import ExitStack

import pytest

from lapcast.library import Library
from lapcast.live import client
from lapcast.live.follower import Follower
from lapcast.live.rehearsal.server import Rehearsal
from lapcast.sources import results


@pytest.fixture(autouse=True)
def short_timeouts(monkeypatch):
    """Shorten the client's intervals, and disable sign-in and result downloads."""
    for name in (
        "POLL_INTERVAL_SECONDS",
        "MIN_BACKOFF_SECONDS",
        "MAX_BACKOFF_SECONDS",
        "REFUSED_BACKOFF_SECONDS",
    ):
        monkeypatch.setattr(client, name, 0.02)
    monkeypatch.setattr(client, "acquire_token", lambda: (None, ""))
    monkeypatch.setattr(results, "update_library", lambda *_: None)


@pytest.fixture
def exit_stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_rehearsal(exit_stack):
    """Return a function that starts a rehearsal, by default at unlimited speed."""

    def start_server(source, pause_at_seconds=math.inf, speed=math.inf, **options):
        rehearsal = Rehearsal(source, speed, **options)
        rehearsal.pause_at_seconds = pause_at_seconds
        return exit_stack.enter_context(rehearsal)

    return start_server


@pytest.fixture
def start_follower(exit_stack, monkeypatch):
    """Return a function that starts a follower. `official` treats the server as F1's feed."""

    def start_client(rehearsal, official=False):
        if official:
            monkeypatch.setattr(client, "F1_URL", rehearsal.url)
        follower = Follower(Library(), rehearsal.url).start()
        exit_stack.callback(follower.stop)
        return follower

    return start_client
