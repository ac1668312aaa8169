"""Saved images and end labels, which only a browser lays out."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image

from lapcast.library import Library
from lapcast.race.race import RaceKey
from lapcast.simulation.demo import build_demo_race
from lapcast_dashboard.benchmarks.page import (
    create_browser_context,
    find_chromium,
    launch_chromium,
    serve_dashboard,
)
from tests.conftest import skip_unless

pytestmark = pytest.mark.xdist_group("charts")  # the tests share one server
LABEL_OFFSETS_SCRIPT = """() => [...document.querySelectorAll('.traceendlabels text')]
  .filter((label) => getComputedStyle(label).visibility === 'visible')
  .map((label) => label.getBoundingClientRect().top)"""
MARK_LAST_ROW_SCRIPT = """(selector) => [...document.querySelectorAll(selector)].at(-1)
  .style.borderBottom = '2px solid #f0f'"""


@pytest.fixture(scope="module")
def open_page(tmp_path_factory):
    skip_unless(find_chromium() and find_spec("playwright"), "Chromium on PATH")
    library = Library(tmp_path_factory.mktemp("library"))
    library.save_race(replace(build_demo_race(), key=RaceKey(2030, 1), name="São Paulo Grand Prix"))
    with launch_chromium() as browser, serve_dashboard(library.home) as (url, _):
        page = create_browser_context(browser).new_page()

        def open_query(query, width=1280, height=800):
            page.set_viewport_size({"width": width, "height": height})
            page.goto(f"{url}?race=2030-1&{query}")
            page.wait_for_selector(".tower")
            return page

        yield open_query


@pytest.mark.parametrize(
    ("query", "card", "row"),
    [
        ("lap=12&why=level", ".driver", ".step"),
        ("lap=30&since=2", ".driver", ".step"),
        ("lap=12&why=duel", ".driver", ".step"),
        ("lap=12&chart=places", ".chart", ".heatmap td"),
        ("lap=12&chart=stints", ".chart", ".stints > div"),
    ],
)
def test_saved_image_has_its_last_row_and_a_readable_name(open_page, query, card, row):
    page = open_page(query)
    page.wait_for_timeout(500)  # the second screen would remove the mark
    page.evaluate(MARK_LAST_ROW_SCRIPT, f"{card} {row}")
    with page.expect_download() as download:
        page.dispatch_event(f"{card} [data-format=png]", "click")
    pixels = np.asarray(Image.open(download.value.path()).convert("RGB"))
    assert (pixels == (255, 0, 255)).all(axis=2).any()
    assert "-sao-paulo-grand-prix-2030-" in download.value.suggested_filename


@pytest.mark.parametrize(("width", "height"), [(1280, 700), (1280, 800), (390, 844)])
def test_end_labels_do_not_overlap(open_page, width, height):
    page = open_page("lap=3", width, height)
    page.wait_for_selector(".traceendlabels text")
    offsets = page.evaluate(LABEL_OFFSETS_SCRIPT)
    assert len(offsets) >= 10
    assert np.diff(sorted(offsets)).min() > 10.9
