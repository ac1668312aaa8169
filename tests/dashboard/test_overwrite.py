"""`--out` replaces neither an input nor stored data."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from lapcast.library import Library
from lapcast.sources.fastf1.frames import export_laps
from lapcast_dashboard.cli.main import main
from tests.sources.invented import build_full_race

RECORDING = Path(__file__).parents[1] / "sources" / "cases" / "control_plain_feed.txt"


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("tables", "feed"):
        Path(name).mkdir()
    row = {"Year": 2025, "Round": 3, "EventName": "A", "CircuitId": "suzuka", "Date": "2025-04-06"}
    pd.DataFrame([row]).to_parquet("tables/races.parquet")
    export_laps(build_full_race()).to_parquet("tables/laps.parquet")
    shutil.copy(RECORDING, "feed/session.json")
    Path("link").symlink_to("tables")
    Library().save_race(build_full_race())


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export tables --race 2025-3 --out tables/laps.parquet", "file being read"),
        ("predict tables --out link/races.parquet", "file being read"),
        ("pace tables --out tables/results.parquet", "file being read"),
        ("report feed --out feed/session.json", "file being read"),
        ("benchmark --data . --out tables/laps.parquet", "file being read"),
        ("export 2025-3 --out lapcast/races/2025-3.zip", "library"),
        ("export demo --out lapcast/history.zip", "library"),
        ("predict demo --out lapcast/imports.json", "library"),
    ],
)
def test_protected_output_path_is_rejected(command, message, capsys):
    expected = read_files()
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err
    assert read_files() == expected


@pytest.mark.parametrize("output_path", ["tables/mine.csv", "lapcast/mine.csv"])
def test_unprotected_path_in_the_same_directory_is_overwritten(output_path):
    Path(output_path).write_text("an earlier export")
    assert main(["export", "tables", "--out", output_path]) == 0
    assert len(pd.read_csv(output_path)) == 96
