import inspect
import runpy
from pathlib import Path

import pytest

import lapcast

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
FUNCTION_NAMES = [name for name in lapcast.__all__ if name.islower()]


def test_the_api_reference_is_current():
    render_page = runpy.run_path(str(DOCS_DIRECTORY / "write_api_reference.py"))["render_page"]
    assert (DOCS_DIRECTORY / "api.md").read_text("utf-8") == render_page()


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_every_parameter_is_documented(name):
    function = getattr(lapcast, name)
    parameters = inspect.signature(function).parameters
    assert [name for name in parameters if f" {name}: " not in function.__doc__] == []
