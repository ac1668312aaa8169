"""Synthetic races, message builders and polling helpers for the live tests."""

import math
import time

import orjson
import pandas as pd

from lapcast.library.history import History
from lapcast.live.rehearsal.script import LEAD_IN_SECONDS
from lapcast.race.control.flags import Flag
from lapcast.race.race import Race, RaceKey
from lapcast.race.schema import SECTOR_TIMES
from lapcast.sources.feed.protocol import Message
from lapcast.sources.feed.race_builder import RaceBuilder
from lapcast.sources.feed.session import Session

KEY = RaceKey(2025, 16)
START_SECONDS = 1000.0
RACE_LAPS = 8
DRIVERS = ["AAA", "BBB", "CCC", "DDD", "EEE", "FFF"]
SESSION_INFO = {
    "Meeting": {"Name": "Italian Grand Prix", "Location": "Monza", "Number": 3},
    "Key": 7,
    "Type": "Race",
    "Name": "Race",
    "StartDate": "2025-09-07T15:00:00",
    "GmtOffset": "02:00:00",
}


def build_small_race():
    """Return a race with 1 s a lap between cars. BBB stops on lap 3; FFF retires on lap 5."""
    rows = []
    for car, driver in enumerate(DRIVERS):
        crossing_time = START_SECONDS
        for lap in range(1, 5 if driver == "FFF" else RACE_LAPS + 1):
            stopped = driver == "BBB" and lap > 3
            lap_time = 80.0 + car + 20 * (stopped and lap == 4)
            crossing_time += lap_time
            rows.append(
                {
                    "driver": driver,
                    "lap": lap,
                    "time": crossing_time,
                    "lap_time": lap_time,
                    "sector_3": 25.0,
                    "pit_in": crossing_time - 5 if (driver, lap) == ("BBB", 3) else None,
                    "compound": "HARD" if stopped else "SOFT",
                    "tyre_life": lap - 3 * stopped,
                    "fresh_tyre": 1,
                    "stint": 1 + stopped,
                }
            )
    entries = pd.DataFrame({"driver": DRIVERS, "name": DRIVERS, "grid": range(1, 7)})
    laps = pd.DataFrame(rows)
    return Race(KEY, "Italian Grand Prix", "monza", RACE_LAPS, START_SECONDS, "file", entries, laps)


def generate_race(rng, lap_count=14):
    """Return a random race with sector times, a safety car and one to three stops per car."""
    rows = []
    for car, driver in enumerate(DRIVERS):
        in_laps = rng.choice(range(1, lap_count - 1), rng.integers(1, 4), replace=False)
        crossing_time, pit_out, stint_number, compound, tyre_life = (
            START_SECONDS,
            math.nan,
            1,
            "MEDIUM",
            0,
        )
        for lap in range(1, lap_count + 1):
            sectors = (rng.uniform(26, 28, 3) + car / 3).round(3)
            sectors += [18 * (lap - 1 in in_laps), 0, 4 * (lap in in_laps)]
            crossing_time, tyre_life = crossing_time + sectors.sum(), tyre_life + 1
            rows.append(
                {
                    "driver": driver,
                    "lap": lap,
                    "time": crossing_time,
                    "lap_time": sectors.sum(),
                    **dict(zip(SECTOR_TIMES, sectors, strict=True)),
                    "pit_in": crossing_time - rng.uniform(4, 6) if lap in in_laps else math.nan,
                    "pit_out": pit_out,
                    "compound": compound,
                    "tyre_life": tyre_life,
                    "stint": stint_number,
                }
            )
            pit_out = math.nan
            if lap in in_laps:
                pit_out, stint_number = crossing_time + rng.uniform(16, 19), stint_number + 1
                compound, tyre_life = str(rng.choice(["SOFT", "MEDIUM", "HARD"])), 0
    safety_car_time = START_SECONDS + rng.uniform(100, 800)
    statuses = [Flag.GREEN, Flag.SAFETY_CAR, Flag.GREEN]
    flags = pd.DataFrame(
        {"time": [START_SECONDS, safety_car_time, safety_car_time + 200], "status": statuses}
    )
    entries = pd.DataFrame({"driver": DRIVERS, "name": DRIVERS, "grid": range(1, 7)})
    laps = pd.DataFrame(rows)
    return Race(
        KEY, "Italian Grand Prix", "monza", lap_count, START_SECONDS, "file", entries, laps, flags
    )


def to_playback_seconds(seconds):
    """Convert `seconds` after lights out to a rehearsal's `pause_at_seconds`."""
    return LEAD_IN_SECONDS + seconds


def build_timing_message(time, car="1", **line):
    return Message("TimingData", {"Lines": {car: line}}, time)


def build_lap_message(time, number, lap_time=None, car="1"):
    lap_time_field = {"LastLapTime": {"Value": lap_time}} if lap_time else {}
    return build_timing_message(time, car, NumberOfLaps=number, **lap_time_field)


def build_stint_message(time, index, **fields):
    return Message("TimingAppData", {"Lines": {"1": {"Stints": {str(index): fields}}}}, time)


def build_status_message(time, name):
    return Message("SessionStatus", {"Status": name}, time)


START_MESSAGES = [
    Message("SessionInfo", SESSION_INFO, 0),
    build_status_message(0, "Inactive"),
    Message("DriverList", {"1": {"Tla": "AAA"}, "2": {"Tla": "BBB"}, "_kf": True}, 0),
    build_stint_message(0, 0, Compound="SOFT", New="false", StartLaps=3, TotalLaps=3),
    build_status_message(100, "Started"),
]


def build_race_from_messages(messages):
    session = Session()
    for message in messages:
        session.process_message(message)
    return RaceBuilder(session, History()).build_race()


def encode_json_lines(messages):
    return b"".join(orjson.dumps(tuple(message)) + b"\n" for message in messages)


def wait_until(condition, timeout_seconds=30):
    """Poll `condition` and return its first truthy value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition not met within {timeout_seconds} s"
        time.sleep(0.01)
    return value


def wait_for_view(follower, state=None, min_row_count=0):
    """Return the first view in `state` whose race has at least `min_row_count` lap rows."""

    def get_matching_view():
        view = follower.get_view()
        has_enough_rows = not min_row_count or (view.race and len(view.race.laps) >= min_row_count)
        return view if state in (None, view.state) and has_enough_rows else None

    return wait_until(get_matching_view)
