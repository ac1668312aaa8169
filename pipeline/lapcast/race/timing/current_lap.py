"""Each car's lap in progress and latest sector times, as known at given timestamps."""

from typing import NamedTuple

import numpy as np

from lapcast.common.arrays import fill_nan, shift_right
from lapcast.common.schema import Array
from lapcast.race.timing import splits
from lapcast.race.timing.progress import RaceProgress
from lapcast.race.tyres.compounds import get_hardness_scale


class CurrentLap(NamedTuple):
    """The columns of `UNFINISHED` as `(timestamp, car)` arrays, NaN until they are known.

    An archive has no data for a lap that was never completed, so NaN must not penalize a car.
    """

    lap: Array
    pit_in: Array
    pit_out: Array
    split_1: Array
    split_2: Array
    sector_1: Array
    sector_2: Array
    compound: Array
    tyre_life: Array


def build_current_lap(progress: RaceProgress) -> CurrentLap:
    """Build each car's lap in progress from the data known at each timestamp."""
    chart, race = progress.chart, progress.race
    completed = splits.compute_split_columns(
        race.laps, chart.to_crossings(shift_right(_get_line_times(progress)))
    )
    completed["compound"] = chart.to_crossings(chart.listed_tyres.compound)

    unfinished = {name: race.unfinished[name].to_numpy() for name in completed}
    hardness_scale = get_hardness_scale(race.key.year)
    unfinished["compound"] = np.array(
        [hardness_scale.get(name, np.nan) for name in unfinished["compound"]]
    )
    cars, laps = race.get_car_indices(race.unfinished["driver"]), unfinished["lap"]
    usable = (cars >= 0) & (laps > 0) & (laps <= chart.shape[1])

    # Each lap's index into the concatenation of completed laps, unfinished laps and one NaN.
    row = np.full((chart.shape[0], chart.shape[1] + 1), -1)
    row[cars[usable], laps[usable]] = len(chart.cars) + np.flatnonzero(usable)
    row[chart.cars, chart.laps] = np.arange(len(chart.cars))
    current_row = row[progress.car, progress.laps_done + 1]
    columns = {
        name: np.concatenate([values, unfinished[name], [np.nan]])[current_row]
        for name, values in completed.items()
    }
    return CurrentLap(**splits.mask_future_values(columns, progress.time))


def _get_line_times(progress: RaceProgress) -> Array:
    """Return the crossing times, NaN at the start: lap 1 does not begin at the line."""
    return np.where(progress.chart.lap > 0, progress.chart.time, np.nan)


class Sector(NamedTuple):
    """Each car's latest time in one sector, as `(timestamp, car)` arrays.

    Attributes:
        seconds: The sector time.
        end_time: The timestamp at which the car completed the sector.
        on_current_lap: True for the lap in progress, False for the latest completed lap.
        through_pits: Whether the sector included the pit lane.
    """

    seconds: Array
    end_time: Array
    on_current_lap: Array
    through_pits: Array


def get_latest_sectors(
    progress: RaceProgress, current_lap: CurrentLap
) -> tuple[Sector, Sector, Sector]:
    """Return each car's latest time in each of the three sectors."""
    chart = progress.chart
    first, second, third = (progress.get_latest(chart.get_column(f"sector_{n}")) for n in (1, 2, 3))
    was_in_lap = progress.get_latest(chart.pits.in_lap)
    was_out_lap = progress.get_latest(chart.pits.out_lap)
    past_first, past_second = np.isfinite(current_lap.sector_1), np.isfinite(current_lap.sector_2)
    all_false = np.zeros_like(past_first)
    return (
        Sector(
            fill_nan(current_lap.sector_1, first),
            np.where(past_first, current_lap.split_1, progress.last_crossing_time - third - second),
            past_first,
            np.where(past_first, was_in_lap, was_out_lap),
        ),
        Sector(
            fill_nan(current_lap.sector_2, second),
            np.where(past_second, current_lap.split_2, progress.last_crossing_time - third),
            past_second,
            all_false,
        ),
        Sector(third, progress.last_crossing_time, all_false, was_in_lap),
    )
