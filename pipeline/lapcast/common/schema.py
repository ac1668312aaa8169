"""Strict table schemas: fixed columns, fixed types and non-null required columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lapcast.common.errors import LapcastError

Array = NDArray[Any]


@dataclass(frozen=True)
class Schema:
    """The columns of a table and their types.

    A column type is `str`, `float`, `int` or `bool`. A missing value is None in a text column and
    NaN in a numeric one.

    Attributes:
        name: The table's name, used in error messages and stored files.
        required: The types of the columns that must have a value in every row.
        optional: The types of the columns that may be absent or have missing values.
    """

    name: str
    required: Mapping[str, type]
    optional: Mapping[str, type]

    def create_empty_table(self) -> pd.DataFrame:
        """Create a table with the schema's columns and no rows."""
        return self._empty_table.copy()

    @cached_property
    def _empty_table(self) -> pd.DataFrame:
        return self.conform_table(pd.DataFrame(columns=list(self.required)))

    def conform_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `table` with all the schema's columns, in order and cast to their types.

        Raises:
            LapcastError: If a column is unknown, a required value is missing or a cast fails.
        """
        column_types = {**self.required, **self.optional}
        if unknown_columns := [
            str(column) for column in table.columns if column not in column_types
        ]:
            raise LapcastError(
                f"The {self.name} table has unknown columns: {', '.join(unknown_columns)}."
            )
        columns: dict[str, Array] = {}
        for column, column_type in column_types.items():
            values = table[column].to_numpy() if column in table else np.full(len(table), np.nan)
            missing = pd.isna(values)
            if column in self.required and missing.any():
                raise LapcastError(f"The {self.name} table has a row with no {column} value.")
            if missing.any() and (column_type is str or values.dtype == object):
                values = np.where(missing, np.array(None), values)
            try:
                columns[column] = values.astype(
                    object if column_type is str else column_type, copy=False
                )
            except (TypeError, ValueError) as error:
                raise LapcastError(
                    f"The {self.name} table has an invalid {column} value: {error}."
                ) from None
        return pd.DataFrame(columns)
