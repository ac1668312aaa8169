"""Runs independent jobs through joblib, on this machine's cores or on a Dask cluster."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed, parallel_config

from lapcast.common.errors import LapcastError
from lapcast.common.progress import ProgressCallback

T = TypeVar("T")
RACES_PER_JOB = 16
MAX_JOB_COUNT = 2  # each holds every season's rows, so more could exceed 4 GB
THREAD_COUNT = 2  # within one fit; XGBoost and NumPy release the GIL


@contextmanager
def configure_workers(scheduler: str | None) -> Iterator[None]:
    """Run `map_parallel` on the Dask `scheduler` within the block, or else on local processes."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "A worker stopped")  # joblib renews one that has grown
        if scheduler:
            stack.enter_context(_connect_client(scheduler))
            stack.enter_context(parallel_config("dask", n_jobs=-1))
        else:
            job_count = min(cpu_count(), MAX_JOB_COUNT)
            stack.enter_context(parallel_config("loky", n_jobs=job_count, inner_max_num_threads=1))
        yield


def batch_races(races: Sequence[T]) -> list[list[T]]:
    """Split `races` into jobs, each large enough to repay loading the history and the priors."""
    starts = range(0, len(races), RACES_PER_JOB)
    return [list(races[start : start + RACES_PER_JOB]) for start in starts]


def map_parallel(
    job: Callable[..., T], calls: Sequence[tuple[Any, ...]], step: str, progress: ProgressCallback
) -> Iterator[T]:
    """Yield `job(*call)` for each of `calls`, in input order, and report progress as `step`."""
    progress(step, 0)
    results = Parallel(return_as="generator")(delayed(job)(*call) for call in calls)
    for done_count, result in enumerate(results, 1):
        progress(step, done_count / len(calls))
        yield result


def _connect_client(scheduler: str) -> Any:
    require_study_extra("--scheduler", "distributed")
    from distributed import Client

    try:
        return Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise LapcastError(f"No Dask scheduler answers at {scheduler}: {error}") from None


def require_study_extra(needed_by: str, *modules: str) -> None:
    """Raise `LapcastError` unless `modules`, from the `study` extra, are installed."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise LapcastError(
            f"{needed_by} needs the study extra ({', '.join(missing)}). "
            'In a checkout, run: pip install ".[study]"'
        )
