"""`lapcast check`."""

from argparse import Namespace

from lapcast.common.errors import LapcastError
from lapcast.live.checks import run_checks
from lapcast_dashboard.cli.output import strip_control_characters

STATUS_LABELS = {True: "works", False: "FAILS", None: "not tried"}


def run_check(args: Namespace) -> None:
    """Print the status of each external service, and raise `LapcastError` if any fails."""
    failed_services = []
    for service, has_passed, detail in run_checks(args.url):
        print(
            strip_control_characters(f"{service:17} {STATUS_LABELS[has_passed]:9}  {detail}"),
            flush=True,
        )
        failed_services += [service] * (has_passed is False)
    if failed_services:
        raise LapcastError(f"These checks failed: {', '.join(failed_services)}.")
