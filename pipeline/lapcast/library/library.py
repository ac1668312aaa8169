"""The user's stored races and history. New data is merged with the stored copies."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

from filelock import FileLock

from lapcast.common.errors import LapcastError
from lapcast.common.paths import get_default_home
from lapcast.common.storage import TEMPORARY_FILE_GLOB, translate_read_errors, write_file
from lapcast.library import calendar, formats
from lapcast.library.copies import Copy, Origin
from lapcast.library.entries import apply_official_grid, confirm_entries
from lapcast.library.finish import add_finish_message
from lapcast.library.history import History
from lapcast.library.lineage import apply_former_team_ids
from lapcast.library.merging.history import merge_history
from lapcast.library.merging.races import merge_races
from lapcast.race import reference_data
from lapcast.race.race import Race, RaceKey

# Stored notes on why a download used a fallback source, which mattered only at download time.
OBSOLETE_NOTE_PREFIXES = ("F1's archive ", "FastF1 could not read it", "FastF1 and Jolpica number")
HISTORY_ERROR_HINT = "Delete it and fetch a race again."


@dataclass(frozen=True)
class Library:
    """A directory of races and their history.

    Attributes:
        home: The library's directory. The default is `LAPCAST_HOME`, if it is set.
    """

    home: Path = field(default_factory=get_default_home)

    def list_races(self) -> list[RaceKey]:
        """List the keys of the stored races in chronological order."""
        stems = (path.stem for path in self.home.glob("races/*.zip"))
        matches = filter(None, (re.fullmatch(r"(\d{4})-(\d+)(-sprint)?", stem) for stem in stems))
        keys = (RaceKey(int(match[1]), int(match[2]), bool(match[3])) for match in matches)
        return sorted(keys, key=lambda key: key.order)

    def get_race_path(self, key: RaceKey) -> Path:
        """Return the path of a race's file, whether or not it exists."""
        return self.home / "races" / f"{key}.zip"

    def __contains__(self, key: RaceKey) -> bool:
        return self.get_race_path(key).exists()

    def load_race(self, key: RaceKey) -> Race:
        """Load a stored race, with its circuit, entries and finish updated from the history."""
        race = self.read_merged_race(key)
        history = History()
        with suppress(LapcastError):  # a corrupt history is reported by the callers that need it
            history = self.load_history()
        return apply_history(race, history)

    def save_race(self, race: Race, origin: Origin = Origin.DOWNLOAD) -> None:
        """Store a downloaded or live-recorded race.

        It replaces any copy with the same origin and source that has no more laps.
        """
        new_copy = Copy(race, formats.pack_race(race), origin)

        def is_superseded(copy: Copy[Race]) -> bool:
            has_same_source = (copy.origin, copy.content.source) == (origin, race.source)
            return has_same_source and len(copy.content.laps) <= len(race.laps)

        with self.acquire_lock():
            stored_copies = self.read_race_copies(race.key)
            if new_copy.digest not in (copy.digest for copy in stored_copies):
                copies = [*(copy for copy in stored_copies if not is_superseded(copy)), new_copy]
                self.write_race(merge_races(copies).race, copies)

    @property
    def history_path(self) -> Path:
        """The path of the history's file."""
        return self.home / "history.zip"

    def load_history(self) -> History:
        """Load the merged history, with renamed teams under their former ids; empty if absent."""
        if not self.history_path.exists():
            return History()
        with translate_read_errors(self.history_path, HISTORY_ERROR_HINT):
            return _unpack_history_cached(self.history_path.read_bytes())

    def add_history(self, newer: History) -> None:
        """Store downloaded sessions, replacing earlier downloads of them since results get revised.

        The file is rewritten only if the content changes, since a rewrite invalidates a live
        race's forecasts.
        """
        with self.acquire_lock():
            copies = self.read_history_copies()
            old_copy = next((copy for copy in copies if copy.origin == Origin.DOWNLOAD), None)
            history = old_copy.content if old_copy else History()
            # A season's calendar is replaced as a whole, since a round may have been cancelled.
            is_stale = history.calendar["year"].isin(newer.calendar["year"])
            history = replace(history, calendar=history.calendar[~is_stale]).replace_sessions(newer)
            new_copy = Copy(history, formats.pack_history(history), Origin.DOWNLOAD)
            if not old_copy or new_copy.digest != old_copy.digest:
                copies = [*(copy for copy in copies if copy is not old_copy), new_copy]
                self.write_history(merge_history(copies), copies)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the inter-process write lock, after deleting orphaned temporary files.

        Hold it from reading copies until they are written back, to prevent lost updates.

        Raises:
            LapcastError: If an `OSError` occurs, including inside the `with` block.
        """
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            with FileLock(self.home / "library.lock"):
                for prefix in ("races/", ".history", ".imports"):
                    for temporary_file in self.home.glob(prefix + TEMPORARY_FILE_GLOB):
                        temporary_file.unlink()
                yield
        except OSError as error:
            raise LapcastError(f"Cannot write to {self.home}: {error.strerror}.") from None

    def read_merged_race(self, key: RaceKey) -> Race:
        """Read a race as stored, without `apply_history`."""
        if key not in self:
            raise LapcastError(f"{key} is not in your library. Get it with `lapcast fetch {key}`.")
        path = self.get_race_path(key)
        with translate_read_errors(path, _format_race_error_hint(key)):
            return formats.unpack_race(path.read_bytes(), key)

    def read_race_copies(self, key: RaceKey) -> list[Copy[Race]]:
        """Read the source copies of a race; empty if it is not stored."""
        if key not in self:
            return []
        path = self.get_race_path(key)
        with translate_read_errors(path, _format_race_error_hint(key)):
            return formats.unpack_copies(path.read_bytes(), partial(formats.unpack_race, key=key))

    def read_history_copies(self) -> list[Copy[History]]:
        """Read the source copies of the history; empty if it is not stored."""
        if not self.history_path.exists():
            return []
        with translate_read_errors(self.history_path, HISTORY_ERROR_HINT):
            return formats.unpack_copies(self.history_path.read_bytes(), formats.unpack_history)

    def write_race(self, merged: Race, copies: list[Copy[Race]]) -> None:
        """Write a merged race and its copies atomically. The caller holds the lock."""
        write_file(self.get_race_path(merged.key), formats.pack_race(merged, copies))

    def write_history(self, merged: History, copies: list[Copy[History]]) -> None:
        """Write the merged history and its copies atomically. The caller holds the lock."""
        write_file(self.history_path, formats.pack_history(merged, copies))


def apply_history(race: Race, history: History) -> Race:
    """Update the circuit, entries and finish of a race read before its history was available."""
    notes = tuple(note for note in race.notes if not note.startswith(OBSOLETE_NOTE_PREFIXES))
    if notes != race.notes:  # `replace` validates every table again
        race = replace(race, notes=notes)
    event = calendar.get_event(race.key, history)
    if event.circuit_id and not race.circuit_id:
        planned_laps = reference_data.get_race_spec(race.key, event.circuit_id).planned_laps
        distance = race.distance if race.announced else planned_laps
        race = replace(race, name=event.name, circuit_id=event.circuit_id, distance=distance)
    race = apply_official_grid(race, history)
    result, entries = history.get_result(race.key), race.entries
    is_unconfirmed = ~entries["driver_id"].isin(result["driver_id"]) | entries["grid"].isna()
    if len(result) and is_unconfirmed.any():
        race = replace(race, entries=confirm_entries(entries, race.key, history))
    return add_finish_message(race, history)


def _format_race_error_hint(key: RaceKey) -> str:
    return f"Delete it and run `lapcast fetch {key}`."


@lru_cache(maxsize=2)
def _unpack_history_cached(serialized: bytes) -> History:
    return apply_former_team_ids(formats.unpack_history(serialized))
