"""Allocation of a step's Shapley values to event records and trends, for each pair of cars.

A player's value for a car is exact. It is split among the rivals by an estimate, and each pair's
share goes to the event that involves the pair, so both cars' explanations name the same event.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lapcast.common.schema import Array
from lapcast.events.records import PitEntry, PitStop
from lapcast.explanation.laps import Step
from lapcast.explanation.links import Cause, Link, Scope
from lapcast.explanation.players import Assignment, Player
from lapcast.explanation.reasons import Reason
from lapcast.explanation.shapley import attribute_step
from lapcast.features.rows import FeatureRows

TREND_REASONS = {
    Player.STATUS: Reason.RETIREMENTS,
    Player.PENALTIES: Reason.PENALTIES,
    Player.TROUBLE: Reason.TROUBLE,
    Player.STOPS: Reason.PIT_STOPS,
    Player.PACE: Reason.PACE,
    Player.TYRES: Reason.TYRES,
    Player.LAPS_RUN: Reason.LAPS_RUN,
}
INCIDENT_PLAYERS = slice(Player.STATUS, Player.STOPS)  # have a value only through an event
RACING_PLAYERS = slice(Player.STOPS, None)


class Target(NamedTuple):
    """A forecast column, and its value for each finishing position."""

    column: str
    position_values: tuple[float, ...]


class Allocation(NamedTuple):
    """Every car's change in a target over one step.

    Attributes:
        causes: The events and trends.
        values: Shape `(cause, car, rival)`. A car's values sum to its change. The diagonal holds
            what is against no rival.
    """

    causes: list[Cause]
    values: Array


@lru_cache(maxsize=256)
def allocate_step(step: Step, links: tuple[Link, ...], target: Target) -> Allocation:
    """Allocate every car's change in `target` over `step` to the causes of `links` and trends."""
    labels = _PairLabels(step, links)
    attribution = attribute_step(step, labels.assignment)
    labels.label_car_events(attribution.seconds)
    player_values = attribution.position_probabilities @ np.array(target.position_values)
    ahead = attribution.ahead_probabilities * labels.build_pair_mask()
    pair_values = _split_by_rival(step, target, player_values, ahead)
    labels.label_pair_events(pair_values[RACING_PLAYERS].sum(0))

    # The grid preview and the classification rules apply after the model, so they are additive.
    remainder = step.compute_change(target.column) - player_values.sum(0)
    remainder_labels = labels.label_remainder()
    cars = np.arange(len(remainder))
    values = np.zeros((len(labels.causes), len(cars), len(cars)))
    for player_labels, player_pair_values in zip(labels.indices, pair_values, strict=True):
        values[player_labels, cars[:, None], cars] += player_pair_values
    values[remainder_labels, cars, cars] += remainder
    return Allocation(list(labels.causes), values)


