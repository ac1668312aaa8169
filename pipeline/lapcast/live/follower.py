"""A background thread that shares one feed connection and one forecast among all viewers."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from lapcast.common.errors import LapcastError
from lapcast.common.storage import get_mtime_ns
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.library.copies import Origin
from lapcast.library.history import History
from lapcast.live import status
from lapcast.live.client import FeedClient, Outage
from lapcast.live.followed_session import FollowedSession
from lapcast.live.view import ForecastReference, LiveState, Timeline, View
from lapcast.race.race import Race, RaceKey
from lapcast.sources.feed.protocol import Message
from lapcast.sources.feed.session import FINISHED_STATUSES, get_session_key

FORECAST_INTERVAL_SECONDS = 2.0  # gaps also change between events
SAVE_RETRY_SECONDS = 5.0  # after a failed save, such as on a full disk
RESULTS_INTERVAL_SECONDS = 1800.0  # so that qualifying results are loaded before the race
MAX_REHEARSAL_RECORDINGS = 3

logger = logging.getLogger(__name__)


class Follower:
    """Follows F1's feed, or the one at `url`.

    Races and recordings are written to `destination`, which is `library` for F1's feed and its
    `rehearsals/` subdirectory for any other.
    """

    def __init__(self, library: Library, url: str | None = None) -> None:
        self.library = library
        self._stop_event = threading.Event()
        self._client = FeedClient(url, self._stop_event)
        self.url, self.official = self._client.url, self._client.official
        self.destination = library if self.official else Library(library.home / "rehearsals")
        self._timeline = Timeline(View(LiveState.CONNECTING, "Connecting to the feed."))
        self._thread = threading.Thread(target=self._follow_feed, name="follower", daemon=True)
        self._start_lock = threading.Lock()
        self._followed: FollowedSession | None = None
        self._outage: Outage | None = None
        self._warnings: dict[str, str] = {}
        self._history, self._history_mtime_ns = History(), -1
        self._forecaster: Forecaster | None = None
        self._reference: ForecastReference | None = None
        self._forecast_revision: int | None = None  # None forces a new forecast
        self._last_forecast_time = 0.0
        self._was_current = False
        self._unsaved_races: dict[RaceKey, Race] = {}
        self._last_save_attempt = 0.0
        self.last_race: Race | None = None  # the most recently finished race
        self._next_race_cache: tuple[View, float] | None = None

    def start(self) -> Self:
        """Start the background threads without blocking. Repeated calls have no effect."""
        with self._start_lock:
            if not self._thread.ident:
                self._thread.start()
                if self.official:
                    threading.Thread(
                        target=self._fetch_results, name="results", daemon=True
                    ).start()
        return self

    def stop(self) -> None:
        """Signal the threads to stop, and wait up to 3 s for the feed thread."""
        self._stop_event.set()
        if self._thread.ident:
            self._thread.join(3)

    def get_view(self, delay_seconds: float = 0) -> View:
        """Return the view as it was `delay_seconds` ago."""
        return self._timeline.get_view(delay_seconds)

    def iter_views(self, delay_seconds: float = 0) -> Iterator[View]:
        """Yield each new view, `delay_seconds` late, and block between them."""
        return self._timeline.iter_views(delay_seconds)

    def subscribe_to_views(self, callback: Callable[[], object]) -> AbstractContextManager[None]:
        """Return a context in which each new view calls `callback`, which must not block."""
        return self._timeline.subscribe_to_views(callback)

    def estimate_broadcast_delay(self, delay_seconds: float) -> float:
        """Return the delay nearest to `delay_seconds` at which the leader is now on the line."""
        return self._timeline.estimate_broadcast_delay(delay_seconds)

    def _follow_feed(self) -> None:
        self._reload_history()
        with self._capture_warning("resume"):
            self._resume_session()
        for batch in self._client:
            if isinstance(batch, Outage):
                self._outage = batch
            elif batch:
                self._outage = None
                self._timeline.record_message_arrival()
                with self._capture_warning("feed"):
                    self._dispatch_messages(batch)
            elif self._followed and self._followed.recorder.error_message:
                self._followed.recorder.append_messages([])
            if (
                self._unsaved_races
                and time.monotonic() - self._last_save_attempt > SAVE_RETRY_SECONDS
            ):
                self._save_races()
            with self._capture_warning("view"):
                self._timeline.publish_view(
                    replace(self._build_view(), warnings=self._list_warnings())
                )
        if self._followed:
            self._followed.recorder.close()

    def _resume_session(self) -> None:
        """Reload the latest session of F1's feed, or delete old rehearsal recordings."""
        paths = sorted(
            self._recording_directory.glob("session-*.jsonl"), key=lambda path: path.stat().st_mtime
        )
        if paths and self.official:
            self._follow_session(paths[-1].stem.removeprefix("session-"))
        if not self.official:
            for path in paths[:-MAX_REHEARSAL_RECORDINGS]:
                path.unlink()

    @property
    def _recording_directory(self) -> Path:
        return self.destination.home / "recordings"

    def _follow_session(self, key: str) -> None:
        if self._followed:
            self._followed.recorder.close()
            self._enqueue_and_save_race(self._followed)
        logger.info("Following session %s.", key)
        self._followed = FollowedSession(key, self._recording_directory, self._history)
        self._reference = self._forecast_revision = None

    def _dispatch_messages(self, messages: Sequence[Message]) -> None:
        for index, message in enumerate(messages):
            key = get_session_key(message)
            if key and not (self._followed and key == self._followed.session.key):
                if self._followed:
                    self._followed.process_messages(messages[:index])
                self._follow_session(key)
                return self._dispatch_messages(messages[index:])
        if self._followed:
            previous_lead_lap = self._followed.session.lead_lap
            self._followed.process_messages(messages)
            if self._followed.session.lead_lap > previous_lead_lap:
                self._timeline.record_leader_crossing()
        return None

    def _build_view(self) -> View:
        self._reload_history()
        followed, view = self._followed, None
        if followed:
            session = followed.session
            is_current = status.is_current_session(session, followed.has_recent_timing)
            self._client.in_session = is_current and session.status not in FINISHED_STATUSES
            self._update_forecast(followed, is_current)
            view = status.build_session_view(session, self._reference) if is_current else None
        if view and view.state == LiveState.FINISHED:
            self.last_race = view.reference.session.latest.race if view.reference else None
            return view
        if self._outage:
            return status.build_outage_view(self._outage, self._reference)
        if not self._timeline.has_messages:
            return View(LiveState.CONNECTING, "Connecting to the feed.", self._reference)
        if view:
            return view
        if not self._next_race_cache or time.monotonic() - self._next_race_cache[1] > 60:
            self._next_race_cache = status.build_next_race_view(self._history), time.monotonic()
        return self._next_race_cache[0]

    def _update_forecast(self, followed: FollowedSession, is_current: bool) -> None:
        session = followed.session
        running = is_current and session.status == "Started" and not self._outage
        is_outdated = (
            running and self._reference and followed.builder.current_time > self._reference.time
        )
        changed = session.revision != self._forecast_revision or is_current != self._was_current
        if changed or (
            is_outdated and time.monotonic() - self._last_forecast_time > FORECAST_INTERVAL_SECONDS
        ):
            self._forecast_revision, self._last_forecast_time = session.revision, time.monotonic()
            if is_current:
                with self._capture_warning("forecast"):
                    self._reference = self._compute_forecast(followed)
            if session.status in FINISHED_STATUSES or not is_current:
                self._enqueue_and_save_race(followed)
        self._was_current = is_current
        if not is_current:
            self._reference = None

    def _enqueue_and_save_race(self, followed: FollowedSession) -> None:
        with self._capture_warning("race"):
            if race := followed.build_storable_race():
                self._unsaved_races[race.key] = race
        self._save_races()

    def _save_races(self) -> None:
        self._last_save_attempt = time.monotonic()
        with self._capture_warning("library", "The race will be stored once this is put right. "):
            for key, race in list(self._unsaved_races.items()):
                self.destination.save_race(race, Origin.FEED)
                del self._unsaved_races[key]

    def _reload_history(self) -> None:
        """Reload the history if any process has modified its file."""
        mtime_ns = get_mtime_ns(self.library.history_path)
        if mtime_ns != self._history_mtime_ns:
            self._history_mtime_ns = mtime_ns
            self._history, self._forecaster = History(), None
            with self._capture_warning("history"):
                self._history = self.library.load_history()
            self._forecast_revision = self._next_race_cache = None
            if self._followed:
                self._followed.set_history(self._history)

    def _compute_forecast(self, followed: FollowedSession) -> ForecastReference | None:
        if not self._forecaster:
            damaged = "history" in self._warnings  # an empty library is then used instead
            self._forecaster = Forecaster(
                Library(self._recording_directory) if damaged else self.library
            )
        return followed.update_forecast(self._forecaster)

    def _fetch_results(self) -> None:
        from lapcast.sources.results import update_library

        while not self._stop_event.is_set():
            with self._capture_warning("results", "Recent results are not up to date. "):
                update_library(self.library)
            self._stop_event.wait(
                RESULTS_INTERVAL_SECONDS / 6
                if "results" in self._warnings
                else RESULTS_INTERVAL_SECONDS
            )

    @contextmanager
    def _capture_warning(self, step: str, prefix: str = "") -> Iterator[None]:
        """Convert an exception into a warning, which is displayed until `step` next succeeds."""
        try:
            yield
            self._warnings.pop(step, None)
        except LapcastError as error:
            self._warnings[step] = f"{prefix}{error}"
        except Exception as error:
            if step not in self._warnings:
                logger.exception("The follower's %s step failed.", step)
            self._warnings[step] = f"{prefix}The {step} step failed ({type(error).__name__})."

    def _list_warnings(self) -> tuple[str, ...]:
        recorder_error = self._followed.recorder.error_message if self._followed else ""
        return tuple(filter(None, [recorder_error, *list(self._warnings.values())]))
