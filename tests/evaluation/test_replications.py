"""The replications of both papers, on synthetic data with known effects."""

import numpy as np
import pandas as pd
import pytest

from lapcast.common.progress import ignore_progress
from lapcast.evaluation import ratings_tables
from lapcast.evaluation.paper.learners import Trial
from lapcast.evaluation.paper.replication import PaperReplication
from lapcast.evaluation.result_cache import ResultCache
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.ratings.fitting import prepare_starts


def build_paper_rows():
    """Build rows whose points are a linear function of position, plus noise."""
    levels = {
        "year": range(2019, 2026),
        "round": [1, 2],
        "position": range(1, 12),
        "lap": range(4, 16),
    }
    rows = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    noise = np.random.default_rng(0).normal(size=(3, len(rows)))
    points = 2 * (11 - rows["position"]) + 0.1 * noise[2]
    return rows.assign(
        race=rows["year"] * 100 + rows["round"],
        driver=rows["position"],
        finish=rows["position"],
        points=points,
        expected_points=points,
        **dict.fromkeys(["lookup", "grid_lookup", "previous_lookup"], points + noise[0]),
        **{"position: position": rows["position"], "weather: air_temp": noise[1]},
    )


def test_paper_experiments_identify_the_informative_feature(monkeypatch):
    create_estimator = Trial._create_estimator

    def create_small_estimator(trial):
        estimator = create_estimator(trial).set_params(n_estimators=5)
        if "learning_rate" in trial.hyperparameters:
            return estimator.set_params(learning_rate=0.6, colsample_bytree=1, subsample=1)
        return estimator.set_params(max_features=None)

    monkeypatch.setattr(Trial, "_create_estimator", create_small_estimator)
    cache = ResultCache(Library(), ignore_progress)
    tables = PaperReplication(build_paper_rows(), cache, full_grid=False).build_tables()
    r2 = tables["R² by season"].set_index("Forecast")["2025"]
    assert r2["Lapcast"] == 1
    assert (r2 > 0.8).all()
    ablation = tables["Ablation: R², and the change on 2025"].set_index("Forecast")["2025"]
    assert ablation["No position"] < 0.1
    assert ablation["No weather"] > 0.9
    assert tables["Importance by group, on 2025"]["Group"].iloc[0] == "position"


def build_rated_history():
    """Build seasons from 1950 in which drivers change teams, and the first driver is the best."""
    rng = np.random.default_rng(0)
    drivers = np.array([*ratings_tables.PAPER_TOP_TEN, "eleventh", "twelfth"])
    skill = np.append(4, np.linspace(1, -1, len(drivers) - 1))
    results = []
    for year in range(1950, 2017):
        teams = rng.permutation(len(drivers)) // 2
        for number in (1, 2):
            pace = skill + teams / 3 + rng.normal(0, 0.7, len(drivers))
            position = (-pace).argsort().argsort() + 1
            result = {"year": year, "round": number, "driver_id": drivers, "position": position}
            team_ids = [f"team_{team}" for team in teams]
            results.append(pd.DataFrame(result).assign(team_id=team_ids, points=13 - position))
    results = pd.concat(results, ignore_index=True).assign(sprint=False, status="finished")
    calendar = results[["year", "round"]].drop_duplicates().assign(name="Grand Prix")
    circuits = np.resize(["monaco", "monza", "silverstone"], len(calendar))
    return History(calendar.assign(circuit_id=circuits), results)


def test_ratings_tables_identify_the_best_driver():
    history = build_rated_history()
    starts = prepare_starts(history)
    top_row = ratings_tables.compare_top_ten(starts[starts["year"] > 2006]).iloc[0]
    assert top_row[["name", "paper's rank"]].tolist() == ["fangio", "1"]
    seasons = ratings_tables.score_season_predictions(history, starts)
    assert seasons["our champion"].tolist() == ["fangio", "fangio"]
    comparison = ratings_tables.compare_with_baselines(seasons).iloc[0]
    expected_lead = (seasons["ratings"] - seasons["last season's order"]).mean()
    assert comparison["lead"] == pytest.approx(expected_lead)
