"""Time limits and flags when a start is delayed, suspended or run behind the safety car."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lapcast.race.control.flags import Flag
from lapcast.race.lap_chart import LapChart
from lapcast.race.race import Race, RaceKey
from lapcast.race.state import RaceState

DRIVERS = ["AAA", "BBB", "CCC", "DDD", "EEE", "FFF"]


def parse_time(clock):
    """Convert `HH:MM` to seconds."""
    return pd.Timedelta(f"{clock}:00").total_seconds()


def build_race(lap_times, messages, start, key=(2026, 16), distance=55, red_flag=None):
    """Build a race at Sepang with cars 1 s apart, green except for 5 minutes from `red_flag`."""
    lap_ends = parse_time(start) + np.cumsum(lap_times)
    laps = [
        {"driver": driver, "lap": lap, "time": time + index}
        for index, driver in enumerate(DRIVERS)
        for lap, time in enumerate(lap_ends, 1)
    ]
    flags = [(0, Flag.GREEN)]
    if red_flag:
        flags += [(parse_time(red_flag), Flag.RED), (parse_time(red_flag) + 300, Flag.GREEN)]
    return Race(
        RaceKey(*key),
        "Invented Grand Prix",
        "sepang",
        distance,
        parse_time(start),
        "file",
        pd.DataFrame({"driver": DRIVERS, "grid": range(1, 7)}),
        pd.DataFrame(laps),
        flags=pd.DataFrame(flags, columns=["time", "status"]),
        messages=pd.DataFrame({"time": map(parse_time, messages), "text": messages.values()}),
    )


def get_expected_laps(race, lap):
    return RaceState(race, [race.get_lap_timestamp(lap)]).distance.item()


SUSPENDED_START_MESSAGES = {"06:30": "PIT EXIT CLOSED", "07:45": "STARTING PROCEDURE SUSPENDED"}
DELAYED_START_MESSAGES = SUSPENDED_START_MESSAGES | {
    "06:42": "DELAYED START",
    "08:34": "ROLLING START",
}
SAFETY_CAR_START_MESSAGES = {"08:28": "SAFETY CAR LIGHTS ON", "08:37": "STANDING START"}


@pytest.mark.parametrize("red_flag", ["07:45", None])
@pytest.mark.parametrize(("year", "expected"), [(2026, 55), (2022, 49)])
def test_delayed_start_moves_three_hour_limit_since_2023(red_flag, year, expected):
    race = build_race([110] * 20, DELAYED_START_MESSAGES, "08:33", (year, 16), red_flag=red_flag)
    assert get_expected_laps(race, 20) == expected


def test_each_extra_formation_lap_shortens_the_race():
    messages = dict.fromkeys(["08:26", "08:30"], "EXTRA FORMATION LAP")
    race = build_race([80] * 20, messages, "08:33", (2030, 1), distance=56)
    assert get_expected_laps(race, 20) == 54
    # A distance that has already been shortened is kept.
    assert get_expected_laps(replace(race, distance=54), 20) == 54


def test_delayed_time_limit_starts_at_formation_lap():
    messages = SUSPENDED_START_MESSAGES | {"06:42": "DELAYED START"}
    race = build_race([110] * 20, messages, "09:33")  # 67 minutes remain, to 10:40
    assert get_expected_laps(race, 20) == 38


def test_sprint_scheduled_start_is_25_minutes_after_pit_exit_closes():
    messages = {"15:35": "PIT EXIT CLOSED"}  # so the 90 minutes end at 17:30
    race = build_race([110] * 6, messages, "17:10", (2025, 6, True), 19, red_flag="16:04")
    assert get_expected_laps(race, 6) == 12


def test_safety_car_start_laps_are_excluded_from_racing_pace():
    race = build_race([152, 240, 114, 109, 110], SAFETY_CAR_START_MESSAGES, "08:33")
    assert LapChart(race).flags.neutralised[:, 1:].tolist() == [[True] * 2 + [False] * 3] * 6
    assert [get_expected_laps(race, lap) for lap in range(6)] == [55] * 6


def test_safety_car_start_detection_uses_no_future_data():
    race = build_race([152, 240, 114], SAFETY_CAR_START_MESSAGES, "08:33")
    times = race.start + np.arange(-400, 500, 20.0)
    truncated_flags = [
        LapChart(race.truncate_at(time)).flags.get_flag(np.array([time])).item() for time in times
    ]
    assert truncated_flags == LapChart(race).flags.get_flag(times).tolist()
    assert set(truncated_flags) == {Flag.GREEN, Flag.SAFETY_CAR}


def test_racing_pace_ends_safety_car_period_without_closing_message():
    race = build_race([152, 240, 105, 105], {"08:28": "SAFETY CAR LIGHTS ON"}, "08:33")
    assert LapChart(race).flags.neutralised[0, 1:].tolist() == [True, True, True, False]


def test_safety_car_on_formation_laps_only_neutralises_no_lap():
    messages = {"08:25": "SAFETY CAR LIGHTS ON", "08:31": "STANDING START"}
    assert not LapChart(build_race([130] * 3, messages, "08:33")).flags.neutralised.any()


def test_lights_on_message_does_not_end_red_flag():
    race = build_race([100, 900, 150, 100], {"08:38": "SAFETY CAR LIGHTS ON"}, "08:33")
    flags = pd.DataFrame({"time": race.start + np.array([0, 150, 800]), "status": [1, 5, 1]})
    status = LapChart(replace(race, flags=flags)).flags
    assert status.red_flag_end_times.tolist() == [race.start + 800]
    assert status.get_flag(status.red_flag_end_times).tolist() == [Flag.SAFETY_CAR]


def test_spa_2025_is_behind_the_safety_car_from_the_start(load_real_race):
    race = load_real_race("2025-13")
    flags = LapChart(race).flags.get_flag(race.start + np.array([30, 600, 750]))
    assert flags.tolist() == [Flag.SAFETY_CAR, Flag.SAFETY_CAR, Flag.GREEN]
