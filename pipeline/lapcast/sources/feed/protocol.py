"""Message types, encoders and parsers for F1's live timing protocol."""

import base64
import math
import zlib
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson

from lapcast.race.control.flags import Flag

SNAPSHOT_TOPIC = "Snapshot"  # Lapcast's topic for the subscription reply: {topic: full state}
RECORD_SEPARATOR = "\x1e"  # terminates each SignalR record
TELEMETRY_TOPIC = "CarData.z"  # needs an F1 TV token
PUBLIC_TOPICS = (
    "SessionInfo",
    "Heartbeat",
    "DriverList",
    "LapCount",
    "SessionStatus",
    "SessionData",
    "TrackStatus",
    "WeatherData",
    "RaceControlMessages",
    "TimingAppData",
    "TimingData",
)
TRACK_STATUSES = {
    "AllClear": Flag.GREEN,
    "Yellow": Flag.YELLOW,
    "SCDeployed": Flag.SAFETY_CAR,
    "Red": Flag.RED,
    "VSCDeployed": Flag.VSC,
    "VSCEnding": Flag.VSC_ENDING,
}
WEATHER_COLUMNS = {
    "AirTemp": "air_temp",
    "TrackTemp": "track_temp",
    "Humidity": "humidity",
    "WindSpeed": "wind_speed",
    "Rainfall": "rain",
}
SECTOR_COLUMNS = {"0": "sector_1", "1": "sector_2", "2": "sector_3"}
SPEED_COLUMNS = {"I1": "speed_i1", "I2": "speed_i2", "FL": "speed_fl", "ST": "speed_st"}

TIME_KEYS = ("timestamp", "time", "ts", "utc")  # of a message that is saved as an object

MAX_LINE_BYTES = 2**20  # per line, record or decompressed payload; a snapshot has 250 kB
DAY_SECONDS = 86_400.0
MAX_TIMESTAMP_SECONDS = 1e11  # a later time is invalid
# The exceptions raised by a value of the wrong type or shape. Such a message is skipped.
PARSE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


class Message(NamedTuple):
    """One timing message: a topic, its payload and its time."""

    topic: str
    data: Any
    time: float  # Unix time, or seconds from the start of an archived stream; NaN if unknown


def parse_message(topic: str, data: Any, timestamp: str | float) -> Message:
    """Validate the payload type and return a message. `timestamp` is ISO 8601 or seconds."""
    if not isinstance(topic, str) or not isinstance(data, str if ".z" in topic else dict):
        raise TypeError(f"invalid message: topic={topic!r:.40}, data type {type(data).__name__}")
    return Message(
        topic, data, parse_timestamp(timestamp) if isinstance(timestamp, str) else float(timestamp)
    )


def build_snapshot(topics: dict[str, Any]) -> Message:
    """Return a snapshot message. It has no time of its own, so it takes the latest in `topics`."""
    history = topics.get("SessionData", {})
    history_entries = [
        item for name in ("Series", "StatusSeries") for _, item in list_items(history.get(name, []))
    ]
    times = [
        parse_timestamp(item["Utc"])
        for item in (topics.get("Heartbeat", {}), *history_entries)
        if "Utc" in item
    ]
    return Message(SNAPSHOT_TOPIC, topics, max(times, default=math.nan))


def parse_record(record: dict[str, Any]) -> list[Message]:
    """Return the messages in a record of SignalR Core or of the legacy SignalR protocol."""
    if record.get("target") == "feed":
        return [parse_message(*record["arguments"])]
    if record.get("M") == "feed":  # one call, saved without the frame around it
        return [parse_message(*record["A"])]
    if "topic" in record:  # one message, saved as an object
        return [_parse_object(record)]
    if topics := record.get("result") or record.get("R") or ("SessionInfo" in record and record):
        return [build_snapshot(topics)]
    return [parse_message(*call["A"]) for call in record.get("M", ())]


def _parse_object(record: dict[str, Any]) -> Message:
    """Parse `{"topic": ..., "data": ..., "timestamp": ...}`, where data is an object or JSON."""
    topic, data = record["topic"], record["data"]
    if isinstance(data, str) and ".z" not in topic:
        data = orjson.loads(data)
    return parse_message(
        topic, data, next((record[key] for key in TIME_KEYS if key in record), math.nan)
    )


def encode_record(content: dict[str, Any]) -> str:
    """Serialize `content` as a SignalR record, including the separator."""
    return orjson.dumps(content).decode() + RECORD_SEPARATOR


def encode_delta(message: Message) -> str:
    """Serialize `message` as a SignalR `feed` invocation."""
    topic, data, time = message
    return encode_record(
        {"type": 1, "target": "feed", "arguments": [topic, data, format_timestamp(time)]}
    )


def parse_timestamp(text: str) -> float:
    """Return ISO 8601 `text` as a Unix time. The default time zone is UTC."""
    parsed = datetime.fromisoformat(text)
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()


def format_timestamp(time: float) -> str:
    """Return a Unix time in ISO 8601, in UTC and rounded to the millisecond."""
    return datetime.fromtimestamp(time + 0.0005, UTC).isoformat("T", "milliseconds")[:-6] + "Z"


def parse_number(value: Any) -> float:
    """Parse `1:23.456`, `+1.2`, `318` or `01:02:03`; return NaN for anything else, such as `1L`."""
    text = str(value)
    try:
        number = _parse_duration(text) if ":" in text else float(text)
    except ValueError:
        return math.nan
    return number if -DAY_SECONDS < number < DAY_SECONDS else math.nan


def _parse_duration(text: str) -> float:
    """Return the seconds in `MM:SS.mmm` or `HH:MM:SS.mmm`, rounded to the millisecond."""
    seconds = 0.0
    for part in text.split(":"):
        seconds = 60 * seconds + float(part)
    return round(seconds, 3)


def list_items(values: Any) -> Iterable[tuple[str, Any]]:
    """Return the (key, value) pairs of a full list, or of a patch keyed by index.

    Metadata keys, which start with an underscore, are omitted.
    """
    if isinstance(values, list):
        return [(str(index), value) for index, value in enumerate(values)]
    for key in values:
        if key[0] == "_":
            return [item for item in values.items() if item[0][0] != "_"]
    return values.items()  # type: ignore[no-any-return]


def decompress_payload(payload: str) -> Any:
    """Return the JSON content of a `.z` topic's base64-encoded DEFLATE payload."""
    try:
        text = zlib.decompressobj(-zlib.MAX_WBITS).decompress(
            base64.b64decode(payload), MAX_LINE_BYTES
        )
    except zlib.error as error:
        raise ValueError(error) from None
    return orjson.loads(text)


def merge_delta(state: Any, delta: Any) -> Any:
    """Return `state` with `delta` applied recursively. Neither argument is modified."""
    if not isinstance(delta, dict):
        return delta
    is_list = isinstance(state, list)
    result = dict(list_items(state)) if is_list or isinstance(state, dict) else {}
    for key in delta.get("_deleted", ()):
        result.pop(str(key), None)
    for key, value in list_items(delta):
        result[key] = merge_delta(result.get(key), value)
    return list(result.values()) if is_list else result
