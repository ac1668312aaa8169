"""Reads selected columns of a CSV, Parquet or JSON file, within size limits."""

import csv
import io
import lzma
import math
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from pandas.io.common import get_handle

from lapcast.common.errors import LapcastError
from lapcast.common.storage import CORRUPT_FILE_ERRORS
from lapcast.race import reference_data
from lapcast.sources.files.json_table import JSON_START, build_column, parse_records

MAX_BYTES = 250_000_000
MAX_JSON_BYTES = 20_000_000
HEAD_BYTES = 64_000  # the prefix that is searched for the header and for NUL characters
MAX_ROWS = 500_000
MAX_INVALID_ROWS = 1000
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
PARSE_ERRORS = (pa.ArrowException, csv.Error, OverflowError, lzma.LZMAError, tarfile.TarError)
SEPARATORS = ",;\t|"
UNSUPPORTED_SERVICE_HEADERS = {
    "Ergast or Jolpica": {"driverid", "lap"},
    "OpenF1": {"sessionkey", "drivernumber"},
}


class ColumnSpec(NamedTuple):
    """The columns to read.

    Attributes:
        name_by_header: The output column name for each `normalize_header` result.
        required: The output names that must be present.
        error_hint: Appended to the error message if a required column is missing.
    """

    name_by_header: Mapping[str, str]
    required: list[str]
    error_hint: str


def select_columns(table: pd.DataFrame, column_spec: ColumnSpec) -> pa.Table:
    """Return the columns of `table` that `column_spec` lists, renamed, as an Arrow table."""
    _check_limit(len(table), MAX_ROWS, "rows")
    selected = _match_headers(map(str, table.columns), column_spec)
    try:
        return pa.table({name: pa.array(table[header]) for header, name in selected.items()})
    except (pa.ArrowException, ValueError) as error:
        raise LapcastError(f"A column mixes values of different types ({error}).") from None


def read_columns(path: Path, column_spec: ColumnSpec) -> pa.Table:
    """Read the columns that `column_spec` lists, renamed, as an Arrow table.

    Compression is inferred from the suffix, and the format from the content. Text can be UTF-8,
    UTF-16 or cp1252.

    Raises:
        LapcastError: The file is unreadable, exceeds a limit or lacks a required column.
    """
    try:
        content = _read_decompressed(path)
        if content.startswith(b"PAR1"):
            return _read_parquet(pa.BufferReader(content), column_spec)
        if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
            raise LapcastError(
                "It is a workbook, or an archive whose name does not end in .zip or .gz. Save it "
                "as CSV."
            )
        content = _convert_to_utf8(content)
        return (_read_json if JSON_START.match(content) else _read_csv)(content, column_spec)
    except (OSError, ImportError) as error:  # ImportError: a codec that is not installed
        raise LapcastError(
            f"It cannot be read: {getattr(error, 'strerror', '') or error}."
        ) from None
    except (*CORRUPT_FILE_ERRORS, *PARSE_ERRORS) as error:
        if "straddl" in str(error):  # a row that is longer than Arrow's block
            raise LapcastError("It has a line of over 1 MB, or an unclosed quote.") from None
        raise LapcastError(f"It is corrupt or truncated ({str(error)[:200]}).") from None


def _read_decompressed(path: Path) -> bytes:
    _check_limit(path.stat().st_size, MAX_BYTES, "bytes")
    try:
        handles = get_handle(path.absolute(), "rb", compression="infer", is_text=False)
    except ValueError as error:
        raise LapcastError(f"An archive must hold exactly one file. {error!s:.200}") from None
    with handles:
        content: bytes = handles.handle.read(MAX_BYTES + 1)
    _check_limit(len(content), MAX_BYTES, "bytes once unpacked")
    return content


def _convert_to_utf8(content: bytes) -> bytes:
    """Transcode from the first of `ENCODINGS` that fits; nearly any bytes are valid cp1252."""
    matches = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf)
    text = str(min(matches, key=lambda match: ENCODINGS.index(match.encoding), default=""))
    if not text or "\0" in text[:HEAD_BYTES]:
        raise LapcastError("It is empty, or is not text in UTF-8, UTF-16 or Windows-1252.")
    return text.encode()


def normalize_header(header: str) -> str:
    """Return a canonical form, in which `Lap Number`, `lap_number` and `LapNumber` are equal."""
    return reference_data.make_slug(header).replace("-", "")


