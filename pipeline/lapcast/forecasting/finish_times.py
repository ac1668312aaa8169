"""From the feature rows to each car's finish time: the time components plus the scores."""

from collections.abc import Mapping

import numpy as np

from lapcast.common.arrays import compute_median, fill_nan
from lapcast.common.schema import Array
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.error_scale import compute_error_scale
from lapcast.forecasting.model import Model
from lapcast.forecasting.model_rows import ModelRows, add_retirement_risk, build_planned_rows
from lapcast.forecasting.pairwise import scale_odds
from lapcast.forecasting.parameters import ModelParameters
from lapcast.forecasting.position_probabilities import FinishTimeDistribution
from lapcast.forecasting.score_inputs import count_scored_laps
from lapcast.forecasting.scores import compute_linear_score, predict_score
from lapcast.forecasting.strategy.plans import predict_plans

TIMING_RESOLUTION_SECONDS = 0.01
MIDFIELD_POSITION = 5  # a unit, on which only the meaning of the fitted ratios depends


def build_model_rows(features: FeatureRows, model: Model) -> ModelRows:
    """Apply the boosters that precede the score."""
    plans = predict_plans(features, model.strategy, model.parameters)
    rows = build_planned_rows(features, plans, model.parameters)
    return add_retirement_risk(rows, model.retirement)


def predict_finish_times(
    rows: ModelRows, model: Model, extra_inputs: Mapping[str, Array] | None = None
) -> FinishTimeDistribution:
    """Apply the scores of `model`. `extra_inputs` are those of its `extra_features`."""
    return build_finish_times(rows, model, predict_score(rows, model, extra_inputs))


def compute_linear_factor(rows: ModelRows, parameters: ModelParameters) -> Array:
    """Compute the factor that converts the linear score to seconds of finish time."""
    race_left, _, wet = _get_conditions(rows)
    ratio = race_left**parameters.score_race_left_exponent * parameters.score_wet_ratio**wet
    return np.asarray(parameters.score_ratio * ratio * count_scored_laps(rows))


def build_finish_times(
    rows: ModelRows, model: Model, score: Array | float = 0
) -> FinishTimeDistribution:
    """Build the distribution around the time components, the linear score and the regressor's."""
    parameters, racing, running = model.parameters, rows.finished == 0, rows.running > 0
    race_left, position, wet = _get_conditions(rows)
    scale = (
        compute_error_scale(rows, model.error_scale_weights)
        * parameters.scale_ratio
        * race_left**parameters.scale_race_left_exponent
        * position**parameters.scale_position_exponent
        * parameters.scale_wet_ratio**wet
        * np.exp(parameters.scale_season_exponent * rows.season_log_dispersion)
    )
    scale = np.where(racing, scale, TIMING_RESOLUTION_SECONDS)
    linear_seconds = compute_linear_score(rows, model.linear_weights) * compute_linear_factor(
        rows, parameters
    )
    seconds = rows.sum_components() + linear_seconds + racing * score * scale
    # A safety car can erase a deficit, if there are laps left for one.
    deficit = fill_nan(seconds - compute_median(seconds, running), 0).clip(0)
    recoverable = deficit * (rows.laps_to_run / parameters.switch_laps).clip(max=1)
    incident_odds = (
        parameters.incident_odds
        * race_left**parameters.incident_race_left_exponent
        * position**parameters.incident_position_exponent
    )
    retirement = scale_odds(
        rows.retirement_risk,
        parameters.retirement_odds_ratio * position**-parameters.retirement_position_exponent,
    )
    follows_winner = racing & np.isfinite(rows.since_flag)
    earliest = fill_nan(rows.since_flag, 0) + rows.penalty + 10 * TIMING_RESOLUTION_SECONDS
    return FinishTimeDistribution(
        seconds=seconds,
        first_stop_probability=rows.first_stop,
        second_stop_probability=rows.second_stop,
        third_stop_probability=rows.third_stop,
        first_stop_seconds=rows.first_stop_cost,
        second_stop_seconds=rows.second_stop_cost,
        third_stop_seconds=rows.third_stop_cost,
        scale=scale,
        wide_probability=racing * parameters.wide_odds / (1 + parameters.wide_odds),
        wide_scale=scale + parameters.wide_scale_per_deficit * recoverable,
        incident_probability=racing * incident_odds / (1 + incident_odds),
        incident_seconds=np.full_like(seconds, parameters.incident_seconds),
        retirement_probability=np.where(running, retirement, 1),
        earliest_seconds=np.where(follows_winner, earliest, -1e4),
    )


def _get_conditions(rows: ModelRows) -> tuple[Array, Array, Array]:
    """Return the share of the race left, the relative net position, and the share on wets."""
    return (
        rows.race_left + 1 / rows.grand_prix_laps,
        rows.net_position / MIDFIELD_POSITION,
        fill_nan(rows.field_on_wets, 0),
    )
