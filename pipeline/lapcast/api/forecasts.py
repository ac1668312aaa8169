"""Forecasts and their explanations."""

from typing import TYPE_CHECKING

import pandas as pd

from lapcast import arguments
from lapcast.api.notes import attach_notes
from lapcast.api.races import Source, load
from lapcast.arguments import RacePoint
from lapcast.common.errors import LapcastError
from lapcast.explanation import shap_export
from lapcast.explanation.narrator import Narrator
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.forecaster import Forecaster, get_forecaster, select_public_columns
from lapcast.forecasting.model import Model
from lapcast.library import Library
from lapcast.race.race import Race

if TYPE_CHECKING:
    import shap


def forecast(
    race: Source,
    lap: int | None = None,
    *,
    time: float | None = None,
    interval: float | None = None,
    explain: bool = False,
    since: int | None = None,
    model: Model | None = None,
) -> pd.DataFrame:
    """Forecast expected points and position probabilities, in the columns of `lapcast predict`.

    Args:
        race: Anything that `load` takes.
        lap: The whole field on this lap, in race order; 0 is the grid. By default, a row for
            each driver and completed lap, as that driver crossed the line.
        time: In place of `lap`, a timestamp in seconds on the laps' clock.
        interval: In place of either, the whole field at this period in seconds (0.5 or more), from
            lights out to the last finisher, as a live viewer would see it.
        explain: Also give `shap_base` and the `shap_*` columns, which add up to the points. With
            a `lap` after the grid, give the `sentence` and the `why_*` columns too, which add up
            to the change in them.
        since: The earlier lap for that change. By default, the one before.
        model: A result of `train_model`, in place of the model that serves the race. The forecast
            on the grid does not use it.
    """
    interval = arguments.parse_optional(arguments.parse_interval, "interval", interval)
    explain = arguments.parse_boolean("explain", explain)
    model = arguments.parse_optional(arguments.parse_model, "model", model)
    race, forecaster = load(race), get_forecaster(Library()).copy_with_model(model)
    point = arguments.parse_lap_or_time(race, lap, time)
    since = _parse_since(since, point)
    if since is not None and not explain:
        raise LapcastError(f"`since` is {since}, which selects a change, so it needs `explain`.")
    if interval and point:
        raise LapcastError(f"`interval` is {interval}, so `lap` and `time` must be left out.")
    if interval:
        table = select_public_columns(
            forecaster.forecast_timestamps(race, race.sample_timestamps(interval), explain)
        )
    elif not point and len(race.laps):
        table = select_public_columns(forecaster.forecast_crossings(race, explain))
    elif point and point.lap and explain:
        laps = race.get_lap_timestamps().index
        earlier_lap = int(laps[laps < point.lap].max()) if since is None else since
        forecasts = _forecast_since(forecaster, race, point, earlier_lap)
        reasons = Narrator(race, forecasts).build_table(earlier_lap, point.lap)
        table = select_public_columns(forecasts[forecasts["lap"] == point.lap])
        table = table.join(reasons, on="driver").reset_index(drop=True)
    else:
        table = select_public_columns(
            forecaster.forecast_timestamps(race, [point.time if point else race.start], explain)
        )
    notes = forecaster.list_notes(race)
    if table["position"].isna().all():
        notes.insert(0, "With no grid, this is the forecast before qualifying.")
        table = table.sort_values("expected_points", ascending=False, ignore_index=True)
    return attach_notes(table, notes)


def explain(
    race: Source,
    lap: int | None = None,
    driver: str | int | None = None,
    *,
    time: float | None = None,
    since: int | None = None,
    target: str = "expected_points",
) -> "shap.Explanation":
    """Compute the additive contributions to expected points or a probability, for `shap.plots`.

    One driver on one lap suits `waterfall`. A larger selection has a row per running driver and
    lap, and suits `beeswarm` and `bar`.

    Args:
        race: Anything that `load` takes.
        lap: The lap to explain. By default, every lap from the first.
        driver: Three letters, such as `"NOR"`, a name or a car number. By default, every driver.
        time: In place of `lap`, a timestamp in seconds on the laps' clock.
        since: Explain the change from this earlier lap. By default, the base is an average car.
        target: The column to explain: `"expected_points"`, `"p_win"`, `"p_podium"` or `"p_points"`.
    """
    target = arguments.parse_target("target", target)
    race, forecaster = load(race), get_forecaster(Library()).copy_with_target(target)
    point = arguments.parse_lap_or_time(race, lap, time)
    since = _parse_since(since, point)
    driver = None if driver is None else arguments.parse_driver("driver", driver, race)
    if not point:
        table = forecaster.forecast_laps(race)
        rows = table[table["lap"] >= min(1, table["lap"].max())]
    elif since is None:
        rows = table = forecaster.forecast_timestamps(race, [point.time])
    else:
        table = _forecast_since(forecaster, race, point, since)
        rows = table[table["lap"] == point.lap]
    rows = rows[rows["driver"] == driver] if driver else rows[rows[FeatureRows.running] > 0]
    attach_notes(rows, forecaster.list_notes(race))
    if since is None:
        explanation = shap_export.export_absolute_attribution(table, rows, target)
    else:
        explanation = shap_export.export_change_attribution(
            Narrator(race, table), rows, target, since
        )
    return explanation[0] if driver and point else explanation


def _parse_since(since: object, point: RacePoint | None) -> int | None:
    lap = arguments.parse_optional(arguments.parse_lap, "since", since)
    if lap is not None and not (point and lap < point.lap):
        raise LapcastError(f"`since` is {lap}, and needs a later `lap` to compare with.")
    return lap


def _forecast_since(
    forecaster: Forecaster, race: Race, point: RacePoint, since: int
) -> pd.DataFrame:
    """Forecast the laps from `since` to `point`."""
    intermediate_timestamps = race.get_lap_timestamps().loc[since + 1 : point.lap - 1]
    return forecaster.forecast_timestamps(
        race,
        [race.get_lap_timestamp(since), *intermediate_timestamps, point.time],
    )
