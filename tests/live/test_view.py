import math
from types import SimpleNamespace

import pytest

from lapcast.common.errors import LapcastError
from lapcast.live import view
from lapcast.live.view import LiveState, Timeline, View


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(view, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(view, "MAX_DELAY_SECONDS", 300)
    return clock


@pytest.fixture
def timeline(clock):
    """A message and a new view every 10 s for 1000 s, with the leader crossing every 90."""
    timeline = Timeline(View(LiveState.CONNECTING, ""))
    for clock.now in range(10, 1001, 10):
        timeline.record_message_arrival()
        timeline.publish_view(View(LiveState.LIVE, str(clock.now)))
        if clock.now % 90 == 0:
            timeline.record_leader_crossing()
    return timeline


def test_delay_selects_historical_view(timeline):
    assert [timeline.get_view(delay).detail for delay in (0, 1, 45, 300)] == [
        "1000",
        "990",
        "950",
        "700",
    ]
    assert timeline.get_view(46).age_seconds == 4


def test_delay_out_of_range_is_clipped(timeline):
    assert [timeline.get_view(d).detail for d in (-5, math.nan, 1e9)] == ["1000", "1000", "700"]


def test_delay_before_first_view_returns_connecting_state(clock):
    timeline = Timeline(View(LiveState.FINISHED, "VER wins"))
    clock.now = 20
    assert timeline.get_view(60).state == LiveState.CONNECTING
    assert "in 40 s" in timeline.get_view(60).detail


def test_version_changes_only_with_the_view(timeline, clock):
    version = timeline.get_view(0).version
    clock.now += 5
    timeline.publish_view(View(LiveState.LIVE, "1000"))
    assert timeline.get_view(0).version == version
    timeline.publish_view(View(LiveState.FINISHED, "1000"))
    assert timeline.get_view(0).version != version


def test_delay_estimate_uses_nearest_leader_crossing(timeline):
    assert [timeline.estimate_broadcast_delay(d) for d in (0, 80, 300)] == [10, 100, 280]


def test_delay_estimate_raises_before_first_crossing(clock):
    with pytest.raises(LapcastError, match="has not crossed"):
        Timeline(View(LiveState.WAITING, "")).estimate_broadcast_delay(30)


def test_subscriber_is_called_once_per_new_view_until_context_exits(timeline):
    details = []
    with timeline.subscribe_to_views(lambda: details.append(timeline.latest.detail)):
        for detail in ("first", "first", "second"):
            timeline.publish_view(View(LiveState.LIVE, detail))
    timeline.publish_view(View(LiveState.LIVE, "third"))
    assert details == ["first", "second"]
