import os
import socket
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests
from filelock import FileLock
from hypothesis import Phase, settings
from requests.adapters import HTTPAdapter

from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.library.calendar import find_race
from lapcast.sources.files import table_directory

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=20,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("quick")


def skip_unless(is_available, requirement):
    """Skip the test if `requirement` is unavailable, or fail it in CI."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {requirement}")


def assert_values_preserved(after, before):
    """Assert that `after` equals `before` wherever `before` is not missing."""
    assert (after.eq(before) | before.isna()).all(axis=None)
    assert after.shape == before.shape


@pytest.fixture(scope="session", autouse=True)
def offline_archive():
    """Direct the open archive's URL, in child processes too, to a port that refuses connections.

    A background download can outlive its test's mocks, so `requests` also rejects other hosts,
    before any DNS lookup. Neither change is undone.
    """
    send_request = HTTPAdapter.send

    def send_to_loopback(adapter, request, *arguments, **options):
        if urlsplit(request.url).hostname not in ("127.0.0.1", "::1", "localhost"):
            raise requests.ConnectionError(f"Tests reach loopback only, not {request.url}.")
        return send_request(adapter, request, *arguments, **options)

    HTTPAdapter.send = send_to_loopback
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        os.environ["LAPCAST_ARCHIVE_URL"] = f"http://127.0.0.1:{reserved_socket.getsockname()[1]}"
        yield


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("LAPCAST_HOME", str(tmp_path / "lapcast"))


@pytest.fixture(scope="session")
def f1_data_directory():
    """The directory of real F1 data, which is not part of the repository."""
    directory = Path(os.environ.get("LAPCAST_F1", Path(__file__).parents[2] / "shared" / "f1"))
    skip_unless(directory.is_dir(), "real F1 data: set LAPCAST_F1")
    return directory


@pytest.fixture(scope="session")
def full_library(f1_data_directory, tmp_path_factory, worker_id):
    """Every real race, imported once for all workers. Tests must not write to it."""
    base_directory = tmp_path_factory.getbasetemp()
    shared_directory = base_directory if worker_id == "master" else base_directory.parent
    library = Library(
        Path(os.environ.get("LAPCAST_TEST_LIBRARY", shared_directory / "full-library"))
    )
    with FileLock(shared_directory / "full-library.lock"):
        if not library.history_path.exists():
            history = table_directory.read_history(f1_data_directory / "tables")
            for race in table_directory.read_races(f1_data_directory / "tables", history):
                library.save_race(race)
            library.add_history(history)
    return library


@pytest.fixture(scope="session")
def history(full_library):
    return full_library.load_history()


@pytest.fixture(scope="session")
def load_real_race(full_library, history):
    """A function that loads a real race by name: `load_real_race("2025-1")`."""
    return cache(lambda name: full_library.load_race(find_race(name, history)))


@pytest.fixture(scope="session")
def forecaster(full_library):
    return Forecaster(full_library)


@pytest.fixture(scope="session")
def get_real_forecasts(forecaster, load_real_race):
    """A function from a real race's name to its explained forecasts, by lap and driver."""
    return cache(
        lambda name: forecaster.forecast_laps(load_real_race(name)).set_index(["lap", "driver"])
    )
