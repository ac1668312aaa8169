"""Scores the battle forecasts against persistence and a linear extrapolation of the gap."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lapcast.common.paths import MODEL_DIRECTORY
from lapcast.common.progress import ignore_progress
from lapcast.evaluation.metrics import bootstrap_sums, format_interval
from lapcast.evaluation.paper.replication import TEST_SEASON, VALIDATION_SEASONS
from lapcast.evaluation.result_cache import Tables
from lapcast.library import Library
from lapcast.tactics import battles
from lapcast.training.fit_battles import BattleSamples, collect_battle_samples
from lapcast.training.samples import list_usable_races

CATCH_HORIZON_LAPS = 15  # a later catch counts as no catch
EXTRAPOLATION_LAPS = 3  # the horizon of the linear baseline for an undercut
FORECAST_NAMES = ["Lapcast", "Nothing changes", "Straight line"]
PROBABILITY_BIN_EDGES = [0, 0.1, 0.3, 0.5, 0.7, 1]


def build_tables(library: Library) -> Tables:
    """Build the tables of battle scores, from 2021, and of calibration on the test season."""
    keys = [
        key
        for key in list_usable_races(library, library.load_history())
        if key.year >= VALIDATION_SEASONS[0]
    ]
    races = collect_battle_samples(
        library, [key for key in keys if not key.sprint], MODEL_DIRECTORY, ignore_progress
    )
    rows = pd.concat([part for race in races for part in _compute_errors(race)], ignore_index=True)
    scores = [
        {"Question": question, "Seasons": seasons} | _summarize_errors(part)
        for (question, seasons), part in rows.groupby(["Question", "Seasons"])
    ]
    test_rows = rows[(rows["Seasons"] == str(TEST_SEASON)) & rows["Happened"].notna()]
    bins = pd.cut(
        test_rows["Said"],
        PROBABILITY_BIN_EDGES,
        labels=[f"to {upper_edge:.0%}" for upper_edge in PROBABILITY_BIN_EDGES[1:]],
    )
    question = test_rows["Question"].str.removesuffix(", Brier score")
    calibration = test_rows.groupby([question, bins.rename("Chance")], observed=True).agg(
        Cases=("Said", "size"), Said=("Said", "mean"), Happened=("Happened", "mean")
    )
    return {
        "Battles": pd.DataFrame(scores),
        f"Battles: calibration on {TEST_SEASON}": calibration.reset_index(),
    }


def _compute_errors(samples: BattleSamples) -> Iterator[pd.DataFrame]:
    """Yield one race's errors for each question, with a column for each of `FORECAST_NAMES`."""
    key, pairs, outcomes = samples
    forecast = battles.forecast_pairs(pairs, battles.load_weights(MODEL_DIRECTORY, key.year))
    seasons = str(key.year) if key.year >= TEST_SEASON else "2021-24 (chosen on)"
    metadata = {"race": str(key), "Seasons": seasons}

    max_laps = np.minimum(outcomes["laps"].to_numpy(), CATCH_HORIZON_LAPS) + 1
    predicted_laps = (
        forecast["laps_to_catch"],
        np.inf,
        battles.compute_laps_to_catch(pairs.gap, pairs.gap_trend),
    )
    absolute_errors = (
        np.abs(np.minimum(prediction, max_laps) - np.minimum(outcomes["catch"], max_laps))
        for prediction in predicted_laps
    )
    catch_errors = pd.DataFrame(metadata | dict(zip(FORECAST_NAMES, absolute_errors, strict=True)))
    is_chasing = (pairs.gap > battles.ATTACK_RANGE_SECONDS) & (outcomes["laps"] > 0)
    yield catch_errors[is_chasing].assign(Question="Catch lap, mean error")

    undercut = outcomes["undercut"].where(pairs.gap <= battles.UNDERCUT_RANGE_SECONDS)
    for question, observed, probability, horizon_laps in (
        ("Pass, Brier score", outcomes["passed"], forecast["p_pass"], pairs.laps_together),
        ("Undercut, Brier score", undercut, forecast["p_undercut"], EXTRAPOLATION_LAPS),
    ):
        predictions = probability, 0, pairs.gap_trend * horizon_laps > pairs.gap
        squared_errors = dict(
            zip(
                FORECAST_NAMES,
                ((observed - prediction) ** 2 for prediction in predictions),
                strict=True,
            )
        )
        table = pd.DataFrame(
            metadata | squared_errors | {"Said": probability, "Happened": observed}
        )
        yield table[observed.notna()].assign(Question=question)


def _summarize_errors(rows: pd.DataFrame) -> dict[str, object]:
    means = rows[FORECAST_NAMES].mean()
    best_baseline = means[FORECAST_NAMES[1:]].idxmin()
    sums = bootstrap_sums(rows[FORECAST_NAMES].assign(cases=1), rows["race"])
    improvement = (sums[best_baseline] - sums["Lapcast"]) / sums["cases"]
    scores = {name: float(means[name]) for name in FORECAST_NAMES}
    base_rate_score = {"The usual rate": rows["Happened"].var(ddof=0)}
    return {
        "Cases": len(rows),
        **scores,
        **base_rate_score,
        "Lead on the better, 95%": format_interval(improvement),
    }
