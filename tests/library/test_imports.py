"""Imports and undo through the command line."""

import errno
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from lapcast import catalog
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.race.race import RaceKey
from lapcast.race.schema import TIMESTAMPED_SCHEMAS
from lapcast.race.state import RaceState
from lapcast.sources.fastf1.frames import export_laps
from lapcast_dashboard.cli.main import main
from tests.conftest import assert_values_preserved
from tests.sources.invented import KEY, build_full_race, build_small_race


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Library()


@pytest.fixture
def store_real_race(library, full_library, load_real_race):
    """A function that stores a real race and the full history in `library`, and loads the race."""

    def store_race(name):
        library.save_race(load_real_race(name))
        shutil.copy(full_library.history_path, library.history_path)
        return library.load_race(load_real_race(name).key)

    return store_race


def run_command(*args):
    assert main([str(arg) for arg in args]) == 0


def test_2025_miami_partial_recording_preserves_stored_values(
    library, store_real_race, f1_data_directory
):
    before = store_real_race("2025-6")
    run_command("import", f1_data_directory / "feeds/2025-miami-race")
    after = library.load_race(before.key)
    assert_values_preserved(after.laps, before.laps)
    assert after.flags.query("time >= 0").values.tolist() == before.flags.values.tolist()


def test_2026_japan_post_race_snapshot_changes_no_flag(library, store_real_race, f1_data_directory):
    before = store_real_race("2026-3")
    run_command("import", f1_data_directory / "feeds/2026-japan-race")
    after, crossings = library.load_race(before.key), before.laps["time"].to_numpy()
    assert (RaceState(after, crossings).flag == RaceState(before, crossings).flag).all()
    assert after.laps["time"].equals(before.laps["time"])


@pytest.mark.parametrize("rounded_first", [True, False])
def test_rounded_times_never_replace_exact_times(library, load_real_race, capsys, rounded_first):
    exact = export_laps(load_real_race("2025-4"), in_seconds=True)
    exact.to_csv("exact.csv")
    exact.round().to_csv("rounded.csv")
    for name in sorted(["exact.csv", "rounded.csv"], reverse=rounded_first):
        run_command("import", name)
    laps, columns = library.load_race(RaceKey(2025, 4)).laps, ["time", "lap_time", "pit_in"]
    pd.testing.assert_frame_equal(laps[columns], load_real_race("2025-4").laps[columns])
    output = capsys.readouterr().out.splitlines()[2]
    assert ("values changed" if rounded_first else "nothing new; ") in output


def test_podium_only_results_remove_no_stored_result(
    library, store_real_race, f1_data_directory, tmp_path
):
    store_real_race("2025-4")
    before = library.load_history().results
    (tmp_path / "podiums").mkdir()
    shutil.copy(f1_data_directory / "tables/races.parquet", "podiums")
    results = pd.read_parquet(f1_data_directory / "tables/results.parquet")
    results.query("Year == 2025 and Position <= 3").to_parquet("podiums/results.parquet")
    run_command("import", "podiums")
    pd.testing.assert_frame_equal(library.load_history().results, before)


def test_concurrent_imports_store_every_lap(library, load_real_race, tmp_path):
    races = [load_real_race(f"2024-{number}") for number in (1, 2, 3, 4)]
    laps = pd.concat(map(export_laps, races))
    laps[laps["LapNumber"] <= 28].to_parquet("early.parquet")
    laps[laps["LapNumber"] > 28].to_parquet("late.parquet")
    command = [sys.executable, "-m", "lapcast_dashboard", "import"]
    files = tmp_path / "early.parquet", tmp_path / "late.parquet"
    processes = [subprocess.Popen([*command, file]) for file in files]
    assert [process.wait() for process in processes] == [0, 0]
    for race in races:
        assert library.load_race(race.key).laps["time"].equals(race.laps["time"])


def test_undo_lists_imports_and_reverts_the_latest(library, capsys):
    export_laps(build_full_race()).to_csv("laps.csv")
    run_command("import", "laps.csv")
    run_command("import", "laps.csv")
    run_command("undo", "--list")
    assert "2025-3: nothing new." in (output := capsys.readouterr().out)
    assert output.count("laps.csv: 2025-3") == 2
    run_command("undo")
    assert KEY in library
    run_command("undo", 1)
    assert KEY not in library
    assert main(["undo"]) == 1
    assert "no import to undo" in capsys.readouterr().err


def test_2024_qatar_round_trips_through_export(library, store_real_race, monkeypatch, capsys):
    race = store_real_race("2024-23")
    run_command("export", "2024-23", "--out", "whole.zip")
    run_command("export", "2024-23", "--out", "laps.csv")
    (from_csv,) = catalog.iter_races("laps.csv", library)
    points = [
        Forecaster(library).forecast_lap(candidate, 44)["expected_points"]
        for candidate in (race, from_csv)
    ]
    pd.testing.assert_series_equal(*points)

    monkeypatch.setenv("LAPCAST_HOME", "empty")
    (from_archive,) = catalog.iter_races("whole.zip", Library())
    for name in ("entries", *TIMESTAMPED_SCHEMAS):
        pd.testing.assert_frame_equal(getattr(from_archive, name), getattr(race, name))
    capsys.readouterr()
    run_command("predict", "laps.csv", "--lap", 44)
    expected_note = "lacks: recent results, qualifying, race control (so penalties), weather."
    assert expected_note in capsys.readouterr().err


def test_truncated_laps_file_gets_no_later_message(library, store_real_race):
    race = store_real_race("2024-23")
    export_laps(race.truncate_at(race.get_lap_timestamp(30))).to_csv("half.csv")
    (half,) = catalog.iter_races("half.csv", library)
    assert half.messages.equals(
        race.truncate_at(race.get_lap_timestamp(30)).truncate_at(half.laps["time"].max()).messages
    )


def test_unsupported_zip_error_names_the_file(library, capsys, tmp_path):
    (tmp_path / "other.zip").write_bytes(b"PK\x05\x06" + bytes(18))
    assert main(["predict", "other.zip"]) == 1
    assert "other.zip: An archive must hold exactly one file" in capsys.readouterr().err


def test_full_disk_is_reported_and_stored_race_is_preserved(library, monkeypatch, capsys):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    library.save_race(build_small_race().truncate_at(1300))
    export_laps(build_small_race()).to_csv("laps.csv")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    assert main(["import", "laps.csv"]) == 1
    assert "No space left on device" in capsys.readouterr().err
    assert len(library.load_race(KEY).laps) == 6
    assert not list(library.home.rglob("*.draft"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and unnamed files")
def test_killed_import_leaves_no_temporary_file_and_full_stdout_is_reported(library, tmp_path):
    export_laps(build_full_race()).to_csv("laps.csv")
    script = "import os, lapcast_dashboard.cli.main as cli; "
    script += "os.fsync = lambda _: os.kill(os.getpid(), 9); cli.main()"
    killed_process = subprocess.run([sys.executable, "-c", script, "import", tmp_path / "laps.csv"])
    assert killed_process.returncode == -9
    assert not list(library.home.rglob("*.draft"))

    command = f"{sys.executable} -m lapcast_dashboard undo --list >/dev/full"
    process = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (1, "lapcast: No space left on device.\n")


def test_next_write_deletes_orphaned_temporary_files(library):
    library.save_race(build_small_race())
    temporary_file = library.get_race_path(KEY).with_name(".2025-3.zip.0123.draft")
    temporary_file.write_bytes(b"PK")
    library.save_race(build_small_race(RaceKey(2025, 4)))
    assert not temporary_file.exists()
