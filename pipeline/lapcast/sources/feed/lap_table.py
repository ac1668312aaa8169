"""A session's `LAPS` rows, stored in a preallocated structured array."""

import math
from typing import Any

import numpy as np

from lapcast.common.schema import Array
from lapcast.race.race import MAX_CARS, MAX_LAPS
from lapcast.race.schema import LAPS

COLUMNS = {**LAPS.required, **LAPS.optional}
ROW_DTYPE = np.dtype(
    [(name, object if column_type is str else column_type) for name, column_type in COLUMNS.items()]
)
EMPTY_ROW = {
    name: None if column_type is str else math.nan for name, column_type in COLUMNS.items()
}


class LapTable:
    """The laps of all cars, in no defined order. `driver` holds the racing number."""

    def __init__(self) -> None:
        self._rows = np.zeros(MAX_CARS * MAX_LAPS, ROW_DTYPE)
        self._row_count = 0
        self._free_indexes: list[int] = []
        self.edit_count = 0

    @property
    def rows(self) -> Array:
        """The rows in use, as a structured array of `ROW_DTYPE`."""
        rows = self._rows[: self._row_count]
        return np.delete(rows, self._free_indexes) if self._free_indexes else rows

    def add_row(self, values: dict[str, Any]) -> Any:
        """Add a row of `values` and return a writable view of it."""
        if self._free_indexes:
            index = self._free_indexes.pop()
        else:
            index, self._row_count = self._row_count, self._row_count + 1
        self._rows[index] = tuple((EMPTY_ROW | values).values())
        self.edit_count += 1
        return self._rows[index]

    def remove_laps(self, racing_number: str, after_lap: int) -> None:
        """Remove a car's rows whose lap is greater than `after_lap`."""
        rows = self._rows[: self._row_count]
        indexes = np.flatnonzero((rows["driver"] == racing_number) & (rows["lap"] > after_lap))
        rows["lap"][indexes] = 0
        self._free_indexes.extend(indexes.tolist())
        self.edit_count += 1
