"""Log handlers for the terminal, and for a live session's log file.

Only Lapcast's own loggers are attached, because a library's debug log can hold a token.
"""

import io
import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from logging.handlers import RotatingFileHandler
from pathlib import Path

LOGGER_NAMES = ("lapcast", "lapcast_dashboard")
RECORD_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
MAX_FILE_BYTES = 2_000_000


class _LazyFileHandler(RotatingFileHandler):
    """Creates its directory with the first record. A failure to write is ignored."""

    def _open(self) -> io.TextIOWrapper:
        Path(self.baseFilename).parent.mkdir(parents=True, exist_ok=True)
        return super()._open()

    def handleError(self, record: logging.LogRecord) -> None:
        """Ignore the failure, because the page already reports a full disk."""


def log_to_terminal(verbose: bool) -> AbstractContextManager[None]:
    """Write warnings to standard error, and with `verbose` every record."""
    return _attach_handler(logging.StreamHandler(), logging.DEBUG if verbose else logging.WARNING)


def log_to_file(path: Path) -> AbstractContextManager[None]:
    """Append to `path`, keeping one earlier file of `MAX_FILE_BYTES`."""
    handler = _LazyFileHandler(path, "a", MAX_FILE_BYTES, 1, "utf-8", delay=True)
    return _attach_handler(handler, logging.INFO)


@contextmanager
def _attach_handler(handler: logging.Handler, level: int) -> Iterator[None]:
    handler.setLevel(level)
    handler.setFormatter(logging.Formatter(RECORD_FORMAT))
    previous_levels = {logger: logger.level for logger in map(logging.getLogger, LOGGER_NAMES)}
    for logger in previous_levels:
        logger.setLevel(min(level, logger.getEffectiveLevel()))
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger, previous_level in previous_levels.items():
            logger.removeHandler(handler)
            logger.setLevel(previous_level)
        handler.close()
