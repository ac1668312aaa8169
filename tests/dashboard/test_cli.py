import io
import subprocess
import sys

import pandas as pd
import pytest

from lapcast.common.errors import LapcastError
from lapcast.library import Library
from lapcast.simulation.demo import build_demo_race
from lapcast_dashboard.cli import update
from lapcast_dashboard.cli.main import main
from lapcast_dashboard.cli.predict import MIN_PARALLEL_RACE_COUNT
from lapcast_dashboard.export import to_csv

COLUMNS = """year round driver lap time position expected_points median_points forecast_position
p_win p_podium p_points p_retire""".split()
COMMANDS = """fetch import export predict report live rehearse preview simulate ratings train
strategy standings battles pace check evaluate study update benchmark"""


@pytest.mark.parametrize("command", COMMANDS.split())
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: lapcast {command}" in capsys.readouterr().out


@pytest.mark.parametrize("extension", ["csv", "parquet", "json"])
def test_predict_writes_a_row_per_completed_lap(tmp_path, extension):
    output_path = tmp_path / f"forecast.{extension}"
    assert main(["predict", "demo", "--explain", "--out", str(output_path)]) == 0
    table = getattr(pd, f"read_{extension}")(output_path)
    assert list(table)[: len(COLUMNS) + 20] == COLUMNS + [
        f"p{position}" for position in range(1, 21)
    ]
    assert table[["driver", "lap"]].equals(build_demo_race().laps[["driver", "lap"]])
    shap_sum = table.filter(regex="^shap_").sum(axis=1).to_numpy()
    assert shap_sum == pytest.approx(table["expected_points"].to_numpy(), abs=1e-6)


def test_predict_reads_a_laps_file_with_an_empty_library(f1_data_directory, tmp_path):
    rows = [("Year", "==", 2025), ("Round", "==", 1)]
    laps = pd.read_parquet(f1_data_directory / "tables" / "laps.parquet", filters=rows)
    laps.drop(columns=["Year", "Round", "EventName"]).to_csv(tmp_path / "laps.csv")
    output_path = tmp_path / "out.csv"
    command = [
        "predict",
        tmp_path / "laps.csv",
        "--race",
        "2025-australia",
        "--lap",
        "20",
        "--out",
        output_path,
    ]
    subprocess.run([sys.executable, "-m", "lapcast_dashboard", *command], check=True)
    table = pd.read_csv(output_path)
    assert table["driver"].head(3).tolist() == ["NOR", "PIA", "VER"]
    assert table["expected_points"].sum() == pytest.approx(101)


def test_worker_processes_forecast_a_season_in_race_order(load_real_race, tmp_path):
    rounds = range(1, MIN_PARALLEL_RACE_COUNT + 1)
    for number in rounds:
        Library().save_race(load_real_race(f"2024-{number}"))
    options = ["--lap", "5", "--out"]
    command = [sys.executable, "-m", "lapcast_dashboard", "predict", "2024", *options]
    subprocess.run([*command, tmp_path / "season.csv"], check=True, timeout=120)
    assert main(["predict", "2024-3", *options, str(tmp_path / "race.csv")]) == 0
    season, race = pd.read_csv(tmp_path / "season.csv"), pd.read_csv(tmp_path / "race.csv")
    assert season["round"].unique().tolist() == list(rounds)
    assert season.query("round == 3")["p_win"].tolist() == pytest.approx(race["p_win"].tolist())


def test_predict_season_handles_different_car_counts(load_real_race, tmp_path):
    for name in ("2025-8", "2025-9"):  # 20 cars, then 19
        race = load_real_race(name)
        Library().save_race(
            type(race)(**vars(race) | {"entries": race.entries.query("started == 1")})
        )
    assert main(["predict", "2025", "--lap", "5", "--out", str(tmp_path / "out.csv")]) == 0
    table = pd.read_csv(tmp_path / "out.csv")
    assert table.groupby("round").size().tolist() == [20, 19]
    assert table.notna().all(axis=None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict demo --lap 199", "has no lap 199"),
        ("predict 2025-1", "lapcast fetch 2025-1"),
        ("predict 2025-atlantis", "atlantis"),
        ("evaluate", "lapcast fetch"),
        ("train", "lapcast fetch"),
        ("study", "lapcast fetch"),
    ],
)
def test_errors_include_a_hint(arguments, message, capsys):
    assert main(arguments.split()) == 1
    assert message in capsys.readouterr().err


