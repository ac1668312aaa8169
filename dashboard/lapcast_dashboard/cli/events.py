"""The command `events`."""

from argparse import Namespace

import lapcast
from lapcast_dashboard.cli.output import emit_table, print_notes, strip_control_characters


def run_events(args: Namespace) -> None:
    """Print a line per event, or write the table."""
    with print_notes():
        race = lapcast.load(args.target, race=args.race, laps=args.laps)
        table = lapcast.list_events(race, args.lap, time=args.time)
    if args.out:
        return emit_table(table, args.out)
    lines = [f"Lap {row.lap:<3} {row.description}" for row in table.itertuples()]
    return print(strip_control_characters("\n".join(lines) or "No events yet."))
