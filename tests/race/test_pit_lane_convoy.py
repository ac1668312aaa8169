"""Detection of tyre changes when the safety car leads the field through the pit lane."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lapcast.race.control.flags import Flag
from lapcast.race.lap_chart import LapChart
from tests.race.invented import DRIVERS, IN_LAP, START_SECONDS, build_race_with_stop

OUT_LAP = IN_LAP + 1


def build_convoy_chart(last_car_excess_seconds, **columns):
    """Build a chart in which every car visits the pit lane on `IN_LAP`, under the safety car.

    Args:
        last_car_excess_seconds: The last car's pit-lane time minus that of the others.
        **columns: Replacements for columns of the laps table.
    """
    race = build_race_with_stop(None)
    laps = race.laps
    exit_time = laps["time"] - 75 + last_car_excess_seconds * (laps["driver"] == DRIVERS[-1])
    laps = laps.assign(
        pit_in=(laps["time"] - 5).where(laps["lap"] == IN_LAP),
        pit_out=exit_time.where(laps["lap"] == OUT_LAP),
        **columns,
    )
    flags = pd.DataFrame(
        {"time": [0, START_SECONDS + 300], "status": [Flag.GREEN, Flag.SAFETY_CAR]}
    )
    return LapChart(replace(race, laps=laps, flags=flags))


def test_convoy_with_unchanged_tyre_listing_has_no_stop():
    stops = build_convoy_chart(10).stops
    assert stops.passed_through[:, OUT_LAP].all()
    assert not stops.tyre_change.any()


@pytest.mark.parametrize(("excess_seconds", "expected"), [(3, False), (4, True)])
def test_lane_time_determines_stop_when_tyres_are_unlisted(excess_seconds, expected):
    stops = build_convoy_chart(excess_seconds, compound=None).stops
    assert stops.tyre_change[:, OUT_LAP].tolist() == [False] * 5 + [expected]


@pytest.mark.parametrize(("excess_seconds", "expected"), [(1, False), (3, True)])
def test_listed_new_set_lowers_lane_time_threshold(excess_seconds, expected):
    def compute_tyre_life(laps):
        on_new_set = (laps["driver"] == DRIVERS[-1]) & (laps["lap"] > IN_LAP)
        return np.where(on_new_set, laps["lap"] - IN_LAP, laps["lap"])

    stops = build_convoy_chart(excess_seconds, tyre_life=compute_tyre_life).stops
    assert stops.tyre_change[:, OUT_LAP].tolist() == [False] * 5 + [expected]
