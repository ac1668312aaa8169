"""The partial data of a lap in progress, and the time at which each value becomes known."""

import numpy as np
import pandas as pd

from lapcast.common.arrays import fill_nan
from lapcast.common.schema import Array

# From the pit exit. Assumed: the feed lists a set immediately, but corrects it for up to a minute.
TYRE_LISTING_DELAY_SECONDS = 30.0
MAX_MISMATCH_SECONDS = 5.0
CLOCK_COLUMNS = ("pit_in", "pit_out", "split_1", "split_2")
LAP_COLUMNS = ("lap", "pit_in", "pit_out", "sector_1", "sector_2", "tyre_life")

Columns = dict[str, Array]


def compute_split_columns(laps: pd.DataFrame, start_times: Array) -> Columns:
    """Compute the numeric columns of `UNFINISHED` for completed laps.

    Args:
        laps: Rows of the `LAPS` schema.
        start_times: The timestamp at which each lap began, or NaN.
    """
    columns = {name: laps[name].to_numpy() for name in LAP_COLUMNS}
    split_1 = start_times + columns["sector_1"]
    last_sector_start = laps["time"].to_numpy() - laps["sector_3"].to_numpy()
    split_2 = fill_nan(last_sector_start, split_1 + columns["sector_2"])
    # Sectors that do not sum to the lap time were timed from another point, as at a restart.
    mismatch = np.abs(split_1 + columns["sector_2"] - last_sector_start) > MAX_MISMATCH_SECONDS
    split_times = {"split_1": split_1, "split_2": split_2}
    return columns | {name: np.where(mismatch, np.nan, time) for name, time in split_times.items()}


def mask_future_values(columns: Columns, time: Array | float) -> Columns:
    """Return `columns` with NaN for each value that was not yet known at `time`."""
    is_starting_set = (columns["lap"] == 1) & ~(columns["pit_out"] > columns["pit_in"])
    tyre_listing_time = np.where(
        is_starting_set, -np.inf, columns["pit_out"] + TYRE_LISTING_DELAY_SECONDS
    )
    known_from = {name: columns[name] for name in CLOCK_COLUMNS} | {
        "sector_1": columns["split_1"],
        "sector_2": columns["split_2"],
        "compound": tyre_listing_time,
        "tyre_life": tyre_listing_time,
    }
    return {
        name: np.where(known_from[name] <= time, values, np.nan) if name in known_from else values
        for name, values in columns.items()
    }


def build_unfinished_laps(
    laps: pd.DataFrame, unfinished: pd.DataFrame, time: float
) -> pd.DataFrame:
    """Build the `UNFINISHED` table as of `time`, from a race's completed and unfinished laps."""
    text_columns = {name: laps[name].to_numpy() for name in ("driver", "compound")}
    completed = text_columns | compute_split_columns(laps, _find_start_times(laps))
    ends_later = laps["time"].to_numpy() > time
    columns = {
        name: np.append(values[ends_later], unfinished[name].to_numpy())
        for name, values in completed.items()
    }
    known = mask_future_values(columns, time)
    has_data = np.isfinite([known[name] for name in CLOCK_COLUMNS]).any(0) | (known["lap"] == 1)
    return pd.DataFrame({name: values[has_data] for name, values in known.items()}, copy=False)


def _find_start_times(laps: pd.DataFrame) -> Array:
    """Find when each lap began: at the end of the car's previous lap, or NaN without that lap."""
    cars, lap = pd.factorize(laps["driver"].to_numpy())[0], laps["lap"].to_numpy()
    end_times = np.full((cars.max(initial=0) + 1, lap.max(initial=0) + 1), np.nan)
    end_times[cars, lap] = laps["time"].to_numpy()
    return np.asarray(end_times[cars, lap - 1])
