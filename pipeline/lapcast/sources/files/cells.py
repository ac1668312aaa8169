"""Parses columns, as pandas or a spreadsheet writes them, into numbers, durations and text."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lapcast.common.errors import LapcastError
from lapcast.common.schema import Array
from lapcast.sources.fastf1.frames import CLOCK_COLUMNS

MAX_CELL_CHARACTERS = 200
NULL_STRINGS = ["", "nan", "nat", "none", "null", "na", "n/a", "#n/a", "<na>", "-"]
BOOLEAN_STRINGS = {
    "1": ["true", "yes", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"],
    "0": ["false", "no", "falsch", "faux", "falso", "onwaar"],
}
ROW_LABEL_PATTERN = r"\b(?:(?:sub)?totals?|sum|average|mean|driver)\b"
FULL_WIDTH_PATTERN = r"[\x{ff01}-\x{ff5e}]"
NUMBER_PATTERN = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?$"
CLOCK_PATTERN = (
    r"^(?:(?P<days>\d{1,3}) days?,? )?(?:(?P<hours>\d{1,3}):)?"
    r"(?P<minutes>\d{1,4}):(?P<seconds>\d\d(?:\.\d+)?)$"
)
ISO_DURATION_PATTERN = (
    r"^P(?P<days>\d{1,3})DT(?P<hours>\d+)H(?P<minutes>\d+)M(?P<seconds>\d+(?:\.\d+)?)S$"
)
SECONDS_PER_UNIT = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
MAX_DURATION_SECONDS = 1e6  # a larger number is in another unit
MIN_LAP_SECONDS = 20
MIN_EPOCH_SECONDS = 1e8  # 1973


class ColumnParser:
    """A parser for the columns of one file, which share a decimal separator.

    Args:
        table: The unparsed columns, including `Driver` and `LapNumber` for error messages.
        numeric_names: The columns from which the decimal separator is inferred.

    Attributes:
        columns: The trimmed columns by name, with blank values as null.
        has_decimal_comma: Whether the decimal separator is a comma.
    """

    def __init__(self, table: pa.Table, numeric_names: list[str]) -> None:
        self.columns = {name: _normalize_column(table[name], name) for name in table.column_names}
        text_columns = [self.columns[name] for name in numeric_names if name in self.columns]
        text_columns = [column for column in text_columns if pa.types.is_string(column.type)]

        def count_matches(pattern: str) -> int:
            return sum(
                pc.sum(pc.match_substring_regex(column, pattern)).as_py() or 0
                for column in text_columns
            )

        comma_count = count_matches(r"^[^:+]*,\d+$")
        self.has_decimal_comma = comma_count > 0 and comma_count > count_matches(r"^[^:]*\.\d+$")

    def filter_rows(self, mask: pa.Array) -> None:
        """Keep only the rows where the Boolean array `mask` is true."""
        self.columns = {name: column.filter(mask) for name, column in self.columns.items()}

    def find_labelled_rows(self, key_names: list[str]) -> Array:
        """Return a mask of the totals and repeated headers, by a label in any of `key_names`."""
        keys = (self.columns[name].cast(pa.string()) for name in key_names if name in self.columns)
        matches = [
            pc.match_substring_regex(key, ROW_LABEL_PATTERN, ignore_case=True) for key in keys
        ]
        return np.asarray(np.any([np.asarray(match.fill_null(False)) for match in matches], axis=0))

    def parse_text(self, name: str) -> Array:
        """Return the column `name` as strings, without a spreadsheet's leading apostrophe."""
        column = self.columns[name].cast(pa.string())
        return np.asarray(pc.replace_substring_regex(column, "^'", "").to_pandas())

    def parse_numbers(self, name: str) -> Array:
        """Return the column `name` as floats. Localized true and false become 1 and 0.

        Raises:
            LapcastError: A non-null value is not a number.
        """
        column = self.columns[name]
        if not pa.types.is_string(column.type):
            return np.asarray(column.cast(pa.float64(), safe=False))
        column = pc.replace_substring(pc.utf8_lower(column), "−", "-")
        for digit, words in BOOLEAN_STRINGS.items():
            column = pc.if_else(pc.is_in(column, pa.array(words)), digit, column)
        return self._check_parsed(name, self._parse_decimals(column), "a number")

    def parse_durations(self, name: str) -> "pd.TimedeltaIndex":
        """Return the column `name` as timedeltas.

        The formats are `0 days 00:01:23.456000`, `P0DT0H1M23.456S`, `1:23.456` and seconds.

        Raises:
            LapcastError: A non-null value is in none of these formats.
        """
        column = self.columns[name]
        if pa.types.is_duration(column.type):
            return pd.TimedeltaIndex(column.to_pandas()).as_unit("ns")
        column = column.cast(pa.string())
        seconds = _parse_clock(
            pc.replace_substring(column, ",", "."), CLOCK_PATTERN.replace(",?", r"\.?")
        )
        if np.isnan(seconds).sum() > column.null_count:
            for fallback in (
                _parse_clock(column, ISO_DURATION_PATTERN),
                self._parse_decimals(column),
            ):
                seconds = np.where(np.isnan(seconds), fallback, seconds)
        seconds = np.where(np.abs(seconds) < MAX_DURATION_SECONDS, seconds, np.nan)
        seconds = self._check_parsed(name, seconds, "a time, such as 1:23.456 or 83.456 (seconds)")
        return pd.to_timedelta(np.round(seconds * 1e9))

    def _parse_decimals(self, column: pa.Array) -> Array:
        thousands_separator = (
            r"[.\s'’\x{a0}\x{202f}]" if self.has_decimal_comma else r"[,\s'’\x{a0}\x{202f}]"
        )
        column = pc.replace_substring_regex(column, thousands_separator + r"(\d{3})\b", r"\1")
        column = pc.replace_substring(column, ",", ".") if self.has_decimal_comma else column
        is_valid = pc.match_substring_regex(column, NUMBER_PATTERN)
        return np.asarray(pc.if_else(is_valid, column, None).cast(pa.float64()))

    def _check_parsed(self, name: str, values: Array, expected: str) -> Array:
        is_unparsed = np.isnan(values) & np.asarray(self.columns[name].is_valid())
        if is_unparsed.any():
            row_index = int(is_unparsed.argmax())
            cell, driver, lap = (
                self.columns[column_name][row_index].as_py()
                for column_name in (name, "Driver", "LapNumber")
            )
            raise LapcastError(
                f"{name} is {cell!r} for {driver} on lap {lap}. It must be {expected}."
            )
        return values


