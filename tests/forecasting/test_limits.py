"""The largest race that Lapcast accepts."""

import tracemalloc

import pandas as pd

from lapcast.forecasting import forecaster as forecaster_module
from lapcast.race.race import MAX_CARS, MAX_LAPS, Race, RaceKey


def build_largest_race(lap_count):
    drivers = [f"A{chr(65 + car // 26)}{chr(65 + car % 26)}" for car in range(MAX_CARS)]
    rows = pd.DataFrame(
        {"driver": driver, "lap": lap, "time": lap * (30 + car / 100)}
        for car, driver in enumerate(drivers)
        for lap in range(1, lap_count + 1)
    )
    entries = pd.DataFrame({"driver": drivers, "driver_id": drivers, "team_id": drivers})
    return Race(RaceKey(2025, 3), "A Grand Prix", "suzuka", lap_count, 0.0, "file", entries, rows)


def test_every_crossing_of_40_cars_over_200_laps_fits_in_500_mb(forecaster):
    race = build_largest_race(MAX_LAPS)
    tracemalloc.start()
    table = forecaster.forecast_crossings(race)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(table) == 8000
    assert peak_bytes < 500e6


def test_the_batch_size_changes_no_forecast(forecaster, load_real_race, monkeypatch):
    race = load_real_race("2021-6")
    expected = forecaster.forecast_laps(race)
    monkeypatch.setattr(forecaster_module, "MAX_BATCH_CELLS", 3000)
    pd.testing.assert_frame_equal(forecaster.forecast_laps(race), expected, atol=1e-4, rtol=0)


def test_the_timestamp_limit_of_a_race_state_changes_no_forecast(
    forecaster, load_real_race, monkeypatch
):
    race = load_real_race("2021-6")
    expected = forecaster.forecast_crossings(race)
    monkeypatch.setattr(forecaster_module, "MAX_TIMESTAMP_COUNT", 300)
    pd.testing.assert_frame_equal(forecaster.forecast_crossings(race), expected, atol=1e-4, rtol=0)
