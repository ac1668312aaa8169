"""A race's cached lap chart never outlives the data that it was built from."""

from dataclasses import replace

import pandas as pd

import lapcast
from lapcast.simulation.demo import build_demo_race


def test_a_forecast_follows_an_edit_of_the_laps_in_place():
    race = replace(build_demo_race())
    before = lapcast.forecast(race, 20)
    race.laps.loc[:, "compound"] = "HARD"
    after = lapcast.forecast(race, 20)
    assert not after.equals(before)
    pd.testing.assert_frame_equal(after, lapcast.forecast(replace(race), 20))


def test_truncation_returns_the_same_race_only_if_it_removes_nothing():
    race = build_demo_race()
    entry_time = race.laps["pit_in"].min()
    truncated = race.truncate_at(entry_time)
    assert truncated.truncate_at(entry_time) is truncated

    earlier = truncated.truncate_at(entry_time - 1e-6)
    assert len(earlier.laps) == len(truncated.laps)
    assert truncated.unfinished["pit_in"].count() == 1
    assert earlier.unfinished["pit_in"].count() == 0
