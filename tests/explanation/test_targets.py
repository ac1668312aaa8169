"""Contributions to a probability lead from a known base value to the forecast."""

import numpy as np
import pytest

import lapcast

pytestmark = pytest.mark.parametrize("target", ["p_win", "p_podium", "p_points"])


def assert_contributions_add_up(race, lap, since, target, scoring_position_count=10):
    """Check the sums against separate forecasts, since `base_values` is derived from them."""
    forecasts = lapcast.forecast(race, lap).set_index("driver")[target]
    position_count = {"p_win": 1, "p_podium": 3, "p_points": scoring_position_count}[target]
    explanation = lapcast.explain(race, lap, since=since, target=target)
    drivers = [name.split(",")[0] for name in explanation.instance_names]
    if since is None:
        base = position_count / len(forecasts)
    else:
        base = lapcast.forecast(race, since).set_index("driver")[target][drivers].to_numpy()
    expected = forecasts[drivers].to_numpy()
    assert base + explanation.values.sum(1) == pytest.approx(expected, abs=1e-5)
    assert explanation.base_values == pytest.approx(base, abs=1e-5)


@pytest.mark.parametrize(("lap", "since"), [(0, None), (40, None), (58, None), (1, 0), (58, 56)])
def test_contributions_add_up_in_the_demo(lap, since, target):
    assert_contributions_add_up(lapcast.load("demo"), lap, since, target)


@pytest.mark.parametrize(
    ("name", "lap", "since", "scoring_position_count"),
    [("2021-10-sprint", 17, 15, 3), ("2023-4-sprint", 4, 1, 8), ("2021-22", 54, 52, 10)],
)
def test_contributions_add_up_in_sprints_and_with_cars_out(
    load_real_race, name, lap, since, scoring_position_count, target
):
    for earlier_lap in (None, since):
        race = load_real_race(name)
        assert_contributions_add_up(race, lap, earlier_lap, target, scoring_position_count)


def test_a_retired_driver_loses_the_probability_to_the_retirement(load_real_race, target):
    race = load_real_race("2022-12")  # LEC crashes from the lead on lap 18
    change = lapcast.explain(race, 20, "LEC", since=17, target=target)
    before = lapcast.forecast(race, 17).set_index("driver").loc["LEC", target]
    assert change.values.sum() == pytest.approx(-before, abs=1e-5)
    assert change.feature_names[np.argmin(change.values)] in ("Retirements", "Trouble")


def test_the_model_explains_the_probability_and_the_rules_do_not(target):
    explanation = lapcast.explain("demo", 20, target=target)
    totals = dict(zip(explanation.feature_names, np.abs(explanation.values).sum(0), strict=True))
    assert totals["Classification, and part points for a short race"] < 1e-4 < max(totals.values())
    assert lapcast.forecast("demo", 20, explain=True)["shap_base"][0] == pytest.approx(
        101 / len(lapcast.load("demo").entries)
    )
