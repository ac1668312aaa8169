"""The track map's frame interval, and the server's CPU time, during a real-time replay."""

import statistics
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import psutil

from lapcast import catalog
from lapcast.library import Library
from lapcast.mock_services.server import MockServices, serve_mock_services
from lapcast.race.race import DEMO
from lapcast_dashboard.benchmarks.page import (
    create_browser_context,
    find_chromium,
    launch_chromium,
    serve_dashboard,
)
from lapcast_dashboard.benchmarks.timing import Timing, print_note

RATES = (1, 10, 60)  # multiples of real time
SETTLE_SECONDS = 3.0
SAMPLE_SECONDS = 20.0
START_OFFSET_SECONDS = 10.0  # after lights out, when the labels are most crowded
RECORD_FRAMES_SCRIPT = """async (seconds) => {
  const intervals = [], start = await new Promise(requestAnimationFrame);
  for (let previous = start; previous < start + 1000 * seconds;) {
    const time = await new Promise(requestAnimationFrame);
    intervals.push((time - previous) / 1000);
    previous = time;
  }
  return intervals;
}"""


def iter_timings(library: Library, data_directory: Path | None) -> Iterator[Timing]:
    """Play the latest Grand Prix at each of `RATES`, if Chromium and Playwright are installed."""
    if not (find_chromium() and find_spec("playwright")):
        print_note("The track map is not timed: that needs Chromium and lapcast[test].")
        return
    key = [DEMO, *(key for key in library.list_races() if not key.sprint)][-1]
    start_time = catalog.load_by_key(key, library).start + START_OFFSET_SECONDS
    with (
        serve_mock_services(MockServices(None)),  # it has no lap to store in the user's library
        serve_dashboard(library.home) as (url, server),
        launch_chromium() as browser,
    ):
        page, process = create_browser_context(browser).new_page(), psutil.Process(server.pid)
        for rate in RATES:
            page.goto(f"{url}?race={key}&time={start_time}&speed={rate}x&chart=track")
            page.wait_for_selector("#track-map .labels span")
            page.wait_for_timeout(1000 * SETTLE_SECONDS)
            page.keyboard.press("Space")
            page.wait_for_selector("[aria-label=Pause]")
            cpu_seconds = -sum(process.cpu_times()[:2])
            intervals = page.evaluate(RECORD_FRAMES_SCRIPT, SAMPLE_SECONDS)
            cpu_seconds += sum(process.cpu_times()[:2])
            name = f"{key} at {rate}x"
            yield Timing("a frame of the track map", name, statistics.mean(intervals))
            yield Timing("server CPU a second, with the map", name, cpu_seconds / sum(intervals))
