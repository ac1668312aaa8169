"""Registry of source adapters.

To add a source, write a module that implements `FileReader` or `Downloader` and list it here.
Adapters are imported lazily, since importing FastF1 alone takes a second.
"""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from lapcast.library.history import History
from lapcast.race.race import Race, RaceKey
from lapcast.sources.fastf1 import account

if TYPE_CHECKING:
    from lapcast.sources.jolpica.client import Client

FILE_READER_MODULES = [  # the first that accepts a path reads it
    "files.table_directory",
    "files.race_file",
    "files.recording_file",
    "files.laps_file",
]
FIRST_ARCHIVED_YEAR = 2018  # earlier laps come from Jolpica, as do any that no archive has


class FileReader(Protocol):
    """Interface of a module that reads races from a file or a directory."""

    def can_read_path(self, path: Path) -> bool:
        """Return whether `path` is in this reader's format."""

    def read_races(
        self, path: Path, history: History, race: str | None, laps: int | None, /
    ) -> Iterator[Race]:
        """Yield the races in `path`. `race` and `laps` are the `--race` and `--laps` options."""


class Downloader(Protocol):
    """Interface of a module that downloads a race."""

    def download_race(self, key: RaceKey, history: History, jolpica: "Client", /) -> Race:
        """Download the race `key`.

        Raises:
            LapcastError: The download failed. The caller tries the next downloader.
        """


def iter_file_readers() -> Iterator[FileReader]:
    """Return an iterator over the file readers, in priority order."""
    return (cast(FileReader, _import_adapter(name)) for name in FILE_READER_MODULES)


def iter_archive_downloaders(year: int) -> Iterator[Downloader]:
    """Return an iterator over the archive downloaders that cover `year`, in priority order."""
    module_names = ["fastf1.session"] * account.has_credentials_or_token() + ["archive.race"]
    return (
        cast(Downloader, _import_adapter(name))
        for name in module_names
        if year >= FIRST_ARCHIVED_YEAR
    )


def _import_adapter(name: str) -> object:
    return import_module(f"{__package__}.{name}")
