"""Scores the shipped models on the library, with the position lookup as the baseline."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.common.progress import ProgressCallback
from lapcast.evaluation import metrics
from lapcast.evaluation.metrics import FIRST_SEASON, LAST_AVERAGED_SEASON, format_interval
from lapcast.explanation.absolute_attribution import CONTRIBUTIONS
from lapcast.features.pre_race import PreRace
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.race.race import Race, RaceKey
from lapcast.race.rules.points import get_points_by_position
from lapcast.training.samples import get_outcome, list_usable_races, restrict_to_jolpica_data
from lapcast.training.workers import batch_races, map_parallel

FORECAST_COLUMNS = ["expected_points", "median_points", "p_win", "p_podium", "p_points", "p_retire"]


def build_labeled_laps(race: Race, history: History) -> pd.DataFrame:
    """Build a row per completed lap, with the official result and the baseline forecasts.

    `lookup`, `grid_lookup` and `previous_lookup` are the points for the car's current position,
    grid slot and position one lap earlier.
    """
    laps, result = race.laps, get_outcome(race, history)
    car = race.get_car_indices(laps["driver"])
    position = laps["position"].fillna(laps.groupby("lap").cumcount() + 1).astype(int)
    points_by_position = get_points_by_position(race.key, len(race.entries) + 1)
    grid = (
        race.entries["grid"]
        .fillna(len(points_by_position))
        .to_numpy(int)
        .clip(1, len(points_by_position))[car]
    )
    previous_position = position.groupby(laps["driver"]).shift().fillna(position).astype(int)
    return pd.DataFrame(
        {
            "race": str(race.key),
            "year": race.key.year,
            "sprint": race.key.sprint,
            "circuit": race.circuit_id,
            "driver": laps["driver"],
            "lap": laps["lap"],
            "progress": laps["lap"] / laps["lap"].max(),
            "position": position,
            "finish": result["finish"][car],
            "retired": result["retired"][car],
            "points": points_by_position[result["paid_position"][car] - 1],
            "lookup": points_by_position[position - 1],
            "grid_lookup": points_by_position[grid - 1],
            "previous_lookup": points_by_position[previous_position - 1],
        }
    )


def forecast_laps(
    library: Library, keys: Sequence[RaceKey], progress: ProgressCallback, omitted_source: str = ""
) -> pd.DataFrame:
    """Join the shipped models' `FORECAST_COLUMNS` to `build_labeled_laps` for the races `keys`.

    Args:
        library: The races and their results.
        keys: The races to forecast.
        progress: Receives the completed fraction.
        omitted_source: "history" withholds the results, grid and driver ids from the forecast.
            "fastf1" restricts it to the timing that Jolpica supplies.
    """
    races = [library.load_race(key) for key in keys]
    batches = [(batch, library, omitted_source) for batch in batch_races(races)]
    return pd.concat(
        map_parallel(_forecast_batch, batches, "Forecasting", progress), ignore_index=True
    )


def _forecast_batch(races: list[Race], library: Library, omitted_source: str) -> pd.DataFrame:
    forecaster, tables = Forecaster(library), []
    history = forecaster.history
    if omitted_source == "history":
        forecaster.pre_race = PreRace(History(), forecaster.priors)
    for race in races:
        model_input = restrict_to_jolpica_data(race) if omitted_source == "fastf1" else race
        if omitted_source == "history":  # the entries that a laps file alone provides
            entries = race.entries.assign(grid=np.nan, driver_id=race.entries["driver"].str.lower())
            model_input = replace(race, entries=entries)
        forecast = forecaster.forecast_crossings(model_input)[FORECAST_COLUMNS]
        tables.append(build_labeled_laps(race, history).join(forecast))
    return pd.concat(tables)


def build_evaluation_rows(library: Library, progress: ProgressCallback) -> pd.DataFrame:
    """Build a row per lap from `FIRST_SEASON`, with the forecast and the lookup's probabilities.

    Raises:
        LapcastError: If `library` has no usable Grand Prix from `FIRST_SEASON` on.
    """
    history = library.load_history()
    keys = list_usable_races(library, history)
    recent = [key for key in keys if key.year >= FIRST_SEASON]
    if all(key.sprint for key in recent):
        raise LapcastError(
            f"The library has no Grand Prix from {FIRST_SEASON} on to score. "
            "Run `lapcast fetch 2025` first."
        )
    rows = forecast_laps(library, recent, progress)
    earlier_laps = [
        build_labeled_laps(library.load_race(key), history)
        for key in keys
        if key.year < FIRST_SEASON
    ]
    return add_lookup_probabilities(rows, pd.concat([*earlier_laps, rows], ignore_index=True))


def add_lookup_probabilities(rows: pd.DataFrame, past: pd.DataFrame) -> pd.DataFrame:
    """Add a `lookup_<event>` column for each event to `rows` in place, and return `rows`.

    Its value is the event's frequency in the Grands Prix of earlier seasons in `past`, for the same
    position and the same tenth of the race.
    """

    def compute_cell_index(table: pd.DataFrame) -> "pd.Series[int]":
        return table["position"].clip(upper=20) * 10 + metrics.compute_bin_index(table["progress"])

    past = past[~past["sprint"]]
    for event in metrics.MAX_POSITION_BY_EVENT:
        for year, season in rows.groupby("year"):
            earlier_seasons = past[past["year"] < year]
            rate = (
                metrics.get_event_outcomes(earlier_seasons, event)
                .groupby(compute_cell_index(earlier_seasons))
                .mean()
            )
            rows.loc[season.index, f"lookup_{event}"] = compute_cell_index(season).map(rate)
    return rows


def select_scored_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Select the rows of Grands Prix from `metrics.FIRST_SCORED_LAP` on."""
    return rows[~rows["sprint"] & (rows["lap"] >= metrics.FIRST_SCORED_LAP)]


