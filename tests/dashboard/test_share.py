"""`--share`, with the server bound to loopback and a fake host name."""

import io
import os
import re
import subprocess
import sys

import pytest
import requests
import segno
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from lapcast_dashboard.cli import share

pytestmark = pytest.mark.xdist_group("share")
SCRIPT = """
from unittest.mock import patch
from lapcast_dashboard.cli import main, share
# Unlike an assignment, `patch` fails on an unknown name, so the server cannot leave loopback.
loopback = {"ALL_INTERFACES": "127.0.0.1", "list_local_addresses": lambda: ["shared.test"]}
patch.multiple(share, **loopback).start()
main.main(["--share", "--port", "0", "--no-browser"])
"""
PATHS = (
    "/ /forecast.json?race=demo /report.html?race=demo /art/logo.svg /_stcore/health /favicon.png"
)


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    environment = {"LAPCAST_HOME": str(tmp_path_factory.mktemp("home")), "PYTHONUTF8": "1"}
    command = [sys.executable, "-c", SCRIPT]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, encoding="utf-8", env=os.environ | environment
    ) as server:
        output = "".join(server.stdout.readline() for _ in range(12))
        yield *re.search(r"(http://127\S+)/\?key=(\S+)", output).groups(), output
        server.kill()


def test_prints_the_secret_url_and_a_qr_code(shared_server):
    _, secret, output = shared_server
    assert len(secret) >= 20
    assert re.search(rf"http://shared.test:\d+/\?key={secret}", output)
    assert "▄" in output


def test_qr_code_is_printed_intact_in_cp1252(monkeypatch):
    url, expected = "http://shared.test:8501/?key=secret", io.StringIO()
    segno.make(url).terminal(expected, border=2)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", newline=""))
    share.print_share_urls([url])
    assert sys.stdout.buffer.getvalue().decode("cp1252").endswith(expected.getvalue())


@pytest.mark.parametrize("path", PATHS.split())
def test_every_route_requires_the_secret(shared_server, path):
    url, secret, _ = shared_server
    for invalid_query in ({}, {"key": secret[:-1]}, {"key": "é"}):
        assert requests.get(url + path, invalid_query).status_code == 403
    assert requests.get(url + path, {"key": secret}).status_code == 200


def test_cookie_of_an_earlier_start_is_told_to_scan_again(shared_server):
    url, *_ = shared_server
    response = requests.get(url, cookies={f"lapcast-{url.rpartition(':')[2]}": "earlier-secret"})
    assert response.status_code == 403
    assert "Scan the code again" in response.text


def test_cookie_authenticates_and_host_and_origin_checks_still_apply(shared_server):
    url, secret, _ = shared_server
    with requests.Session() as session:
        assert session.get(f"{url}/?key={secret}&race=demo").url == f"{url}/?race=demo"
        cookie = {"Cookie": "; ".join(f"{c.name}={c.value}" for c in session.cookies)}
    port = url.rpartition(":")[2]
    for header, status in (
        ({"Host": f"shared.test:{port}"}, 200),
        ({"Host": f"other.test:{port}"}, 403),
        ({"Origin": "http://other.test"}, 403),
    ):
        assert requests.get(url, headers=cookie | header).status_code == status
    for path in ("/pulse", "/_stcore/stream"):
        websocket_url = f"ws{url[4:]}{path}"
        with connect(websocket_url, additional_headers=cookie, proxy=None) as websocket:
            assert websocket.response.status_code == 101
        with pytest.raises(InvalidStatus, match="403"), connect(websocket_url, proxy=None):
            pass
