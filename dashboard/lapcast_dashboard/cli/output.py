"""Output of tables, notes and progress to the terminal or a file."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from lapcast.common.errors import DataNote
from lapcast.common.progress import ProgressCallback
from lapcast.common.storage import write_file
from lapcast_dashboard.export import to_csv


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that draws a progress bar on standard error, if that is a terminal."""
    with tqdm(
        total=1, bar_format="{percentage:3.0f}% {bar:24} {desc}", leave=False, disable=None
    ) as bar:

        def update_bar(step: str, fraction: float) -> None:
            bar.n = fraction
            bar.set_description_str(step)

        yield update_bar


@contextmanager
def print_notes() -> Iterator[None]:
    """Capture the block's warnings, and afterwards print each distinct one as a note."""
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always", DataNote)
        yield
    for note in dict.fromkeys(str(warning.message) for warning in caught_warnings):
        print(f"Note: {note}", file=sys.stderr)


def write_table(table: pd.DataFrame, output_path: Path) -> None:
    """Write `table` as Parquet, JSON or CSV, according to the suffix of `output_path`."""
    match output_path.suffix.lower():
        case ".parquet":
            content = table.to_parquet(index=False)
        case ".json":
            content = table.to_json(orient="records", double_precision=15).encode()
        case _:
            content = to_csv(table).encode()
    write_file(output_path, content)


def emit_table(
    table: pd.DataFrame, output_path: Path | None, printed_columns: list[str] | None = None
) -> None:
    """Write the whole table to `output_path`, or if that is None, print `printed_columns`."""
    if output_path:
        write_table(table, output_path)
        print(f"Wrote {len(table):,} rows to {output_path}.")
    else:
        text = table[printed_columns or list(table.columns)].to_string(
            index=False, float_format="{:.3f}".format, na_rep=""
        )
        print(strip_control_characters(text))


def strip_control_characters(text: str) -> str:
    """Remove unprintable characters except newlines, so that `text` cannot control a terminal."""
    return "".join(character for character in text if character.isprintable() or character == "\n")
