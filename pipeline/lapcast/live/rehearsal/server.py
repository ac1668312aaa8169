"""A localhost server that plays a race in F1's protocol, with optional fault injection."""

import math
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Self
from urllib.parse import urlsplit

import orjson
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from lapcast.common.errors import LapcastError
from lapcast.library.history import History
from lapcast.live.client import PING_INTERVAL_SECONDS
from lapcast.live.connection import SILENT_LOGGER
from lapcast.live.rehearsal.script import Script
from lapcast.race.race import Race, RaceKey
from lapcast.sources.feed.protocol import (
    PARSE_ERRORS,
    RECORD_SEPARATOR,
    SNAPSHOT_TOPIC,
    Message,
    encode_delta,
    encode_record,
    merge_delta,
)

MAX_PAUSE_SECONDS = 30.0  # longer intervals between messages are shortened to this


class Rehearsal:
    """A feed server that starts playback when the first client subscribes.

    The first four attributes below may be modified while it runs.

    Args:
        source: A race, or the path of a recording.
        speed: The playback rate, as a multiple of real time.
        port: The TCP port, or 0 for any free port.
        history: The calendar and results that identify a recording's race.
        key: Overrides the race that a recording identifies.

    Attributes:
        speed: The playback rate.
        pause_at_seconds: The value of `played_seconds` beyond which playback pauses.
        refusal_status: The HTTP status with which to reject new connections, or None.
        transform_record: Maps each record to the frames that are sent for it.
        played_seconds: The script time played so far.
        subscription_count: The number of subscriptions so far.
        finished: Set once the last message has been broadcast.
    """

    def __init__(
        self,
        source: Race | Path,
        speed: float = 1.0,
        port: int = 0,
        *,
        history: History | None = None,
        key: RaceKey | None = None,
    ) -> None:
        if isinstance(source, Race):
            self.script = Script.from_race(source)
        else:
            self.script = Script.from_recording(source, history or History(), key)
        self.speed = speed
        self.pause_at_seconds = math.inf
        self.refusal_status: int | None = None
        self.transform_record: Callable[[str], Iterable[str]] = lambda text: [text]
        self.played_seconds = 0.0
        self.subscription_count = 0
        self.finished = threading.Event()
        self._port = port
        self._state: dict[str, Any] = {}
        self._clients: dict[ServerConnection, tuple[set[str], SimpleQueue[str | None]]] = {}
        self._lock = threading.RLock()
        self._subscribed, self._stop_event = threading.Event(), threading.Event()

    def start(self) -> Self:
        """Listen on 127.0.0.1, set `url` and start the server and playback threads."""
        try:
            self._server = serve(
                self._serve_connection,
                "127.0.0.1",
                self._port,
                process_request=self._handle_http_request,
                origins=[None],
                compression=None,
                ping_interval=None,
                close_timeout=0.5,
                logger=SILENT_LOGGER,
            )
        except OSError as error:
            raise LapcastError(
                f"Cannot listen on port {self._port}: {error.strerror}. Choose another with --port."
            ) from None
        self.url = f"http://127.0.0.1:{self._server.socket.getsockname()[1]}/signalrcore"
        messages = self.script.messages
        first_index = next(
            (i for i, m in enumerate(messages) if m.time > self.script.playback_start), None
        )
        for message in messages[:first_index]:
            self._broadcast_message(message)
        remaining = messages[first_index:] if first_index else []
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        threading.Thread(target=self._play_messages, args=[remaining], daemon=True).start()
        return self

    def stop(self) -> None:
        """Stop playback and shut down the server."""
        self._stop_event.set()
        self._subscribed.set()
        self._server.shutdown()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.stop()

    def drop_connections(self) -> None:
        """Close every connection without a closing handshake, after sending its queued frames."""
        with self._lock:
            for _, send_queue in self._clients.values():
                send_queue.put(None)
            self._clients.clear()

    def suspend_connections(self) -> None:
        """Stop sending frames, including pings, while leaving every connection open."""
        with self._lock:
            self._clients.clear()

    def _play_messages(self, messages: list[Message]) -> None:
        self._subscribed.wait()
        due_time, script_time = time.monotonic(), self.script.playback_start
        for message in messages:
            if (pause := min(message.time - script_time, MAX_PAUSE_SECONDS)) > 0:
                while (
                    self.played_seconds + pause > self.pause_at_seconds
                    and not self._stop_event.wait(0.01)
                ):
                    due_time = time.monotonic()
                script_time, due_time = message.time, due_time + pause / self.speed
                self.played_seconds += pause
                self._stop_event.wait(max(due_time - time.monotonic(), 0))
            if self._stop_event.is_set():
                return
            self._broadcast_message(message)
        self.finished.set()

    def _broadcast_message(self, message: Message) -> None:
        topic, data, _ = message
        with self._lock, suppress(*PARSE_ERRORS):
            if topic == SNAPSHOT_TOPIC:  # the recorded connection dropped here
                self._state |= data
                return self.drop_connections()
            self._state[topic] = merge_delta(self._state.get(topic), data)
            if send_queues := [
                queue for topics, queue in self._clients.values() if topic in topics
            ]:
                for frame in self.transform_record(encode_delta(message)):
                    for send_queue in send_queues:
                        send_queue.put(frame)
        return None

    def _handle_http_request(
        self, connection: ServerConnection, request: Request
    ) -> Response | None:
        path = urlsplit(request.path).path
        if self.refusal_status or path not in ("/signalrcore", "/signalrcore/negotiate"):
            return connection.respond(self.refusal_status or 404, "")
        if path == "/signalrcore":
            return None
        negotiation = {
            "negotiateVersion": 1,
            "connectionId": secrets.token_hex(8),
            "connectionToken": secrets.token_hex(8),
            "availableTransports": [{"transport": "WebSockets", "transferFormats": ["Text"]}],
        }
        response = connection.respond(200, orjson.dumps(negotiation).decode())
        response.headers["Set-Cookie"] = "AWSALBCORS=rehearsal; Path=/"
        return response

    def _serve_connection(self, connection: ServerConnection) -> None:
        send_queue: SimpleQueue[str | None] = SimpleQueue()
        threading.Thread(
            target=self._send_frames, args=[connection, send_queue], daemon=True
        ).start()
        with suppress(ConnectionClosed, *PARSE_ERRORS):
            for frame in connection:
                for call in map(orjson.loads, filter(None, str(frame).split(RECORD_SEPARATOR))):
                    if "protocol" in call:
                        send_queue.put(encode_record({}))
                    elif call.get("target") == "Subscribe":
                        self._subscribe_client(connection, call, send_queue)
        with self._lock:
            self._clients.pop(connection, None)
        send_queue.put(None)

    def _subscribe_client(
        self, connection: ServerConnection, call: Any, send_queue: "SimpleQueue[str | None]"
    ) -> None:
        topics = set(call["arguments"][0])
        with self._lock:
            result = {topic: state for topic, state in self._state.items() if topic in topics}
            send_queue.put(
                encode_record({"type": 3, "invocationId": call["invocationId"], "result": result})
            )
            self._clients[connection] = topics, send_queue
            self.subscription_count += 1
        self._subscribed.set()

    def _send_frames(
        self, connection: ServerConnection, send_queue: "SimpleQueue[str | None]"
    ) -> None:
        with suppress(ConnectionClosed, OSError):
            while True:
                try:
                    if (frame := send_queue.get(timeout=PING_INTERVAL_SECONDS)) is None:
                        return connection.socket.shutdown(socket.SHUT_WR)
                    connection.send(frame)
                except Empty:
                    if connection in self._clients:
                        connection.send(encode_record({"type": 6}))
        return None
