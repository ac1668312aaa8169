"""Fits every shipped file, with a model for each season from the seasons before it."""

import json
import shutil
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

from lapcast.common.errors import LapcastError
from lapcast.common.paths import MODEL_DIRECTORY, SHIPPED_MODEL_DIRECTORY
from lapcast.common.progress import ProgressCallback, ignore_progress
from lapcast.common.storage import write_file
from lapcast.features.pre_race import PreRace
from lapcast.forecasting.model import FORMAT, Model, is_outdated, read_manifest
from lapcast.library import Library
from lapcast.priors import Priors
from lapcast.race.race import RaceKey
from lapcast.ratings.fitting import fit_ratings
from lapcast.ratings.starts import FIRST_SEASON
from lapcast.ratings.store import PAPER_RATINGS_FILE_NAME, PAPER_YEAR, RATINGS_FILE_NAME
from lapcast.training import recipe
from lapcast.training.fit_battles import write_battles
from lapcast.training.fit_priors import write_priors
from lapcast.training.samples import Samples, concatenate_samples, list_usable_races, sample_race
from lapcast.training.workers import batch_races, map_parallel

MIN_SEASON_COUNT = 2


def rebuild_models(library: Library, progress: ProgressCallback) -> None:
    """Refit the model directory. Nothing there changes until all the fits have succeeded."""
    history = library.load_history()
    keys = list_usable_races(library, history)
    trained_race_count = (
        max(model["races"] for model in read_manifest(MODEL_DIRECTORY)["models"].values())
        if (MODEL_DIRECTORY / "manifest.json").exists()
        else 0
    )
    if len(keys) < trained_race_count and not is_outdated(MODEL_DIRECTORY):
        raise LapcastError(
            f"The models in {MODEL_DIRECTORY} were trained on {trained_race_count} races, and your "
            f"library has {len(keys)}. Fetch the rest, or set LAPCAST_MODELS to a new directory "
            "to train there."
        )
    with TemporaryDirectory() as temporary:
        directory = Path(temporary)
        for name in (
            RATINGS_FILE_NAME,
            PAPER_RATINGS_FILE_NAME,
        ):  # the ratings are kept, unless the history allows a refit
            shutil.copy(SHIPPED_MODEL_DIRECTORY / name, directory)
        if history.results["year"].min() == FIRST_SEASON:
            write_ratings(library, directory, progress)
        write_priors(library, directory, progress)
        train_models(library, directory, progress)
        write_battles(library, directory, progress)
        if trained_race_count and is_outdated(MODEL_DIRECTORY):
            _back_up_models(MODEL_DIRECTORY)
        # The manifest goes last, since it holds the checksums of the boosters.
        for path in sorted(directory.iterdir(), key=lambda path: path.suffix == ".json"):
            write_file(MODEL_DIRECTORY / path.name, path.read_bytes())
    read_manifest.cache_clear()


def _back_up_models(directory: Path) -> None:
    """Copy the old models aside, and delete their boosters."""
    backup_directory = directory / f"format-{read_manifest(directory)['format']}"
    for path in [path for path in directory.iterdir() if path.is_file()]:
        write_file(backup_directory / path.name, path.read_bytes())
    for path in directory.glob("*.ubj"):
        path.unlink()


def train_models(library: Library, directory: Path, progress: ProgressCallback) -> None:
    """Fit the in-race models, on the priors that are already in `directory`."""
    keys = list_usable_races(library, library.load_history())
    samples = collect_samples(library, keys, directory, progress)
    seasons = sorted({key.year for key in keys})
    ends = {str(year): year for year in seasons[MIN_SEASON_COUNT:]} | {"latest": seasons[-1] + 1}
    calls = [(name, samples, end) for name, end in reversed(ends.items())]  # the longest first
    models = list(map_parallel(_fit_before, calls, "Training", progress))
    save_models(models[::-1], directory)


def collect_samples(
    library: Library, keys: list[RaceKey], model_directory: Path, progress: ProgressCallback
) -> Samples:
    """Sample the races `keys` in parallel, on the priors in `model_directory`."""
    calls = [(library, batch, model_directory) for batch in batch_races(keys)]
    batches = map_parallel(_sample_races, calls, "Features", progress)
    return concatenate_samples(list(batches))


def _sample_races(library: Library, keys: list[RaceKey], model_directory: Path) -> Samples:
    pre_race = PreRace(library.load_history(), Priors(library, model_directory))
    return concatenate_samples([sample_race(library.load_race(key), pre_race) for key in keys])


def _fit_before(name: str, samples: Samples, year: int) -> Model:
    return recipe.fit_model(name, samples.select_before(year))


def save_models(models: list[Model], directory: Path) -> None:
    """Write the boosters and the manifest."""
    metadata = {}
    for model in models:
        checksums = {}
        for kind, booster in model.boosters.items():
            stored = booster.save_raw("ubj")
            checksums[kind] = zlib.crc32(stored)
            write_file(directory / f"{model.name}-{kind}.ubj", bytes(stored))
        metadata[model.name] = {
            "through": model.through,
            "checksums": checksums,
            "races": model.race_count,
            "linear_weights": model.linear_weights,
            "error_scale_weights": model.error_scale_weights,
            "parameters": model.parameters._asdict(),
        }
    text = json.dumps({"format": FORMAT, "models": metadata}, indent=1) + "\n"
    write_file(directory / "manifest.json", text.encode())


def write_ratings(
    library: Library, directory: Path, progress: ProgressCallback = ignore_progress
) -> None:
    """Fit the ratings up to the latest race, and up to the paper's last season."""
    history = library.load_history()
    latest = fit_ratings(history, None, lambda step, share: progress(step, 0.7 * share))
    latest.write_file(directory / RATINGS_FILE_NAME)
    progress("Rating the paper's seasons", 0.7)
    fit_ratings(history, PAPER_YEAR).write_file(directory / PAPER_RATINGS_FILE_NAME)
