"""Read timing messages from recordings in any supported format, skipping malformed lines."""

import ast
import bz2
import codecs
import gzip
import heapq
import lzma
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice, repeat
from operator import attrgetter
from pathlib import Path
from typing import Any

import orjson

from lapcast.common.errors import LapcastError
from lapcast.sources.feed import protocol
from lapcast.sources.feed.protocol import MAX_LINE_BYTES, PARSE_ERRORS, Message

FORMAT_VERSION = 1
HEADER_KEY = "lapcast_recording"
MAX_BYTES = 2**28  # decompressed; a Grand Prix with every topic has about 50 MB
MAX_LINES = 2_000_000
MAX_MALFORMED_LINES = 10_000
MAX_FILES = 200
# Python's parser allocates hundreds of bytes per input byte, except inside a string.
MAX_LITERAL_BYTES = 2**16
SNAPSHOT_LINE_PATTERN = re.compile(rb"\['[\w.]+', '(?:[^'\\]++|\\.)*+', ''\]")
OPENERS: dict[str, Callable[..., Any]] = {".xz": lzma.open, ".gz": gzip.open, ".bz2": bz2.open}
LINE_PADDING = codecs.BOM_UTF8 + b" \t\r\n"
READ_ERRORS = (OSError, lzma.LZMAError, zlib.error, MemoryError)
SIGNATURE_PATTERN = re.compile(
    rb"""\[['"][A-Z][\w.]+['"],\s*['"{]|\d\d:\d\d:\d\d\.\d+[{"]"""
    rb"""|\{*\s*"(?:lapcast_recording|C|H|R|Heartbeat|SessionInfo)":|\{"type":\s*[136]\b"""
    rb"""|\{(?=.*"topic":\s*"[A-Z][\w.]+")(?=.*"data":)"""
)


