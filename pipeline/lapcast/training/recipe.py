"""How a model is made: its boosters' inputs, constraints and settings, all chosen on 2021-24."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import xgboost

from lapcast.common.schema import Array
from lapcast.forecasting.finish_times import build_finish_times, build_model_rows
from lapcast.forecasting.model import Model
from lapcast.forecasting.model_rows import ModelRows, add_retirement_risk, build_planned_rows
from lapcast.forecasting.parameters import ModelParameters
from lapcast.forecasting.scores import REGRESSOR_INPUTS
from lapcast.forecasting.strategy.model import StrategyModel
from lapcast.forecasting.strategy.plans import predict_plans
from lapcast.forecasting.strategy.schedules import WINDOW_QUANTILES
from lapcast.forecasting.strategy.stop_counts import compute_survival, predict_stop_scores
from lapcast.forecasting.strategy.stop_inputs import build_cheap_stop_inputs, can_stop_cheaply
from lapcast.race.race import RaceKey
from lapcast.training.boosters import BoosterConfig, fit_compound, fit_stop_lap, fit_stops
from lapcast.training.fit_linear_score import fit_linear_score
from lapcast.training.fit_parameters import Fold, fit_parameters
from lapcast.training.regressor_targets import RegressorTargets, compute_regressor_targets
from lapcast.training.returns import compute_lambda_returns, predict_events
from lapcast.training.samples import Labels, Samples
from lapcast.training.workers import THREAD_COUNT

STOPS = BoosterConfig(
    90,
    {
        "max_depth": 3,
        "eta": 0.15,
        "subsample": 0.5,
        "colsample_bytree": 0.4,
        "colsample_bynode": 0.4,
        "min_child_weight": 200,
        "max_delta_step": 2,
        "base_score": 0.0,
    },
    monotone_increasing="""
        laps_left race_left stops_owed tyre_laps_at_flag tyre_km_at_flag usual_stops tyre_wear
        wrong_tyre first_stop_ratio second_stop_ratio first_timed_ratio second_timed_ratio
        stint_share switch_share rivals_stops rival_pitting
    """,
    monotone_decreasing="places_lost_by_stop",
    unconstrained="""
        stops in_pit tyre tyre_laps stint_laps longest_stint field_stops field_tyre_laps
        field_tyre field_oldest_tyres field_longest_stint field_on_wets wets_against_field
        safety_car virtual_safety_car red_flag cheap_stop pit_loss hard_to_pass sprint recent_pace
        rain hard_sets medium_sets field_hard_sets field_pitting
    """,
)
CHEAP_STOP = BoosterConfig(
    60,
    {
        "objective": "binary:logistic",
        "max_depth": 4,
        "eta": 0.15,
        "subsample": 0.6,
        "min_child_weight": 8,
    },
    monotone_increasing="""
        stops_to_come stops_owed stint_laps cheap_stop tyre_laps_at_flag rival_pitting field_pitting
        free_stop_laps
    """,
    monotone_decreasing="neutral_laps places_lost_by_stop",
    unconstrained="""
        laps_left laps_done virtual_safety_car field_on_wets tyre field_tyre_laps sprint
    """,
)
COMPOUND = BoosterConfig(
    25,
    {
        "objective": "multi:softprob",
        "num_class": 4,
        "max_depth": 5,
        "eta": 0.25,
        "subsample": 0.3,
        "colsample_bynode": 0.5,
        "min_child_weight": 60,
    },
    unconstrained="""
        stop_count laps_to_stop next_stint_laps last_tyre compound_owed soft_sets medium_sets
        hard_sets field_soft_sets field_medium_sets field_hard_sets fitted_soft fitted_medium
        fitted_hard fitted_wet field_on_wets wrong_tyre rain safety_car field_laps_left
    """,
)
STOP_LAP = BoosterConfig(
    40,
    {
        "objective": "reg:quantileerror",
        "quantile_alpha": WINDOW_QUANTILES,
        "max_depth": 5,
        "eta": 0.2,
        "subsample": 0.3,
        "colsample_bynode": 0.5,
        "min_child_weight": 100,
    },
    unconstrained="""
        stop_count laps_to_stop field_laps_left race_left tyre tyre_laps stint_laps stops
        field_stops field_tyre_laps field_longest_stint field_pitting rivals_stops switch_share
        wrong_tyre field_on_wets usual_stops recent_pace position places_lost_by_stop
    """,
)
RETIREMENT = BoosterConfig(
    35,
    {
        "objective": "binary:logistic",
        "max_depth": 2,
        "eta": 0.25,
        "subsample": 0.5,
        "min_child_weight": 6,
        "base_score": 0.06,
    },
    monotone_increasing="""
        race_left laps_left overdue time_lost time_lost_lag_1 net_position recent_pace
        team_retirements street
    """,
    unconstrained="sprint",
)
LINEAR_INPUTS = """
    track_position clear_air usable_pace tyre_offset momentum lap_times slow_lap slow_lap_1 held_up
    expected_pace
