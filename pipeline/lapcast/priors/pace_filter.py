"""A Kalman filter over the pace of every team and driver, from one weekend to the next.

Pace is a sum of effects, each a random walk. The model is linear and Gaussian, so the filter gives
the exact posterior after every session. All values are in percent of a lap.
"""

import copy
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from lapcast.common.schema import Array
from lapcast.priors.evidence import GRID, LAPS, QUALIFYING, RESULT, RULE_CHANGE_YEARS
from lapcast.race import reference_data


class RandomWalk(NamedTuple):
    """The parameters of one effect on pace."""

    qualifying_loading: float  # the effect's coefficient in qualifying pace
    race_loading: float  # and in race pace
    sd: float  # of the initial effect
    step_sd: float  # between weekends
    persistence: float = 1.0  # the autoregressive coefficient between weekends
    winter_step_sd: float = 0.0
    winter_persistence: float = 1.0
    newcomer_mean: float = 0.0  # of the initial effect, after the filter's first weekend


def create_weekend_effect(qualifying_loading: float, race_loading: float, sd: float) -> RandomWalk:
    """Create an effect that is independent between weekends."""
    return RandomWalk(qualifying_loading, race_loading, sd, sd, persistence=0.0)


# Every value here is assumed: tuned by trial on seasons up to 2024, and refitted by no command.
TEAM_EFFECTS = (
    # The car's pace.
    RandomWalk(
        1,
        1,
        sd=1.0,
        step_sd=0.053,
        persistence=0.993,
        winter_step_sd=0.23,
        winter_persistence=0.82,
        newcomer_mean=1.5,
    ),
    # Its race pace relative to its qualifying pace.
    RandomWalk(
        0, 1, sd=0.15, step_sd=0.02, persistence=0.98, winter_step_sd=0.11, winter_persistence=0.7
    ),
    # The car-circuit interaction: for the whole weekend, and for the race alone.
    create_weekend_effect(1, 0.7, sd=0.17),
    create_weekend_effect(0, 1, sd=0.11),
)
DRIVER_EFFECTS = (
    # The driver's pace relative to a team-mate.
    RandomWalk(
        1,
        1,
        sd=0.26,
        step_sd=0.018,
        winter_step_sd=0.055,
        winter_persistence=0.95,
        newcomer_mean=0.29,
    ),
    # The driver's race pace relative to qualifying pace.
    RandomWalk(0, 1, sd=0.06, step_sd=0.01),
    # The driver's variation between weekends.
    create_weekend_effect(1, 0.5, sd=0.17),
)
# At a rule change, these replace the winter parameters of the car's pace.
RULE_CHANGE_STEP_SD_PERCENT = 0.55
RULE_CHANGE_PERSISTENCE = 0.68
RULE_CHANGE_DRIFT_FACTOR = 1.2  # multiplies the car's `step_sd` in the first season of new rules
# By session kind: the base standard deviation, and the factor on `Observation.error`.
OBSERVATION_NOISE = {
    GRID: (0.36, 0.0),
    QUALIFYING: (0.06, 1.2),
    LAPS: (0.15, 2.1),
    RESULT: (0.42, 0.0),
}
MAX_RESIDUAL_Z_SCORE = 2.8  # a slower observation is mostly due to an incident, and is downweighted
SESSION_LEVEL_VARIANCE = 100.0  # a diffuse intercept, so only differences between cars inform


class Lineup(NamedTuple):
    """The driver id and team id of each car."""

    drivers: Sequence[str]
    teams: Sequence[str]


class EffectOwner(NamedTuple):
    """The team or driver that a contiguous block of effects belongs to."""

    is_team: bool
    id: str


class Observation(NamedTuple):
    """One session's rows of the `pace` table. Arrays have shape `(car,)`."""

    session: int
    cars: Lineup
    gap: Array
    error: Array


