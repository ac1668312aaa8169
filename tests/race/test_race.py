"""Truncation, lap timestamps and validation of `Race`."""

from dataclasses import replace

import numpy as np
import pytest

from lapcast.common.errors import LapcastError
from tests.sources.invented import build_small_race


def test_truncate_at_drops_later_rows():
    race = build_small_race().truncate_at(1091)
    assert race.laps["driver"].tolist() == ["AAA"]
    assert (len(race.weather), len(race.flags), len(race.messages)) == (1, 0, 0)


def test_lap_timestamp_precedes_leaders_next_crossing():
    timestamps = build_small_race().get_lap_timestamps()
    assert timestamps.tolist() == pytest.approx([1000, 1180, 1270, 1360, 1368])
    assert timestamps[1] < 1180
    assert build_small_race().truncate_at(1001).get_lap_timestamps().tolist() == [1000]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"driver": "CCC"}, "no entry"),
        ({"lap": 1}, "repeated"),
        ({"lap": 201}, "1 to 200 laps long; .* numbered 201 to 201"),
        ({"time": np.inf}, "finite"),
        ({"time": np.nan}, "no time value"),
        ({"compound": "JELLY"}, "compound"),
        ({"lap_time": "fast"}, "invalid lap_time"),
        ({"points": 25}, "unknown columns: points"),
    ],
)
def test_invalid_laps_table_raises(change, message):
    race = build_small_race()
    with pytest.raises(LapcastError, match=message):
        replace(race, laps=race.laps.assign(**change))


def test_duplicate_entry_raises():
    race = build_small_race()
    with pytest.raises(LapcastError, match="each entered once; it has 2 entries for 1 drivers"):
        replace(race, entries=race.entries.iloc[[0, 0]])
