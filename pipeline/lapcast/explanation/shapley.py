"""Exact Shapley values of the players, for every car's position probabilities over one step.

A coalition's value is the forecast with only its players' changes applied. A step has few players,
so every coalition is evaluated, and no order among the players is assumed.
"""

from functools import cache, lru_cache
from math import comb
from typing import NamedTuple

import numpy as np

from lapcast.common.schema import Array
from lapcast.explanation.laps import Step
from lapcast.explanation.players import Assignment, Player, split_changes_by_player
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.pairwise import compute_pairwise_differences, compute_student_t_cdf
from lapcast.forecasting.position_probabilities import (
    FinishTimeDistribution,
    compute_position_probabilities,
)


class StepAttribution(NamedTuple):
    """The Shapley values of one step. Each target is linear in `position_probabilities`."""

    position_probabilities: Array  # `(player, car, position)`
    ahead_probabilities: Array  # `(player, car, rival)`, of an approximation to the forecast
    seconds: Array  # `(player, car)`: the change in the finish time


class CoalitionGame:
    """The cooperative game among the `players` with a nonzero change in a step.

    `coalitions` is always a `(coalition, player)` matrix of 0 and 1.
    """

    def __init__(self, step: Step, assignment: Assignment) -> None:
        self.step, self.changes = step, split_changes_by_player(step, assignment)
        self.players = np.flatnonzero(self.changes.any((1, 2)))

    def build_distributions(self, coalitions: Array) -> FinishTimeDistribution:
        """Build the `(coalition, car)` finish times with each coalition's changes applied."""
        changes = np.tensordot(coalitions, self.changes[self.players], 1)
        parameters = self.step.before.finish_time_parameters + changes
        return FinishTimeDistribution.from_array(parameters.swapaxes(0, 1))

    def compute_probabilities(self, coalitions: Array) -> Array:
        """Compute the position probabilities, with shape `(coalition, car, position)`."""
        has_status = coalitions[:, self.players == Player.STATUS].any(1, keepdims=True)
        running, position = (
            np.where(has_status, self.step.after[column], self.step.before[column])
            for column in (FeatureRows.running, FeatureRows.position)
        )
        distributions = self.build_distributions(coalitions)
        return compute_position_probabilities(distributions, running, position)


@lru_cache(maxsize=512)
def attribute_step(step: Step, assignment: Assignment) -> StepAttribution:
    """Attribute the change in every car's forecast over `step` to the players."""
    game, car_count = CoalitionGame(step, assignment), len(step.after.drivers)
    positions, ahead = np.zeros((2, len(Player), car_count, car_count))
    if len(game.players):
        coalitions, weights = _enumerate_coalitions(len(game.players))
        positions[game.players] = np.tensordot(weights, game.compute_probabilities(coalitions), 1)
        distributions = game.build_distributions(coalitions)
        ahead[game.players] = np.tensordot(weights, _estimate_ahead_probabilities(distributions), 1)
    seconds = FinishTimeDistribution.from_array(game.changes.swapaxes(0, 1)).seconds
    return StepAttribution(positions, ahead, seconds)


@cache
def _enumerate_coalitions(player_count: int) -> tuple[Array, Array]:
    """Return every coalition, and the matrix that maps their values to Shapley values."""
    members = (np.arange(2**player_count)[:, None] >> np.arange(player_count)) & 1
    other_member_counts = members.sum(1, keepdims=True) - members
    denominators = np.array(
        [player_count * comb(player_count - 1, size) for size in range(player_count)], float
    )
    return members.astype(float), ((2 * members - 1) / denominators[other_member_counts]).T


def _estimate_ahead_probabilities(finish_times: FinishTimeDistribution) -> Array:
    """Approximate the `(coalition, car, rival)` probability of finishing ahead."""
    plan_probability, plan_seconds = finish_times.compute_plan_mixture()
    stop_variance = (plan_probability * (plan_seconds - finish_times.seconds) ** 2).sum(0)
    variance = 5 * finish_times.scale**2 + stop_variance
    ahead_if_both_finish = compute_student_t_cdf(
        -compute_pairwise_differences(finish_times.seconds)
        / np.sqrt(variance[:, :, None] + variance[:, None])
    )
    car_retires = finish_times.retirement_probability[:, :, None]
    rival_retires = finish_times.retirement_probability[:, None]
    return np.asarray(
        (1 - car_retires) * (rival_retires + (1 - rival_retires) * ahead_if_both_finish)
        + car_retires * rival_retires / 2
    )
