"""The model's rows as a table, which users read and extend with features of their own."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.common.schema import Array
from lapcast.forecasting.model_rows import ModelRows
from lapcast.race.state import RaceState

FeatureFunction = Callable[[pd.DataFrame], "pd.DataFrame | pd.Series[float]"]
MAX_EXTRA_FEATURE_COUNT = 200
# Other columns of `build_features`, or suffixes of `shap_*` columns.
RESERVED_NAMES = (
    *("score", "linear_score", "base", "conditions", "out"),
    *("preview", "rivals", "rules", "uncertainty"),
)


def build_row_keys(state: RaceState) -> dict[str, Array]:
    """Return the columns that identify a row. Each broadcasts to `(timestamp, car)`."""
    race = state.race
    return {
        "year": np.array(race.key.year),
        "round": np.array(race.key.round),
        "driver": race.entries["driver"].to_numpy(),
        "lap": state.lap,
        "time": state.time,
    }


def build_row_table(columns: Mapping[str, Array], mask: Array) -> pd.DataFrame:
    """Build a table with a row for each true cell of the `(timestamp, car)` mask."""
    return pd.DataFrame(
        {name: np.broadcast_to(values, mask.shape)[mask] for name, values in columns.items()}
    )


def compute_extra_inputs(
    extra_features: FeatureFunction | None, keys: Mapping[str, Array], rows: ModelRows
) -> dict[str, Array]:
    """Apply `extra_features` to the rows of the running cars, as `(timestamp, car)` arrays.

    Columns of the rows that the function passes through, as `assign` does, are ignored.
    """
    if extra_features is None:
        return {}
    running = rows.running > 0
    table = build_row_table({**keys, **rows.arrays}, running)
    columns = _select_new_columns(extra_features(table.copy()), table)
    inputs = np.full((len(columns.columns), *running.shape), np.nan, np.float32)
    inputs[:, running] = columns.to_numpy(np.float32, na_value=np.nan).T
    return dict(zip(columns.columns, np.where(np.isinf(inputs), np.nan, inputs), strict=True))


def _select_new_columns(result: object, table: pd.DataFrame) -> pd.DataFrame:
    """Validate the `result` of `extra_features` on `table`, and return its new columns."""
    if isinstance(result, pd.Series):
        is_named = isinstance(result.name, str) and result.name not in table
        result = result.to_frame(None if is_named else "extra_feature")
    if not isinstance(result, pd.DataFrame):
        raise LapcastError(
            f"`extra_features` returned {type(result).__name__}. Return a DataFrame or a Series."
        )
    if not result.index.sort_values().equals(table.index):
        raise LapcastError(
            f"`extra_features` returned {len(result)} rows for {len(table)}, or changed their "
            "index. Return one row for each, under the same index."
        )
    result = result.sort_index()
    if changed := [
        name for name in result if name in table and not result[name].equals(table[name])
    ]:
        raise LapcastError(f"`extra_features` changed {changed[0]!r}. Give it a new name.")
    columns = result.drop(columns=table.columns, errors="ignore")
    if not 0 < len(columns.columns) <= MAX_EXTRA_FEATURE_COUNT:
        raise LapcastError(
            f"`extra_features` returned {len(columns.columns)} new columns. "
            f"Return 1 to {MAX_EXTRA_FEATURE_COUNT}."
        )
    for name, dtype in columns.dtypes.items():
        is_free = name not in RESERVED_NAMES and list(columns).count(name) == 1
        if not (isinstance(name, str) and name.isidentifier() and is_free):
            raise LapcastError(
                f"`extra_features` returned the column {name!r}. Name each with letters, digits "
                f"and underscores, once, and not as one of: {', '.join(RESERVED_NAMES)}."
            )
        if not pd.api.types.is_numeric_dtype(dtype):
            raise LapcastError(f"`extra_features` returned {name!r} as {dtype}. Return numbers.")
    return columns