def test_csv_escapes_spreadsheet_formulas():
    assert to_csv(pd.DataFrame({"driver": ["=1+1"], "gap": [-1.5]})) == "driver,gap\n'=1+1,-1.5\n"


@pytest.mark.parametrize("command", ["predict", "export"])
def test_out_does_not_overwrite_the_input_file(command, tmp_path, capsys):
    laps = tmp_path / "laps.csv"
    assert main(["export", "demo", "--out", str(laps)]) == 0
    original_bytes = laps.read_bytes()
    assert main([command, str(laps), "--race", "2025-1", "--out", str(laps)]) == 1
    assert "is the file being read" in capsys.readouterr().err
    assert laps.read_bytes() == original_bytes


def test_unencodable_output_character_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["export", "demo", "--out", str(tmp_path / "Łódź.csv")]) == 0
    assert "?ód?.csv" in sys.stdout.buffer.getvalue().decode("cp1252")


def test_import_of_a_race_name_suggests_fetch(capsys):
    assert main(["import", "2025-1"]) == 1
    assert "lapcast fetch 2025-1" in capsys.readouterr().err


def test_permission_error_names_the_library_file(monkeypatch, capsys):
    def raise_permission_error(library):
        raise PermissionError(13, "Permission denied", str(library.history_path))

    monkeypatch.setattr(Library, "load_history", raise_permission_error)
    assert main(["predict", "demo"]) == 1
    assert "history.zip: check who may open it" in capsys.readouterr().err


def test_update_trains_into_the_library_only_if_every_download_succeeds(monkeypatch):
    training_environments = []
    monkeypatch.setattr(
        subprocess, "call", lambda command, env: training_environments.append(env) or 0
    )
    monkeypatch.setattr(update, "fetch_history", lambda *_: None)
    monkeypatch.setattr(update, "fetch_season", lambda *_: [(None, LapcastError("Not there."))])
    assert (main(["update"]), training_environments) == (1, [])
    monkeypatch.setattr(update, "fetch_season", lambda *_: [])
    assert main(["update"]) == 0
    assert training_environments[0]["LAPCAST_MODELS"] == str(Library().home / "models")


def test_standings_write_a_row_per_driver_and_default_to_the_official_result(
    full_library, monkeypatch, tmp_path, capsys
):
    monkeypatch.setenv("LAPCAST_HOME", str(full_library.home))
    assert main(["standings", "2025-24", "--lap", "17", "--out", str(tmp_path / "out.csv")]) == 0
    table = pd.read_csv(tmp_path / "out.csv", index_col="driver")
    assert table.loc["VER", ["points_before", "as_it_stands"]].tolist() == [396, 421]
    assert (len(table), table["p_title"].sum()) == (21, pytest.approx(1))
    assert main(["standings", "2025-24"]) == 0
    output = capsys.readouterr().out
    assert "423.000" in output
    assert "NOR has won the title." in output


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("standings demo --teams --lap 9", "Aurora"),
        ("battles demo --lap 9", " to pass."),
        ("battles demo", "No cars are fighting"),
        ("pace demo", "first_lap"),
        ("simulate demo --lap 9 --runs 200", " on lap "),
        ("simulate demo --lap 9 --vsc --retire val", "change_p_win"),
        ("simulate demo --lap 9 --red-flag", "change_p_win"),
        ("simulate demo --lap 9 --rain", "INTERMEDIATE on lap 10"),
        ("strategy demo --lap 9", "% likely, "),
        ("strategy demo --time 4000", "A safety car in the laps left: "),
    ],
)
def test_tactics_commands_print_their_results(command, expected, capsys):
    assert main(command.split()) == 0
    assert expected in capsys.readouterr().out


def test_strategy_writes_one_drivers_plans(tmp_path, capsys):
    path = tmp_path / "plans.csv"
    assert main(["strategy", "demo", "--lap", "9", "--driver", "val", "--out", str(path)]) == 0
    plans = pd.read_csv(path)
    assert set(plans["driver"]) == {"VAL"}
    assert plans["p_plan"].sum() == pytest.approx(1, abs=1e-3)
    assert main("strategy demo --lap 9 --driver XYZ".split()) == 1
    assert main("strategy demo --lap 40 --driver LUN".split()) == 1
    errors = capsys.readouterr().err
    assert "`--driver` 'XYZ' is not in this race" in errors
    assert "LUN is out of the race" in errors
