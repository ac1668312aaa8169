"""Dashboard response times, measured inside Chromium against a real server."""

import json
import math
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from lapcast import catalog
from lapcast.common.errors import LapcastError
from lapcast.library import Library
from lapcast.live.rehearsal.script import LEAD_IN_SECONDS
from lapcast.live.rehearsal.server import Rehearsal
from lapcast.race.race import DEMO, Race, RaceKey
from lapcast_dashboard.benchmarks.timing import Timing, print_note, select_short_and_long_races
from lapcast_dashboard.panels.tabs import TABS as TAB_TITLES

if TYPE_CHECKING:
    from playwright.sync_api import Browser, BrowserContext, Page

OFFLINE_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]
BROWSER_TAB_COUNT = 20
STEP_COUNT = 9
READY_SELECTORS = {  # by tab: the selector that matches once it is rendered
    "points": ".js-plotly-plot",
    "stints": ".ring",
    "battles": "#battles",
    "whatif": "#outcomes",
    "pace": ".js-plotly-plot",
    "standings": "#standings, .offer",
}
IDLE_SECONDS = 3.0
IDLE_POLL_SECONDS = 0.4
MAX_IDLE_CPU_FRACTION = 0.1  # of a core, for the server and the browser together
MAX_SETTLE_SECONDS = 10.0
CHART_DELAY_SECONDS = 1.0  # after a live message, as in `screen.js`
REAL_TIME_RATES = (1, 60)
REAL_TIME_SAMPLE_SECONDS = 12.0
LIVE_SAMPLE_SECONDS = 30.0
HALF_RACE_SECONDS = 2700.0
TIMEOUT_MILLISECONDS = 60_000
# Runs `statement`, and returns the seconds until the frame after `condition` first holds.
TIME_STATEMENT_SCRIPT = """async ([statement, condition, timeoutMs]) => {
  const waitForFrame = () =>
    new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const startTime = performance.now();
  eval(statement);
  do {
    if (performance.now() - startTime > timeoutMs) throw Error(`Timed out on ${condition}`);
    await waitForFrame();
  } while (!eval(condition));
  return (performance.now() - startTime) / 1000;
}"""
CHARTED_LAP_SCRIPT = "(document.querySelector('.js-plotly-plot')?.data[0].y.length - 1)"
# `#lap` shows the lap in progress, which is one more than the completed lap.
RECORD_LAPS_SCRIPT = """window.renderTimes = {[document.querySelector('#lap').textContent - 1]: 1};
new MutationObserver(() => {
  renderTimes[document.querySelector('#lap').textContent - 1] ??= Date.now() / 1000;
}).observe(document.querySelector('#lap'), {subtree: true, characterData: true});"""
RECORD_TOWER_SCRIPT = """new MutationObserver((_, observer) => {
  if (!document.querySelector('.tower')) return;
  observer.disconnect();
  requestAnimationFrame(() => setTimeout(() => { window.paintTime = Date.now() / 1000; }));
}).observe(document, {subtree: true, childList: true});"""
# Returns the number of frames within `durationMs` in which a car on the map has moved.
COUNT_MAP_FRAMES_SCRIPT = """async (durationMs) => {
  const readPositions = () =>
    [...document.querySelectorAll('#track-map .dots *')].map((dot) => dot.cx.baseVal.value).join();
  let frameCount = 0;
  for (const endTime = performance.now() + durationMs; performance.now() < endTime;) {
    const positions = readPositions();
    await new Promise(requestAnimationFrame);
    frameCount += readPositions() !== positions;
  }
  return frameCount;
}"""
# The Weekend page requests results, which is not part of what is timed or tested.
OFFLINE_ENVIRONMENT = dict.fromkeys(
    ("LAPCAST_ARCHIVE_URL", "LAPCAST_JOLPICA_URL"), "http://127.0.0.1:9"
)
# A headless browser reports every tab as visible.
HIDE_TAB_SCRIPT = "Object.defineProperty(document, 'hidden', {value: true})"


