"""A recording truncated at a timestamp must equal the race as followed live at that timestamp."""

import math

import numpy as np
import pandas as pd
import pytest

import lapcast
from lapcast.forecasting.forecaster import select_public_columns
from lapcast.library.history import History
from lapcast.live.rehearsal.script import Script
from lapcast.live.view import LiveState
from lapcast.race.state import RaceState
from lapcast.sources.feed.formats import RecordingReader
from lapcast.sources.feed.race_builder import RaceBuilder
from lapcast.sources.feed.recording import TOPICS, read_session
from lapcast.sources.feed.session import Session
from tests.live.invented import generate_race, to_playback_seconds, wait_for_view, wait_until

ROUNDING_SECONDS = 0.003  # sector times are sent to the millisecond


def sample_state_pairs(messages, sample_count):
    """Yield the live and the truncated recording's `RaceState` at seeded timestamps."""
    builder = RaceBuilder(read_session(messages), History())
    full_race, live = builder.build_race(), RaceBuilder(Session(), History())
    rng = np.random.default_rng(0)
    times = sorted(rng.uniform(full_race.start, full_race.laps["time"].max(), sample_count))
    for message in messages:
        while times and message.time - builder.origin > times[0]:
            time = times.pop(0)
            yield tuple(
                RaceState(race, np.array([time]))
                for race in (live.build_race(), full_race.truncate_at(time))
            )
        live.session.process_message(message)


def test_rehearsal_state_equals_truncated_recording():
    messages = Script.from_race(generate_race(np.random.default_rng(0))).messages
    split_count = 0
    for live, recorded in sample_state_pairs(messages, 40):
        pd.testing.assert_frame_equal(live.race.laps, recorded.race.laps)
        np.testing.assert_allclose(live.current_lap[1:], recorded.current_lap[1:], atol=0.005)
        np.testing.assert_equal(live.snapshot, recorded.snapshot)
        split_count += np.isfinite(live.current_lap.split_1).sum()
    assert split_count > 40


@pytest.mark.parametrize("name", ["2025-miami-sprint", "2026-china-sprint"])
def test_real_stream_snapshot_and_splits_equal_truncated_recording(f1_data_directory, name):
    errors = []
    for live, recorded in sample_state_pairs(
        list(RecordingReader(f1_data_directory / "feeds" / name, TOPICS)), 20
    ):
        np.testing.assert_equal(live.snapshot, recorded.snapshot)
        errors.extend(np.abs(live.current_lap.split_1 - recorded.current_lap.split_1)[0])
    assert np.isfinite(errors).sum() > 100
    assert np.nanmax(errors) < 0.002


def test_live_forecast_equals_recording_forecast_at_same_timestamp(start_rehearsal, start_follower):
    rehearsal = start_rehearsal(generate_race(np.random.default_rng(1)), pause_at_seconds=0)
    follower, live_tables = start_follower(rehearsal, official=True), []
    for seconds in range(40, 900, 67):
        rehearsal.pause_at_seconds = to_playback_seconds(seconds)
        wait_until(lambda seconds=seconds: get_elapsed_seconds(follower) > seconds - 35)
        live_tables.append(select_public_columns(follower.get_view().live_forecast.current))
    rehearsal.pause_at_seconds = math.inf
    wait_for_view(follower, LiveState.FINISHED)
    recording = next(follower.destination.home.glob("recordings/*.jsonl"))
    assert len({table["time"][0] for table in live_tables}) > 10
    for table in live_tables:
        recorded = lapcast.forecast(recording, time=table["time"][0] + ROUNDING_SECONDS)
        pd.testing.assert_frame_equal(recorded, table[recorded.columns], rtol=0, atol=0.01)


def get_elapsed_seconds(follower):
    forecast = follower.get_view().live_forecast
    return forecast.time - forecast.race.start if forecast else -math.inf
