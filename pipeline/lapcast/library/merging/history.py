"""Merges copies of the history, taking each value from the highest-priority copy that has it."""

from collections.abc import Iterable, Sequence

import pandas as pd

from lapcast.library.calendar import MAX_CANCELLED_ROUNDS
from lapcast.library.copies import Copy, Origin
from lapcast.library.history import HISTORY_SCHEMAS, History, compute_race_order


def merge_history(copies: Iterable[Copy[History]]) -> History:
    """Merge copies session by session: a download has priority, then the copy with most rows."""
    ranked = sorted(copies, key=lambda copy: (copy.origin != Origin.FORMAT_1, copy.digest))
    return History(**{name: _merge_table(ranked, name) for name in HISTORY_SCHEMAS})


def _merge_table(copies: Sequence[Copy[History]], table_name: str) -> pd.DataFrame:
    nonempty_copies = [copy for copy in copies if len(getattr(copy.content, table_name))]
    tables: list[pd.DataFrame] = [getattr(copy.content, table_name) for copy in nonempty_copies]
    if not tables:
        return HISTORY_SCHEMAS[table_name].create_empty_table()
    if len(tables) == 1:
        return tables[0].iloc[compute_race_order(tables[0]).argsort(kind="stable")]

    labelled_tables = [
        table.assign(
            session=compute_race_order(table),
            copy_index=copy_index,
            downloaded=copy.origin == Origin.DOWNLOAD,
        )
        for copy_index, (copy, table) in enumerate(zip(nonempty_copies, tables, strict=True))
    ]
    rows = pd.concat(labelled_tables, ignore_index=True)
    rows["row_count"] = rows.groupby(["session", "copy_index"])["session"].transform("size")
    rows = rows.sort_values(
        ["session", "downloaded", "row_count", "copy_index"], ascending=[True, False, False, True]
    )
    merged = _merge_driver_rows(rows) if "driver_id" in rows else _merge_calendar_rows(rows)
    return merged[tables[0].columns]


def _merge_calendar_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep one row per round, up to the last round of a complete downloaded calendar.

    Later rounds were cancelled or renumbered.
    """
    is_from_jolpica = rows["downloaded"] & rows["start"].str.contains("T", na=False)
    last_round = rows["round"].where(is_from_jolpica).groupby(rows["year"]).transform("max")
    extra_round_count = rows.groupby("year")["round"].transform("max") - last_round
    is_complete = extra_round_count <= MAX_CANCELLED_ROUNDS
    return rows[~(is_complete & (rows["round"] > last_round))].groupby("session").first()


def _merge_driver_rows(rows: pd.DataFrame) -> pd.DataFrame:
    # In the early seasons, a driver who took over another car has two rows.
    rows = rows.assign(car_index=rows.groupby(["session", "copy_index", "driver_id"]).cumcount())
    merged = rows.groupby(["session", "driver_id", "car_index"], sort=False, as_index=False).first()
    # Sources can give one driver two ids. The lower-priority row then repeats a code or position.
    top_copy_index = merged.groupby("session")["copy_index"].transform("first")
    is_lower_priority = merged["copy_index"] != top_copy_index
    is_duplicate = merged.duplicated(["session", "driver"]) & merged["driver"].notna()
    is_duplicate |= merged.duplicated(["session", "position"]) & merged["position"].notna()
    return merged[~(is_lower_priority & is_duplicate)]
