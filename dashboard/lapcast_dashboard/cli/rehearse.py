"""`lapcast rehearse`: a race served as a live feed on this machine."""

from argparse import Namespace
from pathlib import Path
from time import sleep

from lapcast import catalog
from lapcast.common.errors import LapcastError
from lapcast.library import Library
from lapcast.library.calendar import find_race
from lapcast.live.rehearsal.server import Rehearsal
from lapcast.race.race import Race
from lapcast.sources.feed.recording import is_recording


def run_rehearse(args: Namespace) -> None:
    """Serve the target as a live feed until interrupted."""
    library = Library()
    history = library.load_history()
    key = find_race(args.race, history) if args.race else None
    source = _resolve_source(args, library)
    with Rehearsal(source, args.speed, args.port or 0, history=history, key=key) as rehearsal:
        print(f"Serving {rehearsal.script.name!r:.80} at {args.speed:g} times real time.")
        print(f"It starts when you run: lapcast live --url {rehearsal.url}", flush=True)
        while not rehearsal.finished.is_set():
            sleep(0.5)
        print("The rehearsal is over. Press Ctrl-C to stop serving its result.", flush=True)
        while True:
            sleep(60)


def _resolve_source(args: Namespace, library: Library) -> Race | Path:
    """Return a recording's path, to replay its messages, or else a race to encode as messages.

    A recording with `--laps` is also encoded, because its own messages state another distance.
    """
    if is_recording(Path(args.target)) and not args.laps:
        return Path(args.target)
    races = catalog.iter_races(args.target, library, args.race, args.laps)
    race = next(races)
    if next(races, None):
        raise LapcastError(f"{args.target} holds several races. Name one, as in {race.key}.")
    return race
