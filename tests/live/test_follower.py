import errno
import gc
import json
import logging
import math
import random
import re
import subprocess
import sys
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest

from lapcast.common.errors import LapcastError
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.live import client, view
from lapcast.live.follower import Follower
from lapcast.live.rehearsal.server import Rehearsal
from lapcast.live.view import LiveState
from lapcast.sources import results
from lapcast.sources.fastf1.private import get_stored_token
from lapcast.sources.feed import protocol
from lapcast.sources.feed.recording import read_race
from lapcast.sources.feed.session import Session
from tests.live.invented import (
    KEY,
    SESSION_INFO,
    build_small_race,
    to_playback_seconds,
    wait_for_view,
    wait_until,
)

LAP_ROW_COUNT = len(build_small_race().laps)


def find_recording(follower):
    return next(follower.destination.home.glob("recordings/*.jsonl"))


def test_race_is_followed_recorded_and_saved(start_rehearsal, start_follower):
    race = build_small_race()
    # A replay infers the last split from sector 3, which the feed sends only at the line.
    laps = race.laps.assign(sector_1=25.0, sector_2=race.laps["lap_time"] - 50)
    rehearsal = start_rehearsal(replace(race, laps=laps), pause_at_seconds=0)
    follower = start_follower(rehearsal, official=True)
    assert list(wait_for_view(follower, LiveState.WAITING).laps["lap"].unique()) == [0]
    rehearsal.pause_at_seconds = to_playback_seconds(200)
    live = wait_for_view(follower, LiveState.LIVE, min_row_count=12)
    assert list(live.laps["lap"].unique()) == [0, 1, 2]
    assert 0 <= follower.estimate_broadcast_delay(200) < 30
    rehearsal.pause_at_seconds = math.inf
    last = wait_for_view(follower, LiveState.FINISHED, min_row_count=LAP_ROW_COUNT)

    replay = Forecaster(follower.library).forecast_laps(last.race)
    pd.testing.assert_frame_equal(last.laps.query("lap < 8"), replay.query("lap < 8"))
    assert last.laps.query("lap == 8").iloc[0][["driver", "state"]].tolist() == ["AAA", "finished"]
    assert len(live.race.laps) == 12  # an earlier view is not modified
    assert (last.warnings, rehearsal.subscription_count) == ((), 1)
    for stored in follower.library.load_race(KEY), read_race(find_recording(follower), History()):
        pd.testing.assert_frame_equal(stored.laps, last.race.laps)


def test_retirement_updates_forecast_before_next_crossing(start_rehearsal, start_follower):
    stoppages = pd.DataFrame([{"time": 1200.0, "driver": "AAA", "stopped": True}])
    follower = start_follower(
        start_rehearsal(
            replace(build_small_race(), stoppages=stoppages),
            pause_at_seconds=to_playback_seconds(201),
        )
    )
    wait_until(lambda: len(wait_for_view(follower, LiveState.LIVE).race.stoppages))
    current = follower.get_view().laps.query("lap == 2").set_index("driver")
    assert current.loc["AAA", ["state", "p_win"]].tolist() == ["out", 0]


def test_rehearsal_does_not_modify_library_or_fetch_results(
    start_rehearsal, start_follower, monkeypatch
):
    fetch_calls = []
    monkeypatch.setattr(results, "update_library", lambda *arguments: fetch_calls.append(arguments))
    follower = start_follower(start_rehearsal(build_small_race()))
    wait_for_view(follower, LiveState.FINISHED, min_row_count=LAP_ROW_COUNT)
    assert ([path.name for path in follower.library.home.iterdir()], fetch_calls) == (
        ["rehearsals"],
        [],
    )


def test_fetched_race_is_not_replaced(start_rehearsal, start_follower):
    Library().save_race(replace(build_small_race(), source="fastf1"))
    wait_for_view(
        start_follower(start_rehearsal(build_small_race()), official=True),
        LiveState.FINISHED,
        min_row_count=LAP_ROW_COUNT,
    )
    assert Library().load_race(KEY).source == "fastf1"


