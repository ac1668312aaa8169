"""Connection and race-following tests against a server that shares no code with Lapcast."""

import ssl
import threading

import pytest
import trustme

from lapcast.live import client
from lapcast.live.checks import run_checks
from lapcast.live.client import FeedClient, Outage, acquire_token
from lapcast.live.view import LiveState
from lapcast.mock_services.server import MockServices, serve_mock_services
from lapcast.sources.fastf1 import account, private
from lapcast_dashboard.cli.main import main
from tests.live.hub import GRID_SNAPSHOT, Hub
from tests.live.invented import wait_for_view, wait_until


@pytest.fixture
def hub(exit_stack, monkeypatch):
    monkeypatch.setattr("lapcast.live.follower.FORECAST_INTERVAL_SECONDS", 0.01)
    return exit_stack.enter_context(Hub())


def wait_for_forecast(follower, hub, seconds):
    """Advance the feed's clock to `seconds` and return that forecast, indexed by driver."""
    hub.send_message(seconds, "WeatherData", AirTemp="20")

    def get_ready_forecast():
        forecast = follower.get_view().live_forecast
        return forecast and forecast.time - forecast.race.start > seconds - 0.01 and forecast

    return wait_until(get_ready_forecast).current.set_index("driver")


def test_overtake_updates_order_immediately_and_reversal_restores_probability(hub, start_follower):
    follower = start_follower(hub)
    hub.send_laps(16)
    before = wait_for_forecast(follower, hub, 1300)["p_win"]["BBB"]
    hub.send_positions(1301, "2134")
    passing = wait_for_forecast(follower, hub, 1302)
    hub.send_positions(1302.5, "1234")
    undone = wait_for_forecast(follower, hub, 1310)["p_win"]["BBB"]
    hub.send_positions(1311, "2134")
    passed = wait_for_forecast(follower, hub, 1318)["p_win"]["BBB"]
    assert list(passing.index[:2]) == ["BBB", "AAA"]
    assert passed > before + 0.3
    assert before < passing["p_win"]["BBB"] < (before + passed) / 2
    assert undone == pytest.approx(before, abs=0.03)


def suspend_session(hub, seconds):
    hub.send_message(seconds, "TrackStatus", Status="5")
    hub.send_message(seconds, "SessionStatus", Status="Aborted")


def test_reordering_under_red_flag_updates_forecast(hub, start_follower):
    follower = start_follower(hub)
    hub.send_laps(16)
    suspend_session(hub, 1300)
    assert wait_for_forecast(follower, hub, 1500)["p_win"].idxmax() == "AAA"
    hub.send_positions(1600, "3124")
    hub.send_message(
        1601, "TimingAppData", Lines={"3": {"Stints": {"1": {"Compound": "INTERMEDIATE"}}}}
    )
    table = wait_for_forecast(follower, hub, 1602)
    assert list(table.index) == ["CCC", "AAA", "BBB", "DDD"]
    assert (table["p_win"].idxmax(), table["compound"]["CCC"]) == ("CCC", "INTERMEDIATE")
    assert "suspended" in follower.get_view().detail


def test_abandoned_race_has_final_probabilities_and_reduced_points(hub, start_follower):
    follower = start_follower(hub)
    hub.send_laps(12)
    suspend_session(hub, 1000)
    hub.send_message(3000, "SessionStatus", Status="Finalised")
    wait_for_view(follower, LiveState.FINISHED)
    table = wait_for_forecast(follower, hub, 3001)
    assert table["p_win"].tolist() == [1, 0, 0, 0]
    assert table["expected_points"].tolist() == [19, 14, 12, 10]  # for half the distance


def collect_outages(url):
    """Return up to four outages that precede the first batch of messages."""
    collected = []
    for batch in FeedClient(url, threading.Event()):
        collected += [batch] if isinstance(batch, Outage) else []
        if (batch and not isinstance(batch, Outage)) or len(collected) == 4:
            return collected
    return collected


