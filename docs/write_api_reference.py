"""Write `api.md` from the docstrings of the public API: `python docs/write_api_reference.py`."""

import inspect
import re
from pathlib import Path
from types import FunctionType

import lapcast

PAGE_PATH = Path(__file__).with_name("api.md")
INTRODUCTION = (
    "# API reference\n\n`python docs/write_api_reference.py` writes this page from the docstrings. "
    "[Python](python.md) has examples.\n"
)


def render_page() -> str:
    """Render the reference of every function in `lapcast.__all__` as Markdown."""
    functions = [getattr(lapcast, name) for name in lapcast.__all__]
    return "\n".join([INTRODUCTION, *map(render_function, filter(inspect.isfunction, functions))])


def render_function(function: FunctionType) -> str:
    """Render one function's signature, description and parameter table as Markdown."""
    signature = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    call = f"lapcast.{function.__name__}{inspect.Signature(parameters)}".replace("'", '"')
    description, _, arguments = inspect.getdoc(function).partition("\nArgs:\n")
    parameter_docs = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", arguments, re.MULTILINE)
    rows = "".join(f"| `{name}` | {' '.join(text.split())} |\n" for name, text in parameter_docs)
    table = f"| Parameter | Meaning |\n| --- | --- |\n{rows}"
    return f"## {function.__name__}\n\n```python\n{call}\n```\n\n{description}\n{table}"


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), "utf-8")
