"""Validates the ratings against the paper, simulated results and later seasons."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from lapcast.common.progress import ProgressCallback, ignore_progress
from lapcast.evaluation.metrics import bootstrap_means, compute_interval
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.mixed_models import Z95
from lapcast.race.race import RaceKey
from lapcast.ratings import paper
from lapcast.ratings.before_race import compute_pre_race_ratings
from lapcast.ratings.fitting import prepare_starts
from lapcast.ratings.store import PAPER_YEAR, as_of

# Bell, Smith, Sabel and Jones (2016), sections 4.1 and 4.2.
PAPER_TOP_TEN = (
    "fangio",
    "prost",
    "clark",
    "senna",
    "alonso",
    "piquet",
    "stewart",
    "michael_schumacher",
    "emerson_fittipaldi",
    "vettel",
)
PAPER_CAR_SHARE = 0.86
FIRST_SCORED_SEASON = 2015  # the season after the paper's last
# The parameters of the recovery simulation, which are close to the fitted values.
TRUE_STANDARD_DEVIATIONS = {"driver": 0.18, "team": 0.29, "team-year": 0.28, "noise": 0.83}


def build_tables(
    library: Library, progress: ProgressCallback = ignore_progress
) -> dict[str, pd.DataFrame]:
    """Build the study's tables for the ratings, by title."""
    history = library.load_history()
    paper_starts, all_starts = prepare_starts(history, PAPER_YEAR), prepare_starts(history)
    seasons = score_season_predictions(history, all_starts)
    builders: dict[str, Callable[[], pd.DataFrame]] = {
        "The paper's top ten, 1950-2014": lambda: compare_top_ten(paper_starts),
        "What moves the result, 1950-2014": lambda: run_sensitivity_analysis(history, paper_starts),
        "Shares of variance, 1979-2014": lambda: _format_variance_shares(
            paper.fit_variance_shares(paper_starts)
        ),
        "Shares of variance since 1979": lambda: _format_variance_shares(
            paper.fit_variance_shares(all_starts)
        ),
        "The best since 1950: overall, in the wet and on streets": lambda: list_top_drivers(
            all_starts
        ),
        "Recovery of known effects, on the entry lists of 1979-2014": lambda: (
            measure_parameter_recovery(paper_starts)
        ),
        "Next season's order: rank correlation with the championship": lambda: seasons,
        "Next season's order: the ratings' lead": lambda: compare_with_baselines(seasons),
    }
    tables = {}
    for index, (title, build_table) in enumerate(builders.items()):
        progress(title, index / len(builders))
        tables[title] = build_table()
    return tables


def compare_top_ten(starts: pd.DataFrame) -> pd.DataFrame:
    """List the fitted top 12 and the paper's top ten, with both ranks."""
    ranking = paper.fit_ranking(starts)
    ranking["paper's rank"] = ranking["driver_id"].map(
        {driver_id: str(index + 1) for index, driver_id in enumerate(PAPER_TOP_TEN)}
    )
    selected = ranking[(ranking["rank"] <= 12) | ranking["paper's rank"].notna()].fillna("")
    return selected[["rank", "paper's rank", "name", "rating", "low", "high"]]


