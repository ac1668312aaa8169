"""Notes on the data and the model, which accompany a result."""

import warnings
from collections.abc import Iterable

import pandas as pd

from lapcast.common.errors import DataNote


def attach_notes(table: pd.DataFrame, notes: Iterable[str]) -> pd.DataFrame:
    """Store `notes` in `table.attrs`, and issue each as a `DataNote` warning."""
    table.attrs["notes"] = list(notes)
    for note in table.attrs["notes"]:
        warnings.warn(note, DataNote, stacklevel=3)
    return table
