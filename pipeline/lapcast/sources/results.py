"""Updates the library's calendar, results and qualifying.

A Jolpica `DownloadError` is returned rather than raised, since the archives may still respond.
"""

from contextlib import suppress
from datetime import timedelta

import pandas as pd

from lapcast import priors
from lapcast.common.errors import LapcastError
from lapcast.common.progress import ProgressCallback, ignore_progress, scale_progress
from lapcast.library import Library, calendar
from lapcast.race import reference_data
from lapcast.race.race import RaceKey
from lapcast.sources.archive import qualifying
from lapcast.sources.download_errors import DownloadError
from lapcast.sources.jolpica import history as jolpica

FIRST_SUPPORTED_YEAR = 2011  # the first season with pit stops
QUALIFYING_WINDOW = timedelta(days=2)  # either side of the Grand Prix's start time


def update_calendar(
    year: int, library: Library, progress: ProgressCallback = ignore_progress
) -> DownloadError | None:
    """Download the calendar of `year`, and return Jolpica's error if that fails.

    Rounds can be renumbered, so the bundled calendar is used only for a past season.
    """
    current_year = pd.Timestamp.now().year
    if not FIRST_SUPPORTED_YEAR <= year <= current_year + 1:
        raise LapcastError(f"There are no laps for {year}. They run from 2011 to this season.")
    is_stored = year in library.load_history().calendar["year"].to_numpy()
    if (
        year < current_year
        and str(year) in reference_data.load_reference_table("seasons")
        and not is_stored
    ):
        return None
    try:
        progress(f"Downloading the {year} calendar", 0)
        jolpica.fetch_calendar(year, library)
    except DownloadError as error:
        return error
    return None


def update_results(
    year: int, library: Library, progress: ProgressCallback = ignore_progress
) -> DownloadError | None:
    """Download the results of `year` and `year - 1`, and return Jolpica's error if that fails.

    Form estimates use no earlier season.
    """
    try:
        jolpica.fetch_history([year, year - 1], library, progress)
    except DownloadError as error:
        return error
    return None


def update_qualifying(key: RaceKey, library: Library) -> None:
    """Download the current weekend's qualifying from the open archive, if Jolpica lacks it."""
    history, key = library.load_history(), key._replace(sprint=False)
    start_time = calendar.get_start_time(key, history)
    is_current_weekend = (
        start_time and abs(start_time - pd.Timestamp.now("UTC")) < QUALIFYING_WINDOW
    )
    if is_current_weekend and history.get_qualifying(key).empty and history.get_result(key).empty:
        library.add_history(qualifying.download_qualifying(key, history))


def update_library(library: Library, progress: ProgressCallback = ignore_progress) -> None:
    """Update the results, calendar, qualifying and priors for the next race's forecast.

    Raises:
        DownloadError: Jolpica failed. All available data is stored first.
    """
    year = pd.Timestamp.now().year
    jolpica_error = update_results(year, library, scale_progress(progress, 0, 0.8))
    if not jolpica_error and not calendar.find_next_race(library.load_history()):
        jolpica_error = update_calendar(year + 1, library)
    if key := calendar.find_next_race(library.load_history()):
        with suppress(LapcastError):  # for example, qualifying has not been run yet
            update_qualifying(key, library)
    priors.update_priors(library, scale_progress(progress, 0.8, 1))
    if jolpica_error:
        raise jolpica_error
