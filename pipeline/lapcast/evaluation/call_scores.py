"""Scores the verdicts on strategy calls, by how each driver finished against the prior forecast."""

from collections.abc import Iterator

import pandas as pd

from lapcast.evaluation.metrics import bootstrap_sums, format_interval
from lapcast.evaluation.paper.replication import TEST_SEASON, VALIDATION_SEASONS
from lapcast.evaluation.result_cache import Tables
from lapcast.explanation.calls import Call, evaluate_calls
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.race.race import Race
from lapcast.race.rules.points import get_points_by_position
from lapcast.training.samples import get_outcome, list_usable_races

VERDICTS = ("right", "wrong")


def build_tables(library: Library) -> Tables:
    """Build the table of call scores: on the validation seasons, and from the test season."""
    forecaster = Forecaster(library)
    keys = [
        key
        for key in list_usable_races(library, forecaster.history)
        if key.year >= VALIDATION_SEASONS[0] and not key.sprint
    ]
    races = [label_calls(library.load_race(key), forecaster) for key in keys]
    calls = pd.concat([race for race in races if len(race)] or races)
    return {"Calls: final points less the forecast before the call": score_calls(calls)}


def label_calls(race: Race, forecaster: Forecaster) -> pd.DataFrame:
    """Build a row per call of `race`, with the driver's `final_points` by the official result."""
    table = forecaster.forecast_laps(race, explain=False)
    calls = pd.DataFrame(evaluate_calls(race, table, forecaster), columns=Call._fields)
    positions = get_outcome(race, forecaster.history)["paid_position"]
    points = get_points_by_position(race.key, len(race.entries) + 1)[positions - 1]
    final_points = points[race.get_car_indices(calls["driver"])]
    return calls.assign(race=str(race.key), year=race.key.year, final_points=final_points)


def score_calls(calls: pd.DataFrame) -> pd.DataFrame:
    """Summarize the rows of `label_calls` by period: each verdict, and their difference."""
    periods = {
        "2021-24 (chosen on)": calls[calls["year"] < TEST_SEASON],
        f"From {TEST_SEASON}": calls[calls["year"] >= TEST_SEASON],
    }
    return pd.DataFrame(
        {"Seasons": seasons} | scores
        for seasons, part in periods.items()
        if set(part["verdict"]) == set(VERDICTS)
        for scores in _summarize_verdicts(part)
    )


def _summarize_verdicts(calls: pd.DataFrame) -> Iterator[dict[str, object]]:
    residual = (calls["final_points"] - calls["expected_points_before"]).astype(float)
    means, resampled_means = {}, {}
    for verdict in VERDICTS:
        has_verdict = calls["verdict"] == verdict
        terms = pd.DataFrame({"residual": residual * has_verdict, "count": has_verdict})
        sums = bootstrap_sums(terms, calls["race"])
        means[verdict] = residual[has_verdict].mean()
        resampled_means[verdict] = sums["residual"] / sums["count"]
        yield {
            "Verdict": verdict.capitalize(),
            "Calls": int(has_verdict.sum()),
            "Mean": means[verdict],
            "95%": format_interval(resampled_means[verdict].dropna(), ".2f"),
        }
    difference = resampled_means["right"] - resampled_means["wrong"]
    yield {
        "Verdict": "Right less wrong",
        "Calls": len(calls),
        "Mean": means["right"] - means["wrong"],
        "95%": format_interval(difference.dropna(), ".2f"),
    }
