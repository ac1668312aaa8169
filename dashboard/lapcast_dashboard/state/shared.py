"""State that all viewers share: the library, its forecasts, the live follower and the downloads."""

import threading
from functools import lru_cache

from lapcast import catalog
from lapcast.common.errors import LapcastError
from lapcast.common.storage import get_mtime_ns
from lapcast.forecasting.forecaster import Forecaster, get_forecaster
from lapcast.library import Library
from lapcast.library.calendar import find_race
from lapcast.live.follower import Follower
from lapcast.live.rehearsal.server import Rehearsal
from lapcast.live.view import View
from lapcast.race.race import DEMO, Race, RaceKey
from lapcast_dashboard.state.downloads import RECENT_RACE, DownloadManager
from lapcast_dashboard.state.job import schedule_background_call
from lapcast_dashboard.state.race_forecasts import RaceForecasts

FOLLOWED_RACE = "followed"  # the race name of the last race that finished live
NO_FOLLOWED_RACE_MESSAGE = "No race has been followed to its end since Lapcast started."
REHEARSAL_SPEED = 10.0  # multiple of real time
PRELOAD_DELAY_SECONDS = 1.0  # long enough for the first paint


class SharedState:
    """The server's state. It contacts F1 or Jolpica only when a viewer's request needs to."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.home_page = "replay"  # the page of a URL with no query
        self.delay: float | None = None  # seconds, from `--delay`
        self.downloads = DownloadManager(library)
        self.rehearsal: Rehearsal | None = None
        self._feed_follower: Follower | None = None
        self._rehearsal_follower: Follower | None = None
        self._rehearsed_race: Race | None = None  # finished in a rehearsal that has since ended
        self._lock = threading.RLock()  # concurrent viewers wait for one computation

    @property
    def forecaster(self) -> Forecaster:
        """The forecaster for the library's current contents."""
        with self._lock:
            return get_forecaster(self.library)

    def resolve_race_key(self, name: str) -> RaceKey:
        """Return the key of the race `name`; if empty, the latest stored race, or else the demo."""
        if name == FOLLOWED_RACE:
            return self.get_followed_forecasts().race.key
        if name and name != RECENT_RACE:
            return find_race(name, self.forecaster.history)
        return [DEMO, *self.library.list_races()][-1]

    def has_race(self, key: RaceKey) -> bool:
        """Return whether `key` is the demo or is in the library."""
        return key == DEMO or key in self.library

    @property
    def followed_race(self) -> Race | None:
        """The last race that finished live or in a rehearsal, if any."""
        follower = self.follower
        return (follower.last_race if follower else None) or self._rehearsed_race

    def get_followed_forecasts(self) -> RaceForecasts:
        """Return the forecasts of `followed_race`, even if it is not stored."""
        if not (race := self.followed_race):
            raise LapcastError(NO_FOLLOWED_RACE_MESSAGE)
        with self._lock:
            return _compute_followed_forecasts(race, self.forecaster)

    def get_replay_forecasts(self, key: RaceKey) -> RaceForecasts:
        """Return the forecasts of the stored race `key`, cached until its file changes."""
        with self._lock:
            return _load_replay_forecasts(
                self.library, key, self.forecaster, get_mtime_ns(self.library.get_race_path(key))
            )

    @property
    def follower(self) -> Follower | None:
        """The rehearsal's follower if there is one, or else the feed's, which keeps running."""
        return self._rehearsal_follower or self._feed_follower

    def get_live_forecasts(self, view: View) -> RaceForecasts | None:
        """Return the forecasts in `view`, or None if it has none yet."""
        with self._lock:
            return _build_live_forecasts(view)

    def connect_feed(self, url: str | None) -> None:
        """Start following the feed at `url` (F1's if None), unless one is already followed."""
        with self._lock:
            self._feed_follower = self._feed_follower or Follower(self.library, url).start()

    def start_rehearsal(self, name: str) -> None:
        """Serve and follow the race `name` as a local feed; if not stored, the latest race."""
        is_unavailable = name == FOLLOWED_RACE and not self.followed_race
        key = self.resolve_race_key("" if is_unavailable else name)
        race = catalog.load_by_key(
            key if self.has_race(key) else self.resolve_race_key(""), self.library
        )
        if race.laps.empty:
            raise LapcastError(f"{race.key} has no laps to rehearse. Pick another race.")
        with self._lock:
            self.stop_rehearsal()
            self.rehearsal = Rehearsal(race, REHEARSAL_SPEED).start()
            self._rehearsal_follower = Follower(self.library, self.rehearsal.url).start()

    def set_rehearsal_speed(self, speed: float) -> None:
        """Set the rehearsal's speed as a multiple of real time. Ignore a `speed` of 0 or less."""
        if self.rehearsal and speed > 0:
            self.rehearsal.speed = speed

    def stop_rehearsal(self) -> None:
        """Stop the rehearsal and its follower, if they are running."""
        with self._lock:
            if self._rehearsal_follower and self.rehearsal:
                self._rehearsal_follower.stop()
                self.rehearsal.stop()
                self._rehearsed_race = self._rehearsal_follower.last_race or self._rehearsed_race
            self._rehearsal_follower = self.rehearsal = None

    def close(self) -> None:
        """Stop both followers and the rehearsal server."""
        for service in (self._rehearsal_follower, self.rehearsal, self._feed_follower):
            if service:
                service.stop()


@lru_cache(maxsize=8)
def _load_replay_forecasts(
    library: Library, key: RaceKey, forecaster: Forecaster, mtime_ns: int
) -> RaceForecasts:
    """Load and forecast a stored race. `mtime_ns` is only part of the cache key."""
    race = catalog.load_by_key(key, library)
    forecasts = RaceForecasts(race, forecaster.forecast_laps(race), forecaster)
    schedule_background_call(forecasts.narrator.prefetch_attributions, PRELOAD_DELAY_SECONDS)
    return forecasts


@lru_cache(maxsize=1)
def _compute_followed_forecasts(race: Race, forecaster: Forecaster) -> RaceForecasts:
    return RaceForecasts(race, forecaster.forecast_laps(race), forecaster)


@lru_cache(maxsize=8)
def _build_live_forecasts(view: View) -> RaceForecasts | None:
    if not (forecast := view.live_forecast) or (table := view.laps) is None:
        return None
    return RaceForecasts(forecast.race, table, forecast.forecaster, forecast.time)
