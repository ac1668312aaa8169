"""The feature rows joined to every stage that precedes the score."""

from typing import TYPE_CHECKING

import numpy as np

from lapcast.features.rows import FeatureRows
from lapcast.features.stage import Feature, Stage, declare
from lapcast.forecasting.boosters import predict_masked
from lapcast.forecasting.pairwise import scale_odds
from lapcast.forecasting.parameters import ModelParameters
from lapcast.forecasting.score_inputs import (
    RelativeInputs,
    ScoreInputs,
    compute_relative_inputs,
    compute_score_inputs,
)
from lapcast.forecasting.strategy.plans import StrategyPlans
from lapcast.forecasting.time_components import TimeComponents, compute_time_components

if TYPE_CHECKING:
    from xgboost import Booster


class PlannedRows(FeatureRows, StrategyPlans, TimeComponents, ScoreInputs, RelativeInputs):
    """The feature rows, the plans, and the arithmetic that follows from both."""


class RetirementRisk(Stage):
    """The output of the retirement booster."""

    retirement_risk: Feature = declare("Risk of retiring", "", "Probability of retiring from now")


class ModelRows(PlannedRows, RetirementRisk):
    """Every input of the finish-time distribution. `lapcast.dataset` exports these."""


def build_planned_rows(
    features: FeatureRows, plans: StrategyPlans, parameters: ModelParameters
) -> PlannedRows:
    """Derive the time components and the score's inputs from `plans`."""
    components = compute_time_components(features, plans, parameters)
    score_inputs = compute_score_inputs(features, plans, components, parameters)
    relative = compute_relative_inputs(features, plans, score_inputs.net_position)
    return PlannedRows.from_stages(features, plans, components, score_inputs, relative)


def add_retirement_risk(rows: PlannedRows, booster: "Booster") -> ModelRows:
    """Join the prediction of the retirement `booster`, at the season's odds, to `rows`."""
    risk = predict_masked(booster, rows.arrays, (rows.running > 0) & (rows.finished == 0))
    risk = scale_odds(risk, np.exp(rows.season_retirement_log_odds))
    return ModelRows.from_stages(rows, RetirementRisk(retirement_risk=risk))
