"""Validation of the public API's arguments.

Each parser takes the parameter's name and any value. It returns the value's unambiguous
interpretation, or raises a `LapcastError` that names the parameter and the value.
"""

import math
import numbers
import os
import reprlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, fields
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.forecasting.model import Model
from lapcast.forecasting.targets import TARGETS
from lapcast.forecasting.what_if.events import WhatIf
from lapcast.race import reference_data
from lapcast.race.race import MAX_LAPS, Race, RaceKey
from lapcast.race.schema import TIMESTAMPED_SCHEMAS

Parsed = TypeVar("Parsed")

FIRST_SEASON = 1950
LAST_SEASON = 2200
MIN_INTERVAL_SECONDS = 0.5
MAX_SECONDS_AFTER_DATA = 600.0
MAX_RUN_COUNT = 1_000_000
MAX_SAMPLE_COUNT = 100_000


class RacePoint(NamedTuple):
    """A point in a race, as both a lap and a timestamp."""

    lap: int  # laps that the leader has completed
    time: float  # seconds on the laps' clock


def parse_optional(
    parse: Callable[[str, object], Parsed], name: str, value: object
) -> Parsed | None:
    """Apply `parse` to `value`, unless it is None."""
    return None if value is None else parse(name, value)


def parse_float(
    name: str, value: object, minimum: float = -math.inf, maximum: float = math.inf
) -> float:
    """Parse a finite number, or its text form, within inclusive bounds."""
    number = _convert_to_float(value)
    if not (math.isfinite(number) and minimum <= number <= maximum):
        raise _build_error(name, value, f"a finite number{_describe_range(minimum, maximum)}")
    return number


def parse_integer(
    name: str, value: object, minimum: float = -math.inf, maximum: float = math.inf
) -> int:
    """Parse an integer, also as `20.0` or `"20"`, within inclusive bounds."""
    number = _convert_to_float(value)
    if not (number.is_integer() and minimum <= number <= maximum):
        raise _build_error(name, value, f"an integer{_describe_range(minimum, maximum)}")
    return int(value) if isinstance(value, numbers.Integral) else int(number)


def parse_boolean(name: str, value: object) -> bool:
    """Parse a Boolean, 0 or 1. None is False."""
    if value is None or (isinstance(value, numbers.Real | np.bool_) and value in (0, 1)):
        return bool(value)
    raise _build_error(name, value, "True or False")


def parse_text(name: str, value: object) -> str:
    """Parse a string, and strip its surrounding whitespace."""
    if not isinstance(value, str):
        raise _build_error(name, value, "a string")
    return value.strip()


def parse_target(name: str, value: object) -> str:
    """Parse the name of a column that can be explained or plotted, in any letter case."""
    if not (isinstance(value, str) and value.strip().lower() in TARGETS):
        raise _build_error(name, value, f"one of {', '.join(TARGETS)}")
    return value.strip().lower()


def parse_lap(name: str, value: object) -> int:
    """Parse a lap number, where 0 is the grid."""
    return parse_integer(name, value, 0, MAX_LAPS)


def parse_lap_or_time(race: Race, lap: object, time: object) -> RacePoint | None:
    """Return the point in `race` that `lap` or `time` selects, or None if both are None."""
    if time is None:
        number = parse_optional(parse_lap, "lap", lap)
        return None if number is None else RacePoint(number, race.get_lap_timestamp(number))
    if lap is not None:
        raise LapcastError(f"`lap` is {lap!r:.20} and `time` is {time!r:.20}. Give one of them.")
    times = np.concatenate(
        [[race.start], *(getattr(race, name)["time"] for name in TIMESTAMPED_SCHEMAS)]
    )
    earliest, latest = min(times.min(), 0), times.max() + MAX_SECONDS_AFTER_DATA
    timestamp = parse_float("time", time, math.floor(earliest), math.ceil(latest))
    completed_laps = race.laps["lap"][race.laps["time"] <= timestamp].to_numpy()
    return RacePoint(int(completed_laps.max(initial=0)), timestamp)


def parse_start_time(race: Race, lap: object, time: object) -> float:
    """Return the timestamp that `lap` or `time` selects; by default, lights out."""
    if parse_optional(parse_lap, "lap", lap) and race.laps.empty:
        raise LapcastError(
            f"Your library has no laps for {race.key}. Run `lapcast fetch {race.key}`."
        )
    point = parse_lap_or_time(race, lap, time) or RacePoint(0, race.start)
    if not (point.lap or race.has_grid):
        raise LapcastError(
            f"Your library has no grid for {race.key}. Run `lapcast fetch {race.key}`."
        )
    return point.time


def parse_interval(name: str, value: object) -> float:
    """Parse a sampling interval in seconds."""
    return parse_float(name, value, MIN_INTERVAL_SECONDS)


def parse_distance(name: str, value: object) -> int:
    """Parse a race distance in laps."""
    return parse_integer(name, value, 1, MAX_LAPS)