"""
# It reads few inputs that change within a lap, since its steps would add noise to the path.
REGRESSOR = BoosterConfig(
    120,
    {
        "max_depth": 4,
        "eta": 0.1,
        "subsample": 0.8,
        "colsample_bynode": 0.5,
        "min_child_weight": 400,
        "base_score": 0.0,
    },
    monotone_increasing="penalty",
    unconstrained=" ".join(each.name for group in REGRESSOR_INPUTS.values() for each in group),
)
PARAMETER_DECAY_PER_LAP = 0.9  # λ of the labels that the parameters are fitted to


def fit_model(name: str, samples: Samples) -> Model:
    """Fit every part of a model on all the given rows."""
    model = fit_linear_model(name, samples)
    rows = build_model_rows(samples.features, model)
    targets = compute_regressor_targets(rows, samples.labels, model)
    return replace(model, score=fit_regressor(rows, targets))


def fit_linear_model(name: str, samples: Samples) -> Model:
    """Fit everything but the regressor, which is left with no trees."""
    features, labels = samples
    prior = ModelParameters()
    fold_masks = _split_races(labels)
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        compound = pool.submit(fit_compound, COMPOUND, features, labels)
        stop_lap = pool.submit(fit_stop_lap, STOP_LAP, features, labels)
        subsets = [samples.select_timestamps(~mask) for mask in fold_masks]
        strategy, *fold_strategies = (
            StrategyModel(*boosters, compound.result(), stop_lap.result())
            for boosters in pool.map(fit_stop_boosters, [samples, *subsets])
        )
    planned = build_planned_rows(features, predict_plans(features, strategy, prior), prior)
    retirement = RETIREMENT.fit(
        planned.arrays,
        features.running > 0,
        labels.weight,
        labels.retired,
        offset=features.season_retirement_log_odds,
    )
    rows = add_retirement_risk(planned, retirement)
    linear_weights, scale_weights = fit_linear_score(rows, labels, LINEAR_INPUTS.split())
    model = Model(
        name=name,
        through=RaceKey.from_order(int(labels.race.max())),
        race_count=len(np.unique(labels.race)),
        score=xgboost.Booster(),
        linear_weights=linear_weights,
        strategy=strategy,
        retirement=retirement,
        error_scale_weights=scale_weights,
        parameters=prior,
    )
    finish_times = build_finish_times(rows, model)
    returns = compute_lambda_returns(
        predict_events(finish_times, rows), rows.laps_to_run[:, 0], labels, PARAMETER_DECAY_PER_LAP
    )
    # A single race has no other to fit on.
    folds = [*map(Fold, fold_masks, fold_strategies)] or [Fold(labels.race[:, 0] > 0, strategy)]
    return replace(model, parameters=fit_parameters(model, samples, returns, folds))


def fit_stop_boosters(samples: Samples) -> tuple[xgboost.Booster, xgboost.Booster]:
    """Fit how many stops teams make, and whether they make one under a flag."""
    features, labels = samples
    prior = ModelParameters()
    stops = fit_stops(STOPS, features, labels, prior)
    survival = compute_survival(features, predict_stop_scores(features, stops, prior), prior)
    inputs = build_cheap_stop_inputs(features, survival)
    return stops, CHEAP_STOP.fit(
        inputs, can_stop_cheaply(features), labels.weight, labels.took_cheap_stop
    )


def fit_regressor(
    rows: ModelRows, targets: RegressorTargets, extra_inputs: Mapping[str, Array] | None = None
) -> xgboost.Booster:
    """Fit the regressor on its usual inputs and on `extra_inputs`."""
    extra_inputs = extra_inputs or {}
    config = REGRESSOR.add_inputs(extra_inputs)
    return config.fit({**rows.arrays, **extra_inputs}, *targets)


def _split_races(labels: Labels) -> list[Array]:
    """Mask the timestamps of two alternating sets of races, or of none if there is one race."""
    is_odd = np.unique(labels.race[:, 0], return_inverse=True)[1] % 2 == 1
    return [is_odd, ~is_odd] if is_odd.any() else []
