"""No forecast depends on data from after its timestamp."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lapcast.forecasting.forecaster import Forecaster, select_public_columns
from lapcast.library import Library
from lapcast.library.history import History, compute_race_order
from lapcast.simulation.demo import build_demo_race
from lapcast.sources.fastf1.frames import build_race
from lapcast.training.samples import restrict_to_jolpica_data

RACES = [
    "2018-3",
    "2021-6",
    "2022-7",
    "2023-13",
    "2024-8",
    "2025-1",
    "2025-12",
    "2026-1",
    "2025-6-sprint",
]


def assert_forecasts_equal(first, second):
    pd.testing.assert_frame_equal(
        select_public_columns(first), select_public_columns(second), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("elapsed_seconds", [30, 1500, 2950, 4200])
def test_truncating_the_demo_race_changes_no_earlier_forecast(elapsed_seconds):
    race, forecaster = build_demo_race(), Forecaster(Library())
    cutoff_time = race.start + elapsed_seconds
    times = [cutoff_time - 20, cutoff_time]
    assert_forecasts_equal(
        forecaster.forecast_timestamps(race, times),
        forecaster.forecast_timestamps(race.truncate_at(cutoff_time), times),
    )


@settings(max_examples=40)
@given(name=st.sampled_from(RACES), fraction=st.floats(0, 1), is_jolpica_only=st.booleans())
def test_truncating_a_race_changes_no_earlier_forecast(
    forecaster, load_real_race, name, fraction, is_jolpica_only
):
    race = (
        restrict_to_jolpica_data(load_real_race(name)) if is_jolpica_only else load_real_race(name)
    )
    cutoff_time = race.start + fraction * (race.laps["time"].max() - race.start)
    times = [cutoff_time, *race.laps["time"][race.laps["time"] <= cutoff_time].tail(3)]
    assert_forecasts_equal(
        forecaster.forecast_timestamps(race, times),
        forecaster.forecast_timestamps(race.truncate_at(cutoff_time), times),
    )


@pytest.mark.parametrize(
    ("name", "driver"), [("2021-6", "VER"), ("2024-9", "LEC"), ("2025-1", "ALO")]
)
def test_a_retiring_cars_last_row_leaks_no_information(
    f1_data_directory, forecaster, load_real_race, history, name, driver
):
    key = load_real_race(name).key
    filters = [("Year", "==", key.year), ("Round", "==", key.round)]
    laps = pd.read_parquet(f1_data_directory / "tables" / "laps.parquet", filters=filters)
    last_index = laps[laps["Driver"] == driver].index[-1]
    assert pd.isna(laps.loc[last_index, "LapTime"])
    full_race, reduced_race = (
        build_race(key, history, table, source="file") for table in (laps, laps.drop(last_index))
    )
    assert_forecasts_equal(
        forecaster.forecast_crossings(full_race), forecaster.forecast_crossings(reduced_race)
    )


@pytest.mark.parametrize("name", ["2022-18", "2025-2", "2025-6-sprint"])
def test_the_races_own_result_and_later_results_change_no_forecast(
    forecaster, load_real_race, history, name
):
    race = load_real_race(name)
    results, qualifying = history.results.copy(), history.qualifying.copy()
    is_later = compute_race_order(results) >= race.key.order
    for column in ("position", "points", "laps"):
        results.loc[is_later, column] = np.random.default_rng(0).permutation(
            results.loc[is_later, column]
        )
    results.loc[is_later, "status"] = "retired"
    qualifying.loc[
        compute_race_order(qualifying) > race.key.order, ["q1", "q2", "q3", "position"]
    ] = 1.0
    library = Library()
    library.add_history(History(history.calendar, results, qualifying))
    times = race.get_lap_timestamps().to_numpy()[::6]
    assert_forecasts_equal(
        forecaster.forecast_timestamps(race, times),
        Forecaster(library).forecast_timestamps(race, times),
    )


def test_lap_replay_and_crossing_forecasts_agree(forecaster, load_real_race):
    race = load_real_race("2025-1")
    laps, crossings = (
        forecaster.forecast_laps(race),
        forecaster.forecast_crossings(race, explain=True),
    )
    assert_forecasts_equal(
        laps[laps["lap"] == 44].reset_index(drop=True), forecaster.forecast_lap(race, 44)
    )
    crossing = crossings[(crossings["lap"] == 30) & (crossings["position"] == 1)]
    assert_forecasts_equal(
        crossing.reset_index(drop=True),
        forecaster.forecast_timestamps(race, crossing["time"]).head(1),
    )


def test_the_comparison_detects_missing_laps(forecaster, load_real_race):
    """`assert_forecasts_equal` can fail: later laps do change later forecasts."""
    race = load_real_race("2021-6")
    end_time = race.laps["time"].max()
    truncated_race = replace(race, laps=race.laps[race.laps["lap"] < 40])
    with pytest.raises(AssertionError):
        assert_forecasts_equal(
            forecaster.forecast_timestamps(race, [end_time]),
            forecaster.forecast_timestamps(truncated_race, [end_time]),
        )
