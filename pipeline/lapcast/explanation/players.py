"""Decomposition of a step's change in each car's finish time among the players of its game.

The change is a sum of time components and TreeSHAP values. A stop changes the gap, the remaining
stops and the tyres together, so all the terms of a car with an event are assigned to one player.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from lapcast.common.arrays import compute_median, fill_nan
from lapcast.common.schema import Array
from lapcast.explanation.laps import LapForecast, Step
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.pairwise import compute_student_t_cdf
from lapcast.forecasting.position_probabilities import FinishTimeDistribution
from lapcast.forecasting.score_inputs import SPARE_LAPS, ScoreInputs
from lapcast.forecasting.time_components import TimeComponents


class Player(IntEnum):
    """A group of changes. A position swap is assigned to the two cars' lower value."""

    STATUS = 0  # cars that drop out or resume
    PENALTIES = 1
    TROUBLE = 2
    STOPS = 3  # cars that are stopping, and the other cars' expected stops
    PACE = 4  # at the start and under a flag, all the changes of the cars with no event
    TYRES = 5
    LAPS_RUN = 6


class Assignment(NamedTuple):
    """The players of a step's changes.

    Attributes:
        car_players: Each car's player, which is `PACE` for a car with no event.
        has_field_event: Whether the step is the start, or is neutralised.
    """

    car_players: tuple[Player, ...]
    has_field_event: bool


def split_changes_by_player(step: Step, assignment: Assignment) -> Array:
    """Split the step's change in `FinishTimeDistribution` among the players.

    Returns:
        An array of shape `(player, parameter, car)`, whose sum over players is the whole change.
    """
    car_players = np.array(assignment.car_players)
    total = FinishTimeDistribution.from_array(
        step.after.finish_time_parameters - step.before.finish_time_parameters
    )
    running = (step.before[FeatureRows.running] > 0) & (step.after[FeatureRows.running] > 0)
    is_racing = running & (car_players == Player.PACE)
    follows_trends = is_racing & (not assignment.has_field_event)

    def encode_one_hot(player: Array | Player) -> Array:
        return np.asarray(np.arange(len(Player))[:, None] == np.full(car_players.shape, player))

    def assign_unless_event(player: Player) -> Array:
        return encode_one_hot(np.where(follows_trends, player, car_players))

    def compute_common_change(change: Array) -> float:
        """Compute the racing cars' median: an offset that affects no order."""
        median = compute_median(change, is_racing if is_racing.any() else running)
        return float(fill_nan(median, 0)[0])

    penalty = step.compute_change("penalised") * running
    stops = step.compute_change(TimeComponents.seconds_stops) * running
    position = (
        step.compute_change(ScoreInputs.track_position.seconds_column)
        + step.compute_change(ScoreInputs.clear_air.seconds_column)
    ) * running
    tyres = _compute_revision(step, ScoreInputs.tyre_offset.seconds_column) * running
    remainder = total.seconds - penalty - stops - position - tyres
    common_remainder, common_stops = map(compute_common_change, (remainder, stops))
    stop_weights, spread_weights = map(assign_unless_event, (Player.STOPS, Player.LAPS_RUN))
    field_weights = encode_one_hot(Player.PACE if assignment.has_field_event else Player.LAPS_RUN)
    seconds = (
        encode_one_hot(Player.PENALTIES) * penalty
        + stop_weights * (stops - common_stops)
        + assign_unless_event(Player.TYRES) * tyres
        + _compute_position_change_shares(step, assignment, stops, penalty) * position
        + encode_one_hot(car_players) * (remainder - common_remainder)
        + field_weights * (common_remainder + common_stops)
    )
    by_player = FinishTimeDistribution(
        seconds=seconds,
        first_stop_probability=stop_weights * total.first_stop_probability,
        second_stop_probability=stop_weights * total.second_stop_probability,
        third_stop_probability=stop_weights * total.third_stop_probability,
        first_stop_seconds=stop_weights * total.first_stop_seconds,
        second_stop_seconds=stop_weights * total.second_stop_seconds,
        third_stop_seconds=stop_weights * total.third_stop_seconds,
        scale=spread_weights * total.scale,
        wide_probability=field_weights * total.wide_probability,
        wide_scale=spread_weights * total.wide_scale,
        incident_probability=field_weights * total.incident_probability,
        incident_seconds=field_weights * total.incident_seconds,
        retirement_probability=spread_weights * total.retirement_probability,
        earliest_seconds=field_weights * total.earliest_seconds,
    )
    return np.stack(list(by_player.arrays.values()), 1)


def _compute_revision(step: Step, column: str) -> Array:
    """Compute the change in a score input's seconds, excluding the lap now counted in the gap."""
    laps_before, laps_after = (lap[FeatureRows.laps_to_run] + SPARE_LAPS for lap in step)
    return np.asarray(step.after[column] - step.before[column] * laps_after / laps_before)


def _compute_position_change_shares(
    step: Step, assignment: Assignment, stops: Array, penalty: Array
) -> Array:
    """Compute the `(player, car)` shares of a net position change, from the rivals involved."""
    behind_before, behind_after = map(_compute_behind_probabilities, step)
    car_players = np.array(assignment.car_players)
    car_players = np.where(penalty > 0, np.minimum(car_players, Player.PENALTIES), car_players)
    player = np.minimum.outer(car_players, car_players)
    if not assignment.has_field_event:
        stop_difference, gap_difference = (
            np.abs(change[:, None] - change)
            for change in (stops, step.compute_change(TimeComponents.seconds_gap))
        )
        player[(player == Player.PACE) & (stop_difference > gap_difference)] = Player.STOPS
    # The diagonal assigns a change that no rival accounts for to the car's own player.
    weight = np.abs(behind_after - behind_before) + 0.02 * np.eye(len(car_players))
    shares = ((np.arange(len(Player))[:, None, None] == player) * weight).sum(2)
    return np.asarray(shares / shares.sum(0))


def _compute_behind_probabilities(lap: LapForecast) -> Array:
    """Compute the `(car, rival)` probability of being behind, from the time components alone."""
    seconds = np.sum([lap[each] for each in TimeComponents.list_features()], axis=0)
    return np.asarray(compute_student_t_cdf(seconds[:, None] - seconds) * lap[FeatureRows.running])
