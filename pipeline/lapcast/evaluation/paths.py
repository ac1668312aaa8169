"""Metrics of a forecast path: every car's forecast every 3 s, as in live mode.

A calibrated forecast is a martingale, so its squared steps add up to the error that they remove.
"""

import numpy as np
import pandas as pd

from lapcast.common.progress import ProgressCallback
from lapcast.common.schema import Array
from lapcast.evaluation.metrics import FIRST_SEASON, LAST_AVERAGED_SEASON
from lapcast.forecasting.forecaster import Forecaster, get_forecaster
from lapcast.library import Library
from lapcast.race.race import Race, RaceKey
from lapcast.race.rules.points import get_points_by_position
from lapcast.training.samples import get_outcome, list_usable_races
from lapcast.training.workers import map_parallel

INTERVAL_SECONDS = 3.0
MIN_REVERSAL_STEP = 0.15
MAX_REVERSAL_REMAINDER = 1 / 3
REVERSAL_WINDOW_SECONDS = 30.0


def score_paths(library: Library, progress: ProgressCallback) -> pd.DataFrame:
    """Compute the path metrics of the stored Grands Prix: a row per season, and one for 2021-25."""
    keys = [
        key
        for key in list_usable_races(library, library.load_history())
        if key.year >= FIRST_SEASON and not key.sprint
    ]
    calls = [(library, key) for key in keys]
    races = pd.DataFrame(
        map_parallel(_measure_stored_race, calls, "Forecasting every 3 s", progress)
    )
    years = pd.Series([key.year for key in keys])
    periods = {str(year): season for year, season in races.groupby(years)}
    if (pooled := years[years <= LAST_AVERAGED_SEASON]).nunique() > 1:
        periods[f"{pooled.min()}-{pooled.max()}"] = races.loc[pooled.index]
    return pd.DataFrame({"Season": name} | summarize_paths(part) for name, part in periods.items())


def summarize_paths(races: pd.DataFrame) -> dict[str, float]:
    """Compute the path metrics from `races`, which has a row of `measure_path` per race."""
    return {
        "Races": len(races),
        "Movement win": races["win_movement"].sum() / races["win_error"].sum(),
        "Movement points": races["points_movement"].sum() / races["points_error"].sum(),
        "Reversals": races["reversal_count"].sum(),
        "Path Brier": races["brier"].mean(),
    }


def measure_path(race: Race, forecaster: Forecaster) -> dict[str, float]:
    """Compute one race's terms of the path metrics, against its official result."""
    table = forecaster.forecast_timestamps(
        race, race.sample_timestamps(INTERVAL_SECONDS), explain=False
    )
    order = np.lexsort((race.get_car_indices(table["driver"]), table["time"]))
    row_indices = order.reshape(-1, len(race.entries))
    p_win, points = (table[name].to_numpy()[row_indices] for name in ("p_win", "expected_points"))
    position = get_outcome(race, forecaster.history)["paid_position"]
    actual_points = get_points_by_position(race.key, len(race.entries) + 1)[position - 1]
    win_movement, win_error = compute_movement(p_win, position == 1)
    points_movement, points_error = compute_movement(points, actual_points)
    return {
        "win_movement": win_movement,
        "win_error": win_error,
        "points_movement": points_movement,
        "points_error": points_error,
        "reversal_count": len(find_reversals(p_win)),
        "brier": float(((p_win - (position == 1)) ** 2).sum(1).mean()),
    }


def _measure_stored_race(library: Library, key: RaceKey) -> dict[str, float]:
    return measure_path(library.load_race(key), get_forecaster(library))


def compute_movement(path: Array, result: Array) -> tuple[float, float]:
    """Compute the numerator and denominator of the movement ratio.

    Args:
        path: Forecasts, as `(sample, car)`.
        result: The observed value of the forecast quantity, as `(car,)`.

    Returns:
        The squared steps plus the last squared error, and the first squared error.
    """
    errors = ((path - result) ** 2).sum(1)
    return float((np.diff(path, axis=0) ** 2).sum() + errors[-1]), float(errors[0])


def find_reversals(p_win: Array) -> list[tuple[int, int]]:
    """Find the large steps in `p_win` that revert within `REVERSAL_WINDOW_SECONDS`.

    Args:
        p_win: Win probabilities, as `(sample, car)`.

    Returns:
        The sample index and car index of each reversal.
    """
    window = round(REVERSAL_WINDOW_SECONDS / INTERVAL_SECONDS)
    steps, reversals = np.diff(p_win, axis=0), list[tuple[int, int]]()
    for index in np.flatnonzero(np.abs(steps).max(1) >= MIN_REVERSAL_STEP):
        sample, car = int(index) + 1, int(np.abs(steps[index]).argmax())
        displacement = p_win[sample : sample + window + 1, car] - p_win[index, car]
        remainder = displacement / steps[index, car]
        is_separate = not reversals or sample - reversals[-1][0] >= window
        if is_separate and remainder.min() < MAX_REVERSAL_REMAINDER:
            reversals.append((sample, car))
    return reversals
