"""Builders of invented races and their narrators."""

from dataclasses import replace

import pandas as pd

from lapcast.explanation.narrator import Narrator
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.race.control.flags import Flag
from tests.race.invented import SECTOR_SECONDS, START_SECONDS, build_race_with_stop

LAP_SECONDS = 3 * SECTOR_SECONDS


def get_timestamp(elapsed_laps):
    return START_SECONDS + elapsed_laps * LAP_SECONDS


def build_narrator(race):
    return Narrator(race, Forecaster(Library()).forecast_laps(race))


def build_sprint(**options):
    """Build a race with no stop made or owed, so that only the tested cause changes a forecast."""
    race = build_race_with_stop(car=-1, **options)
    return replace(race, key=race.key._replace(sprint=True))


def add_flag(race, flag, start_laps, end_laps):
    """Show `flag` between two elapsed lap counts. Lap times do not change."""
    times = [0, get_timestamp(start_laps), get_timestamp(end_laps)]
    flags = pd.DataFrame({"time": times, "status": [Flag.GREEN, flag, Flag.GREEN]})
    return replace(race, flags=flags)


def add_leader_retirement(race):
    """Stop AAA on track during lap 11."""
    stoppages = pd.DataFrame({"time": [get_timestamp(10.5)], "driver": ["AAA"], "stopped": [True]})
    return replace(race, laps=race.laps.query("driver != 'AAA' or lap < 11"), stoppages=stoppages)
