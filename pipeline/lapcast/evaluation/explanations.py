"""Measures how well attributions and sentences account for changes of a point or more.

Run `python -m lapcast.evaluation.explanations` on a library that has 2025.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lapcast.explanation.narrator import Narrator
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.race.race import Race

SEASONS = (2025,)
SPAN_LAPS = (1, 10)
MIN_CHANGE_POINTS = 1.0


def measure_explanations(race: Race, forecaster: Forecaster) -> Iterator[dict[str, object]]:
    """Yield a row for each change of `MIN_CHANGE_POINTS` or more over each of `SPAN_LAPS`."""
    table = forecaster.forecast_laps(race)
    narrator = Narrator(race, table)
    points = table.pivot(index="lap", columns="driver", values="expected_points")
    for span in SPAN_LAPS:
        endpoints = points.iloc[::span]
        for row, column in np.argwhere(endpoints.diff().abs().to_numpy() >= MIN_CHANGE_POINTS):
            driver = endpoints.columns[column]
            start_lap = endpoints.index[row - 1]
            lap = endpoints.index[row]
            change = narrator.explain_change(driver, start_lap, lap)
            fractions = (
                np.array([each.value for each in change.contributions]) / change.total_points
            )
            cited, largest = change.cited_contributions, change.contributions[fractions.argmax()]
            yield {
                "race": str(race.key),
                "driver": driver,
                "lap": lap,
                "laps": span,
                "sentence": change.sentence,
                "largest": largest.reason,
                "leads with the largest bar": cited[:1] == [largest],
                "cites an event": any(each.event for each in cited),
                "size": np.abs(fractions).sum(),
                "mismatch": abs(fractions.sum() - 1) * abs(change.total_points),
            }


def summarize_explanations(rows: pd.DataFrame) -> pd.DataFrame:
    """Aggregate the rows of `measure_explanations` by the number of laps that they span."""
    spans = rows.groupby("laps")
    return (
        spans[["leads with the largest bar", "cites an event"]]
        .mean()
        .assign(moves=spans.size(), median_size=spans["size"].median())
        .assign(largest_mismatch=spans["mismatch"].max())
    )


if __name__ == "__main__":
    library = Library()
    keys = [key for key in library.list_races() if key.year in SEASONS and not key.sprint]
    forecaster = Forecaster(library)
    rows = [row for key in keys for row in measure_explanations(library.load_race(key), forecaster)]
    print(summarize_explanations(pd.DataFrame(rows)).to_string())
