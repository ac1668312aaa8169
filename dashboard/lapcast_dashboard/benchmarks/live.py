"""Stream parsing compared with FastF1, and latency from a lap's message to its forecast."""

import gc
import io
import json
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch
from urllib.parse import unquote, urlsplit

import numpy as np
import psutil
import requests

from lapcast import catalog
from lapcast.common.errors import LapcastError
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.live import view
from lapcast.live.followed_session import FollowedSession
from lapcast.live.follower import Follower
from lapcast.live.rehearsal.script import LEAD_IN_SECONDS, Script
from lapcast.live.rehearsal.server import Rehearsal
from lapcast.live.stream import iter_items
from lapcast.live.view import LiveState, View
from lapcast.race.race import DEMO, Race
from lapcast.sources.feed.recording import read_race
from lapcast_dashboard.benchmarks.timing import Timing, measure_seconds

STREAMS = [(2018, "Azerbaijan", "R"), (2025, "Miami", "S"), (2026, "China", "S")]
VIEWER_COUNT = 20
TIMEOUT_SECONDS = 60


def iter_timings(library: Library, data_directory: Path | None) -> Iterator[Timing]:
    """Time the live pipeline on the demo race, and on the streams in `data_directory` if given."""
    forecaster, demo = Forecaster(library), catalog.load_by_key(DEMO, library)
    forecaster.forecast_laps(demo.truncate_at(demo.start + 400))  # loads the models
    script = Script.from_race(demo)
    if data_directory:
        yield from (
            _measure_stream_parsing(data_directory / "http", session, forecaster)
            for session in STREAMS
        )
        script = Script.from_recording(
            data_directory / "feeds" / "2026-australia-race", forecaster.history
        )
    with TemporaryDirectory() as directory:
        yield from _measure_lap_messages(script, forecaster, Path(directory))
        yield _measure_delivery(demo, Library(Path(directory)))
        yield _measure_stream(demo, Library(Path(directory)))
        yield from _measure_consecutive_races(demo, Library(Path(directory)))


def _measure_stream_parsing(
    http_directory: Path, session: tuple[int, str, str], forecaster: Forecaster
) -> Timing:
    """Time both parsers on the same uncompressed files, with no FastF1 cache or rate limit."""
    import fastf1

    index = json.loads((http_directory / "index.json").read_text("utf-8"))
    served_paths: set[Path] = set()

    def get_stored_response(urls: str | Sequence[str], **options: Any) -> requests.Response:
        """Return the stored response for the first URL. FastF1 may list a mirror after it."""
        response = requests.Response()
        response.url = urls if isinstance(urls, str) else urls[0]
        request = requests.Request("GET", response.url, params=options.get("params")).prepare()
        name = index.get(unquote(str(request.url)))
        response.status_code = 200 if name else 404
        response.raw = io.BytesIO((http_directory / name).read_bytes() if name else b"")
        if name and name.endswith(".jsonStream"):
            served_paths.add(http_directory / name)
        return response

    fastf1.set_log_level(logging.CRITICAL)
    with (
        TemporaryDirectory() as directory,
        patch.object(fastf1.Cache, "requests_get", get_stored_response),
        fastf1.Cache.disabled(),
    ):
        unloaded_sessions = [fastf1.get_session(*session) for _ in range(3)]
        peer_seconds = measure_seconds(lambda: unloaded_sessions.pop().load(telemetry=False))
        for path in served_paths:
            (Path(directory) / path.name).write_bytes(path.read_bytes())
        seconds = measure_seconds(lambda: read_race(Path(directory), forecaster.history))
    year, location, kind = session
    name = f"{year} {location} sprint" if kind == "S" else f"{year} {location}"
    return Timing(
        "read a whole stream", name, seconds, peer="FastF1's load", peer_seconds=peer_seconds
    )