def test_driver_ids_update_after_background_results_fetch(
    start_rehearsal, start_follower, monkeypatch
):
    def add_results(library):
        wait_until(lambda: grid)
        row = {"year": 2025, "round": 15, "sprint": False, "driver": "AAA", "status": "finished"}
        table = pd.DataFrame([row | {"driver_id": "ascari", "team_id": "ferrari"}])
        library.add_history(History(results=table))

    grid = []
    monkeypatch.setattr(results, "update_library", add_results)
    follower = start_follower(
        start_rehearsal(build_small_race(), pause_at_seconds=0), official=True
    )
    grid.append(wait_for_view(follower, LiveState.WAITING))
    assert grid[0].race.entries["driver_id"][0] == "aaa"
    wait_until(lambda: follower.get_view().race.entries["driver_id"][0] == "ascari")


@pytest.mark.parametrize("playback_offset", [to_playback_seconds(200), math.inf])
def test_previous_session_snapshot_is_not_live(start_follower, exit_stack, playback_offset):
    next_start = (datetime.now(UTC) + timedelta(days=3)).replace(microsecond=0)
    event = {"year": next_start.year, "round": 30, "name": "Lunar Grand Prix", "circuit_id": "moon"}
    Library().add_history(History(pd.DataFrame([event | {"start": next_start.isoformat()}])))
    rehearsal = Rehearsal(build_small_race())
    stale_messages = [
        m._replace(data=SESSION_INFO) if m.topic == "SessionInfo" else m
        for m in rehearsal.script.messages
    ]
    playback_start = rehearsal.script.playback_start + playback_offset
    rehearsal.script = rehearsal.script._replace(
        messages=stale_messages, playback_start=playback_start
    )
    rehearsal.pause_at_seconds = 0
    follower = start_follower(exit_stack.enter_context(rehearsal), official=True)
    view = wait_until(
        lambda: follower.get_view().state != LiveState.CONNECTING and follower.get_view()
    )
    assert (view.state, view.race, view.starts_at) == (LiveState.NEXT_RACE, None, next_start)
    assert follower.library.list_races() == []


def test_refusal_is_reported_and_retried(start_rehearsal, start_follower):
    rehearsal = start_rehearsal(build_small_race(), pause_at_seconds=0)
    rehearsal.refusal_status = 403
    follower = start_follower(rehearsal)
    assert "cloud hosts" in wait_for_view(follower, LiveState.REFUSED).detail
    rehearsal.refusal_status = 503
    assert "503" in wait_for_view(follower, LiveState.RECONNECTING).detail
    rehearsal.refusal_status = None
    assert wait_for_view(follower, LiveState.WAITING).race.key == KEY


@pytest.mark.parametrize("url", ["monza", "ftp://127.0.0.1", "http://", "http://127.0.0.1:x"])
def test_invalid_url_is_rejected(url):
    with pytest.raises(LapcastError, match="not a valid feed URL"):
        Follower(Library(), url)


@pytest.mark.parametrize(("expires", "expected"), [(4e9, "s3cret"), (1e9, None), ("soon", None)])
def test_only_an_unexpired_token_is_used(monkeypatch, tmp_path, expires, expected):
    from fastf1.internals.f1account import token_manager

    path = tmp_path / "token.json"
    path.write_text(json.dumps({"version": 1, "value": "s3cret", "expires_at": expires}))
    monkeypatch.setattr(token_manager, "_token_path", path)
    monkeypatch.setattr(token_manager, "_token", None)
    assert get_stored_token() == expected


@pytest.mark.parametrize("official", [True, False])
def test_token_is_sent_only_to_official_feed_and_never_logged(
    start_follower, exit_stack, monkeypatch, caplog, official
):
    class HeaderCapturingRehearsal(Rehearsal):
        def _handle_http_request(self, connection, request):
            authorization_headers.append(request.headers.get("Authorization"))
            return super()._handle_http_request(connection, request)

    authorization_headers = []
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(client, "acquire_token", lambda: ("s3cret", ""))
    follower = start_follower(
        exit_stack.enter_context(HeaderCapturingRehearsal(build_small_race())), official
    )
    wait_for_view(follower, LiveState.WAITING)
    assert authorization_headers == [None, *["Bearer s3cret" if official else None] * 2]
    assert "s3cret" not in caplog.text + find_recording(follower).read_text()


