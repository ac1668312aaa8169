"""A SignalR Core client for F1's live timing feed, with automatic reconnection."""

import logging
import re
import ssl
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from threading import Event
from typing import NamedTuple
from urllib.parse import urlsplit

import orjson
import requests
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection

from lapcast.common.errors import LapcastError
from lapcast.live.connection import HubError, open_socket
from lapcast.sources.fastf1 import account
from lapcast.sources.feed import protocol
from lapcast.sources.feed.protocol import (
    MAX_LINE_BYTES,
    PARSE_ERRORS,
    RECORD_SEPARATOR,
    SNAPSHOT_TOPIC,
    Message,
    encode_record,
)

F1_URL = "https://livetiming.formula1.com/signalrcore"
SESSION_TIMEOUT_SECONDS = 45.0  # a session has a heartbeat every 15 s
IDLE_TIMEOUT_SECONDS = 600.0  # between sessions the feed may send only pings
PING_INTERVAL_SECONDS = 15.0
POLL_INTERVAL_SECONDS = 0.25
MIN_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 15.0
REFUSED_BACKOFF_SECONDS = 60.0
MAX_BATCH_SIZE = 2_000
REFUSAL_REASONS = {
    401: "it asks for a sign-in",
    403: "it turns away cloud hosts and some VPNs, so try a home connection",
    404: "there is no feed at that address",
    429: "it has had too many requests from this address",
}
HTTP_TOO_MANY_REQUESTS = 429
CREDENTIAL_PATTERN = r"(Bearer |\b(?:id|access_token)=)[^\s&'\"]+"

logger = logging.getLogger(__name__)


class Outage(NamedTuple):
    """A connection failure. `cause` is displayed; `refused` means rejected by the server."""

    cause: str
    refused: bool = False
    http_status: int = 0  # 0 unless the refusal was an HTTP response
    sign_in_failure: str = ""


def normalize_feed_url(text: str | None) -> str:
    """Return the hub's HTTP(S) URL for `text`, or `F1_URL` if it is empty.

    Raises:
        LapcastError: If `text` is not a valid HTTP or WebSocket URL.
    """
    with suppress(ValueError):
        parts = urlsplit((text or F1_URL).strip())
        scheme = {"ws": "http", "wss": "https"}.get(parts.scheme, parts.scheme)
        if scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{scheme}://{parts.netloc}{parts.path.rstrip('/') or '/signalrcore'}"
    raise LapcastError(f"{text!r:.200} is not a valid feed URL. Expected a URL such as {F1_URL}.")


def acquire_token() -> tuple[str | None, str]:
    """Return an F1 TV token (None if unavailable) and the sign-in error ("" if there is none)."""
    if not account.has_credentials_or_token():
        return None, ""
    # The public topics may work without a token.
    try:
        from lapcast.sources.fastf1 import private  # FastF1 takes a second to import

        return private.acquire_token(), private.describe_sign_in_failure()
    except Exception as error:
        return None, f"Signing in failed ({type(error).__name__})."


class FeedClient:
    """An iterable of message batches and outages that reconnects with exponential backoff.

    Args:
        url: The hub's URL, or None for F1's. The token is sent only to F1's.
        stop_event: Ends the iteration when set.
    """

    def __init__(self, url: str | None, stop_event: Event) -> None:
        self.url, self._stop_event = normalize_feed_url(url), stop_event
        self.official = self.url == F1_URL
        self.in_session = False  # whether to expect messages, and not only pings
        self.signed_in = False  # on the latest connection

    def __iter__(self) -> Iterator[list[Message] | Outage]:
        """Yield each batch of messages or outage, or an empty list every poll interval."""
        backoff_seconds, rejected_token = MIN_BACKOFF_SECONDS, None
        host = urlsplit(self.url).hostname
        while not self._stop_event.is_set():
            token, failure = acquire_token() if self.official else (None, "")
            token = None if token == rejected_token else token
            self.signed_in = bool(token)
            try:
                with open_socket(self.url, token) as socket:
                    logger.info("Connected to %s (signed in: %s).", host, self.signed_in)
                    for messages in self._receive_messages(socket, telemetry=bool(token)):
                        backoff_seconds = (
                            MIN_BACKOFF_SECONDS
                            if any(m.topic != SNAPSHOT_TOPIC for m in messages)
                            else backoff_seconds
                        )
                        yield messages
                return
            except (OSError, WebSocketException, HubError, *PARSE_ERRORS) as error:
                outage = _classify_error(error)._replace(sign_in_failure=failure)
                logger.info(
                    "No connection to %s: %s\n%s", host, outage.cause, _format_error(error, token)
                )
            if token and outage.refused and outage.http_status != HTTP_TOO_MANY_REQUESTS:
                rejected_token = token  # the public topics may still be served
                continue
            if outage.refused:
                rejected_token = None  # the token did not cause the refusal
            yield outage
            retry_time = time.monotonic() + (
                REFUSED_BACKOFF_SECONDS if outage.refused else backoff_seconds
            )
            while (remaining_seconds := retry_time - time.monotonic()) > 0:
                if self._stop_event.wait(min(remaining_seconds, POLL_INTERVAL_SECONDS)):
                    return
                yield []
            backoff_seconds = min(2 * backoff_seconds, MAX_BACKOFF_SECONDS)

    def _receive_messages(
        self, socket: ClientConnection, telemetry: bool
    ) -> Iterator[list[Message]]:
        socket.send(encode_record({"protocol": "json", "version": 1}))
        topics = [*protocol.PUBLIC_TOPICS, *[protocol.TELEMETRY_TOPIC] * telemetry]
        subscription = {
            "type": 1,
            "invocationId": "0",
            "target": "Subscribe",
            "arguments": [topics],
        }
        decoder, subscribed = FrameDecoder(), False
        last_frame_time = last_message_time = last_ping_time = time.monotonic()
        while not self._stop_event.is_set():
            frames = _receive_frames(socket)
            messages = [message for frame in frames for message in decoder.decode_frame(frame)]
            now = time.monotonic()
            yield messages
            if decoder.error:
                raise decoder.error
            last_frame_time, last_message_time = (
                now if frames else last_frame_time,
                now if messages else last_message_time,
            )
            timeout = (
                SESSION_TIMEOUT_SECONDS
                if self.in_session or not decoder.has_snapshot
                else IDLE_TIMEOUT_SECONDS
            )
            if now - last_frame_time > SESSION_TIMEOUT_SECONDS or now - last_message_time > timeout:
                raise TimeoutError
            with suppress(ConnectionClosed):  # frames received before the close must still be read
                if frames and not subscribed:
                    subscribed = True
                    socket.send(encode_record(subscription))
                if now - last_ping_time > PING_INTERVAL_SECONDS:
                    last_ping_time = now
                    socket.send(encode_record({"type": 6}))


