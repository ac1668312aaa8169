import time
from html.parser import HTMLParser
from importlib.util import find_spec
from itertools import count

import pytest

from lapcast.library import Library
from lapcast_dashboard.benchmarks.page import create_browser_context, find_chromium, launch_chromium
from lapcast_dashboard.state.shared import SharedState
from lapcast_dashboard.state.viewer import Viewer
from lapcast_dashboard.web import app
from tests.conftest import skip_unless
from tests.sources.internet import internet, open_services, services  # noqa: F401


class HtmlTextParser(HTMLParser):
    """Collects the tag names and the words of an HTML document."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.words = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.words += data.split()


class HeadlessTab:
    """Drives a `Viewer` with actions and renders its pages, without a browser."""

    def __init__(self, shared_state, remembered=None, **query):
        self.viewer, self.action_numbers = Viewer(shared_state, query, app.ALLOWED_VALUES), count(1)
        self.send_action(do="tick", address=query, remembered=remembered)

    def send_action(self, **action):
        self.viewer.apply_actions([{**action, "number": next(self.action_numbers)}])
        self.screen = app.render_page(self.viewer)
        assert app.UNEXPECTED_ERROR_MESSAGE not in self.screen.html
        return self

    def wait_for_text(self, expected):
        deadline = time.monotonic() + 60
        while expected not in self.text:
            assert time.monotonic() < deadline, (
                f"{expected!r} not found within 60 s in: {self.text[:400]}"
            )
            time.sleep(0.05)
            self.send_action(do="tick")
        return self

    @property
    def selection(self):
        return self.viewer.selection

    @property
    def text(self):
        return " ".join(HtmlTextParser(self.screen.html).words)

    @property
    def tags(self):
        return HtmlTextParser(self.screen.html).tags


@pytest.fixture
def shared_state():
    """A `SharedState` with an empty library."""
    shared = SharedState(Library())
    yield shared
    shared.close()


@pytest.fixture
def open_tab(shared_state):
    return lambda **query: HeadlessTab(shared_state, **query)


@pytest.fixture
def open_real_tab(full_library):
    return lambda **query: HeadlessTab(SharedState(full_library), **query)


@pytest.fixture(scope="module")
def browser():
    skip_unless(find_chromium() and find_spec("playwright"), "Chromium on PATH")
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    errors = []
    with create_browser_context(browser) as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        yield page
    assert not errors
