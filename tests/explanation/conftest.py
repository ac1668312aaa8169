import pytest

from lapcast.explanation.narrator import Narrator


@pytest.fixture
def load_real_narrator(load_real_race, get_real_forecasts):
    """A function from a real race's name to its narrator."""
    return lambda name: Narrator(load_real_race(name), get_real_forecasts(name).reset_index())
