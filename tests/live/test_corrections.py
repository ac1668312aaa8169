"""Timing that is lost, late, stale or corrected."""

import math
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
import pytest

from lapcast.library.history import History
from lapcast.race.state import RaceState
from lapcast.sources.feed import protocol
from lapcast.sources.feed.formats import RecordingReader
from lapcast.sources.feed.protocol import Message
from lapcast.sources.feed.recording import TOPICS, is_recording, read_race
from tests.live.invented import (
    START_MESSAGES,
    build_lap_message,
    build_race_from_messages,
    build_status_message,
    build_stint_message,
    build_timing_message,
)

CASES = Path(__file__).parent / "cases"
TWO_LAPS = [*START_MESSAGES, build_lap_message(190, 1), build_lap_message(270, 2, "1:20.000")]


def build_sector_message(time, index, seconds):
    return build_timing_message(time, Sectors={str(index): {"Value": seconds}})


def get_order(race):
    """Return the running drivers at the last timestamp of `race`, leader first."""
    state = RaceState(race, race.get_lap_timestamps().to_numpy()[-1:])
    cars = [car for car in state.position[0].argsort() if state.running[0, car]]
    return list(race.entries["driver"][cars])


def read_prefixes(name):
    """Return the race after each message, starting when every car has completed lap 6."""
    messages = list(RecordingReader(CASES / name, TOPICS))
    races = (
        build_race_from_messages(messages[:count])
        for count in range(len(messages) - 15, len(messages) + 1)
    )
    return [race for race in races if (race.laps["lap"] == 6).sum() == 6]


def test_stale_lap_time_does_not_overwrite_valid_lap_time():
    races = read_prefixes("stale_lap_time_resent.txt")
    assert {get_order(race)[0] for race in races} == {"NOR"}
    laps = pd.concat(race.laps for race in races)
    assert set(laps.query("driver == 'PIA' and lap == 7")["lap_time"]) == {117.177}


def test_stale_time_in_the_lap_message_is_corrected_and_does_not_move_the_crossing():
    messages = [*TWO_LAPS, build_lap_message(375, 3, "1:20.000")]
    assert build_race_from_messages(messages).laps["time"][2] == 375
    laps = build_race_from_messages(
        [*messages, build_timing_message(382, LastLapTime={"Value": "1:45.000"})]
    ).laps
    assert (laps["time"][2], laps["lap_time"][2]) == (375, 105)


def test_lost_lap_message_is_inferred_from_the_next_first_sector():
    race, control = (
        read_race(CASES / name, History())
        for name in ("lost_lap_message.txt", "control_lost_lap.txt")
    )
    assert get_order(race) == ["NOR", "PIA", "VER", "LEC", "RUS", "HAM"]
    columns = ["driver", "lap", "time", "lap_time", "position"]
    pd.testing.assert_frame_equal(race.laps[columns], control.laps[columns], atol=0.1, rtol=0)


LAP_3_SECTORS = [
    *TWO_LAPS,
    build_sector_message(295, 0, "25.000"),
    build_sector_message(325, 1, "30.000"),
]


def test_lap_message_that_follows_the_next_first_sector_completes_the_inferred_row():
    race = build_race_from_messages(
        [
            *LAP_3_SECTORS,
            build_sector_message(377, 0, "26.000"),
            build_lap_message(385, 3, "1:20.900"),
        ]
    )
    assert race.laps.loc[2, ["time", "lap_time", "sector_1"]].tolist() == [351, 80.9, 25]
    assert race.unfinished.loc[0, ["lap", "split_1"]].tolist() == [4, 377]
    assert not race.notes


def test_inferred_lap_that_the_feed_did_not_count_is_removed():
    next_lap = [
        build_sector_message(377, 0, "26.000"),
        build_sector_message(407, 1, "30.000"),
        build_lap_message(432, 3, "2:42.000"),
    ]
    assert list(build_race_from_messages([*LAP_3_SECTORS, *next_lap]).laps["time"]) == [
        190,
        270,
        432,
    ]


def test_no_lap_is_inferred_after_the_flag():
    cool_down = [
        build_sector_message(310, 0, "40.000"),
        build_sector_message(360, 1, "50.000"),
        build_sector_message(450, 0, "41.000"),
    ]
    assert (
        len(
            build_race_from_messages(
                [*TWO_LAPS, build_status_message(270, "Finished"), *cool_down]
            ).laps
        )
        == 2
    )


def test_stop_counts_once_if_in_lap_message_is_lost():
    visit = [
        build_timing_message(345, InPit=True),
        build_timing_message(368, InPit=False),
        build_stint_message(370, 1, Compound="HARD"),
    ]
    race = build_race_from_messages(
        [
            *LAP_3_SECTORS,
            *visit,
            build_sector_message(395, 0, "44.000"),
            build_lap_message(451, 4, "1:40.000"),
        ]
    )
    assert list(race.laps["compound"]) == ["SOFT", "SOFT", "SOFT", "HARD"]
    assert (race.laps["pit_in"][2], race.laps["pit_out"][3]) == (345, 368)
    assert RaceState(race, np.array([451])).stop_count[0, 0] == 1


