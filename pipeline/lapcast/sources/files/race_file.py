"""Reads and writes a race's zip file, the format of `lapcast export` and the library."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

from pandas.api.types import infer_dtype

from lapcast.common.errors import LapcastError
from lapcast.common.storage import MAX_BUNDLE_BYTES, translate_read_errors, write_file
from lapcast.library import formats
from lapcast.library.calendar import find_race
from lapcast.library.history import History
from lapcast.race.race import Race
from lapcast.race.schema import ENTRIES, TIMESTAMPED_SCHEMAS

ERROR_HINT = "Write it again with `lapcast export RACE --out FILE.zip`."


def can_read_path(path: Path) -> bool:
    """Return whether `path` is a zip with `about.json`. Any other zip is a compressed laps file."""
    if path.suffix.lower() != ".zip" or not path.is_file():
        return False
    with translate_read_errors(path, ERROR_HINT), zipfile.ZipFile(path) as archive:
        return "about.json" in archive.namelist()


def write_race(race: Race, path: Path) -> None:
    """Write `race` to the zip file `path`."""
    write_file(path, formats.pack_race(race))


def read_races(path: Path, history: History, race: str | None, laps: int | None) -> Iterator[Race]:
    """Yield the one race in `path`.

    Args:
        path: A race's zip file.
        history: The source of the calendar.
        race: The expected race. It identifies a format 1 file that has been renamed.
        laps: Unused, since the catalog applies the distance.
    """
    with translate_read_errors(path, ERROR_HINT):
        if path.stat().st_size > MAX_BUNDLE_BYTES:
            raise LapcastError(f"{path} is over {MAX_BUNDLE_BYTES:,} bytes, so it is not one race.")
        content = path.read_bytes()
        key = formats.unpack_race_key(content) or find_race(race or path.stem, history)
        if race and find_race(race, history) != key:
            raise LapcastError(f"{path} holds {key}, not {race}.")
        loaded_race = formats.unpack_race(content, key)
        _check_text_columns(loaded_race)
    yield loaded_race


def _check_text_columns(race: Race) -> None:
    for schema in (ENTRIES, *TIMESTAMPED_SCHEMAS.values()):
        for name, column in getattr(race, schema.name).select_dtypes(object).items():
            if infer_dtype(column.dropna()) not in ("string", "empty"):
                raise ValueError(f"{name} is not text")
