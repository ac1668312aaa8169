import base64
import math
import zlib

import orjson
import pytest

from lapcast.race.lap_chart import LapChart
from lapcast.race.race import RaceKey
from lapcast.race.state import RaceState
from lapcast.sources.feed.protocol import Message, merge_delta
from tests.live.invented import (
    KEY,
    SESSION_INFO,
    START_MESSAGES,
    build_lap_message,
    build_race_from_messages,
    build_status_message,
    build_stint_message,
    build_timing_message,
)

FIRST_LAP_MESSAGES = [*START_MESSAGES, build_lap_message(190, 1)]


def build_laps(*messages):
    return build_race_from_messages([*FIRST_LAP_MESSAGES, *messages]).laps


def test_round_comes_from_the_calendar_not_the_meeting_number():
    race = build_race_from_messages(START_MESSAGES)
    assert (race.key, race.circuit_id, race.start) == (KEY, "monza", 100)


def test_unknown_circuit_gets_unknown_round():
    info = SESSION_INFO | {"Meeting": {"Name": "Lunar Grand Prix", "Location": "Moon", "Number": 3}}
    race = build_race_from_messages([*START_MESSAGES, Message("SessionInfo", info, 100)])
    assert (race.key, race.name) == (RaceKey(2025, 99), "Lunar Grand Prix")


def test_late_lap_time_is_assigned_to_last_lap():
    late = build_timing_message(271, LastLapTime={"Value": "1:20.500"})
    assert build_laps(build_lap_message(270.9, 2), late)["lap_time"][1] == 80.5


def test_omitted_repeated_lap_time_is_reused():
    assert list(
        build_laps(build_lap_message(270, 2, "1:20.000"), build_lap_message(350, 3))["lap_time"][1:]
    ) == [80, 80]


def test_missing_lap_time_is_nan():
    assert math.isnan(
        build_laps(build_lap_message(270, 2, "1:20.000"), build_lap_message(380, 3))["lap_time"][2]
    )


def test_delayed_message_does_not_move_crossing():
    assert build_laps(build_lap_message(300, 2, "1:20.000"))["time"][1] == 270


def test_incorrect_lap_time_does_not_shift_later_crossings():
    assert (
        build_laps(build_lap_message(270, 2, "50.000"), build_lap_message(350, 3, "1:20.000"))[
            "time"
        ][2]
        == 350
    )


@pytest.mark.parametrize("count", [1, 0, -3, 150, 10**30, "x", None])
def test_invalid_lap_count_adds_no_lap(count):
    assert list(build_laps(build_lap_message(200, count), build_lap_message(270, 2))["lap"]) == [
        1,
        2,
    ]


def test_lap_whose_message_was_lost_is_recovered_from_the_next():
    assert list(build_laps(build_lap_message(351, 3, "1:21.000"))["time"]) == [190, 270, 351]


def test_pit_state_and_tyres_match_feed_from_grid():
    laps = build_laps(
        build_timing_message(265, InPit=True),
        build_stint_message(268, 1, Compound="UNKNOWN"),
        build_lap_message(270, 2),
        build_timing_message(290, InPit=False),
        build_stint_message(320, 1, Compound="HARD", StartLaps=0),
        build_lap_message(370, 3),
    )
    assert list(laps["compound"]) == ["SOFT", "SOFT", "HARD"]
    assert list(laps["tyre_life"]) == [4, 5, 1]
    assert (laps["pit_in"][1], laps["pit_out"][2], list(laps["stint"])) == (265, 290, [1, 1, 2])


def test_later_correction_does_not_rewrite_earlier_laps():
    assert list(
        build_laps(build_stint_message(200, 0, Compound="HARD"), build_lap_message(270, 2))[
            "compound"
        ]
    ) == ["SOFT", "HARD"]


def test_stint_without_pit_visit_is_ignored():
    laps = build_laps(
        build_stint_message(200, 1, Compound="SOFT", StartLaps=3), build_lap_message(270, 2)
    )
    assert (laps["stint"][1], laps["tyre_life"][1]) == (1, 5)


