"""`lapcast update`."""

import os
import subprocess
import sys
from argparse import Namespace
from datetime import UTC, datetime

from lapcast.common.errors import LapcastError
from lapcast.common.paths import get_user_model_directory
from lapcast.common.progress import scale_progress
from lapcast.library import Library
from lapcast.priors.evidence import FIRST_YEAR
from lapcast.sources.adapters import FIRST_ARCHIVED_YEAR
from lapcast.sources.fetch import RaceNotRunError, fetch_season
from lapcast.sources.jolpica.history import fetch_history
from lapcast_dashboard.cli.output import show_progress

# With more races missing, the new models could be worse than those they replace.
MAX_MISSING_RACES = 3


def run_update(args: Namespace) -> None:
    """Download what the library lacks, and train models into the user's model directory."""
    errors = download_all_seasons(Library())
    for error in errors:
        print(f"Note: {error}", file=sys.stderr)
    if len(errors) > MAX_MISSING_RACES:
        raise LapcastError(
            f"{len(errors)} races failed to download (limit {MAX_MISSING_RACES}), so training was "
            "skipped. Try again."
        )
    # The model directory is fixed at import, so training runs in a subprocess.
    command = [sys.executable, "-m", "lapcast_dashboard", "train"]
    environment = os.environ | {"LAPCAST_MODELS": str(get_user_model_directory())}
    if exit_status := subprocess.call(command, env=environment):
        raise LapcastError(f"Training exited with status {exit_status}. The models are unchanged.")


def download_all_seasons(library: Library) -> list[LapcastError]:
    """Download every season into `library`, and return the error of each race that failed."""
    years, errors = range(FIRST_ARCHIVED_YEAR, datetime.now(UTC).year + 1), list[LapcastError]()
    with show_progress() as progress:
        stored_years = set(library.load_history().results["year"])
        missing_years = [
            year for year in range(FIRST_YEAR, years.start) if year not in stored_years
        ]
        fetch_history(missing_years, library, scale_progress(progress, 0, 0.1))
        for index, year in enumerate(years):
            season_progress = scale_progress(
                progress, *(0.1 + 0.9 * n / len(years) for n in (index, index + 1))
            )
            try:
                outcomes = [outcome for _, outcome in fetch_season(year, library, season_progress)]
            except RaceNotRunError:
                break
            errors += [outcome for outcome in outcomes if isinstance(outcome, LapcastError)]
    return errors
