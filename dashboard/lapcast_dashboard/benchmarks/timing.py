"""The benchmark runner, and the measurement helpers that every area uses."""

import math
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from tqdm import tqdm

from lapcast.common.errors import LapcastError
from lapcast.common.progress import ProgressCallback
from lapcast.library import Library, calendar
from lapcast.race.race import DEMO, RaceKey


class Timing(NamedTuple):
    """One measurement. The field names are the columns of `lapcast benchmark`."""

    action: str
    input: str
    seconds: float
    peak_mb: float = math.nan
    peer: str = ""  # another way to do the same job, timed in the same run
    peer_seconds: float = math.nan


def run_benchmarks(
    library: Library, data_directory: Path | None, areas: list[str], progress: ProgressCallback
) -> pd.DataFrame:
    """Return a row per `Timing` of the modules named in `areas`, with the ratio to its peer."""
    timings: list[Timing] = []
    for index, area in enumerate(areas):
        progress(f"Timing {area}", index / len(areas))
        try:
            module = import_module(f"{__package__}.{area}")
            for timing in module.iter_timings(library, data_directory):
                timings.append(timing)
        except (LapcastError, OSError) as error:  # the other areas still run
            print_note(f"The {area} timings are incomplete. {error}")
    table = pd.DataFrame(timings, columns=list(Timing._fields))
    return table.assign(times_faster=table["peer_seconds"] / table["seconds"])


def measure_seconds(action: Callable[[], object], repeats: int = 3) -> float:
    """Return the median wall time of `repeats` calls of `action`."""
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        action()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def select_short_and_long_races(library: Library) -> list[RaceKey]:
    """Select the latest sprint and the latest race at Monaco, or the demo if neither is stored."""
    history, keys = library.load_history(), library.list_races()
    sprints = [key for key in keys if key.sprint]
    monaco_races = [key for key in keys if calendar.get_event(key, history).circuit_id == "monaco"]
    return [*sprints[-1:], *monaco_races[-1:]] or [DEMO]


def print_note(text: str) -> None:
    """Print `text` to standard error, above the progress bar."""
    tqdm.write(text, file=sys.stderr)
