"""The journal of imports, `imports.json`, and the lookup of the copies that each import added.

Copies are tagged with their import's UUID. Library format 2 tagged them with the import's number,
which can also occur in a file from another library or from before the journal was deleted. A
numeric tag therefore matches only if the copy also fits the imported file's type.
"""

import json
from pathlib import Path, PurePath
from typing import NamedTuple

from lapcast.common.storage import NewerFormatError, translate_read_errors, write_file
from lapcast.library.copies import Copy
from lapcast.library.history import History
from lapcast.library.library import Library
from lapcast.race.race import Race, RaceKey

FORMAT_VERSION = 2
JOURNAL_ERROR_HINT = "Restore it from a backup, or delete it to give up undoing past imports."
LAPS_FILE_SUFFIXES = (".csv", ".tsv", ".parquet")
FILE_SUFFIXES = (*LAPS_FILE_SUFFIXES, ".json", ".jsonl", ".txt", ".zip", ".gz", ".bz2", ".xz")


class ImportRecord(NamedTuple):
    """One import in the journal. The field names are the stored JSON keys."""

    id: str  # the tag on its copies: a UUID, or its number in journal format 1
    number: int  # the argument of `lapcast undo`; unique only within one journal
    date: str
    file: str
    races: list[RaceKey]
    undone: bool = False


def read_journal(library: Library) -> list[ImportRecord]:
    """Read every import record, oldest first."""
    path = get_journal_path(library)
    if not path.exists():
        return []
    with translate_read_errors(path, JOURNAL_ERROR_HINT):
        journal = json.loads(path.read_bytes())
        if journal["format"] > FORMAT_VERSION:
            raise NewerFormatError
        records = [
            ImportRecord(**{"id": str(fields["number"])} | fields) for fields in journal["imports"]
        ]
        return [
            record._replace(races=[RaceKey(*key) for key in record.races]) for record in records
        ]


def write_journal(library: Library, records: list[ImportRecord]) -> None:
    """Replace the journal with `records`."""
    journal = {"format": FORMAT_VERSION, "imports": [record._asdict() for record in records]}
    write_file(get_journal_path(library), json.dumps(journal).encode())


def get_journal_path(library: Library) -> Path:
    """Return the path of the library's journal."""
    return library.home / "imports.json"


def find_race_copies(record: ImportRecord, copies: list[Copy[Race]]) -> list[Copy[Race]]:
    """Return those of one race's `copies` that the import may have added.

    An import adds one copy of a race, so several candidates are ambiguous.
    """
    tagged = [copy for copy in copies if record.id in copy.import_ids]
    if record.id.isdecimal() and _get_suffix(record) in LAPS_FILE_SUFFIXES:
        return [copy for copy in tagged if copy.content.source == "file"]
    return tagged


def find_history_copies(
    record: ImportRecord, copies: list[Copy[History]], race_copies: list[Copy[Race]]
) -> list[Copy[History]]:
    """Return the history copies that the import may have added.

    Args:
        record: The import. Only a directory of tables contains a history.
        copies: The stored copies of the history.
        race_copies: The results of `find_race_copies` for all of the import's races.
    """
    is_table_directory = _get_suffix(record) not in FILE_SUFFIXES and all(
        copy.content.source == "fastf1" for copy in race_copies
    )
    if record.id.isdecimal() and not is_table_directory:
        return []
    return [copy for copy in copies if record.id in copy.import_ids]


def _get_suffix(record: ImportRecord) -> str:
    return PurePath(record.file).suffix.lower()
