import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lapcast.common.errors import LapcastError
from lapcast.common.progress import ignore_progress
from lapcast.evaluation import evaluate, metrics, result_cache
from lapcast.evaluation.paper import rows as paper_rows
from lapcast.evaluation.paper.learners import PAPER_HYPERPARAMETERS, Trial, build_search_grid
from lapcast.evaluation.result_cache import ResultCache
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.race import reference_data
from lapcast.training import samples, train
from lapcast.training.workers import configure_workers, map_parallel


def list_grands_prix(library, year):
    return [
        key
        for key in samples.list_usable_races(library, library.load_history())
        if key.year == year and not key.sprint
    ]


def test_shipped_model_meets_the_accuracy_thresholds_on_2025(full_library):
    rows = evaluate.select_scored_rows(
        evaluate.forecast_laps(full_library, list_grands_prix(full_library, 2025), ignore_progress)
    )
    assert metrics.compute_accuracy(rows, "lookup") == pytest.approx(
        {"R²": 0.758, "MAE": 1.75}, abs=0.005
    )
    assert metrics.compute_rank_metrics(rows, "lookup")["Exact"] == pytest.approx(0.608, abs=0.001)
    assert metrics.compute_accuracy(rows, "expected_points")["R²"] > 0.81
    assert metrics.compute_accuracy(rows, "expected_points")["MAE"] < 1.85
    assert metrics.compute_accuracy(rows, "median_points")["MAE"] < 1.62
    assert metrics.compute_rank_metrics(rows, "expected_points")["Exact"] > 0.62
    assert (
        np.array(list(metrics.compute_brier_scores(rows).values())) < [0.0194, 0.0461, 0.1120]
    ).all()


def test_each_season_uses_a_model_trained_on_earlier_seasons(load_real_race, history, tmp_path):
    library, model_directory = Library(), tmp_path / "models"
    library.add_history(history)
    for name in ("2021-6", "2021-7", "2022-3", "2022-4", "2023-5", "2020-1"):
        library.save_race(load_real_race(name))
    model_directory.mkdir()
    for path in train.MODEL_DIRECTORY.glob("priors*"):
        (model_directory / path.name).write_bytes(path.read_bytes())
    train.train_models(library, model_directory, ignore_progress)
    forecaster = Forecaster(library, model_directory)
    assert (
        forecaster.get_model(load_real_race("2023-5").key).through == load_real_race("2022-4").key
    )
    assert (
        forecaster.get_model(load_real_race("2024-1").key).through == load_real_race("2023-5").key
    )
    unseen = load_real_race("2024-1")
    rows = evaluate.build_labeled_laps(unseen, history).assign(
        forecast=forecaster.forecast_crossings(unseen)["expected_points"]
    )
    assert metrics.compute_accuracy(rows, "forecast")["R²"] > 0.7


def test_a_small_library_does_not_overwrite_the_shipped_models(load_real_race, history):
    library = Library()
    library.add_history(history)
    library.save_race(load_real_race("2024-1"))
    with pytest.raises(LapcastError, match="LAPCAST_MODELS"):
        train.rebuild_models(library, ignore_progress)


def test_last_season_falls_back_from_the_driver_to_the_field(full_library, load_real_race, history):
    races = [
        paper_rows.build_race_rows(load_real_race(name), history)
        for name in ("2024-4", "2025-3", "2025-8")
    ]
    rows = paper_rows.add_last_season(pd.concat(races, ignore_index=True))
    indexed_rows = rows.set_index(["race", "driver", "lap"])
    fallback_level, lap_time_column = (
        indexed_rows["identity: fallback last season"],
        "timing and tyres: lap_time",
    )
    assert (
        indexed_rows.loc[("2025-3", "VER", 10), f"{lap_time_column} last season"]
        == indexed_rows.loc[("2024-4", "VER", 10), lap_time_column]
    )
    cases = (
        ("2025-3", "VER", 10),
        ("2025-3", "ANT", 10),
        ("2025-8", "VER", 10),
        ("2025-8", "VER", 70),
    )
    assert [fallback_level[case] for case in cases] == [0, 1, 2, 4]
    assert fallback_level["2024-4"].isna().all()
    for learner, hyperparameters in PAPER_HYPERPARAMETERS.items():
        trial = Trial(
            learner,
            hyperparameters | {"n_estimators": 3},
            paper_rows.list_feature_columns(rows),
            row_stride=4,
        )
        assert (
            np.corrcoef(trial.fit(rows).predict(trial.build_inputs(rows)), rows["points"])[0, 1]
            > 0.7
        )