def test_pass_through_the_pit_lane_keeps_the_tyres():
    laps = build_laps(
        build_timing_message(265, InPit=True),
        build_lap_message(270, 2),
        build_timing_message(280, InPit=False),
        build_stint_message(281, 1, Compound="SOFT", StartLaps=5, TyresNotChanged="1"),
        build_lap_message(370, 3),
    )
    assert (laps["stint"][2], laps["tyre_life"][2]) == (1, 6)


def test_reconnaissance_laps_are_not_laps_or_stops():
    early = [
        build_timing_message(10, InPit=True),
        build_timing_message(20, InPit=False),
        build_lap_message(50, 1),
    ]
    race = build_race_from_messages(
        [
            *START_MESSAGES[:-1],
            *early,
            build_status_message(60, "Aborted"),
            START_MESSAGES[-1],
            build_lap_message(190, 1),
        ]
    )
    assert list(race.laps["time"]) == [190]
    assert not LapChart(race).pits.in_lap.any()


def test_restart_does_not_change_start_time():
    assert (
        build_race_from_messages(
            [
                *FIRST_LAP_MESSAGES,
                build_status_message(200, "Aborted"),
                build_status_message(900, "Started"),
            ]
        ).start
        == 100
    )


def test_distance_follows_the_feed_but_is_never_zero():
    counts = [Message("LapCount", {"TotalLaps": total}, 100) for total in (0, 52)]
    assert [build_race_from_messages([*START_MESSAGES, count]).distance for count in counts] == [
        53,
        52,
    ]


def test_stopped_car_is_out_immediately_and_can_rejoin():
    race = build_race_from_messages(
        [
            *FIRST_LAP_MESSAGES,
            build_timing_message(200, Stopped=True),
            build_timing_message(220, Stopped=False),
        ]
    )
    assert list(RaceState(race, [199, 200, 220]).out[:, 0]) == [False, True, False]


def test_car_that_never_left_the_grid_did_not_start():
    moved = build_timing_message(105, Sectors={"0": {"Segments": {"0": {"Status": 2048}}}})
    race = build_race_from_messages(
        [
            *START_MESSAGES,
            moved,
            build_timing_message(170, Stopped=True),
            build_timing_message(170, "2", Stopped=True),
        ]
    )
    assert list(race.entries["started"]) == [1, 0]


def test_telemetry_is_averaged_over_the_lap():
    samples = [{"2": 100, "3": 2, "4": 0, "5": 100}, {"2": 300, "3": 8, "4": 99, "5": 0}]
    entries = {"Entries": [{"Cars": {"1": {"Channels": sample}}} for sample in samples]}
    payload = base64.b64encode(zlib.compress(orjson.dumps(entries), wbits=-15)).decode()
    laps = build_laps(Message("CarData.z", payload, 200), build_lap_message(270, 2))
    assert list(laps.loc[1, ["speed", "gear", "brake", "throttle"]]) == [200, 5, 0.5, 0.5]


def test_delta_patches_appends_and_deletes():
    state = {"Sectors": [{"a": 1}], "Old": 1}
    delta = {"Sectors": {"0": {"b": 2}, "1": {"c": 3}}, "_deleted": ["Old"], "_kf": True}
    assert merge_delta(state, delta) == {"Sectors": [{"a": 1, "b": 2}, {"c": 3}]}
    assert state == {"Sectors": [{"a": 1}], "Old": 1}


def test_time_jump_is_ignored_unless_next_message_confirms_it():
    flag = Message("TrackStatus", {"Status": "4"}, 9e9)
    later_messages = [
        build_timing_message(80_000, InPit=False),
        Message("TrackStatus", {"Status": "1"}, 80_001),
    ]
    assert list(
        build_race_from_messages([*FIRST_LAP_MESSAGES, flag, *later_messages]).flags["time"]
    ) == [190, 80_001]
