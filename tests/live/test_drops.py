"""After any connection drop and snapshot, the race converges to that of the unbroken stream."""

import numpy as np
import pandas as pd
import pytest

from lapcast.library.history import History
from lapcast.live.rehearsal.script import Script
from lapcast.race.race import RaceKey
from lapcast.race.state import RaceState
from lapcast.race.tyres.compounds import COMPOUNDS
from lapcast.sources.feed.recording import read_race
from tests.live.drops import Drop, Stream
from tests.live.invented import generate_race

CONVERGENCE_SECONDS = 200
REAL_STREAMS = {
    "2018-azerbaijan-race": RaceKey(2018, 4),
    "2023-qatar-race": RaceKey(2023, 17),
    "2025-miami-sprint": RaceKey(2025, 6, sprint=True),
    "2026-australia-race": RaceKey(2026, 1),
    "2026-china-sprint": RaceKey(2026, 2, sprint=True),
}


def assert_converges(stream, drops):
    """Compare after the last drop and at the end, avoiding times within 1 s of a crossing."""
    crossings = stream.race.laps["time"].to_numpy()
    times = max(drops).end + CONVERGENCE_SECONDS + np.arange(600)
    time = next(time for time in times if np.abs(crossings - time).min() > 1)
    race = stream.read_with_drops(drops)
    assert stream.find_differences(race, [time, crossings.max() + 20]) == [], drops


@pytest.mark.parametrize(("min_seconds", "max_seconds"), [(1, 30), (30, 60), (60, 400)])
@pytest.mark.parametrize("seed", range(3))
def test_invented_race_converges_after_any_drop(seed, min_seconds, max_seconds):
    rng = np.random.default_rng([seed, min_seconds])
    stream = Stream(Script.from_race(generate_race(rng)))
    for _ in range(8):
        assert_converges(stream, [stream.sample_drop(rng, min_seconds, max_seconds)])
    assert_converges(stream, [stream.sample_drop(rng, min_seconds, max_seconds) for _ in range(4)])


@pytest.mark.parametrize("name", REAL_STREAMS)
def test_real_stream_converges_after_any_drops(f1_data_directory, history, name):
    stream = Stream(
        Script.from_recording(f1_data_directory / "feeds" / name, history, REAL_STREAMS[name])
    )
    rng = np.random.default_rng(0)
    for _ in range(4):
        assert_converges(stream, [stream.sample_drop(rng) for _ in range(4)])


def test_stop_during_drop_is_counted_at_snapshot():
    stream = Stream(Script.from_race(generate_race(np.random.default_rng(0))))
    entry_time = stream.race.laps["pit_in"].max()
    drop = Drop(entry_time - 5, entry_time + 60)
    assert stream.find_differences(stream.read_with_drops([drop]), [drop.end + 1]) == []


def test_australia_2026_ocon_stops_during_a_dropped_connection(f1_data_directory):
    dropped, control = (
        read_race(f1_data_directory / f"extras/australia_2026_{name}.jsonl.xz", History())
        for name in ("dropped_connection", "control")
    )
    actual, expected = (
        RaceState(race, np.array([race.get_lap_timestamp(15)])) for race in (dropped, control)
    )
    ocon = dropped.get_car_indices(pd.Series(["OCO"]))[0]
    assert (actual.stop_count[0, ocon], actual.snapshot.stops[0, ocon]) == (1, 1)
    assert actual.compound[0, ocon] == COMPOUNDS["HARD"]
    for name in ("stop_count", "compound", "tyre_laps", "tyre_rule_met", "laps_done", "position"):
        np.testing.assert_equal(getattr(actual, name), getattr(expected, name), name)


def test_china_2026_stalled_stint_count_adds_no_stop_on_late_join(f1_data_directory, history):
    stream = Stream(Script.from_recording(f1_data_directory / "feeds/2026-china-sprint", history))
    join_time = stream.race.get_lap_timestamp(16) + 20
    race = stream.read_with_drops([Drop(-np.inf, join_time)])
    russell = race.laps.query("driver == 'RUS'")
    assert russell["pit_in"].isna().all()
    assert russell.iloc[-1][["compound", "stint", "tyre_life"]].tolist() == ["SOFT", 2, 6]
