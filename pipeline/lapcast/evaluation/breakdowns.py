"""The shipped models' errors by subgroup, and sanity metrics of their forecasts."""

import numpy as np
import pandas as pd

from lapcast.common.progress import ProgressCallback
from lapcast.evaluation import evaluate, metrics
from lapcast.evaluation.evaluate import (
    compute_accuracy_with_baseline,
    score_by_group,
    select_scored_rows,
)
from lapcast.evaluation.paper.replication import TEST_SEASON
from lapcast.evaluation.result_cache import Tables
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.strategy.plans import StrategyPlans
from lapcast.library import Library
from lapcast.race.control.flags import NEUTRALISING_FLAGS, Flag
from lapcast.race.lap_chart import LapChart
from lapcast.race.race import Race
from lapcast.tactics.next_stops import predict_next_stop_cdf
from lapcast.tactics.rejoin import predict_rejoin_positions
from lapcast.training.samples import list_usable_races


def build_error_tables(rows: pd.DataFrame) -> Tables:
    """Build the accuracy tables by race progress, lap, race, driver and circuit.

    Args:
        rows: The result of `evaluate.build_evaluation_rows`.
    """
    scored = select_scored_rows(rows)
    through_test_season = scored[scored["year"] <= TEST_SEASON]
    progress_percent = (
        (through_test_season["progress"] * 10).apply(np.ceil).astype(int) * 10
    ).rename("Race run, %")
    opening_laps = rows[
        ~rows["sprint"] & (rows["lap"] < metrics.FIRST_SCORED_LAP) & (rows["year"] <= TEST_SEASON)
    ]
    sprints = rows[rows["sprint"] & (rows["lap"] >= metrics.FIRST_SCORED_LAP)]

    def sort_by_error(column: str) -> pd.DataFrame:
        return score_by_group(
            through_test_season, through_test_season[column].rename(column.capitalize())
        ).sort_values("MAE", ascending=False)

    return {
        "By race progress, 2021-25": score_by_group(through_test_season, progress_percent),
        "At checkpoints, 2025": _score_checkpoints(scored[scored["year"] == TEST_SEASON]),
        "Laps 1 to 3, 2021-25": score_by_group(opening_laps, opening_laps["lap"].rename("Lap")),
        "Sprints": score_by_group(sprints, sprints["year"].rename("Season")),
        "The worst races, 2021-25": sort_by_error("race").head(10),
        "By driver, 2021-25": sort_by_error("driver"),
        "By circuit, 2021-25": sort_by_error("circuit"),
    }


def _score_checkpoints(rows: pd.DataFrame) -> pd.DataFrame:
    """Score every driver at each 10% of the race. A retired driver keeps their last forecast."""
    latest = {
        percent: rows[rows["progress"] * 100 <= percent].groupby(["race", "driver"]).tail(1)
        for percent in range(10, 101, 10)
    }
    return pd.DataFrame(
        {"Race run, %": percent, "Drivers": len(checkpoint_rows)}
        | compute_accuracy_with_baseline(checkpoint_rows)
        for percent, checkpoint_rows in latest.items()
        if len(checkpoint_rows)
    )


def score_reduced_inputs(library: Library, progress: ProgressCallback) -> Tables:
    """Score the test season without FastF1's timing detail, and then without the history."""
    keys = [
        key
        for key in list_usable_races(library, library.load_history())
        if key.year == TEST_SEASON and not key.sprint
    ]
    cases = {
        "Timing cut down to what Jolpica supplies": "fastf1",
        "No history, grid or driver ids; shipped priors only": "history",
    }
    rows = (
        {"Input": name}
        | compute_accuracy_with_baseline(
            select_scored_rows(evaluate.forecast_laps(library, keys, progress, omitted_source))
        )
        for name, omitted_source in cases.items()
    )
    return {"With less data, 2025": pd.DataFrame(rows)}


