"""The paper's experiments, on its feature set, with expanding windows."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from lapcast.evaluation import metrics
from lapcast.evaluation.metrics import format_interval
from lapcast.evaluation.paper.learners import (
    PAPER_HYPERPARAMETERS,
    Hyperparameters,
    Trial,
    build_search_grid,
)
from lapcast.evaluation.paper.rows import GROUPS, SEPARATOR, list_feature_columns
from lapcast.evaluation.result_cache import ResultCache, Tables

VALIDATION_SEASONS = (2021, 2022, 2023, 2024)
TEST_SEASON = 2025
EVALUATION_SEASONS = (*VALIDATION_SEASONS, TEST_SEASON)
# Fewer trees, with about the same product of learning rate and tree count.
FAST_HYPERPARAMETERS = PAPER_HYPERPARAMETERS["XGBoost"] | {
    "learning_rate": 0.04,
    "n_estimators": 190,
}
ROW_STRIDE = 5
FOREST_TREE_COUNT = 60
SEARCH_SAMPLE_COUNT = 6
LAG_DEPTHS = (0, 1, 2, 3, 5, 10)
LOOKUPS = {
    "Grid lookup": "grid_lookup",
    "Position lookup": "lookup",
    "Previous-lap lookup": "previous_lookup",
}
LAPCAST_LABEL = "Lapcast"


def _forecast_expanding_windows(trial: Trial, rows: pd.DataFrame, years: tuple[int, ...]) -> Tables:
    """Forecast each of `years` with `trial` fitted on the seasons before it."""
    forecast = np.full(len(rows), np.nan)
    for year in years:
        mask = (rows["year"] == year).to_numpy()
        forecast[mask] = trial.fit(rows, year).predict(trial.build_inputs(rows[mask]))
    return {"forecast": pd.DataFrame({"points": forecast})}


def _measure_importance(trial: Trial, rows: pd.DataFrame) -> Tables:
    """Compute mean absolute SHAP and permutation importance (in R²) on the test season."""
    import shap

    model = trial.fit(rows, TEST_SEASON)
    test_rows = rows[rows["year"] == TEST_SEASON].iloc[::ROW_STRIDE]
    inputs, actual = trial.build_inputs(test_rows), test_rows["points"].to_numpy()
    baseline_r2 = metrics.compute_r2(actual, model.predict(inputs))
    rng, r2_decreases = np.random.default_rng(0), []
    for column in inputs.T:
        original = column.copy()
        rng.shuffle(column)
        r2_decreases.append(baseline_r2 - metrics.compute_r2(actual, model.predict(inputs)))
        column[:] = original
    mean_shap = np.abs(shap.TreeExplainer(model).shap_values(inputs)).mean(0)
    names = [f"index{SEPARATOR}year", f"index{SEPARATOR}lap", *trial.features]
    return {
        "features": pd.DataFrame({"Feature": names, "SHAP": mean_shap, "R² lost": r2_decreases})
    }


class PaperReplication:
    """Runs the paper's experiments. Each public method returns tables by title.

    Attributes:
        rows: A row per lap, with the paper's features, the lookups and Lapcast's forecast.
        cache: Runs the trials and stores their results.
        full_grid: Whether to run the full search and full-size forests, not cheaper subsets.
        features: The paper's feature columns in `rows`.
        fast_trial: The cheaper XGBoost configuration that the secondary experiments vary.
        predictions: The labels, and a column for each baseline and each trial run so far.
    """

    def __init__(self, rows: pd.DataFrame, cache: ResultCache, full_grid: bool) -> None:
        self.rows, self.cache, self.full_grid = rows, cache, full_grid
        self.features = list_feature_columns(rows)
        self.fast_trial = Trial(
            "XGBoost", FAST_HYPERPARAMETERS, self.features, row_stride=ROW_STRIDE
        )
        labels = rows[["race", "year", "driver", "lap", "position", "finish", "points"]]
        forecast_columns = LOOKUPS | {LAPCAST_LABEL: "expected_points"}
        self.predictions = labels.assign(
            **{name: rows[column] for name, column in forecast_columns.items()}
        )

    def build_tables(self) -> Tables:
        """Run every experiment."""
        return (
            self.compare_learners()
            | self.search_hyperparameters()
            | self.run_ablation()
            | self.compare_lag_depths()
            | self.compare_training_eras()
            | self.compute_importance()
        )

    def compare_learners(self) -> Tables:
        """Compare the four learners, a position-only model, the lookups and Lapcast."""
        trials = {
            name: Trial(name, hyperparameters, self.features)
            for name, hyperparameters in PAPER_HYPERPARAMETERS.items()
        }
        for name in ("Random Forest", "Extra Trees") if not self.full_grid else ():
            hyperparameters = PAPER_HYPERPARAMETERS[name] | {"n_estimators": FOREST_TREE_COUNT}
            hyperparameters["min_samples_split"] = max(
                2, hyperparameters["min_samples_split"] // ROW_STRIDE
            )
            trials[name] = replace(
                trials[name], hyperparameters=hyperparameters, row_stride=ROW_STRIDE
            )
        position_features = [
            name for name in self.features if name.startswith("position") and "season" not in name
        ]
        trials["Position-only XGBoost"] = replace(trials["XGBoost"], features=position_features)
        self._run_trials("The four learners", trials, EVALUATION_SEASONS)
        names, test_rows = [LAPCAST_LABEL, *trials, *LOOKUPS], self._select_season(TEST_SEASON)
        race_weights = 1 / test_rows.groupby(["race", "driver"])["lap"].transform("size").to_numpy()
        pairs = [
            *combinations(PAPER_HYPERPARAMETERS, 2),
            (LAPCAST_LABEL, "XGBoost"),
            (LAPCAST_LABEL, "Position lookup"),
            ("XGBoost", "Position lookup"),
        ]
        test_statistics = np.array(
            [metrics.compute_diebold_mariano(test_rows, *pair) for pair in pairs]
        )
        return {
            "R² by season": self._score_by_season(names, "R²"),
            "MAE by season": self._score_by_season(names, "MAE"),
            "2025 in full": pd.DataFrame(
                {"Forecast": name}
                | {
                    f"{key} interval": format_interval(value)
                    for key, value in metrics.bootstrap_accuracy(test_rows, name).items()
                }
                | {
                    f"{key}, races equal": value
                    for key, value in metrics.compute_accuracy(
                        test_rows, name, race_weights
                    ).items()
                }
                | metrics.compute_rank_metrics(test_rows, name)
                for name in names
            ),
            "Diebold-Mariano tests on 2025": pd.DataFrame(
                {
                    "Pair": [" / ".join(pair) for pair in pairs],
                    "Change in MAE": test_statistics[:, 0],
                    "p, Holm-adjusted": [
                        f"{p_value:.2g}"
                        for p_value in metrics.adjust_p_values(test_statistics[:, 1])
                    ],
                    "Change in R², 95%": [
                        self._format_change_intervals(first, second)["Change in R²"]
                        for first, second in pairs
                    ],
                }
            ),
        }

    def search_hyperparameters(self) -> Tables:
        """Rank hyperparameter combinations by R² on the validation seasons."""
        candidates: list[tuple[str, Hyperparameters]] = [
            (name, candidate)
            for name in PAPER_HYPERPARAMETERS
            for candidate in build_search_grid(name)
        ]
        if not self.full_grid:
            cheap_candidates = [
                candidate
                for candidate in build_search_grid("XGBoost")
                if candidate["n_estimators"] <= 400 and candidate["max_depth"] <= 6
            ]
            indices = np.random.default_rng(0).permutation(len(cheap_candidates))[
                :SEARCH_SAMPLE_COUNT
            ]
            candidates = [
                ("XGBoost", candidate)
                for candidate in (
                    FAST_HYPERPARAMETERS,
                    *(cheap_candidates[index] for index in indices),
                )
            ]
        row_stride = 1 if self.full_grid else ROW_STRIDE
        trials = {
            f"{name}, "
            + ", ".join(f"{key} {value}" for key, value in hyperparameters.items()): Trial(
                name, hyperparameters, self.features, row_stride=row_stride
            )
            for name, hyperparameters in candidates
        }
        self._run_trials(f"Parameter search, thinned by {row_stride}", trials, VALIDATION_SEASONS)
        table = self._score_by_season([*trials, "Position lookup"], "R²", VALIDATION_SEASONS)
        return {"Parameter search: R²": table.sort_values("2021-24", ascending=False).head(20)}

    def run_ablation(self) -> Tables:
        """Measure the change in accuracy when each feature group is removed."""

        def exclude_features(substring: str) -> Trial:
            return replace(
                self.fast_trial, features=[name for name in self.features if substring not in name]
            )

        trials = {
            f"No {group}": exclude_features(group + SEPARATOR) for group in (*GROUPS, "circuit")
        }
        trials["No last season"] = exclude_features("last season")
        self._run_trials("Ablation", trials | {"All features": self.fast_trial}, EVALUATION_SEASONS)
        names = ["All features", *trials, "Position lookup"]
        changes = pd.DataFrame(
            self._format_change_intervals(name, "All features") for name in names
        )
        return {
            "Ablation: R², and the change on 2025": self._score_by_season(names, "R²").join(changes)
        }

    def compare_lag_depths(self) -> Tables:
        """Score each of `LAG_DEPTHS`, on the laps for which every lag exists."""
        trials = {
            f"{lag_count} lags": replace(
                self.fast_trial, features=list_feature_columns(self.rows, lag_count)
            )
            for lag_count in LAG_DEPTHS
        }
        self._run_trials("Lag depth", trials, VALIDATION_SEASONS)
        late_laps = self.predictions[
            self.predictions["year"].isin(VALIDATION_SEASONS)
            & (self.predictions["lap"] > max(LAG_DEPTHS))
        ]
        rows = (
            {"Forecast": name} | metrics.compute_accuracy(late_laps, name)
            for name in (*trials, "Position lookup")
        )
        return {"Lag depth, on 2021-24 from lap 11": pd.DataFrame(rows)}

    def compare_training_eras(self) -> Tables:
        """Score the test season with training sets that start in 2019, 2022 and 2023."""
        trials = {
            f"Trained on {year}-24": replace(self.fast_trial, first_season=year)
            for year in (2019, 2022, 2023)
        }
        self._run_trials("Rules eras", trials, (TEST_SEASON,))
        test_rows, names = self._select_season(TEST_SEASON), [*trials, "Position lookup"]
        rows = (
            {"Forecast": name}
            | metrics.compute_accuracy(test_rows, name)
            | self._format_change_intervals(name, names[0])
            for name in names
        )
        return {"Training within one rules era, on 2025": pd.DataFrame(rows)}

    def compute_importance(self) -> Tables:
        """Compute feature importance on the test season, by group and for the top ten features."""
        job = _measure_importance, self.fast_trial, self._select_columns(self.fast_trial)
        features = self.cache.run_jobs("Importance", {"": job})[""]["features"]
        group = features["Feature"].str.split(SEPARATOR).str[0].rename("Group")
        groups = features.groupby(group).sum(numeric_only=True).reset_index()
        return {
            "Importance by group, on 2025": groups.sort_values("SHAP", ascending=False),
            "The ten most important features": features.nlargest(10, "SHAP"),
        }

    def _run_trials(self, step: str, trials: dict[str, Trial], years: tuple[int, ...]) -> None:
        """Run `trials`, and add a column of forecasts for each to `predictions`."""
        distinct_trials = {tuple(trial.features): trial for trial in trials.values()}
        rows = self._select_columns(*distinct_trials.values())
        jobs = {
            f"{name} {trial.hyperparameters}": (_forecast_expanding_windows, trial, rows, years)
            for name, trial in trials.items()
        }
        results = zip(trials, self.cache.run_jobs(step, jobs).values(), strict=True)
        forecasts = {
            name: tables["forecast"]["points"].to_numpy(np.float32) for name, tables in results
        }
        self.predictions = self.predictions.join(pd.DataFrame(forecasts, self.predictions.index))

    def _select_columns(self, *trials: Trial) -> pd.DataFrame:
        features = {name for trial in trials for name in trial.features}
        return self.rows[["year", "lap", "points", *sorted(features)]]

    def _select_season(self, year: int) -> pd.DataFrame:
        return self.predictions[self.predictions["year"] == year]

    def _score_by_season(
        self, names: list[str], metric: str, years: tuple[int, ...] = EVALUATION_SEASONS
    ) -> pd.DataFrame:
        seasons = {str(year): self._select_season(year) for year in years}
        table = pd.DataFrame(
            {
                year: [metrics.compute_accuracy(rows, name)[metric] for name in names]
                for year, rows in seasons.items()
            }
        )
        table.insert(
            len(VALIDATION_SEASONS),
            "2021-24",
            table.iloc[:, : len(VALIDATION_SEASONS)].mean(axis=1),
        )
        table.insert(0, "Forecast", names)
        return table

    def _format_change_intervals(self, name: str, reference: str) -> dict[str, str]:
        """Format paired bootstrap intervals of `name` minus `reference` on the test season."""
        candidate, baseline = (
            metrics.bootstrap_accuracy(self._select_season(TEST_SEASON), column)
            for column in (name, reference)
        )
        return {
            f"Change in {metric}": format_interval(candidate[metric] - baseline[metric], "+.3f")
            for metric in candidate
        }
