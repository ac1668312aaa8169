"""The reference laps of the Track tab, and their background downloads."""

import threading
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from lapcast.common.errors import LapcastError
from lapcast.common.storage import get_mtime_ns
from lapcast.library import Library
from lapcast.library.reference_laps import get_reference_lap_path, read_reference_lap
from lapcast.race.race import DEMO, RaceKey
from lapcast.sources.archive.telemetry import fetch_reference_lap, has_archived_telemetry
from lapcast.track.reference_lap import ReferenceLap
from lapcast.track.synthetic_laps import build_invented_lap
from lapcast_dashboard.state.job import Job


class TrackMapStatus(NamedTuple):
    """A race's reference lap, or the reason that it has none."""

    lap: ReferenceLap | None = None
    is_downloading: bool = False
    error: str = ""  # of the last download, or of the stored file


class TrackMaps:
    """Downloads each race's reference lap once; after a failure, only on request."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._jobs: dict[RaceKey, Job[None]] = {}
        self._lock = threading.Lock()

    def request_lap(self, key: RaceKey) -> TrackMapStatus:
        """Return the status of the race `key`. The first request for a missing lap downloads it."""
        if not has_archived_telemetry(key):
            return TrackMapStatus(build_invented_lap() if key == DEMO else None)
        path = get_reference_lap_path(self._library, key)
        job = self._jobs.get(key)
        if not (job and (job.is_running or job.error)) and not path.exists():
            self.start_download(key)
            job = self._jobs[key]
        if job and job.is_running:
            return TrackMapStatus(is_downloading=True)
        try:
            return TrackMapStatus(_read_cached_lap(path, get_mtime_ns(path)))
        except LapcastError as error:
            return TrackMapStatus(error=job.error if job and job.error else str(error))

    def start_download(self, key: RaceKey) -> None:
        """Start downloading the reference lap of the race `key`, unless that is in progress."""
        with self._lock:
            job = self._jobs.get(key)
            if has_archived_telemetry(key) and not (job and job.is_running):
                self._jobs[key] = Job(lambda _: fetch_reference_lap(key, self._library))


@cache
def get_track_maps(library: Library) -> TrackMaps:
    """Return the `TrackMaps` that all viewers of `library` share."""
    return TrackMaps(library)


@lru_cache(maxsize=8)
def _read_cached_lap(path: Path, mtime_ns: int) -> ReferenceLap:
    """Read the lap at `path`. `mtime_ns` is only part of the cache key."""
    return read_reference_lap(path)
