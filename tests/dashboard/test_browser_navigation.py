"""History, focus, the race clock and reconnection, with a real server and Chromium."""

import re
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from lapcast.library import Library
from lapcast.race.race import RaceKey
from lapcast.simulation.demo import build_demo_race
from lapcast_dashboard.benchmarks.page import (
    serve_dashboard,
)

pytestmark = pytest.mark.xdist_group("browser")
# Delays the page's own socket, so that a Streamlit rerun is answered first.
DELAY_SOCKET_SCRIPT = """const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (data) {
  setTimeout(() => send.call(this, data), this.url.endsWith('/pulse') ? 500 : 0);
};"""


@pytest.fixture(scope="module")
def base_url(tmp_path_factory):
    library = Library(tmp_path_factory.mktemp("library"))
    for number in (1, 2):
        library.save_race(replace(build_demo_race(), key=RaceKey(2025, number)))
    with serve_dashboard(library.home) as (url, _):
        yield url


def wait_for_heading(page, text):
    page.locator("h1", has_text=text).wait_for()


def read_race_seconds(page):
    hours, minutes, seconds = map(int, page.inner_text("#race-time").split(":"))
    return 3600 * hours + 60 * minutes + seconds


def test_back_and_forward_visit_each_page_once(page, base_url):
    page.add_init_script(DELAY_SOCKET_SCRIPT)
    page.goto(f"{base_url}?race=2025-1&lap=3")
    page.click("text=Change race")
    page.click("#race-2025-2")
    wait_for_heading(page, "Chinese")
    entry_count = page.evaluate("history.length")
    for method, heading in (
        ("back", "Pick a race"),
        ("back", "Australian"),
        ("forward", "Pick a race"),
        ("forward", "Chinese"),
    ):
        page.evaluate(f"history.{method}()")
        wait_for_heading(page, heading)
        page.wait_for_timeout(700)  # a Streamlit rerun would write the history in this time
        assert page.evaluate("history.length") == entry_count


def test_to_lap_menu_keeps_focus_as_the_bars_change(page, base_url):
    page.goto(f"{base_url}?race=2025-1&lap=45&since=5&driver=VAL")
    page.focus("[name=until]")
    for lap in range(44, 32, -1):
        page.keyboard.press("ArrowUp")
        page.wait_for_url(re.compile(f"driver=VAL&since=5&until={lap}"), timeout=20_000)


def test_clock_runs_through_a_reload_but_a_link_is_paused(page, base_url):
    page.goto(f"{base_url}?race=2025-1")
    page.click("text=Lights out now")
    page.click("text=+5 s")
    page.wait_for_function("document.querySelector('#race-time').textContent >= '0:00:07'")
    seconds = read_race_seconds(page)
    page.reload()
    page.wait_for_selector("[aria-label=Pause]")
    assert read_race_seconds(page) >= seconds
    link = page.url
    page.goto("about:blank")
    page.goto(link)
    page.wait_for_selector(".js-plotly-plot")
    assert page.is_visible("[aria-label=Play]")


def test_clock_runs_through_a_restart(page, tmp_path):
    with serve_dashboard(tmp_path) as (url, _):
        page.goto(f"{url}?race=demo&lap=0")
        page.click("text=Lights out now")
        page.wait_for_selector("[aria-label=Pause]")
        start_epoch_ms = page.evaluate("Date.now()")
    with serve_dashboard(tmp_path, "--port", str(urlsplit(url).port)):
        page.click("#car-KES")
        page.wait_for_url(re.compile("driver=KES"))
        assert page.is_visible("[aria-label=Pause]")
        elapsed_seconds = (page.evaluate("Date.now()") - start_epoch_ms) / 1000
        assert read_race_seconds(page) == pytest.approx(elapsed_seconds, abs=3)


def test_refused_page_asks_to_scan_again(page, tmp_path):
    with serve_dashboard(tmp_path) as (url, _):
        page.goto(url)
        page.wait_for_selector(".js-plotly-plot")
    page.route("**/art/logo.svg", lambda route: route.fulfill(status=403))
    page.get_by_role("alert").filter(has_text="Scan its QR code again").wait_for()
