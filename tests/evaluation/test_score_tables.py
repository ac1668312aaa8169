"""The score tables of the shipped models, on invented seasons."""

import json

import numpy as np
import pandas as pd
import pytest

from lapcast.common.errors import LapcastError
from lapcast.common.progress import ignore_progress
from lapcast.evaluation import (
    battle_scores,
    breakdowns,
    evaluate,
    explanations,
    paths,
    scores_file,
    strategy_scores,
    study,
    title_scores,
    weekend_tables,
)
from lapcast.evaluation.comparison import compare_forecasts
from lapcast.library import Library
from lapcast.race.race import RaceKey
from tests.evaluation import invented

KEY = RaceKey(2025, 1)


def test_laps_are_labeled_with_the_official_result(evaluation_rows):
    result = invented.build_result(KEY).set_index("driver")
    assert set(evaluation_rows["race"]) == {"2024-1", "2025-1"}
    assert (evaluation_rows["points"] == evaluation_rows["driver"].map(result["points"])).all()
    assert set(evaluation_rows.loc[evaluation_rows["retired"], "driver"]) == {"LUN"}


def test_lookup_probabilities_use_only_earlier_seasons():
    rows = pd.DataFrame({"year": [2021, 2022, 2023], "finish": [1, 2, 2], "points": [25, 18, 18]})
    rows = rows.assign(position=1, progress=0.5, sprint=False)
    lookup = evaluate.add_lookup_probabilities(rows.copy(), rows)["lookup_win"]
    np.testing.assert_array_equal(lookup, [np.nan, 1, 0.5])


def test_season_scores_exclude_the_opening_laps(evaluation_rows):
    is_scored = evaluation_rows["lap"] >= 4
    rows = evaluation_rows.assign(expected_points=evaluation_rows["points"].where(is_scored, 99))
    scores = evaluate.score_seasons(rows).set_index(["Forecast", "Season"])
    assert scores.loc["Lapcast", "R²"].to_dict() == {"2024": 1, "2025": 1, "Mean of 2024-2025": 1}
    assert (scores.loc["Lookup", "MAE"] > 0).all()


def test_error_tables_rank_the_worst_driver_first(evaluation_rows):
    error = 5 * (evaluation_rows["driver"] == "QUI")
    rows = evaluation_rows.assign(expected_points=evaluation_rows["points"] + error)
    tables = breakdowns.build_error_tables(rows)
    assert tables["By driver, 2021-25"][["Driver", "MAE"]].iloc[0].tolist() == ["QUI", 5]
    assert tables["At checkpoints, 2025"]["Drivers"].tolist() == [20] * 10


def test_reduced_inputs_change_the_forecast_but_not_the_lookup(invented_library):
    (table,) = breakdowns.score_reduced_inputs(invented_library, ignore_progress).values()
    assert table["MAE"].nunique() == 2
    assert table["Lookup MAE"].nunique() == 1


def test_sanity_metrics_cover_every_pit_stop(invented_library):
    changes, rejoins = breakdowns.compute_sanity_metrics(
        invented_library, ignore_progress, KEY.year
    ).values()
    assert changes.set_index("What").loc["The leader's forecast with one lap left", "Mean"] > 20
    all_stops = rejoins.set_index("Flag").loc["Any"]
    assert all_stops["Stops"] == invented.build_race(KEY).laps["pit_in"].count()
    assert all_stops["Within 1"] > all_stops["Lookup within 1"]


def test_scores_file_has_every_table_of_the_model_page(invented_library, tmp_path, monkeypatch):
    monkeypatch.setattr(scores_file, "MODEL_DIRECTORY", tmp_path)
    monkeypatch.setattr(paths, "INTERVAL_SECONDS", 30.0)
    scores_file.write_scores(invented_library, ignore_progress)
    tables = json.loads((tmp_path / "scores.json").read_text())["tables"]
    assert all(tables[name] for name in ("seasons", "calibration", "about_seventy", "by_lap"))
    assert tables["races"] == [{"year": 2024, "race": 1}, {"year": 2025, "race": 1}]
    assert [row["Season"] for row in tables["paths"]] == ["2024", "2025", "2024-2025"]
    importances = [row["points"] for row in tables["importance"]]
    assert importances == sorted(importances, reverse=True)


def test_perfect_user_forecasts_have_no_loss(
    invented_library, invented_forecaster, evaluation_rows
):
    rows = evaluation_rows[evaluation_rows["year"] == KEY.year]
    rows = pd.concat([rows, rows[rows["lap"] == 1].assign(lap=0), rows[:1].assign(lap=199)])
    forecasts = rows[["year", "driver", "lap"]].assign(
        round=KEY.round, expected_points=rows["points"], p_win=1.0 * (rows["finish"] == 1)
    )
    table = compare_forecasts(invented_library, invented_forecaster, forecasts)
    assert table["laps"].unique().tolist() == ["from 4", "1-3", "grid"]
    assert set(table["measure"]) == {"R²", "MAE", "Brier win", "Log loss win"}
    assert (table["yours"] == (table["measure"] == "R²")).all()
    assert (table.loc[table["measure"] == "MAE", "difference"] < 0).all()
    assert table.attrs["notes"][0].startswith(f"1 of {len(rows):,} rows are left out")