class _PairLabels:
    """The cause of each player's value for each pair of cars.

    Attributes:
        causes: The index of each cause.
        indices: A cause's index for each `(player, car, rival)`; initially the player's trend.
        assignment: The players of the step's game.
    """

    def __init__(self, step: Step, links: tuple[Link, ...]) -> None:
        self._step, self._links = step, links
        self._cars = {driver: car for car, driver in enumerate(step.after.drivers)}
        self.causes = {Cause(reason): int(player) for player, reason in TREND_REASONS.items()}
        self.indices = np.indices((len(Player), len(self._cars), len(self._cars)))[0]
        # The last link of a car has priority: the most serious, and then the latest.
        car_links = sorted(
            self._select(Scope.CAR),
            key=lambda link: (-_get_player(link.cause), link.cause.reason == Reason.RETIREMENTS),
        )
        self._car_causes = {self._get_car(link.driver): link.cause for link in car_links}
        self._start_causes = {
            self._get_car(link.driver): link.cause
            for link in self._select(Scope.START)
            if not step.before.number
        }
        players = [Player.PACE] * len(self._cars)
        for car, cause in self._car_causes.items():
            players[car] = _get_player(cause)
        for car in np.flatnonzero(step.compute_change(FeatureRows.running)).tolist():
            players[car] = Player.STATUS
        has_field_event = not step.before.number or bool(self._select(Scope.FIELD))
        self.assignment = Assignment(tuple(players), has_field_event)

    def label_car_events(self, seconds: Array) -> None:
        """Label the field's event, then each car's. Of two cars, the larger `seconds` decides."""
        if not self._step.before.number:
            self.indices[RACING_PLAYERS] = self._get_index(Cause(Reason.START))
        elif field_links := self._select(Scope.FIELD):
            self.indices[RACING_PLAYERS] = self._get_index(field_links[-1].cause)
        players = self.assignment.car_players
        owners = [(players[car], car, cause) for car, cause in self._car_causes.items()]
        owners += [
            (Player.PENALTIES, self._get_car(link.driver), link.cause)
            for link in self._select(Scope.PENALTY)
        ]
        owners.sort(key=lambda owner: abs(seconds[owner[:2]]))
        for player, car, cause in owners:
            self.indices[player, car] = self.indices[player, :, car] = self._get_index(cause)

    def build_pair_mask(self) -> Array:
        """Build the `(player, car, rival)` mask of the pairs that share each player's value."""
        mask = np.ones(self.indices.shape, bool)
        has_event = self.indices[INCIDENT_PLAYERS] >= len(Player)
        mask[INCIDENT_PLAYERS] = has_event | ~has_event.any(2, keepdims=True)
        return np.asarray(mask & ~np.eye(len(self._cars), dtype=bool))

    def label_pair_events(self, values: Array) -> None:
        """Label the starts, undercuts, tyre splits and passes, given the `(car, rival)` values."""
        self._label_starts(values)
        for link in (*self._select(Scope.PAIR), *self._select(Scope.PASS)):
            car, rival = self._get_car(link.driver), self._get_car(link.rival)
            if link.scope == Scope.PAIR or values[car, rival] > values[rival, car]:
                index = self._get_index(link.cause)
                self.indices[RACING_PLAYERS, car, rival] = index
                self.indices[RACING_PLAYERS, rival, car] = index

    def label_remainder(self) -> Array:
        """Return the index of the cause of each car's change outside the model."""
        step, causes = self._step, []
        is_shortened = step.compute_change("points_for_win").any()
        for car, player in enumerate(self.assignment.car_players):
            if player == Player.STATUS:
                causes.append(self._car_causes.get(car, Cause(Reason.RETIREMENTS)))
            elif is_shortened or not step.after[FeatureRows.running][car]:
                causes.append(Cause(Reason.RULES))
            elif player == Player.TROUBLE:
                causes.append(self._car_causes[car])
            elif not step.before.number:
                causes.append(self._start_causes.get(car, Cause(Reason.START)))
            else:
                causes.append(Cause(Reason.LAPS_RUN))
        return np.array([self._get_index(cause) for cause in causes])

    def _label_starts(self, values: Array) -> None:
        """Give each pair to the car's start, or to a rival's that better accounts for its value."""
        if not self._start_causes:
            return
        gains = np.zeros(len(self._cars))
        indices = np.full(len(self._cars), default := self._get_index(Cause(Reason.START)))
        for car, cause in self._start_causes.items():
            indices[car] = self._get_index(cause)
            if cause.event and cause.event.position_before and cause.event.position_after:
                gains[car] = cause.event.position_before - cause.event.position_after
        sign = np.sign(values)
        uses_rival = -sign * gains > np.maximum(sign * gains[:, None], 0)
        pair_indices = np.where(uses_rival, indices, indices[:, None])
        self.indices = np.where(self.indices == default, pair_indices, self.indices)

    def _select(self, scope: Scope) -> list[Link]:
        return [link for link in self._links if link.scope == scope]

    def _get_car(self, driver: str | None) -> int:
        return self._cars[driver or ""]

    def _get_index(self, cause: Cause) -> int:
        return self.causes.setdefault(cause, len(self.causes))


def _get_player(cause: Cause) -> Player:
    if isinstance(cause.event, PitStop | PitEntry):
        return Player.STOPS
    return Player.PENALTIES if cause.reason == Reason.PENALTIES else Player.TROUBLE


def _split_by_rival(step: Step, target: Target, values: Array, ahead: Array) -> Array:
    """Split the `(player, car)` `values` by the change `ahead` in the chance of beating each."""
    level = np.maximum(step.before[target.column], step.after[target.column]).clip(0)
    ahead = ahead * (np.sqrt(level / max(*target.position_values, 1)) + 0.02)
    value_per_probability = np.abs(values).sum(0) / (np.abs(ahead).sum((0, 2)) + 1e-9)
    estimate = ahead * value_per_probability[:, None]
    magnitude = np.abs(estimate) + 1e-12 * np.eye(len(level))
    residual = values - estimate.sum(2)
    return np.asarray(estimate + residual[..., None] * magnitude / magnitude.sum(2, keepdims=True))
