"""Attribution of one forecast relative to an average car, or to another driver.

The `shap_*` columns are grouped into the few reasons that the page displays.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from lapcast.features.rows import FeatureRows
from lapcast.features.stage import Feature
from lapcast.forecasting.model_rows import RetirementRisk
from lapcast.forecasting.score_inputs import ScoreInputs
from lapcast.forecasting.strategy.plans import StrategyPlans
from lapcast.race.position_matrix import POSITION_COLUMN_PATTERN

SINKHORN_ITERATION_COUNT = 200


class Contribution(NamedTuple):
    """How one `shap_*` column is displayed."""

    label: str
    value_column: str | None = None  # the feature whose value is shown beside the label
    unit: str = ""

    @classmethod
    def from_feature(cls, feature: Feature, value_feature: Feature | None = None) -> Self:
        """Take the label from `feature`, and the value and unit from `value_feature` if given."""
        value_feature = value_feature or feature
        return cls(feature.label, value_feature, value_feature.unit)


def _build_score_contributions(value_features: dict[Feature, Feature]) -> dict[str, Contribution]:
    """Build the contributions of score inputs, each displayed with an unscaled feature's value."""
    return {
        score_input.name: Contribution.from_feature(score_input, value_feature)
        for score_input, value_feature in value_features.items()
    }


# By displayed reason, and then by the name of the column after `shap_`.
CONTRIBUTION_GROUPS: dict[str, dict[str, Contribution]] = {
    "Track position": _build_score_contributions(
        {
            ScoreInputs.track_position: ScoreInputs.net_position,
            ScoreInputs.clear_air: ScoreInputs.net_position,
        }
    ),
    "Gaps": {"gap": Contribution.from_feature(FeatureRows.gap)},
    "Pit stops": {"stops": Contribution.from_feature(StrategyPlans.stops_to_come)},
    "Penalties": {"penalty": Contribution.from_feature(FeatureRows.penalty)},
    "Tyres": {
        **_build_score_contributions({ScoreInputs.tyre_offset: ScoreInputs.tyre_pace}),
        "wrong_tyre": Contribution.from_feature(FeatureRows.wrong_tyre),
    },
    "Pace": {
        **_build_score_contributions(
            {
                ScoreInputs.usable_pace: FeatureRows.pace,
                ScoreInputs.lap_times: FeatureRows.race_pace,
                ScoreInputs.momentum: FeatureRows.recent_pace,
                ScoreInputs.held_up: FeatureRows.traffic,
                ScoreInputs.slow_lap: FeatureRows.time_lost,
                ScoreInputs.slow_lap_1: FeatureRows.time_lost_lag_1,
            }
        ),
        "rivals": Contribution("The rivals' own scores"),
    },
    "Car and form": {
        **_build_score_contributions({ScoreInputs.expected_pace: FeatureRows.prior_pace}),
        "preview": Contribution("The preview's view, on the grid only"),
    },
    "Uncertainty": {
        "uncertainty": Contribution("Room left for an upset", FeatureRows.laps_left, "laps left"),
        "conditions": Contribution("The circuit, the weather and the flag"),
    },
    "Retirement": {
        "retirement_risk": Contribution(
            "Risk of retiring, his and his rivals'", RetirementRisk.retirement_risk
        ),
        "out": Contribution("Cars out of the race", FeatureRows.cars_running, "running"),
        "rules": Contribution("Classification, and part points for a short race"),
    },
}
CONTRIBUTIONS = {
    name: (reason, contribution)
    for reason, group in CONTRIBUTION_GROUPS.items()
    for name, contribution in group.items()
}


def get_driver_row(table: pd.DataFrame, driver: str, lap: int) -> "pd.Series[float]":
    """Return the last row of `table` for `driver` on `lap`."""
    mask = (table["lap"].to_numpy() == lap) & (table["driver"].to_numpy() == driver)
    return table.iloc[int(mask.nonzero()[0][-1])]


def build_waterfall(table: pd.DataFrame, driver: str, lap: int) -> pd.DataFrame:
    """List the contributions that lead from an average car's expected points to `driver`'s.

    Returns:
        A row per contribution: `reason`, `label`, `unit`, the feature's `value` (NaN if it has
        none), and `change` in points.
    """
    row = get_driver_row(table, driver, lap).to_dict()
    rows = [
        (
            reason,
            contribution.label,
            contribution.unit,
            row.get(contribution.value_column),
            row[f"shap_{name}"],
        )
        for name, (reason, contribution) in CONTRIBUTIONS.items()
    ]
    columns = ["reason", "label", "unit", "value", "change"]
    return pd.DataFrame(rows, columns=columns).astype({"value": float})


def sum_by_reason(waterfall: pd.DataFrame) -> "pd.Series[float]":
    """Sum a waterfall's `change` by reason, in the order of `CONTRIBUTION_GROUPS`."""
    return (
        waterfall.groupby("reason")["change"]
        .sum()
        .reindex(list(CONTRIBUTION_GROUPS), fill_value=0.0)
    )


class HeadToHead(NamedTuple):
    """The comparison of two drivers' forecasts."""

    first_ahead_probability: float
    points_by_reason: "pd.Series[float]"  # the first driver's minus the second's


def compare_drivers(table: pd.DataFrame, lap: int, first: str, second: str) -> HeadToHead:
    """Compute the probability that `first` finishes ahead of `second`, and their points difference.

    The joint distribution of the two positions is assumed to have maximum entropy, given each
    car's marginal and that the positions differ. Sinkhorn scaling finds it.
    """
    first_marginal, second_marginal = (
        get_driver_row(table, driver, lap).filter(regex=POSITION_COLUMN_PATTERN).to_numpy(float)
        for driver in (first, second)
    )
    off_diagonal, column_scale = 1 - np.eye(len(first_marginal)), second_marginal
    for _ in range(SINKHORN_ITERATION_COUNT):
        row_scale = first_marginal / (off_diagonal @ column_scale + 1e-12)
        column_scale = second_marginal / (off_diagonal @ row_scale + 1e-12)
    joint = np.outer(row_scale, column_scale)
    ahead, behind = np.triu(joint, 1).sum(), np.tril(joint, -1).sum()
    first_points, second_points = (
        sum_by_reason(build_waterfall(table, driver, lap)) for driver in (first, second)
    )
    probability = float(ahead / (ahead + behind)) if ahead + behind else 0.5
    return HeadToHead(probability, first_points - second_points)
