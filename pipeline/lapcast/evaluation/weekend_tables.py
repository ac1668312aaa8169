"""Aggregates the scores of the previews and the plans into the study's tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lapcast import ratings
from lapcast.catalog import resolve_upcoming_race
from lapcast.common.errors import LapcastError
from lapcast.common.progress import ProgressCallback, ignore_progress
from lapcast.evaluation import strategy_scores
from lapcast.evaluation import weekend_scores as scores
from lapcast.evaluation.metrics import bootstrap_means, format_interval
from lapcast.forecasting.preview import build_race_preview
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.priors import Priors, ranking
from lapcast.race import reference_data
from lapcast.race.position_matrix import POSITION_COLUMN_PATTERN
from lapcast.race.race import Race, RaceKey
from lapcast.training.fit_priors import RankedRace, fit_ranking_weights, iter_ranked_races

VALIDATION_SEASONS = range(2021, 2025)
# A period maps its label to a `DataFrame.query` expression.
VALIDATION_PERIOD = {"2021-24 (chosen on)": f"year < {VALIDATION_SEASONS.stop}"}
VALIDATION_AND_TEST_PERIODS = VALIDATION_PERIOD | {
    f"From {VALIDATION_SEASONS.stop}": f"year >= {VALIDATION_SEASONS.stop}"
}
PUBLISHED_RACES = {"2026 rounds 4-12": "year == 2026 and 4 <= round <= 12"}
# The events on which a published qualifying model was scored.
PUBLISHED_EVENTS = {"2025 rounds 1-3 and 5-8": "year == 2025 and round in (1, 2, 3, 5, 6, 7, 8)"}


def build_tables(
    library: Library, progress: ProgressCallback = ignore_progress
) -> dict[str, pd.DataFrame]:
    """Build the study's tables for the weekend models, by title.

    Raises:
        LapcastError: If `library` has no race with laps from 2021 on.
    """
    history, priors = library.load_history(), Priors(library)
    races = list(_iterate_races(library, history))
    rows_by_table: dict[str, list[scores.Row]] = {name: [] for name in ("grid", "times", "counts")}
    for index, race in enumerate(races):
        key = race.key
        if key.year < VALIDATION_SEASONS.start:
            continue
        progress(f"Scoring the weekend of {key}", index / len(races))
        past = [past_race for past_race in races if past_race.key.year < key.year]
        preview = build_race_preview(race, priors, history, before_qualifying=True)
        preview = preview.set_index("driver").loc[race.entries["driver"]]
        probabilities = preview.filter(regex=POSITION_COLUMN_PATTERN).to_numpy()
        positions = scores.get_official_positions(race, history)
        preview_score = {"before qualifying": scores.compute_rps(probabilities, positions)}
        rows = {
            "grid": [scores.score_grid_forecasts(race, priors, history, past) | preview_score],
            "times": list(scores.score_qualifying_forecasts(race, priors, history)),
        }
        if len(race.laps):
            rows["counts"] = list(scores.compare_event_counts(race, priors, history))
        for name, new_rows in rows.items():
            rows_by_table[name] += [
                {"year": key.year, "round": key.round} | row for row in new_rows
            ]
    if not rows_by_table["counts"]:
        raise LapcastError("Scoring the weekend models needs races from 2021 on in the library.")
    grid, times, counts = map(pd.DataFrame, rows_by_table.values())
    seasons = VALIDATION_PERIOD | {
        str(year): f"year == {year}" for year in _list_test_seasons(grid)
    }
    return {
        "RPS on the grid": _average_by_period(
            grid, seasons | PUBLISHED_RACES, 4, interval_column="blend"
        ),
        "Qualifying time: mean error, in percent": _average_by_period(
            times, seasons | PUBLISHED_EVENTS, 2
        ),
        **strategy_scores.build_tables(library, progress),
        "Counts per race (stops per finisher)": _average_by_period(
            counts, VALIDATION_AND_TEST_PERIODS, 2, ["count", "circuits"], interval_column="real"
        ),
        "Driver ratings as an input to Plackett-Luce, 2021-24": _score_ratings_as_feature(
            priors, history
        ),
    }


def _list_test_seasons(rows: pd.DataFrame) -> list[int]:
    return sorted(set(rows.loc[rows["year"] >= VALIDATION_SEASONS.stop, "year"]))


def _average_by_period(
    rows: pd.DataFrame,
    periods: dict[str, str],
    digits: int,
    group_columns: list[str] | None = None,
    interval_column: str = "",
) -> pd.DataFrame:
    """Average `rows` by period and `group_columns`, with a 95% interval for `interval_column`."""
    keys = ["seasons", *(group_columns or [])]
    rows = pd.concat([rows.query(query).assign(seasons=name) for name, query in periods.items()])
    rows = rows.assign(race=rows.pop("year") * 100 + rows.pop("round"))
    groups = rows.sort_values(keys, kind="stable").groupby(keys)
    table = groups.mean().round(digits).drop(columns="race")
    table.insert(0, "races", groups["race"].nunique())
    if interval_column:
        table[f"{interval_column}, 95%"] = groups[interval_column].agg(
            _format_mean_interval, digits
        )
    return table.reset_index()


def _format_mean_interval(by_race: "pd.Series[float]", digits: int) -> str:
    return format_interval(bootstrap_means(by_race), f".{digits}f")


def _iterate_races(library: Library, history: History) -> Iterator[Race]:
    """Yield every Grand Prix with a result and valid timing, with its laps if they are stored."""
    results = history.results.query(f"year >= {scores.FIRST_LOOKUP_SEASON} and not sprint")
    for year, round_number in sorted(set(zip(results["year"], results["round"], strict=True))):
        if not reference_data.get_race_spec(key := RaceKey(year, round_number), "").timing_fault:
            yield resolve_upcoming_race(key, library, history)


def _score_ratings_as_feature(priors: Priors, history: History) -> pd.DataFrame:
    """Measure the change in RPS when the Plackett-Luce model also gets the driver's rating."""
    races = [
        race
        for race in iter_ranked_races(priors, history)
        if race.key.year < VALIDATION_SEASONS.stop
    ]
    rated_races = []
    for race in races:
        rating = ratings.as_of(race.key, race.result)["driver_rating"]
        rated_races.append(race._replace(features=np.column_stack([race.features, rating])))
    without_ratings = pd.Series(list(_score_ranking_model(races)))
    with_ratings = pd.Series(list(_score_ranking_model(rated_races)))
    row = {
        "RPS without": round(without_ratings.mean(), 4),
        "RPS with": round(with_ratings.mean(), 4),
        "change, 95%": _format_mean_interval(with_ratings - without_ratings, 4),
    }
    return pd.DataFrame([row])


def _score_ranking_model(races: list[RankedRace]) -> Iterator[float]:
    for year in range(
        max(VALIDATION_SEASONS.start, races[0].key.year + 1), VALIDATION_SEASONS.stop
    ):
        weights = fit_ranking_weights(races, year)
        for key, result, features, retirement_probabilities in races:
            if key.year == year and not reference_data.get_race_spec(key, "").timing_fault:
                probabilities = ranking.estimate_position_probabilities(
                    features @ weights, retirement_probabilities
                )
                yield scores.compute_rps(probabilities, result["position"].to_numpy())
