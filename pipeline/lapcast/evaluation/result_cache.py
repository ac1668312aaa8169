"""A disk cache of job results, from which an interrupted study resumes."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from lapcast.common.paths import MODEL_DIRECTORY
from lapcast.common.progress import ProgressCallback
from lapcast.common.storage import read_bundle, write_bundle
from lapcast.library import Library
from lapcast.training.workers import map_parallel

PACKAGE_DIRECTORY = Path(__file__).parents[1]

Tables = dict[str, pd.DataFrame]
Job = tuple[Any, ...]  # a function that returns `Tables`, and its arguments


class ResultCache:
    """A cache keyed by a hash of the code, the reference data, the models and the library."""

    def __init__(self, library: Library, progress: ProgressCallback) -> None:
        digest = hashlib.sha256()
        source_paths = [*PACKAGE_DIRECTORY.rglob("*.py"), *PACKAGE_DIRECTORY.rglob("*.toml")]
        race_paths = map(library.get_race_path, library.list_races())
        for path in sorted(
            [*source_paths, *MODEL_DIRECTORY.glob("*.*"), *library.home.glob("*.zip"), *race_paths]
        ):
            digest.update(path.read_bytes())
        self.directory, self.progress = library.home / "study" / digest.hexdigest()[:16], progress

    def run_jobs(self, step: str, jobs: Mapping[str, Job]) -> dict[str, Tables]:
        """Return each job's tables by name, running the uncached jobs in parallel."""
        pending = [name for name in jobs if not self._get_path(step, name).exists()]
        results = map_parallel(_call_job, [jobs[name] for name in pending], step, self.progress)
        for name, tables in zip(pending, results, strict=True):
            write_bundle(self._get_path(step, name), {}, tables)
        return {name: self._read_tables(step, name) for name in jobs}

    def load_or_compute(self, step: str, compute: Callable[[], Tables]) -> Tables:
        """Return the cached tables of `step`, or call `compute` in this process and cache them."""
        if not self._get_path(step, "").exists():
            write_bundle(self._get_path(step, ""), {}, compute())
        return self._read_tables(step, "")

    def _read_tables(self, step: str, name: str) -> Tables:
        return read_bundle(self._get_path(step, name), "Delete it and run the study again.")[1]

    def _get_path(self, step: str, name: str) -> Path:
        return self.directory / f"{hashlib.sha256(f'{step}/{name}'.encode()).hexdigest()[:16]}.zip"


def _call_job(function: Callable[..., Tables], *arguments: Any) -> Tables:
    return function(*arguments)