def test_premature_lap_count_is_ignored():
    races = read_prefixes("lap_count_taken_back.txt")
    assert {tuple(get_order(race)[:3]) for race in races} == {("NOR", "PIA", "VER")}
    assert races[-1].laps.query("driver == 'VER' and lap == 7")["lap_time"].item() == 92.211


def test_decreased_lap_count_removes_untimed_lap():
    race = build_race_from_messages(
        [
            *TWO_LAPS,
            build_lap_message(335, 3),
            build_lap_message(340, 2),
            build_lap_message(352, 3, "1:22.000"),
        ]
    )
    assert list(race.laps["time"]) == [190, 270, 352]
    assert not race.notes


def test_decreased_lap_count_keeps_timed_lap():
    race = build_race_from_messages(
        [
            *TWO_LAPS,
            build_lap_message(352, 3, "1:22.000"),
            build_lap_message(355, 2),
            build_lap_message(360, 3),
        ]
    )
    assert list(race.laps["time"]) == [190, 270, 352]


def test_omitted_repeated_first_sector_produces_split():
    race = build_race_from_messages(
        [*LAP_3_SECTORS, build_lap_message(351, 3, "1:21.000"), build_sector_message(376, 2, "")]
    )
    assert race.unfinished.loc[0, ["sector_1", "split_1"]].tolist() == [25, 376]


def test_azerbaijan_2018_late_lap_messages_keep_their_sectors(f1_data_directory):
    messages = list(RecordingReader(f1_data_directory / "feeds/2018-azerbaijan-race", TOPICS))
    sainz = (
        build_race_from_messages(m for m in messages if m.time < 1680)
        .unfinished.set_index("driver")
        .loc["SAI"]
    )
    assert (sainz["lap"], sainz["sector_1"]) == (9, 38.762)
    assert sainz["split_1"] == pytest.approx(1670.6, abs=0.3)
    leclerc = build_race_from_messages(messages).laps.query("driver == 'LEC'").set_index("lap")
    assert leclerc.loc[49, ["sector_1", "sector_2"]].tolist() == [39.106, 43.797]
    assert math.isnan(leclerc["sector_1"][50])  # the feed never sends it


@pytest.mark.parametrize("alternate_encoding", [False, True])
def test_topic_and_data_objects_are_parsed(tmp_path, alternate_encoding):
    path = CASES / "topic_and_data_objects.jsonl"
    if alternate_encoding:
        records = [orjson.loads(line) for line in path.read_bytes().splitlines()]
        lines = (
            {
                "time": protocol.parse_timestamp(timestamp),
                "data": orjson.dumps(data).decode(),
                "topic": topic,
            }
            for topic, data, timestamp in map(dict.values, records)
        )
        path = tmp_path / "feed.jsonl"
        path.write_bytes(b"\n".join(map(orjson.dumps, lines)))
    assert is_recording(path)
    race = read_race(path, History())
    assert (get_order(race)[0], race.laps["lap"].max(), len(race.laps)) == ("NOR", 4, 24)


def build_pit_lane_start_messages(second_stint_time, counted_indexes):
    """Return two laps of a car that starts on SOFT but also has a HARD stint listed."""
    messages = [
        *START_MESSAGES,
        build_timing_message(10, InPit=True),
        build_stint_message(second_stint_time, 1, Compound="HARD", StartLaps=0, TotalLaps=0),
        build_timing_message(108, InPit=False),
    ]
    for number, time in ((1, 198), (2, 278)):
        messages.append(build_lap_message(time, number))
        for index in counted_indexes:
            messages.append(
                build_stint_message(time + 2, index, TotalLaps=number + (3 if index == 0 else 0))
            )
    return sorted(messages, key=lambda message: message.time)


@pytest.mark.parametrize(
    ("second_stint_time", "counted_indexes", "expected"),
    [
        (50, [0], ["SOFT", "SOFT"]),
        (50, [0, 1], ["SOFT", "SOFT"]),
        (50, [1], ["SOFT", "HARD"]),
        (110, [0], ["HARD", "SOFT"]),
        (110, [0, 1], ["HARD", "HARD"]),
    ],
)
def test_pit_lane_starter_uses_set_with_counted_laps(second_stint_time, counted_indexes, expected):
    race = build_race_from_messages(
        build_pit_lane_start_messages(second_stint_time, counted_indexes)
    )
    assert list(race.laps["compound"]) == expected
    assert list(race.laps["stint"]) == [1, 1]


@pytest.mark.parametrize("connected_before", [False, True])
def test_snapshot_ignores_spurious_stint(connected_before):
    messages, state = build_pit_lane_start_messages(50, [0]), {}
    for topic, data, _ in messages:
        state[topic] = protocol.merge_delta(state.get(topic), data)
    earlier = [message for message in messages if connected_before and message.time < 250]
    race = build_race_from_messages(
        [*earlier, Message(protocol.SNAPSHOT_TOPIC, state, 290), build_lap_message(358, 3)]
    )
    assert set(race.laps["compound"]) == {"SOFT"}
