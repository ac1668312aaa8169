"""The history: the calendar, official results and qualifying times."""

from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from lapcast.common.schema import Schema
from lapcast.race.race import RaceKey

CALENDAR_SCHEMA = Schema(
    "calendar",
    {"year": int, "round": int, "name": str, "circuit_id": str},
    {"start": str, "sprint_start": str},  # ISO 8601 in UTC, or the date alone
)
RESULTS_SCHEMA = Schema(
    "results",
    {
        "year": int,
        "round": int,
        "sprint": bool,
        "driver_id": str,
        "team_id": str,
        "status": str,  # "finished", "retired", "disqualified" or "not started"
    },
    {
        "driver": str,
        "name": str,
        "number": str,
        "team": str,
        "grid": float,  # a pit-lane start is the last slot
        "pit_lane": float,  # 1 for a pit-lane start
        "position": float,  # classified cars, then other starters; null for a non-starter
        "classified": float,
        "laps": float,
        "points": float,  # as awarded, with any fastest-lap point
    },
)
QUALIFYING_SCHEMA = Schema(
    "qualifying",
    {"year": int, "round": int, "driver_id": str, "team_id": str},
    {
        "driver": str,
        "name": str,
        "number": str,
        "team": str,
        "position": float,
        "q1": float,  # seconds, as are q2 and q3
        "q2": float,
        "q3": float,
    },
)
HISTORY_SCHEMAS = {
    schema.name: schema for schema in (CALENDAR_SCHEMA, RESULTS_SCHEMA, QUALIFYING_SCHEMA)
}


@dataclass(frozen=True, eq=False)
class History:
    """The calendar, results and qualifying tables, conformed to their schemas."""

    calendar: pd.DataFrame = field(default_factory=CALENDAR_SCHEMA.create_empty_table)
    results: pd.DataFrame = field(default_factory=RESULTS_SCHEMA.create_empty_table)
    qualifying: pd.DataFrame = field(default_factory=QUALIFYING_SCHEMA.create_empty_table)

    def __post_init__(self) -> None:
        for table_name, schema in HISTORY_SCHEMAS.items():
            object.__setattr__(self, table_name, schema.conform_table(getattr(self, table_name)))

    def get_result(self, key: RaceKey) -> pd.DataFrame:
        """Return a race's official result; empty until it is known."""
        return self.results[self._results_order == key.order]

    def get_qualifying(self, key: RaceKey) -> pd.DataFrame:
        """Return the qualifying session that set a Grand Prix's grid.

        The table is empty for a sprint key, since qualifying may be held after the sprint.
        """
        return self.qualifying[self._qualifying_order == key.order]

    def select_before(self, key: RaceKey) -> "History":
        """Return what was known at a race's start: earlier results, and qualifying to its own."""
        results = self.results[self._results_order < key.order]
        qualifying = self.qualifying[self._qualifying_order <= key.order]
        return History(self.calendar, results, qualifying)

    def replace_sessions(self, newer: "History") -> "History":
        """Return this history with every session in `newer` inserted or replaced."""
        tables = {}
        for table_name in HISTORY_SCHEMAS:
            old, new = getattr(self, table_name), getattr(newer, table_name)
            retained = old[~compute_race_order(old).isin(compute_race_order(new))]
            parts = [part for part in (retained, new) if len(part)]
            table = pd.concat(parts, ignore_index=True) if parts else old
            tables[table_name] = table.iloc[compute_race_order(table).argsort(kind="stable")]
        return History(**tables)

    @cached_property
    def _results_order(self) -> "pd.Series[int]":
        return compute_race_order(self.results)

    @cached_property
    def _qualifying_order(self) -> "pd.Series[int]":
        return compute_race_order(self.qualifying)


def compute_race_order(table: pd.DataFrame) -> "pd.Series[int]":
    """Compute `RaceKey.order` for each row, from `year`, `round` and any `sprint` column."""
    is_grand_prix = ~table["sprint"] if "sprint" in table else 1
    return table["year"] * 1000 + table["round"] * 10 + is_grand_prix
