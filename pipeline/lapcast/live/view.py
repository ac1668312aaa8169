"""The live view and up to three hours of its history, for viewers of a delayed broadcast.

Past forecasts are not stored. A forecast depends only on the race at its timestamp, so each is
recomputed from the current race, truncated at that timestamp.
"""

import math
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum
from functools import cached_property, lru_cache
from itertools import count
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library.calendar import Event
from lapcast.race.race import Race

MAX_DELAY_SECONDS = 3 * 3600.0
# Of the views within this interval, only the last is kept.
VIEW_RESOLUTION_SECONDS = 0.5
REPLAY_INTERVAL_SECONDS = 2  # between views rebuilt from a recording after a restart
MAX_WAIT_SECONDS = 1.0  # on Windows, Ctrl-C cannot interrupt a wait
VERSION_COUNTER = count(1)
NO_CROSSING_MESSAGE = (
    "The leader has not crossed the line since Lapcast started. Try on the next lap."
)


class LiveState(Enum):
    """The state of the connection or session. Values are display labels."""

    CONNECTING = "Connecting"  # also while the delayed time precedes the first message
    NEXT_RACE = "Next race"
    WAITING = "Waiting for the start"
    OTHER_SESSION = "Practice or qualifying"
    LIVE = "Live"
    RECONNECTING = "Reconnecting"
    REFUSED = "Refused"
    FINISHED = "Finished"


@dataclass(frozen=True, eq=False)
class LiveForecast:
    """A race and its forecasts at `time`. Successive instances share `completed_laps`."""

    race: Race
    time: float
    completed_laps: pd.DataFrame
    current: pd.DataFrame
    forecaster: Forecaster  # produced both tables

    def truncate_at(self, time: float) -> "LiveForecast":
        """Return the race and forecasts as of `time`, in seconds on the race's clock."""
        if time >= self.time:
            return self
        race = self.race.truncate_at(time)
        race = replace(race, start=min(race.start, time))  # otherwise the start time would leak
        current = self.forecaster.forecast_timestamps(race, [time])
        is_completed = (
            self.completed_laps["lap"] < current["lap"].iloc[0]
            if len(self.completed_laps)
            else slice(0)
        )
        return LiveForecast(race, time, self.completed_laps[is_completed], current, self.forecaster)


@dataclass(eq=False)
class SessionForecast:
    """A mutable holder of one session's latest forecast, shared by all of its views."""

    latest: LiveForecast
    recording_start: float = math.inf  # first time in the recording, if resumed from one


class ForecastReference(NamedTuple):
    """A key from which a session's forecast at `time` can be recomputed."""

    session: SessionForecast
    time: float  # on the race's clock
    sequence_number: int = 0  # distinguishes forecasts with the same time


@dataclass(frozen=True)
class View:
    """The live status and forecast. Viewers share it, so its tables must not be modified."""

    state: LiveState
    detail: str  # a plain sentence, which may quote the feed
    reference: ForecastReference | None = None
    upcoming: Event | None = None  # the race that is next, or about to start
    starts_at: datetime | None = None  # its start in UTC, if the hour is known
    warnings: tuple[str, ...] = ()  # about the follower; data warnings are in `race.notes`
    is_closed: bool = False  # the feed has declared the session over
    age_seconds: float = field(default=math.nan, compare=False)  # since the last message
    version: int = field(default=0, compare=False)  # changes with any field except `age_seconds`

    @cached_property
    def live_forecast(self) -> LiveForecast | None:
        """The forecast at this view's time, if there is a race."""
        return _resolve_forecast(self.reference) if self.reference else None

    @property
    def race(self) -> Race | None:
        """The race as of this view's time, if any."""
        return self.live_forecast.race if self.live_forecast else None

    @property
    def laps(self) -> pd.DataFrame | None:
        """The table of `Forecaster.forecast_laps` with explanations, ending at this view's time."""
        return _concatenate_forecasts(self.live_forecast) if self.live_forecast else None


@lru_cache(maxsize=8)
def _resolve_forecast(reference: ForecastReference) -> LiveForecast:
    return reference.session.latest.truncate_at(reference.time)


@lru_cache(maxsize=8)
def _concatenate_forecasts(live_forecast: LiveForecast) -> pd.DataFrame:
    if live_forecast.completed_laps.empty:
        return live_forecast.current
    return pd.concat([live_forecast.completed_laps, live_forecast.current], ignore_index=True)


