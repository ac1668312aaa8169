"""Text summaries of what an import or an undo changed."""

import pandas as pd

from lapcast.library import clocks
from lapcast.library.history import HISTORY_SCHEMAS, History
from lapcast.library.merging.laps import LAP_KEY_COLUMNS
from lapcast.race.race import Race

NO_CHANGE_TEXT = "nothing new"
RACE_ROW_NOUNS = {
    "entries": "car",
    "laps": "lap",
    "flags": "flag",
    "messages": "race control message",
    "weather": "weather reading",
}
HISTORY_ROW_NOUNS = {
    "calendar": "calendar row",
    "results": "result",
    "qualifying": "qualifying result",
}
VALUE_TOLERANCE = 0.002  # floats that differ by less are equal; in the column's own unit


def describe_race_change(before: Race | None, after: Race | None) -> str:
    """Describe the difference between two versions of a race. None means not stored."""
    if after is None:
        return "removed"
    if before is None:
        return f"added, with {_format_count(len(after.laps), 'lap')}"
    if not clocks.is_same_race(after, before):
        return f"replaced by {_format_count(len(after.laps), 'lap')}: those stored were another's"
    before = clocks.shift_clock(before, clocks.estimate_clock_offset(after, before))
    parts = _describe_row_changes(before, after, RACE_ROW_NOUNS)
    parts += _describe_value_changes(before.laps, after.laps, LAP_KEY_COLUMNS)
    if before.distance != after.distance:
        parts.append(f"{after.distance} laps long, not {before.distance}")
    if not before.has_grid and after.has_grid:
        parts.append("the grid added")
    return ", ".join(parts) or NO_CHANGE_TEXT


def describe_overridden_values(imported: Race, merged: Race) -> str:
    """Describe how many lap values of `imported` a higher-priority copy overrode; empty if none."""
    imported = clocks.shift_clock(imported, clocks.estimate_clock_offset(merged, imported))
    imported_laps, merged_laps = _align_tables(imported.laps, merged.laps, LAP_KEY_COLUMNS)
    overridden = _compute_difference_mask(imported_laps, merged_laps) & imported_laps.notna()
    if count := int(overridden.sum().sum()):
        return f"{_format_count(count, 'value')} differed from the stored copy's, which stand"
    return ""


def describe_history_change(before: History, after: History) -> str:
    """Describe the difference between two versions of the history."""
    parts = _describe_row_changes(before, after, HISTORY_ROW_NOUNS)
    for table_name in HISTORY_SCHEMAS:
        old, new = getattr(before, table_name), getattr(after, table_name)
        keys = [key for key in ("year", "round", "sprint", "driver_id") if key in old]
        old, new = old.drop_duplicates(keys), new.drop_duplicates(keys)
        changes = _describe_value_changes(old, new, keys)
        parts += [f"{change} in the {table_name}" for change in changes]
    return ", ".join(parts) or NO_CHANGE_TEXT


def _describe_row_changes(before: object, after: object, row_nouns: dict[str, str]) -> list[str]:
    parts = []
    for table_name, noun in row_nouns.items():
        if delta := len(getattr(after, table_name)) - len(getattr(before, table_name)):
            parts.append(f"{_format_count(abs(delta), noun)} {'added' if delta > 0 else 'removed'}")
    return parts


def _describe_value_changes(
    before: pd.DataFrame, after: pd.DataFrame, keys: list[str]
) -> list[str]:
    old, new = _align_tables(before, after, keys)
    differs = _compute_difference_mask(old, new)
    masks = {
        "filled in": differs & old.isna(),
        "changed": differs & old.notna() & new.notna(),
        "emptied": differs & new.isna(),
    }
    counts = {label: int(mask.sum().sum()) for label, mask in masks.items()}
    return [f"{_format_count(count, 'value')} {label}" for label, count in counts.items() if count]


def _align_tables(
    left: pd.DataFrame, right: pd.DataFrame, keys: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    return left.set_index(keys).align(right.set_index(keys), join="inner")


def _compute_difference_mask(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    mask = old.ne(new) & (old.notna() | new.notna())
    float_columns = old.select_dtypes(float).columns
    mask[float_columns] &= ~((old[float_columns] - new[float_columns]).abs() < VALUE_TOLERANCE)
    return mask


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
