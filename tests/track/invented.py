"""An invented session in the open archive's format."""

import orjson

from lapcast.race.race import RaceKey

RACE_KEY, EVENT_NAME = RaceKey(2025, 3), "Japanese Grand Prix"


def build_session_files():
    """Build a session whose fastest flying lap is BBB's second. An in-lap is faster still."""
    laps = {
        "drv": ["AAA", "AAA", "AAA", "BBB", "BBB"],
        "lap": [1, 2, 3, 1, 2],
        "time": ["None", 89.0, 87.0, "None", 88.0],
        "s1": ["None", 23.0, 22.0, "None", 22.0],
        "s2": [40.0, 33.0, 33.0, 40.0, 33.0],
        "pin": ["None", "None", 1200.0, "None", "None"],
        "pout": [900.0, "None", "None", 910.0, "None"],
    }
    return {"session_laptimes.json": orjson.dumps(laps)}
