"""The input of a rehearsal: a race or recording as timestamped messages of one session."""

import math
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from lapcast.common.errors import LapcastError
from lapcast.library.history import History
from lapcast.live.rehearsal.message_encoder import encode_race
from lapcast.race.race import Race, RaceKey
from lapcast.sources.feed.formats import RecordingReader
from lapcast.sources.feed.identity import is_race_session
from lapcast.sources.feed.protocol import (
    DAY_SECONDS,
    MAX_TIMESTAMP_SECONDS,
    PARSE_ERRORS,
    SNAPSHOT_TOPIC,
    TRACK_STATUSES,
    Message,
    format_timestamp,
    list_items,
    parse_timestamp,
)
from lapcast.sources.feed.race_builder import RaceBuilder
from lapcast.sources.feed.recording import TOPICS, read_session
from lapcast.sources.feed.session import get_session_key

LEAD_IN_SECONDS = 15.0  # played before the start; earlier messages form the first snapshot
HEARTBEAT_INTERVAL_SECONDS = 15
# The origin assigned to a source that has only relative times.
SYNTHETIC_EPOCH_SECONDS = parse_timestamp("2000-01-01T12:00:00")
FLAG_NAMES = {str(code): name for name, code in TRACK_STATUSES.items()}


class Script(NamedTuple):
    """The messages that a rehearsal serves. Those up to `playback_start` form the snapshot."""

    name: str
    messages: list[Message]
    playback_start: float  # Unix time

    @classmethod
    def from_race(cls, race: Race) -> "Script":
        """Encode `race` as a script."""
        messages = _attach_session_info(
            _build_session_info(race), _add_timestamps(encode_race(race))
        )
        return cls(race.name, messages, SYNTHETIC_EPOCH_SECONDS + race.start - LEAD_IN_SECONDS)

    @classmethod
    def from_recording(cls, path: Path, history: History, key: RaceKey | None = None) -> "Script":
        """Read the recording at `path` as a script. `key` overrides the race that it identifies."""
        messages = list(RecordingReader(path, TOPICS))
        session = read_session(messages)
        if not session.cars:
            raise LapcastError(f"{path} holds no timing of any car.")
        messages, playback_start = (
            list(_filter_session(messages, session.key)),
            session.start_time - LEAD_IN_SECONDS,
        )
        info = session.info | {"Key": _generate_session_key(), "Rehearsal": None}
        name = session.info.get("Name")
        if is_race_session(session.info):
            builder = RaceBuilder(session, history, key)
            race = builder.build_race()
            info, name = _build_session_info(race), race.name
            # The recording has timing but no session status.
            if math.isnan(playback_start) and session.racing:
                playback_start = (
                    max(race.start + builder.origin, session.first_time) - LEAD_IN_SECONDS
                )
                start = Message(
                    "SessionStatus", {"Status": "Started"}, playback_start + LEAD_IN_SECONDS
                )
                messages.insert(sum(m.time < start.time for m in messages), start)
        # This is the first message's time if the start is NaN.
        playback_start = max(session.first_time, playback_start)
        if session.first_time < DAY_SECONDS:
            messages, playback_start = (
                _add_timestamps(messages),
                SYNTHETIC_EPOCH_SECONDS + playback_start,
            )
        return cls(str(name), _attach_session_info(info, messages), playback_start)


def _generate_session_key() -> int:
    """Return a random session key, so that no client resumes an earlier rehearsal."""
    return 10**9 + secrets.randbelow(10**9)


def _build_session_info(race: Race) -> dict[str, Any]:
    return {
        "Meeting": {"Name": race.name},
        "Key": _generate_session_key(),
        "Type": "Race",
        "Name": "Sprint" if race.key.sprint else "Race",
        "Rehearsal": [list(race.key), race.name, race.circuit_id],
    }


def _filter_session(messages: list[Message], key: str | None) -> Iterator[Message]:
    current = next(filter(None, map(get_session_key, messages)), None)
    for message in messages:
        current = get_session_key(message) or current
        if current == key and 0 <= message.time < MAX_TIMESTAMP_SECONDS:
            yield message


def _attach_session_info(info: dict[str, Any], messages: list[Message]) -> list[Message]:
    """Return `messages` with `info` as their `SessionInfo`, after a heartbeat for the snapshot."""
    first_time = messages[0].time
    header = [
        Message("Heartbeat", {"Utc": format_timestamp(first_time)}, first_time),
        Message("SessionInfo", info, first_time),
    ]
    return header + [
        m._replace(data=m.data | {"SessionInfo": info}) if m.topic == SNAPSHOT_TOPIC else m
        for m in messages
        if m.topic != "SessionInfo"
    ]


def _add_timestamps(messages: list[Message]) -> list[Message]:
    """Convert relative times to Unix times, and generate `Heartbeat` and `SessionData` messages."""
    timestamped, counts = [], {"Series": 0, "StatusSeries": 0}
    heartbeat_time = int(messages[0].time)
    for topic, data, relative_time in messages:
        while heartbeat_time <= min(relative_time, DAY_SECONDS):
            timestamped.append(
                Message(
                    "Heartbeat",
                    {"Utc": format_timestamp(SYNTHETIC_EPOCH_SECONDS + heartbeat_time)},
                    SYNTHETIC_EPOCH_SECONDS + heartbeat_time,
                )
            )
            heartbeat_time += HEARTBEAT_INTERVAL_SECONDS
        time = SYNTHETIC_EPOCH_SECONDS + relative_time
        if topic in ("Heartbeat", "SessionData"):
            continue
        if topic == "RaceControlMessages":
            with suppress(*PARSE_ERRORS):
                items = list_items(data["Messages"])
                data = {
                    "Messages": {
                        index: item | {"Utc": format_timestamp(time)} for index, item in items
                    }
                }
        timestamped.append(Message(topic, data, time))
        if isinstance(data, dict) and (history_entry := _get_history_entry(topic, data)):
            series, change = history_entry
            entry = {str(counts[series]): change | {"Utc": format_timestamp(time)}}
            timestamped.append(Message("SessionData", {series: entry}, time))
            counts[series] += 1
    return timestamped


def _get_history_entry(topic: str, data: Any) -> tuple[str, dict[str, Any]] | None:
    """Return the `SessionData` series name and entry that a message adds, if any."""
    if topic == "LapCount" and "CurrentLap" in data:
        return "Series", {"Lap": data["CurrentLap"]}
    if topic == "TrackStatus" and str(data.get("Status")) in FLAG_NAMES:
        return "StatusSeries", {"TrackStatus": FLAG_NAMES[str(data["Status"])]}
    if topic == "SessionStatus" and "Status" in data:
        return "StatusSeries", {"SessionStatus": data["Status"]}
    return None
