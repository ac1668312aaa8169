"""`stream_forecasts` and `lapcast live --json`, against a rehearsal on loopback."""

import json
import math
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from dataclasses import replace

import pandas as pd
import pytest

import lapcast
from lapcast.live.stream import convert_views
from lapcast.live.view import LiveState, View
from lapcast_dashboard.cli.main import main
from tests.live.invented import (
    DRIVERS,
    RACE_LAPS,
    START_SECONDS,
    build_small_race,
    to_playback_seconds,
    wait_for_view,
    wait_until,
)

PENALTY_TEXT = "5 SECOND TIME PENALTY FOR CAR 3 (CCC) - TRACK LIMITS"


@pytest.fixture
def rehearsal(start_rehearsal):
    """A small race, paused on the grid, with a routine message and a penalty on lap 3."""
    messages = pd.DataFrame(
        {"time": [START_SECONDS + 90, START_SECONDS + 200], "text": ["DRS ENABLED", PENALTY_TEXT]}
    )
    return start_rehearsal(replace(build_small_race(), messages=messages), pause_at_seconds=0)


@pytest.fixture
def start_command(exit_stack):
    """Return a function that starts `lapcast live --json`, and reads its first line."""

    def start_process(url):
        command = [sys.executable, "-m", "lapcast_dashboard", "live", "--json", "--url", url]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        exit_stack.enter_context(process)
        exit_stack.callback(process.kill)
        assert json.loads(process.stdout.readline())["state"] == "waiting"
        return process

    return start_process


def is_follower_running():
    return any(thread.name == "follower" for thread in threading.enumerate())


def test_a_race_is_streamed_to_its_end_with_each_event_once(rehearsal):
    stream = lapcast.stream_forecasts(rehearsal.url)
    items = [next(stream)]
    for seconds, lap in ((170, 2), (330, 4), (math.inf, RACE_LAPS)):
        rehearsal.pause_at_seconds = to_playback_seconds(seconds)
        while items[-1]["lap"] < lap:
            items.append(next(stream))
    items += stream
    assert json.loads(json.dumps(items, allow_nan=False)) == items
    assert (items[0]["state"], items[-1]["state"]) == ("waiting", "finished")
    events = [event for item in items for event in item["events"]]
    rows = [(event["kind"], event["driver"], event["lap"]) for event in events]
    assert [row for row in rows if row[0] not in ("start", "finish")] == [
        ("penalty", "CCC", 3),
        ("pit_stop", "BBB", 3),
        ("retirement", "FFF", 5),
        ("overtake", "BBB", 7),
    ]
    assert len(set(rows)) == len(rows) == 4 + len(DRIVERS) + len(DRIVERS) - 1
    assert list(events[0]) == list(lapcast.list_events("demo"))
    cars = {car["driver"]: car for car in items[-1]["drivers"]}
    assert {car["state"] for car in cars.values()} == {"finished", "out"}
    assert (cars["AAA"]["p_win"], cars["BBB"]["compound"], cars["BBB"]["stops"]) == (1, "HARD", 1)
    assert cars["CCC"]["gap"] == pytest.approx(2 * RACE_LAPS)
    assert all(car["sentence"] for item in items if item["lap"] for car in item["drivers"])
    wait_until(lambda: not is_follower_running())


def test_a_late_joiner_gets_no_past_events_and_disconnects_on_close(rehearsal, start_follower):
    rehearsal.pause_at_seconds = to_playback_seconds(330)
    follower = start_follower(rehearsal)
    wait_for_view(follower, min_row_count=3 * len(DRIVERS) + 1)
    follower.stop()
    with closing(lapcast.stream_forecasts(rehearsal.url)) as stream:
        item = next(stream)
        assert item["lap"] >= 3
        assert item["events"] == []
        assert is_follower_running()
    wait_until(lambda: not is_follower_running())


def test_a_delay_holds_back_an_item(rehearsal):
    with closing(lapcast.stream_forecasts(rehearsal.url, delay=1)) as stream:
        next(stream)
        rehearsal.pause_at_seconds, start_time = to_playback_seconds(90), time.monotonic()
        next(item for item in stream if item["lap"])
        assert time.monotonic() - start_time >= 1


def test_the_stream_logs_why_it_waits_and_ends_with_its_session(rehearsal, start_follower, caplog):
    on_grid = wait_for_view(start_follower(rehearsal), LiveState.WAITING)
    refused, next_race = View(LiveState.REFUSED, "Refused."), View(LiveState.NEXT_RACE, "No race.")
    assert len(list(convert_views([refused, refused, on_grid, next_race, on_grid]))) == 1
    assert len(list(convert_views([replace(on_grid, is_closed=True), on_grid]))) == 1
    assert caplog.messages.count("Refused.") == 1


def test_the_command_exits_quietly_when_its_reader_has_gone(rehearsal, start_command):
    process = start_command(rehearsal.url)
    process.stdout.close()
    rehearsal.pause_at_seconds = to_playback_seconds(90)
    assert (process.wait(60), process.stderr.read()) == (0, b"")


@pytest.mark.skipif(sys.platform == "win32", reason="SIGINT cannot be sent to one process")
def test_the_command_stops_on_ctrl_c(rehearsal, start_command):
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:  # a background job ignores SIGINT, and its children would inherit that
        process = start_command(rehearsal.url)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    process.send_signal(signal.SIGINT)
    assert (process.wait(60), process.stderr.read().strip()) == (130, b"lapcast: stopped.")


def test_the_command_rejects_server_options(capsys):
    assert main(["live", "--json", "--url", "http://127.0.0.1:9", "--share"]) == 1
    assert "--json starts no server" in capsys.readouterr().err
