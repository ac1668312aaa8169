"""The regressor, its rows, and models with a user's own features."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from lapcast import arguments
from lapcast.api.notes import attach_notes
from lapcast.api.races import Source, load
from lapcast.features.rows import build_feature_rows
from lapcast.forecasting.finish_times import build_model_rows
from lapcast.forecasting.forecaster import get_forecaster
from lapcast.forecasting.model import Model
from lapcast.forecasting.row_table import (
    FeatureFunction,
    build_row_keys,
    build_row_table,
    compute_extra_inputs,
)
from lapcast.forecasting.scores import compute_tree_shap, predict_scores
from lapcast.library import Library
from lapcast.race.state import RaceState


def load_model(race: Source) -> Model:
    """Load the model that serves `race`: the newest that has seen neither it nor a later race.

    Its `regressor` is an `xgboost.XGBRegressor`, and `linear_weights` holds the linear term that
    stands beside it. `parameters` holds the fitted coefficients of the arithmetic.

    Args:
        race: Anything that `load` takes.
    """
    return get_forecaster(Library()).get_model(load(race).key)


def build_features(
    race: Source,
    lap: int | None = None,
    *,
    time: float | None = None,
    model: Model | None = None,
    explain: bool = False,
) -> pd.DataFrame:
    """Build the feature rows of the running cars, with the regressor's output as `score`.

    The keys are `year`, `round`, `driver`, the leader's `lap` and `time`. `linear_score` is the
    linear term. The other columns are those of the data dictionary, without `x_`.

    Args:
        race: Anything that `load` takes.
        lap: The lap to build rows for. By default, every lap from the first.
        time: In place of `lap`, a timestamp in seconds on the laps' clock.
        model: A result of `train_model`, in place of the model that serves the race.
        explain: Also give the regressor's TreeSHAP values, as `score_shap_base` and a
            `score_shap_*` column for each input. They add up to `score`.
    """
    explain = arguments.parse_boolean("explain", explain)
    model = arguments.parse_optional(arguments.parse_model, "model", model)
    race, forecaster = load(race), get_forecaster(Library()).copy_with_model(model)
    point, laps = arguments.parse_lap_or_time(race, lap, time), race.get_lap_timestamps()
    timestamps = [point.time] if point else laps[laps.index >= min(1, laps.index[-1])]
    state, model = RaceState(race, np.asarray(timestamps)), forecaster.get_model(race.key)
    rows = build_model_rows(build_feature_rows(forecaster.pre_race.build_inputs(state)), model)
    keys, running = build_row_keys(state), rows.running > 0
    extra_inputs = compute_extra_inputs(model.extra_features, keys, rows)
    columns = keys | predict_scores(rows, model, extra_inputs).arrays | rows.arrays | extra_inputs
    if explain:
        shap = compute_tree_shap(columns, model, running)
        columns |= {f"score_shap_{name}": values for name, values in shap.items()}
    table = build_row_table(columns, running).sort_values(["time", "position"], ignore_index=True)
    return attach_notes(table, forecaster.list_notes(race))


def train_model(
    seasons: int | Iterable[int], extra_features: FeatureFunction | None = None
) -> Model:
    """Train a model on the library's races of `seasons`, for `forecast(..., model=)`.

    Nothing is stored.

    Args:
        seasons: A season or several, such as `range(2018, 2025)`.
        extra_features: A function from the rows of `build_features`, without the scores, to a
            DataFrame or Series of more numeric inputs for the regressor. It receives any selection
            of timestamps, so it may compare rows only within one `year`, `round`, `sprint` and
            `time`.
    """
    from lapcast.training.custom_model import train_custom_model
    from lapcast.training.workers import configure_workers

    seasons = arguments.parse_seasons("seasons", seasons)
    function = arguments.parse_optional(arguments.parse_function, "extra_features", extra_features)
    with configure_workers(None):
        return train_custom_model(Library(), seasons, function)


def compare_models(
    model: Model, seasons: int | Iterable[int], baseline: Model | None = None
) -> pd.DataFrame:
    """Score two models on the same laps of later seasons, as in the published scores.

    The table has a row per metric: `model`, `baseline`, their `difference`, and its 95% interval
    from `low` to `high`, which resamples whole races.

    Args:
        model: A result of `train_model`.
        seasons: Seasons after those that either model was trained on.
        baseline: Another model. By default, the one that serves each race.
    """
    from lapcast.evaluation.model_comparison import score_model_pair

    model = arguments.parse_model("model", model)
    baseline = arguments.parse_optional(arguments.parse_model, "baseline", baseline)
    seasons, library = arguments.parse_seasons("seasons", seasons), Library()
    return score_model_pair(library, get_forecaster(library), seasons, model, baseline)
