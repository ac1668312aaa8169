"""Scores of the plans: the next stop, their agreement with the tower, and a safety car's effect."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from lapcast.common.progress import ProgressCallback, ignore_progress
from lapcast.evaluation.weekend_scores import Row
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.plan_forecast import WINDOW_COLUMNS, PlanForecast
from lapcast.forecasting.strategy.schedules import COMPOUND_NAMES
from lapcast.forecasting.what_if.events import WhatIf
from lapcast.forecasting.what_if.outcomes import WhatIfs
from lapcast.library import Library
from lapcast.priors.race_pace import HARD
from lapcast.race.control.flags import NEUTRALISING_FLAGS, Flag
from lapcast.race.lap_chart import LapChart
from lapcast.race.race import Race
from lapcast.race.state import RaceState
from lapcast.training.samples import find_next_stops, list_usable_races

FIRST_SEASON = 2021
# Each label's `DataFrame.query` expression.
PERIODS = {
    "2021-24 (chosen on)": "year <= 2024",
    "From 2025": "year >= 2025",
    "2021-25": "year <= 2025",
}
STOP_FORECAST_LAPS = range(5, 80, 10)
AGREEMENT_LAPS = range(10, 80, 10)
SAFETY_CAR_HORIZON_LAPS = 3
DEPLOYMENT_MARGIN_SECONDS = 0.1
MIN_CONFIDENT_PROBABILITY = 0.9
P_STOP_BINS = {"0-10%": 0.1, "10-30%": 0.3, "30-70%": 0.7, "70-90%": 0.9, "90-100%": 1.0}
NEXT_STOP_TITLE = "The next stop, called every ten laps (shares in percent)"
CALIBRATION_TITLE = "The chance of another stop"
AGREEMENT_TITLE = "The plans' weighted points against the tower's, every ten laps"
SAFETY_CAR_TITLE = "A safety-car what-if against the forecast three laps later (RMSE, in points)"


def build_tables(
    library: Library, progress: ProgressCallback = ignore_progress
) -> dict[str, pd.DataFrame]:
    """Build the tables of `score_races` for the library's Grands Prix from `FIRST_SEASON` on."""
    forecaster = Forecaster(library)
    usable_keys = list_usable_races(library, forecaster.history)
    keys = [key for key in usable_keys if key.year >= FIRST_SEASON and not key.sprint]

    def iter_races() -> Iterator[Race]:
        for index, key in enumerate(keys):
            progress(f"Scoring the plans of {key}", index / len(keys))
            yield library.load_race(key)

    return score_races(forecaster, iter_races())


def score_races(forecaster: Forecaster, races: Iterable[Race]) -> dict[str, pd.DataFrame]:
    """Build the study's tables by title, with rows for each of `PERIODS` that `races` cover."""
    stops: list[Row] = []
    differences: list[Row] = []
    safety_cars: list[Row] = []
    for race in races:
        key = {"year": race.key.year, "round": race.key.round}
        stops += [key | row for row in forecast_next_stops(forecaster, race)]
        differences += [key | row for row in compare_plans_with_tower(forecaster, race)]
        safety_cars += [key | row for row in compare_safety_car_what_ifs(forecaster, race)]
    tables = {
        NEXT_STOP_TITLE: [
            period | score_stop_forecasts(rows) for period, rows in _iter_periods(stops)
        ],
        CALIBRATION_TITLE: [
            period | row for period, rows in _iter_periods(stops) for row in _iter_stop_bins(rows)
        ],
        AGREEMENT_TITLE: [
            period | _summarize_differences(rows) for period, rows in _iter_periods(differences)
        ],
        SAFETY_CAR_TITLE: [
            period | {"asked": asked} | score_safety_car_what_ifs(group)
            for period, rows in _iter_periods(safety_cars)
            for asked, group in rows.groupby("asked")
        ],
    }
    return {title: pd.DataFrame(rows) for title, rows in tables.items() if rows}


def forecast_next_stops(forecaster: Forecaster, race: Race) -> Iterator[Row]:
    """Yield each running car's next-stop forecast on each of `STOP_FORECAST_LAPS`.

    A row also has the observed `in_lap` and `fitted` tyre kind, from `find_next_stops`.
    """
    for plans in _iter_plan_forecasts(forecaster, race, STOP_FORECAST_LAPS):
        forecasts, observed = plans.describe_next_stops(), find_next_stops(plans.state)
        for car in np.flatnonzero(plans.state.running[0]).tolist():
            stops = plans.list_likeliest_stops(car)
            yield {name: forecasts[name][car] for name in ("p_stop", *WINDOW_COLUMNS)} | {
                "tyre": COMPOUND_NAMES.index(stops[0][1]) if stops else np.nan,
                "in_lap": observed.lap[0, car],
                "fitted": observed.tyre[0, car],
            }


def score_stop_forecasts(forecasts: pd.DataFrame) -> Row:
    """Score the rows of `forecast_next_stops`. Proportions are in percent."""
    stopped = forecasts["in_lap"].notna()
    in_window = forecasts["in_lap"].between(forecasts["pit_from"], forecasts["pit_to"])
    is_confident = (forecasts["p_stop"] >= MIN_CONFIDENT_PROBABILITY) & (
        forecasts["pit_from"] == forecasts["pit_to"]
    )
    tyres = forecasts[["tyre", "fitted"]].dropna()
    return {
        "calls": len(forecasts),
        "Brier score of p_stop": round(((forecasts["p_stop"] - stopped) ** 2).mean(), 3),
        "stops inside the window": round(100 * in_window[stopped].mean(), 1),
        "window, laps": round((forecasts["pit_to"] - forecasts["pit_from"] + 1)[stopped].mean(), 1),
        "mean error, laps": round((forecasts["pit_lap"] - forecasts["in_lap"]).abs().mean(), 1),
        "one-lap calls at 90%": is_confident.sum(),
        "came true": round(100 * in_window[is_confident].mean(), 1),
        "never stopped": round(100 * (~stopped[is_confident]).mean(), 1),
        "tyre right": round(100 * (tyres["fitted"] == tyres["tyre"]).mean(), 1),
        "always hard": round(100 * (tyres["fitted"] == HARD).mean(), 1),
    }