class RecordingReader:
    """An iterable of the messages in a file or directory.

    The size limits apply to all files together. Iteration raises `LapcastError` if `path` is not a
    recording, is unreadable or exceeds a limit.

    Attributes:
        topics: The topics to yield. Snapshots are always yielded.
        malformed_count: The number of lines skipped so far.
    """

    def __init__(self, path: Path, topics: Collection[str]) -> None:
        self.path, self.topics = path, topics
        self.malformed_count = self._byte_count = self._line_count = 0

    def __iter__(self) -> Iterator[Message]:
        files = find_recordings(self.path)
        if not files:
            raise LapcastError(f"{self.path} is not a recording of live timing.")
        streams = {_get_stream_topic(file): file for file in files if _get_stream_topic(file)}
        if not streams:
            return chain.from_iterable(map(self._read_log, files))
        if "TimingDataF1" in streams:  # the same laps, with fewer gaps
            streams.setdefault("TimingData", streams["TimingDataF1"])
        readers = [
            self._read_stream(streams[topic], topic) for topic in self.topics if topic in streams
        ]
        return iter(heapq.merge(*readers, key=attrgetter("time")))

    def _read_stream(self, path: Path, topic: str) -> Iterator[Message]:
        """Read one topic's file from F1's archive, in which each line is a time and then JSON."""
        for line in self._read_lines(path):
            try:
                data, time = _parse_timed_line(line)
                yield tuple.__new__(Message, (topic, data, time))  # twice as fast as `Message()`
            except ValueError:
                self._count_malformed_line()

    def _read_log(self, path: Path) -> Iterator[Message]:
        """Read a file with one message or SignalR frame per line, or one multi-line snapshot."""
        lines, separator = self._read_lines(path), protocol.RECORD_SEPARATOR.encode()
        # FastF1 writes a snapshot as one line per topic, with no time.
        snapshot_topics: dict[str, Any] = {}
        for line in lines:
            if line in (b"{", b"{{"):
                text = b"".join(islice(lines, MAX_LINE_BYTES // 16))
                line = b"{" + (text[:-1] if line == b"{{" else text)
            for text in line.split(separator):
                try:
                    record = _decode_record(text) if text else {}
                    if isinstance(record, dict):
                        self._check_version(record)
                        messages = protocol.parse_record(record)
                    elif record[2] == "":
                        snapshot_topics[record[0]] = (
                            orjson.loads(record[1]) if "." not in record[0] else ""
                        )
                        continue
                    else:
                        messages = [protocol.parse_message(*record)]
                except (*PARSE_ERRORS, SyntaxError, MemoryError):
                    self._count_malformed_line()
                    continue
                if snapshot_topics:
                    yield from _emit_snapshot(snapshot_topics)
                    snapshot_topics = {}
                for message in messages:
                    if message.topic in self.topics or message.topic == protocol.SNAPSHOT_TOPIC:
                        yield message
        yield from _emit_snapshot(snapshot_topics)

    def _read_lines(self, path: Path) -> Iterator[bytes]:
        """Return the file's non-empty lines, stripped of `LINE_PADDING`."""
        lines = chain.from_iterable(self._read_line_batches(path))
        return filter(None, map(bytes.strip, lines, repeat(LINE_PADDING)))

    def _read_line_batches(self, path: Path) -> Iterator[list[bytes]]:
        try:
            # A truncated compressed file is read up to the truncation.
            with _open_file(path) as file, suppress(EOFError):
                remainder = b""
                while block := file.read1(2**16):
                    lines = (remainder + block).splitlines()
                    line_length = len(lines[0])
                    remainder = b"" if block.endswith((b"\n", b"\r")) else lines.pop()
                    self._check_limits(len(block), len(lines), line_length)
                    yield lines
                yield [remainder]
        except READ_ERRORS as error:
            raise LapcastError(f"Cannot read {path}: {error}.") from None

    def _check_limits(self, byte_count: int, line_count: int, line_length: int) -> None:
        self._byte_count, self._line_count = (
            self._byte_count + byte_count,
            self._line_count + line_count,
        )
        if line_length > MAX_LINE_BYTES:
            raise LapcastError(f"{self.path} has a line of over 1 MB, the limit for a message.")
        if self._byte_count > MAX_BYTES or self._line_count > MAX_LINES:
            raise LapcastError(
                f"{self.path} holds over {MAX_BYTES >> 20} MB or {MAX_LINES:,} lines. "
                "Give one session at a time."
            )

    def _count_malformed_line(self) -> None:
        self.malformed_count += 1
        if self.malformed_count > MAX_MALFORMED_LINES:
            raise LapcastError(
                f"{self.path} has over {MAX_MALFORMED_LINES:,} lines that are not timing."
            )

    def _check_version(self, record: dict[str, Any]) -> None:
        if record.get(HEADER_KEY, FORMAT_VERSION) > FORMAT_VERSION:
            raise LapcastError(f"{self.path} comes from a newer Lapcast. Upgrade to open it.")


def find_recordings(path: Path) -> list[Path]:
    """Return `path`, or the files in it, whose name or first lines identify a recording."""
    try:
        files = sorted(islice(path.iterdir(), MAX_FILES + 1)) if path.is_dir() else [path]
    except OSError:
        return []
    recordings = [
        file
        for file in files
        if file.is_file() and (_get_stream_topic(file) or _has_recording_signature(file))
    ]
    if recordings and len(files) > MAX_FILES:
        raise LapcastError(f"{path} holds over {MAX_FILES} files. Give one session at a time.")
    return recordings


def _has_recording_signature(path: Path) -> bool:
    with suppress(*READ_ERRORS, EOFError), _open_file(path) as file:
        head = file.read(2**14).removeprefix(codecs.BOM_UTF8)
        return any(SIGNATURE_PATTERN.match(line.strip()) for line in head.splitlines()[:20])
    return False


def _open_file(path: Path) -> Any:
    return OPENERS.get(path.suffix.lower(), open)(path, "rb")


def _get_stream_topic(path: Path) -> str:
    """Return the topic in an archived stream's file name, ignoring case; "" for other files."""
    name, suffix, _ = path.name.lower().partition(".jsonstream")
    topics = {
        topic.lower(): topic
        for topic in (*protocol.PUBLIC_TOPICS, protocol.TELEMETRY_TOPIC, "TimingDataF1")
    }
    return topics.get(name, name) if suffix else ""


def _parse_timed_line(line: bytes) -> tuple[Any, float]:
    """Return the JSON content of an archive line and its time prefix in seconds."""
    return orjson.loads(line[12:]), _parse_hours_and_minutes(line[:5]) + float(line[6:12])


@lru_cache(maxsize=16)
def _parse_hours_and_minutes(text: bytes) -> int:
    """Return `HH:MM` in seconds. Hundreds of consecutive lines have the same `text`."""
    return int(text[:2]) * 3600 + int(text[3:]) * 60


def _decode_record(text: bytes) -> Any:
    """Decode JSON or a FastF1 Python literal, converting the literal to JSON where possible."""
    if text[:1].isdigit():  # the archive's streams, merged into one file
        content, time = _parse_timed_line(text)
        return [content["stream"], content["payload"], time]
    if not text.startswith(b"['"):
        return orjson.loads(text)
    if b'"' not in text:
        as_json = text.replace(b"': True", b"':true").replace(b"': False", b"':false")
        try:
            return orjson.loads(as_json.replace(b"'", b'"'))
        except ValueError:
            pass  # it uses other Python syntax, such as None
    if len(text) > MAX_LITERAL_BYTES and not SNAPSHOT_LINE_PATTERN.fullmatch(text):
        raise ValueError(f"Python literal of {len(text)} bytes exceeds {MAX_LITERAL_BYTES}")
    return ast.literal_eval(text.decode(errors="replace"))


def _emit_snapshot(topics: dict[str, Any]) -> Iterator[Message]:
    if topics:
        with suppress(*PARSE_ERRORS):
            yield protocol.build_snapshot(topics)
