"""Trains one model in memory, on a user's choice of seasons and with their own features."""

from dataclasses import replace

import numpy as np

from lapcast.common.paths import MODEL_DIRECTORY
from lapcast.common.progress import ignore_progress
from lapcast.common.schema import Array
from lapcast.forecasting.finish_times import build_model_rows
from lapcast.forecasting.model import Model, select_model
from lapcast.forecasting.row_table import FeatureFunction, compute_extra_inputs
from lapcast.library import Library
from lapcast.race.race import RaceKey
from lapcast.training import recipe
from lapcast.training.regressor_targets import compute_regressor_targets
from lapcast.training.samples import PADDED_CAR_COUNT, Samples, list_season_races
from lapcast.training.train import collect_samples


def train_custom_model(
    library: Library, seasons: list[int], extra_features: FeatureFunction | None
) -> Model:
    """Fit a model on the library's races of `seasons`.

    Only the regressor reads `extra_features`. So if a stored model was fitted on the same races,
    its other parts are reused.
    """
    keys = list_season_races(library, seasons)
    model = select_model(RaceKey(keys[-1].year + 1, 1))
    if extra_features:  # so that an error in the function is raised before the fit
        samples = collect_samples(library, keys[:1], MODEL_DIRECTORY, ignore_progress)
        rows = build_model_rows(samples.features, model)
        compute_extra_inputs(extra_features, _build_row_keys(library, keys[:1], samples), rows)

    samples = collect_samples(library, keys, MODEL_DIRECTORY, ignore_progress)
    if (model.through, model.race_count) != (keys[-1], len(keys)):
        model = recipe.fit_linear_model("", samples)
    rows = build_model_rows(samples.features, model)
    row_keys = _build_row_keys(library, keys, samples)
    extra_inputs = compute_extra_inputs(extra_features, row_keys, rows)
    targets = compute_regressor_targets(rows, samples.labels, model)
    score = recipe.fit_regressor(rows, targets, extra_inputs)
    return replace(model, name="custom", score=score, extra_features=extra_features)


def _build_row_keys(library: Library, keys: list[RaceKey], samples: Samples) -> dict[str, Array]:
    """Build the columns of `build_row_keys` for `samples`, which are of the races `keys`."""
    features, labels = samples
    race_index = np.searchsorted([key.order for key in keys], labels.race[:, :1])
    drivers = [library.load_race(key).entries["driver"].to_numpy() for key in keys]
    return {
        "year": labels.year.astype(int),
        "round": np.array([key.round for key in keys])[race_index],
        "driver": np.array([np.resize(each, PADDED_CAR_COUNT) for each in drivers])[
            race_index[:, 0]
        ],
        "lap": features.laps_done.max(1, keepdims=True).astype(int),
        "time": labels.time.astype(float),
    }
