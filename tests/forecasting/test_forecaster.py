import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lapcast.common.errors import LapcastError
from lapcast.common.paths import MODEL_DIRECTORY
from lapcast.evaluation.paper.lagged_features import build_feature_groups
from lapcast.features.rows import FeatureRows, build_feature_rows
from lapcast.forecasting.contributions import compute_score_seconds
from lapcast.forecasting.finish_times import (
    build_model_rows,
    predict_finish_times,
)
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.model import FORMAT, select_model
from lapcast.forecasting.preview import build_preview
from lapcast.library import Library
from lapcast.race.position_matrix import normalize_sinkhorn
from lapcast.race.race import DEMO, RaceKey
from lapcast.race.rules.points import get_points_by_position
from lapcast.race.schema import LAPS
from lapcast.race.state import RaceState
from lapcast.simulation.demo import build_demo_race
from lapcast.training.samples import restrict_to_jolpica_data


def assert_consistent_forecast(table, key, points_factor=1):
    probabilities = table.filter(regex=r"^p\d+$")
    car_count = probabilities.shape[1]
    matrices = probabilities.to_numpy().reshape(-1, car_count, car_count)
    assert (matrices >= 0).all()
    assert matrices.sum(1) == pytest.approx(1, abs=1e-6)
    assert matrices.sum(2) == pytest.approx(1, abs=1e-6)
    assert table["expected_points"].to_numpy() == pytest.approx(
        probabilities.to_numpy() @ get_points_by_position(key, car_count) * points_factor
    )
    attribution_sums = table.filter(regex="^shap_").sum(axis=1, skipna=False)
    assert attribution_sums.to_numpy() == pytest.approx(
        table["expected_points"].to_numpy(), abs=1e-6
    )
    assert (table["p_retire"] + table["p_points"]).between(0, 1 + 1e-6).all()


def select_crossing_times(race):
    return replace(restrict_to_jolpica_data(race), laps=race.laps[["driver", "lap", "time"]])


def drop_entry_details(race):
    return replace(race, entries=race.entries[["driver"]])


def select_three_cars(race):
    entries = race.entries.head(3)
    return replace(
        race, entries=entries, laps=race.laps[race.laps["driver"].isin(entries["driver"])]
    )


def select_one_car(race):
    return replace(
        race,
        entries=race.entries.head(1),
        laps=race.laps[race.laps["driver"] == race.entries["driver"][0]],
    )


def drop_middle_laps(race):
    return replace(race, laps=race.laps[~race.laps["lap"].between(10, 25)])


def drop_all_laps(race):
    return replace(race, laps=LAPS.create_empty_table())


@pytest.mark.parametrize(
    "transform",
    [
        replace,
        select_crossing_times,
        drop_entry_details,
        select_three_cars,
        select_one_car,
        drop_middle_laps,
        drop_all_laps,
    ],
)
def test_probabilities_points_and_attributions_are_consistent_with_missing_data(transform):
    assert_consistent_forecast(
        Forecaster(Library()).forecast_laps(transform(build_demo_race())), DEMO
    )


@pytest.mark.parametrize(
    "name", ["2018-2", "2020-9", "2021-12", "2023-3", "2026-1", "2024-21-sprint"]
)
def test_forecasts_are_consistent_on_every_lap_of_atypical_races(
    get_real_forecasts, load_real_race, name
):
    assert_consistent_forecast(
        get_real_forecasts(name),
        load_real_race(name).key,
        points_factor=0.5 if name == "2021-12" else 1,
    )


@given(arrays(float, (6, 6), elements=st.floats(1e-9, 1)))
def test_sinkhorn_normalisation_makes_any_positive_matrix_doubly_stochastic(weights):
    normalised = normalize_sinkhorn(weights)
    assert np.append(normalised.sum(0), normalised.sum(1)) == pytest.approx(1)


