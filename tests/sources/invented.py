"""Small synthetic races, for tests that need no real data."""

import pandas as pd

from lapcast.race.race import Race, RaceKey

KEY = RaceKey(2025, 3)


def build_small_race(key=KEY, source="fastf1", **overrides):
    """Build a race of two cars and four laps, with lights out at 1000 s."""
    laps = pd.DataFrame(
        {"driver": driver, "lap": lap, "time": 1000 + pace * lap, "lap_time": pace}
        for driver, pace in (("AAA", 90.0), ("BBB", 92.0))
        for lap in range(1, 5)
    )
    tables = {
        "entries": pd.DataFrame({"driver": ["AAA", "BBB"], "name": ["Ada", "Bea"], "grid": [2, 1]}),
        "laps": laps.assign(compound="SOFT"),
        "flags": pd.DataFrame({"time": [1100], "status": [4]}),
        "messages": pd.DataFrame({"time": [1100], "text": ["SAFETY CAR DEPLOYED"]}),
        "weather": pd.DataFrame({"time": [1050], "air_temp": [21]}),
    }
    return Race(key, "Japanese Grand Prix", "suzuka", 4, 1000.0, source, **tables | overrides)


def build_full_race(car_count=12, lap_count=8, key=KEY):
    """Build a finished race with enough cars to be imported.

    CAA wins, and each car is 0.5 s per lap slower than the previous one.
    """
    drivers = [f"CA{letter}" for letter in "ABCDEFGHIJKLMNOPQRST"[:car_count]]
    laps = pd.DataFrame(
        {"driver": driver, "lap": lap, "time": 1000 + (90 + index / 2) * lap}
        | {"lap_time": 90 + index / 2, "compound": "SOFT"}
        for index, driver in enumerate(drivers)
        for lap in range(1, lap_count + 1)
    )
    entries = pd.DataFrame({"driver": drivers, "grid": range(1, car_count + 1)})
    return Race(key, "Japanese Grand Prix", "suzuka", lap_count, 1000.0, "fastf1", entries, laps)