class Timeline:
    """A history of views on the monotonic clock, for one writer and any number of readers.

    The lists are copy-on-write, so reading needs no lock.
    """

    def __init__(self, initial_view: View) -> None:
        self._views = [(time.monotonic(), initial_view)]
        self._published = threading.Condition()
        self._subscribers: list[Callable[[], object]] = []  # guarded by `_published`
        self._arrival_times: list[float] = []
        self._leader_crossings: list[float] = []
        # The publication time and reference of the first forecast after a restart.
        self._resumed: tuple[float, ForecastReference] | None = None

    @property
    def latest(self) -> View:
        """The most recently published view."""
        return self._views[-1][1]

    @property
    def has_messages(self) -> bool:
        """Whether any message has arrived."""
        return bool(self._arrival_times)

    def publish_view(self, view: View) -> None:
        """Append `view` if it differs from the latest, and drop views that no delay can reach."""
        now, views = time.monotonic(), self._views
        if view != self.latest:
            if len(views) > 1 and now - views[-2][0] < VIEW_RESOLUTION_SECONDS:
                views = views[:-1]
            views = [*views, (now, replace(view, version=next(VERSION_COUNTER)))]
        if oldest_index := max(
            bisect_right(views, now - MAX_DELAY_SECONDS, key=itemgetter(0)) - 1, 0
        ):
            views, self._resumed = views[oldest_index:], None
        with self._published:
            if views is not self._views:
                self._views = views
                self._published.notify_all()
                for callback in self._subscribers:
                    callback()
        was_recorded = view.reference and view.reference.session.recording_start < math.inf
        if (
            view.reference
            and was_recorded
            and not oldest_index
            and self.has_messages
            and not self._resumed
        ):
            self._resumed = now, view.reference

    @contextmanager
    def subscribe_to_views(self, callback: Callable[[], object]) -> Iterator[None]:
        """Call `callback` on the writer's thread after each publication within the context."""
        with self._published:
            self._subscribers.append(callback)
        try:
            yield
        finally:
            with self._published:
                self._subscribers.remove(callback)

    def record_message_arrival(self) -> None:
        """Record that a message has just arrived."""
        if (
            not self._arrival_times
            or time.monotonic() - self._arrival_times[-1] > VIEW_RESOLUTION_SECONDS
        ):
            self._arrival_times = _append_current_time(self._arrival_times)

    def record_leader_crossing(self) -> None:
        """Record that the leader has just crossed the line."""
        self._leader_crossings = _append_current_time(self._leader_crossings)

    def get_view(self, delay_seconds: float) -> View:
        """Return the view as it was `delay_seconds` ago, clipped to [0, `MAX_DELAY_SECONDS`]."""
        views, arrival_times, resumed = self._views, self._arrival_times, self._resumed
        view_time = time.monotonic() - (
            min(delay_seconds, MAX_DELAY_SECONDS) if delay_seconds > 0 else 0
        )
        if (
            resumed
            and view_time < resumed[0]
            and (recorded := _build_recorded_view(resumed[1], resumed[0] - view_time))
        ):
            return recorded
        index = bisect_right(views, view_time, key=itemgetter(0))
        if not index:
            wait_seconds = math.ceil(views[0][0] - view_time)
            detail = (
                "Lapcast started less than your delay ago. "
                f"The feed reaches you in {wait_seconds} s."
            )
            return View(LiveState.CONNECTING, detail, version=-wait_seconds)
        arrival_count = bisect_right(arrival_times, view_time)
        return replace(
            views[index - 1][1],
            age_seconds=view_time - arrival_times[arrival_count - 1] if arrival_count else math.nan,
        )

    def iter_views(self, delay_seconds: float) -> Iterator[View]:
        """Yield each view `delay_seconds` after its publication. A slow reader skips views."""
        previous = None
        while True:
            with self._published:
                views, view_time = self._views, time.monotonic() - delay_seconds
                index = bisect_right(views, view_time, key=itemgetter(0))
                if not index or views[index - 1][1] is previous:
                    next_time = views[index][0] if index < len(views) else math.inf
                    self._published.wait(min(next_time - view_time, MAX_WAIT_SECONDS))
                    continue
            previous = views[index - 1][1]
            yield previous

    def estimate_broadcast_delay(self, delay_seconds: float) -> float:
        """Return the delay nearest to `delay_seconds` at which the leader is now on the line.

        Raises:
            LapcastError: If the leader has not crossed the line within `MAX_DELAY_SECONDS`.
        """
        now = time.monotonic()
        candidates = [
            now - crossing
            for crossing in self._leader_crossings
            if now - crossing <= MAX_DELAY_SECONDS
        ]
        if not candidates:
            raise LapcastError(NO_CROSSING_MESSAGE)
        return round(min(candidates, key=lambda candidate: abs(candidate - delay_seconds)), 1)


def _build_recorded_view(resumed: ForecastReference, seconds_before: float) -> View | None:
    """Rebuild the view `seconds_before` the restart; None if the recording starts later."""
    view_time = (resumed.time - seconds_before) // REPLAY_INTERVAL_SECONDS * REPLAY_INTERVAL_SECONDS
    if view_time < resumed.session.recording_start:
        return None
    forecast = resumed.session.latest
    race, states = forecast.race, forecast.current["state"].to_numpy()
    state, description = (LiveState.LIVE, "is under way")
    if view_time < race.start:
        state, description = LiveState.WAITING, "has not started yet"
    elif np.any(states == "finished") and view_time >= race.get_lap_timestamps().iloc[-1]:
        state, description = LiveState.FINISHED, "has finished"
    reference = ForecastReference(resumed.session, view_time)
    return View(
        state,
        f"The {race.name} {description}.",
        reference,
        version=-int(MAX_DELAY_SECONDS + view_time),
    )


def _append_current_time(times: list[float]) -> list[float]:
    now = time.monotonic()
    return [*times[max(bisect_right(times, now - MAX_DELAY_SECONDS) - 1, 0) :], now]
