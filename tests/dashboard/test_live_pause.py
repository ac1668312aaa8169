"""The paused Live page, and the replay of a rehearsal."""

import math
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from lapcast.library import Library
from lapcast.live.rehearsal.script import LEAD_IN_SECONDS
from lapcast.live.rehearsal.server import Rehearsal
from lapcast.simulation.demo import build_demo_race
from lapcast_dashboard.state.shared import SharedState
from tests.dashboard.conftest import HeadlessTab
from tests.dashboard.test_real_time_replay import get_counter_and_slider


def play_into_lap(feed, lap):
    """Release the feed until 40 s before the leader completes `lap`."""
    race = build_demo_race()
    feed.pause_at_seconds = race.get_lap_timestamp(lap - 1) - race.start + LEAD_IN_SECONDS - 40


@pytest.fixture
def feed(shared_state):
    with Rehearsal(build_demo_race(), math.inf) as feed:
        play_into_lap(feed, 4)
        shared_state.connect_feed(feed.url)
        yield feed
        shared_state.close()


def test_pause_survives_a_restart(feed, shared_state, open_tab):
    page = open_tab(page="live").wait_for_text("Lap 4 /")
    assert page.screen.clock["rate"] == 1
    paused_clock = page.send_action(do="play").screen.clock
    assert paused_clock == {"time": page.viewer.snapshot.time, "rate": 0}
    play_into_lap(feed, 7)
    open_tab(page="live").wait_for_text("Lap 7 /")
    shared_state.close()
    restarted_state = SharedState(Library())
    address = dict(parse_qsl(urlsplit(page.selection.build_url("replay")).query))
    page = HeadlessTab(restarted_state, **address)
    assert "Not connected" in page.text
    restarted_state.connect_feed(feed.url)
    try:
        assert "Lap 4 /" in page.wait_for_text("Paused").text
        assert page.screen.clock == paused_clock
    finally:
        restarted_state.close()


def test_paused_page_reports_an_outage(feed, open_tab):
    page = open_tab(page="live").wait_for_text("Lap 4 /").send_action(do="play")
    assert "still being followed" in page.text
    feed.refusal_status = 503
    feed.drop_connections()
    assert "still being followed" not in page.wait_for_text("Paused Reconnecting").text


def test_longer_delay_moves_a_paused_page_back(feed, open_tab):
    page = open_tab(page="live").wait_for_text("Lap 4 /")
    time.sleep(2)
    play_into_lap(feed, 7)
    release_time = time.monotonic()
    page.wait_for_text("Lap 7 /").send_action(do="play")
    page.send_action(delay=time.monotonic() - release_time + 1)
    assert "Lap 4 /" in page.text
    assert "Lap 4 /" in page.send_action(delay=0).text


def test_paused_counter_and_slider_agree(feed, open_tab):
    page = open_tab(page="live").wait_for_text("Lap 4 /").send_action(do="play")
    assert get_counter_and_slider(page) == (4, 4)
    assert "<output>Lap 4</output>" in page.screen.html
    assert get_counter_and_slider(page.send_action(do="seek", lap=2)) == (2, 2)


def test_replay_and_rehearsal_work_after_a_replayed_rehearsal_ends(shared_state, open_tab):
    page = open_tab(page="live").send_action(do="rehearse")
    shared_state.set_rehearsal_speed(1e6)
    page.wait_for_text("Replay this race").send_action(page="replay", race="followed", lap=5)
    page.send_action(page="live").send_action(do="end")
    assert "Lap 5 /" in page.send_action(page="replay").text
    assert "Rehearsal" in page.send_action(page="live").send_action(do="rehearse").text


def test_followed_race_falls_back_to_the_latest_after_a_restart(shared_state, open_tab):
    page = open_tab(race="followed", lap=5)
    assert (page.selection.race, page.viewer.notice[:25]) == ("demo", "No race has been followed")
    shared_state.start_rehearsal("followed")
    assert shared_state.rehearsal