def run_sensitivity_analysis(history: History, starts: pd.DataFrame) -> pd.DataFrame:
    """Refit the headline figures under each modelling choice that may differ from the paper's."""
    is_comeback = (starts["driver_id"] == "michael_schumacher") & (starts["year"] >= 2010)
    results = history.results
    is_non_starter = results["position"].isna()
    last_position = results.groupby(["year", "round", "sprint"])["position"].transform("max")
    appended_position = (
        last_position
        + is_non_starter.groupby([results["year"], results["round"], results["sprint"]]).cumsum()
    )
    with_non_starters = results.assign(
        position=results["position"].fillna(appended_position), status="retired"
    )
    cases = {
        "Ours": starts,
        "A renamed team is a new team": starts.assign(line=starts["team_id"]),
        "A shared car counts in full": starts.assign(weight=1.0),
        "Non-starters come last": prepare_starts(
            History(history.calendar, with_non_starters), PAPER_YEAR
        ),
        "Schumacher's comeback is another driver": starts.assign(
            driver_id=starts["driver_id"].mask(is_comeback, "comeback")
        ),
    }
    rows = [("The paper", "fangio", 10, "1 2 3 4 5 6 7 8 9 10", PAPER_CAR_SHARE, 2 / 3, 0.017)]
    for name, case in cases.items():
        rank = paper.fit_ranking(case).set_index("driver_id")["rank"]
        top_ten_ranks = rank[list(PAPER_TOP_TEN)]
        ranks = (rank.index[0], (top_ten_ranks <= 12).sum(), " ".join(map(str, top_ten_ranks)))
        modern_model = paper.fit_model(case[case["year"] >= paper.FIRST_MODERN_SEASON])
        decomposition = paper.decompose_variance(modern_model, {"all": []}).set_index("level")
        car, team = decomposition["share"]["car"], decomposition["share"]["team"]
        rows.append((name, *ranks, car, team / car, decomposition["variance"]["driver"]))
    rank_columns = ["first", "of its ten in the top 12", "their ranks"]
    share_columns = ["car's share", "team's part of it", "driver variance"]
    return pd.DataFrame(rows, columns=["model", *rank_columns, *share_columns])


def list_top_drivers(starts: pd.DataFrame) -> pd.DataFrame:
    """List the ten highest-rated drivers overall, in wet races and on street circuits."""
    format_rating = "{0[name]} {0[rating]:.2f} ({0[low]:.2f} to {0[high]:.2f})".format
    rankings = {
        condition or "overall": paper.fit_ranking(starts, condition).head(10)
        for condition in (None, "wet", "street")
    }
    return pd.DataFrame(
        {"rank": range(1, 11)}
        | {
            condition: ranking.apply(format_rating, axis=1)
            for condition, ranking in rankings.items()
        }
    )


def measure_parameter_recovery(starts: pd.DataFrame, run_count: int = 100) -> pd.DataFrame:
    """Measure the bias and 95% interval coverage of the model on simulated results.

    Each of `run_count` simulations samples effects and results for the entry lists in `starts`.
    """
    starts = starts[starts["year"] >= paper.FIRST_MODERN_SEASON]
    rng = np.random.default_rng(0)
    groups = {level: starts.groupby(list(by)).ngroup() for level, by in paper.LEVELS.items()}
    true_share = 1 - TRUE_STANDARD_DEVIATIONS["driver"] ** 2 / sum(
        TRUE_STANDARD_DEVIATIONS[level] ** 2 for level in groups
    )
    rows = []
    for _ in range(run_count):
        true_effects = {
            level: rng.normal(0, TRUE_STANDARD_DEVIATIONS[level], indices.max() + 1)
            for level, indices in groups.items()
        }
        noise = rng.normal(0, TRUE_STANDARD_DEVIATIONS["noise"] / np.sqrt(starts["weight"]))
        fitted = paper.fit_model(
            starts.assign(
                rankit=sum(true_effects[level][indices] for level, indices in groups.items())
                + noise
            )
        )
        for level, effects in true_effects.items():
            estimates = fitted.summarize_effect(level)
            covered = (estimates["mean"] - effects).abs() < Z95 * estimates["sd"]
            correlation = np.corrcoef(estimates["mean"], effects)[0, 1]
            rows.append((f"{level} effects", np.nan, np.nan, correlation, covered.mean()))
        standard_deviations = fitted.summarize_standard_deviations()
        for level, true_sd in TRUE_STANDARD_DEVIATIONS.items():
            sd, low, high = standard_deviations.loc[level].to_numpy()
            rows.append((f"{level} sd", true_sd, sd, np.nan, low < true_sd < high))
        car = paper.decompose_variance(fitted, {"all": []}).query("level == 'car'").iloc[0]
        rows.append(
            ("car's share", true_share, car["share"], np.nan, car["low"] < true_share < car["high"])
        )
    columns = ["quantity", "true", "mean estimate", "correlation with truth", "95% coverage"]
    scores = pd.DataFrame(rows, columns=columns).astype({"95% coverage": float})
    return scores.groupby("quantity", sort=False).mean().reset_index().assign(runs=run_count)