def _parse_clock(column: pa.Array, pattern: str) -> Array:
    """Return seconds, or NaN where `pattern` does not match. Its groups name the time units."""
    parts = pc.extract_regex(column, pattern)
    return np.asarray(
        sum(
            unit_seconds
            * np.asarray(pc.utf8_lpad(pc.struct_field(parts, part), 1, "0").cast(pa.float64()))
            for part, unit_seconds in SECONDS_PER_UNIT.items()
        )
    )


def _normalize_column(column: pa.ChunkedArray, name: str) -> pa.Array:
    """Trim whitespace, normalize full-width characters and replace `NULL_STRINGS` with null."""
    if not pa.types.is_dictionary(column.type):
        if not (pa.types.is_string(column.type) or pa.types.is_null(column.type)):
            return (
                pa.array(column.to_pandas())
                if column.type == pa.float64()
                else column.combine_chunks()
            )
        column = column.cast(pa.string()).dictionary_encode()
    encoded = column.combine_chunks()
    values = pc.utf8_trim_whitespace(encoded.dictionary.cast(pa.string()))
    if (pc.max(pc.utf8_length(values)).as_py() or 0) > MAX_CELL_CHARACTERS:
        raise LapcastError(f"A value of {name} is longer than {MAX_CELL_CHARACTERS} characters.")
    values = pc.if_else(
        pc.match_substring_regex(values, FULL_WIDTH_PATTERN),
        pc.utf8_normalize(values, "NFKC"),
        values,
    )
    is_blank = pc.is_in(pc.utf8_lower(values), pa.array(NULL_STRINGS))
    return pc.if_else(is_blank, None, values).take(encoded.indices)


def convert_time_units(parser: ColumnParser, clock_column: str) -> None:
    """Convert integer duration columns to seconds, and integer dates to text, in place.

    `to_json` writes times as counts of milliseconds, microseconds or nanoseconds. These units are
    a factor of 1,000 apart, so the magnitude of a lap time or of a date identifies the unit.

    Args:
        parser: The columns to convert.
        clock_column: `Time` or `LapTime`, from which the durations' unit is inferred.
    """
    tick_counts = {
        name: parser.parse_numbers(name)
        for name in (*CLOCK_COLUMNS, "LapStartDate")
        if name in parser.columns and _has_only_integers(parser.columns[name])
    }
    if (dates := tick_counts.pop("LapStartDate", None)) is not None:
        seconds = dates / _infer_ticks_per_second(dates, MIN_EPOCH_SECONDS)
        text = pd.to_datetime(seconds, unit="s", errors="coerce").strftime("%Y-%m-%d")
        parser.columns["LapStartDate"] = pa.array(text, pa.string(), from_pandas=True)
    if clock_column in tick_counts:
        lap_counts = parser.parse_numbers("LapNumber").clip(min=1) if clock_column == "Time" else 1
        ticks_per_second = _infer_ticks_per_second(
            tick_counts[clock_column] / lap_counts, MIN_LAP_SECONDS
        )
        for name, values in tick_counts.items():
            parser.columns[name] = pa.array(values / ticks_per_second, from_pandas=True)


def _has_only_integers(column: pa.Array) -> bool:
    """Return whether all values are integers, which pandas stores as floats if any is null."""
    is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return is_numeric and all(float(value).is_integer() for value in column.drop_null().to_numpy())


def _infer_ticks_per_second(values: Array, min_seconds: float) -> int:
    median = np.median(non_null) if len(non_null := values[~np.isnan(values)]) else 0
    return max(
        ticks for ticks in (1, 10**3, 10**6, 10**9) if ticks == 1 or median >= ticks * min_seconds
    )