def find_chromium() -> str | None:
    """Return the path of an installed Chromium or Chrome, or None."""
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def launch_chromium() -> Iterator["Browser"]:
    """Yield a headless Chromium with background networking disabled."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=OFFLINE_ARGUMENTS)


def create_browser_context(browser: "Browser") -> "BrowserContext":
    """Create a dark 1440 × 900 browser context."""
    context = browser.new_context(viewport={"width": 1440, "height": 900}, color_scheme="dark")
    context.set_default_timeout(TIMEOUT_MILLISECONDS)
    return context


@contextmanager
def serve_dashboard(home: Path, *command: str) -> Iterator[tuple[str, "subprocess.Popen[str]"]]:
    """Yield the URL and process of a dashboard on the library at `home`, then send it SIGINT."""
    with subprocess.Popen(
        [sys.executable, "-m", "lapcast_dashboard", "--port", "0", "--no-browser", *command],
        env=OFFLINE_ENVIRONMENT | os.environ | {"LAPCAST_HOME": str(home)},
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            match = re.search(r"http://\S+", server.stdout.readline() if server.stdout else "")
            if not match:
                raise LapcastError("The dashboard did not start. Run `lapcast` to see why.")
            yield match[0], server
        finally:
            server.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                server.wait(20)
            server.kill()


def iter_timings(library: Library, data_directory: Path | None) -> Iterator[Timing]:
    """Time start-up, replay and live updates, if Chromium and Playwright are installed.

    A measurement that fails or times out is noted, and the others still run.
    """
    if not (find_chromium() and find_spec("playwright")):
        print_note("The page is not timed: that needs Chromium and lapcast[test].")
        return
    from playwright.sync_api import Error as BrowserError

    keys = [key for key in library.list_races() if not key.sprint][-2:] or [DEMO]
    recording = data_directory and data_directory / "feeds" / "2026-australia-race"
    race = catalog.load_by_key(keys[0], library)
    measurements: dict[str, Callable[[BrowserContext], Iterator[Timing]]] = {
        "start-up": lambda _: _measure_startup(browser, library),
        "lap step": lambda context: _measure_lap_steps(context.new_page(), library),
        "replay": lambda context: _measure_replay(context.new_page(), library, keys[0], keys[-1]),
        "real-time": lambda context: _measure_real_time(context.new_page(), library, keys[-1]),
        "live message": lambda context: _measure_live_updates(context, race),
        "live CPU": lambda context: _measure_live_cpu(context.new_page(), recording or race),
    }
    with launch_chromium() as browser:
        for name, measure in measurements.items():
            try:
                with create_browser_context(browser) as context:
                    yield from measure(context)
            except (BrowserError, LapcastError) as error:
                print_note(f"The {name} timings are incomplete. {str(error).splitlines()[0]}")


def measure_statement(page: "Page", statement: str, condition: str) -> float:
    """Run the JavaScript `statement`, and return the seconds until `condition` is painted."""
    return float(page.evaluate(TIME_STATEMENT_SCRIPT, [statement, condition, TIMEOUT_MILLISECONDS]))


def _measure_click(page: "Page", selector: str, condition: str) -> float:
    return measure_statement(
        page, f"document.querySelector({json.dumps(selector)}).click()", condition
    )


def _measure_comparison(page: "Page", since: int) -> float:
    statement = f"""const menu = document.querySelector('[name=since]');
        menu.value = {since};
        menu.dispatchEvent(new Event('change', {{bubbles: true}}));"""
    condition = f"new URLSearchParams(location.search).get('since') == '{since}'"
    return measure_statement(page, statement, condition)


def _get_cpu_seconds() -> float:
    """Return the CPU time of the server and the browser."""
    total_seconds = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total_seconds += sum(process.cpu_times()[:2])
    return total_seconds


def _wait_until_idle() -> None:
    """Wait for the server and the browser to finish their background work."""
    deadline = time.monotonic() + MAX_SETTLE_SECONDS
    while time.monotonic() < deadline:
        initial_cpu_seconds = _get_cpu_seconds()
        time.sleep(IDLE_POLL_SECONDS)
        if _get_cpu_seconds() - initial_cpu_seconds < MAX_IDLE_CPU_FRACTION * IDLE_POLL_SECONDS:
            return


def _measure_startup(browser: "Browser", library: Library) -> Iterator[Timing]:
    """Time from starting `lapcast`, with the browser already open, as the median of three."""
    tower_seconds, chart_seconds = [], []
    for _ in range(3):
        with create_browser_context(browser) as context:
            page = context.new_page()
            page.add_init_script(RECORD_TOWER_SCRIPT)
            start_time = time.time()
            with serve_dashboard(library.home) as (url, _):
                page.goto(url, wait_until="commit")
                page.wait_for_selector(".js-plotly-plot")
                chart_seconds.append(time.time() - start_time)
                tower_seconds.append(page.evaluate("paintTime") - start_time)
    name = str([DEMO, *library.list_races()][-1])
    yield Timing("first forecast after starting", name, statistics.median(tower_seconds))
    yield Timing("first chart after starting", name, statistics.median(chart_seconds))


def _measure_lap_steps(page: "Page", library: Library) -> Iterator[Timing]:
    """Time each step until the whole tab shows the new lap."""
    with serve_dashboard(library.home) as (url, _):
        for key in select_short_and_long_races(library):
            laps = catalog.load_by_key(key, library).get_lap_timestamps().index
            last_lap = min(int(laps[-1]) - 1, 40)
            for tab, ready_selector in READY_SELECTORS.items():
                page.goto(f"{url}?race={key}&lap={last_lap - STEP_COUNT}&chart={tab}")
                page.wait_for_selector(ready_selector)
                _wait_until_idle()
                step_seconds = []
                for lap in range(last_lap - STEP_COUNT + 1, last_lap + 1):
                    condition = f"document.querySelector('#lap').textContent == {lap}"
                    step_seconds.append(_measure_click(page, "[data-key=ArrowRight]", condition))
                    page.wait_for_timeout(100)
                action = f"step a lap, on {TAB_TITLES[tab].title}"
                yield Timing(action, str(key), statistics.median(step_seconds))


def _measure_replay(
    page: "Page", library: Library, key: RaceKey, other_key: RaceKey
) -> Iterator[Timing]:
    measure_click = partial(_measure_click, page)

    def measure_action(action: str, ready_selector: str) -> float:
        return measure_click(
            f"[data-action*='{action}']", f"document.querySelector('{ready_selector}')"
        )

    name = str(key)
    with serve_dashboard(library.home) as (url, server):
        page.goto(f"{url}?race={key}&lap=21")
        page.wait_for_selector(".js-plotly-plot")
        page.select_option("[name=speed]", "4")
        measure_click("[data-key=' ']", f"{CHARTED_LAP_SCRIPT} >= 22")
        playback_seconds = measure_click("#lap", f"{CHARTED_LAP_SCRIPT} >= 38")
        yield Timing("a lap of playback at 4 a second", name, playback_seconds / 16)
        measure_click("[data-key=' ']", "document.querySelector('[aria-label=Play]')")
        comparison_seconds = [_measure_comparison(page, since) for since in (0, 25, 12, 30, 3)]
        yield Timing("explain any two laps, the slowest of five", name, max(comparison_seconds))
        yield Timing("open the Calls tab", name, measure_action('"calls"', "#calls"))
        yield Timing("first what-if", name, measure_action("whatif", "#outcomes"))
        for action, label, event_count in (
            ("safety car", "a safety car what-if", 1),
            ("penalty", "add a penalty to that what-if", 2),
        ):
            page.wait_for_timeout(1000)  # the next lap is rendered ahead in the meantime
            yield Timing(label, name, measure_action(action, f".chip:nth-child({event_count})"))
        measure_action('"points"', ".js-plotly-plot")
        _wait_until_idle()
        initial_cpu_seconds = _get_cpu_seconds()
        page.wait_for_timeout(1000 * IDLE_SECONDS)
        yield Timing(
            "CPU in an idle second",
            "server and browser",
            (_get_cpu_seconds() - initial_cpu_seconds) / IDLE_SECONDS,
        )
        yield Timing("open the Races page", "", measure_action('"races"', ".races"))
        if other_key != key:
            yield Timing(
                "switch race", str(other_key), measure_action(f'"{other_key}"', ".js-plotly-plot")
            )
        yield Timing(
            "open the Weekend page", str(other_key), measure_action('"weekend"', "#preview")
        )
        yield Timing("open the Ratings page", "", measure_action('"ratings"', "#shares .main-svg"))
        seconds = measure_action('"model"', ".model .main-svg, #error")
        resident_mb = psutil.Process(server.pid).memory_info().rss / 1e6
        yield Timing(
            "open the Model page", "memory: the server, after all this", seconds, resident_mb
        )


def _measure_real_time(page: "Page", library: Library, key: RaceKey) -> Iterator[Timing]:
    """Measure the map's frame time and the server's CPU use, while `key` plays in real time."""
    with serve_dashboard(library.home) as (url, server):
        process = psutil.Process(server.pid)
        for rate in REAL_TIME_RATES:
            page.goto(f"{url}?race={key}&lap=10&chart=track&speed={rate}x")
            page.wait_for_selector("#track-map .dots *")
            _wait_until_idle()
            _measure_click(page, "[data-key=' ']", "document.querySelector('[aria-label=Pause]')")
            process.cpu_percent()
            frame_count = page.evaluate(COUNT_MAP_FRAMES_SCRIPT, 1000 * REAL_TIME_SAMPLE_SECONDS)
            cpu_fraction = process.cpu_percent() / 100
            if not frame_count:
                raise LapcastError(f"No car moved on the map of {key}.")
            frame_rate = frame_count / REAL_TIME_SAMPLE_SECONDS
            outline = "a ring" if page.query_selector("#track-status") else "the circuit"
            input_label = f"{key} at {rate}x, on {outline}"
            yield Timing(
                "a frame of real-time replay",
                f"{input_label}: {frame_rate:.0f} a second",
                1 / frame_rate,
            )
            yield Timing("the server's CPU in a second of that", input_label, cpu_fraction)


def _measure_live_updates(context: "BrowserContext", race: Race) -> Iterator[Timing]:
    """Time from the feed's release of the leader's lap to the slowest visible tab's tower."""
    pages = list["Page"]()
    crossings = enumerate(
        race.get_lap_timestamps().to_numpy()[3:] - race.start + LEAD_IN_SECONDS, 4
    )
    with tempfile.TemporaryDirectory() as home, Rehearsal(race, math.inf) as feed:
        feed.pause_at_seconds = LEAD_IN_SECONDS + 1
        with serve_dashboard(Path(home), "live", "--url", feed.url) as (url, _):
            for tab_count, visible_count in (
                (1, 1),
                (BROWSER_TAB_COUNT, BROWSER_TAB_COUNT),
                (BROWSER_TAB_COUNT, 1),
            ):
                while len(pages) < tab_count:
                    pages.append(page := context.new_page())
                    page.goto(url)
                    page.wait_for_selector(".js-plotly-plot")
                    page.evaluate(RECORD_LAPS_SCRIPT)
                for page in pages[visible_count:]:
                    page.evaluate(HIDE_TAB_SCRIPT)
                latencies, visible_pages = [], pages[:visible_count]
                for lap, crossing in islice(crossings, 3):
                    feed.pause_at_seconds = crossing - 0.01
                    _wait_for_render(visible_pages, lap - 1)
                    time.sleep(CHART_DELAY_SECONDS)
                    _wait_until_idle()
                    feed.pause_at_seconds, send_time = crossing + 0.01, time.time()
                    time.sleep(1)  # polling the tabs would slow them
                    latencies.append(_wait_for_render(visible_pages, lap) - send_time)
                input_label = f"{tab_count} open, {visible_count} visible"
                yield Timing("live message to screen", input_label, statistics.median(latencies))


def _measure_live_cpu(page: "Page", race: Race | Path) -> Iterator[Timing]:
    """Measure the server's CPU use while a race arrives in real time, from half distance."""
    with tempfile.TemporaryDirectory() as home, Rehearsal(race, math.inf) as feed:
        feed.pause_at_seconds = HALF_RACE_SECONDS
        with serve_dashboard(Path(home), "live", "--url", feed.url) as (url, server):
            page.goto(url)
            page.wait_for_function(f"{CHARTED_LAP_SCRIPT} > 10")
            _wait_until_idle()
            feed.speed, feed.pause_at_seconds = 1, math.inf
            process = psutil.Process(server.pid)
            process.cpu_percent()
            page.wait_for_timeout(1000 * LIVE_SAMPLE_SECONDS)
            cpu_fraction = process.cpu_percent() / 100
    yield Timing("the server's CPU in a live second", f"{feed.script.name}, 1 tab", cpu_fraction)


def _wait_for_render(pages: list["Page"], lap: int) -> float:
    """Wait until every page has rendered `lap`, and return the latest render time."""
    handles = [page.wait_for_function(f"renderTimes[{lap}]", polling=100) for page in pages]
    return float(max(handle.json_value() for handle in handles))