def test_the_score_contributions_and_the_components_sum_to_the_finish_time():
    race, forecaster = build_demo_race(), Forecaster(Library())
    model = forecaster.get_model(DEMO)
    inputs = forecaster.pre_race.build_inputs(
        RaceState(race, race.get_lap_timestamps().to_numpy()[5::10])
    )
    rows = build_model_rows(build_feature_rows(inputs), model)
    running, finish_times = rows.running > 0, predict_finish_times(rows, model)
    seconds = compute_score_seconds(rows, model, finish_times.scale, running, {})
    total = rows.sum_components() + sum(seconds.values())
    assert total[running] == pytest.approx(finish_times.seconds[running], abs=1e-2)


def test_the_named_contributions_leave_little_to_the_residual():
    """`shap_uncertainty` is the residual, so the sum alone holds for any attribution."""
    table = Forecaster(Library()).forecast_laps(build_demo_race())
    table = table[(table["lap"] > 0) & (table[FeatureRows.running] > 0)]
    points_above_base = table["expected_points"] - table["shap_base"]
    assert table["shap_uncertainty"].abs().mean() < 0.1 * points_above_base.abs().mean()


def test_lags_are_the_values_of_earlier_laps():
    race = build_demo_race()
    winner = race.laps[race.laps["driver"] == race.laps["driver"].iloc[0]].set_index("lap")
    state = RaceState(race, winner.loc[[2, 12], "time"].to_numpy())
    features = build_feature_groups(state, 3)["timing and tyres"]
    car_index = race.get_car_indices(winner["driver"])[0]
    lags = np.array([features[f"lap_time_{lag}"][:, car_index] for lag in (1, 2, 3)]).T
    assert lags[1] == pytest.approx(winner["time"].diff()[[11, 10, 9]].to_numpy())
    assert np.isnan(lags[0]).tolist() == [False, True, True]


def test_lap_0_equals_the_preview():
    grid = Forecaster(Library()).forecast_lap(build_demo_race(), 0).set_index("driver")["p_win"]
    assert grid.to_dict() == pytest.approx(
        build_preview(DEMO, Library()).set_index("driver")["p_win"].to_dict()
    )


def test_a_leader_on_the_last_lap_expects_nearly_25_points(get_real_forecasts):
    assert get_real_forecasts("2024-4").loc[(52, "VER"), "expected_points"] > 24.5


def test_a_planned_stop_barely_moves_the_forecast_and_a_safety_car_does(get_real_forecasts):
    verstappen = get_real_forecasts("2021-6").xs("VER", level="driver")
    assert verstappen.loc[[29, 30], "flag"].tolist() == [1, 4]
    assert verstappen.loc[30, "p_win"] < verstappen.loc[29, "p_win"] - 0.05
    leader = get_real_forecasts("2024-1").xs("VER", level="driver")
    assert leader.loc[[16, 19], "stops"].tolist() == [0, 1]
    assert np.ptp(leader.loc[16:19, "expected_points"]) < 1


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ((2019, 7), "2020"),
        ((2020, 1), "2020"),
        ((2025, 24), "2025"),
        ((2026, 8), "2026"),
        ((2026, 9, True), "latest"),
    ],
)
def test_a_race_uses_the_newest_model_not_trained_on_it(key, name):
    model = select_model(RaceKey(*key))
    assert model.name == name
    assert bool(model.describe_hindsight(RaceKey(*key))) == (key[0] < 2020)


def test_the_models_total_under_25_mb():
    assert sum(path.stat().st_size for path in MODEL_DIRECTORY.iterdir()) < 25e6


@pytest.mark.parametrize("name", ["manifest.json", "latest-score.ubj"])
def test_a_corrupt_model_file_is_named_in_the_error(tmp_path, name):
    directory = shutil.copytree(MODEL_DIRECTORY, tmp_path / "models")
    (directory / name).write_bytes((directory / name).read_bytes()[:-100])
    with pytest.raises(LapcastError, match=f"{name} is .*damaged"):
        select_model(DEMO, directory)


def test_models_from_a_newer_release_are_rejected(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(LapcastError, match="newer Lapcast"):
        select_model(DEMO, tmp_path)
