"""Resolution of a user's target (a race name, a season, a path or the demo) to races."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.common.progress import ProgressCallback, ignore_progress
from lapcast.library import Library, calendar, imports
from lapcast.library.calendar import find_race
from lapcast.library.entries import (
    IDENTITY_COLUMNS,
    build_entry_list,
    find_untimed_drivers,
    get_last_lineup,
    identify_entries,
    is_qualifying_order,
)
from lapcast.library.history import History, compute_race_order
from lapcast.library.library import apply_history
from lapcast.library.lineage import list_team_rename_notes
from lapcast.library.lookup import add_stored_events
from lapcast.race import reference_data
from lapcast.race.lap_chart import get_lap_chart
from lapcast.race.race import DEMO, Race, RaceKey
from lapcast.simulation.demo import build_demo_race
from lapcast.sources import adapters
from lapcast.sources.files import race_file, table_directory
from lapcast.sources.files.completeness import check_importable, complete_race
from lapcast.sources.files.distance import MULTIPLE_RACES_MESSAGE, apply_distance


def iter_races(
    target: str, library: Library, race: str | None = None, laps: int | None = None
) -> Iterator[Race]:
    """Yield the races that `target` identifies.

    Args:
        target: A race name, a season (its Grands Prix in the library), a path or `demo`.
        library: The stored races and history.
        race: The race that a path holds, or the one to select among several.
        laps: Overrides the race distance.
    """
    if _is_race_name(target, library):
        keys = _select_keys(_resolve_keys(target.strip(), library), race, library)
        if laps and len(keys) > 1:
            raise LapcastError(f"{target}: {MULTIPLE_RACES_MESSAGE}")
        yield from (apply_distance(load_by_key(key, library), laps) for key in keys)
        return
    path, history = Path(target), library.load_history()
    if table_directory.can_read_path(path):
        history = imports.compute_merged_history(library, table_directory.read_history(path))
    for loaded_race in _read_races(path, history, race, laps):
        if _is_editable(loaded_race, path):
            yield apply_history(complete_race(loaded_race, library, history), history)
        else:
            yield apply_history(add_stored_events(loaded_race, library), history)


def load_single_race(
    source: object, library: Library, race: str | None = None, laps: int | None = None
) -> Race:
    """Load the one race in a name, key, path, `Race`, FastF1 session or table of laps.

    `race` and `laps` are as in `iter_races`.
    """
    source = str(source) if isinstance(source, RaceKey) else source
    if isinstance(source, str | os.PathLike):
        races = list(islice(iter_races(os.fsdecode(source), library, race, laps), 2))
    elif isinstance(source, Race):
        _select_keys([source.key], race, library)
        get_lap_chart.cache_clear()  # the caller may have edited the race's tables in place
        races = [apply_distance(source, laps)]
    else:
        races = list(_read_in_memory_races(source, library, race, laps))
    if len(races) != 1:
        example = races[0].key if races else "2025-1"
        contents = "several races" if races else "no race"
        raise LapcastError(f"The source holds {contents}. Name one, as in {example}.")
    return races[0]


def _read_in_memory_races(
    source: object, library: Library, race: str | None, laps: int | None
) -> Iterator[Race]:
    history = library.load_history()
    is_table = isinstance(source, pd.DataFrame)
    # FastF1's `Laps` has a reference to its session.
    session = source.__dict__.get("session") if is_table else source
    if hasattr(session, "api_path"):
        from lapcast.sources.fastf1.loaded import read_session

        loaded_race = read_session(session, history, source if is_table else None, laps)
        _select_keys([loaded_race.key], race, library)
        yield apply_history(apply_distance(loaded_race, laps), history)
    elif isinstance(source, pd.DataFrame):
        from lapcast.sources.files.laps_file import read_table

        for loaded_race in read_table(source, history, race, laps):
            yield apply_history(complete_race(loaded_race, library, history), history)
    else:
        raise LapcastError(
            f"A {type(source).__name__} is not a race. Give a name such as '2025-1', a path, a "
            "FastF1 session or its laps."
        )


def load_race_or_entry_list(
    target: object, library: Library, race: str | None = None, laps: int | None = None
) -> Race:
    """Load as `load_single_race` does, but build an unstored race from the history's entries."""
    if (
        isinstance(target, str)
        and _is_race_name(target, library)
        and not target.strip().isdecimal()
    ):
        history = library.load_history()
        target = resolve_upcoming_race(find_race(target, history), library, history)
    return load_single_race(target, library, race, laps)


