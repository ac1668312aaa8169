"""Read a recording of live timing as a `Race`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from lapcast.common.errors import LapcastError
from lapcast.library.history import History
from lapcast.race.race import Race, RaceKey
from lapcast.sources.feed.formats import RecordingReader, find_recordings
from lapcast.sources.feed.identity import is_race_session
from lapcast.sources.feed.protocol import PUBLIC_TOPICS, TELEMETRY_TOPIC, Message
from lapcast.sources.feed.race_builder import RaceBuilder
from lapcast.sources.feed.session import Session, get_session_key
from lapcast.sources.files.distance import check_distance

TOPICS = (*PUBLIC_TOPICS, TELEMETRY_TOPIC)


def is_recording(path: Path) -> bool:
    """Return whether `path` is a recording, or a directory that contains one."""
    return bool(find_recordings(path))


def read_race(
    path: Path, history: History, key: RaceKey | None = None, laps: int | None = None
) -> Race:
    """Read the race in a recording.

    Args:
        path: A file, or a directory of one session's files.
        history: The calendar and results that identify the race and its entries.
        key: Overrides the race that the recording identifies.
        laps: Overrides the race distance in laps.

    Raises:
        LapcastError: If `path` is unreadable, is not a race or sprint, or has no timing.
    """
    reader = RecordingReader(path, TOPICS)
    session = read_session(reader)
    if not is_race_session(session.info):
        raise LapcastError(
            f"{path} records {session.info.get('Type')!r:.40}, not a race or sprint."
        )
    if not session.cars:
        raise LapcastError(f"{path} holds no timing of any car.")
    session.distance = laps or session.distance
    race = RaceBuilder(session, history, key).build_race()
    check_distance(race)
    if malformed_count := reader.malformed_count + session.skipped_count:
        noun = "message" if malformed_count == 1 else "messages"
        note = f"Skipped {malformed_count:,} broken {noun}."
        return replace(race, notes=(*race.notes, note))
    return race


def read_session(messages: Iterable[Message]) -> Session:
    """Return the session in `messages`; if there are several, the race with the most laps."""
    best = session = Session()
    for message in messages:
        if (key := get_session_key(message)) and key != session.key:
            if session.key:
                best, session = max(session, best, key=_rank_session), Session()
            session.key = key
        session.process_message(message)
    return max(session, best, key=_rank_session)


def _rank_session(session: Session) -> tuple[bool, int]:
    return is_race_session(session.info), session.received_lap_count
