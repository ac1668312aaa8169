"""Times of the regressor's rows, and of training a model with one more feature."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

import lapcast
from lapcast import catalog
from lapcast.library import Library
from lapcast_dashboard.benchmarks.timing import Timing, measure_seconds, select_short_and_long_races


def iter_timings(library: Library, data_directory: Path | None) -> Iterator[Timing]:
    """Time a short and a long race, and training on the seasons before the library's latest."""
    for key in select_short_and_long_races(library):
        action = partial(lapcast.build_features, catalog.load_by_key(key, library))
        with warnings.catch_warnings(action="ignore", category=lapcast.DataNote):
            seconds = measure_seconds(action)
        yield Timing("lapcast.build_features, every lap", str(key), seconds)
    seasons = sorted({key.year for key in library.list_races() if key.year >= 2018})[:-1]
    # A shipped model covers every season from the first, and training reuses its other parts.
    for selected in filter(None, (seasons, seasons[1:])):
        seconds = measure_seconds(partial(lapcast.train_model, selected, _add_tyre_loss), repeats=1)
        yield Timing(
            "lapcast.train_model, one extra feature", f"{selected[0]}-{selected[-1]}", seconds
        )


def _add_tyre_loss(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(tyre_loss=rows["tyre_laps"] * rows["wear"])
