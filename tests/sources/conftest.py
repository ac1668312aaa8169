import pytest

from lapcast.library import Library
from tests.sources.internet import internet, open_services, services  # noqa: F401


@pytest.fixture
def library():
    return Library()
