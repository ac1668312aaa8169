import logging
import socket
import threading

import pytest
from signalrcore.hub_connection_builder import HubConnectionBuilder

from lapcast.common.errors import LapcastError
from lapcast.live.rehearsal.server import Rehearsal
from lapcast.live.view import LiveState
from lapcast_dashboard.cli.main import main
from tests.live.invented import (
    START_MESSAGES,
    build_lap_message,
    build_small_race,
    encode_json_lines,
    wait_for_view,
    wait_until,
)


def test_independent_signalr_client_follows_a_rehearsal(start_rehearsal):
    rehearsal, opened, replies, calls = (
        start_rehearsal(build_small_race()),
        threading.Event(),
        [],
        [],
    )
    hub = HubConnectionBuilder().with_url(rehearsal.url).configure_logging(logging.CRITICAL).build()
    hub.on_open(opened.set)
    hub.on("feed", calls.append)
    hub.start()
    try:
        assert opened.wait(20)
        hub.send("Subscribe", [["LapCount", "SessionStatus"]], replies.append)
        wait_until(lambda: any(data == {"Status": "Finalised"} for _, data, _ in calls))
    finally:
        rehearsal.drop_connections()  # or the client waits for a ping before it stops
        hub.stop()
    assert replies[0].result["LapCount"] == {"CurrentLap": 1, "TotalLaps": 8}
    assert [data["CurrentLap"] for topic, data, _ in calls if topic == "LapCount"] == [*range(2, 9)]


def test_rehearsed_recording_preserves_lap_times(start_rehearsal, start_follower, tmp_path):
    (tmp_path / "race.jsonl").write_bytes(
        encode_json_lines(
            [*START_MESSAGES, build_lap_message(190, 1), build_lap_message(270, 2, "1:20.0")]
        )
    )
    race = wait_for_view(
        start_follower(start_rehearsal(tmp_path / "race.jsonl")), LiveState.LIVE, min_row_count=2
    ).race
    assert (str(race.key), list(race.laps["time"] - race.start)) == ("2025-16", [90, 170])


def test_real_qualifying_has_other_session_state(
    start_rehearsal, start_follower, f1_data_directory
):
    rehearsal = start_rehearsal(
        f1_data_directory / "feeds/extras/wire/2026-austria-qualifying.ndjson.xz",
        pause_at_seconds=5,
    )
    view = wait_for_view(start_follower(rehearsal), LiveState.OTHER_SESSION)
    assert view.detail.startswith("Qualifying is on")
    assert view.race is None


def test_port_in_use_error_names_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(LapcastError, match=f"port {port}.*--port"):
            Rehearsal(build_small_race(), port=port).start()


def test_rehearse_command_prints_url_and_exits_on_interrupt(monkeypatch, capsys, tmp_path):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "race.jsonl").write_bytes(
        encode_json_lines([*START_MESSAGES, build_lap_message(190, 1)])
    )
    monkeypatch.setattr("lapcast_dashboard.cli.rehearse.sleep", raise_interrupt)
    assert main(["rehearse", str(tmp_path / "race.jsonl"), "--speed", "10"]) == 130
    assert "lapcast live --url http://127.0.0.1:" in capsys.readouterr().out