def test_search_grid_sizes_match_the_paper():
    sizes = [len(build_search_grid(learner)) for learner in PAPER_HYPERPARAMETERS]
    assert sizes == [480, 480, 500, 500]


def test_holm_adjustment_matches_a_worked_example():
    assert metrics.adjust_p_values(np.array([0.04, 0.01, 0.03])) == pytest.approx(
        [0.06, 0.03, 0.06]
    )


def test_diebold_mariano_is_invariant_to_rows_repeated_within_a_cluster():
    rng = np.random.default_rng(0)
    races = pd.DataFrame(
        {
            "race": range(30),
            "driver": "VER",
            "points": 0,
            "a": rng.random(30),
            "b": rng.random(30),
        }
    )
    repeated = races.loc[races.index.repeat(50)].reset_index()
    assert metrics.compute_diebold_mariano(repeated, "a", "b") == pytest.approx(
        metrics.compute_diebold_mariano(races, "a", "b")
    )


def test_an_interrupted_study_resumes():
    calls = []

    def run_job(number):
        calls.append(number)
        if calls == [1, 2]:
            raise KeyboardInterrupt
        return {"table": pd.DataFrame({"value": [number]})}

    jobs = {"one": (run_job, 1), "two": (run_job, 2)}
    with pytest.raises(KeyboardInterrupt):
        ResultCache(Library(), ignore_progress).run_jobs("step", jobs)
    results = ResultCache(Library(), ignore_progress).run_jobs("step", jobs)
    assert calls == [1, 2, 2]
    assert [tables["table"]["value"][0] for tables in results.values()] == [1, 2]


def test_changed_reference_data_invalidates_the_cache(tmp_path, monkeypatch):
    reference_directory = Path(reference_data.__file__).parent.relative_to(
        result_cache.PACKAGE_DIRECTORY
    )
    package = shutil.copytree(result_cache.PACKAGE_DIRECTORY, tmp_path / "lapcast")
    monkeypatch.setattr(result_cache, "PACKAGE_DIRECTORY", package)

    def load_cached_value(value):
        tables = {"table": pd.DataFrame({"value": [value]})}
        cache = ResultCache(Library(), ignore_progress)
        return cache.load_or_compute("step", lambda: tables)["table"]["value"][0]

    assert [load_cached_value(1), load_cached_value(2)] == [1, 1]
    with (package / reference_directory / "circuits.toml").open("a") as file:
        file.write("[new_circuit]\n")
    assert load_cached_value(3) == 3


@pytest.mark.parametrize(
    ("command", "error_hint"),
    [
        ("study", 'pip install ".[study]"'),
        ("study --scheduler 127.0.0.1:1", 'pip install ".[study]"'),
        ("train --scheduler 127.0.0.1:1", 'pip install ".[study]"'),
        ("train", "lapcast fetch"),
    ],
)
def test_commands_print_an_error_hint_without_the_study_extra(command, error_hint, tmp_path):
    missing_modules = ["dask", "distributed", "lightgbm", "matplotlib", "sklearn"]
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({missing_modules}));"
        "from lapcast_dashboard.cli.main import main; sys.exit(main())"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, *command.split()],
        env=os.environ | {"LAPCAST_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert error_hint in process.stderr
    assert "Traceback" not in process.stderr


def test_jobs_run_on_a_dask_cluster(full_library):
    from distributed import LocalCluster, get_worker

    keys = list_grands_prix(full_library, 2024)[:1]
    local = evaluate.forecast_laps(full_library, keys, ignore_progress)
    options = {
        "n_workers": 1,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, configure_workers(cluster.scheduler_address):
        addresses = list(map_parallel(lambda: get_worker().address, [(), ()], "", ignore_progress))
        assert set(addresses) == {worker.worker_address for worker in cluster.workers.values()}
        pd.testing.assert_frame_equal(
            evaluate.forecast_laps(full_library, keys, ignore_progress), local
        )
