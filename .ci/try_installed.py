"""Smoke test of an installed package's API and commands, in an empty directory and offline."""

import os
import re
import signal
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

LAPCAST_EXECUTABLE = Path(sys.executable).with_name("lapcast")
TABLES_DIRECTORY = Path(os.environ["LAPCAST_F1"], "tables")
API_SCRIPT = """
import time
start_time = time.perf_counter()
import lapcast
print(f"import lapcast took {time.perf_counter() - start_time:.3f} s")
import models, pipeline
assert models.IS_USER_MODULE and pipeline.IS_USER_MODULE
assert len(lapcast.forecast("demo", lap=30)) == len(lapcast.simulate("demo", lap=30)) == 20
assert lapcast.compare_strategies("demo", lap=30)["p_plan"].sum() > 10
assert lapcast.explain("demo", lap=30, driver="VAL").values.any()
assert lapcast.sample_results("demo", 30, 5).shape == (5, 20)
assert "pit_stop" in set(lapcast.list_events("demo")["kind"])
assert lapcast.plot_forecast("demo").data
assert "Timeline" in lapcast.build_report("demo", "KES").to_html()
rows = lapcast.dataset(2024)
print(lapcast.score(rows.assign(expected_points=rows["lapcast_points"].round())))
rows.assign(p_win=0.05).to_csv("mine.csv")
"""
tested_commands = set()


def run_command(*arguments, fails_with="", **environment):
    """Run `lapcast` and return its output. It must succeed, or else print `fails_with` and fail."""
    command = [LAPCAST_EXECUTABLE, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert "Traceback" not in process.stderr, process.stderr
    assert process.returncode == bool(fails_with) and fails_with in process.stderr, process.stderr
    incomplete_lines = [line for line in process.stderr.splitlines() if "incomplete" in line]
    assert all("pip install" in line for line in incomplete_lines), process.stderr
    tested_commands.add(arguments[0])
    return process.stdout


@contextmanager
def start_server(*arguments):
    """Run a server command, and yield the first URL that it prints."""
    with subprocess.Popen(
        [LAPCAST_EXECUTABLE, *arguments], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield next(match[0] for line in server.stdout if (match := re.search(r"http\S+", line)))
        finally:
            server.send_signal(signal.SIGTERM)
    tested_commands.add(arguments[0])


os.environ["LAPCAST_HOME"] = "library"
os.environ |= dict.fromkeys(("LAPCAST_ARCHIVE_URL", "LAPCAST_JOLPICA_URL"), "http://127.0.0.1:9")
installed_names = {path.name for path in Path(sysconfig.get_path("purelib")).iterdir()}
assert not installed_names & {"pipeline", "dashboard", "models", "assets"}
assert not any(name.startswith("xgboost_cpu") for name in installed_names)
for name in ("pipeline", "models"):
    Path(f"{name}.py").write_text("IS_USER_MODULE = True\n")

run_command("predict", "demo", "--lap", 10, "--explain")
run_command("preview", "demo")
run_command("simulate", "demo", "--lap", 10)
run_command("simulate", "demo", "--lap", 10, "--vsc", "--rain")
run_command("strategy", "demo", "--lap", 10)
run_command("report", "demo")
run_command("standings", "demo", "--lap", 10)
run_command("battles", "demo", "--lap", 10)
run_command("pace", "demo")
run_command("events", "demo", "--lap", 10)
run_command("ratings")
run_command("update", fails_with="lapcast: ")
run_command("benchmark")
run_command("fetch", "demo", fails_with="built in")
run_command("study", fails_with=".[study]")
with start_server("--no-browser", "--port", "0") as url:
    urlopen(url)
with (
    start_server("rehearse", "demo") as feed_url,
    start_server("live", "--url", feed_url, "--no-browser", "--port", "0") as url,
):
    urlopen(url)
    assert "sends timing" in run_command(
        "check", "--url", feed_url, fails_with="The open archive, Jolpica"
    )

for race in ("2023-1", "2024-1", "2024-2"):
    run_command("import", TABLES_DIRECTORY, "--race", race)
run_command("export", "2024-1", "--out", "race.zip")
run_command("import", "race.zip")
run_command("undo")
Path("script.py").write_text(API_SCRIPT)
subprocess.run([sys.executable, "script.py"], check=True)
run_command("evaluate")
run_command("evaluate", "--against", "mine.csv")
run_command("benchmark", "--only", "forecast")
run_command("train", LAPCAST_MODELS="trained")

commands = set(re.findall(r"^    (\w+) ", run_command("--help"), re.MULTILINE))
assert len(commands) > 10 and commands <= tested_commands, commands - tested_commands
print("The installed package works.")
