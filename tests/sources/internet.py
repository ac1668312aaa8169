"""An in-process mock of every download service, installed as `requests`' transport adapter."""

import io
import json
from functools import cache

import pytest
import requests
from requests.adapters import HTTPAdapter

from lapcast.mock_services.server import MockServices
from lapcast.sources.archive import client as archive_client
from lapcast.sources.fastf1 import account
from lapcast.sources.jolpica import client as jolpica_client

F1_ARCHIVE_HOST = "livetiming.formula1.com"
FASTF1_MIRROR_HOST = "livetiming-mirror.fastf1.dev"
JOLPICA_HOST = "api.jolpi.ca"
OPEN_ARCHIVE_HOST = "cdn.jsdelivr.net"
OPEN_MIRROR_HOST = "cdn.staticdelivr.com"
OPEN_BUCKET_PATH = "/buckets/tracinginsights"


class FakeClock:
    """A replacement for the `time` module whose clock advances only in `sleep`."""

    def __init__(self):
        self.now = 1_790_000_000.0  # September 2026

    def time(self):
        return self.now

    def sleep(self, seconds):
        self.now += max(seconds, 0.001)


class MockInternet(MockServices):
    def __init__(self):
        super().__init__(None)
        self.clock = FakeClock()
        self.request_log = []  # (time, request)
        # By URL substring: a status code, None for a connection error, an exception, a body,
        # or a list of these for successive requests.
        self.faults = {}

    def count_requests(self, url_part):
        return sum(url_part in request.url for _, request in self.request_log)

    def send(self, request, timeout=None, **_):
        assert timeout, "every request must set a timeout"
        self.request_log.append((self.clock.now, request))
        url = request.url.lower()
        default = 403 if self.should_reject(request.url) else 200
        fault = next(
            (fault for url_part, fault in self.faults.items() if url_part.lower() in url), default
        )
        if isinstance(fault, list):
            fault = fault.pop(0) if fault else 200
        if fault is None:
            raise requests.ConnectionError
        if isinstance(fault, BaseException):
            raise fault
        body = (
            fault
            if isinstance(fault, bytes)
            else self._get_body(request.url)
            if fault == 200
            else b""
        )
        response = requests.Response()
        response.status_code = (
            fault if isinstance(fault, int) and fault != 200 else 200 if body else 404
        )
        response.raw, response.url, response.request = io.BytesIO(body), request.url, request
        response.headers.update({"Retry-After": "90"} if fault == 429 else {})
        return response

    def _get_body(self, url):
        index = (
            _load_json(self.data_directory / "http" / "index.json") if self.data_directory else {}
        )
        if url in index:
            return (self.data_directory / "http" / index[url]).read_bytes()
        return self.build_response(url) if "?" in url or JOLPICA_HOST not in url else b""


@cache
def _load_json(path):
    return json.loads(path.read_text("utf-8"))


@pytest.fixture
def internet(monkeypatch):
    mock_internet = MockInternet()
    monkeypatch.delenv("LAPCAST_ARCHIVE_URL")
    monkeypatch.setattr(
        HTTPAdapter, "send", lambda _, request, **options: mock_internet.send(request, **options)
    )
    monkeypatch.setattr(jolpica_client, "time", mock_internet.clock)
    monkeypatch.setattr(archive_client, "time", FakeClock())
    monkeypatch.setattr(account, "has_credentials_or_token", lambda: False)
    return mock_internet


@pytest.fixture
def open_services(internet, f1_data_directory):
    """The open archive and Jolpica with real data, for a user who is not signed in."""
    internet.data_directory = f1_data_directory
    return internet


@pytest.fixture
def services(internet, f1_data_directory, monkeypatch, tmp_path):
    """F1's archive and Jolpica with real data. FastF1 has no rate limit and must not prompt."""
    from fastf1.internals.f1account import token_manager
    from fastf1.req import _SessionWithRateLimiting

    internet.data_directory = f1_data_directory
    internet.faults["TracingInsights"] = 404
    monkeypatch.setattr(account, "has_credentials_or_token", lambda: True)
    monkeypatch.setattr(_SessionWithRateLimiting, "_RATE_LIMITS", {})
    monkeypatch.setattr(token_manager, "_token_path", tmp_path / "token.json")
    monkeypatch.setattr(token_manager, "_token", None)
    monkeypatch.delenv("F1_USERNAME", raising=False)
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda _: pytest.fail("prompted for an account"))
    return internet


def build_jolpica_race(year, round_number, **overrides):
    """Build a race object in Jolpica's schema."""
    header = {"season": str(year), "round": str(round_number), "raceName": "Italian Grand Prix"}
    return header | {"Circuit": {"circuitId": "monza"}, "date": f"{year}-09-03"} | overrides


def build_jolpica_result(name, position, **overrides):
    """Build a result row in Jolpica's schema for a synthetic driver."""
    return {
        "number": str(position),
        "position": str(position),
        "positionText": str(position),
        "Driver": {"driverId": name, "givenName": "A", "familyName": name.title()},
        "Constructor": {"constructorId": "works", "name": "Works"},
        "grid": str(position),
        "laps": "50",
        "status": "Finished",
        "points": "0",
    } | overrides
