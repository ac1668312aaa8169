"""Compares forecasts from the open archive with those of the same races from the tables.

Run `python -m lapcast.evaluation.archive_accuracy DATA` on a library that holds `DATA/tables`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.library.library import apply_history
from lapcast.mock_services.server import MockServices, serve_mock_services
from lapcast.race.control.flags import NEUTRALISING_FLAGS
from lapcast.race.lap_chart import LapChart
from lapcast.race.race import RaceKey
from lapcast.sources.archive.race import download_race
from lapcast.sources.jolpica.client import Client

SEASONS = range(2023, 2026)


def compare_with_archive(
    key: RaceKey, library: Library, forecaster: Forecaster
) -> dict[str, float]:
    """Compare the stored race `key` with its download, as means over all completed laps.

    Call this within `serve_mock_services`, so that the download comes from the mock archive.
    """
    history = forecaster.history
    downloaded = apply_history(download_race(key, history, Client(library.home, print)), history)
    races = library.load_race(key), downloaded
    from_tables, from_archive = (
        forecaster.forecast_crossings(race).set_index(["driver", "lap"]) for race in races
    )
    timestamps = races[0].laps["time"].to_numpy()
    flags = [LapChart(race).flags.get_flag(timestamps) for race in races]
    neutralising_flags = [np.where(np.isin(flag, NEUTRALISING_FLAGS), flag, 0) for flag in flags]
    return {
        "laps": len(from_tables),
        "laps that only one has": len(from_tables.index.symmetric_difference(from_archive.index)),
        "same flag, yellows apart": float((neutralising_flags[0] == neutralising_flags[1]).mean()),
        "difference in points": (from_tables["expected_points"] - from_archive["expected_points"])
        .abs()
        .mean(),
    }


if __name__ == "__main__":
    library = Library()
    forecaster = Forecaster(library)
    keys = [key for key in library.list_races() if key.year in SEASONS]
    with serve_mock_services(MockServices(Path(sys.argv[1]))):
        table = pd.DataFrame(
            {str(key): compare_with_archive(key, library, forecaster) for key in keys}
        ).T
    print(table.nlargest(5, "difference in points").to_string())
    print(table.apply(np.average, weights=table["laps"]).to_string())
