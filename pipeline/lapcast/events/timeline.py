"""The race data that every detector reads."""

from functools import cached_property

import numpy as np

from lapcast.common.arrays import fill_nan
from lapcast.common.schema import Array
from lapcast.events.running_order import RunningOrder
from lapcast.race.control.flags import Flag
from lapcast.race.race import Race
from lapcast.race.rules.distance import find_chequered_time
from lapcast.race.rules.retirements import Retirements
from lapcast.race.schema import TIMESTAMPED_SCHEMAS
from lapcast.race.timing.progress import RaceProgress
from lapcast.race.timing.timing_points import get_timing_points
from lapcast.race.tyres.compounds import get_hardness_scale


def list_row_times(race: Race) -> Array:
    """List lights out and the later timestamps of the rows of the race's tables, ascending."""
    times = [getattr(race, name)["time"].to_numpy() for name in TIMESTAMPED_SCHEMAS]
    return np.unique(np.concatenate([[race.start], *times]).clip(race.start))


class Timeline:
    """A race at each timestamp at which data arrived.

    An event is dated at such a timestamp, so a truncated race has exactly the events up to its end.

    Attributes:
        race: The race.
        drivers: The code of each car.
        row_times: The result of `list_row_times`.
        progress: The race at `row_times`.
        chart: The lap chart.
        points: The timing points.
        order: The order of the cars at `points`.
        chequered_time: When the winner took the flag, as known at each of `row_times`.
        took_flag: A `(row, car)` mask of the cars that have finished.
        retirements: The retirement status at `row_times`.
        pit_in: The pit entries as `(car, lap)`, including those of laps in progress.
        pit_out: The pit exits, likewise.
    """

    def __init__(self, race: Race) -> None:
        self.race = race
        self.drivers: list[str] = list(race.entries["driver"])
        self.row_times = list_row_times(race)
        self.progress = RaceProgress(race, self.row_times)
        self.chart = self.progress.chart
        self.points = get_timing_points(self.chart)
        self.order = RunningOrder(self.chart, self.points)
        self.chequered_time = find_chequered_time(self.progress)
        self.took_flag = self.progress.last_crossing_time >= self.chequered_time
        self.retirements = Retirements(self.progress, self.took_flag)
        self.pit_in, self.pit_out = map(self._get_lap_column, ("pit_in", "pit_out"))
        scale = get_hardness_scale(race.key.year)
        self._compound_names = {hardness: name.lower() for name, hardness in scale.items()}

    @cached_property
    def data_times(self) -> Array:
        """`row_times` and the timestamps of the splits, ascending, followed by infinity."""
        point_times = self.points.time[:, 1:]
        return np.union1d(self.row_times, np.append(point_times[np.isfinite(point_times)], np.inf))

    @cached_property
    def finish_times(self) -> Array:
        """When each car took the chequered flag; infinity if it has not."""
        return np.asarray(np.where(self.took_flag, self.progress.last_crossing_time, np.inf).min(0))

    @cached_property
    def flag_changes(self) -> list[tuple[float, Flag]]:
        """The changes between racing (`GREEN`) and each neutralising flag, from lights out."""
        start = self.race.start
        times, statuses = self.chart.flags.changes
        equivalents = {Flag.YELLOW: Flag.GREEN, Flag.VSC_ENDING: Flag.VSC}
        during_race = (times > start) & (times < self.finish_times.min())
        changes, previous = [], Flag.GREEN
        for time, status in (
            (start, self.get_flag(start)),
            *zip(times[during_race].tolist(), statuses[during_race].tolist(), strict=True),
        ):
            if (flag := Flag(equivalents.get(status, status))) != previous:
                changes.append((time, flag))
                previous = flag
        return changes

    def find_next_data_time(self, timestamps: Array) -> Array:
        """Return the first of `data_times` at or after each timestamp; infinity for NaN."""
        return np.asarray(self.data_times[self.data_times[:-1].searchsorted(timestamps)])

    def find_row(self, time: float) -> int:
        """Return the index of the last of `row_times` at or before `time`; 0 before the start."""
        return max(int(self.row_times.searchsorted(time, "right")) - 1, 0)

    def get_lap(self, time: float, driver: str | None = None) -> int:
        """Return the lap that `driver`, or else the leader, is running at `time`."""
        row = self.find_row(time)
        laps_done = self.progress.laps_done[row]
        car = self.drivers.index(driver) if driver else int(laps_done.argmax())
        return int(laps_done[car] + (not self.took_flag[row, car]))

    @cached_property
    def _grid_slots(self) -> list[int] | list[None]:
        return self.race.grid.tolist() if self.race.has_grid else [None] * len(self.drivers)

    def get_flag(self, time: float) -> Flag:
        """Return the flag at `time`."""
        return Flag(int(self.chart.flags.get_flag(np.asarray(time))))

    def list_flags(self, start_time: float, end_time: float) -> set[Flag]:
        """List the flags that were shown at any time from `start_time` to `end_time`."""
        times, statuses = self.chart.flags.changes
        later_statuses = statuses[(times > start_time) & (times <= end_time)].tolist()
        return {self.get_flag(start_time), *map(Flag, later_statuses)}

    def get_line_position(self, car: int, lap: int) -> int | None:
        """Return the position of `car` at the end of `lap`, or for lap 0 its grid slot."""
        if lap == 0:
            return self._grid_slots[car]
        position = self.chart.position[car, lap]
        return int(position) if np.isfinite(position) else None

    def sum_unserved_seconds(self, car: int, time: float) -> float:
        """Sum the time penalties that `car` has yet to serve at `time`."""
        return float(
            sum(
                penalty.seconds
                for penalty in self.chart.penalties
                if penalty.car == car
                and not penalty.requires_pit_visit
                and penalty.time <= time < self.chart.stops.find_served_time(penalty)
            )
        )

    def get_compound_name(self, hardness: float) -> str | None:
        """Return the lower-case name of the compound of `hardness`; None for NaN."""
        return self._compound_names.get(hardness)

    def _get_lap_column(self, name: str) -> Array:
        """Return a column of the completed and unfinished laps, padded with two more laps."""
        unfinished = self.race.unfinished
        values = np.pad(self.chart.get_column(name), ((0, 0), (0, 2)), constant_values=np.nan)
        cars, laps = self.race.get_car_indices(unfinished["driver"]), unfinished["lap"].to_numpy()
        usable = (cars >= 0) & (laps > 0) & (laps < values.shape[1] - 1)
        cells = cars[usable], laps[usable]
        values[cells] = fill_nan(values[cells], unfinished[name].to_numpy()[usable])
        return values
