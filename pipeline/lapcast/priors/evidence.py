"""The summary statistics of past sessions, from which the priors are computed.

A race's prior reads only the sessions before it. One file therefore gives the priors as of every
race, and adding a race does not need the laps of earlier ones.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from lapcast.common.schema import Array, Schema
from lapcast.common.storage import read_bundle, translate_read_errors, write_bundle
from lapcast.race.race import RaceKey
from lapcast.race.reference_data import list_rule_change_years

FIRST_YEAR = 2009  # two seasons before the first race that has laps
RULE_CHANGE_YEARS = list_rule_change_years()
ROUNDS_PER_SEASON = 24

# The session kinds, in chronological order. Each is the last digit of a stored session id.
GRID = 0
QUALIFYING = 1
LAPS = 2
RESULT = 3

PACE_SCHEMA = Schema(
    "pace",
    {
        "session": int,
        "driver_id": str,
        "team_id": str,
        "gap": float,  # percent of a lap slower than the field
        "error": float,  # the standard deviation of `gap`
    },
    {},
)
MEASURES_SCHEMA = Schema(
    "measures",
    {
        "session": int,
        "name": str,
        "of": str,  # a circuit id, or a team's lineage id
        "value": float,
        "weight": float,  # in races for a circuit, and in car-races for a team
    },
    {},
)


class Measurements(NamedTuple):
    """The columns of the `measures` rows that have one name."""

    session: Array
    of: Array
    value: Array
    weight: Array


def encode_session_id(key: RaceKey, kind: int) -> int:
    """Return the id of a race's `GRID`, `QUALIFYING`, `LAPS` or `RESULT`. Ids sort by time."""
    return key.order * 10 + kind


def get_weekend_id(session_ids: Array | int) -> Array:
    """Return each session's `year * 100 + round`, such as 202507."""
    return np.asarray(session_ids // 100)


def get_session_year(session_ids: Array | int) -> Array:
    """Return each session's year."""
    return get_weekend_id(session_ids) // 100


def get_rules_era(years: Array | int) -> Array:
    """Return the number of `RULE_CHANGE_YEARS` up to and including each year."""
    return np.asarray(np.searchsorted(RULE_CHANGE_YEARS, years, "right"))


def get_first_session_id(key: RaceKey) -> int:
    """Return the lowest session id that a race's weekend can have."""
    return encode_session_id(key._replace(sprint=True), GRID)


@dataclass(frozen=True, eq=False)
class Evidence:
    """The statistics of a set of sessions. Both tables are sorted by `session`."""

    pace: pd.DataFrame = field(default_factory=PACE_SCHEMA.create_empty_table)
    measures: pd.DataFrame = field(default_factory=MEASURES_SCHEMA.create_empty_table)

    @classmethod
    def read_file(cls, path: Path, error_hint: str) -> "Evidence":
        """Read stored evidence. `error_hint` ends the error message if the file is unreadable."""
        with translate_read_errors(path, error_hint):
            return cls(**read_bundle(path, error_hint)[1])

    @classmethod
    def from_parts(cls, parts: Iterable["Evidence"]) -> "Evidence":
        """Concatenate `parts`, sorted by session."""
        parts, tables = list(parts), {}
        for schema in (PACE_SCHEMA, MEASURES_SCHEMA):
            part_tables = [getattr(part, schema.name) for part in parts]
            nonempty_tables = [table for table in part_tables if len(table)]
            table = pd.concat(nonempty_tables) if nonempty_tables else schema.create_empty_table()
            tables[schema.name] = table.sort_values("session", kind="stable", ignore_index=True)
        return cls(**tables)

    def write_file(self, path: Path) -> None:
        """Write both tables to `path`."""
        write_bundle(path, {}, {"pace": self.pace, "measures": self.measures})

    def drop_sessions(self, session_ids: Iterable[int]) -> "Evidence":
        """Return the evidence without the rows of `session_ids`."""
        dropped_ids = list(session_ids)
        pace = self.pace[~self.pace["session"].isin(dropped_ids)]
        measures = self.measures[~self.measures["session"].isin(dropped_ids)]
        return Evidence(pace, measures)

    @cached_property
    def session_ids(self) -> set[int]:
        """The sessions that have a row in either table."""
        return {*self.pace["session"].unique(), *self.measures["session"].unique()}

    def get_measurements(self, name: str, end_session_id: int) -> Measurements:
        """Return the measurements called `name` from the sessions before `end_session_id`."""
        columns = self._columns_by_name.get(name, [np.zeros(0)] * len(Measurements._fields))
        row_count = np.searchsorted(Measurements(*columns).session, end_session_id)
        return Measurements(*(column[:row_count] for column in columns))

    @cached_property
    def _columns_by_name(self) -> dict[object, list[Array]]:
        columns = [self.measures[name].to_numpy() for name in Measurements._fields]
        rows_by_name = self.measures.groupby("name").indices
        return {name: [column[rows] for column in columns] for name, rows in rows_by_name.items()}


def compute_decay_weights(
    session_ids: Array, key: RaceKey, half_life_seasons: float, rule_change_weight: float = 1.0
) -> Array:
    """Compute each session's exponentially decayed weight as of race `key`.

    The weight is also multiplied by `rule_change_weight` for each rule change since the session.
    """
    years, rounds = get_session_year(session_ids), get_weekend_id(session_ids) % 100
    age_seasons = key.year - years + (key.round - rounds) / ROUNDS_PER_SEASON
    rule_change_count = get_rules_era(key.year) - get_rules_era(years)
    decay = 0.5 ** (age_seasons.clip(0) / half_life_seasons)
    return np.asarray(decay * rule_change_weight**rule_change_count)
