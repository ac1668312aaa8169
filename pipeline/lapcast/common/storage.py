"""Atomic file writes and versioned bundles of tables."""

import io
import json
import os
import sys
import time
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa

from lapcast.common.errors import LapcastError

FORMAT_VERSION = 1
CORRUPT_FILE_ERRORS = (
    OSError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
    KeyError,
    TypeError,
    ValueError,
    RuntimeError,
    AttributeError,
)
MAX_BUNDLE_BYTES = 250_000_000  # total uncompressed size
RETRY_DELAYS_SECONDS = (0.01, 0.05, 0.2, 1.0)
TEMPORARY_FILE_GLOB = ".*.draft"


def write_file(path: Path, content: bytes) -> None:
    """Replace `path` with `content` atomically, creating its parent directories.

    Raises:
        LapcastError: If the operating system reports an error.
    """
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if not _write_via_tmpfile(temporary_path, content):
                with temporary_path.open("wb") as file:
                    _write_and_sync(file, content)
            _replace_with_retry(temporary_path, path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise LapcastError(f"Cannot write {path}: {error.strerror or error}.") from None


def _replace_with_retry(temporary_path: Path, path: Path) -> None:
    """Rename over `path`, retrying because Windows refuses while another thread has it open."""
    for delay_seconds in RETRY_DELAYS_SECONDS:
        with suppress(PermissionError):
            temporary_path.replace(path)
            return
        time.sleep(delay_seconds)
    temporary_path.replace(path)


def _write_via_tmpfile(temporary_path: Path, content: bytes) -> bool:
    """Write through `O_TMPFILE` on Linux, and return whether that succeeded.

    The file is linked to `temporary_path` only once it is complete, so a process that is killed
    during the write leaves no partial file.
    """
    if sys.platform == "linux":
        with suppress(OSError):  # not every file system supports O_TMPFILE
            descriptor = os.open(temporary_path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
            with os.fdopen(descriptor, "wb") as file:
                _write_and_sync(file, content)
                os.link(f"/proc/self/fd/{descriptor}", temporary_path, src_dir_fd=descriptor)
                return True
    return False


def _write_and_sync(file: BinaryIO, content: bytes) -> None:
    file.write(content)
    file.flush()
    os.fsync(file.fileno())


def get_mtime_ns(path: Path) -> int:
    """Return the modification time of `path` for use as a cache key; 0 if `stat` fails."""
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


def pack_bundle(
    metadata: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    attachments: Mapping[str, bytes] | None = None,
) -> bytes:
    """Serialize a bundle deterministically: equal content always gives equal bytes.

    Args:
        metadata: JSON-serializable values, stored in `about.json` with the format version.
        tables: Tables by name, each stored as an Arrow stream.
        attachments: File contents by name, stored uncompressed.

    Returns:
        The bytes of a zip archive.
    """
    members = {"about.json": json.dumps({"format": FORMAT_VERSION, **metadata}).encode()}
    members |= {f"{name}.arrows": _serialize_table(table) for name, table in tables.items()}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as bundle:
        for name, content in members.items():
            bundle.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        for name, content in (attachments or {}).items():
            bundle.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def _serialize_table(frame: pd.DataFrame) -> bytes:
    table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1).replace_schema_metadata()
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return bytes(sink.getvalue())


class Bundle:
    """A reader for the output of `pack_bundle`. Use it inside `translate_read_errors`.

    Attributes:
        metadata: The content of `about.json`, without the format version.
        format_version: The format version with which the bundle was written.
    """

    def __init__(self, content: bytes, max_format_version: int = FORMAT_VERSION) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(content))
        if sum(member.file_size for member in self._zip.infolist()) > MAX_BUNDLE_BYTES:
            raise ValueError(f"its uncompressed size exceeds {MAX_BUNDLE_BYTES:,} bytes")
        self.metadata: dict[str, Any] = json.loads(self._zip.read("about.json"))
        self.format_version: int = self.metadata.pop("format")
        if self.format_version > max_format_version:
            raise NewerFormatError

    def read_tables(self) -> dict[str, pd.DataFrame]:
        """Deserialize every table, keyed by name."""
        names = [name for name in self._zip.namelist() if name.endswith(".arrows")]
        return {
            name.removesuffix(".arrows"): pa.ipc.open_stream(self._zip.read(name)).read_pandas()
            for name in names
        }

    def read_attachment(self, name: str) -> bytes:
        """Return the content of the attachment `name`."""
        return self._zip.read(name)


class NewerFormatError(Exception):
    """A file has a format version that only a later release supports."""


def write_bundle(
    path: Path, metadata: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]
) -> None:
    """Write `metadata` and `tables` to `path` atomically, as a bundle."""
    write_file(path, pack_bundle(metadata, tables))


def read_bundle(path: Path, error_hint: str) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Read the metadata and tables that `write_bundle` wrote.

    Args:
        path: The bundle file.
        error_hint: A sentence that tells the user how to replace a corrupt file.
    """
    with translate_read_errors(path, error_hint):
        bundle = Bundle(path.read_bytes())
        return bundle.metadata, bundle.read_tables()


@contextmanager
def translate_read_errors(path: Path, error_hint: str) -> Iterator[None]:
    """Convert errors raised while reading or parsing `path` to `LapcastError`.

    Args:
        path: The file to name in the error message.
        error_hint: A sentence that tells the user how to replace a corrupt file.
    """
    try:
        yield
    except NewerFormatError:
        raise LapcastError(f"{path} comes from a newer Lapcast. Upgrade to open it.") from None
    except PermissionError:
        raise LapcastError(f"Cannot read {path}: check who may open it.") from None
    except CORRUPT_FILE_ERRORS as error:
        raise LapcastError(f"{path} is damaged ({error}). {error_hint}") from None
