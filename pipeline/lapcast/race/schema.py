"""Schemas of a race's tables. All times are in seconds on the session clock."""

from weakref import WeakValueDictionary

import pandas as pd

from lapcast.common.schema import Schema

ENTRIES = Schema(
    "entries",
    required={"driver": str},  # three-letter code
    optional={
        "driver_id": str,  # Jolpica's id
        "team_id": str,  # Jolpica's id
        "name": str,
        "number": str,
        "team": str,
        "colour": str,
        "grid": float,  # pit-lane starts follow the last slot
        "started": float,  # 0 for a car that missed the start
        "pit_lane": float,  # 1 for a car that started from the pit lane
    },
)

SECTOR_TIMES = ("sector_1", "sector_2", "sector_3")
SPEED_TRAPS = ("speed_i1", "speed_i2", "speed_fl", "speed_st")
TELEMETRY_MEANS = ("speed", "gear", "brake", "throttle")
LAPS = Schema(
    "laps",
    required={"driver": str, "lap": int, "time": float},  # one row per line crossing
    optional={
        "lap_time": float,
        "position": float,
        "track_status": str,
        "pit_in": float,  # on the in-lap
        "pit_out": float,  # on the out-lap
        "compound": str,
        "tyre_life": float,
        "fresh_tyre": float,
        "stint": float,
        **dict.fromkeys(SECTOR_TIMES + SPEED_TRAPS + TELEMETRY_MEANS, float),
    },
)

# Partial data of laps in progress. It can be derived from completed laps, so it is never stored.
UNFINISHED = Schema(
    "unfinished",
    required={"driver": str, "lap": int},
    optional={
        "pit_in": float,
        "pit_out": float,
        "split_1": float,  # timestamp of the end of sector 1
        "split_2": float,
        "sector_1": float,
        "sector_2": float,
        "compound": str,  # on an out-lap, or on lap 1
        "tyre_life": float,  # the value at the end of the lap
    },
)

FLAGS = Schema("flags", required={"time": float, "status": int}, optional={})
MESSAGES = Schema("messages", required={"time": float, "text": str}, optional={})
# Only the live feed reports a car that stops on track.
STOPPAGES = Schema(
    "stoppages", required={"time": float, "driver": str, "stopped": bool}, optional={}
)

WEATHER_READINGS = ("air_temp", "track_temp", "humidity", "wind_speed", "rain")
WEATHER = Schema(
    "weather", required={"time": float}, optional=dict.fromkeys(WEATHER_READINGS, float)
)

TIMESTAMPED_SCHEMAS = {
    schema.name: schema for schema in (LAPS, FLAGS, MESSAGES, STOPPAGES, WEATHER)
}

_validated_tables: WeakValueDictionary[int, pd.DataFrame] = WeakValueDictionary()


def mark_validated(table: pd.DataFrame) -> pd.DataFrame:
    """Mark `table` as schema-conformant and immutable, so that races can share it; return it."""
    _validated_tables[id(table)] = table
    return table


def conform_unless_validated(schema: Schema, table: pd.DataFrame) -> pd.DataFrame:
    """Conform `table` to `schema`, unless `mark_validated` has marked it."""
    return table if id(table) in _validated_tables else schema.conform_table(table)
