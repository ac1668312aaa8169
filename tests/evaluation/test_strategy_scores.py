import numpy as np
import pandas as pd
import pytest

from lapcast.evaluation import strategy_scores
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.priors.race_pace import HARD, MEDIUM, SOFT
from lapcast.simulation.demo import build_demo_race


def test_the_observed_stop_is_the_first_after_the_forecast_lap():
    rows = pd.DataFrame(
        strategy_scores.forecast_next_stops(Forecaster(Library()), build_demo_race())
    )
    # Car 1 on laps 5, 15 and 25. From lap 35 on, no car stops.
    observed = rows.loc[[1, 21, 41], ["in_lap", "fitted"]].to_numpy().tolist()
    assert observed == [[24, MEDIUM], [24, MEDIUM], [32, HARD]]
    assert rows["in_lap"][60:].isna().all()


def test_a_retirement_before_a_safety_car_is_given_to_both_sides(forecaster, load_real_race):
    rows = pd.DataFrame(
        strategy_scores.compare_safety_car_what_ifs(forecaster, load_real_race("2021-22"))
    )
    assert set(rows["lap"]) == {51}  # its timestamp is the end of lap 52
    assert (rows.query("driver == 'LAT'")[["what_if", "ignored"]] == 0).all(axis=None)
    assert not np.allclose(rows["what_if"], rows["ignored"])
    leader = rows.query("driver == 'HAM'").set_index("asked")
    assert set(leader.index) == {"just before it", "on the lap before"}
    assert (leader["ignored"] > leader["what_if"]).all()  # neither timestamp is under the flag


def test_the_safety_car_ratio_pools_the_squared_errors():
    rows = pd.DataFrame(
        {"lap": [10, 20], "what_if": [11, 9], "ignored": [10, 14], "later": [10, 10]}
    )
    scores = strategy_scores.score_safety_car_what_ifs(rows.assign(year=2021, round=1))
    assert scores["safety cars"] == 2
    assert scores["ratio"] == pytest.approx(1 / np.sqrt(8), abs=0.001)


def test_windows_are_scored_on_actual_stops_and_confident_forecasts_on_all_rows():
    forecasts = pd.DataFrame(
        [
            (0.95, 20, 20, 20, 20, SOFT, SOFT),
            (0.95, 20, 20, 20, np.nan, HARD, np.nan),
            (0.50, 20, 22, 24, 30, MEDIUM, SOFT),
            (0.50, 20, 22, 24, 24, HARD, HARD),
        ],
        columns=["p_stop", "pit_from", "pit_lap", "pit_to", "in_lap", "tyre", "fitted"],
    )
    scores = strategy_scores.score_stop_forecasts(forecasts)
    assert scores["stops inside the window"] == 66.7
    assert scores["one-lap calls at 90%"] == 2
    assert scores["came true"] == scores["never stopped"] == 50
    assert (scores["tyre right"], scores["always hard"]) == (66.7, 33.3)