class FrameDecoder:
    """Decodes one connection's frames into messages, holding deltas until the snapshot arrives.

    A hub error or close record is stored in `error` rather than raised.
    """

    def __init__(self) -> None:
        self.has_snapshot = False
        self.error: Exception | None = None
        self._buffer = b""
        self._pending_messages: list[Message] = []

    def decode_frame(self, frame: bytes) -> list[Message]:
        """Return the messages that `frame` completes, skipping malformed or oversized records."""
        *records, self._buffer = (self._buffer + frame).split(RECORD_SEPARATOR.encode())
        if len(self._buffer) > MAX_LINE_BYTES:
            self._buffer = b""
        messages = []
        for text in records:
            with suppress(*PARSE_ERRORS):
                messages += self._decode_record(text) if len(text) <= MAX_LINE_BYTES else []
        return messages

    def _decode_record(self, text: bytes) -> list[Message]:
        content = orjson.loads(text)
        if content.get("type") == 7:
            self.error = ConnectionResetError()
        elif "error" in content:
            self.error = HubError(str(content["error"])[:200])
        messages = protocol.parse_record(content)
        if self.has_snapshot:
            return messages
        if content.get("type") == 3:
            self.has_snapshot = True
            return messages + self._pending_messages
        self._pending_messages += messages[: MAX_BATCH_SIZE - len(self._pending_messages)]
        return []


def _receive_frames(socket: ClientConnection) -> list[bytes]:
    """Wait one poll interval for a frame, then return it with any that are queued.

    `ConnectionClosed` is raised only if no frame was received.
    """
    frames: list[bytes] = []
    byte_count = 0
    try:
        while len(frames) < MAX_BATCH_SIZE and byte_count < 4 * MAX_LINE_BYTES:
            frames.append(socket.recv(0 if frames else POLL_INTERVAL_SECONDS, decode=False))
            byte_count += len(frames[-1])
    except TimeoutError:
        pass
    except ConnectionClosed:
        if not frames:
            raise
    return frames


def _classify_error(error: Exception) -> Outage:
    """Map `error` to an outage without using library messages, which can quote the request."""
    response = error.response if isinstance(error, requests.HTTPError | InvalidStatus) else None
    if isinstance(error, InvalidStatus) and error.response.status_code == 404:
        return Outage("The feed forgot the connection before it opened")
    if response is not None and (code := response.status_code) in REFUSAL_REASONS:
        return Outage(f"{REFUSAL_REASONS[code]} (HTTP {code})", refused=True, http_status=code)
    if response is not None:
        return Outage(f"The feed answered HTTP {response.status_code}")
    if isinstance(error, HubError):
        return Outage(f"it said {error.args[0]!r}", refused=True)
    if isinstance(error, ssl.SSLError | requests.exceptions.SSLError):
        return Outage(
            "The feed's certificate is not trusted. REQUESTS_CA_BUNDLE can name your network's"
        )
    if isinstance(error, ConnectionClosed | ConnectionResetError):
        return Outage("The connection closed")
    if isinstance(error, TimeoutError):
        return Outage("The feed went silent")
    if isinstance(error, PARSE_ERRORS):
        return Outage("The server's answer is not a timing feed's")
    return Outage("The feed cannot be reached")


def _format_error(error: Exception, token: str | None) -> str:
    """Return the traceback of `error` and its causes, with credentials redacted."""
    text = "".join(traceback.format_exception(error))
    text = text.replace(token, "[redacted]") if token else text
    return re.sub(CREDENTIAL_PATTERN, r"\1[redacted]", text)
