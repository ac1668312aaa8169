"""End-to-end tests of the pages and of access control, with a real server and Chromium."""

import io
import math
import re
import signal
import socket
from contextlib import ExitStack
from urllib.parse import urlsplit

import pandas as pd
import pytest
import requests
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from lapcast.library import Library
from lapcast.live.rehearsal.script import LEAD_IN_SECONDS
from lapcast.live.rehearsal.server import Rehearsal
from lapcast_dashboard.benchmarks.page import (
    CHARTED_LAP_SCRIPT,
    create_browser_context,
    serve_dashboard,
)
from lapcast_dashboard.cli.main import main

pytestmark = pytest.mark.xdist_group("browser")  # the tests share one server
PLOT_SCRIPT = "document.querySelector('.js-plotly-plot')"
LIST_OVERFLOWS_SCRIPT = """() => [...document.querySelectorAll('html, section, .scroll')]
  .filter((element) => element.scrollWidth > element.clientWidth + 1)
  .map((element) => element.className)"""


@pytest.fixture(scope="module")
def feed(load_real_race):
    with Rehearsal(load_real_race("2025-12"), math.inf) as feed:
        feed.pause_at_seconds = 0
        yield feed


@pytest.fixture(scope="module")
def base_url(load_real_race, history, feed, tmp_path_factory):
    library = Library(tmp_path_factory.mktemp("library"))
    library.add_history(history)
    for name in ("2019-7", "2025-1", "2025-12"):
        library.save_race(load_real_race(name))
    with serve_dashboard(library.home, "live", "--url", feed.url) as (url, _):
        yield url


@pytest.fixture
def page(browser, base_url):
    """A browser page that fails on a script error, or on a request to another server."""
    errors, allowed_prefixes = [], (base_url, "blob:", "data:")
    with create_browser_context(browser) as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("request", lambda r: r.url.startswith(allowed_prefixes) or errors.append(r.url))
        yield page
    assert not errors


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def wait_for_text(page, selector, text):
    page.locator(selector).filter(has_text=re.compile(text)).first.wait_for()


def test_replay_selects_a_race_plays_it_and_opens_an_explanation(page, base_url):
    page.goto(f"{base_url}?page=races")
    page.click("#race-2025-1")
    wait_for_text(page, "h1", "Australian Grand Prix")
    page.wait_for_selector(".js-plotly-plot")
    page.evaluate(f"window.first = {PLOT_SCRIPT}, 0")
    box = page.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 200, steps=3)
    page.mouse.up()
    page.wait_for_function("first.layout.xaxis.range[1] < 40")

    page.select_option("[name=speed]", "4")
    page.keyboard.press("Space")
    page.wait_for_function(f"{CHARTED_LAP_SCRIPT} >= 3")
    page.keyboard.press("Space")
    page.wait_for_selector("[aria-label=Play]")
    lap = int(page.inner_text("#lap"))
    page.keyboard.press("ArrowRight")
    page.wait_for_function(f"{CHARTED_LAP_SCRIPT} == {lap + 1}")
    assert page.evaluate(f"first === {PLOT_SCRIPT} && first.layout.xaxis.range[1] < 40")

    page.click("#car-PIA")
    wait_for_text(page, ".driver h2", "Oscar Piastri")
    click_button(page, "Why this figure")
    page.click("#why-level summary:has-text('Car and form')")
    assert re.search(r"before the race\s+−0\.\d+ %", page.inner_text("details[open]"))
    assert f"race=2025-1&lap={lap + 1}&driver=PIA" in page.url
    last = page.locator(".tower tbody tr").last.bounding_box()
    assert last["y"] + last["height"] <= 900
    page.go_back()
    wait_for_text(page, "h1", "Pick a race")


def test_charts_and_report_download_as_files(page, base_url):
    def download_file(card, selector):
        page.hover(card)
        with page.expect_download() as download:
            page.click(selector)
        return download.value.path().read_bytes()

    page.goto(f"{base_url}?race=2019-canada&lap=60&chart=win")
    page.wait_for_selector(".js-plotly-plot")
    svg = download_file(".chart", ".chart [data-format=svg]").decode()
    assert "Chance of winning" in svg
    assert "Canadian Grand Prix · 2019 · lap 60" in svg
    for card in (".chart", ".driver"):
        png = download_file(card, f"{card} [data-format=png]")
        assert png.startswith(b"\x89PNG")
        assert len(png) > 20_000
    report = download_file(".toolbar", "text=Report").decode()
    assert "60 laps so far" in report
    assert "Official result" not in report