def _measure_lap_messages(
    script: Script, forecaster: Forecaster, directory: Path
) -> Iterator[Timing]:
    """Time recording a lap's message, parsing it, and explaining the whole field's forecast."""
    followed, seconds, laps = FollowedSession("1", directory, forecaster.history), [], []
    for message in script.messages:
        previous_lap_count, start_time = followed.session.received_lap_count, time.perf_counter()
        followed.process_messages([message])
        if followed.session.received_lap_count > previous_lap_count:
            followed.update_forecast(forecaster)
            seconds.append(time.perf_counter() - start_time)
            laps.append(followed.session.lead_lap)
    followed.recorder.close()
    durations, lap = np.array(seconds), np.array(laps)
    action = "lap message to explained forecast"
    yield Timing(action, f"{script.name}, 95th percentile", float(np.percentile(durations, 95)))
    yield Timing(action, "laps 4-6, median", float(np.median(durations[(lap >= 4) & (lap <= 6)])))
    yield Timing(action, "last 3 laps, median", float(np.median(durations[lap > lap.max() - 3])))


def _measure_delivery(race: Race, library: Library) -> Timing:
    """Time from the server's release of the leader's lap until every viewer has its table."""
    with Rehearsal(race, math.inf) as rehearsal:
        crossing_times = race.get_lap_timestamps().to_numpy()[5:15] - race.start + LEAD_IN_SECONDS
        rehearsal.pause_at_seconds = 0
        follower, latencies = Follower(library, rehearsal.url).start(), []
        for lap, crossing_time in enumerate(crossing_times, 5):
            rehearsal.pause_at_seconds = crossing_time - 0.01
            _wait_for_lap(follower, lap)
            time.sleep(0.2)
            rehearsal.pause_at_seconds, start_time = crossing_time + 0.01, time.perf_counter()
            _wait_for_lap(follower, lap + 1)
            assert all(follower.get_view(0).laps is not None for _ in range(VIEWER_COUNT))
            latencies.append(time.perf_counter() - start_time)
        follower.stop()
    return Timing(
        "lap message to every viewer", f"{VIEWER_COUNT} viewers, slowest of 10", max(latencies)
    )


def _measure_stream(race: Race, library: Library) -> Timing:
    """Time from the server's release of the leader's lap until the stream yields its item."""
    crossing_times = race.get_lap_timestamps().to_numpy()[5:15] - race.start + LEAD_IN_SECONDS
    latencies = []
    with Rehearsal(race, math.inf) as rehearsal:
        rehearsal.pause_at_seconds = 0
        follower = Follower(library, rehearsal.url)
        with closing(iter_items(follower, 0)) as items:
            next(items)
            for lap, crossing_time in enumerate(crossing_times, 5):
                rehearsal.pause_at_seconds = crossing_time - 0.01
                _wait_for_lap(follower, lap)
                time.sleep(0.5)
                rehearsal.pause_at_seconds, start_time = crossing_time + 0.01, time.perf_counter()
                next(item for item in items if item["lap"] > lap)
                latencies.append(time.perf_counter() - start_time)
    return Timing("lap message to an item of stream_forecasts", "slowest of 10", max(latencies))


def _measure_consecutive_races(race: Race, library: Library) -> Iterator[Timing]:
    """Time ten races through one follower, which keeps 0.5 s of views as a race takes about 1 s."""
    follower, port = None, 0
    with patch.object(view, "MAX_DELAY_SECONDS", 0.5):
        for race_number in range(1, 11):
            start_time = time.perf_counter()
            with Rehearsal(race, math.inf, port) as rehearsal:
                rehearsal.pause_at_seconds, port = 0, urlsplit(rehearsal.url).port or 0
                follower = follower or Follower(library, rehearsal.url).start()
                _wait_until(follower, lambda live_view: live_view.state == LiveState.WAITING)
                rehearsal.pause_at_seconds = math.inf
                _wait_until(follower, lambda live_view: live_view.state == LiveState.FINISHED)
            seconds = time.perf_counter() - start_time
            gc.collect()
            if race_number in (2, 10):
                resident_mb = psutil.Process().memory_info().rss / 1e6
                yield Timing(
                    "follow ten races in a row", f"race {race_number}", seconds, resident_mb
                )
    assert follower
    follower.stop()


def _wait_until(follower: Follower, predicate: Callable[[View], bool]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate(follower.get_view()):
        if time.monotonic() > deadline:
            raise LapcastError(
                f"The follower timed out after {TIMEOUT_SECONDS} s: {follower.get_view().detail}"
            )
        time.sleep(0.005)


def _wait_for_lap(follower: Follower, lap: int) -> None:
    _wait_until(
        follower,
        lambda live_view: live_view.race is not None and live_view.race.laps["lap"].max() >= lap,
    )
