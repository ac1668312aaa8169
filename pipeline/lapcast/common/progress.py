"""Progress callbacks for long-running operations."""

from collections.abc import Callable

ProgressCallback = Callable[[str, float], None]  # step description, fraction completed


def ignore_progress(step: str, fraction: float) -> None:
    """Discard a progress report; this is the no-op `ProgressCallback`."""


def scale_progress(progress: ProgressCallback, start: float, end: float) -> ProgressCallback:
    """Return a callback that maps a subtask's fraction from [0, 1] to [`start`, `end`]."""
    return lambda step, fraction: progress(step, start + (end - start) * fraction)
