"""Derive the live state and its status sentence from a session or an outage."""

import math
import time
from datetime import UTC, datetime

from lapcast.library.history import History
from lapcast.live.client import Outage
from lapcast.live.view import ForecastReference, LiveState, View
from lapcast.sources.download_errors import SIGN_IN_HINT
from lapcast.sources.feed.identity import get_start_times, is_race_session, parse_scheduled_start
from lapcast.sources.feed.protocol import MAX_TIMESTAMP_SECONDS
from lapcast.sources.feed.session import CLOSED_STATUSES, FINISHED_STATUSES, Session

NO_ACCOUNT_HINT = "Without F1 TV, the race can be replayed from about 30 minutes after it ends."
# From the scheduled start; the longest race took under 5 h.
SESSION_WINDOW_SECONDS = 8 * 3600.0


def is_current_session(session: Session, has_recent_timing: bool) -> bool:
    """Return False for the previous session, which F1 serves between sessions.

    Once timing arrives, the feed's clock replaces the system clock, so that a replayed session is
    followed.
    """
    if math.isnan(session.current_time):
        return False
    start_time = parse_scheduled_start(session.info)
    if math.isnan(start_time):
        start_time = session.current_time
    now = session.current_time if has_recent_timing else time.time()
    return "Rehearsal" in session.info or now - start_time < SESSION_WINDOW_SECONDS


def build_session_view(session: Session, reference: ForecastReference | None) -> View | None:
    """Return the view of a current session, or None if it is a closed non-race session."""
    if not is_race_session(session.info):
        # `Finished` is also sent after each part of qualifying.
        if session.status in CLOSED_STATUSES:
            return None
        name = str(session.info.get("Name", "A session"))[:60]
        return View(LiveState.OTHER_SESSION, f"{name} is on. Forecasts begin with the race's grid.")
    name = reference.session.latest.race.name if reference else "race"
    if session.status in FINISHED_STATUSES:
        is_closed = session.status in CLOSED_STATUSES
        return View(LiveState.FINISHED, f"The {name} has finished.", reference, is_closed=is_closed)
    if not session.racing:
        starts_at = (
            _to_datetime(parse_scheduled_start(session.info))
            if "Rehearsal" not in session.info
            else None
        )
        return View(
            LiveState.WAITING, f"The {name} has not started yet.", reference, starts_at=starts_at
        )
    if session.status == "Aborted":
        return View(LiveState.LIVE, f"The {name} is suspended.", reference)
    return View(LiveState.LIVE, f"The {name} is under way.", reference)


def build_next_race_view(history: History) -> View:
    """Return the view shown between sessions, which names the next race."""
    now = time.time()
    upcoming = [
        (*start, event) for event, start in get_start_times(history, now).items() if start[0] > now
    ]
    if not upcoming:
        return View(
            LiveState.NEXT_RACE, "No session is on, and the next race's date is not known yet."
        )
    start, exact, event = min(upcoming)
    detail = f"No session is on. The next race is the {event.name}."
    return View(LiveState.NEXT_RACE, detail, None, event, _to_datetime(start) if exact else None)


def build_outage_view(outage: Outage, reference: ForecastReference | None) -> View:
    """Return the view shown during `outage`, which keeps the latest forecast."""
    if outage.refused:
        return View(
            LiveState.REFUSED, f"{describe_outage(outage)} Trying again every minute.", reference
        )
    return View(LiveState.RECONNECTING, f"{describe_outage(outage)} Trying again.", reference)


def describe_outage(outage: Outage) -> str:
    """Return the cause of `outage` as text, with sign-in hints for HTTP 401."""
    if not outage.refused:
        return f"{outage.cause}."
    hints = (
        [outage.sign_in_failure or SIGN_IN_HINT, NO_ACCOUNT_HINT]
        if outage.http_status == 401
        else []
    )
    return " ".join([f"The feed refused the connection: {outage.cause}.", *hints])


def _to_datetime(seconds: float) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if 0 < seconds < MAX_TIMESTAMP_SECONDS else None
