"""Times to read and to fit the ratings."""

from collections.abc import Iterator
from pathlib import Path

from lapcast.library import Library
from lapcast.ratings import paper
from lapcast.ratings.fitting import fit_ratings, prepare_starts
from lapcast.ratings.starts import list_missing_seasons
from lapcast.ratings.store import PAPER_YEAR, as_of, load_shipped_ratings
from lapcast_dashboard.benchmarks.timing import Timing, measure_seconds


def iter_timings(library: Library, data_directory: Path | None) -> Iterator[Timing]:
    """Time reading the ratings, and fitting them if `library` has every season."""
    ratings = load_shipped_ratings()
    yield Timing(
        "read the ratings", "as shipped", measure_seconds(load_shipped_ratings.__wrapped__)
    )
    seconds = measure_seconds(lambda: as_of(ratings.last_race, ratings.grid))
    yield Timing("ratings before a race", f"{len(ratings.grid)} cars", seconds)
    history = library.load_history()
    if list_missing_seasons(history, max(history.results["year"], default=PAPER_YEAR)):
        return
    starts = prepare_starts(history)
    input_label = f"{len(starts):,} starts since 1950"
    yield Timing(
        "fit the main rating model", input_label, measure_seconds(lambda: paper.fit_ranking(starts))
    )
    yield Timing(
        "fit every rating model", input_label, measure_seconds(lambda: fit_ratings(history), 1)
    )
