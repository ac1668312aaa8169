import numpy as np
import pandas as pd
import pytest

from lapcast.features.recent_results import compute_form_features
from lapcast.library.history import History
from lapcast.race.race import RaceKey

COLUMNS = ["round", "driver_id", "grid", "position", "status"]


def test_race_day_gain_counts_only_earlier_finishes_from_a_grid_slot():
    results = pd.DataFrame(
        [
            (1, "climber", 8, 2, "finished"),
            (1, "slider", 1, 3, "finished"),
            (2, "climber", 1, 20, "retired"),
            (2, "slider", 0, 5, "finished"),  # from the pit lane
            (3, "climber", 1, 10, "finished"),  # the race that is forecast
        ],
        columns=COLUMNS,
    ).assign(year=2030, sprint=False, team_id=lambda rows: rows["driver_id"])
    names = ["climber", "slider", "newcomer"]
    entries = pd.DataFrame({"driver_id": names, "team_id": names})
    form = compute_form_features(RaceKey(2030, 3), entries, History(results=results))
    assert form.race_day_gain == pytest.approx([np.log(4), np.log(1 / 3), np.nan], nan_ok=True)