def test_turning_point_and_chart_clicks_select_the_explanation(page, base_url):
    page.goto(f"{base_url}?race=2019-canada&lap=60&driver=LEC")
    page.locator(".turning-point", has_text="VET gets a 5 s penalty").click()
    wait_for_text(page, ".sentence", r"(Up|Down) \d.*5 s penalty")
    page.click("summary:has-text('Penalties')")
    assert "VET gets a 5 s penalty" in page.inner_text("details[open]")

    page.wait_for_function(f"{CHARTED_LAP_SCRIPT} == 60")
    x, y = page.evaluate(f"""() => {{
      const plot = {PLOT_SCRIPT}, {{xaxis, yaxis}} = plot._fullLayout;
      const box = plot.getBoundingClientRect();
      const line = plot.data.find((trace) => trace.meta?.driver === 'VET');
      return [box.x + xaxis._offset + xaxis.l2p(45), box.y + yaxis._offset + yaxis.l2p(line.y[45])];
    }}""")
    page.mouse.move(x, y)
    wait_for_text(page, ".hovertext", "Lap 45")
    page.mouse.click(x, y)
    page.wait_for_url(re.compile("since=45"))
    assert page.input_value("[name=since]") == "45"
    assert page.locator("details[open]").count() == 1

    click_button(page, "Head to head")
    page.select_option("[name=rival]", "LEC")
    page.wait_for_url(re.compile("rival=LEC"))
    wait_for_text(page, ".duel .sentence", r"VET [5-9]\d%")
    page.set_viewport_size({"width": 390, "height": 844})
    page.wait_for_function(f"{PLOT_SCRIPT}._fullLayout.width < 390")
    assert page.evaluate(LIST_OVERFLOWS_SCRIPT) == []


def test_double_click_only_resets_zoom_and_select_keeps_focus(page, base_url):
    page.goto(f"{base_url}?race=2025-1&lap=40&driver=PIA")
    page.wait_for_selector(".js-plotly-plot")
    assert page.title() == "Lap 40 · 2025 Australian Grand Prix · Lapcast"
    box = page.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 70)
    page.wait_for_selector(".hovertext")
    page.mouse.dblclick(box["x"] + 100, box["y"] + 70)
    page.wait_for_timeout(800)
    assert page.url.endswith("lap=40&driver=PIA")
    page.focus("[name=since]")
    for lap in (38, 37):
        page.keyboard.press("ArrowUp")
        page.wait_for_url(re.compile(f"driver=PIA&since={lap}"))


def test_phone_viewport_keeps_controls_visible_and_opens_the_driver_card(page, base_url):
    def is_in_viewport(selector):
        box = page.locator(selector).bounding_box()
        return box["y"] >= 0 and box["y"] + box["height"] <= 844

    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(f"{base_url}?page=races")
    page.click("#race-2025-12")
    wait_for_text(page, "h1", "British")
    page.wait_for_function("document.querySelector('h1').getBoundingClientRect().y > 0")
    page.locator("[name=lap]").fill("20")
    page.click("#car-HUL")
    wait_for_text(page, ".driver h2", "Hülkenberg")
    assert is_in_viewport(".driver")
    page.click(".close")
    for tab in ("Standings", "Strategy", "Battles", "Timing", "Pace"):
        click_button(page, tab)
        wait_for_text(page, ".chart [aria-pressed=true]", tab)
        assert is_in_viewport("[aria-label=Play]")
        assert page.evaluate(LIST_OVERFLOWS_SCRIPT) == []
    click_button(page, "Races")
    page.wait_for_url(re.compile("page=races"))
    page.reload()
    click_button(page, "Replay")
    page.wait_for_url(re.compile("race=2025-12&lap=20"))


def test_ratings_support_keyboard_selection(page, base_url):
    page.goto(f"{base_url}?page=ratings")
    page.locator("#search").press_sequentially("ayrton s")
    page.wait_for_function("document.querySelectorAll('#ranking tbody tr').length == 1")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile("career=senna"))


