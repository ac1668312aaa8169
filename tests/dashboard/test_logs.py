import logging
import socket
import threading
from importlib.metadata import version

import pytest

import lapcast
from lapcast.live import client
from lapcast_dashboard.cli.logs import log_to_file
from lapcast_dashboard.cli.main import main


def test_version_matches_the_package_metadata(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"lapcast {version('lapcast')}\n"
    assert lapcast.__version__ == version("lapcast")


@pytest.mark.parametrize("command", ["--verbose predict 1900-1", "predict 1900-1 --verbose"])
def test_verbose_prints_the_traceback(capsys, command):
    assert main(command.replace("--verbose", "").split()) == 1
    assert "Traceback" not in capsys.readouterr().err
    assert main(command.split()) == 1
    assert "Traceback" in capsys.readouterr().err


def test_log_file_records_the_original_connection_error(tmp_path):
    path = tmp_path / "logs" / "live.log"
    with socket.socket() as unused, log_to_file(path):
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        next(iter(client.FeedClient(url, threading.Event())))
    assert "ConnectionRefusedError" in path.read_text("utf-8")


def test_log_file_redacts_credentials(tmp_path, monkeypatch):
    token, connection_id, redirect_token = (f"secret-{number}" for number in range(3))

    def fail_to_connect(url, token):
        raise OSError(f"{token} at /hub?id={connection_id}&x=1 with 'Bearer {redirect_token}'")

    monkeypatch.setattr(client, "F1_URL", "http://127.0.0.1:9/signalrcore")
    monkeypatch.setattr(client, "acquire_token", lambda: (token, ""))
    monkeypatch.setattr(client, "open_socket", fail_to_connect)
    with log_to_file(tmp_path / "live.log"):
        next(iter(client.FeedClient(None, threading.Event())))
    text = (tmp_path / "live.log").read_text("utf-8")
    assert "/hub?id=[redacted]&x=1" in text
    assert "secret-" not in text


def test_unwritable_log_file_is_ignored(tmp_path, capsys):
    (tmp_path / "logs").write_text("a file, where the directory should be")
    with log_to_file(tmp_path / "logs" / "live.log"):
        logging.getLogger("lapcast").info("Connected.")
    assert capsys.readouterr().err == ""