@pytest.mark.parametrize(
    ("round_number", "driver", "message"),
    [(2, "VAL", "lapcast fetch 2025-2"), (1, "Valmor", "three letters")],
)
def test_unmatched_user_forecasts_are_rejected(
    invented_library, invented_forecaster, round_number, driver, message
):
    forecasts = pd.DataFrame(
        [{"year": 2025, "round": round_number, "driver": driver, "lap": 0, "expected_points": 1}]
    )
    with pytest.raises(LapcastError, match=message):
        compare_forecasts(invented_library, invented_forecaster, forecasts)


def test_attributions_sum_to_each_measured_change(invented_forecaster):
    rows = explanations.measure_explanations(invented.build_race(KEY), invented_forecaster)
    summary = explanations.summarize_explanations(pd.DataFrame(rows))
    assert summary.index.tolist() == [1, 10]
    assert (summary["largest_mismatch"] < 0.01).all()


def test_battle_calibration_covers_the_test_season(invented_library):
    scores, calibration = battle_scores.build_tables(invented_library).values()
    passes = scores.set_index(["Question", "Seasons"]).loc["Pass, Brier score", "2025"]
    bins = calibration[calibration["Question"] == "Pass"]
    assert bins["Cases"].sum() == passes["Cases"]
    pass_rate = np.average(bins["Happened"], weights=bins["Cases"])
    assert passes["Nothing changes"] == pytest.approx(pass_rate)
    assert passes["The usual rate"] == pytest.approx(pass_rate * (1 - pass_rate))


def test_title_scores_favour_the_winner_of_every_race():
    library = Library()
    library.add_history(invented.build_history(invented.list_keys([2011], 19), 19))
    scores = title_scores.build_tables(library)["Titles, after each Grand Prix but the last"]
    drivers = scores.set_index("Title").loc["Drivers"]
    assert (drivers["Rounds"], drivers["If the leader stays"]) == (18, 0)
    assert 0 < drivers["Brier score"] < 0.3


def test_weekend_tables_score_each_period_against_its_baseline(invented_library):
    tables = weekend_tables.build_tables(invented_library)
    grid = tables["RPS on the grid"].set_index("seasons")
    assert grid["races"].to_dict() == {"2021-24 (chosen on)": 4, "2025": 1}
    # Every invented race has the same result, so the lookups are exact.
    assert (grid["grid lookup"] == 0).all()
    assert grid["blend"].between(0.01, 0.15).all()
    next_stops = tables[strategy_scores.NEXT_STOP_TITLE].set_index("seasons")
    assert next_stops["races"].to_dict() == {"2021-24 (chosen on)": 1, "From 2025": 1, "2021-25": 2}
    counts = tables["Counts per race (stops per finisher)"].groupby("count")["real"].mean()
    assert counts[["retirements", "safety cars", "red flags"]].tolist() == [1, 1, 0]


def test_study_requires_every_season(invented_library, tmp_path):
    with pytest.raises(LapcastError, match="lapcast fetch 2018"):
        study.write_study(invented_library, tmp_path, ignore_progress)


def test_study_writes_each_table_to_its_page(
    invented_library, evaluation_rows, tmp_path, monkeypatch
):
    class StubCache:
        """Returns one table for each step or job, with its name as the title."""

        def __init__(self, library, progress):
            pass

        def load_or_compute(self, step, compute):
            return {"rows": evaluation_rows} if step == "Forecasts" else build_stub_tables(step)

        def run_jobs(self, step, jobs):
            return {name: build_stub_tables(name) for name in jobs}

    def build_stub_tables(title):
        return {title: pd.DataFrame({"value": [1]})}

    monkeypatch.setattr(study, "ResultCache", StubCache)
    monkeypatch.setattr(study, "run_ablation", lambda *_: build_stub_tables("ablation"))
    monkeypatch.setattr(
        study.PaperReplication, "build_tables", lambda _: build_stub_tables("paper")
    )
    monkeypatch.setattr(
        study, "list_usable_races", lambda *_: invented.list_keys(range(2018, 2026))
    )
    monkeypatch.setattr(Library, "load_race", lambda _, key: invented.build_race(key))
    study.write_study(invented_library, tmp_path, ignore_progress)
    expected_titles = {
        "scores": ["By season", "Calibration error", "Paths", "Less data", "sense"],
        "study": ["paper", "ablation"],
        "weekend-scores": ["weekend"],
        "tactics-scores": ["battles", "titles"],
        "ratings-scores": ["ratings"],
    }
    for name, titles in expected_titles.items():
        page = (tmp_path / f"{name}.md").read_text(encoding="utf-8")
        assert all(f"\n## {title}\n" in page for title in titles)
    assert (tmp_path / "scores.png").read_bytes().startswith(b"\x89PNG")


def test_markdown_precision_depends_on_the_column_magnitude():
    table = pd.DataFrame({"a": [0.1, np.nan], "b": [1.0, 2.0], "c": [100.0, 1.0]})
    assert study.render_markdown_page("Title", "Text.", {"Table": table}).splitlines()[-4:] == [
        "| a | b | c |",
        "| --- | --- | --- |",
        "| 0.1000 | 1.000 | 100.0 |",
        "|  | 2.000 | 1.0 |",
    ]
