"""`lapcast ratings`."""

import sys
from argparse import Namespace

from lapcast.library import Library
from lapcast.ratings import rank_drivers, refit_ratings
from lapcast_dashboard.cli.output import emit_table, show_progress

MAX_PRINTED_DRIVERS = 30


def run_ratings(args: Namespace) -> None:
    """Print the highest-rated drivers or write all of them, after refitting if requested."""
    library = Library()
    if args.refit:
        with show_progress() as progress:
            refit_ratings(library, args.until, progress)
    table = rank_drivers(library, args.until)
    if args.out:
        emit_table(table, args.out)
    else:
        emit_table(table.head(MAX_PRINTED_DRIVERS), None)
        print(f"The best of {len(table)} drivers. --out FILE writes them all.", file=sys.stderr)
