"""The paper's four learners, with its selected hyperparameters and its search grids."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

Hyperparameters = dict[str, Any]

PAPER_HYPERPARAMETERS: dict[str, Hyperparameters] = {
    "XGBoost": {
        "learning_rate": 0.005,
        "n_estimators": 1500,
        "max_depth": 4,
        "colsample_bytree": 0.4,
        "subsample": 0.3,
    },
    "LightGBM": {
        "learning_rate": 0.025,
        "n_estimators": 150,
        "max_depth": 4,
        "colsample_bytree": 0.4,
        "subsample": 0.3,
    },
    "Random Forest": {
        "max_depth": 7,
        "max_features": 55,
        "min_samples_split": 2,
        "n_estimators": 900,
    },
    "Extra Trees": {
        "max_depth": 12,
        "max_features": 55,
        "min_samples_split": 200,
        "n_estimators": 1400,
    },
}
# The paper gives each range's endpoints and size. The interior values are assumed.
BOOSTING_GRID = {
    "learning_rate": [0.005, 0.01, 0.015, 0.025, 0.04],
    "n_estimators": [150, 400, 800, 1500],
    "max_depth": [4, 6, 8, 10],
    "colsample_bytree": [0.4, 0.6, 0.85],
    "subsample": [0.3, 0.6],
}
BAGGING_GRID = {
    "n_estimators": [200, 500, 900, 1400],
    "max_depth": [5, 7, 9, 12, 16],
    "max_features": [10, 20, 30, 40, 55],
    "min_samples_split": [2, 10, 50, 100, 200],
}


def build_search_grid(learner: str) -> list[Hyperparameters]:
    """Build every combination of hyperparameters that the paper searched for `learner`."""
    ranges: dict[str, Any] = (
        BOOSTING_GRID if "learning_rate" in PAPER_HYPERPARAMETERS[learner] else BAGGING_GRID
    )
    return [dict(zip(ranges, values, strict=True)) for values in product(*ranges.values())]


@dataclass(frozen=True)
class Trial:
    """One experiment's learner, hyperparameters, feature columns and training rows."""

    learner: str
    hyperparameters: Hyperparameters
    features: list[str]
    first_season: int = 2019
    row_stride: int = 1  # train on every nth row, since consecutive laps are highly correlated

    def fit(self, rows: pd.DataFrame, before_season: int = 9999) -> Any:
        """Fit and return an estimator on the seasons from `first_season` to `before_season` - 1."""
        mask = rows["year"].between(self.first_season, before_season - 1)
        rows = rows.iloc[np.flatnonzero(mask)[:: self.row_stride]]
        return self._create_estimator().fit(self.build_inputs(rows), rows["points"])

    def build_inputs(self, rows: pd.DataFrame) -> Any:
        """Build the `(row, feature)` matrix. NaN becomes -1 for every learner except XGBoost."""
        matrix = rows[["year", "lap", *self.features]].to_numpy(np.float32)
        return matrix if self.learner == "XGBoost" else np.nan_to_num(matrix, nan=-1)

    def _create_estimator(self) -> Any:
        from lightgbm import LGBMRegressor
        from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
        from xgboost import XGBRegressor

        hyperparameters = self.hyperparameters | {"n_jobs": 1, "random_state": 0}
        if self.learner == "LightGBM":
            return LGBMRegressor(**hyperparameters, subsample_freq=1, verbose=-1)
        estimator_classes = {
            "XGBoost": XGBRegressor,
            "Random Forest": RandomForestRegressor,
            "Extra Trees": ExtraTreesRegressor,
        }
        return estimator_classes[self.learner](**hyperparameters)
