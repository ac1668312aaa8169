"""Applies an import to the library, and undoes one."""

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime

from lapcast.common.errors import LapcastError
from lapcast.common.progress import ProgressCallback, ignore_progress
from lapcast.library import changes, formats
from lapcast.library.copies import Copy, Origin, add_copy, remove_import
from lapcast.library.history import HISTORY_SCHEMAS, History
from lapcast.library.journal import (
    ImportRecord,
    find_history_copies,
    find_race_copies,
    read_journal,
    write_journal,
)
from lapcast.library.library import Library
from lapcast.library.merging.history import merge_history
from lapcast.library.merging.races import get_source_priority, merge_races
from lapcast.race import reference_data
from lapcast.race.race import Race, RaceKey

HISTORY_LABEL = "Results and calendar"
AMBIGUOUS_COPY_TEXT = "kept, since several of its copies have this import's number"

Changes = dict[str, str]  # a description of each change, by race key or `HISTORY_LABEL`


def compute_merged_history(library: Library, imported: History) -> History:
    """Return the library's history merged with `imported`, without writing it."""
    new_copy = Copy(imported, formats.pack_history(imported), Origin.IMPORT)
    return merge_history(add_copy(library.read_history_copies(), new_copy))


def apply_import(
    library: Library,
    file_name: str,
    races: Sequence[Race],
    history: History,
    progress: ProgressCallback = ignore_progress,
) -> tuple[int, Changes]:
    """Merge a file's races and history into the library, and record the import in the journal.

    Returns:
        The import's number, and what it changed.

    Raises:
        LapcastError: If a race's laps conflict with the stored race. Nothing is written.
    """
    with library.acquire_lock():
        records, import_id = read_journal(library), str(uuid.uuid4())
        import_number = records[-1].number + 1 if records else 1
        descriptions: Changes = {}
        pending_writes = []
        for index, race in enumerate(races):
            progress(f"Merging {race.key}", index / len(races))
            new_copy = Copy(race, formats.pack_race(race), Origin.IMPORT, frozenset([import_id]))
            merged, copies, descriptions[str(race.key)] = _merge_race_copy(library, new_copy)
            pending_writes.append((merged, copies))

        # The journal is written first, so that an interrupted import can be undone too.
        date = datetime.now(UTC).strftime("%Y-%m-%d %H:%M")
        keys = [race.key for race in races]
        record = ImportRecord(import_id, import_number, date, file_name, keys)
        write_journal(library, [*records, record])
        if any(len(getattr(history, table_name)) for table_name in HISTORY_SCHEMAS):
            serialized = formats.pack_history(history)
            history_copy = Copy(history, serialized, Origin.IMPORT, frozenset([import_id]))
            history_copies = add_copy(library.read_history_copies(), history_copy)
            descriptions[HISTORY_LABEL] = _rewrite_history(library, history_copies)
        for merged, copies in pending_writes:
            library.write_race(merged, copies)
    return import_number, descriptions


def undo_import(library: Library, import_number: int | None = None) -> tuple[ImportRecord, Changes]:
    """Remove the copies that one import added: by default the latest that is not undone.

    Returns:
        The import's journal record, and what undoing it changed.
    """
    with library.acquire_lock():
        records = read_journal(library)
        active = [record for record in records if not record.undone]
        matches = [record for record in active if import_number in (None, record.number)]
        if not matches:
            subject = "no import" if import_number is None else f"no import {import_number}"
            raise LapcastError(f"There is {subject} to undo. `lapcast undo --list` shows them.")
        target = matches[-1]
        descriptions = _remove_copies(library, target)
        write_journal(
            library,
            [record._replace(undone=True) if record is target else record for record in records],
        )
    return target, descriptions


def _remove_copies(library: Library, record: ImportRecord) -> Changes:
    descriptions: Changes = {}
    race_candidates = []
    for key in record.races:
        copies = library.read_race_copies(key)
        candidates = find_race_copies(record, copies)
        race_candidates += candidates
        if len(candidates) > 1:
            descriptions[str(key)] = AMBIGUOUS_COPY_TEXT
        elif candidates:
            before = library.read_merged_race(key)
            after = _rewrite_race(library, key, remove_import(copies, candidates[0], record.id))
            descriptions[str(key)] = changes.describe_race_change(before, after)
    history_copies = library.read_history_copies()
    history_candidates = find_history_copies(record, history_copies, race_candidates)
    if len(history_candidates) > 1:
        descriptions[HISTORY_LABEL] = AMBIGUOUS_COPY_TEXT
    elif history_candidates:
        remaining = remove_import(history_copies, history_candidates[0], record.id)
        descriptions[HISTORY_LABEL] = _rewrite_history(library, remaining)
    return descriptions


def _merge_race_copy(library: Library, new_copy: Copy[Race]) -> tuple[Race, list[Copy[Race]], str]:
    """Return the race merged with `new_copy`, all its copies, and a description of the change."""
    key = new_copy.content.key
    stored_copies = library.read_race_copies(key)
    copies = add_copy(stored_copies, new_copy)
    if not stored_copies:
        race = merge_races(copies).race
        return race, copies, changes.describe_race_change(None, race)
    before = library.read_merged_race(key)
    if len(copies) == len(stored_copies):  # an identical copy is already stored
        return before, copies, changes.NO_CHANGE_TEXT

    after, rejected_copies = merge_races(copies)
    # Copies of a race with a known timing fault are expected to disagree.
    if rejected_copies and not reference_data.get_race_spec(key, "").timing_fault:
        is_rejected = new_copy.digest in (copy.digest for copy in rejected_copies)
        displaces_copy = len(rejected_copies) > len(merge_races(stored_copies).rejected_copies)
        has_higher_priority = get_source_priority(new_copy.content) > get_source_priority(before)
        if is_rejected or (displaces_copy and not has_higher_priority):
            raise LapcastError(
                f"These laps are not those of the {key} in your library. Check which race they "
                f"are. If the stored race is wrong, run `lapcast undo` or `lapcast fetch {key}`."
            )
    parts = (
        changes.describe_race_change(before, after),
        changes.describe_overridden_values(new_copy.content, after),
    )
    return after, copies, "; ".join(filter(None, parts))


def _rewrite_race(library: Library, key: RaceKey, copies: list[Copy[Race]]) -> Race | None:
    """Store and return the merge of `copies`, or delete the race if there are none."""
    if not copies:
        library.get_race_path(key).unlink()
        return None
    race = merge_races(copies).race
    library.write_race(race, copies)
    return race


def _rewrite_history(library: Library, copies: list[Copy[History]]) -> str:
    """Store the merge of `copies`, or delete the history if there are none; describe the change."""
    before, after = library.load_history(), merge_history(copies)
    if copies:
        library.write_history(after, copies)
    else:
        library.history_path.unlink()
    return changes.describe_history_change(before, after)
