"""Background threads for work that must not block rendering."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from lapcast.common.errors import LapcastError
from lapcast.common.progress import ProgressCallback

Result = TypeVar("Result")
CANCELLED_MESSAGE = "Cancelled. What had already come is kept."


class JobCancelledError(Exception):
    """Raised in a cancelled job. Not a `LapcastError`, which a batch may catch and skip."""


class Job(Generic[Result]):
    """A daemon thread that runs `target` with a progress callback, starting at once.

    Attributes:
        step: The description of the current step.
        fraction_done: The progress, from 0 to 1.
        error: The message to show if the job failed or was cancelled; otherwise empty.
        result: The return value of `target`; None until it returns.
    """

    def __init__(self, target: Callable[[ProgressCallback], Result]) -> None:
        self.step, self.fraction_done, self.error = "Starting", 0.0, ""
        self.result: Result | None = None
        self._cancelled = False
        self._thread = threading.Thread(target=self._run_target, args=[target], daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        """Whether the thread is alive."""
        return self._thread.is_alive()

    def wait(self, timeout_seconds: float) -> None:
        """Block until the job ends or `timeout_seconds` have passed."""
        self._thread.join(timeout_seconds)

    def cancel(self) -> None:
        """Request cancellation, which takes effect at the next progress report."""
        self._cancelled, self.step = True, "Cancelling"

    def _report_progress(self, step: str, fraction_done: float) -> None:
        if self._cancelled:
            raise JobCancelledError
        self.step, self.fraction_done = step, fraction_done

    def _run_target(self, target: Callable[[ProgressCallback], Result]) -> None:
        try:
            self.result = target(self._report_progress)
        except JobCancelledError:
            self.error = CANCELLED_MESSAGE
        except LapcastError as error:
            self.error = str(error)
        except Exception:
            if threading.main_thread().is_alive():  # otherwise the process is exiting
                logging.getLogger(__name__).exception("A background job failed.")
            self.error = "That failed. The terminal that runs Lapcast has the details."


def schedule_background_call(target: Callable[[], object], delay_seconds: float) -> None:
    """Call `target` in a daemon thread after `delay_seconds`, to fill a cache.

    Exceptions are suppressed, because they recur for the caller that needs the result.
    """

    def call_ignoring_errors() -> None:
        with suppress(Exception):
            target()

    timer = threading.Timer(delay_seconds, call_ignoring_errors)
    timer.daemon = True
    timer.start()
