"""`lapcast benchmark` on synthetic races. No test depends on how long an action takes."""

from dataclasses import replace
from functools import partial

import pandas as pd
import pytest

from lapcast.common.errors import LapcastError
from lapcast.common.progress import ignore_progress
from lapcast.library import Library
from lapcast.race.race import RaceKey
from lapcast.simulation.demo import build_demo_race
from lapcast_dashboard.benchmarks import commands, ratings, weekend
from lapcast_dashboard.benchmarks.timing import Timing, measure_seconds, run_benchmarks
from lapcast_dashboard.cli.arguments import build_parser
from lapcast_dashboard.cli.main import main


@pytest.mark.parametrize(
    ("area", "expected_action"),
    [
        ("forecast", "turning points"),
        ("tactics", "lapcast.battles"),
        ("models", "lapcast.build_features, every lap"),
        ("ratings", "ratings before a race"),
        ("weekend", "preview before qualifying"),
    ],
)
def test_an_area_completes_with_an_empty_library(
    area, expected_action, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(weekend, "measure_seconds", partial(measure_seconds, repeats=1))
    output_path = tmp_path / "timings.csv"
    assert main(["benchmark", "--only", area, "--out", str(output_path)]) == 0
    assert "incomplete" not in capsys.readouterr().err
    table = pd.read_csv(output_path)
    assert expected_action in set(table["action"])
    assert (table["seconds"] > 0).all()


def test_a_failed_area_keeps_its_earlier_timings_and_the_next_area_runs(monkeypatch, capsys):
    def iter_timings(library, data_directory):
        yield Timing("first", "", 2.0, peer_seconds=6.0)
        raise LapcastError("The input is missing.")

    monkeypatch.setattr(ratings, "iter_timings", iter_timings)
    table = run_benchmarks(Library(), None, ["ratings", "downloads"], ignore_progress)
    assert table[["action", "times_faster"]].to_numpy().tolist() == [["first", 3]]
    notes = capsys.readouterr().err
    assert "The ratings timings are incomplete. The input is missing." in notes
    assert "mocks need --data" in notes


def test_every_timed_command_is_accepted_by_the_parser(monkeypatch):
    library, race_counts = Library(), set()
    library.save_race(replace(build_demo_race(), key=RaceKey(2030, 1)))

    def parse_command(home, *arguments, repeats=1):
        if arguments[0] == "-m" and "--help" not in arguments:
            build_parser().parse_args(arguments[2:])
        race_counts.add(len(Library(home).list_races()))
        return 1.0, 100.0

    monkeypatch.setattr(commands, "_measure_python", parse_command)
    actions = {timing.action for timing in commands.iter_timings(library, None)}
    assert {"lapcast predict --explain --out", "lapcast import", "lapcast evaluate"} <= actions
    assert race_counts == {0, 1, 10}


def test_a_subprocess_reports_its_time_and_memory_or_its_exit_status(tmp_path):
    seconds, peak_mb = commands._measure_python(tmp_path, "-c", "import time; time.sleep(0.2)")
    assert seconds >= 0.2
    assert peak_mb > 1
    with pytest.raises(LapcastError, match="exited with status 3"):
        commands._measure_python(tmp_path, "-c", "raise SystemExit(3)")
