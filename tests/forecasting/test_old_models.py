"""Models in format 1, as commit 1b80908 wrote them, and in format 2, as bb12720 did."""

import shutil
from pathlib import Path

import pytest

from lapcast.common.paths import SHIPPED_MODEL_DIRECTORY
from lapcast.common.progress import ignore_progress
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.model import FORMAT, read_manifest
from lapcast.library import Library
from lapcast.simulation.demo import build_demo_race
from lapcast.training import train

FORMAT_1_FIXTURES = Path(__file__).parents[1] / "library" / "format_1" / "models"
FORMAT_2_FIXTURES = Path(__file__).with_name("format_2")


@pytest.fixture(params=[FORMAT_1_FIXTURES, FORMAT_2_FIXTURES], ids=["format 1", "format 2"])
def old_directory(request, tmp_path):
    directory = shutil.copytree(request.param, tmp_path / "models")
    for path in SHIPPED_MODEL_DIRECTORY.glob("*.zip"):
        shutil.copy(path, directory)
    return directory


def test_an_old_format_falls_back_to_the_shipped_models_with_a_note(old_directory):
    race, old, shipped = (
        build_demo_race(),
        Forecaster(Library(), old_directory),
        Forecaster(Library()),
    )
    assert old.forecast_lap(race, 20).equals(shipped.forecast_lap(race, 20))
    assert "lapcast train" in " ".join(old.list_notes(race))
    assert "lapcast train" not in " ".join(shipped.list_notes(race))


def test_training_replaces_old_models_and_backs_them_up(
    old_directory, load_real_race, history, monkeypatch
):
    library, original_files = (
        Library(),
        {path.name: path.read_bytes() for path in old_directory.iterdir()},
    )
    old_format = read_manifest(old_directory)["format"]
    library.add_history(history)
    for name in ("2021-6", "2021-7", "2022-3", "2022-4"):
        library.save_race(load_real_race(name))

    def copy_shipped_priors(library, output_directory, progress):
        for path in SHIPPED_MODEL_DIRECTORY.glob("priors*"):
            shutil.copy(path, output_directory)

    monkeypatch.setattr(train, "MODEL_DIRECTORY", old_directory)
    monkeypatch.setattr(train, "write_priors", copy_shipped_priors)
    monkeypatch.setattr(train, "write_ratings", lambda *arguments: None)
    train.rebuild_models(library, ignore_progress)
    assert {
        path.name: path.read_bytes() for path in (old_directory / f"format-{old_format}").iterdir()
    } == original_files
    assert read_manifest(old_directory)["format"] == FORMAT
    model = Forecaster(library, old_directory).get_model(load_real_race("2024-1").key)
    assert model.through == load_real_race("2022-4").key
