"""The demo race, shown for an empty library: a simulated race of fictional drivers and teams.

Its tables are stored, so that no change to the simulator or the models can change it.
"""

import json
from functools import cache
from importlib.resources import files

import pandas as pd

from lapcast.race.race import DEMO, Race

DEMO_NOTE = "This race is simulated. Its drivers and teams are invented."
DEMO_FILE_NAME = "demo_race.json"  # by table: the column names, and then the rows
DISTANCE_LAPS = 58
START_TIME_SECONDS = 3600.0


@cache
def build_demo_race() -> Race:
    """Build the demo race from its stored tables."""
    stored = json.loads((files("lapcast_assets") / DEMO_FILE_NAME).read_bytes())
    tables = {name: pd.DataFrame(rows[1:], columns=rows[0]) for name, rows in stored.items()}
    return Race(
        key=DEMO,
        name="Demo Grand Prix",
        circuit_id="",
        distance=DISTANCE_LAPS,
        start=START_TIME_SECONDS,
        source="simulated",
        entries=tables["entries"],
        laps=tables["laps"],
        flags=tables["flags"],
        messages=tables["messages"],
        weather=tables["weather"],
        notes=(DEMO_NOTE,),
    )
