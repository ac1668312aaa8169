"""Conversion of a forecast table to hashable per-lap arrays, and the steps between laps."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lapcast.common.schema import Array
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.position_probabilities import FinishTimeDistribution
from lapcast.forecasting.score_inputs import ScoreInputs
from lapcast.forecasting.targets import TARGETS
from lapcast.forecasting.time_components import TimeComponents
from lapcast.race.race import Race

REQUIRED_COLUMNS = (
    "lap",
    "time",
    "position",
    *TARGETS,
    "points_for_win",
    "classified",
    "laps_done",
    "penalised",
    FeatureRows.running,
    FeatureRows.finished,
    FeatureRows.overdue,
    FeatureRows.position,
    FeatureRows.safety_car,
    FeatureRows.red_flag,
    FeatureRows.laps_to_run,
    *FinishTimeDistribution.list_features(),
    *TimeComponents.list_features(),
)

CarRow = dict[Any, Any]  # one driver's row of the table


@dataclass(frozen=True)
class LapForecast:
    """The forecast for one lap. Indexing by column gives a `(car,)` array in entry order.

    Instances compare and hash by value, so that attributions are cached across tables.
    """

    column_names: tuple[str, ...] = field(repr=False)
    buffer: bytes = field(repr=False)  # float64, `(column, car)`
    drivers: tuple[str, ...]
    states: tuple[str, ...]

    @cached_property
    def _columns(self) -> dict[str, Array]:
        rows = np.frombuffer(self.buffer).reshape(len(self.column_names), -1)
        return dict(zip(self.column_names, rows, strict=True))

    def __getitem__(self, column: str) -> Array:
        return self._columns[column]

    @property
    def number(self) -> int:
        """The lap number, which is 0 on the grid."""
        return int(self["lap"][0])

    @property
    def time(self) -> float:
        """The forecast's timestamp."""
        return float(self["time"][0])

    @property
    def finish_time_parameters(self) -> Array:
        """The features of `FinishTimeDistribution`, with shape `(parameter, car)`."""
        return np.stack([self[name] for name in FinishTimeDistribution.list_features()])

    def get_row(self, car: int) -> CarRow:
        """Return every column's value for `car`, with its `driver` and `state`."""
        row = {name: float(values[car]) for name, values in self._columns.items()}
        return row | {"driver": self.drivers[car], "state": self.states[car]}


class Step(NamedTuple):
    """The forecasts of two consecutive laps."""

    before: LapForecast
    after: LapForecast

    def compute_change(self, column: str) -> Array:
        """Compute each car's change in `column` over the step."""
        return np.asarray(self.after[column] - self.before[column])


def build_steps(race: Race, table: pd.DataFrame) -> list[Step]:
    """Build a step for each pair of consecutive laps of `table`, which has one timestamp a lap."""
    return [Step(*laps) for laps in pairwise(split_laps(race, table))]


def split_laps(race: Race, table: pd.DataFrame) -> list[LapForecast]:
    """Split `table` by lap. `position` is NaN where the running order is unknown."""
    drivers = tuple(race.entries["driver"])
    score_columns = (feature.seconds_column for feature in ScoreInputs.list_features())
    names = (*REQUIRED_COLUMNS, *(column for column in score_columns if column in table))
    rows = np.lexsort((race.get_car_indices(table["driver"]), table["lap"])).reshape(
        -1, len(drivers)
    )
    values = table[list(names)].to_numpy(float)[rows].transpose(2, 0, 1)
    columns = dict(zip(names, values, strict=True))
    columns["position"][~table["has_order"].to_numpy()[rows]] = np.nan
    states = table["state"].to_numpy()[rows]
    return [
        LapForecast(names, values[:, index].tobytes(), drivers, tuple(lap_states))
        for index, lap_states in enumerate(states)
    ]
