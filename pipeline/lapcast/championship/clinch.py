"""Conditions under which the current race decides a title. A score is points plus tie-breaks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lapcast.common.schema import Array


class TitleState(NamedTuple):
    """The inputs of the clinch calculation for one championship.

    Attributes:
        names: The name of each competitor (driver or team).
        scores: Each competitor's score before the current race.
        provisional_scores: Each competitor's score if the race ended in its current order.
        can_score: Whether each competitor can still score in the current race.
        score_by_position: The score for each position in the current race. The last is zero, and
            stands for an unclassified car.
        has_fastest_lap_point: Whether the current race awards a point for the fastest lap.
        max_remaining_score: The most that a competitor can add after the current race.
    """

    names: Sequence[str]
    scores: Array
    provisional_scores: Array
    can_score: Array
    score_by_position: Array
    has_fastest_lap_point: bool
    max_remaining_score: float


def describe_driver_clinch(state: TitleState) -> list[str]:
    """Describe how each driver can clinch in this race, whoever has the fastest lap."""
    leader = int(state.scores.argmax())
    unclassified = len(state.score_by_position) - 1
    if _find_clinch_conditions(state, leader, unclassified) == {}:
        return [f"{state.names[leader]} has won the title."]
    sentences = []
    for driver in np.argsort(-state.scores)[:5]:
        positions = (
            range(len(state.score_by_position)) if state.can_score[driver] else [unclassified]
        )
        conditions = {
            position: _find_clinch_conditions(state, driver, position) for position in positions
        }
        feasible = {
            position: rivals for position, rivals in conditions.items() if rivals is not None
        }
        if not feasible:
            continue
        name, best_position = state.names[driver], min(feasible)
        if unconditional := [position for position, rivals in feasible.items() if not rivals]:
            result = f"P{max(unconditional) + 1} or better" if max(unconditional) else "a win"
            sentences.append(f"{name} takes the title with {result}.")
        else:
            rival_limits = " and ".join(
                _describe_rival_limit(state, *rival) for rival in feasible[best_position].items()
            )
            result = "he wins and " if state.can_score[driver] else ""
            sentences.append(f"{name} takes the title if {result}{rival_limits}.")
    return [*_describe_provisional_champion(state), *sentences]


def _describe_provisional_champion(state: TitleState) -> list[str]:
    """Return one sentence if the current order would decide the title, or else none."""
    *others, leader = np.argsort(state.provisional_scores)
    best_rival = state.provisional_scores[others].max(initial=0)
    is_decided = state.provisional_scores[leader] > best_rival + state.max_remaining_score
    return [f"As it stands, the title goes to {state.names[leader]}."] * bool(is_decided)


def _find_clinch_conditions(state: TitleState, driver: int, position: int) -> dict[int, int] | None:
    """Find the rivals' results with which `driver` clinches by finishing in `position` (from 0).

    Returns:
        The best allowed position of each rival that needs a limit. None if a rival stays in
        contention without scoring.
    """
    total, conditions = state.scores[driver] + state.score_by_position[position], {}
    base_scores = state.score_by_position
    with_bonus = base_scores + state.has_fastest_lap_point * (base_scores >= 1)
    for rival in np.flatnonzero(np.arange(len(state.scores)) != driver):
        rival_scores = state.scores[rival] + with_bonus * state.can_score[rival]
        can_match = rival_scores + state.max_remaining_score >= total
        if can_match[-1]:
            return None
        can_match[position] = False
        if can_match.any():
            conditions[int(rival)] = int(np.flatnonzero(can_match).max()) + 1
    return conditions


def _describe_rival_limit(state: TitleState, rival: int, position: int) -> str:
    is_scoring = state.score_by_position[position] >= 0.5
    limit = f"is P{position + 1} or lower" if is_scoring else "does not score"
    return f"{state.names[rival]} {limit}"


def describe_team_clinch(state: TitleState) -> list[str]:
    """Return the sentences that say how the leading team can clinch in this race, if it can."""
    leader, *others = np.argsort(-state.scores)
    max_gain = np.floor(state.score_by_position[:2].sum()) + state.has_fastest_lap_point
    # Tie-breaks are dropped, because positions in this race can still change them.
    points = np.floor(2 * state.scores) / 2
    rival_surplus = points + math.floor(state.max_remaining_score) - points[leader]
    required_margins = {
        team: math.floor(rival_surplus[team]) + 1
        for team in others
        if rival_surplus[team] >= -max_gain
    }
    if not required_margins or (not max_gain and _describe_provisional_champion(state)):
        return [f"{state.names[leader]} have won the title."]
    if max(required_margins.values()) > max_gain:
        return _describe_provisional_champion(state)
    conditions = " and ".join(
        _describe_margin(state.names[rival], margin) for rival, margin in required_margins.items()
    )
    return [
        *_describe_provisional_champion(state),
        f"{state.names[leader]} take the title if they {conditions}.",
    ]


def _describe_margin(rival: str, points: int) -> str:
    if points > 0:
        return f"outscore {rival} by {points}"
    return f"lose no more than {-points} to {rival}" if points else f"match {rival}"
