"""Sampled finishing orders."""

import pandas as pd

from lapcast import arguments, catalog
from lapcast.api.notes import attach_notes
from lapcast.api.races import Source
from lapcast.forecasting.forecaster import get_forecaster
from lapcast.forecasting.result_sampling import sample_positions
from lapcast.library import Library


def sample_results(
    race: Source,
    lap: int | None = None,
    sample_count: int = 10_000,
    seed: int = 0,
    *,
    time: float | None = None,
) -> pd.DataFrame:
    """Sample finishing positions: a row per sample, and a column per driver in race order.

    Each row is a permutation of 1 to N, with retirements last. A driver's frequency in each
    position is the forecast's `p1` to `pN`, within sampling error.

    Args:
        race: Anything that `simulate` takes.
        lap: By default 0, the grid.
        sample_count: The number of rows, from 1 to 100,000.
        seed: The same seed and arguments give the same rows.
        time: In place of `lap`, a timestamp in seconds on the laps' clock.
    """
    sample_count = arguments.parse_sample_count("sample_count", sample_count)
    seed = arguments.parse_seed("seed", seed)
    library = Library()
    race, forecaster = catalog.load_race_or_entry_list(race, library), get_forecaster(library)
    forecast = forecaster.forecast_timestamps(race, [arguments.parse_start_time(race, lap, time)])
    positions = sample_positions(forecast, sample_count, seed)
    table = pd.DataFrame(positions, columns=pd.Index(forecast["driver"])).rename_axis("sample")
    return attach_notes(table, forecaster.list_notes(race))
