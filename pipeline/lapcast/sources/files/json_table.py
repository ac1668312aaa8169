"""Parses a JSON table in any pandas `to_json` layout that has column names."""

import json
import re
from collections.abc import Callable, Collection
from functools import partial
from types import UnionType
from typing import Any

import pyarrow as pa

from lapcast.common.errors import LapcastError

JSON_START = re.compile(rb"\s*(?:\{|\[\s*[\[\]{])")
JSON_LINES_START = re.compile(rb"\s*\{[^\n]*\}\s*\n\s*\{")

Record = dict[str, Any]


def parse_records(content: bytes, is_header: Callable[[str], bool]) -> list[Record]:
    """Parse JSON or JSON Lines into one record per row.

    Args:
        content: The UTF-8 document.
        is_header: Whether a key is a known column header, which distinguishes `orient="columns"`
            from `orient="index"`.

    Raises:
        LapcastError: The document is not a table with named columns.
    """
    loads = partial(json.loads, parse_constant=lambda _: None)  # `json.dump` writes NaN
    document: Any
    if JSON_LINES_START.match(content):
        document = [loads(line) for line in content.splitlines() if line.strip()]
    else:
        document = loads(content)
    match document:
        case {"columns": list(headers), "data": list(rows)} if _has_only_instances(rows, list):
            document = [dict(zip(map(str, headers), row, strict=True)) for row in rows]
        case {"data": list(rows)}:
            document = rows
        case dict() if _has_only_instances(document.values(), dict | list):
            document = _list_members(document, is_header)
    if not (isinstance(document, list) and document and _has_only_instances(document, dict)):
        raise LapcastError(
            "It is not a table with named columns. Write it with `to_json(orient='records')`."
        )
    return document


def build_column(records: list[Record], key: str) -> pa.Array:
    """Return the values of `key` as strings, or as int64 if they are all integers.

    Integers keep their type because `to_json` writes times as integer counts of a time unit.
    """
    values = [record.get(key) for record in records]
    if {type(value) for value in values} - {type(None)} == {int}:
        return pa.array(values, pa.int64())
    return pa.array(map(str, values), pa.string())


def _list_members(members: dict[str, Any], is_header: Callable[[str], bool]) -> list[Record]:
    """Return the rows of an object whose members are either its rows or its columns."""
    if not any(map(is_header, members)):
        return list(members.values())
    records: dict[object, Record] = {}
    for header, column in members.items():
        for index, value in column.items() if isinstance(column, dict) else enumerate(column):
            records.setdefault(index, {})[header] = value
    return list(records.values())


def _has_only_instances(values: Collection[object], expected_type: type | UnionType) -> bool:
    return all(isinstance(value, expected_type) for value in values)
