"""Rejection of an `--out` that names an input of the command, or data that Lapcast stores."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lapcast.common.errors import LapcastError
from lapcast.common.paths import MODEL_DIRECTORY, get_default_home

LIBRARY_ENTRIES = """races recordings rehearsals models cache history.zip imports.json priors.zip
ratings.zip""".split()


def check_output_path(args: Namespace) -> None:
    """Raise `LapcastError` if writing `args.out` would overwrite an input or stored data."""
    if not (output_path := getattr(args, "out", None)):
        return
    if any(_is_within(output_path, path) for path in _list_input_paths(args)):
        raise LapcastError(f"{output_path} is the file being read. Give --out another name.")
    stored_paths = [get_default_home() / name for name in LIBRARY_ENTRIES]
    stored_paths += [
        *MODEL_DIRECTORY.glob("*.zip"),
        MODEL_DIRECTORY / "manifest.json",
        MODEL_DIRECTORY / "scores.json",
    ]
    if any(_is_within(output_path, path) for path in stored_paths):
        raise LapcastError(
            f"{output_path} is part of Lapcast's library or models. Give --out another path."
        )


def _list_input_paths(args: Namespace) -> Iterator[Path]:
    if against_path := getattr(args, "against", None):
        yield against_path
    if data_directory := getattr(args, "data", None):
        yield from (data_directory / "tables", data_directory / "feeds")
    if target := getattr(args, "target", None):
        from lapcast.catalog import list_input_files

        yield from list_input_files(Path(target))


def _is_within(path: Path, protected_path: Path) -> bool:
    """Return whether `path` is at or below `protected_path`, through any link or letter case."""
    with suppress(OSError, RuntimeError):  # RuntimeError: a symlink loop
        path, protected_path = path.resolve(), protected_path.resolve()
        if path.is_relative_to(protected_path):
            return True
        return any(p.exists() and p.samefile(protected_path) for p in (path, *path.parents))
    return False
