"""`lapcast report`."""

from argparse import Namespace
from pathlib import Path

import orjson

import lapcast
from lapcast.common.storage import write_file
from lapcast_dashboard.cli.main import suspend_garbage_collection


@suspend_garbage_collection()  # the command is short, and much of its time is lazy imports
def run_report(args: Namespace) -> None:
    """Write the report of a race, or of one driver's race, as HTML or JSON."""
    race = lapcast.load(args.target, race=args.race, laps=args.laps)
    report = lapcast.build_report(race, args.driver)
    suffix = f"-{report.driver}" if report.driver else ""
    output_path = args.out or Path(f"lapcast-{race.key}{suffix}.html")
    if output_path.suffix.lower() == ".json":
        write_file(output_path, orjson.dumps(report.to_dict(), option=orjson.OPT_INDENT_2))
    else:
        write_file(output_path, report.to_html().encode())
    print(f"Wrote {output_path}.")
