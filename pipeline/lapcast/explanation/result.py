"""The full forecast finishing order, and its comparison with the official result."""

import numpy as np
import pandas as pd

from lapcast.library.history import History
from lapcast.race.position_matrix import POSITION_COLUMN_PATTERN
from lapcast.race.race import Race


def rank_forecast(snapshot: pd.DataFrame) -> "pd.Series[int]":
    """Rank the drivers of one timestamp's forecast from 1, without the cap at 11th."""
    probabilities = snapshot.filter(regex=POSITION_COLUMN_PATTERN).to_numpy()
    order = np.lexsort(
        (probabilities @ np.arange(probabilities.shape[1]), -snapshot["expected_points"])
    )
    return pd.Series(order.argsort() + 1, index=snapshot["driver"])


def compare_with_result(
    table: pd.DataFrame, race: Race, history: History, lap: int
) -> pd.DataFrame:
    """Join the forecast on `lap` to the official result. The table is empty if there is none."""
    result = history.get_result(race.key)[["driver", "position", "status", "points"]]
    forecast = table.loc[table["lap"] == lap, ["driver", "forecast_position", "expected_points"]]
    return result.merge(forecast, on="driver").sort_values("position", ignore_index=True)