def resolve_upcoming_race(key: RaceKey, library: Library, history: History) -> Race:
    """Return the stored race, or else one without laps that is built from `history`.

    With no entry list, the latest line-up is assumed.
    """
    if key == DEMO:
        return build_demo_race()
    if key in library:
        return library.load_race(key)
    event, entries = calendar.get_event(key, history), build_entry_list(key, history)
    notes = []
    if not len(entries):
        if not event.circuit_id:
            raise LapcastError(
                f"{key} is not in the calendar. Check the round, or run `lapcast fetch {key.year}`."
            )
        lineup = get_last_lineup(key, history)
        entries = lineup[["driver", *IDENTITY_COLUMNS]].sort_values("driver")
        if len(entries):
            last_key = RaceKey.from_order(int(compute_race_order(lineup).max()))
            name = f"{last_key.year} {calendar.get_event(last_key, history).name}"
            notes.append(f"There is no entry list yet, so this assumes the line-up of the {name}.")
    elif len(untimed := find_untimed_drivers(key, history)):
        entries = pd.concat([entries[untimed.columns], untimed]).sort_values("driver")
        drivers = ", ".join(untimed["driver"])
        notes.append(f"With no qualifying time, assumed to start at the back: {drivers}.")
    if not len(entries):
        raise LapcastError(
            f"Your library does not say who is in {key}. Run `lapcast fetch {key}` first."
        )
    distance = reference_data.get_race_spec(key, event.circuit_id).planned_laps
    entries = identify_entries(entries, key, history)
    race = Race(key, event.name, event.circuit_id, distance, 0.0, "jolpica", entries)
    if race.has_grid and is_qualifying_order(race, history):
        notes.append("The grid is in qualifying order: any grid penalties are not known yet.")
    return replace(race, notes=(*notes, *list_team_rename_notes(entries, key.year)))


def load_by_key(key: RaceKey, library: Library) -> Race:
    """Load a stored race, or the demo."""
    if key == DEMO:
        return build_demo_race()
    return library.load_race(key)


def import_path(
    path: Path,
    library: Library,
    race: str | None = None,
    laps: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> tuple[int, imports.Changes]:
    """Import a file, a recording or a directory of tables, writing only after all are read.

    Returns:
        The import's number, and its changes to the library.
    """
    if _is_race_name(str(path), library) and not path.exists():
        raise LapcastError(f"There is no file {path}. To download it, run `lapcast fetch {path}`.")
    imported_history, history = History(), library.load_history()
    if table_directory.can_read_path(path):
        imported_history = table_directory.read_history(path)
        history = imports.compute_merged_history(library, imported_history)
    races = []
    for loaded_race in _read_races(path, history, race, laps):
        if loaded_race.key == DEMO:
            raise LapcastError(f"{path} is the demo, which is built in. It needs no import.")
        if _is_editable(loaded_race, path):
            check_importable(loaded_race, library, history)
        races.append(loaded_race)
        progress(f"Reading {loaded_race.key}", 0.7 * len(races) / (len(races) + 50))

    def report_merge_progress(step: str, fraction: float) -> None:
        progress(step, 0.7 + 0.3 * fraction)

    return imports.apply_import(
        library, path.resolve().name, races, imported_history, report_merge_progress
    )


def list_input_files(path: Path) -> list[Path]:
    """List the files that reading `path` opens, or would open if they existed."""
    if table_directory.can_read_path(path):
        return table_directory.list_table_paths(path)
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        from lapcast.sources.feed.formats import find_recordings

        return find_recordings(path)
    return [path]


def _is_editable(race: Race, path: Path) -> bool:
    """Return whether the race is from a laps file or tables, where a user may have dropped rows."""
    return table_directory.can_read_path(path) or (
        race.source == "file" and not race_file.can_read_path(path)
    )


def _select_keys(keys: list[RaceKey], race: str | None, library: Library) -> list[RaceKey]:
    """Select the keys that match `race`, which is a race name or a season."""
    if not race:
        return keys
    if re.fullmatch(r"\d{4}", race):
        selected = [key for key in keys if key.year == int(race)]
    else:
        selected = [key for key in keys if key == find_race(race, library.load_history())]
    if not selected:
        source_range = keys[0] if len(keys) == 1 else f"{keys[0]} to {keys[-1]}"
        raise LapcastError(f"--race is {race}, but the source is {source_range}. Leave --race out.")
    return selected


def _is_race_name(target: str, library: Library) -> bool:
    """Return whether `target` names races. A stored race takes precedence over a path."""
    if not re.fullmatch(r"demo|\d{4}([-_ ][^./\\]{1,80})?", target.strip(), re.IGNORECASE):
        return False
    if target.isdecimal() or not Path(target).exists():
        return True
    try:
        key = find_race(target, library.load_history())
    except LapcastError:
        return False
    return key == DEMO or key in library


def _resolve_keys(name: str, library: Library) -> list[RaceKey]:
    if not name.isdecimal():
        return [find_race(name, library.load_history())]
    if keys := [key for key in library.list_races() if key.year == int(name) and not key.sprint]:
        return keys
    raise LapcastError(f"Your library has no {name} races. Get them with `lapcast fetch {name}`.")


def _read_races(path: Path, history: History, race: str | None, laps: int | None) -> Iterator[Race]:
    if not (os.path.isfile(path) or os.path.isdir(path)):  # noqa: PTH112, PTH113 (never raise)
        raise LapcastError(
            f"{str(path)[:200]!r} is not a file, a directory or a race. A race is written 2025-1, "
            "2025-australia, 2025-6-sprint or demo."
        )
    reader = next(
        (reader for reader in adapters.iter_file_readers() if reader.can_read_path(path)), None
    )
    if reader is None:
        raise LapcastError(f"{path} holds neither timing streams nor a races.parquet.")
    return (
        apply_distance(loaded_race, laps)
        for loaded_race in reader.read_races(path, history, race, laps)
    )
