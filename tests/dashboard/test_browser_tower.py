"""The browser's own state: the tower's columns, each tab's view, and following a driver."""

# ruff: noqa: F811

import math
import re

import pytest

import lapcast
from lapcast.live.rehearsal.script import LEAD_IN_SECONDS
from lapcast.live.rehearsal.server import Rehearsal
from lapcast_dashboard.benchmarks.page import serve_dashboard
from tests.dashboard.test_browser import (  # noqa: F401
    LIST_OVERFLOWS_SCRIPT,
    click_button,
    page,
    wait_for_text,
)

pytestmark = pytest.mark.xdist_group("browser_tower")  # the tests share one server
# Records each notification's text, and the race time of the last screen.
SPY_SCRIPT = """
window.bodies = [];
window.Notification = class {
  static permission = "PERMISSION";
  constructor(title, { body }) { bodies.push(body); }
};
document.addEventListener("lapcast:screen", ({ detail }) => { window.lastScreen = detail; });
"""
HIDE_SCRIPT = "Object.defineProperty(document, 'hidden', { value: true, configurable: true }), 0"


@pytest.fixture(scope="module")
def race():
    return lapcast.load("demo")


@pytest.fixture(scope="module")
def stop(race):
    """The race's first pit stop."""
    events = lapcast.list_events(race)
    return events[events["kind"] == "pit_stop"].iloc[0]


@pytest.fixture(scope="module")
def feed(race):
    with Rehearsal(race, math.inf) as feed:
        feed.pause_at_seconds = 0
        yield feed


@pytest.fixture(scope="module")
def base_url(feed, tmp_path_factory):
    with serve_dashboard(tmp_path_factory.mktemp("library"), "live", "--url", feed.url) as (url, _):
        yield url


def follow_driver(page, url, driver, permission="granted"):
    page.add_init_script(SPY_SCRIPT.replace("PERMISSION", permission))
    page.goto(f"{url}&driver={driver}")
    click_button(page, f"Follow {driver}")
    wait_for_text(page, ".toast", f"Following {driver}")


def wait_for_item(page, text):
    script = "text => window.lastScreen?.data.notifications?.items.some(i => i.text.includes(text))"
    page.wait_for_function(script, arg=text, polling=100)


def count_notifications(page, text):
    return page.evaluate("bodies.join()").count(text)


def test_columns_and_views_are_remembered_and_fit_a_phone(page, base_url):
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(f"{base_url}?race=demo&lap=30&chart=pace")
    click_button(page, "Lap times")
    page.goto(f"{base_url}?race=demo&lap=30&chart=places")
    page.wait_for_selector("[data-columns=times][aria-pressed=true]")
    assert page.locator(".tower tbody .time").first.is_visible()
    assert page.locator(".tower .finish").first.is_hidden()
    assert page.evaluate(LIST_OVERFLOWS_SCRIPT) == []
    click_button(page, "Timing")
    page.wait_for_url(re.compile("chart=pace"))


def test_nothing_is_cut_off_or_covered_on_a_laptop(page, base_url):
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(f"{base_url}?race=demo&lap=30&chart=standings&why=level")
    page.wait_for_selector("#standings")
    assert page.evaluate(LIST_OVERFLOWS_SCRIPT) == []
    button, body = (page.locator(f".driver .{name}").bounding_box() for name in ("save", "body"))
    assert button["y"] + button["height"] <= body["y"]


def test_a_replay_notifies_once_and_not_after_a_seek(page, base_url, stop):
    url = f"{base_url}?race=demo&speed=1x&time={stop['time'] - 4:.0f}"
    follow_driver(page, url, stop["driver"])
    for expected_count in (1, 0):  # the second pass follows a reload
        page.keyboard.press("Space")
        wait_for_item(page, stop["description"])
        assert count_notifications(page, stop["description"]) == expected_count
        page.goto(url)
        page.wait_for_selector("[data-followed]")

    page.evaluate("sessionStorage.clear()")
    page.keyboard.press("Space")
    page.wait_for_function("lastScreen.clock.rate > 0")
    page.locator("[name=lap]").fill(str(stop["lap"] + 2))
    wait_for_item(page, stop["description"])
    assert count_notifications(page, stop["description"]) == 0


def test_a_refusal_is_stated_and_the_page_shows_the_message(page, base_url, stop):
    url = f"{base_url}?race=demo&speed=1x&time={stop['time'] - 4:.0f}"
    follow_driver(page, url, stop["driver"], "denied")
    assert "not allowed" in page.inner_text(".toast")
    page.keyboard.press("Space")
    wait_for_text(page, ".toast", re.escape(stop["description"]))
    assert page.evaluate("bodies") == []


def test_a_hidden_live_page_notifies_after_its_delay(page, base_url, feed, race, stop):
    def play_until(time):
        feed.pause_at_seconds = time - race.start + LEAD_IN_SECONDS

    play_until(stop["time"] - 30)
    follow_driver(page, f"{base_url}?page=live", stop["driver"])
    page.wait_for_function(f"Number(document.querySelector('#lap').textContent) >= {stop['lap']}")
    page.fill("#delay", "4")
    page.keyboard.press("Enter")
    page.wait_for_function("lastScreen.data.notifications?.delay === 4")
    page.evaluate(HIDE_SCRIPT)
    text = f"Lap {stop['lap']}: {stop['driver']} makes pit stop 1"
    play_until(stop["time"] + 30)
    page.wait_for_timeout(3000)
    assert count_notifications(page, text) == 0
    wait_for_item(page, text)
    assert count_notifications(page, text) == 1
