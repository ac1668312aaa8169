"""Downloads into an empty library, from mock services with 100 ms of latency."""

import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from lapcast.library import Library
from lapcast.mock_services import archive_files
from lapcast.mock_services.server import MockServices, serve_mock_services
from lapcast.sources.fetch import fetch_season
from lapcast_dashboard.benchmarks import page
from lapcast_dashboard.benchmarks.timing import Timing, measure_seconds, print_note

LATENCY_SECONDS = 0.1
SEASON = 2025


def iter_timings(library: Library, data_directory: Path | None) -> Iterator[Timing]:
    """Time a season's download, and the page's download button. Needs `data_directory`."""
    if not data_directory:
        print_note("Downloads are not timed: their mocks need --data.")
        return
    services = MockServices(data_directory, LATENCY_SECONDS)
    for session, key in archive_files.list_sessions(data_directory / "tables").items():
        if key.year == SEASON:
            services.get_archive_files(*session)  # excludes file generation from the timing
    with serve_mock_services(services), TemporaryDirectory() as directory:
        empty_library = Library(Path(directory) / "season")
        seconds = measure_seconds(lambda: list(fetch_season(SEASON, empty_library)), repeats=1)
        yield Timing(
            "download a season, with its results",
            f"{len(empty_library.list_races())} races",
            seconds,
        )
        if page.find_chromium() and find_spec("playwright"):
            yield _measure_download_button(Path(directory) / "click")


def _measure_download_button(home: Path) -> Timing:
    with page.launch_chromium() as browser, page.serve_dashboard(home) as (url, _):
        tab = page.create_browser_context(browser).new_page()
        tab.goto(url)
        tab.wait_for_selector(".js-plotly-plot")
        tab.wait_for_timeout(1500)  # a user's time to find the button
        start_time = time.perf_counter()
        tab.click("text=Get a real race")
        tab.wait_for_selector(".toolbar:has-text('Round')")
        return Timing(
            "a click to a real race's first forecast", "", time.perf_counter() - start_time
        )
