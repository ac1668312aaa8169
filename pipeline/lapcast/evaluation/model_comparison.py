"""Scores two models on the same rows, with an interval for the difference."""

import numpy as np
import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.evaluation import metrics
from lapcast.evaluation.evaluate import build_labeled_laps
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.model import Model
from lapcast.library import Library
from lapcast.training.samples import list_season_races


def score_model_pair(
    library: Library,
    forecaster: Forecaster,
    seasons: list[int],
    model: Model,
    baseline: Model | None,
) -> pd.DataFrame:
    """Build the table of `lapcast.compare_models`."""
    keys = [key for key in list_season_races(library, seasons) if not key.sprint]
    if not keys:
        raise LapcastError(f"Your library has only sprints in {seasons}, which are not scored.")
    for name, given in {"model": model, "baseline": baseline}.items():
        if given and keys[0].order <= given.through.order:
            raise LapcastError(
                f"`{name}` was trained up to {given.through}. Score it on later seasons."
            )
    forecasters = {
        "model": forecaster.copy_with_model(model),
        "baseline": forecaster.copy_with_model(baseline),
    }
    tables = []
    for race in map(library.load_race, keys):
        table = build_labeled_laps(race, forecaster.history)
        for name, each in forecasters.items():
            forecast = each.forecast_crossings(race)
            table[name], table[f"{name}_win"] = forecast["expected_points"], forecast["p_win"]
        tables.append(table[table["lap"] >= metrics.FIRST_SCORED_LAP])
    rows = pd.concat(tables, ignore_index=True)
    scores = {name: _score_forecast(rows, name) for name in forecasters}
    resampled = {name: _bootstrap_forecast(rows, name) for name in forecasters}
    table = pd.DataFrame(scores).rename_axis("metric")
    table["difference"] = table["model"] - table["baseline"]
    differences = resampled["model"] - resampled["baseline"]
    table[["low", "high"]] = [metrics.compute_interval(differences[name]) for name in table.index]
    return table


def _score_forecast(rows: pd.DataFrame, name: str) -> dict[str, float]:
    accuracy = metrics.compute_accuracy(rows, name)
    log_loss = metrics.compute_win_log_loss(rows, name)
    return {"R²": accuracy["R²"], "MAE": accuracy["MAE"], "Log loss win": log_loss}


def _bootstrap_forecast(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Compute the metrics of `_score_forecast` on each resample of the races."""
    won = metrics.get_event_outcomes(rows, "win")
    loss = -np.log(rows[f"{name}_win"].clip(metrics.MIN_LOG_LOSS_PROBABILITY)) * won
    sums = metrics.bootstrap_sums(pd.DataFrame({"loss": loss, "count": won}), rows["race"])
    return pd.DataFrame(metrics.bootstrap_accuracy(rows, name)).assign(
        **{"Log loss win": sums["loss"] / sums["count"]}
    )