class PaceFilter:
    """The joint Gaussian posterior of all effects.

    Methods rebind arrays and never mutate them, so a shallow copy is an independent snapshot.
    """

    def __init__(self) -> None:
        self.weekend_id = 0
        self.first_weekend_id = 0  # a team or driver first observed later is a newcomer
        self.effect_offsets: dict[EffectOwner, int] = {}  # indices into `mean`
        self.walk_parameters = np.zeros((0, len(RandomWalk._fields)))  # (effect, parameter)
        self.is_car_pace = np.zeros(0, bool)
        self.mean = np.zeros(0)
        self.covariance = np.zeros((0, 0))

    def copy(self) -> "PaceFilter":
        """Return an independent snapshot."""
        return copy.copy(self)

    def advance_to_weekend(self, weekend_id: int) -> None:
        """Apply the Kalman prediction step up to `weekend_id`, which is `year * 100 + round`."""
        if weekend_id == self.weekend_id:
            return
        walk = RandomWalk(*self.walk_parameters.T)  # each field has shape (effect,)
        year, round_number = divmod(weekend_id, 100)
        previous_year, previous_round = divmod(self.weekend_id, 100)
        elapsed_rounds = max(round_number - previous_round, 1) if year == previous_year else 1

        persistence = np.power(walk.persistence, elapsed_rounds)
        has_extra_drift = self.is_car_pace & (year in RULE_CHANGE_YEARS)
        step_sd = walk.step_sd * np.where(has_extra_drift, RULE_CHANGE_DRIFT_FACTOR, 1)
        is_persistent = np.asarray(walk.persistence) > 0
        variance = step_sd**2 * np.where(is_persistent, elapsed_rounds, 1)
        if year != previous_year:
            rules_changed = any(previous_year < change <= year for change in RULE_CHANGE_YEARS)
            is_redesigned = self.is_car_pace & rules_changed
            persistence = persistence * np.where(
                is_redesigned, RULE_CHANGE_PERSISTENCE, walk.winter_persistence
            )
            winter_sd = np.where(is_redesigned, RULE_CHANGE_STEP_SD_PERCENT, walk.winter_step_sd)
            variance += winter_sd**2

        self.mean = persistence * self.mean
        self.covariance = self.covariance * np.outer(persistence, persistence)
        self.covariance[np.diag_indices(len(self.mean))] += variance
        self.weekend_id = weekend_id
        self.first_weekend_id = self.first_weekend_id or weekend_id

    def apply_observation(self, observation: Observation) -> None:
        """Advance to a session's weekend, and apply the Kalman update for it."""
        self.advance_to_weekend(observation.session // 100)
        kind = observation.session % 10
        design = self._build_design(observation.cars, is_race=kind in (LAPS, RESULT))
        cross_covariance = design @ self.covariance  # (car, effect)
        pace_covariance = cross_covariance @ design.T  # (car, car)
        residuals = observation.gap - design @ self.mean
        residuals -= np.sort(residuals)[len(residuals) // 2]  # relative to the median car
        noise_variance = _compute_noise_variance(observation, residuals, pace_covariance)

        innovation_covariance = pace_covariance + np.diag(noise_variance) + SESSION_LEVEL_VARIANCE
        whitening_matrix = np.linalg.inv(np.linalg.cholesky(innovation_covariance))
        gain = whitening_matrix @ cross_covariance  # for the whitened residuals
        self.mean = self.mean + whitening_matrix @ residuals @ gain
        self.covariance = self.covariance - gain.T @ gain  # this form preserves symmetry

    def predict_pace(self, lineup: Lineup) -> tuple[Array, Array]:
        """Predict each car's qualifying and race pace, relative to the mean of `lineup`.

        Returns:
            The mean `(2 * car,)` and covariance `(2 * car, 2 * car)`, with qualifying first.
        """
        qualifying = self._build_design(lineup, is_race=False)
        race = self._build_design(lineup, is_race=True)
        design = np.vstack([qualifying - qualifying.mean(axis=0), race - race.mean(axis=0)])
        return design @ self.mean, design @ self.covariance @ design.T

    def _build_design(self, lineup: Lineup, is_race: bool) -> Array:
        """Build the loadings `(car, effect)`, first adding the effects of any unseen owner."""
        teams = [*map(_get_team_owner, lineup.teams)]
        owners = [*teams, *map(_get_driver_owner, lineup.drivers)]
        if new_owners := [owner for owner in owners if owner not in self.effect_offsets]:
            self._add_owners([*dict.fromkeys(new_owners)])
        offsets = np.array([self.effect_offsets[owner] for owner in owners], int).reshape(2, -1, 1)
        design, cars = np.zeros((len(teams), len(self.mean))), np.arange(len(teams))[:, None]
        for first_columns, walks in zip(offsets, (TEAM_EFFECTS, DRIVER_EFFECTS), strict=True):
            design[cars, first_columns + np.arange(len(walks))] = [
                walk.race_loading if is_race else walk.qualifying_loading for walk in walks
            ]
        return design

    def _add_owners(self, owners: list[EffectOwner]) -> None:
        """Extend the state with the prior effects of unseen teams and drivers."""
        old_size, walks = len(self.mean), list[RandomWalk]()
        self.effect_offsets = dict(self.effect_offsets)
        for owner in owners:
            self.effect_offsets[owner] = old_size + len(walks)
            walks += TEAM_EFFECTS if owner.is_team else DRIVER_EFFECTS
        self.walk_parameters = np.vstack([self.walk_parameters, walks])
        self.is_car_pace = np.append(self.is_car_pace, [walk is TEAM_EFFECTS[0] for walk in walks])
        are_newcomers = self.weekend_id > self.first_weekend_id
        means = [walk.newcomer_mean if are_newcomers else 0.0 for walk in walks]
        self.mean = np.append(self.mean, means)
        self.covariance = np.pad(self.covariance, (0, len(walks)))
        self.covariance[old_size:, old_size:] = np.diag([walk.sd**2 for walk in walks])


@cache
def _get_team_owner(team_id: str) -> EffectOwner:
    return EffectOwner(True, reference_data.get_team_lineage(team_id))


@cache
def _get_driver_owner(driver_id: str) -> EffectOwner:
    return EffectOwner(False, driver_id)


def _compute_noise_variance(
    observation: Observation, residuals: Array, pace_covariance: Array
) -> Array:
    """Compute each car's noise variance, inflated to cap its z-score at `MAX_RESIDUAL_Z_SCORE`.

    Only positive (slow) residuals are capped.
    """
    base_sd, error_factor = OBSERVATION_NOISE[observation.session % 10]
    noise_variance = base_sd**2 + (error_factor * observation.error) ** 2
    field_covariance = pace_covariance.sum(0) / len(residuals)  # `mean` has more overhead
    field_variance = field_covariance.sum() / len(residuals)
    centred_pace_variance = pace_covariance.diagonal() - 2 * field_covariance + field_variance
    expected_variance = centred_pace_variance + noise_variance
    required_variance = np.maximum(residuals, 0) ** 2 / MAX_RESIDUAL_Z_SCORE**2
    return np.asarray(noise_variance + np.maximum(required_variance - expected_variance, 0))