def compute_accuracy_with_baseline(rows: pd.DataFrame) -> dict[str, float]:
    """Compute R² and MAE for Lapcast's forecast and for the position lookup."""
    lookup = metrics.compute_accuracy(rows, "lookup")
    baseline = {f"Lookup {metric}": value for metric, value in lookup.items()}
    return metrics.compute_accuracy(rows, "expected_points") | baseline


def score_seasons(rows: pd.DataFrame) -> pd.DataFrame:
    """Compute the metrics of Lapcast and the lookup by season, and their mean over seasons."""
    table = []
    for year, season in select_scored_rows(rows).groupby("year"):
        for name, column, prefix in (
            ("Lapcast", "expected_points", "p"),
            ("Lookup", "lookup", "lookup"),
        ):
            median = "median_points" if name == "Lapcast" else column
            table.append(
                {"Season": str(year), "Forecast": name}
                | metrics.compute_accuracy(season, column)
                | {"R² interval": format_interval(metrics.bootstrap_accuracy(season, column)["R²"])}
                | {"MAE of the median": metrics.compute_accuracy(season, median)["MAE"]}
                | {"Exact": metrics.compute_rank_metrics(season, column)["Exact"]}
                | metrics.compute_brier_scores(season, prefix)
                | {"Log loss win": metrics.compute_win_log_loss(season, prefix)}
                | {"Tail ratio": metrics.compute_tail_ratio(season, prefix)}
            )
    scores = pd.DataFrame(table)
    averaged = scores[scores["Season"].astype(int) <= LAST_AVERAGED_SEASON]
    means = averaged.groupby("Forecast", as_index=False).mean(numeric_only=True)
    # A ratio of rare counts is pooled, since one season holds only a few such finishes.
    pooled = select_scored_rows(rows[rows["year"] <= LAST_AVERAGED_SEASON])
    prefixes = means["Forecast"].map({"Lapcast": "p", "Lookup": "lookup"})
    means["Tail ratio"] = [metrics.compute_tail_ratio(pooled, prefix) for prefix in prefixes]
    span = f"Mean of {averaged['Season'].min()}-{averaged['Season'].max()}"
    return pd.concat([scores, means.assign(Season=span, **{"R² interval": ""})], ignore_index=True)