def compare_plans_with_tower(forecaster: Forecaster, race: Race) -> Iterator[Row]:
    """Yield each driver's weighted plan points less the tower's, on each of `AGREEMENT_LAPS`."""
    for plans in _iter_plan_forecasts(forecaster, race, AGREEMENT_LAPS):
        table = plans.compare_plans()
        weighted = (table["p_plan"] * table["expected_points"]).groupby(table["driver"]).sum()
        tower = plans.table.set_index("driver")["expected_points"]
        for driver, difference in (weighted - tower[weighted.index]).items():
            yield {"lap": plans.state.lap.item(), "driver": driver, "difference": difference}


def find_safety_cars(race: Race) -> dict[int, float]:
    """Map the last lap timestamp before each safety car, by its lap, to the time of deployment.

    Lap 0 is omitted, as is a lap that `SAFETY_CAR_HORIZON_LAPS` more do not follow, and a safety
    car that interrupted no racing.
    """
    times, statuses = LapChart(race).flags.changes
    is_deployment = (statuses[1:] == Flag.SAFETY_CAR) & ~np.isin(statuses[:-1], NEUTRALISING_FLAGS)
    timestamps, deployments = race.get_lap_timestamps(), times[1:][is_deployment]
    indices, first = np.unique(np.searchsorted(timestamps, deployments) - 1, return_index=True)
    return {
        int(timestamps.index[index]): float(time)
        for index, time in zip(indices, deployments[first], strict=True)
        if 1 <= index < len(timestamps) - SAFETY_CAR_HORIZON_LAPS
    }


def compare_safety_car_what_ifs(forecaster: Forecaster, race: Race) -> Iterator[Row]:
    """Yield each running car's expected points before each safety car, and after it.

    The what-if is `asked` twice. At the lap's timestamp, up to a lap of racing is still to come.
    """
    for lap, deployed in find_safety_cars(race).items():
        later_time = race.get_lap_timestamp(lap + SAFETY_CAR_HORIZON_LAPS)
        later = PlanForecast(forecaster, RaceState(race, np.array([later_time])))
        times = {
            "just before it": deployed - DEPLOYMENT_MARGIN_SECONDS,
            "on the lap before": race.get_lap_timestamp(lap),
        }
        for asked, time in times.items():
            for row in _compare_with_later(WhatIfs(forecaster, race, time), later):
                yield {"lap": lap, "asked": asked} | row


def _compare_with_later(what_ifs: WhatIfs, later: PlanForecast) -> Iterator[Row]:
    """Yield `what_if`, which has a safety car, and `ignored`. Both have the later retirements."""
    before, drivers = what_ifs.state, later.state.race.entries["driver"].to_numpy()
    if before.suspended.item() or before.flag.item() in NEUTRALISING_FLAGS:
        return
    retired = drivers[(before.running & later.state.out)[0]]
    retirements = [WhatIf("retire", name) for name in retired]
    tables = {
        "what_if": what_ifs.forecast_events(WhatIf("safety car"), *retirements)[0].table,
        "ignored": what_ifs.forecast_events(*retirements)[0].table,
        "later": later.table,
    }
    for car in np.flatnonzero(before.running[0]):
        points = {name: table["expected_points"][car] for name, table in tables.items()}
        yield {"driver": drivers[car]} | points


def score_safety_car_what_ifs(rows: pd.DataFrame) -> Row:
    """Score the rows of `compare_safety_car_what_ifs`, with their `year` and `round`."""
    what_if, ignored = (
        np.sqrt(((rows[name] - rows["later"]) ** 2).mean()) for name in ("what_if", "ignored")
    )
    return {
        "safety cars": rows.groupby(["year", "round", "lap"]).ngroups,
        "what-if": round(what_if, 3),
        "ignoring it": round(ignored, 3),
        "ratio": round(what_if / ignored, 3),
    }


def _iter_plan_forecasts(forecaster: Forecaster, race: Race, laps: range) -> Iterator[PlanForecast]:
    timestamps = race.get_lap_timestamps().iloc[:-2]
    for timestamp in timestamps[timestamps.index.isin(laps)]:
        yield PlanForecast(forecaster, RaceState(race, np.array([timestamp])))


def _iter_periods(rows: list[Row]) -> Iterator[tuple[Row, pd.DataFrame]]:
    """Yield the label columns and the rows of each of `PERIODS` that has any."""
    table = pd.DataFrame(rows)
    for name, query in PERIODS.items():
        if rows and len(selected := table.query(query)):
            yield {"seasons": name, "races": selected.groupby(["year", "round"]).ngroups}, selected


def _iter_stop_bins(forecasts: pd.DataFrame) -> Iterator[Row]:
    bins = pd.cut(forecasts["p_stop"], [-1, *P_STOP_BINS.values()], labels=list(P_STOP_BINS))
    for label, rows in forecasts.groupby(bins, observed=True):
        yield {
            "p_stop": label,
            "calls": len(rows),
            "said": round(rows["p_stop"].mean(), 2),
            "stopped": round(rows["in_lap"].notna().mean(), 2),
        }


def _summarize_differences(rows: pd.DataFrame) -> Row:
    differences = rows["difference"].abs()
    return {"mean difference": differences.mean(), "largest difference": differences.max()}
