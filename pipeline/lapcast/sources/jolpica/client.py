"""HTTP client for Jolpica, with pagination, rate limiting and a cache for resuming downloads."""

import json
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import requests
from filelock import FileLock

from lapcast.common.errors import LapcastError
from lapcast.common.storage import FORMAT_VERSION, write_file
from lapcast.sources.download_errors import DownloadError, build_download_error

DEFAULT_BASE_URL = "https://api.jolpi.ca/ergast/f1"
PAGE_SIZE_ROWS = 100
MAX_PAGES = 50
RATE_LIMITS = ((4, 1.05), (500, 3605))  # (request count, window in seconds)
TIMEOUT_SECONDS = 10, 30  # (connect, read)
CACHE_TTL_SECONDS = 300  # for a response that can still change
# Delays after a 429. Their sum exceeds the hourly limit's window.
RATE_LIMIT_RETRY_SECONDS = (2, 10, 60, 300, 900, 2400)
SERVER_RETRY_SECONDS = (1, 4)  # delays after a 502, 503 or 504

Json = dict[str, Any]


def get_base_url() -> str:
    """Return the API's base URL, which `LAPCAST_JOLPICA_URL` overrides."""
    return os.environ.get("LAPCAST_JOLPICA_URL", DEFAULT_BASE_URL).rstrip("/")


@dataclass(frozen=True)
class Client:
    """A Jolpica client whose cache and rate limit are shared by all processes on one library.

    Attributes:
        home: The library's root directory.
        report_progress: Called with a description of each page and each long wait.
        retry_on_rate_limit: Whether to wait and retry after a 429 response.
    """

    home: Path
    report_progress: Callable[[str], None]
    retry_on_rate_limit: bool = True

    @property
    def cache_directory(self) -> Path:
        """The directory of the cached pages and the request log."""
        return self.home / "cache" / f"jolpica-{FORMAT_VERSION}"

    def fetch_races(self, path: str, final_timestamp: float) -> list[Json]:
        """Return the races on every page of an endpoint.

        Args:
            path: The endpoint, relative to the base URL, such as `2025/1/laps`.
            final_timestamp: The Unix time after which the data no longer changes. A non-empty
                page downloaded after it never expires.

        Returns:
            Jolpica's race objects. A race that spans pages appears once per page.

        Raises:
            DownloadError: A page failed to download, or the race's laps are being updated.
        """
        for min_fetch_timestamp in (
            min(final_timestamp, time.time() - CACHE_TTL_SECONDS),
            math.inf,
        ):
            pages = [self._load_page(path, 0, min_fetch_timestamp)]
            total, page_size = pages[0]["total"], pages[0]["limit"]
            for offset in range(page_size, total, page_size):
                self.report_progress(f"page {len(pages) + 1} of {math.ceil(total / page_size)}")
                pages.append(self._load_page(path, offset, min_fetch_timestamp))
            if all(page["total"] == total for page in pages):  # else rows were added meanwhile
                return [race for page in pages for race in page["races"]]
        # Jolpica caches each page for an hour. Rows are added at the end, so the older total holds.
        races = [race for page in pages for race in page["races"]]
        if any("Laps" in race or "PitStops" in race for race in races):
            raise DownloadError("Jolpica is updating this race. Try again in an hour.")
        row_totals, min_total = (
            accumulate(map(_count_rows, races)),
            min(page["total"] for page in pages),
        )
        return [
            race
            for race, row_total in zip(races, row_totals, strict=True)
            if row_total <= min_total
        ]

    def _load_page(self, path: str, offset: int, min_fetch_timestamp: float) -> Json:
        cache_path = self.cache_directory / f"{path.replace('/', '-')}-{offset}.json"
        page: Json = _read_cache_file(cache_path) or {"fetched": -math.inf, "total": 0}
        is_stale_empty_page = (
            not page["total"] and page["fetched"] < time.time() - CACHE_TTL_SECONDS
        )
        if is_stale_empty_page or page["fetched"] < min_fetch_timestamp:
            page = _parse_page(
                self._send_request(
                    f"{get_base_url()}/{path}.json?limit={PAGE_SIZE_ROWS}&offset={offset}"
                )
            )
            _write_cache_file(cache_path, page)
        return page

    def _send_request(self, url: str) -> requests.Response:
        rate_limit_delays = iter(RATE_LIMIT_RETRY_SECONDS * self.retry_on_rate_limit)
        server_delays = iter(SERVER_RETRY_SECONDS)
        delays_by_status = {
            429: rate_limit_delays,
            502: server_delays,
            503: server_delays,
            504: server_delays,
        }
        while True:
            self.wait_for_rate_limit()
            try:
                response = requests.get(
                    url, headers={"User-Agent": "Lapcast"}, timeout=TIMEOUT_SECONDS
                )
            except requests.RequestException:
                raise build_download_error("Jolpica", None) from None
            if not (delay := next(delays_by_status.get(response.status_code, iter(())), 0)):
                break
            retry_after = response.headers.get("Retry-After", "") * (response.status_code == 429)
            self._wait_with_progress(
                min(int(retry_after), 3600) if retry_after.isdecimal() else delay
            )
        if not response.ok:
            raise build_download_error("Jolpica", response.status_code)
        return response

    def wait_for_rate_limit(self) -> None:
        """Block until `RATE_LIMITS` allows a request, counting those of other processes too."""
        log_path = self.cache_directory / "requests.json"
        while True:
            try:
                with FileLock(self.cache_directory / "requests.lock"):
                    now = time.time()
                    request_times = [
                        timestamp
                        for timestamp in _read_cache_file(log_path) or []
                        if timestamp <= now
                    ]
                    allowed_times = (
                        request_times[-count] + window
                        for count, window in RATE_LIMITS
                        if len(request_times) >= count
                    )
                    allowed_time = max(allowed_times, default=now)
                    if allowed_time <= now:
                        return _write_cache_file(
                            log_path, [*request_times, now][-RATE_LIMITS[-1][0] :]
                        )
            except OSError as error:
                raise LapcastError(f"Cannot write to {self.home}: {error.strerror}.") from None
            self._wait_with_progress(allowed_time - now)

    def _wait_with_progress(self, seconds: float) -> None:
        deadline = time.time() + seconds
        while (remaining := deadline - time.time()) > 0:
            if seconds > max(SERVER_RETRY_SECONDS):
                self.report_progress(
                    f"waiting {int(remaining // 60)}:{int(remaining % 60):02} for its rate limit"
                )
            time.sleep(min(remaining, 1))


def _count_rows(race: Json) -> int:
    """Return the number of rows that `race` contributes to a response's `total`."""
    return sum(len(rows) for rows in race.values() if isinstance(rows, list)) or 1


def _parse_page(response: requests.Response) -> Json:
    try:
        data = response.json()["MRData"]
        total, page_size, races = int(data["total"]), int(data["limit"]), data["RaceTable"]["Races"]
    except (ValueError, KeyError, TypeError):
        raise build_malformed_response_error() from None
    if page_size < 1 or total > page_size * MAX_PAGES:
        raise build_malformed_response_error()
    return {"fetched": time.time(), "total": total, "limit": page_size, "races": races}


def build_malformed_response_error() -> DownloadError:
    """Build the error for a response that does not match Jolpica's schema."""
    return DownloadError(
        "Jolpica's reply is not the data expected. If this network has a sign-in page, open "
        "it; otherwise try again later."
    )


def _read_cache_file(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None


def _write_cache_file(path: Path, content: Any) -> None:
    write_file(path, json.dumps(content).encode())
