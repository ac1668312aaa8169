"""The routes, access control and WebSocket, through an in-process server and the demo race."""

import io
import json
import socket
import threading

import pandas as pd
import pytest
import requests
import uvicorn
from starlette.applications import Starlette
from starlette.routing import WebSocketRoute
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from lapcast_dashboard.state.viewer import Viewer
from lapcast_dashboard.web import app
from lapcast_dashboard.web.access_control import AccessPolicy, add_access_control
from lapcast_dashboard.web.routes import build_routes
from lapcast_dashboard.web.websocket import serve_websocket

SECRET = "test-secret"


@pytest.fixture
def host(shared_state):
    """The `host:port` of a loopback server that requires `SECRET`."""
    routes = [*build_routes(shared_state), WebSocketRoute("/pulse", serve_websocket)]
    asgi_app = add_access_control(Starlette(routes=routes), AccessPolicy(secret=SECRET))
    server = uvicorn.Server(uvicorn.Config(asgi_app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join(10)


def fetch_path(host, path, **query):
    return requests.get(f"http://{host}{path}", {"key": SECRET, **query}, allow_redirects=False)


def test_routes_return_the_requested_lap(host):
    body = fetch_path(host, "/forecast.json", race="demo", lap=9).json()
    assert (body["state"], body["race"], body["lap"]) == ("Replay", "demo", 9)
    assert sum(car["p_win"] for car in body["forecast"]) == pytest.approx(1)
    table = pd.read_csv(io.StringIO(fetch_path(host, "/forecast.csv", race="demo", lap=9).text))
    assert (list(table), table["lap"].max()) == (list(body["forecast"][0]), 9)
    assert "2 laps so far" in fetch_path(host, "/report.html", race="demo", lap=2).text


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({}, "not following a race"),
        ({"race": "demo", "lap": "x"}, "Cannot use lap=x"),
        ({"race": "followed"}, "No race has been followed"),
    ],
)
def test_invalid_request_returns_400_with_the_cause(host, query, message):
    response = fetch_path(host, "/forecast.json", **query)
    assert response.status_code == 400
    assert message in response.json()["error"]


def test_wrong_secret_returns_403(host):
    assert fetch_path(host, "/forecast.json", key=SECRET[:-1]).status_code == 403
    with pytest.raises(InvalidStatus, match="403"), connect(f"ws://{host}/pulse", proxy=None):
        pass


def test_root_redirect_moves_the_secret_to_a_cookie(host):
    response = fetch_path(host, "/", race="demo")
    assert response.headers["location"] == "/?race=demo"
    assert requests.get(f"http://{host}/forecast.json?race=demo", cookies=response.cookies).ok


def test_websocket_answers_actions_and_closes_for_an_unknown_viewer(host, shared_state):
    query = {"race": "demo", "lap": "5"}
    viewer = Viewer(shared_state, query, app.ALLOWED_VALUES)
    app.VIEWERS[viewer.id] = viewer
    with connect(f"ws://{host}/pulse?key={SECRET}", proxy=None) as websocket:
        for number, action in enumerate([{"address": query}, {"do": "step", "value": 1}], 1):
            message = {"viewer": viewer.id, "actions": [action | {"number": number}]}
            websocket.send(json.dumps(message))
            payload = json.loads(websocket.recv(60))
        assert (payload["address"], payload["last_action"]) == ("/?race=demo&lap=6", 2)
        websocket.send(json.dumps({"viewer": "unknown", "actions": []}))
        with pytest.raises(ConnectionClosed):
            websocket.recv(60)
