"""The commands `fetch`, `import`, `undo` and `export`."""

import sys
from argparse import Namespace
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from lapcast import catalog, priors
from lapcast.common.errors import LapcastError
from lapcast.common.progress import ProgressCallback
from lapcast.library import Library, imports
from lapcast.library.changes import NO_CHANGE_TEXT
from lapcast.library.journal import read_journal
from lapcast.race.race import Race
from lapcast.sources.fastf1.frames import export_laps
from lapcast.sources.files.race_file import write_race
from lapcast_dashboard.cli.output import emit_table, show_progress

MAX_LISTED_RACES = 8  # a larger group is printed as a count


def run_fetch(args: Namespace) -> None:
    """Download a race or a season into the library, and update the priors."""
    from lapcast.sources.fetch import RaceNotRunError, fetch_race, find_race

    library, failure_count = Library(), 0
    with show_progress() as progress:
        try:
            if args.target.isdecimal() and len(args.target) == 4:
                failure_count = _fetch_season(int(args.target), library, progress)
            else:
                key = find_race(args.target, library, progress)
                _print_race(fetch_race(key, library, progress), set())
        except RaceNotRunError as error:
            _print_line(str(error))
        priors.update_priors(library, progress)
    if failure_count:
        raise LapcastError(
            f"{failure_count} of the races failed to download. Run this again to retry."
        )


def run_import(args: Namespace) -> None:
    """Import a path into the library, update the priors, and print the changes."""
    library = Library()
    with show_progress() as progress:
        number, changes = catalog.import_path(
            Path(args.target), library, args.race, args.laps, progress
        )
        priors.update_priors(library, progress)
    _print_changes(changes)
    print(f"That was import {number} into {library.home}. `lapcast undo {number}` takes it back.")


def run_undo(args: Namespace) -> None:
    """Revert an import, or with `--list` print those that can be reverted."""
    library = Library()
    if not args.list:
        undone, changes = imports.undo_import(library, args.number)
        priors.update_priors(library)
        _print_changes(changes)
        _print_line(f"Undid import {undone.number}, of {undone.file}.")
        return
    active_imports = [entry for entry in read_journal(library) if not entry.undone]
    for entry in active_imports:
        races = ", ".join(map(str, entry.races))
        contents = (
            races if 0 < len(entry.races) <= MAX_LISTED_RACES else f"{len(entry.races)} races"
        )
        _print_line(f"{entry.number}  {entry.date} UTC  {entry.file}: {contents}")
    if not active_imports:
        print("There is no import to undo.")


def _print_changes(changes: imports.Changes) -> None:
    """Print a line per race, or a count for a large group with the same kind of change."""
    for change_kind in ("added", "removed", NO_CHANGE_TEXT):
        names = [name for name, change in changes.items() if change.split(",")[0] == change_kind]
        if (
            len(names := [name for name in names if name != imports.HISTORY_LABEL])
            > MAX_LISTED_RACES
        ):
            changes = {name: changes[name] for name in changes if name not in names}
            changes[f"{len(names)} races"] = change_kind
    for name, change in changes.items():
        _print_line(f"{name}: {change}.")


def run_export(args: Namespace) -> None:
    """Write one whole race to a .zip, or the laps of any number of races to a table."""
    races = list(catalog.iter_races(args.target, Library(), args.race, args.laps))
    if not races:
        raise LapcastError(f"{args.target} has no laps.")
    if args.out.suffix.lower() == ".zip":
        if len(races) > 1:
            raise LapcastError(f"A .zip holds one race. Name it, as in {races[0].key}.")
        write_race(races[0], args.out)
        print(f"Wrote all of {races[0].key} to {args.out}.")
        return
    in_seconds = args.out.suffix.lower() == ".json"  # JSON has no duration type
    emit_table(
        pd.concat([export_laps(race, in_seconds) for race in races], ignore_index=True), args.out
    )
    if any(len(race.flags) or len(race.weather) for race in races):
        print("Note: Laps leave out race control and weather. A .zip holds all.", file=sys.stderr)


def _fetch_season(year: int, library: Library, progress: ProgressCallback) -> int:
    """Download a season, and return the number of races that failed."""
    from lapcast.sources.fetch import fetch_season

    failure_count, printed_notes = 0, set[str]()
    for _, outcome in fetch_season(year, library, progress):
        if isinstance(outcome, Race):
            _print_race(outcome, printed_notes)
        else:
            _print_line(str(outcome))
            failure_count += 1
    return failure_count


def _print_race(race: Race, printed_notes: set[str]) -> None:
    """Print a summary of `race` and its new notes, and add those to `printed_notes`."""
    _print_line(f"{race.key} {race.name}: {len(race.laps):,} laps ({race.source}).")
    for note in race.notes:
        if note not in printed_notes:
            _print_line(f"  {note}")
    printed_notes.update(race.notes)


def _print_line(line: str) -> None:
    tqdm.write("".join(filter(str.isprintable, line)))
