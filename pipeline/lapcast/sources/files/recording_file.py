"""Reads a live timing recording, or a directory of F1's streams."""

from collections.abc import Iterator
from pathlib import Path

from lapcast.library.calendar import find_race
from lapcast.library.history import History
from lapcast.race.race import Race

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


def can_read_path(path: Path) -> bool:
    """Return whether `path` is a recording. A table's suffix avoids importing the feed parser."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        return False
    from lapcast.sources.feed import recording

    return recording.is_recording(path)


def read_races(path: Path, history: History, race: str | None, laps: int | None) -> Iterator[Race]:
    """Yield the recorded race. `race` and `laps` are the `--race` and `--laps` options."""
    from lapcast.sources.feed import recording

    yield recording.read_race(path, history, find_race(race, history) if race else None, laps)