def check_parquet(source: Path | pa.NativeFile) -> Any:
    """Return a Parquet file's metadata, after checking `MAX_ROWS` and `MAX_BYTES`."""
    metadata = pyarrow.parquet.read_metadata(source)
    _check_limit(metadata.num_rows, MAX_ROWS, "rows")
    uncompressed_bytes = sum(
        metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)
    )
    _check_limit(uncompressed_bytes, MAX_BYTES, "bytes once unpacked")
    return metadata


def _read_parquet(source: pa.NativeFile, column_spec: ColumnSpec) -> pa.Table:
    """Read strings dictionary-encoded, so that a long repeated value is stored only once."""
    metadata = check_parquet(source)
    fields = [field for field in metadata.schema.to_arrow_schema() if not field.type.num_fields]
    selected = _match_headers([field.name for field in fields], column_spec)
    file = pyarrow.parquet.ParquetFile(source, read_dictionary=list(selected))
    return file.read(list(selected)).select(list(selected)).rename_columns(list(selected.values()))


def _read_json(content: bytes, column_spec: ColumnSpec) -> pa.Table:
    _check_limit(len(content), MAX_JSON_BYTES, "bytes of JSON")
    records = parse_records(
        content, lambda key: normalize_header(key) in column_spec.name_by_header
    )
    _check_limit(len(records), MAX_ROWS, "rows")
    selected = _match_headers(
        dict.fromkeys(key for record in records for key in record), column_spec
    )
    return pa.table({name: build_column(records, key) for key, name in selected.items()})


def _read_csv(content: bytes, column_spec: ColumnSpec) -> pa.Table:
    header_offset, separator, headers = _find_header(
        content[:HEAD_BYTES], column_spec.name_by_header
    )
    selected = _match_headers(headers, column_spec)
    columns = [str(headers.index(header)) for header in selected]
    invalid_rows: list[str] = []

    def handle_invalid_row(row: Any) -> str:
        """Skip a footer or a comment, and fail on a malformed data row."""
        invalid_rows.append(row.text)
        is_data_row = row.text.strip(separator + " ").count(separator) > 1
        return "error" if is_data_row or len(invalid_rows) > MAX_INVALID_ROWS else "skip"

    batches, row_count = [], 0
    with io.BytesIO(content) as file:
        file.seek(header_offset)
        reader = pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(
                use_threads=False, column_names=list(map(str, range(len(headers))))
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=handle_invalid_row
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=columns, column_types=dict.fromkeys(columns, pa.string())
            ),
        )
        for batch in reader:
            _check_limit(row_count := row_count + batch.num_rows, MAX_ROWS, "rows")
            batches.append(batch)
    return pa.Table.from_batches(batches, reader.schema).rename_columns(list(selected.values()))[1:]


def _find_header(head: bytes, names: Mapping[str, str]) -> tuple[int, str, list[str]]:
    """Return the byte offset, separator and cells of the line that matches most of `names`."""
    candidates, offset = [], 0
    for line in head.splitlines(keepends=True)[:50]:
        for separator in SEPARATORS:
            text = io.StringIO(line.decode(errors="replace").rstrip("\r\n"))
            cells = next(csv.reader(text, delimiter=separator), [])
            candidates.append((offset, separator, cells))
        offset += len(line)
    return max(
        candidates, key=lambda candidate: len(names.keys() & map(normalize_header, candidate[2]))
    )


def _match_headers(headers: Iterable[str], column_spec: ColumnSpec) -> dict[str, str]:
    """Map each matching header to its output name. Among aliases, the first listed is used."""
    names, required, error_hint = column_spec
    header_by_key = {normalize_header(header): header for header in reversed(list(headers))}
    header_by_name = {
        name: header_by_key[key]
        for key, name in reversed(list(names.items()))
        if key in header_by_key
    }
    if missing := [name for name in required if name not in header_by_name]:
        for service, service_headers in UNSUPPORTED_SERVICE_HEADERS.items():
            if service_headers <= header_by_key.keys():
                raise LapcastError(
                    f"It is an export from {service}, which Lapcast does not read. "
                    "Download the race instead, as in `lapcast fetch 2025-1`."
                )
        raise LapcastError(f"It has no {' or '.join(missing)} column. {error_hint}")
    return {header: name for name, header in header_by_name.items()}


def _check_limit(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise LapcastError(f"It has more than {limit:,} {unit}. Split it, as by season.")