@pytest.fixture
def signed_in(hub, monkeypatch):
    monkeypatch.setattr(client, "F1_URL", hub.url)
    monkeypatch.setattr(client, "acquire_token", lambda: ("ours", ""))


def test_http_429_keeps_token_and_401_retries_without_it(hub, signed_in):
    hub.replies = [429, 401]
    assert [outage.http_status for outage in collect_outages(None)] == [429]
    assert hub.tokens == ["Bearer ours", "Bearer ours", None]


def test_redirect_is_followed_with_its_own_token(hub, signed_in):
    with Hub() as other:
        hub.replies = [{"url": f"{other.url}?hub=timing", "accessToken": "theirs"}]
        assert collect_outages(None) == []
        assert other.tokens == ["Bearer theirs"]


def test_hub_error_is_quoted_and_stale_connection_is_not_refusal(hub):
    hub.replies, hub.socket_replies = [{"error": "Closed for winter"}], [404]
    hub_error, stale = collect_outages(hub.url)
    assert (hub_error.refused, stale.refused) == (True, False)
    assert "Closed for winter" in hub_error.cause


def test_http_401_includes_sign_in_hint(hub, start_follower):
    hub.replies = [401] * 1000
    assert "F1_USERNAME" in wait_for_view(start_follower(hub), LiveState.REFUSED).detail


def test_token_uses_environment_credentials_and_sign_in_error_is_returned(monkeypatch, tmp_path):
    from fastf1.internals.f1account import SubscriptionToken, token_manager

    monkeypatch.setattr(token_manager, "_token_path", tmp_path / "token.json")
    monkeypatch.setattr(token_manager, "_token", None)
    monkeypatch.setattr(private.login, "login", lambda *_: SubscriptionToken("fresh", 1e12))
    monkeypatch.setenv("F1_USERNAME", "fan")
    monkeypatch.setenv("F1_PASSWORD", "right")
    assert acquire_token() == ("fresh", "")
    monkeypatch.setattr(private, "get_stored_token", lambda: 1 / 0)
    assert acquire_token() == (None, "Signing in failed (ZeroDivisionError).")


def test_websocket_uses_same_ca_bundle_as_negotiation(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Hub(context) as hub:
        assert "certificate is not trusted" in collect_outages(hub.url)[0].cause
        monkeypatch.setattr("requests.adapters.DEFAULT_CA_BUNDLE_PATH", str(tmp_path / "ca.pem"))
        assert collect_outages(hub.url) == []


def test_check_command_reports_each_service(hub, f1_data_directory, monkeypatch, capsys):
    monkeypatch.setattr(account, "has_credentials_or_token", lambda: False)
    with serve_mock_services(MockServices(f1_data_directory)):
        assert main(["check", "--url", hub.url]) == 0
        assert capsys.readouterr().out.count(" works ") == 3
    hub.replies = [403]
    with serve_mock_services(MockServices(None)):
        assert main(["check", "--url", hub.url]) == 1
    captured = capsys.readouterr()
    assert "cloud hosts" in captured.out
    assert "The live feed, The open archive" in captured.err


def test_feed_check_passes_independently_of_unavailable_sources(hub, monkeypatch):
    monkeypatch.setattr(account, "has_credentials_or_token", lambda: False)
    with serve_mock_services(MockServices(None)):
        feed, open_archive, _, f1_archive = run_checks(hub.url)
    assert feed == ("The live feed", True, "It sends timing with no account.")
    assert (open_archive.passed, f1_archive.passed) == (False, None)


def test_feed_check_fails_if_snapshot_has_no_timing(hub, monkeypatch):
    monkeypatch.delitem(GRID_SNAPSHOT, "TimingData")
    feed = next(run_checks(hub.url))
    assert feed.passed is False
    assert "sends no timing" in feed.detail


def test_feed_check_reports_refusal(hub):
    hub.replies = [403]
    feed = next(run_checks(hub.url))
    assert feed.passed is False
    assert "HTTP 403" in feed.detail
