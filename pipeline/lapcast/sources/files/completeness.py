"""Completes or rejects laps with missing rows, which would otherwise read as retirements."""

from dataclasses import replace

import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.library import Library, clocks
from lapcast.library.history import History
from lapcast.library.lookup import add_stored_events
from lapcast.library.merging.laps import LAP_KEY_COLUMNS
from lapcast.race import reference_data
from lapcast.race.race import Race, RaceKey

MIN_CAR_COUNT = 10  # without a result to compare with; every race since 2018 had more finishers
LATE_START_LAPS = 4  # a car can join the race this many laps after the others
MAX_DELAY_SECONDS = 60.0  # over the slowest car's lap, before the finish; more than a stop costs


def complete_race(race: Race, library: Library, history: History) -> Race:
    """Return a file's race with its missing rows filled from the stored race.

    Raises:
        LapcastError: Cars or laps are still missing, by the official result or the car count.
    """
    race = add_stored_events(race, library)
    stored_race = _load_aligned_race(race, library)
    if not stored_race:
        _check_against_result(race.laps, race.key, history)
    elif clocks.is_same_race(race, stored_race):  # otherwise the result is of other laps too
        race = replace(race, laps=_merge_laps(race, _select_same_period(stored_race.laps, race)))
        _check_against_result(race.laps, race.key, history)
    if race.laps["lap"].max() >= race.distance:
        _check_car_count(race, history)
    return race


def check_importable(race: Race, library: Library, history: History) -> None:
    """Raise `LapcastError` if storing a file's race would retire cars that kept racing."""
    if not (stored_race := _load_aligned_race(race, library)):
        _check_against_result(race.laps, race.key, history)
        _check_car_count(race, history)
    elif race.laps["lap"].max() > stored_race.laps["lap"].max() and clocks.is_same_race(
        race, stored_race
    ):
        _check_against_result(_merge_laps(race, stored_race.laps), race.key, history)


def _load_aligned_race(race: Race, library: Library) -> Race | None:
    """Return the stored race with the same key, shifted to the clock of `race`."""
    if race.key not in library:
        return None
    stored_race = library.read_merged_race(race.key)
    return clocks.shift_clock(stored_race, clocks.estimate_clock_offset(race, stored_race))


def _select_same_period(laps: pd.DataFrame, race: Race) -> pd.DataFrame:
    """Return the rows of the cars in `race`, within its lap range and its time range."""
    in_range = [
        laps[name].between(*race.laps[name].agg(["min", "max"])) for name in ("lap", "time")
    ]
    return laps[in_range[0] & in_range[1] & laps["driver"].isin(race.laps["driver"])]


def _merge_laps(race: Race, stored_laps: pd.DataFrame) -> pd.DataFrame:
    is_new = ~stored_laps.set_index(LAP_KEY_COLUMNS).index.isin(
        race.laps.set_index(LAP_KEY_COLUMNS).index
    )
    if not is_new.any():
        return race.laps
    return pd.concat([race.laps, stored_laps[is_new]], ignore_index=True)


def _check_car_count(race: Race, history: History) -> None:
    car_count = race.laps["driver"].nunique()
    starter_count = (history.get_result(race.key)["laps"] > race.laps["lap"].min()).sum()
    if car_count < min(starter_count or MIN_CAR_COUNT, MIN_CAR_COUNT):
        raise _build_error(race.key, f"have only {car_count} of the cars in {race.key}")


def _check_against_result(laps: pd.DataFrame, key: RaceKey, history: History) -> None:
    result = history.get_result(key).dropna(subset="driver").drop_duplicates("driver")
    if result.empty or reference_data.get_race_spec(key, "").timing_fault:
        return
    result, drivers = result.set_index("driver"), set(laps["driver"])
    first_lap, last_lap = laps["lap"].min(), laps["lap"].max()
    absent = sorted(set(result.index[result["laps"] > first_lap]) - drivers)
    unlisted = drivers - set(result.index)  # sources can give one driver two codes
    if len(absent) > len(unlisted) and last_lap > first_lap + LATE_START_LAPS:
        raise _build_error(key, f"lack {len(absent)} of the cars in {key}, such as {absent[0]}")
    if not (overdue := _find_overdue_finishers(laps, result)).empty:
        driver, lap = overdue.index[0], overdue.iloc[0]
        raise _build_error(key, f"lack lap {lap} of {driver}, who finished {key}")


def _find_overdue_finishers(laps: pd.DataFrame, result: pd.DataFrame) -> "pd.Series[int]":
    """Return, by driver, each official finisher's next lap if it was due before the last row."""
    laps = laps.sort_values("lap")
    by_lap = laps.groupby("driver")["time"].diff().groupby(laps["lap"])
    has_finish = laps["lap"].max() >= result["laps"].max()
    allowed_seconds = by_lap.median() if has_finish else by_lap.max() + MAX_DELAY_SECONDS
    last_rows = laps.drop_duplicates("driver", keep="last").set_index("driver")
    next_lap = last_rows["lap"] + 1
    official_laps = result["laps"].where(result["status"] == "finished").reindex(last_rows.index)
    expected_time = last_rows["time"] + next_lap.map(allowed_seconds)
    return pd.Series(next_lap[(next_lap <= official_laps) & (expected_time < laps["time"].max())])


def _build_error(key: RaceKey, problem: str) -> LapcastError:
    return LapcastError(
        f"The laps {problem}. Give every car's laps in one file, or run `lapcast fetch {key}`."
    )