def compute_sanity_metrics(
    library: Library, progress: ProgressCallback, first_season: int
) -> Tables:
    """Measure forecast stability and rejoin accuracy in the Grands Prix from `first_season`."""
    forecaster = Forecaster(library)
    keys = list_usable_races(library, forecaster.history)
    keys = [key for key in keys if key.year >= first_season and not key.sprint]
    changes, rejoins = [], []
    for index, key in enumerate(keys):
        progress(f"Racing sense in {key}", index / len(keys))
        race = library.load_race(key)
        changes += [_measure_forecast_changes(race, forecaster)] if key.year <= TEST_SEASON else []
        rejoins += _measure_rejoin_errors(race, forecaster)
    change_summary = (
        pd.concat(changes)
        .groupby("What", sort=False)["points"]
        .agg(Cases="size", Median="median", Mean="mean")
    )
    stops = pd.DataFrame(rejoins, columns=["Season", "Flag", "error", "lookup_error"])
    stops = pd.concat([stops, stops.assign(Flag="Any")])
    hits = {
        "Exact": stops["error"] == 0,
        "Within 1": stops["error"] <= 1,
        "Lookup within 1": stops["lookup_error"] <= 1,
    }
    grouped = pd.DataFrame(hits).groupby([stops["Season"].to_numpy(), stops["Flag"].to_numpy()])
    accuracy = grouped.mean().assign(Stops=grouped.size()).rename_axis(["Season", "Flag"])
    return {
        "Racing sense, in points, 2021-25": change_summary.reset_index(),
        "Where a driver rejoins": accuracy.reset_index(),
    }


def _measure_forecast_changes(race: Race, forecaster: Forecaster) -> pd.DataFrame:
    """Measure the absolute change in expected points in each situation, as `What, points`."""
    table = forecaster.forecast_laps(race)
    by_driver = table.groupby("driver")

    def get_future_values(column: str, lap_offset: int) -> "pd.Series[float]":
        return by_driver[column].shift(-lap_offset)

    def compute_change(lap_offset: int) -> "pd.Series[float]":
        return (get_future_values("expected_points", lap_offset) - table["expected_points"]).abs()

    keeps_running = get_future_values(FeatureRows.running, 2) == 1
    racing = (table["expected_points"] > 1) & (table["lap"] > 0) & keeps_running
    flags = [get_future_values("flag", lap_offset) for lap_offset in (0, 1, 2)]
    green = racing & ~(
        flags[0].isin(NEUTRALISING_FLAGS)
        | flags[1].isin(NEUTRALISING_FLAGS)
        | flags[2].isin(NEUTRALISING_FLAGS)
    )
    safety_car = racing & (flags[0] != Flag.SAFETY_CAR) & (flags[1] == Flag.SAFETY_CAR)
    stopped = get_future_values("stops", 2) > table["stops"]
    expects_stop = table[StrategyPlans.stops_to_come] > 0.8
    planned_stop = green & (get_future_values(FeatureRows.pitting, 1) == 1) & expects_stop
    on_grid = (table["lap"] == 0) & (table["expected_points"] > 1)
    held_position = get_future_values("position", 1) == table["position"]
    leading = (table["position"] == 1) & (table["penalty"] == 0)
    one_lap_left = table["lap"] == table["distance"] - 1
    cases = {
        "Move over two green laps with no stop": compute_change(2)[green & ~stopped],
        "Move over a planned stop's two laps": compute_change(2)[planned_stop],
        "Move over a safety car's first two laps": compute_change(2)[safety_car],
        "Move from the grid to lap 1": compute_change(1)[on_grid],
        "The same, for a driver who held position": compute_change(1)[on_grid & held_position],
        "The leader's forecast with one lap left": table["expected_points"][leading & one_lap_left],
    }
    return pd.concat(
        pd.DataFrame({"What": name, "points": values.dropna()}) for name, values in cases.items()
    )


def _measure_rejoin_errors(
    race: Race, forecaster: Forecaster
) -> list[tuple[str, str, float, float]]:
    """Compare the rejoin position predicted at each pit entry with the position after the out-lap.

    Returns:
        For each stop: the period, the flag, the absolute error, and the absolute error of
        assuming no change in position.
    """
    chart = LapChart(race)
    cars, laps = np.nonzero(
        chart.stops.tyre_change & chart.pits.out_lap & ~chart.stops.under_red_flag
    )
    entry_timestamps = (
        np.minimum(chart.pits.entry[cars, laps - 1], chart.time[cars, laps - 1]) - 0.01
    )
    errors = []
    table, car_count = forecaster.forecast_timestamps(race, entry_timestamps), len(race.entries)
    for index, (car, lap) in enumerate(zip(cars, laps, strict=True)):
        forecast = table.iloc[index * car_count : (index + 1) * car_count]
        driver = race.entries["driver"][car]
        stop_probability = predict_next_stop_cdf(forecaster, race, forecast)[:, 0]
        predicted, current = (
            order.set_index("driver")["position"].get(driver)
            for order in (predict_rejoin_positions(forecast, stop_probability), forecast)
        )
        if predicted and current:
            season = str(race.key.year) if race.key.year >= TEST_SEASON else "2021-24"
            flag = "Neutralised" if forecast["flag"].iloc[0] in NEUTRALISING_FLAGS else "Green"
            actual = chart.position[car, lap]
            errors.append((season, flag, abs(predicted - actual), abs(current - actual)))
    return errors
