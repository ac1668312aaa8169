"""HTTP client that reads one session's files from the open archive's mirrors."""

import os
import time
from collections.abc import Sequence
from itertools import product
from typing import Any
from urllib.parse import quote

import orjson
import pandas as pd
import requests

from lapcast.sources.download_errors import OPEN_ARCHIVE, DownloadError, build_download_error

MIRRORS = (
    "https://cdn.jsdelivr.net/gh/TracingInsights/{year}@main",
    "https://huggingface.co/buckets/tracinginsights/{year}/resolve",
    "https://cdn.staticdelivr.com/gh/TracingInsights/{year}/main",
)
TIMEOUT_SECONDS = 5, 20  # (connect, read)
RETRY_DELAYS_SECONDS = 0.25, 1.5  # before each retry of a file
MAX_BYTES = 16 * 2**20  # a race's laps take under 1 MB
MAX_ROWS = 10_000
NULL_VALUES = ["None", "nan", "NaT", ""]


class NotPublishedError(DownloadError):
    """Every mirror returned 404."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message or f"{OPEN_ARCHIVE} does not have it.")


class TransientDownloadError(DownloadError):
    """An error status or a corrupt body, which a retry may resolve."""


def list_mirrors(year: int) -> list[str]:
    """Return the mirrors' base URLs for `year`. `LAPCAST_ARCHIVE_URL` overrides them."""
    if override_url := os.environ.get("LAPCAST_ARCHIVE_URL"):
        return [f"{override_url.rstrip('/')}/{year}@main"]
    return [mirror.format(year=year) for mirror in MIRRORS]


class ArchiveSessionClient:
    """A client for one session's files, which may be in any of `directories` on any mirror."""

    def __init__(self, http: requests.Session, year: int, directories: Sequence[str]) -> None:
        self._http, self._mirrors, self._directories = http, list_mirrors(year), directories
        self._disabled_mirrors: dict[str, DownloadError] = {}

    def read_table(self, path: str) -> pd.DataFrame:
        """Download a JSON object of equal-length arrays as a table, with nulls as NaN."""
        return convert_to_table(self.read_json(path))

    def read_json(self, path: str) -> dict[str, Any]:
        """Download the JSON object at `path`, retrying transient failures.

        Raises:
            NotPublishedError: Every mirror returned 404. One 404 may come from a stale mirror.
            DownloadError: No mirror returned the file, and at least one failed otherwise.
        """
        pending = list(product(self._directories, self._mirrors))
        failures: dict[tuple[str, str], DownloadError] = {}
        for delay in (*RETRY_DELAYS_SECONDS, None):
            for directory, mirror in pending:
                try:
                    return self._request_from_mirror(mirror, f"{directory}/{path}")
                except DownloadError as error:
                    failures[directory, mirror] = error
            pending = [key for key in pending if isinstance(failures[key], TransientDownloadError)]
            if not pending or delay is None:
                break
            time.sleep(delay)
        raise _summarize_failures(list(failures.values()))

    def _request_from_mirror(self, mirror: str, path: str) -> dict[str, Any]:
        """Download `path`, and disable `mirror` if it is unreachable or sends an oversized body."""
        if mirror not in self._disabled_mirrors:
            try:
                return self._download_json(f"{mirror}/{quote(path)}")
            except (NotPublishedError, TransientDownloadError):
                raise
            except DownloadError as error:
                self._disabled_mirrors[mirror] = error
        raise self._disabled_mirrors[mirror]

    def _download_json(self, url: str) -> dict[str, Any]:
        body = bytearray()
        try:
            with self._http.get(url, timeout=TIMEOUT_SECONDS, stream=True) as response:
                if response.status_code == 404:
                    raise NotPublishedError
                if not response.ok:  # jsDelivr returns 403 for single files, intermittently
                    raise TransientDownloadError(
                        f"{OPEN_ARCHIVE} failed (HTTP {response.status_code}). Try again later."
                    )
                for chunk in response.iter_content(2**16):
                    body += chunk
                    if len(body) > MAX_BYTES:
                        raise DownloadError(
                            f"{OPEN_ARCHIVE} sent over {MAX_BYTES >> 20} MB for one file."
                        )
            content = orjson.loads(body)
        except (orjson.JSONDecodeError, requests.exceptions.ChunkedEncodingError):
            raise build_malformed_response_error() from None
        except requests.RequestException:
            raise build_download_error(OPEN_ARCHIVE, None) from None
        if not isinstance(content, dict):
            raise build_malformed_response_error()
        return content


def convert_to_table(content: dict[str, Any]) -> pd.DataFrame:
    """Convert an object of equal-length arrays to a table, with nulls as NaN."""
    columns = {name: values for name, values in content.items() if isinstance(values, list)}
    lengths = {len(values) for values in columns.values()}
    if len(lengths) > 1 or max(lengths, default=0) > MAX_ROWS:
        raise build_malformed_response_error()
    table = pd.DataFrame(columns, dtype=object)
    return table.mask(
        table.map(lambda value: isinstance(value, list | dict) or value in NULL_VALUES)
    )


def _summarize_failures(failures: list[DownloadError]) -> DownloadError:
    errors = [failure for failure in failures if not isinstance(failure, NotPublishedError)]
    if errors and len(errors) < len(failures):
        return DownloadError(f"{errors[0]} The mirrors that answered do not have it.")
    return failures[0]


def build_malformed_response_error() -> DownloadError:
    """Build the retryable error for a truncated or malformed response."""
    return TransientDownloadError(
        f"{OPEN_ARCHIVE}'s reply was cut short, or is not the data expected."
    )
