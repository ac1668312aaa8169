"""Background downloads that viewers have requested."""

import threading
import time
from collections.abc import Callable

from lapcast import priors
from lapcast.common.errors import LapcastError
from lapcast.common.progress import ProgressCallback, scale_progress
from lapcast.library import Library, calendar
from lapcast.race.race import RaceKey
from lapcast.sources import fetch, results
from lapcast_dashboard.state.job import Job

RECENT_RACE = "latest"  # both a race name and a job name
WEEKEND_UPDATE_JOB = "catching up"
WEEKEND_UPDATE_INTERVAL_SECONDS = 600.0


class DownloadManager:
    """Runs at most one download job per name.

    Attributes:
        jobs: The latest job of each name. A name is a race key, `<year> races`, `<year> dates`,
            `RECENT_RACE` or `WEEKEND_UPDATE_JOB`.
    """

    def __init__(self, library: Library) -> None:
        self.library = library
        self.jobs: dict[str, Job[None]] = {}
        self._lock = threading.Lock()
        self._races_before_recent: list[RaceKey] = []
        self._last_update_time = -WEEKEND_UPDATE_INTERVAL_SECONDS

    @property
    def has_running_job(self) -> bool:
        """Whether any download is running."""
        with self._lock:
            return any(job.is_running for job in self.jobs.values())

    @property
    def is_recent_race_pending(self) -> bool:
        """Whether `download_recent_race` is running, and has not yet stored a race's laps."""
        is_running = bool(self.get_running_job(RECENT_RACE))
        return is_running and self.library.list_races() == self._races_before_recent

    def get_running_job(self, name: object) -> Job[None] | None:
        """Return the job named `str(name)`, or None if it is not running."""
        job = self.jobs.get(str(name))
        return job if job and job.is_running else None

    def cancel_job(self, name: str) -> None:
        """Cancel the job called `name`, if it is running."""
        if job := self.get_running_job(name):
            job.cancel()

    def download_race(self, key: RaceKey) -> None:
        """Start downloading the race `key`. If it is already stored, any failure fails the job."""

        def run_download(progress: ProgressCallback) -> None:
            was_stored = key in self.library
            notes = fetch.fetch_race(key, self.library, progress).notes
            stored_notes = self.library.load_race(key).notes
            if was_stored and (failures := [note for note in notes if note not in stored_notes]):
                raise LapcastError(" ".join(failures))

        self._start_job(str(key), run_download)

    def download_recent_race(self) -> None:
        """Start downloading a recent Grand Prix."""
        self._races_before_recent = self.library.list_races()
        self._start_job(RECENT_RACE, lambda progress: fetch.fetch_recent(self.library, progress))

    def get_error(self, name: str) -> str:
        """Return the error of the latest job called `name`, or an empty string."""
        return job.error if (job := self.jobs.get(name)) else ""

    def download_season(self, year: int) -> None:
        """Start downloading the races of `year`. The job fails if any race does."""

        def run_download(progress: ProgressCallback) -> None:
            outcomes = fetch.fetch_season(year, self.library, progress)
            if errors := [error for _, error in outcomes if isinstance(error, LapcastError)]:
                raise LapcastError(f"{len(errors)} of the races did not come. {errors[0]}")

        self._start_job(f"{year} races", run_download)

    def download_calendar(self, year: int) -> None:
        """Start downloading the calendar, results and qualifying of `year`, without laps."""

        def run_download(progress: ProgressCallback) -> None:
            if error := results.update_results(year, self.library, progress):
                raise error
            if not calendar.list_season_events(year, self.library.load_history()):
                raise LapcastError(f"Jolpica does not have the {year} calendar yet.")

        self._start_job(f"{year} dates", run_download)

    def update_weekend(self, force: bool = False) -> None:
        """Start updating the next race's weekend data.

        Args:
            force: Start even within `WEEKEND_UPDATE_INTERVAL_SECONDS` of the last attempt.
        """
        if force or time.time() - self._last_update_time >= WEEKEND_UPDATE_INTERVAL_SECONDS:
            self._last_update_time = time.time()
            self._start_job(
                WEEKEND_UPDATE_JOB, lambda progress: results.update_library(self.library, progress)
            )

    def _start_job(self, name: str, target: Callable[[ProgressCallback], object]) -> None:
        def run_download(progress: ProgressCallback) -> None:
            try:
                target(scale_progress(progress, 0, 0.95))
            finally:  # fetching a future race fails, but still stores recent results
                priors.update_priors(self.library)

        with self._lock:
            if not self.get_running_job(name):
                self.jobs[name] = Job(run_download)
