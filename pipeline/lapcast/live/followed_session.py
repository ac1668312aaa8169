"""The recording, forecasts and final race of the session being followed."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library.history import History
from lapcast.live.recorder import Recorder
from lapcast.live.view import ForecastReference, LiveForecast, SessionForecast
from lapcast.race.race import DEMO, Race
from lapcast.sources.feed.formats import RecordingReader
from lapcast.sources.feed.identity import UNKNOWN_ROUND, is_race_session
from lapcast.sources.feed.protocol import SNAPSHOT_TOPIC, Message
from lapcast.sources.feed.race_builder import RaceBuilder
from lapcast.sources.feed.recording import TOPICS
from lapcast.sources.feed.session import CLOSED_STATUSES, Session

MAX_SUSPENSION_SECONDS = 3 * 3600.0


class FollowedSession:
    """One live session, resumed from its recording in `recording_directory` if that exists."""

    def __init__(self, key: str, recording_directory: Path, history: History) -> None:
        self.session = Session(key)
        self.recorder = Recorder(recording_directory / f"session-{key}.jsonl")
        self._last_timing_time = -math.inf
        self.set_history(history)
        with suppress(LapcastError):
            for message in RecordingReader(self.recorder.path, TOPICS):
                self.session.process_message(message)
        self._resumed = bool(self.session.cars)
        self._session_forecast: SessionForecast | None = None
        self._forecast_counter = count()

    def set_history(self, history: History) -> None:
        """Replace the history and clear the forecasts, since results and ids may have changed."""
        self.builder = RaceBuilder(self.session, history)
        self._clear_forecasts()

    def _clear_forecasts(self) -> None:
        self._completed_forecasts = pd.DataFrame()
        self._completed_laps: set[int] = set()

    def process_messages(self, messages: Sequence[Message]) -> None:
        """Append `messages` to the recording and apply them to the session."""
        # F1 resends the same state until the next session.
        if self.session.status in CLOSED_STATUSES:
            messages = [m for m in messages if m.topic not in (SNAPSHOT_TOPIC, "Heartbeat")]
        self.recorder.append_messages(messages)
        for message in messages:
            self.session.process_message(message)
        if any(message.topic == "TimingData" for message in messages):
            self._last_timing_time = time.time()

    @property
    def has_recent_timing(self) -> bool:
        """Whether a `TimingData` delta has arrived within `MAX_SUSPENSION_SECONDS`."""
        return time.time() - self._last_timing_time < MAX_SUSPENSION_SECONDS

    def build_race(self) -> Race | None:
        """Return the race so far, or None if the session has no cars or is not a race."""
        return (
            self.builder.build_race()
            if self.session.cars and is_race_session(self.session.info)
            else None
        )

    def update_forecast(self, forecaster: Forecaster) -> ForecastReference | None:
        """Forecast the current time and each lap completed since the previous call.

        Returns:
            A reference to the new forecast, or None if there is no race.
        """
        if (race := self.build_race()) is None:
            return None
        previous_race = self._session_forecast.latest.race if self._session_forecast else race
        timestamps = race.get_lap_timestamps()
        completed = timestamps.iloc[:-1]
        same_entries = previous_race.entries["driver"].equals(race.entries["driver"])
        lap_retracted = not self._completed_laps.issubset(completed.index)
        if previous_race.start != race.start or not same_entries or lap_retracted:
            self._clear_forecasts()
        new_laps = completed[~completed.index.isin(self._completed_laps)]
        current_time = max(self.builder.current_time, timestamps.iloc[-1])
        table = forecaster.forecast_timestamps(
            race, np.append(new_laps.to_numpy(), current_time), explain=True
        )
        if len(new_laps):
            first_current_row = len(table) - len(race.entries)
            self._append_completed_forecasts(table.iloc[:first_current_row])
            self._completed_laps.update(new_laps.index)
            table = table.iloc[first_current_row:].reset_index(drop=True)
        forecast = LiveForecast(race, current_time, self._completed_forecasts, table, forecaster)
        recording_start = (
            self.session.first_time - self.builder.origin if self._resumed else math.inf
        )
        self._session_forecast = self._session_forecast or SessionForecast(
            forecast, recording_start
        )
        self._session_forecast.latest = forecast
        return ForecastReference(self._session_forecast, current_time, next(self._forecast_counter))

    def _append_completed_forecasts(self, forecasts: pd.DataFrame) -> None:
        parts = [self._completed_forecasts, forecasts] if self._completed_laps else [forecasts]
        table = pd.concat(parts, ignore_index=True)
        if not table["lap"].is_monotonic_increasing:
            table = table.sort_values("lap", kind="stable", ignore_index=True)
        self._completed_forecasts = table

    def build_storable_race(self) -> Race | None:
        """Return the race if any lap was received and it has a valid library key, else None."""
        race = self.build_race() if self.session.received_lap_count else None
        return race if race and race.key != DEMO and race.key.round != UNKNOWN_ROUND else None
