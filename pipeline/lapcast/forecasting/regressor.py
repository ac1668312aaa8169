"""The regressor in scikit-learn's interface. Serving needs only its booster."""

from typing import Any

import pandas as pd
from xgboost import XGBRegressor


class RowRegressor(XGBRegressor):
    """An `XGBRegressor` that selects its inputs by name, so a table may hold other columns too."""

    def predict(self, X: Any, **options: Any) -> Any:
        """Predict the score of each row of `X`."""
        inputs = X[self.feature_names_in_] if isinstance(X, pd.DataFrame) else X
        return super().predict(inputs, **options)