def test_live_page_recovers_from_a_dropped_connection(page, base_url, feed, load_real_race):
    def play_to_lap(lap):
        race = load_real_race("2025-12")
        feed.pause_at_seconds = race.get_lap_timestamp(lap) - race.start + LEAD_IN_SECONDS - 1

    page.goto(base_url)
    wait_for_text(page, "#state", "Waiting for the start")
    play_to_lap(3)
    wait_for_text(page, "#lap", "^4$")
    subscription_count = (
        feed.subscription_count
    )  # more than one if the held feed was silent for long
    feed.refusal_status = 503
    feed.drop_connections()
    wait_for_text(page, "#state", "Reconnecting")
    assert page.locator(".tower tbody tr").count() == 20
    play_to_lap(5)
    feed.refusal_status = None
    wait_for_text(page, "#state", "^Live$")
    play_to_lap(8)
    page.wait_for_function(f"{CHARTED_LAP_SCRIPT} == 8")
    wait_for_text(page, ".clock", r"Data \d+ s old")
    assert feed.subscription_count == subscription_count + 1
    assert requests.get(f"{base_url}forecast.json").json()["lap"] == 8
    assert requests.get(f"{base_url}forecast.json?delay=300").json()["forecast"] == []

    page.fill("#delay", "300")
    page.keyboard.press("Enter")
    wait_for_text(page, "#standby", "The feed reaches you in")
    page.goto(base_url)
    wait_for_text(page, "#standby", "The feed reaches you in")
    for typed in ("99999", ""):
        page.fill("#delay", typed)
        page.keyboard.press("Enter")
        page.wait_for_function("document.querySelector('#delay').value === '300'")


def test_page_resumes_after_a_server_restart(browser, tmp_path):
    with create_browser_context(browser) as context:
        page = context.new_page()
        with serve_dashboard(tmp_path) as (url, _):
            page.goto(f"{url}?race=demo&lap=20")
            page.wait_for_selector(".tower")
            page.keyboard.press("ArrowRight")
            wait_for_text(page, "#lap", "^21$")
        with serve_dashboard(tmp_path, "--port", str(urlsplit(url).port)):
            page.click("[aria-label='Forward a lap']")
            wait_for_text(page, "#lap", "^22$")
            page.keyboard.press("ArrowRight")
            wait_for_text(page, "#lap", "^23$")


def test_exports_have_public_columns_and_no_later_lap(base_url):
    body = requests.get(f"{base_url}forecast.json?race=2025-1&lap=9").json()
    assert (body["race"], body["lap"], len(body["forecast"])) == ("2025-1", 9, 20)
    assert sum(car["expected_points"] for car in body["forecast"]) == pytest.approx(101)
    table = pd.read_csv(io.StringIO(requests.get(f"{base_url}forecast.csv?race=2025-1&lap=9").text))
    assert (list(table), table["lap"].max()) == (list(body["forecast"][0]), 9)
    for query, message in (("race=2024-1", "not in your library"), ("lap=x", "Cannot use lap=x")):
        response = requests.get(f"{base_url}forecast.json?{query}")
        assert response.status_code == 400
        assert message in response.json()["error"]


@pytest.mark.parametrize("path", ["", "forecast.json", "art/logo.svg"])
def test_unknown_host_header_returns_403(base_url, path):
    assert requests.get(base_url + path, headers={"Host": "lapcast.example"}).status_code == 403
    assert requests.get(base_url + path, headers={"Host": "localhost:80"}).status_code == 200


@pytest.mark.parametrize("path", ["_stcore/stream", "pulse"])
def test_cross_origin_websocket_is_rejected(base_url, path):
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws{base_url[4:]}{path}", origin="http://lapcast.example", proxy=None)


def test_port_in_use_reports_an_error(capsys):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        assert main(["--no-browser", "--port", str(occupied_socket.getsockname()[1])]) == 1
    assert "Choose another with --port" in capsys.readouterr().err


def test_sigint_exits_with_130_and_no_traceback(tmp_path, capfd):
    with ExitStack() as stack:
        # A shell's background job ignores SIGINT, and the server would inherit that.
        previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGINT, previous_handler)
        url, server = stack.enter_context(serve_dashboard(tmp_path))
        assert url.startswith("http://127.0.0.1:")
        assert "not following a race" in requests.get(f"{url}forecast.json").text
        stack.enter_context(connect(f"ws{url[4:]}pulse", proxy=None))
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == 130
    assert capfd.readouterr().err.strip() == "lapcast: stopped."
