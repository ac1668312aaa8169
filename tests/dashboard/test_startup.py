"""The order in which the server starts, each in a process of its own."""

import re
import subprocess
import sys
from contextlib import contextmanager

import requests

# The library opens only after a line arrives on standard input. If that line has text, it fails.
SCRIPT = """
import sys
from lapcast.common.errors import LapcastError
from lapcast_dashboard.cli import main, serve

create_state = serve._create_state

def create_state_after_input(*arguments):
    print("pandas" in sys.modules, flush=True)
    if message := input():
        raise LapcastError(message)
    return create_state(*arguments)

serve._create_state = create_state_after_input
{setup}
sys.exit(main.main(["--no-browser", "--port", "0"]))
"""
HIDE_INTERNAL_MODULE = """
import streamlit
sys.modules["streamlit.components.v2.component_manager"] = None
"""


@contextmanager
def start_server(setup=""):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", SCRIPT.format(setup=setup)]
    with subprocess.Popen(command, text=True, **pipes) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0], server
        finally:
            server.kill()


def test_scripts_are_served_before_the_library_opens_and_routes_after():
    with start_server() as (url, server):
        assert server.stdout.readline() == "False\n"
        for path in ("", "_stcore/health", "art/theme.css", "plotly/plotly.min.js"):
            assert requests.get(url + path, timeout=60).ok
        print(file=server.stdin, flush=True)
        assert requests.get(f"{url}forecast.json?race=demo&lap=3", timeout=60).json()["lap"] == 3


def test_failure_to_open_the_library_stops_the_server():
    with start_server() as (_, server):
        _, error_output = server.communicate("No library.\n", timeout=60)
        assert (server.returncode, error_output) == (1, "lapcast: No library.\n")


def test_server_starts_without_the_streamlit_module_that_it_patches():
    with start_server(HIDE_INTERNAL_MODULE) as (url, _):
        assert requests.get(f"{url}_stcore/health", timeout=60).ok
