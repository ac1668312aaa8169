"""The Track tab: its download, the data that it sends, and its animation in Chromium."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from lapcast.library import Library
from lapcast.library.reference_laps import get_reference_lap_path
from lapcast.live.rehearsal.server import Rehearsal
from lapcast.race.race import RaceKey
from lapcast.simulation.demo import build_demo_race
from lapcast.sources.fetch import fetch_race
from lapcast_dashboard.benchmarks.page import (
    serve_dashboard,
)
from tests.race.invented import build_race_with_stop, get_stop_times
from tests.track.invented import EVENT_NAME, RACE_KEY, build_session_files

LIST_LABEL_BOXES_SCRIPT = """() => [...document.querySelectorAll('#track-map .labels span')]
  .map((label) => label.getBoundingClientRect().toJSON())"""
# Returns a car's clockwise angle on the ring in each of `frameCount` frames.
RECORD_ANGLES_SCRIPT = """async (frameCount) => {
  const map = document.getElementById('track-map'), angles = [];
  const dot = map.querySelector('.dots [data-driver=AAA]');
  while (angles.length < frameCount) {
    await new Promise(requestAnimationFrame);
    const [x, y] = [dot.cx, dot.cy].map((length) => length.baseVal.value);
    angles.push(Math.atan2(y - map.clientHeight / 2, x - map.clientWidth / 2));
  }
  return angles;
}"""


@pytest.fixture
def open_track_tab(open_tab, shared_state, internet):
    shared_state.library.save_race(build_race_with_stop())
    return lambda **query: open_tab(**{"race": str(RACE_KEY), "lap": 3, "chart": "track"} | query)


def publish_qualifying(internet):
    internet.files[RACE_KEY.year, EVENT_NAME, "Qualifying"] = build_session_files()


def wait_for_download(tab):
    while "Downloading the circuit" in tab.text:
        tab.send_action(do="tick")
    return tab


def is_ring(tab):
    return np.ptp(np.hypot(*np.transpose(tab.screen.data["track_map"]["outline"]))) < 1


def test_opening_the_tab_downloads_a_missing_lap(open_track_tab, internet):
    publish_qualifying(internet)
    tab = open_track_tab(chart="points")
    assert not internet.request_log
    assert not is_ring(wait_for_download(tab.send_action(chart="track")))
    internet.request_log.clear()
    assert not is_ring(open_track_tab(lap=9))
    assert not internet.request_log
    get_reference_lap_path(Library(), RACE_KEY).unlink()
    assert not is_ring(wait_for_download(open_track_tab()))


def test_a_failure_is_named_and_is_retried_only_on_request(open_track_tab, internet):
    publish_qualifying(internet)
    internet.faults["TracingInsights"] = None
    tab = open_track_tab().wait_for_text("The open archive cannot be reached.")
    internet.faults.clear()
    assert is_ring(tab.send_action(lap=4))
    assert "Try again" in tab.text
    assert not is_ring(wait_for_download(tab.send_action(do="track_map")))


def test_a_damaged_file_is_named(open_track_tab, shared_state):
    path = get_reference_lap_path(shared_state.library, RACE_KEY)
    path.parent.mkdir()
    path.write_bytes(b"PK")
    tab = open_track_tab()
    assert f"{path} is damaged" in tab.text
    assert is_ring(tab)


def test_a_races_download_includes_its_lap(open_services):
    fetch_race(RaceKey(2025, 1), Library())
    assert get_reference_lap_path(Library(), RaceKey(2025, 1)).exists()


def test_the_demo_and_an_early_season_need_no_request(open_track_tab, shared_state, internet):
    shared_state.library.save_race(replace(build_race_with_stop(), key=RaceKey(2015, 14)))
    assert not is_ring(open_track_tab(race="demo"))
    assert "drawn as a ring" in open_track_tab(race="2015-14").text
    assert not internet.request_log


def test_a_car_leaves_the_map_only_once_it_is_out(open_tab):
    race = build_demo_race()
    last_laps = race.laps.groupby("driver")["lap"].max()
    driver, lap = last_laps.idxmin(), int(last_laps.min())
    for shown_lap, is_out in ((lap - 1, False), (lap + 2, True)):
        tab = open_tab(race="demo", lap=shown_lap, chart="track")
        drivers = [car["driver"] for car in tab.screen.data["track_map"]["cars"]]
        assert (driver not in drivers, f"Out {driver}" in tab.text) == (is_out, is_out)


@pytest.mark.parametrize("lap", [2, 10])
def test_the_rejoin_point_is_at_the_position_in_the_caption(open_track_tab, lap):
    tab = open_track_tab(lap=lap, driver="AAA")
    data = tab.screen.data["track_map"]
    selected, *rivals = (
        np.interp(data["time"], car["times"], car["progress"]) for car in data["cars"]
    )
    position = 1 + sum(progress > selected - data["rejoin_lag"] for progress in rivals)
    assert position > 1
    assert f"If AAA stops now: P{position}" in tab.text


@pytest.fixture(scope="module")
def feed():
    with Rehearsal(build_race_with_stop(), math.inf) as feed:
        feed.pause_at_seconds = 300
        yield feed


@pytest.fixture(scope="module")
def base_url(tmp_path_factory, feed):
    library = Library(tmp_path_factory.mktemp("library"))
    library.save_race(build_race_with_stop())
    with serve_dashboard(library.home, "live", "--url", feed.url) as (url, _):
        yield url


@pytest.mark.xdist_group("track")
@pytest.mark.parametrize("lap", [0, 1])
def test_labels_do_not_overlap_in_a_train_on_a_phone(page, base_url, lap):
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(f"{base_url}?race=demo&lap={lap}&chart=track")
    page.wait_for_selector("#track-map .labels span")
    boxes = page.evaluate(LIST_LABEL_BOXES_SCRIPT)
    assert len(boxes) == 20
    assert all(0 <= box["left"] < box["right"] <= 390 for box in boxes)
    for first, second in combinations(boxes, 2):
        distances = [abs(first[axis] - second[axis]) for axis in "xy"]
        assert distances[0] >= first["width"] or distances[1] >= first["height"]


@pytest.mark.xdist_group("track")
def test_a_click_chooses_the_car_in_the_pits(page, base_url):
    entry_time = get_stop_times(build_race_with_stop())[0]
    page.goto(f"{base_url}?race={RACE_KEY}&time={entry_time + 15}&chart=track")
    page.wait_for_selector("#track-status [role=alert]")
    assert page.locator("#track-pits button").all_inner_texts() == ["BBB"]
    box = page.locator("#track-map .labels .in-pit").bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.wait_for_url("**driver=BBB**")


@pytest.mark.xdist_group("track")
@pytest.mark.parametrize("is_live", [False, True])
def test_a_car_moves_between_screens_and_never_backward(page, base_url, feed, is_live):
    query = "page=live" if is_live else f"race={RACE_KEY}&time=1200&speed=10x"
    page.goto(f"{base_url}?{query}&chart=track")
    page.wait_for_selector("#track-status [role=alert]")
    if is_live:  # slower than the page's clock, so that each update is behind the animation
        feed.speed, feed.pause_at_seconds = 0.7, math.inf
    else:
        page.keyboard.press("Space")
        page.wait_for_selector("[aria-label=Pause]")
    steps = np.diff(np.unwrap(page.evaluate(RECORD_ANGLES_SCRIPT, 300)))
    assert steps.min() >= -1e-6
    assert (steps > 0).mean() > 0.5