def parse_run_count(name: str, value: object) -> int:
    """Parse a number of runs."""
    return parse_integer(name, value, 1, MAX_RUN_COUNT)


def parse_sample_count(name: str, value: object) -> int:
    """Parse a number of sampled results."""
    return parse_integer(name, value, 1, MAX_SAMPLE_COUNT)


def parse_seed(name: str, value: object) -> int:
    """Parse a non-negative seed."""
    return parse_integer(name, value, 0)


def parse_race_name(name: str, value: object) -> str:
    """Parse a race's name or key, or a season, to a string."""
    if not isinstance(value, str | RaceKey | numbers.Integral) or isinstance(value, bool):
        raise _build_error(name, value, "a race such as '2025-1', or a season")
    return str(value).strip()


def parse_seasons(name: str, value: object) -> list[int]:
    """Parse one season or a collection of them."""
    return [parse_integer(name, item, FIRST_SEASON, LAST_SEASON) for item in _iterate(value)]


def parse_model(name: str, value: object) -> Model:
    """Parse a result of `load_model` or `train_model`."""
    if not isinstance(value, Model):
        raise _build_error(name, value, "a result of `train_model` or `load_model`")
    return value


def parse_function(name: str, value: object) -> Callable[..., Any]:
    """Parse anything that can be called."""
    if not callable(value):
        raise _build_error(name, value, "a function")
    return value


def parse_driver(name: str, value: object, race: Race) -> str:
    """Return the code of the one entry that has this code, car number, id or name."""
    entries = race.entries
    number = _convert_to_float(value)
    if number < 0 or not (number.is_integer() or isinstance(value, str)):
        raise _build_error(name, value, "a driver's code, name or car number")
    text = f"{number:.0f}" if number.is_integer() else str(value)
    surnames = entries["name"].map(lambda full_name: full_name.split()[-1] if full_name else None)
    for identifiers in (*(entries[c] for c in ("driver", "number", "driver_id", "name")), surnames):
        matches = entries["driver"][
            identifiers.map(reference_data.make_slug, "ignore") == reference_data.make_slug(text)
        ]
        if len(matches) == 1:
            return str(matches.item())
    codes = ", ".join(entries["driver"])
    raise LapcastError(f"`{name}` {reprlib.repr(value)} is not in this race. Pick from {codes}.")


def parse_what_ifs(name: str, value: object, race: Race) -> list[WhatIf]:
    """Parse None, one event or several. Each is a `WhatIf`, a kind, or a mapping of its fields."""
    return [] if value is None else [_parse_what_if(name, item, race) for item in _iterate(value)]


def parse_table_or_path(name: str, value: object) -> pd.DataFrame | Path:
    """Parse a DataFrame or a path."""
    if isinstance(value, pd.DataFrame):
        return value
    if isinstance(value, str | os.PathLike):
        return Path(os.fsdecode(value))
    raise _build_error(name, value, "a DataFrame or a path")


def _parse_what_if(name: str, value: object, race: Race) -> WhatIf:
    event_fields = asdict(value) if isinstance(value, WhatIf) else value
    event_fields = {"kind": event_fields} if isinstance(event_fields, str) else event_fields
    field_names = {field.name for field in fields(WhatIf)}
    if not (isinstance(event_fields, Mapping) and {"kind"} <= event_fields.keys() <= field_names):
        raise _build_error(name, value, "a WhatIf, such as WhatIf('retire', 'NOR')")
    kind = reference_data.make_slug(parse_text(f"{name}.kind", event_fields["kind"])).replace(
        "-", " "
    )
    event = WhatIf(kind, **{k: v for k, v in event_fields.items() if k != "kind" and v is not None})
    has_driver = not isinstance(event.driver, str) or event.driver
    return WhatIf(
        kind,
        parse_driver(f"{name}.driver", event.driver, race) if has_driver else "",
        parse_text(f"{name}.tyre", event.tyre),
        parse_integer(f"{name}.laps", event.laps, 0, MAX_LAPS),
        parse_float(f"{name}.seconds", event.seconds),
    )


def _iterate(value: object) -> Iterable[object]:
    """Return the items of a collection, or else the value as the only item."""
    if not isinstance(value, str | bytes | Mapping) and isinstance(value, Iterable):
        with suppress(TypeError):  # a zero-dimensional array
            return iter(value)
    return [value]


def _convert_to_float(value: object) -> float:
    """Convert `value` to a float, or to NaN if it is a Boolean or not a number."""
    if isinstance(value, numbers.Real | Decimal | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            return float(value)
    return math.nan


def _describe_range(minimum: float, maximum: float) -> str:
    lower = f" from {minimum}" if math.isfinite(minimum) else ""
    return lower + (f" to {maximum}" if math.isfinite(maximum) else "")


def _build_error(name: str, value: object, expected: str) -> LapcastError:
    return LapcastError(f"`{name}` is {reprlib.repr(value)}. It must be {expected}.")
