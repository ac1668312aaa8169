"""What the regressor's trees, the linear score and the fitted parameters each add, on 2021-24."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from xgboost import Booster

from lapcast.common.arrays import fill_nan
from lapcast.common.paths import MODEL_DIRECTORY
from lapcast.common.schema import Array
from lapcast.evaluation import metrics
from lapcast.evaluation.metrics import format_interval
from lapcast.evaluation.paper.replication import VALIDATION_SEASONS
from lapcast.evaluation.result_cache import ResultCache, Tables
from lapcast.features.lags import LagFeatures
from lapcast.features.pre_race import PreRace
from lapcast.forecasting.boosters import build_input_matrix, predict_masked
from lapcast.forecasting.finish_times import build_finish_times, build_model_rows
from lapcast.forecasting.model import Model, select_model
from lapcast.forecasting.model_rows import ModelRows
from lapcast.forecasting.parameters import ModelParameters
from lapcast.forecasting.position_probabilities import compute_position_probabilities
from lapcast.library import Library
from lapcast.priors import Priors
from lapcast.race.race import DEMO, RaceKey
from lapcast.race.rules.points import get_points_by_position
from lapcast.race.state import RaceState
from lapcast.training import recipe
from lapcast.training.regressor_targets import RegressorTargets, compute_regressor_targets
from lapcast.training.samples import Samples, concatenate_samples, list_usable_races, split_batches
from lapcast.training.train import collect_samples

TITLE = "What the regressor adds, on every fifth lap of 2021-24"
SCORED_LAP_STEP = 5
SHIPPED = "As shipped"
LINE_RIDGE = 0.01  # on standardized inputs
MAX_STANDARD_SCORE = 5  # so that an outlier does not count against the line

Scorer = Callable[[ModelRows], Array]


def run_ablation(library: Library, cache: ResultCache) -> Tables:
    """Score each variant of the model beside the shipped one."""
    keys = list_usable_races(library, library.load_history())
    training_keys = [key for key in keys if key.year < VALIDATION_SEASONS[-1]]
    training = collect_samples(library, training_keys, MODEL_DIRECTORY, cache.progress)
    jobs = {
        str(year): (_score_season, library, training, [key for key in keys if key.year == year])
        for year in VALIDATION_SEASONS
    }
    seasons = {year: each["rows"] for year, each in cache.run_jobs("Ablation", jobs).items()}
    rows = pd.concat(seasons.values())
    shipped = metrics.bootstrap_accuracy(rows, SHIPPED)["R²"]
    table = [
        {"R²": name}
        | {
            period: f"{metrics.compute_accuracy(part, name)['R²']:.4f}"
            for period, part in (seasons | {"All": rows}).items()
        }
        | {
            "Change, 95%": format_interval(
                metrics.bootstrap_accuracy(rows, name)["R²"] - shipped, "+.4f"
            )
        }
        for name in map(str, rows.columns.drop(["race", "points"]))
    ]
    return {TITLE: pd.DataFrame(table)}


def _collect_crossings(library: Library, keys: list[RaceKey]) -> tuple[Samples, Array]:
    """Return the samples to score, and the `(timestamp, car)` mask of the car that crosses."""
    pre_race, parts, cars = PreRace(library.load_history(), Priors(library)), [], []
    for race in (library.load_race(key) for key in keys if not key.sprint):
        lap = race.laps["lap"]
        is_sampled = lap % SCORED_LAP_STEP == race.key.round % SCORED_LAP_STEP
        laps = race.laps[(lap >= metrics.FIRST_SCORED_LAP) & is_sampled]
        state = RaceState(race, laps["time"].to_numpy())
        parts.append(Samples.from_state(state, pre_race, pre_race.history))
        cars.append(race.get_car_indices(laps["driver"]))
    samples = concatenate_samples(parts)
    running = samples.features.running > 0
    return samples, running & (np.arange(running.shape[1]) == np.concatenate(cars)[:, None])


def _score_season(library: Library, training: Samples, keys: list[RaceKey]) -> Tables:
    """Vary one part of the model that serves the season of `keys`, and score each variant."""
    model, (features, labels) = select_model(keys[0]), training.select_before(keys[0].year)
    rows = build_model_rows(features, model)
    targets = compute_regressor_targets(rows, labels, model)
    lags = {feature.name for feature in LagFeatures.list_features()}
    inputs = [name for name in recipe.REGRESSOR.unconstrained.split() if name not in lags]
    without_lags = replace(recipe.REGRESSOR, unconstrained=" ".join(inputs))

    def apply_booster(booster: Booster) -> Scorer:
        return lambda batch: predict_masked(booster, batch.arrays, batch.running > 0)

    trees = apply_booster(model.score)
    variants: dict[str, tuple[Model, Scorer]] = {
        SHIPPED: (model, trees),
        "A straight line in place of the trees, on the same inputs and label": (
            model,
            fit_straight_line(rows, targets),
        ),
        "Trees without the lags": (model, apply_booster(without_lags.fit(rows.arrays, *targets))),
        "Without the regressor": (model, lambda batch: 0 * batch.running),
        "Without the regressor or the linear score": (
            replace(model, linear_weights={}),
            lambda batch: 0 * batch.running,
        ),
        "With the parameters at their priors": (
            replace(model, parameters=ModelParameters()),
            trees,
        ),
    }
    scored, mask = _collect_crossings(library, keys)
    table = pd.DataFrame({"race": scored.labels.race[mask], "points": scored.labels.points[mask]})
    points = get_points_by_position(DEMO, mask.shape[1])
    for name, variant in variants.items():
        table[name] = (_predict_positions(scored, *variant) @ points)[mask]
    table["Position lookup"] = points[scored.features.position[mask].astype(int) - 1]
    return {"rows": table}


def fit_straight_line(rows: ModelRows, targets: RegressorTargets) -> Scorer:
    """Fit a ridge regression to the regressor's inputs, label and weights."""
    names = list(recipe.REGRESSOR.constraints)
    inputs = pd.DataFrame(build_input_matrix(rows.arrays, names, targets.mask))
    mean, deviation = inputs.mean().to_numpy(), inputs.std().to_numpy() + 1e-6

    def build_design(values: Array) -> Array:
        standardized = fill_nan((values - mean) / deviation, 0)
        bounded = standardized.clip(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
        return np.concatenate([bounded, np.ones_like(bounded[..., :1])], -1)

    design = build_design(inputs.to_numpy())
    weighted = design.T * targets.weight[targets.mask] / len(design)
    ridge = LINE_RIDGE * np.eye(len(weighted))
    weights = np.linalg.solve(weighted @ design + ridge, weighted @ targets.score[targets.mask])
    return lambda batch: build_design(np.dstack([batch.arrays[name] for name in names])) @ weights


def _predict_positions(samples: Samples, model: Model, scorer: Scorer) -> Array:
    matrices = []
    for indices in split_batches(np.arange(len(samples.features.running)), 100):
        rows = build_model_rows(samples.features.select_timestamps(indices), model)
        finish_times = build_finish_times(rows, model, scorer(rows))
        matrices.append(compute_position_probabilities(finish_times, rows.running, rows.position))
    return np.concatenate(matrices)
