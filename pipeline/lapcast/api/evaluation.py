"""Training tables, and scores of a user's forecasts."""

import os
from collections.abc import Iterable

import pandas as pd

from lapcast import arguments
from lapcast.api.notes import attach_notes
from lapcast.forecasting.forecaster import get_forecaster
from lapcast.library import Library


def dataset(seasons: int | Iterable[int]) -> pd.DataFrame:
    """Build a training table, with a row for every completed lap of the stored Grands Prix.

    The columns are the keys (`year`, `round`, `driver`, `lap`), the `split`, `position`, the
    targets (`points`, `finish`, `retired`), our forecast (`lapcast_points`) and the features
    (`x_*`), which hold only what was known as that driver crossed the line.

    Args:
        seasons: A season or several, such as `range(2021, 2025)`.
    """
    from lapcast.evaluation.dataset import build_dataset

    seasons, library = arguments.parse_seasons("seasons", seasons), Library()
    return build_dataset(library, get_forecaster(library), seasons)


def score(forecasts: pd.DataFrame | str | os.PathLike[str]) -> pd.DataFrame:
    """Score your forecasts, Lapcast's and the position lookup's on the rows that you give.

    There is a row per measure. `difference` is yours minus ours, and `low` and `high` are its 95%
    interval, from resampling whole races.

    Args:
        forecasts: A table, or the path of one, with `year`, `round`, `driver` and `lap` (0 for
            the grid), and any of `expected_points`, `p_win`, `p_podium` and `p_points`. Decimal
            or American odds go in `odds_win`, `odds_podium` or `odds_points`.
    """
    from lapcast.evaluation.comparison import compare_forecasts
    from lapcast.sources.files.forecasts_file import read_forecasts

    user_forecasts = read_forecasts(arguments.parse_table_or_path("forecasts", forecasts))
    library = Library()
    table = compare_forecasts(library, get_forecaster(library), user_forecasts)
    return attach_notes(table, table.attrs["notes"])
