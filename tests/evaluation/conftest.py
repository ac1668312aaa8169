import pytest

from lapcast.common.progress import ignore_progress
from lapcast.evaluation.evaluate import build_evaluation_rows
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from tests.evaluation import invented


@pytest.fixture(scope="session")
def invented_library(tmp_path_factory):
    """The demo race as round 1 of 2020, 2024 and 2025. Tests must not write to it."""
    library = Library(tmp_path_factory.mktemp("invented-library"))
    library.add_history(invented.build_history(invented.list_keys(range(2019, 2026))))
    for key in invented.list_keys([2020, 2024, 2025]):
        library.save_race(invented.build_race(key))
    return library


@pytest.fixture(scope="session")
def invented_forecaster(invented_library):
    return Forecaster(invented_library)


@pytest.fixture(scope="session")
def evaluation_rows(invented_library):
    return build_evaluation_rows(invented_library, ignore_progress)