def test_red_flagged_race_loses_no_received_laps_under_injected_faults(
    start_rehearsal, start_follower, load_real_race, monkeypatch
):
    def inject_faults(text):
        random_value = rng.random()
        if random_value < 0.002:
            rng.choice(
                [
                    rehearsal.drop_connections,
                    rehearsal.drop_connections,
                    rehearsal.suspend_connections,
                ]
            )()
        buffered.append(text)
        if random_value > 0.9:
            return []  # concatenated with the next record
        text = "".join(buffered)
        buffered.clear()
        split_index = rng.randrange(len(text))
        invalid_record = rng.choice(
            ['{"type":1,"tar', "[]", protocol.encode_delta(("New.Topic", {"a": 1}, 0))]
        )
        return (
            [text[:split_index], text[split_index:], invalid_record + protocol.RECORD_SEPARATOR]
            if random_value > 0.7
            else [text]
        )

    def capture_frames(socket, receive=client._receive_frames):
        frames = receive(socket)
        received.extend(frames)
        return frames

    rng, buffered, received, original = random.Random(1), [], [], load_real_race("2023-19")
    monkeypatch.setattr(client, "SESSION_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(client, "_receive_frames", capture_frames)
    rehearsal = start_rehearsal(original, speed=3000)
    rehearsal.transform_record = inject_faults
    follower = start_follower(rehearsal)
    assert rehearsal.finished.wait(60)
    rehearsal.drop_connections()
    wait_until(
        lambda: (
            wait_for_view(follower, LiveState.FINISHED).live_forecast.time > 0
            and not follower.get_view().warnings
        )
    )
    pattern = rb'"Lines":\{"(\d+)":\{"NumberOfLaps":(\d+)[^\x1e]*Z"\]\}\x1e'

    def has_all_received_laps():
        race = follower.get_view().race
        numbers = race.laps["driver"].map(race.entries.set_index("driver")["number"])
        received_laps = {
            (n.decode(), int(lap)) for n, lap in re.findall(pattern, b"".join(received))
        }
        return received_laps and received_laps <= set(zip(numbers, race.laps["lap"], strict=True))

    wait_until(has_all_received_laps)
    laps = follower.get_view().race.laps
    assert rehearsal.subscription_count > 2
    assert len(laps.merge(original.laps, on=["driver", "lap"])) == len(laps)
    assert not laps.duplicated(["driver", "lap"]).any()
    assert follower.get_view().laps.query("lap == 71").iloc[0][["driver", "state"]].tolist() == [
        "VER",
        "finished",
    ]


def test_killed_process_resumes_from_recording(start_rehearsal, start_follower):
    rehearsal = start_rehearsal(build_small_race(), pause_at_seconds=to_playback_seconds(200))
    script = (
        "import sys, time; from lapcast.library import Library; import lapcast.live.follower as s;"
        "s.Follower(Library(), sys.argv[1]).start(); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", script, rehearsal.url]) as process:
        try:
            path = wait_until(
                lambda: next(Library().home.glob("rehearsals/recordings/*.jsonl"), None)
            )
            wait_until(lambda: path.read_text().count("NumberOfLaps") == 12)
        finally:
            process.kill()
    with path.open("a") as file:
        file.write('["TimingData",{"Li')
    follower = start_follower(rehearsal)
    wait_for_view(follower, LiveState.LIVE)
    rehearsal.pause_at_seconds = math.inf
    laps = wait_for_view(follower, LiveState.FINISHED, min_row_count=LAP_ROW_COUNT).race.laps
    assert laps["sector_3"].notna().all()  # no lap was estimated from a snapshot
    pd.testing.assert_frame_equal(read_race(path, History()).laps, laps)


def test_full_disk_warns_and_buffers_messages(start_rehearsal, start_follower, monkeypatch):
    def open_or_fail(path, mode="r", *args, opener=Path.open, **options):
        if mode == "ab" and is_disk_full:
            raise OSError(errno.ENOSPC, "No space left on device")
        return opener(path, mode, *args, **options)

    is_disk_full = True
    monkeypatch.setattr(Path, "open", open_or_fail)
    follower = start_follower(start_rehearsal(build_small_race()))
    assert (
        "No space left"
        in wait_for_view(follower, LiveState.FINISHED, min_row_count=LAP_ROW_COUNT).warnings[0]
    )
    is_disk_full = False
    wait_until(lambda: not follower.get_view().warnings)
    assert len(read_race(find_recording(follower), History()).laps) == LAP_ROW_COUNT


