"""Fits every ratings table from the history of results."""

import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.common.progress import ProgressCallback, ignore_progress
from lapcast.library.history import History
from lapcast.mixed_models import Z95
from lapcast.race.race import RaceKey
from lapcast.ratings import paper
from lapcast.ratings.before_race import compute_pre_race_ratings
from lapcast.ratings.starts import FIRST_SEASON, build_starts_table, list_missing_seasons
from lapcast.ratings.store import Ratings, as_of

FIRST_TIMED_SEASON = 2018  # pre-race ratings are stored from this season on


def prepare_starts(history: History, last_season: int | None = None) -> pd.DataFrame:
    """Build the input of the paper's models: every start from 1950 to `last_season`.

    No value depends on a later season.

    Raises:
        LapcastError: If `history` has no results for one of the seasons.
    """
    last_season = last_season or max(history.results["year"], default=FIRST_SEASON)
    if missing := list_missing_seasons(history, last_season):
        raise LapcastError(
            f"Your library has no results for {missing[0]}, and ratings need every season from"
            f" {FIRST_SEASON}. Download them by adding --refit to `lapcast ratings`."
        )
    starts = build_starts_table(history)
    return paper.add_model_columns(starts[starts["year"] <= last_season])


def fit_ratings(
    history: History, last_season: int | None = None, progress: ProgressCallback = ignore_progress
) -> Ratings:
    """Fit every table of `Ratings` on the seasons up to `last_season`; by default, all."""
    starts = prepare_starts(history, last_season)
    last_race = RaceKey(*starts[["year", "round"]].iloc[-1].tolist())
    rankings = {}
    for index, condition in enumerate((None, "wet", "street")):
        progress("Ranking drivers", index / 10)
        rankings[condition or "overall"] = paper.fit_ranking(starts, condition)
    ranking = pd.concat(rankings, names=["conditions", None]).reset_index("conditions")
    progress("Following careers", 0.3)
    careers = paper.fit_careers(starts)
    progress("Dividing the variance between driver and car", 0.4)
    shares = paper.fit_variance_shares(starts)

    races = starts.loc[starts["year"] >= FIRST_TIMED_SEASON, ["year", "round"]].drop_duplicates()
    next_race = RaceKey(last_race.year, last_race.round + 1)
    keys = [
        *(RaceKey(*race) for race in races.to_numpy().tolist()),
        next_race,
        RaceKey(last_race.year + 1, 1),
    ]
    form = compute_pre_race_ratings(
        starts, keys, lambda message, fraction: progress(message, 0.7 + 0.3 * fraction)
    )
    entries = history.get_result(last_race)  # includes non-starters
    grid = _build_grid_table(entries, as_of(next_race, entries, form))
    return Ratings(last_race, ranking.reset_index(drop=True), careers, shares, grid, form)


def _build_grid_table(entries: pd.DataFrame, ratings: pd.DataFrame) -> pd.DataFrame:
    """Build `Ratings.grid`: each entry's rating, and its two components with 95% intervals."""
    grid = entries[["driver_id", "driver", "name", "team_id", "team"]].copy()
    grid["rating"] = ratings["driver_rating"] + ratings["car_rating"]
    for component in ("driver", "car"):
        rating, margin = ratings[f"{component}_rating"], Z95 * ratings[f"{component}_sd"]
        grid[f"{component}_rating"] = rating
        grid[f"{component}_low"] = rating - margin
        grid[f"{component}_high"] = rating + margin
    return grid.sort_values("rating", ascending=False, ignore_index=True)
