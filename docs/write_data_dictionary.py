"""Writes `features.md` from the feature declarations: `python docs/write_data_dictionary.py`."""

from pathlib import Path

from lapcast.features.stage import Feature
from lapcast.forecasting.model_rows import ModelRows

PAGE_PATH = Path(__file__).with_name("features.md")
INTRODUCTION = """# Data dictionary

These are the feature columns of [`lapcast.dataset`](python.md#dataset), as known when that driver
crossed the line. `build_features` names them without `x_`. Any may be missing.
`python docs/write_data_dictionary.py` writes this page.
"""
TABLE_HEADER = "| Column | Label | Unit | Description |\n| --- | --- | --- | --- |\n"


def render_page() -> str:
    """Render a section for each stage that declares features."""
    sections = [INTRODUCTION]
    for stage in ModelRows.__mro__:
        if features := [each for each in vars(stage).values() if isinstance(each, Feature)]:
            rows = "".join(map(render_row, features))
            sections.append(f"## {stage.__name__}\n\n{stage.__doc__}\n\n{TABLE_HEADER}{rows}")
    return "\n".join(sections)


def render_row(feature: Feature) -> str:
    """Render one feature as a row of a Markdown table."""
    return f"| `{feature}` | {feature.label} | {feature.unit} | {feature.description} |\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), "utf-8")
