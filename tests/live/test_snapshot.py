import numpy as np
import pytest

from lapcast.live.rehearsal.script import SYNTHETIC_EPOCH_SECONDS, Script
from lapcast.race.lap_chart import LapChart
from lapcast.race.state import RaceState
from lapcast.sources.feed import protocol
from tests.live.invented import START_SECONDS, build_race_from_messages, build_small_race

MESSAGES = Script.from_race(build_small_race()).messages


def build_race_with_gap(gap_start, gap_end, stop=10_000):
    """Return the race with a snapshot in place of a gap. Times are seconds from the start."""
    gap_start, gap_end, stop = (
        SYNTHETIC_EPOCH_SECONDS + START_SECONDS + time for time in (gap_start, gap_end, stop)
    )
    state = {}
    for topic, data, time in MESSAGES:
        if time < gap_end:
            state[topic] = protocol.merge_delta(state.get(topic), data)
    after = [message for message in MESSAGES if gap_end <= message.time < stop]
    return build_race_from_messages(
        [*(m for m in MESSAGES if m.time < gap_start), protocol.build_snapshot(state), *after]
    )


def build_latest_state(race):
    return RaceState(race, race.get_lap_timestamps().to_numpy()[-1:])


def test_late_join_restores_order_gaps_stops_and_tyres():
    race = build_race_with_gap(-9999, 530, 530)
    race_state = build_latest_state(race)
    assert list(race_state.laps_done[0]) == [6, 6, 6, 6, 6, 4]
    assert list(race_state.position[0]) == [1, 5, 2, 3, 4, 6]
    assert race_state.gap[0, :5] == pytest.approx([0, 26, 12, 18, 24])
    assert list(race_state.out[0]) == [False] * 5 + [True]
    assert list(race_state.get_latest(race_state.chart.stints.stop_count)[0]) == [0, 1, 0, 0, 0, 0]
    assert list(race_state.get_latest(race_state.chart.stints.tyre_age)[0, :2]) == [6, 3]
    assert "not received" in race.notes[0]


def test_gap_has_no_rows_and_preserves_lap_numbers():
    laps = build_race_with_gap(100, 530).laps
    assert list(laps.loc[laps["driver"] == "AAA", "lap"]) == [1, 5, 6, 7, 8]


@pytest.mark.parametrize("length", [1, 30, 100, 250])
def test_stop_count_and_result_are_independent_of_gap_start(length):
    for gap_start in range(200, 350, 12):
        race = build_race_with_gap(gap_start, gap_start + length)
        assert list(LapChart(race).stints.stop_count[:, -1]) == [0, 1, 0, 0, 0, 0], gap_start
        assert list(build_latest_state(race).position[0]) == [1, 4, 2, 3, 5, 6], gap_start


def test_short_drop_preserves_crossing_times():
    full_race, dropped = build_race_from_messages(MESSAGES), build_race_with_gap(150, 200)
    assert np.allclose(dropped.laps["time"], full_race.laps["time"])


def test_join_without_snapshot_recovers_all_cars_within_one_lap():
    received = [
        m for m in MESSAGES if 410 <= m.time - SYNTHETIC_EPOCH_SECONDS - START_SECONDS < 530
    ]
    race_state = build_latest_state(
        build_race_from_messages(
            [m for m in MESSAGES if m.topic in ("SessionInfo", "DriverList")] + received
        )
    )
    assert list(race_state.position[0]) == [1, 5, 2, 3, 4, 6]
    assert list(race_state.running[0]) == [True] * 5 + [False]
    assert race_state.gap[0, :5] == pytest.approx([0, 26, 12, 18, 24])