def test_two_followers_on_one_library_record_once(start_rehearsal, start_follower):
    rehearsal = start_rehearsal(build_small_race(), pause_at_seconds=0)
    followers = start_follower(rehearsal), start_follower(rehearsal)
    assert all(wait_for_view(follower, LiveState.WAITING) for follower in followers)
    rehearsal.pause_at_seconds = math.inf
    assert all(
        wait_for_view(follower, LiveState.FINISHED, min_row_count=LAP_ROW_COUNT)
        for follower in followers
    )
    assert find_recording(followers[0]).read_text().count("NumberOfLaps") == LAP_ROW_COUNT


def test_previous_session_is_garbage_collected(start_rehearsal, start_follower):
    first = start_rehearsal(build_small_race())
    follower = start_follower(first)
    wait_for_view(follower, LiveState.FINISHED)
    finished_key = follower._followed.session.key
    first.stop()
    start_rehearsal(build_small_race(), pause_at_seconds=0, port=urlsplit(first.url).port)
    assert wait_for_view(follower, LiveState.WAITING).race.laps.empty
    gc.collect()
    assert finished_key not in [item.key for item in gc.get_objects() if type(item) is Session]


def test_corrupt_history_warns_and_race_is_still_forecast(start_rehearsal, start_follower):
    Library().home.mkdir()
    Library().history_path.write_text("not a zip")
    view = wait_for_view(
        start_follower(start_rehearsal(build_small_race())),
        LiveState.FINISHED,
        min_row_count=LAP_ROW_COUNT,
    )
    assert "history.zip is damaged" in view.warnings[0]


def test_failed_race_save_is_retried(start_rehearsal, start_follower, monkeypatch):
    def save_or_fail(library, *arguments, save_race=Library.save_race):
        if is_disk_full:
            raise LapcastError("No space left on device.")
        save_race(library, *arguments)

    is_disk_full = True
    monkeypatch.setattr(Library, "save_race", save_or_fail)
    monkeypatch.setattr("lapcast.live.follower.SAVE_RETRY_SECONDS", 0.05)
    rehearsal = start_rehearsal(build_small_race())
    follower = start_follower(rehearsal, official=True)
    assert (
        "will be stored"
        in wait_for_view(follower, LiveState.FINISHED, min_row_count=LAP_ROW_COUNT).warnings[0]
    )
    assert rehearsal.finished.wait(10)
    is_disk_full = False
    wait_until(lambda: KEY in Library() and not follower.get_view().warnings)


def test_delayed_view_is_rebuilt_from_recording_after_restart(start_rehearsal, start_follower):
    rehearsal = start_rehearsal(build_small_race(), pause_at_seconds=to_playback_seconds(500))
    first = start_follower(rehearsal)
    wait_for_view(first, LiveState.LIVE, min_row_count=30)
    first.stop()
    second = start_follower(rehearsal)
    wait_for_view(second, LiveState.LIVE)
    delayed = second.get_view(300)
    assert (delayed.state, delayed.laps["lap"].max(), delayed.race.laps["lap"].max()) == (
        LiveState.LIVE,
        2,
        2,
    )
    assert second.get_view(3000).race is None


def test_delayed_view_equals_original_view(start_rehearsal, start_follower):
    rehearsal = start_rehearsal(build_small_race(), pause_at_seconds=to_playback_seconds(255))
    follower = start_follower(rehearsal)
    wait_for_view(follower, LiveState.LIVE, min_row_count=18)
    time.sleep(0.8)
    view_time, expected = time.monotonic(), follower.get_view().laps
    time.sleep(0.6)
    rehearsal.pause_at_seconds = math.inf
    wait_for_view(follower, LiveState.FINISHED, min_row_count=LAP_ROW_COUNT)
    view._resolve_forecast.cache_clear()
    delayed = follower.get_view(time.monotonic() - view_time)
    assert delayed.state == LiveState.LIVE
    columns = ["lap", "driver", "state", "stops", "expected_points"]
    pd.testing.assert_frame_equal(delayed.laps[columns], expected[columns], atol=0.01)
