"""Seasons that are copies of the demo race, which needs none of F1's data."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lapcast.library import Library
from lapcast.library.history import History
from lapcast.race.race import RaceKey
from lapcast.simulation.demo import build_demo_race

KEYS = [RaceKey(year, 1) for year in (2030, 2031, 2032)]


def build_results(race):
    last_laps = race.laps.groupby("driver").last().sort_values(["lap", "time"], ascending=[0, 1])
    finished = last_laps["lap"] >= race.distance - 2
    return (
        race.entries.set_index("driver")
        .loc[last_laps.index, ["driver_id", "team_id"]]
        .assign(
            year=race.key.year,
            round=race.key.round,
            sprint=False,
            status=np.where(finished, "finished", "retired"),
            classified=finished * 1.0,
            position=np.arange(len(last_laps)) + 1.0,
        )
    )


def build_library():
    library, races = Library(), [replace(build_demo_race(), key=key) for key in KEYS]
    library.add_history(History(results=pd.concat(map(build_results, races)).reset_index()))
    for race in races:
        library.save_race(race)
    return library
