import math
from datetime import UTC, datetime, timedelta

import pytest

from lapcast.live.rehearsal.script import LEAD_IN_SECONDS
from lapcast.live.rehearsal.server import Rehearsal
from lapcast.live.view import LiveState, View
from lapcast.simulation.demo import build_demo_race
from lapcast_dashboard.pages.live import format_clock
from lapcast_dashboard.state.viewer import Viewer
from lapcast_dashboard.web import app


def play_to_lap(feed, lap):
    race = build_demo_race()
    feed.pause_at_seconds = race.get_lap_timestamp(lap) - race.start + LEAD_IN_SECONDS - 1


@pytest.fixture
def feed(shared_state):
    with Rehearsal(build_demo_race(), math.inf) as feed:
        play_to_lap(feed, 3)
        shared_state.connect_feed(feed.url)
        yield feed
        shared_state.close()


def test_intervals_and_battles_are_derived_if_the_feed_lacks_intervals(feed, open_tab):
    page = open_tab(page="live", chart="battles").wait_for_text("Lap 4 /").wait_for_text("to pass.")
    second = list(page.viewer.snapshot.cars.values())[1]
    assert second["interval"] == pytest.approx(second["gap"])


def test_opening_the_live_page_does_not_connect(shared_state, open_tab):
    assert "Not connected" in open_tab(page="live").text
    assert shared_state.follower is None


def test_actions_start_and_stop_a_rehearsal(shared_state, open_tab):
    page = (
        open_tab(page="live")
        .send_action(do="rehearse")
        .send_action(do="rehearsal_speed", value="60")
        .wait_for_text("is under way")
    )
    assert "Rehearsal" in page.text
    assert shared_state.rehearsal.speed == 60
    assert "Not connected" in page.send_action(do="end").text


def test_viewer_pauses_steps_back_and_resumes_live(feed, open_tab):
    page = open_tab(page="live").wait_for_text("Lap 4 /").send_action(do="play")
    paused_snapshot = page.viewer.snapshot
    play_to_lap(feed, 6)
    open_tab(page="live").wait_for_text("Lap 7 /")
    assert page.send_action(do="tick").viewer.snapshot is paused_snapshot
    assert "Lap 5 /" in page.send_action(do="step", value=1).text
    assert "Paused" in page.send_action(do="step", value=-2).wait_for_text("Lap 3 /").text
    assert "Lap 7 /" in page.send_action(lap=None).text
    assert feed.subscription_count == 1


def test_delay_is_per_viewer(feed, open_tab):
    open_tab(page="live").wait_for_text("Lap 4 /")
    delayed_page = open_tab(page="live", remembered="200")
    assert "The feed reaches you in" in delayed_page.text
    assert delayed_page.screen.version < 0  # from before the first message
    assert delayed_page.viewer.stored_delay is None
    assert delayed_page.send_action(do="adjust_delay", value=1).viewer.stored_delay == "201@None"
    assert delayed_page.send_action(page="replay").send_action(page="live").selection.delay == 201
    assert delayed_page.send_action(do="sync").selection.delay < 100


def test_delay_precedence_is_url_then_command_line_then_stored(shared_state, open_tab):
    assert open_tab(page="live", remembered="nonsense").selection.delay == 0
    shared_state.delay = 30
    assert open_tab(page="live", remembered="10").selection.delay == 30
    assert open_tab(page="live", remembered="10", delay="20").selection.delay == 20


def test_no_data_renders_until_the_stored_delay_is_known(feed, shared_state, open_tab):
    open_tab(page="live").wait_for_text("Lap 4 /")
    assert (
        "tower"
        not in app.render_page(Viewer(shared_state, {"page": "live"}, app.ALLOWED_VALUES)).html
    )


def test_http_403_is_reported_and_the_last_forecast_is_kept(feed, open_tab):
    page = open_tab(page="live").wait_for_text("Lap 4 /")
    feed.refusal_status = 403
    feed.drop_connections()
    assert "HTTP 403" in page.wait_for_text("Refused").text
    assert "Lap 4 /" in page.text


@pytest.mark.parametrize("state", LiveState)
def test_every_live_state_renders_its_name_and_detail(shared_state, open_tab, monkeypatch, state):
    class StubFollower:
        official = True

        def get_view(self, delay):
            return View(state, "Said the <u>feed</u>.", warnings=("The disk is full.",))

    monkeypatch.setattr(type(shared_state), "follower", StubFollower())
    text = open_tab(page="live").text
    assert text.startswith(f"{state.value} Said the <u>feed</u>.")
    assert "The disk is full." in text


def test_clock_shows_the_countdown_or_the_data_age():
    start = datetime.now(UTC) + timedelta(days=2, hours=3, minutes=4, seconds=59)
    assert format_clock(View(LiveState.NEXT_RACE, "", starts_at=start)).startswith(
        "Starts in 2 d 3:04:"
    )
    assert format_clock(View(LiveState.LIVE, "", age_seconds=4.2)) == "Data 4 s old"
    assert format_clock(View(LiveState.CONNECTING, "")) == ""


def test_corrupt_history_does_not_stop_the_live_page(feed, shared_state, open_tab):
    page = open_tab(page="live").wait_for_text("Lap 4 /")
    shared_state.library.history_path.write_bytes(b"not a zip")
    play_to_lap(feed, 4)
    assert "history.zip is damaged" in page.wait_for_text("Lap 5 /").text


def test_last_valid_delay_persists(shared_state, open_tab):
    shared_state.delay = 30
    page = open_tab(page="live").send_action(delay="0")
    assert "delay" not in page.selection.build_url("live")
    assert open_tab(page="live", remembered=page.viewer.stored_delay).selection.delay == 0
    page.send_action(delay="7200")
    for typed in ("", "10801", "soon"):
        assert page.send_action(delay=typed).selection.delay == 7200
    assert page.send_action(do="open", address={"page": "live"}).selection.delay == 7200
    shared_state.delay = 60
    assert open_tab(page="live", remembered=page.viewer.stored_delay).selection.delay == 60


def test_opening_lap_is_lap_1_and_sync_requires_a_crossing(shared_state, open_tab):
    with Rehearsal(build_demo_race(), math.inf) as feed:
        feed.pause_at_seconds = LEAD_IN_SECONDS + 30
        shared_state.connect_feed(feed.url)
        page = open_tab(page="live").wait_for_text("is under way").wait_for_text("Lap 1 /")
        assert "has not crossed the line" in page.send_action(do="sync").viewer.notice


def test_pause_hides_the_finish_and_resume_offers_a_replay(feed, open_tab):
    page = open_tab(page="live").wait_for_text("Lap 4 /").send_action(do="play")
    feed.pause_at_seconds = math.inf
    open_tab(page="live").wait_for_text("has finished")
    assert "finished" not in page.send_action(do="tick").text.lower()
    assert "Replay this race" in page.send_action(lap=None).text
    assert "Lap 20 /" in page.send_action(page="replay", race="followed", lap=20).text
