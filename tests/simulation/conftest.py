import pytest

from lapcast.library import Library
from lapcast.priors import Priors


@pytest.fixture(scope="session")
def priors(tmp_path_factory):
    """The shipped priors, with an empty library."""
    return Priors(Library(tmp_path_factory.mktemp("empty")))
