"""An unambiguous argument is converted, and any other raises `LapcastError`."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import lapcast
from lapcast import WhatIf, arguments

DEMO_RACE = lapcast.load("demo")
ENTRY = DEMO_RACE.entries.set_index("driver").loc["VAL"]
VALID_ARGUMENTS = {
    "load": {"source": DEMO_RACE, "race": "demo", "laps": 58},
    "forecast": {"race": DEMO_RACE, "lap": 20, "explain": True, "since": 19},
    "explain": {"race": DEMO_RACE, "lap": 20, "driver": "VAL", "since": 19, "target": "p_win"},
    "simulate": {"race": DEMO_RACE, "lap": 20, "what_if": (), "runs": 50, "seed": 0},
    "compare_strategies": {"race": DEMO_RACE, "lap": 20},
    "standings": {"race": DEMO_RACE, "lap": 20, "teams": False},
    "battles": {"race": DEMO_RACE, "lap": 20},
    "pace": {"race": DEMO_RACE, "lap": 20},
    "sample_results": {"race": DEMO_RACE, "lap": 20, "sample_count": 5, "seed": 0},
    "build_report": {"race": DEMO_RACE, "driver": "VAL"},
    "plot_forecast": {"race": DEMO_RACE, "column": "p_win"},
    "stream_forecasts": {"url": "http://127.0.0.1:9"},
    "dataset": {"seasons": 2024},
    "score": {"forecasts": "odds.csv"},
}
INVALID_VALUES = [-5, 2.5, np.nan, np.inf, "x\0y", b"20", [[1]], {"a": 1}, object(), 1j, pd.NA]
simulate_lap_20 = partial(lapcast.simulate, DEMO_RACE, 20, runs=50)


@pytest.mark.parametrize(
    ("function", "parameter"), [(f, name) for f, names in VALID_ARGUMENTS.items() for name in names]
)
def test_every_parameter_rejects_invalid_values(function, parameter):
    for value in INVALID_VALUES:
        with pytest.raises(lapcast.LapcastError):
            getattr(lapcast, function)(**VALID_ARGUMENTS[function] | {parameter: value})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lapcast.load("demo", laps=-5), "`laps` is -5. It must be an integer from 1 to"),
        (lambda: lapcast.load("demo", laps=0), "`laps` is 0"),
        (lambda: lapcast.forecast(DEMO_RACE, lap=True), "`lap` is True"),
        (lambda: lapcast.forecast(DEMO_RACE, explain="no"), "True or False"),
        (lambda: lapcast.explain(DEMO_RACE, target="win"), "`target` is 'win'. .* p_win, p_podium"),
        (lambda: lapcast.sample_results(DEMO_RACE, 1, 100_001), "`sample_count` .* 1 to 100000"),
        (lambda: lapcast.stream_forecasts("http://127.0.0.1:9", -1), "`delay` is -1"),
        (lambda: lapcast.dataset("2025-12"), "`seasons` is '2025-12'"),
        (lambda: lapcast.dataset(np.int64(2026)), "lapcast fetch"),
        (lambda: simulate_lap_20(what_if="snow"), "'snow'"),
        (
            lambda: simulate_lap_20(what_if=WhatIf("stay out", "VAL", laps=2.5)),
            r"`what_if\.laps` is 2.5",
        ),
        (lambda: simulate_lap_20(what_if=WhatIf("stop", "VAL", tyre=1)), r"`what_if\.tyre` is 1"),
    ],
)
def test_errors_name_the_parameter_and_the_value(call, message):
    with pytest.raises(lapcast.LapcastError, match=message):
        call()


@pytest.mark.parametrize(
    "function", [lapcast.forecast, lapcast.battles, lapcast.pace, lapcast.list_events]
)
def test_a_lap_is_accepted_as_text_or_any_numeric_type(function):
    expected = function(DEMO_RACE, 20)
    for lap in ("20", 20.0, np.int64(20)):
        pd.testing.assert_frame_equal(function(DEMO_RACE, lap), expected)


@pytest.mark.parametrize(
    "value", [np.int64(2026), "2026", 2026.0, ["2026"], np.array([2026]), pd.Series([2026])]
)
def test_a_season_is_accepted_as_a_scalar_or_a_collection(value):
    assert arguments.parse_seasons("seasons", value) == [2026]


def test_a_driver_is_accepted_as_a_car_number_or_name():
    expected = lapcast.explain(DEMO_RACE, 20, "VAL").values
    for driver in (int(ENTRY["number"]), ENTRY["number"], ENTRY["name"], ENTRY["name"].split()[-1]):
        assert (lapcast.explain(DEMO_RACE, 20, driver).values == expected).all()


@pytest.mark.parametrize(
    ("options", "equivalent"),
    [
        ({"runs": 1e2}, {"runs": 100}),
        ({"what_if": None}, {}),
        ({"what_if": "VSC"}, {"what_if": WhatIf("vsc")}),
        ({"what_if": "Safety Car"}, {"what_if": WhatIf("safety car")}),
        (
            {"what_if": [{"kind": "penalty", "driver": int(ENTRY["number"]), "seconds": "10"}]},
            {"what_if": WhatIf("penalty", "VAL", seconds=10)},
        ),
    ],
    ids=range(5),
)
def test_simulate_converts_its_arguments(options, equivalent):
    pd.testing.assert_frame_equal(simulate_lap_20(**options), simulate_lap_20(**equivalent))


def test_runs_and_seed_have_no_effect():
    pd.testing.assert_frame_equal(simulate_lap_20(seed=None), simulate_lap_20(runs=7, seed=7))
