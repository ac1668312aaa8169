"""Driver and car ratings since 1950. The fitting code is imported lazily, to keep loading fast."""

from datetime import UTC, datetime

import pandas as pd

from lapcast.common.progress import ProgressCallback, ignore_progress
from lapcast.library import Library
from lapcast.ratings.starts import list_missing_seasons, list_unfinished_seasons
from lapcast.ratings.store import (
    PAPER_RATINGS_FILE_NAME,
    PAPER_YEAR,
    RATINGS_FILE_NAME,
    Ratings,
    as_of,
    load,
    load_shipped_ratings,
)

__all__ = ["Ratings", "as_of", "load", "rank_drivers", "refit_ratings"]


def rank_drivers(library: Library, last_season: int | None = None) -> pd.DataFrame:
    """Return the drivers by descending rating, using no season after `last_season`.

    With `last_season`, the ratings are refitted if the library has every season up to it.

    Raises:
        LapcastError: If the library lacks a season and no stored ratings end at `last_season`.
    """
    latest = load(library)
    if last_season is None:
        return latest.best()
    history = library.load_history()
    last_known_season = max([latest.last_race.year, *history.results["year"].unique()])
    last_season = min(last_season, last_known_season)
    if list_missing_seasons(history, last_season):
        if last_season == PAPER_YEAR:
            return load_shipped_ratings(PAPER_RATINGS_FILE_NAME).best()
        if last_season >= latest.last_race.year:
            return latest.best()
    from lapcast.ratings import fitting, paper

    return paper.fit_ranking(fitting.prepare_starts(history, last_season)).round(4)


def refit_ratings(
    library: Library, last_season: int | None = None, progress: ProgressCallback = ignore_progress
) -> None:
    """Download the library's missing and unfinished seasons, up to `last_season`.

    If `last_season` is None, also refit the ratings and store them in the library.
    """
    from lapcast.ratings.fitting import fit_ratings
    from lapcast.sources.jolpica import history as jolpica

    current_year = datetime.now(UTC).year
    history, last_year = library.load_history(), min(last_season or current_year, current_year)
    years = list_missing_seasons(history, last_year) + list_unfinished_seasons(history, last_year)
    jolpica.fetch_history(sorted(set(years)), library, progress)
    if last_season is None:
        ratings = fit_ratings(library.load_history(), None, progress)
        ratings.write_file(library.home / RATINGS_FILE_NAME)