def compute_calibration(rows: pd.DataFrame) -> pd.DataFrame:
    """Compute each event's calibration bins, as `forecast, observed, rows, event, races`."""
    bins = []
    for event, outcomes in _get_outcomes_by_event(rows).items():
        probability = rows[f"p_{event}"]
        race_counts = (
            rows["race"].groupby(metrics.compute_bin_index(probability)).nunique().to_numpy()
        )
        bins.append(
            metrics.compute_calibration_bins(probability, outcomes).assign(
                event=event, races=race_counts
            )
        )
    return pd.concat(bins, ignore_index=True)


def compute_calibration_near_70_percent(rows: pd.DataFrame) -> pd.DataFrame:
    """Compute the frequency of events forecast at 65% to 75%, as `event, observed, races`."""
    masks = {
        event: rows[f"p_{event}"].between(0.65, 0.75) for event in metrics.MAX_POSITION_BY_EVENT
    }
    outcomes = _get_outcomes_by_event(rows)
    return pd.DataFrame(
        {
            "event": event,
            "observed": outcomes[event][mask].mean(),
            "races": rows["race"][mask].nunique(),
        }
        for event, mask in masks.items()
        if mask.any()
    )


def _get_outcomes_by_event(rows: pd.DataFrame) -> dict[str, "pd.Series[bool]"]:
    outcomes = {
        event: metrics.get_event_outcomes(rows, event) for event in metrics.MAX_POSITION_BY_EVENT
    }
    return outcomes | {"retire": rows["retired"]}


def compute_calibration_errors(rows: pd.DataFrame) -> pd.DataFrame:
    """Compute each event's expected calibration error, by season and over all seasons."""
    rows = select_scored_rows(rows)
    periods = [*rows.groupby("year"), ("All", rows)]
    return pd.DataFrame(
        {"Season": str(name)}
        | {
            str(event): metrics.compute_calibration_error(bins)
            for event, bins in compute_calibration(part).groupby("event", sort=False)
        }
        for name, part in periods
    )


def score_by_group(rows: pd.DataFrame, groups: "pd.Series[Any]") -> pd.DataFrame:
    """Compute the accuracy of Lapcast and the lookup for each value of `groups`."""
    return pd.DataFrame(
        {groups.name: name, "Races": part["race"].nunique()} | compute_accuracy_with_baseline(part)
        for name, part in rows.groupby(groups)
    )


def score_by_lap(rows: pd.DataFrame) -> pd.DataFrame:
    """Compute the accuracy by lap, up to lap 57, which most Grands Prix reach."""
    rows = rows[~rows["sprint"] & (rows["lap"] <= 57)]
    return score_by_group(rows, rows["lap"])


def compute_feature_importance(library: Library) -> pd.DataFrame:
    """Compute the mean absolute SHAP on the last 24 Grands Prix, as `label, reason, points`."""
    forecaster = Forecaster(library)
    keys = [key for key in list_usable_races(library, forecaster.history) if not key.sprint][-24:]
    tables = (
        forecaster.forecast_timestamps(race, race.get_lap_timestamps().to_numpy()[1::5])
        for race in map(library.load_race, keys)
    )
    rows = pd.concat(tables)
    rows = rows[rows[FeatureRows.running] > 0]
    importances = [
        (contribution.label, reason, rows[f"shap_{name}"].abs().mean())
        for name, (reason, contribution) in CONTRIBUTIONS.items()
    ]
    table = pd.DataFrame(importances, columns=["label", "reason", "points"])
    return table[table["points"] > 0].sort_values("points", ascending=False, ignore_index=True)


def build_summary_tables(library: Library, rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Build the Model page's tables from `rows`, the result of `build_evaluation_rows`."""
    return {
        "seasons": score_seasons(rows),
        "calibration": compute_calibration(select_scored_rows(rows)),
        "about_seventy": compute_calibration_near_70_percent(select_scored_rows(rows)),
        "races": select_scored_rows(rows).groupby("year")["race"].nunique().reset_index(),
        "by_lap": score_by_lap(rows),
        "importance": compute_feature_importance(library),
    }
