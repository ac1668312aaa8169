"""The rows that forecasts are scored on, with their features, for other people's models."""

import pandas as pd

from lapcast.evaluation.evaluate import build_labeled_laps
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.model_rows import ModelRows
from lapcast.library import Library
from lapcast.race.race import Race
from lapcast.training.samples import list_season_races

LAST_SEASON_BY_SPLIT = {"train": 2020, "validation": 2024}  # later seasons are the test
LABEL_COLUMNS = ["driver", "lap", "position", "points", "finish", "retired"]


def build_dataset(library: Library, forecaster: Forecaster, seasons: list[int]) -> pd.DataFrame:
    """Build the table of `lapcast.dataset`, from the Grands Prix of `seasons`."""
    keys = list_season_races(library, seasons)
    races = (library.load_race(key) for key in keys if not key.sprint)
    return pd.concat([_build_race_rows(race, forecaster) for race in races], ignore_index=True)


def _build_race_rows(race: Race, forecaster: Forecaster) -> pd.DataFrame:
    year = race.key.year
    split = next((name for name, last in LAST_SEASON_BY_SPLIT.items() if year <= last), "test")
    labels = build_labeled_laps(race, forecaster.history)[LABEL_COLUMNS]
    forecast = forecaster.forecast_crossings(race, features=True)
    rows = pd.DataFrame({"year": year, "round": race.key.round, "split": split}, labels.index)
    rows = rows.join(labels).assign(lapcast_points=forecast["expected_points"])
    return rows.join(forecast[list(map(str, ModelRows.list_features()))])
