"""Downloads races into the library. A failure of one service does not block the others."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.common.progress import ProgressCallback, ignore_progress, scale_progress
from lapcast.library import Library, calendar
from lapcast.library.copies import Origin
from lapcast.library.history import History
from lapcast.race.race import DEMO, Race, RaceKey
from lapcast.sources import adapters
from lapcast.sources.archive.telemetry import fetch_reference_lap
from lapcast.sources.download_errors import PUBLICATION_HINT, DownloadError
from lapcast.sources.jolpica import laps as jolpica_laps
from lapcast.sources.jolpica.client import Client
from lapcast.sources.results import update_calendar, update_qualifying, update_results

MAX_CONCURRENT_DOWNLOADS = 4  # races
ARCHIVE_SOURCES = ("fastf1", "archive")
FALLBACK_RACE_KEY = RaceKey(2025, 1)
FetchOutcomes = Iterator[tuple[RaceKey, Race | LapcastError]]


class RaceNotRunError(LapcastError):
    """The race has not started. Its calendar, recent results and qualifying have been stored."""


def fetch_race(
    key: RaceKey, library: Library, progress: ProgressCallback = ignore_progress
) -> Race:
    """Download and store a race, then the results of its season and the previous one.

    Returns:
        The stored race, with an additional note for each download that failed.

    Raises:
        RaceNotRunError: The race has not started.
        LapcastError: `key` is not in the calendar, or no source has its laps.
    """
    if key == DEMO:
        raise LapcastError("The demo is built in. Fetch a real race, such as 2025-1.")
    jolpica_error = update_calendar(key.year, library, progress)
    ((_, outcome),) = _fetch_races([key], library, jolpica_error, progress)
    if isinstance(outcome, LapcastError):
        raise outcome
    return outcome


def fetch_season(
    year: int, library: Library, progress: ProgressCallback = ignore_progress
) -> FetchOutcomes:
    """Download and store each sprint and Grand Prix of `year` that has started.

    Yields:
        Each race's key, with the stored race or the error that prevented its download.
    """
    jolpica_error = update_calendar(year, library, progress)
    keys = [event.key for event in calendar.list_season_events(year, library.load_history())]
    if not keys:
        raise jolpica_error or LapcastError(f"There is no calendar for {year} yet.")
    for key, outcome in _fetch_races(keys, library, jolpica_error, progress):
        if not isinstance(outcome, RaceNotRunError):
            yield key, outcome
        elif key == keys[0]:
            raise outcome


def fetch_recent(library: Library, progress: ProgressCallback = ignore_progress) -> Race:
    """Download the latest completed Grand Prix in the calendar, falling back to an older one.

    Raises:
        LapcastError: Every download failed. An older race that was already stored is no fallback.
    """
    history, errors = library.load_history(), []
    latest_keys = calendar.list_completed_races(history)[-2:]
    for key in dict.fromkeys((*latest_keys[::-1], FALLBACK_RACE_KEY)):
        title = _format_title(key, history)
        progress(f"Downloading the {title}", 0)
        if key not in library:
            failures = _download_from_archives(key, library)
            errors.append(" ".join([f"Cannot fetch the {title}.", *map(str, failures)]))
        elif errors:
            raise LapcastError(errors[0])
        if key in library:
            break
    return fetch_race(key, library, progress)


def find_race(name: str, library: Library, progress: ProgressCallback = ignore_progress) -> RaceKey:
    """Resolve `name` as `calendar.find_race` does, updating the calendar if it names an event."""
    year = name.strip()[:4]
    if year.isdecimal() and not name[5:].partition("-")[0].isdecimal():
        jolpica_error = update_calendar(int(year), library, progress)
        if jolpica_error and not calendar.list_season_events(int(year), library.load_history()):
            raise jolpica_error
    return calendar.find_race(name, library.load_history())


def _fetch_races(
    keys: list[RaceKey],
    library: Library,
    jolpica_error: DownloadError | None,
    progress: ProgressCallback,
) -> FetchOutcomes:
    """Download the laps before the results, so that a race can be displayed earlier."""
    history = library.load_history()
    started_keys = (key for key in keys if _is_race_started(key, history))
    pending_keys = [
        key
        for key in started_keys
        if not any(map(_is_download_complete, _list_archive_copies(key, library)))
    ]
    failures = _download_concurrently(pending_keys, library, scale_progress(progress, 0, 0.5))
    jolpica_error = jolpica_error or update_results(
        keys[0].year, library, scale_progress(progress, 0.5, 0.8)
    )
    for index, key in enumerate(keys):
        race_progress = scale_progress(
            progress, 0.8 + 0.2 * index / len(keys), 0.8 + 0.2 * (index + 1) / len(keys)
        )
        try:
            yield (
                key,
                _finalize_race(key, library, failures.get(key, []), jolpica_error, race_progress),
            )
        except LapcastError as error:
            yield key, error


def _download_concurrently(
    keys: Sequence[RaceKey], library: Library, progress: ProgressCallback
) -> dict[RaceKey, list[LapcastError]]:
    """Download `keys` from the archives in a thread pool, and return each race's errors."""
    history, failures = library.load_history(), {}
    if keys:
        progress(f"Downloading the {_format_title(keys[0], history)}", 0)
    pool = ThreadPoolExecutor(MAX_CONCURRENT_DOWNLOADS)
    try:
        futures = {pool.submit(_download_from_archives, key, library): key for key in keys}
        for completed_count, future in enumerate(as_completed(futures), 1):
            failures[futures[future]] = future.result()
            title = _format_title(futures[future], history)
            progress(
                f"{completed_count} of {len(keys)} races: the {title}", completed_count / len(keys)
            )
    finally:
        pool.shutdown(cancel_futures=True)
    return failures