def score_season_predictions(history: History, starts: pd.DataFrame) -> pd.DataFrame:
    """Correlate each season's final points with predictions made before its first race.

    The baselines rank newcomers last.
    """
    openers = [RaceKey(year, 1) for year in range(FIRST_SCORED_SEASON, starts["year"].max() + 1)]
    pre_race_ratings = compute_pre_race_ratings(starts, openers)
    points = history.results.groupby(["year", "driver_id"])["points"].sum()
    team_points = starts.groupby(["year", "line"])["points"].sum()
    rows = []
    for key in openers:
        entered = history.get_result(key)
        season = starts[starts["year"] == key.year].drop_duplicates("driver_id")
        entrants = season[season["driver_id"].isin(entered["driver_id"])]
        ratings = as_of(key, entrants, pre_race_ratings)
        final_points = entrants["driver_id"].map(points[key.year])
        last_season = entrants["driver_id"].map(points[key.year - 1])
        last_team = entrants["line"].map(team_points[key.year - 1])
        combined_rating = ratings["driver_rating"] + ratings["car_rating"]
        predictions = {
            "ratings": combined_rating,
            "last season's order": last_season.fillna(-1),
            "last season's teams": last_team.fillna(-1) + last_season.fillna(-1) / 1000,
            "ratings, returning drivers": combined_rating.where(last_season.notna()),
            "last season's order, returning drivers": last_season,
        }
        row = {
            name: prediction.corr(final_points, method="spearman")
            for name, prediction in predictions.items()
        }
        champion_scores = {"our champion": combined_rating, "champion": final_points}
        rows.append(
            {"season": key.year}
            | row
            | {
                label: entrants["name"].iloc[values.argmax()]
                for label, values in champion_scores.items()
            }
        )
    return pd.DataFrame(rows)


def compare_with_baselines(seasons: pd.DataFrame) -> pd.DataFrame:
    """Compare mean rank correlations, with a bootstrap interval of the difference over seasons.

    Args:
        seasons: The result of `score_season_predictions`.
    """
    rows = []
    for model, baseline in (
        ("ratings", "last season's order"),
        ("ratings", "last season's teams"),
        ("ratings, returning drivers", "last season's order, returning drivers"),
    ):
        improvement = seasons[model] - seasons[baseline]
        low, high = compute_interval(bootstrap_means(improvement))
        win_count_text = f"{(improvement > 0).sum()} of {len(improvement)}"
        rows.append(
            (
                baseline,
                seasons[model].mean(),
                seasons[baseline].mean(),
                improvement.mean(),
                low,
                high,
                win_count_text,
            )
        )
    return pd.DataFrame(
        rows, columns=["against", "ours", "theirs", "lead", "low", "high", "seasons won"]
    )


def _format_variance_shares(shares: pd.DataFrame) -> pd.DataFrame:
    """Pivot `shares` to a row per case. Of the years, keep the first, the last and every tenth."""
    years = shares.loc[shares["by"] == "year", "value"]
    mask = (shares["by"] != "year") | shares["value"].isin([years.min(), years.max()])
    shares = shares[mask | shares["value"].str.fullmatch(r"(199|20.)0")]
    text = shares.apply("{0[share]:.1%} ({0[low]:.1%} to {0[high]:.1%})".format, axis=1)
    wide = shares.assign(text=text).pivot_table(
        "text", ["by", "value"], "level", "first", sort=False
    )
    return wide.reset_index().rename_axis(columns=None)
