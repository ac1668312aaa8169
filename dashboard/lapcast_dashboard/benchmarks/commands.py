"""Cold-start wall time and peak memory of whole commands."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from lapcast.championship.points_table import list_missing_results
from lapcast.common.errors import LapcastError
from lapcast.library import Library
from lapcast.race.race import DEMO, RaceKey
from lapcast_dashboard.benchmarks.timing import Timing, select_short_and_long_races

BASELINE_SCRIPT = "import pandas, xgboost"  # lower bound for any script that does the same job


def _measure_python(home: Path, *arguments: str, repeats: int = 1) -> tuple[float, float]:
    """Run Python, and return the median seconds and the peak MiB of the process and its workers."""
    durations, peak_bytes = [], 0
    for _ in range(repeats):
        start_time = time.perf_counter()
        process = psutil.Popen(
            [sys.executable, *arguments],
            env=os.environ | {"LAPCAST_HOME": str(home)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                peak_bytes = max(
                    peak_bytes, sum(p.memory_info().rss for p in (process, *process.children()))
                )
            time.sleep(0.02)
        if process.returncode:
            command = " ".join(arguments)
            raise LapcastError(f"`python {command}` exited with status {process.returncode}.")
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations), peak_bytes / 2**20


def iter_timings(library: Library, data_directory: Path | None) -> Iterator[Timing]:
    """Time each command on `library`, and the import of `data_directory` if given."""
    keys = library.list_races()
    seasons = [key.year for key in keys if not key.sprint]
    year = max(sorted(set(seasons), reverse=True), key=seasons.count, default=0)
    key = next((key for key in keys if key.year == year and not key.sprint), DEMO)
    race = str(key)
    with TemporaryDirectory() as directory:
        temporary_directory = Path(directory)
        output_path, laps_path = (
            str(temporary_directory / "out.parquet"),
            str(temporary_directory / "laps.csv"),
        )

        def measure_command(
            input_label: str, *command: str, home: Path = library.home, repeats: int = 1
        ) -> Timing:
            name = " ".join(word for word in command if word.startswith("--") or word == command[0])
            measurements = _measure_python(
                home, "-m", "lapcast_dashboard", *command, repeats=repeats
            )
            return Timing(f"lapcast {name}", input_label, *measurements)

        yield measure_command("", "--help", repeats=5)
        yield Timing(
            "import lapcast", "", *_measure_python(library.home, "-c", "import lapcast", repeats=5)
        )
        baseline_seconds = _measure_python(library.home, "-c", BASELINE_SCRIPT, repeats=3)[0]
        predict_timing = measure_command(
            "one race", "predict", race, "--out", output_path, repeats=3
        )
        yield predict_timing._replace(peer=BASELINE_SCRIPT, peer_seconds=baseline_seconds)
        yield measure_command(
            "one race", "predict", race, "--explain", "--out", output_path, repeats=3
        )
        yield measure_command("one moment", "predict", race, "--lap", "30", repeats=3)
        yield measure_command("one moment", "predict", race, "--lap", "30", "--explain", repeats=3)
        yield measure_command(
            "one race", "report", race, "--out", str(temporary_directory / "report.html")
        )
        yield measure_command("one race", "export", race, "--out", laps_path)
        yield measure_command("one race", "preview", race)
        yield measure_command("one moment", "simulate", race, "--lap", "20")
        yield measure_command("shipped", "ratings")
        for race_key, command in product(
            select_short_and_long_races(library), ("standings", "strategy", "battles", "pace")
        ):
            if command != "standings" or not list_missing_results(race_key, library.load_history()):
                yield measure_command(str(race_key), command, str(race_key), "--lap", "10")
        if year:
            input_label = "one race as CSV, empty library"
            yield measure_command(
                input_label,
                "predict",
                laps_path,
                "--out",
                output_path,
                home=temporary_directory / "none",
            )
            yield measure_command(
                "one race as CSV", "import", laps_path, home=temporary_directory / "one"
            )
            merge_home = _copy_single_race(key, library, temporary_directory / "merged")
            yield measure_command(
                "one race as CSV, merged into a stored race", "import", laps_path, home=merge_home
            )
            yield measure_command("a season", "predict", str(year), "--out", output_path)
            yield measure_command("a season", "preview", str(year), "--out", output_path)
            tenfold_home, race_count = (
                _copy_library_tenfold(library, temporary_directory / "tenfold"),
                f"{10 * len(keys):,}",
            )
            yield measure_command(
                f"one race of {race_count}",
                "predict",
                race,
                "--out",
                output_path,
                home=tenfold_home,
            )
            input_label = f"a season of {race_count} races"
            yield measure_command(
                input_label, "predict", str(year), "--out", output_path, home=tenfold_home
            )
        if year > 2020:
            yield measure_command(f"{len(keys)} races", "evaluate")
        if data_directory:
            tables_path = str(data_directory.resolve() / "tables")
            yield measure_command(
                "every table", "import", tables_path, home=temporary_directory / "all"
            )


def _copy_single_race(key: RaceKey, library: Library, home: Path) -> Path:
    """Create a library at `home` with only the race `key` and the history of `library`."""
    library_copy = Library(home)
    library_copy.get_race_path(key).parent.mkdir(parents=True)
    shutil.copy(library.get_race_path(key), library_copy.get_race_path(key))
    if library.history_path.exists():
        shutil.copy(library.history_path, library_copy.history_path)
    return home


def _copy_library_tenfold(library: Library, home: Path) -> Path:
    """Copy `library` to `home`, with nine more copies of each race in distant future seasons."""
    shutil.copytree(library.home, home, ignore=shutil.ignore_patterns("study", "recordings"))
    for copy_number in range(1, 10):
        for key in library.list_races():
            future_key = RaceKey(key.year + 100 * copy_number, key.round, key.sprint)
            shutil.copy(library.get_race_path(key), Library(home).get_race_path(future_key))
    return home
