"""Scores a user's forecasts, Lapcast's and the position lookup's on the same rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.evaluation import evaluate, metrics
from lapcast.evaluation.metrics import bootstrap_sums, compute_interval
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.race.race import Race, RaceKey
from lapcast.race.rules.points import get_points_by_position
from lapcast.sources.files.forecasts_file import KEY_COLUMNS
from lapcast.training.samples import get_outcome, list_usable_races


def compare_forecasts(
    library: Library, forecaster: Forecaster, user_forecasts: pd.DataFrame
) -> pd.DataFrame:
    """Compute each metric that the columns of `user_forecasts` allow.

    Args:
        library: The races and their results.
        forecaster: The source of Lapcast's forecasts.
        user_forecasts: `KEY_COLUMNS`, and expected points or event probabilities.

    Returns:
        A row per metric for each of the grid, laps 1-3 and the later laps. `attrs["notes"]` has
        the caveats.

    Raises:
        LapcastError: If no row matches a lap of a stored Grand Prix that has a result.
    """
    forecast_columns = [str(name) for name in user_forecasts.columns.drop(KEY_COLUMNS)]
    user_forecasts = user_forecasts.rename(
        columns={name: f"yours_{name}" for name in forecast_columns}
    )
    has_probabilities = forecast_columns != ["expected_points"]
    rows = _build_reference_rows(
        library, forecaster, user_forecasts, with_probabilities=has_probabilities
    )
    rows = rows.merge(user_forecasts, on=KEY_COLUMNS)
    if rows.empty:
        raise LapcastError(
            f"No row matches a completed lap on {', '.join(KEY_COLUMNS)}. "
            "Drivers are written as three letters, such as VER."
        )
    stages = pd.cut(rows["lap"], [-1, 0, 3, np.inf], labels=["grid", "1-3", "from 4"])
    scores = [
        {"laps": stage} | row
        for stage, part in reversed(list(rows.groupby(stages, observed=True)))
        for column in forecast_columns
        for row in _score_column(part.dropna(subset=f"yours_{column}"), column)
    ]
    table = pd.DataFrame(scores)
    table.attrs["notes"] = _build_notes(rows, user_forecasts)
    return table


def _build_reference_rows(
    library: Library, forecaster: Forecaster, user_forecasts: pd.DataFrame, with_probabilities: bool
) -> pd.DataFrame:
    """Build the labels, Lapcast's forecasts and the lookup's for the user's races."""
    history = forecaster.history
    stored = [key for key in list_usable_races(library, history) if not key.sprint]
    requested = set(map(RaceKey, user_forecasts["year"], user_forecasts["round"]))
    if not (keys := [key for key in stored if key in requested]):
        raise LapcastError(
            f"Your library has none of these Grands Prix with a result. Run `lapcast fetch "
            f"{min(requested)}`."
        )
    tables = []
    for race in map(library.load_race, keys):
        laps = user_forecasts.loc[
            (user_forecasts["year"] == race.key.year) & (user_forecasts["round"] == race.key.round)
        ]
        if (laps["lap"] > 0).any():
            forecast = forecaster.forecast_crossings(race)[["round", *evaluate.FORECAST_COLUMNS]]
            tables.append(evaluate.build_labeled_laps(race, history).join(forecast))
        if (laps["lap"] == 0).any():
            tables.append(_build_grid_rows(race, forecaster))
    rows = pd.concat(tables, ignore_index=True)
    if not with_probabilities:
        return rows
    earlier = [key for key in stored if key.year < keys[-1].year]
    past = [evaluate.build_labeled_laps(library.load_race(key), history) for key in earlier]
    return evaluate.add_lookup_probabilities(rows, pd.concat(past or [rows[:0]], ignore_index=True))


def _build_grid_rows(race: Race, forecaster: Forecaster) -> pd.DataFrame:
    forecast = forecaster.forecast_lap(race, 0, explain=False).set_index("driver")
    forecast = forecast.loc[
        race.entries["driver"], ["year", "round", "lap", *evaluate.FORECAST_COLUMNS]
    ]
    result = get_outcome(race, forecaster.history)
    points_by_position = get_points_by_position(race.key, race.grid.max() + 1)
    return forecast.reset_index().assign(
        race=str(race.key),
        sprint=race.key.sprint,
        progress=0.0,
        position=race.grid,
        finish=result["finish"],
        points=points_by_position[result["paid_position"] - 1],
        lookup=points_by_position[race.grid - 1],
    )


def _score_column(rows: pd.DataFrame, column: str) -> Iterator[dict[str, Any]]:
    event = column.removeprefix("p_")
    lookup = "lookup" if column == "expected_points" else f"lookup_{event}"
    forecasts = rows[[f"yours_{column}", column, lookup]]
    forecasts = forecasts.set_axis(["yours", "lapcast", "lookup"], axis=1)
    if rows.empty:
        return
    if column == "expected_points":
        errors = forecasts.sub(rows["points"], axis=0)
        yield _build_score_row("R²", errors**2, rows, _compute_r2)
        yield _build_score_row("MAE", errors.abs(), rows, _compute_mean_loss)
        return
    outcomes = metrics.get_event_outcomes(rows, event)
    yield _build_score_row(
        f"Brier {event}", forecasts.sub(outcomes, axis=0) ** 2, rows, _compute_mean_loss
    )
    if event == "win" and outcomes.any():
        log_losses = -forecasts[outcomes].clip(lower=metrics.MIN_LOG_LOSS_PROBABILITY).apply(np.log)
        yield _build_score_row("Log loss win", log_losses, rows[outcomes], _compute_mean_loss)


def _compute_mean_loss(sums: Any, name: str) -> Any:
    return sums[name] / sums["rows"]


def _compute_r2(sums: Any, name: str) -> Any:
    total_sum_of_squares = sums["squares"] - sums["points"] ** 2 / sums["rows"]
    return 1 - sums[name] / np.where(total_sum_of_squares > 0, total_sum_of_squares, np.nan)


def _build_score_row(
    name: str, losses: pd.DataFrame, rows: pd.DataFrame, compute_metric: Callable[[Any, str], Any]
) -> dict[str, Any]:
    """Build one metric's row, with a paired bootstrap interval of the difference."""
    terms = losses.assign(rows=1, points=rows["points"], squares=rows["points"] ** 2)
    totals, race_count = terms.sum(skipna=False), rows["race"].nunique()
    values = {
        source: float(compute_metric(totals, source)) for source in ("yours", "lapcast", "lookup")
    }
    resamples = bootstrap_sums(terms, rows["race"])
    differences = compute_metric(resamples, "yours") - compute_metric(resamples, "lapcast")
    low, high = compute_interval(differences) if race_count > 1 else (np.nan, np.nan)
    return {
        "measure": name,
        "races": race_count,
        "rows": len(rows),
        **values,
        "difference": values["yours"] - values["lapcast"],
        "low": low,
        "high": high,
    }


def _build_notes(matched: pd.DataFrame, user_forecasts: pd.DataFrame) -> list[str]:
    notes = []
    if unmatched_count := len(user_forecasts) - len(matched):
        notes.append(
            f"{unmatched_count:,} of {len(user_forecasts):,} rows are left out: they match no "
            "completed lap of a stored Grand Prix with a result and sound timing."
        )
    if (matched["year"] < 2020).any():
        notes.append("Lapcast's models have seen the races before 2020, which flatters it there.")
    return notes
