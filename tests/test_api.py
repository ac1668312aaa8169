"""The public API, as a notebook uses it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lapcast
from lapcast.features.rows import FeatureRows
from lapcast.library import Library
from lapcast.race.race import RaceKey
from lapcast.sources.fastf1.frames import export_laps
from lapcast.sources.fastf1.private import patch_fastf1
from lapcast.sources.jolpica.client import Client
from lapcast_dashboard.cli.main import main
from tests.sources.internet import internet, services  # noqa: F401

KEY_COLUMNS = ["year", "round", "driver", "lap"]


@pytest.fixture
def stored_races(full_library):
    """Five real races and the history, in this test's library."""
    library = Library()
    (library.home / "races").mkdir(parents=True)
    shutil.copy(full_library.history_path, library.history_path)
    for key in (RaceKey(2023, 1), *(RaceKey(year, n) for year in (2024, 2025) for n in (1, 4))):
        shutil.copy(full_library.get_race_path(key), library.get_race_path(key))


@pytest.fixture
def load_session(services):  # noqa: F811
    """A function that loads a session with real FastF1, from stored responses."""
    import fastf1

    def load_by_name(*name, **options):
        with patch_fastf1(Client(Library().home, lambda _: None)):
            fastf1_session = fastf1.get_session(*name)
            fastf1_session.load(telemetry=False, **options)
        return fastf1_session

    return load_by_name


def test_a_fastf1_session_provides_race_control_weather_and_distance(load_session):
    race = lapcast.load(load_session(2026, "China", "S"))
    assert (race.key, race.distance, race.circuit_id) == ((2026, 2, True), 19, "shanghai")
    assert "SAFETY CAR DEPLOYED" in set(race.messages["text"])
    assert len(race.weather) > 30
    leader = lapcast.forecast(race, lap=19).loc[0]
    assert leader[["driver", "expected_points"]].tolist() == ["RUS", 8]


def test_session_laps_equal_the_session_and_filtered_laps_are_rejected(load_session):
    baku = load_session(2018, "Azerbaijan", "R")
    expected = lapcast.forecast(baku, lap=30)
    pd.testing.assert_frame_equal(lapcast.forecast(baku.laps, lap=30), expected)
    assert lapcast.forecast(baku, lap=0).loc[0, "driver"] == "VET"  # from the session's own grid
    truncated_race = lapcast.load(baku.laps[baku.laps["LapNumber"] <= 35])
    assert "CHEQUERED FLAG" not in set(truncated_race.messages["text"])
    pd.testing.assert_frame_equal(lapcast.forecast(truncated_race, lap=30), expected)
    for filtered in (baku.laps.pick_quicklaps(), baku.laps.pick_drivers(["HAM", "VET"])):
        with pytest.raises(lapcast.LapcastError, match="filtered"):
            lapcast.load(filtered)
    race_from_table = lapcast.load(pd.DataFrame(baku.laps), race="2018-4")
    assert race_from_table.laps["time"].equals(lapcast.load(baku).laps["time"])


def test_an_unloaded_or_non_race_session_is_rejected(load_session):
    with pytest.raises(lapcast.LapcastError, match=r"session\.load"):
        lapcast.load(load_session(2018, "Azerbaijan", "R", laps=False))
    with pytest.raises(lapcast.LapcastError, match="is Qualifying"):
        lapcast.load(load_session(2018, "Azerbaijan", "R", laps=False).event.get_session("Q"))


def test_a_name_a_path_and_a_table_give_the_forecast_of_the_command_line(stored_races, tmp_path):
    laps = export_laps(lapcast.load("2025-bahrain"))
    laps.to_csv(tmp_path / "laps.csv")
    main(["predict", "2025-4", "--lap", "30", "--out", str(tmp_path / "out.parquet")])
    for source in ("2025-4", tmp_path / "laps.csv", laps):
        forecast = lapcast.forecast(source, lap=30)
        pd.testing.assert_frame_equal(forecast, pd.read_parquet(tmp_path / "out.parquet"))


def test_a_forecast_warns_of_missing_inputs(load_real_race):
    with pytest.warns(lapcast.DataNote, match="lacks: recent results"):
        table = lapcast.forecast(export_laps(load_real_race("2025-4")), lap=5)
    assert "race control" in table.attrs["notes"][0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lapcast.load(2025), "int is not a race"),
        (lambda: lapcast.load("2025-1"), "lapcast fetch 2025-1"),
        (lambda: lapcast.forecast("demo", lap=99), "no lap 99"),
        (lambda: lapcast.explain("demo", 5, "XYZ"), "not in this race"),
        (lambda: lapcast.explain("demo", 5, "VAL", since=7), "later `lap`"),
        (lambda: lapcast.dataset(2024), "lapcast fetch"),
    ],
)
def test_an_input_error_names_its_cause(call, message):
    with pytest.raises(lapcast.LapcastError, match=message):
        call()


