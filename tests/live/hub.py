"""A timing hub written from the protocol's description. It imports nothing from Lapcast."""

import json
import threading
from datetime import UTC, datetime

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

CODES = {"1": "AAA", "2": "BBB", "3": "CCC", "4": "DDD"}
START_TIMESTAMP_SECONDS = datetime(2025, 9, 7, 13, tzinfo=UTC).timestamp()


def format_timestamp(seconds):
    return datetime.fromtimestamp(START_TIMESTAMP_SECONDS + seconds, UTC).strftime(
        "%Y-%m-%dT%H:%M:%S.%fZ"
    )


GRID_SNAPSHOT = {
    "Heartbeat": {"Utc": format_timestamp(-60)},
    "SessionInfo": {
        "Meeting": {"Name": "Italian Grand Prix", "Location": "Monza"},
        "Key": 9,
        "Type": "Race",
        "Name": "Race",
        "StartDate": "2025-09-07T15:00:00",
        "GmtOffset": "02:00:00",
    },
    "SessionStatus": {"Status": "Inactive"},
    "LapCount": {"CurrentLap": 1, "TotalLaps": 20},
    "TrackStatus": {"Status": "1"},
    "DriverList": {number: {"Tla": code} for number, code in CODES.items()},
    "TimingData": {"Lines": {number: {"Position": number, "InPit": False} for number in CODES}},
    "TimingAppData": {
        "Lines": {number: {"GridPos": number, "Stints": [{"Compound": "WET"}]} for number in CODES}
    },
}


class Hub:
    """A scripted hub.

    Negotiations consume `replies` in order, and WebSocket upgrades consume `socket_replies`. Each
    is an HTTP status or a JSON response body.
    """

    def __init__(self, ssl=None):
        self.replies, self.socket_replies, self.tokens = [], [], []
        self.subscribed = threading.Event()
        self._server = serve(
            self._handle_socket, "127.0.0.1", 0, process_request=self._handle_request, ssl=ssl
        )
        port = self._server.socket.getsockname()[1]
        self.url = f"http{'s' * bool(ssl)}://127.0.0.1:{port}/signalrcore"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()

    def _handle_request(self, connection, request):
        if "negotiate" not in request.path:
            return (
                connection.respond(self.socket_replies.pop(0), "") if self.socket_replies else None
            )
        if request.method == "OPTIONS":
            return connection.respond(200, "")
        self.tokens.append(request.headers.get("Authorization"))
        reply = self.replies.pop(0) if self.replies else {"connectionToken": "abc"}
        return connection.respond(
            *((reply, "") if isinstance(reply, int) else (200, json.dumps(reply)))
        )

    def _handle_socket(self, socket):
        try:
            for frame in socket:
                if "protocol" in frame:
                    socket.send("{}\x1e")
                elif "Subscribe" in frame:
                    socket.send(
                        json.dumps({"type": 3, "invocationId": "0", "result": GRID_SNAPSHOT})
                        + "\x1e"
                    )
                    self._socket = socket
                    self.subscribed.set()
        except ConnectionClosed:
            pass

    def send_message(self, seconds, topic, **data):
        call = {"type": 1, "target": "feed", "arguments": [topic, data, format_timestamp(seconds)]}
        self._socket.send(json.dumps(call) + "\x1e")

    def send_positions(self, seconds, cars):
        self.send_message(
            seconds,
            "TimingData",
            Lines={number: {"Position": str(p)} for p, number in enumerate(cars, 1)},
        )

    def send_laps(self, lap_count):
        """Send the start and `lap_count` laps of 80 s, with the cars 0.8 s apart."""
        assert self.subscribed.wait(30)
        self.send_message(0, "SessionStatus", Status="Started")
        for lap in range(1, lap_count + 1):
            for index, number in enumerate(CODES):
                gap = f"+{0.8 * index:.3f}" if index else f"LAP {lap + 1}"
                line = {"NumberOfLaps": lap, "GapToLeader": gap, "Position": number}
                line["LastLapTime"] = {"Value": "1:20.000"}
                self.send_message(80 * lap + 0.8 * index, "TimingData", Lines={number: line})
