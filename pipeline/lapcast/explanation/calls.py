"""Verdicts on the front-runners' strategy decisions, from the forecast of each option.

Each forecast is made just before the pit entry, so it uses only what was known then.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from lapcast.explanation.alternatives import Option, list_options
from lapcast.explanation.decisions import SAFETY_CAR_FLAGS, Decision, list_decisions
from lapcast.explanation.timeline import FLAG_NAMES
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.what_if.state_edits import apply_driver_events
from lapcast.race.race import Race
from lapcast.race.state import RaceState

# Chosen on 2021-24. A call that misses either of these is not listed.
MIN_DIFFERENCE_POINTS = 1.5  # from the alternative
MIN_FORECAST_CHANGE_POINTS = 0.5  # from the forecast before the decision, in the same direction
# Assumed.
MIN_WIN_PROBABILITY_CHANGE = 0.05  # a smaller one is not in the sentence
MIN_SLOW_STOP_SECONDS = 2.0  # over the field's median stop


class Call(NamedTuple):
    """A decision that mattered. `points` and `p_win` are its value minus the alternative's."""

    lap: int
    from_lap: int  # the laps that the leader had completed
    driver: str
    choice: str
    alternative: str
    points: float
    p_win: float
    verdict: str  # "right" or "wrong"
    sentence: str
    expected_points_before: float  # the forecast just before the decision
    slow_stop_seconds: float  # lost to a slow stop, or 0; `points` and `verdict` exclude it


class _Forecast(NamedTuple):
    """One driver's expected points and probability of winning."""

    points: float
    p_win: float


class _Comparison(NamedTuple):
    """The gain of the option taken over `alternative`."""

    alternative: Option
    points: float
    p_win: float


def evaluate_calls(race: Race, table: pd.DataFrame, forecaster: Forecaster) -> list[Call]:
    """List the decisions that clearly gained or lost against an alternative, in lap order.

    Args:
        race: The race so far.
        table: Its forecasts, from `Forecaster.forecast_laps`.
        forecaster: Forecasts each option.
    """
    if not (decisions := list_decisions(race, table)):
        return []
    state = RaceState(race, np.array([decision.time for decision in decisions]))
    options_by_decision = list_options(decisions, state, forecaster)
    if not options_by_decision:
        return []
    leader_laps = dict(zip(decisions, state.lap[:, 0].tolist(), strict=True))
    forecasts = _forecast_options(race, options_by_decision, forecaster)
    calls = []
    for decision, (_, *alternatives) in options_by_decision.items():
        before, taken, *others = forecasts[decision]
        comparisons = [
            _Comparison(option, taken.points - other.points, taken.p_win - other.p_win)
            for option, other in zip(alternatives, others, strict=True)
        ]
        if comparison := _select_comparison(comparisons, taken.points - before.points):
            calls.append(_build_call(decision, comparison, leader_laps[decision], before.points))
    return calls


def _forecast_options(
    race: Race, options_by_decision: dict[Decision, list[Option]], forecaster: Forecaster
) -> dict[Decision, list[_Forecast]]:
    """Forecast each decision's driver with no event and then with each option, in one batch."""
    rows = [
        (decision, events)
        for decision, options in options_by_decision.items()
        for events in ([], *([option.event] for option in options))
    ]
    state = RaceState(race, np.array([decision.time for decision, _ in rows]))
    _, _, circuit = forecaster.pre_race.get_knowledge(race)
    apply_driver_events(state, [events for _, events in rows], circuit.pit_loss)
    table = forecaster.forecast_state(state, explain=False)
    drivers = np.repeat([decision.driver for decision, _ in rows], len(state.car))
    values = table.loc[table["driver"] == drivers, ["expected_points", "p_win"]].to_numpy(float)
    forecasts = defaultdict(list)
    for (decision, _), (points, p_win) in zip(rows, values.tolist(), strict=True):
        forecasts[decision].append(_Forecast(points, p_win))
    return forecasts


def _select_comparison(
    comparisons: list[_Comparison], forecast_change: float
) -> _Comparison | None:
    """Select the comparison that gives the verdict, or None if the decision did not matter.

    The candidates are the best way of staying out and the best other stop, the better one first.
    `forecast_change`, in points, must agree: an option that is forced on a car can look better
    than all of its plans, since the team's reasons against it are unknown.
    """
    best_by_kind: dict[str, _Comparison] = {}
    for comparison in sorted(comparisons, key=lambda each: each.points):
        best_by_kind.setdefault(comparison.alternative.event.kind, comparison)
    for comparison in best_by_kind.values():
        if abs(comparison.points) >= MIN_DIFFERENCE_POINTS:
            agrees = forecast_change * np.sign(comparison.points) >= MIN_FORECAST_CHANGE_POINTS
            return comparison if agrees else None
    return None


def _build_call(
    decision: Decision, comparison: _Comparison, from_lap: int, expected_points_before: float
) -> Call:
    alternative, points, p_win = comparison
    tyres = f" for {decision.tyre.lower()}s" if decision.tyre else ""
    choice = f"stops{tyres}" if decision.stopped else "stays out"
    if decision.flag in SAFETY_CAR_FLAGS:
        choice += f" under the {FLAG_NAMES[decision.flag]}"
    effect = f"{abs(points):.1f} points"
    if p_win * np.sign(points) >= MIN_WIN_PROBABILITY_CHANGE:
        effect += f" and {100 * abs(p_win):.0f} points of win chance"
    outcome = f"gains {effect} over" if points > 0 else f"costs {effect} against"
    sentence = f"{decision.driver} {choice}. That {outcome} {alternative.name}."
    is_slow = decision.delay_seconds >= MIN_SLOW_STOP_SECONDS
    if is_slow:
        sentence += f" Separately, the stop is {decision.delay_seconds:.1f} s slower than usual."
    return Call(
        lap=decision.lap,
        from_lap=from_lap,
        driver=decision.driver,
        choice=choice,
        alternative=alternative.name,
        points=points,
        p_win=p_win,
        verdict="right" if points > 0 else "wrong",
        sentence=sentence,
        expected_points_before=expected_points_before,
        slow_stop_seconds=decision.delay_seconds if is_slow else 0.0,
    )
