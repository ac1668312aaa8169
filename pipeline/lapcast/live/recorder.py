"""Append a session's messages to its recording, so that it can be resumed after a crash."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import orjson
from filelock import FileLock, Timeout

from lapcast.sources.feed.formats import FORMAT_VERSION, HEADER_KEY
from lapcast.sources.feed.protocol import MAX_LINE_BYTES, Message

MAX_BACKLOG_BYTES = 2**26  # buffered while writes fail, such as on a full disk


class Recorder:
    """A JSON Lines writer that reports I/O errors in `error_message` instead of raising them.

    A recording failure must not interrupt the live forecast.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.error_message = ""
        self._lock = FileLock(path.with_name(f".{path.name}.lock"), thread_local=False)
        # The newline terminates any partial line left by a crash.
        self._backlog = bytearray(b"\n" if path.exists() else b"")
        self._backlog += orjson.dumps({HEADER_KEY: FORMAT_VERSION}) + b"\n"

    def append_messages(self, messages: Iterable[Message]) -> None:
        """Write any backlog and then `messages`, buffering them if the write fails."""
        for message in messages:
            with suppress(orjson.JSONEncodeError):  # nesting exceeds orjson's depth limit
                line = orjson.dumps(tuple(message), option=orjson.OPT_APPEND_NEWLINE)
                if len(line) <= MAX_LINE_BYTES and len(self._backlog) < MAX_BACKLOG_BYTES:
                    self._backlog += line
        # Another process is recording this session.
        try:
            if not self._lock.is_locked:
                self._lock.acquire(blocking=False)
            with self.path.open("ab", buffering=0) as file:
                while self._backlog:
                    del self._backlog[: file.write(self._backlog)]
            self.error_message = ""
        except Timeout:
            self._backlog = bytearray(b"\n")
        except OSError as error:
            self.error_message = (
                f"Cannot record to {self.path.parent}: {error.strerror}. "
                "The messages are held in memory until that is put right."
            )

    def close(self) -> None:
        """Flush the backlog and release the file lock."""
        self.append_messages([])
        self._lock.release()
