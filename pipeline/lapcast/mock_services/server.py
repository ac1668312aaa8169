"""An HTTP mock of the open archive and Jolpica on a loopback port.

The archive has the real directory layout, and its first mirror fails as jsDelivr does.
"""

import json
import os
import re
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from lapcast.mock_services import archive_files

Json = dict[str, Any]
TOPICS = {  # Jolpica endpoint: (file stem, key of the list of rows)
    "results": ("results", "Results"),
    "sprint": ("sprint_results", "SprintResults"),
    "qualifying": ("quali_results", "QualifyingResults"),
    "laps": ("laptimes", "Laps"),
    "pitstops": ("pitstops", "PitStops"),
}
ARCHIVE_PATH = re.compile(r"(?i)/TracingInsights/(\d+)(?:@main|/main|/resolve)/(.+?)/(.+?)/(.+)")
REJECTED_PATH_MODULUS = 4  # one path in this many gets a 403 on its first request


class MockServices:
    """The responses of both services. `races` and `files` override `data_directory`.

    Attributes:
        data: A directory that has `tables/` and `jolpica/`, or None.
        latency_seconds: The delay before each response.
        races: Jolpica's races, by request path.
        files: The archive's files, by `(year, event, session)`.
    """

    def __init__(self, data_directory: Path | None, latency_seconds: float = 0.0) -> None:
        self.data_directory, self.latency_seconds = data_directory, latency_seconds
        self.races: dict[str, list[Json]] = {}
        self.files: dict[tuple[int, str, str], archive_files.Files] = {}
        self._requested_paths: set[str] = set()
        self._lock = threading.Lock()

    def build_jolpica_response(self, path: str, query: str) -> bytes:
        """Build one page. Jolpica paginates by innermost row, so a race can span two pages."""
        parameters = {name: int(values[0]) for name, values in parse_qs(query).items()}
        offset, limit = parameters.get("offset", 0), min(parameters.get("limit", 30), 100)
        races = self.races[path] if path in self.races else self.load_jolpica_races(path)
        total, page = len(races), races[offset : offset + limit]
        if name := TOPICS.get(path.rpartition("/")[2], ("", ""))[1]:
            rows = [(race, row) for race in races for row in race[name]]
            if name == "Laps":
                rows = [
                    (race, lap | {"Timings": [timing]})
                    for race, lap in rows
                    for timing in lap["Timings"]
                ]
            rows_by_race = groupby(rows[offset : offset + limit], key=lambda pair: pair[0])
            total = len(rows)
            page = [race | {name: [row for _, row in pairs]} for race, pairs in rows_by_race]
        metadata = {"total": str(total), "limit": str(limit), "offset": str(offset)}
        return json.dumps({"MRData": metadata | {"RaceTable": {"Races": page}}}).encode()

    def load_jolpica_races(self, path: str) -> list[Json]:
        """Load the races for `path`, such as "2024/5/results", from `data_directory`."""
        year, *number, topic = path.split("/")
        stem = TOPICS.get(topic, TOPICS["results"])[0]
        round_pattern = number[0].zfill(2) if number else "*"
        pattern = f"jolpica/{year}/{round_pattern}/{stem}.json"
        file_paths = sorted(self.data_directory.glob(pattern)) if self.data_directory else []
        races = [
            race
            for file_path in file_paths
            for race in _read_json(file_path)["MRData"]["RaceTable"]["Races"]
        ]
        if topic != "races":
            return races
        sprints = {
            race["round"]: race["date"] for race in self.load_jolpica_races(f"{year}/sprint")
        }
        sprint_dates = {number: {"Sprint": {"date": day}} for number, day in sprints.items()}
        return [race | sprint_dates.get(race["round"], {}) for race in races]

    def get_archive_files(self, year: int, event: str, session: str) -> archive_files.Files:
        """Return the files of one archive directory, which are built on the first request."""
        with self._lock:
            if (year, event, session) not in self.files and self.data_directory:
                tables_directory = self.data_directory / "tables"
                key = archive_files.list_sessions(tables_directory).get((year, event, session))
                files = archive_files.build_session_files(tables_directory, key) if key else {}
                self.files[year, event, session] = archive_files.select_files(files, year, session)
        return self.files.get((year, event, session), {})

    def should_reject(self, url: str) -> bool:
        """Record the request, and return whether it gets one of jsDelivr's intermittent 403s."""
        path = urlsplit(url).path.partition("@main/")[2]
        with self._lock:
            is_first_request = path not in self._requested_paths
            self._requested_paths.add(path)
        return (
            bool(path)
            and is_first_request
            and zlib.crc32(path.encode()) % REJECTED_PATH_MODULUS == 0
        )

    def build_response(self, url: str) -> bytes:
        """Build the response body for `url`, which is empty if the resource does not exist."""
        parts = urlsplit(url)
        path = unquote(parts.path)
        if "/ergast/f1/" in path:
            return self.build_jolpica_response(
                path.partition("/ergast/f1/")[2].removesuffix(".json"), parts.query
            )
        if match := ARCHIVE_PATH.search(path):
            year, event, session, name = match.groups()
            files = self.get_archive_files(int(year), event, session)
            return files[name] if name in files else archive_files.build_track_file(files, name)
        return b""


@contextmanager
def serve_mock_services(services: MockServices) -> Iterator[None]:
    """Serve `services` within the block, and direct this process and its children to them."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            time.sleep(services.latency_seconds)
            is_rejected = services.should_reject(self.path)
            body = b"" if is_rejected else services.build_response(self.path)
            with suppress(ConnectionError):
                self.send_response(403 if is_rejected else 200 if body else 404)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        address, saved_environment = f"http://127.0.0.1:{server.server_port}", dict(os.environ)
        os.environ["LAPCAST_ARCHIVE_URL"] = f"{address}/TracingInsights"
        os.environ["LAPCAST_JOLPICA_URL"] = f"{address}/ergast/f1"
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(saved_environment)
            server.shutdown()


@cache
def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