def test_shap_plots_an_explanation_that_sums_to_the_forecast():
    import shap
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    points = {
        n: lapcast.forecast("demo", n).set_index("driver")["expected_points"] for n in (9, 45)
    }
    change = lapcast.explain("demo", lap=45, driver="bre", since=9)
    assert change.base_values == pytest.approx(points[9]["BRE"], abs=1e-4)
    assert change.base_values + change.values.sum() == pytest.approx(points[45]["BRE"], abs=1e-4)
    axes = shap.plots.waterfall(change, show=False)
    assert not any("_" in label.get_text() for label in axes.get_yticklabels())
    field_explanation = lapcast.explain("demo", lap=45)
    assert field_explanation.shape[0] == 19  # one car has crashed
    shap.plots.beeswarm(field_explanation, show=False)
    pyplot.close("all")


def test_a_what_if_changes_the_simulation():
    table = lapcast.simulate("demo", 20, what_if=lapcast.WhatIf("retire", "VAL"), runs=200)
    retired = table.set_index("driver").loc["VAL"]
    assert retired["p_retire"] == 1
    assert retired["change_expected_points"] < -5


@pytest.mark.parametrize("lap", [0, 20, 40, 57])
def test_plans_of_running_drivers_average_to_the_forecast(lap):
    plans = lapcast.compare_strategies("demo", lap)
    forecast = lapcast.forecast("demo", lap).query("p_retire < 1").set_index("driver")
    weighted = (plans["p_plan"] * plans["expected_points"]).groupby(plans["driver"]).sum()
    assert set(weighted.index) == set(forecast.index)
    assert plans.groupby("driver")["p_plan"].sum().to_numpy() == pytest.approx(1)
    assert (weighted - forecast["expected_points"]).abs().max() < 0.25


def test_safety_car_probability_falls_with_the_laps_left():
    grid, middle, end = (
        lapcast.compare_strategies("demo", lap).attrs["p_safety_car"] for lap in (0, 20, 56)
    )
    assert 0.8 > grid > middle > 5 * end > 0


def test_dataset_scores_are_paired_with_the_shipped_forecast(stored_races):
    rows = lapcast.dataset([2024, 2025])
    assert rows.groupby("year")["split"].first().tolist() == ["validation", "test"]
    assert rows[FeatureRows.position].corr(rows["position"]) > 0.99
    identical_scores = lapcast.score(
        rows[KEY_COLUMNS].assign(expected_points=rows["lapcast_points"])
    )
    assert identical_scores["laps"].tolist() == ["from 4", "from 4", "1-3", "1-3"]
    assert identical_scores[["difference", "low", "high"]].abs().max(axis=None) < 1e-9

    scores = lapcast.score(rows[KEY_COLUMNS].assign(expected_points=5.0)).iloc[1]
    scored = rows[rows["lap"] >= 4]
    assert (scores["measure"], scores["races"], scores["rows"]) == ("MAE", 4, len(scored))
    assert scores["yours"] == pytest.approx((scored["points"] - 5).abs().mean())
    assert scores["lapcast"] == pytest.approx((scored.points - scored.lapcast_points).abs().mean())
    assert 0 < scores["low"] < scores["difference"] < scores["high"]


def test_decimal_odds_are_normalised_to_remove_the_margin(stored_races, tmp_path, capsys):
    rows = ["2025;1;nor;0;1,25", "2025;1;VER;0;2,5", "2025;4;PIA;0;4", "2025;9;PIA;0;2"]
    odds = tmp_path / "odds.csv"
    odds.write_text("\n".join(["My odds", "Year;Round;Driver;Lap;Odds", *rows]))
    assert main(["evaluate", "--against", str(odds), "--out", str(tmp_path / "out.csv")]) == 0
    assert "1 of 4 rows are left out" in capsys.readouterr().err
    scores = pd.read_csv(tmp_path / "out.csv").set_index("measure")
    assert scores.loc["Log loss win", "yours"] == pytest.approx(-np.log([2 / 3, 1 / 4]).mean())
    assert scores.loc["Brier win", ["lapcast", "lookup"]].between(0, 1).all()
    assert main(["evaluate", "--against", str(odds), "--out", str(odds)]) == 1


def test_grid_odds_are_scored_with_no_earlier_season(stored_races):
    odds = pd.DataFrame({"driver": ["VER", "PER"], "odds_win": ["+102", "+300"]})
    scores = lapcast.score(odds.assign(year=2023, round=1, lap=0)).set_index("measure")
    assert scores.loc["Log loss win", "yours"] == pytest.approx(-np.log(100 / 202))
    assert scores["lapcast"].notna().all()
    assert scores["lookup"].isna().all()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "no forecast"),
        ({"p_win": 45}, "outside 0 to 1"),
        ({"odds_win": 0.5}, "decimal odds"),
        ({"odds_win": "5/2"}, "must be a number"),
        ({"p_win": 0.5, "driver": "Norris"}, "three letters"),
    ],
)
def test_invalid_forecasts_raise_an_error_with_the_cause(stored_races, columns, message):
    row = {"year": 2025, "round": 1, "driver": "NOR", "lap": 10} | columns
    with pytest.raises(lapcast.LapcastError, match=message):
        lapcast.score(pd.DataFrame([row]))


def test_the_example_notebook_runs(stored_races, tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(Path(__file__).parents[1] / "docs" / "example.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    outputs = [
        output["data"]
        for cell in notebook.cells
        for output in cell.get("outputs", ())
        if "data" in output
    ]
    assert sum("image/png" in data for data in outputs) == 5
    assert "lookup" in outputs[-1]["text/plain"]