def _download_from_archives(key: RaceKey, library: Library) -> list[LapcastError]:
    """Store the race from the first archive that has it, and return the preceding errors."""
    history, failures = library.load_history(), []
    for downloader in adapters.iter_archive_downloaders(key.year):
        try:
            library.save_race(
                downloader.download_race(key, history, Client(library.home, lambda _: None))
            )
        except LapcastError as error:
            failures.append(error)
        else:
            with suppress(LapcastError):  # the Track tab tries again, and reports a failure
                fetch_reference_lap(key, library)
            break
    return failures


def _finalize_race(
    key: RaceKey,
    library: Library,
    failures: list[LapcastError],
    jolpica_error: DownloadError | None,
    progress: ProgressCallback,
) -> Race:
    """Load the stored race with its failures as notes. Use Jolpica's laps if no archive had it."""
    history, steps = library.load_history(), count()

    def report_progress(detail: str) -> None:
        fraction = 1 - 0.85 ** next(steps)  # the step count is unknown
        progress(f"Downloading the {_format_title(key, history)} from Jolpica: {detail}", fraction)

    if key not in library:
        _check_race_started(key, library, jolpica_error)
    if not _list_archive_copies(key, library):
        try:
            if jolpica_error and history.get_result(key).empty:
                raise jolpica_error
            library.save_race(
                jolpica_laps.download_race(key, history, Client(library.home, report_progress))
            )
        except LapcastError as error:
            failures = [*failures, error]
            if key not in library:
                sentences = [f"Cannot fetch {key}.", *map(str, failures)]
                if _is_race_recent(key, history) and not isinstance(error, DownloadError):
                    sentences.append(PUBLICATION_HINT)
                raise type(error)(" ".join(sentences)) from None
    failure_notes = [
        *map(str, failures),
        *[f"Results may be missing: {jolpica_error}"] * bool(jolpica_error),
    ]
    race = library.load_race(key)
    progress(f"The {_format_title(key, history)} is stored", 1)
    return replace(race, notes=tuple(dict.fromkeys([*race.notes, *failure_notes])))


def _list_archive_copies(key: RaceKey, library: Library) -> list[Race]:
    """Return the copies downloaded from an archive. Any other copy may be partial or corrupt."""
    downloads = (copy for copy in library.read_race_copies(key) if copy.origin == Origin.DOWNLOAD)
    return [copy.content for copy in downloads if copy.content.source in ARCHIVE_SOURCES]


def _is_download_complete(race: Race) -> bool:
    """Return whether a download has race control messages, weather and its pit entry times."""
    exit_count = race.laps.loc[race.laps["lap"] > 1, "pit_out"].count()
    has_pit_entries = race.laps["pit_in"].count() >= exit_count / 4
    has_weather = race.source == "fastf1" or not race.weather.empty  # F1's archive can lack it
    return has_pit_entries and has_weather and not race.messages.empty


def _is_race_started(key: RaceKey, history: History) -> bool:
    """Return whether `key` is in the calendar and its start time is not in the future."""
    start_time = calendar.get_start_time(key, history)
    return bool(calendar.get_event(key, history).circuit_id) and not (
        start_time and start_time > pd.Timestamp.now("UTC")
    )


def _is_race_recent(key: RaceKey, history: History) -> bool:
    """Return whether `key` started so recently that a source may still publish it."""
    start_time = calendar.get_start_time(key, history)
    return bool(
        start_time and start_time + jolpica_laps.FINALIZATION_DELAY > pd.Timestamp.now("UTC")
    )


def _check_race_started(
    key: RaceKey, library: Library, jolpica_error: DownloadError | None
) -> None:
    """Raise an error if `key` is not in the calendar or has not started."""
    history = library.load_history()
    event, start_time = calendar.get_event(key, history), calendar.get_start_time(key, history)
    if not event.circuit_id:
        raise jolpica_error or LapcastError(
            f"The {key.year} calendar has no {key}. Check the round."
        )
    if start_time and start_time > pd.Timestamp.now("UTC"):
        with suppress(LapcastError):
            update_qualifying(key, library)
        if len(library.load_history().get_qualifying(key)):
            stored_subject = "Its qualifying is"
        elif jolpica_error:
            raise RaceNotRunError(
                f"The {_format_title(key, history)} starts on {start_time:%d %B}. {jolpica_error}"
            )
        else:
            stored_subject = "The calendar and recent results are"
        raise RaceNotRunError(
            f"The {_format_title(key, history)} has not been run: it starts on {start_time:%d %B}. "
            f"{stored_subject} stored, for `lapcast preview {key}`."
        )


def _format_title(key: RaceKey, history: History) -> str:
    return f"{key.year} {calendar.get_event(key, history).name}"
