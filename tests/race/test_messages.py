"""Parsing of race-control messages, on synthetic messages and on all stored real ones."""

import re

import pandas as pd
import pytest

from lapcast.race.control.messages import (
    MessageType,
    Sanction,
    classify_message,
    parse_collision_drivers,
    parse_sanction,
    parse_sector_flag,
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ALL CARS THROUGH THE PIT LANE", MessageType.THROUGH_PIT_LANE),
        ("ALL CARS TO FOLLOW THE SAFETY CAR THROUGH THE PIT LANE", MessageType.THROUGH_PIT_LANE),
        ("ALL CARS USE START/FINISH STRAIGHT", MessageType.ALONG_STRAIGHT),
        ("RED FLAG - RACE SUSPENDED", MessageType.RED_FLAG),
        ("START PROCEDURE SUSPENDED", MessageType.START_SUSPENDED),
        ("STARTING PROCEDURE SUSPENDED", MessageType.START_SUSPENDED),
        ("DELAYED START", MessageType.START_DELAYED),
        ("SAFETY CAR LIGHTS ON", MessageType.SAFETY_CAR_LEADS),
        ("FORMATION LAP WILL BE STARTED BEHIND THE SAFETY CAR", MessageType.OTHER),
        ("SAFETY CAR WILL ENTER PITS: ROLLING START PROCEDURE", MessageType.START_TYPE),
        ("RACE WILL RESUME AT 15:33 - STANDING START PROCEDURE", MessageType.OTHER),
        ("Chequered  flag", MessageType.CHEQUERED),
        ("SESSION WILL NOT BE RESUMED", MessageType.ABANDONED),
        ("BLACK FLAG FOR CAR 9", MessageType.BLACK_FLAG),
        ("BLACK AND WHITE FLAG FOR CAR 9 (AAA) - TRACK LIMITS", MessageType.OTHER),
        ("DRIVE THROUGH PENALTY FOR CAR 9 (AAA) - PENALTY NOT SERVED", MessageType.PENALTY),
        ("5 SECOND TIME PENALTY FOR CAR 9 (AAA) - IGNORING BLUE FLAGS", MessageType.PENALTY),
        ("PENALTY SERVED - 5 SECOND TIME PENALTY FOR CAR 9 (AAA)", MessageType.SERVED),
    ],
)
def test_classify_message_returns_expected_type(text, expected):
    assert classify_message(text) is expected


@pytest.mark.parametrize(
    ("penalty_type", "seconds", "requires_pit_visit"),
    [
        ("5 SECOND TIME", 5, False),
        ("LAP 1 TURN 2 INCIDENT 10 SECOND TIME", 10, False),
        ("DRIVE-THROUGH", 19, True),
        ("5 SECOND STOP/GO", 26, True),
        ("STOP-AND-GO", 31, True),
    ],
)
def test_penalty_cost_depends_on_type_and_not_on_reason(penalty_type, seconds, requires_pit_visit):
    text = (
        f"FIA STEWARDS: {penalty_type} PENALTY FOR CAR 9 (AAA) - IGNORING A DRIVE THROUGH FOR CAR 8"
    )
    assert parse_sanction(text) == Sanction("9", "AAA", seconds, requires_pit_visit)


def test_sanction_without_car_number_raises():
    with pytest.raises(ValueError, match="contains no car number"):
        parse_sanction("5 SECOND TIME PENALTY")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DOUBLE YELLOW IN TRACK SECTOR 12", (12, True)),
        ("Clear in track sector 3", (3, False)),
        ("TRACK CLEAR", None),
    ],
)
def test_parse_sector_flag_returns_sector_and_yellow_status(text, expected):
    assert parse_sector_flag(text) == expected


def test_collision_drivers_are_parsed_only_from_noted_collisions():
    incident = "TURN 1 INCIDENT INVOLVING CARS 1 (AAA) AND 22 (BBB)"
    assert parse_collision_drivers(f"{incident} NOTED - CAUSING A COLLISION") == {"AAA", "BBB"}
    assert not parse_collision_drivers(f"{incident} NOTED - LEAVING THE TRACK")
    assert not parse_collision_drivers(f"{incident} UNDER INVESTIGATION - CAUSING A COLLISION")


@pytest.fixture(scope="module")
def real_messages(f1_data_directory):
    files = ("tables/race_control.parquet", "extras/race_control_2026.parquet")
    table = pd.concat(
        [pd.read_parquet(f1_data_directory / name) for name in files], ignore_index=True
    )
    return table.assign(message_type=table["Message"].map(classify_message))


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("CHEQUERED", MessageType.CHEQUERED),
        ("RED", MessageType.RED_FLAG),
        ("BLUE", MessageType.ROUTINE),
    ],
)
def test_message_types_match_feed_flag_column(real_messages, flag, expected):
    assert set(real_messages.loc[real_messages["Flag"] == flag, "message_type"]) == {expected}


def test_every_significant_real_message_is_classified(real_messages):
    counts = real_messages["message_type"].value_counts()
    assert counts[MessageType.PENALTY] == 328
    assert counts[MessageType.SERVED] == 42
    assert counts[MessageType.CHEQUERED] == 180
    assert counts[MessageType.RED_FLAG] == 28
    assert counts[MessageType.THROUGH_PIT_LANE] == 17
    assert counts[MessageType.ALONG_STRAIGHT] == 8
    assert counts[MessageType.BLACK_FLAG] == counts[MessageType.ABANDONED] == 1
    ignored = real_messages["message_type"].isin(
        [MessageType.OTHER, MessageType.ROUTINE, MessageType.INQUIRY]
    )
    significant_pattern = re.compile(
        "PENALTY FOR|BLACK FLAG|DISQUALIF|THROUGH THE PIT|^SAFETY CAR DEP|CHEQ"
    )
    assert [
        text for text in real_messages.loc[ignored, "Message"] if significant_pattern.search(text)
    ] == []


def test_every_real_penalty_has_driver_code_and_cost(real_messages):
    penalties = [
        parse_sanction(text)
        for text in real_messages.loc[
            real_messages["message_type"] == MessageType.PENALTY, "Message"
        ]
    ]
    assert all(penalty.code for penalty in penalties)
    assert {penalty.seconds for penalty in penalties} == {5, 10, 19, 31}
