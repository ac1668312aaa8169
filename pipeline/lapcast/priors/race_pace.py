"""The in-race pace posterior: the priors, updated by the clean laps so far.

A lap time is the track state on that lap, plus the car's pace, its compound, tyre wear and traffic.
The model is linear, so the posterior takes one small linear solve for each of the leader's laps.
"""

from typing import NamedTuple

import numpy as np

from lapcast.common.arrays import compute_median, fill_nan, shift_right
from lapcast.common.schema import Array
from lapcast.priors.circuits import CircuitPrior
from lapcast.priors.measure import DIRTY_AIR_SECONDS
from lapcast.priors.store import PacePosterior
from lapcast.race.lap_chart import LapChart
from lapcast.race.state import RaceState
from lapcast.race.tyres.compounds import MIN_WET_HARDNESS

# The tyre kinds, which index the per-tyre arrays.
SOFT = 0
MEDIUM = 1
HARD = 2
WET = 3
TYRE_KIND_COUNT = 4

# All of these are assumed. Pace is in seconds per lap, and wear in seconds per lap per lap of age.
NEW_TYRE_PACE_SECONDS = np.array([-0.35, 0, 0.2, 0])
NEW_TYRE_SD_SECONDS = np.array([0.2, 0.05, 0.2, 2])
WEAR_RATIO = np.array([1.5, 1, 0.75, 1])  # relative to the circuit's prior wear
SHARED_WEAR_SD_SECONDS = 0.025
COMPOUND_WEAR_SD_SECONDS = 0.012
MIN_WEAR_SECONDS = 0.01
TRAFFIC_COST_SECONDS = 0.5
TRAFFIC_SD_SECONDS = 0.3
RACE_DAY_SD_PERCENT = 0.2  # variation in pace beyond the prior's covariance
LAP_ERROR_SD_SECONDS = 0.9  # above one lap's sd, since a car's errors are correlated across laps
MAX_RESIDUAL_SECONDS = 2.0  # a lap further than this from the field's median indicates an incident
DECAY_PER_LAP = 0.97  # a lap's weight relative to the next lap's


class RacePace(NamedTuple):
    """The pace posterior at each timestamp.

    Attributes:
        pace: Seconds per lap slower than the field on equal tyres, shape `(timestamp, car)`.
        covariance: The covariance of `pace`, shape `(timestamp, car, car)`.
        new_tyre_pace: A new tyre's offset in seconds per lap, shape `(timestamp, tyre kind)`.
        wear: Seconds per lap per lap of tyre age, shape `(timestamp, tyre kind)`.
    """

    pace: Array
    covariance: Array
    new_tyre_pace: Array
    wear: Array


def classify_tyre(hardness: Array) -> Array:
    """Map compound hardness to `SOFT`, `MEDIUM`, `HARD` or `WET`. NaN maps to `MEDIUM`."""
    hardness = fill_nan(hardness, MEDIUM + 1)
    nearest_dry_kind = (hardness.round() - 1).clip(SOFT, HARD)
    return np.where(hardness >= MIN_WET_HARDNESS, WET, nearest_dry_kind).astype(int)


def estimate_race_pace(
    state: RaceState, pre_race: PacePosterior, circuit: CircuitPrior
) -> RacePace:
    """Estimate pace at each timestamp, from the laps up to the leader's last line crossing."""
    prior_mean, prior_covariance = _build_prior(state.chart, pre_race, circuit)
    gram_matrices, moment_vectors = _build_normal_equations(state.chart, prior_mean)

    laps, lap_index = np.unique(state.lap, return_inverse=True)
    age_laps = laps[:, None] - 1 - np.arange(len(gram_matrices))
    weights = np.where(age_laps >= 0, DECAY_PER_LAP ** age_laps.clip(0), 0)
    precision = np.linalg.inv(prior_covariance) + np.tensordot(weights, gram_matrices, 1)
    covariance = np.linalg.inv(precision)
    mean = prior_mean + np.einsum("lij,lj->li", covariance, weights @ moment_vectors)

    car_count, rows = len(state.car), lap_index.ravel()
    boundaries = [car_count, car_count + TYRE_KIND_COUNT, car_count + 2 * TYRE_KIND_COUNT]
    pace, new_tyre_pace, wear, _ = np.split(mean[rows], boundaries, axis=1)
    pace_covariance = covariance[rows, :car_count, :car_count]
    return RacePace(pace, pace_covariance, new_tyre_pace, wear.clip(MIN_WEAR_SECONDS))


def _build_prior(
    chart: LapChart, pre_race: PacePosterior, circuit: CircuitPrior
) -> tuple[Array, Array]:
    """Build the prior mean and covariance of car pace, tyre pace, tyre wear and traffic cost."""
    car_count, seconds_per_percent = chart.shape[0], chart.spec.lap_seconds / 100
    means = (
        seconds_per_percent * pre_race.race_pace,
        NEW_TYRE_PACE_SECONDS,
        circuit.wear * WEAR_RATIO,
        [TRAFFIC_COST_SECONDS],
    )
    independent_sds = (
        [seconds_per_percent * RACE_DAY_SD_PERCENT] * car_count,
        NEW_TYRE_SD_SECONDS,
        [COMPOUND_WEAR_SD_SECONDS] * TYRE_KIND_COUNT,
        [TRAFFIC_SD_SECONDS],
    )
    covariance = np.diag(np.concatenate(independent_sds) ** 2)
    covariance[:car_count, :car_count] += seconds_per_percent**2 * pre_race.race_covariance
    wear = slice(car_count + TYRE_KIND_COUNT, car_count + 2 * TYRE_KIND_COUNT)
    covariance[wear, wear] += SHARED_WEAR_SD_SECONDS**2 * np.outer(WEAR_RATIO, WEAR_RATIO)
    return np.concatenate(means), covariance


def _build_normal_equations(chart: LapChart, prior_mean: Array) -> tuple[Array, Array]:
    """Build the normal equations of each period between two line crossings of the leader.

    Returns:
        X'WX, shape `(period, parameter, parameter)`, and X'Wr for the residuals r from
        `prior_mean`, shape `(period, parameter)`.
    """
    car_count, period_count = chart.shape
    tyre = np.eye(TYRE_KIND_COUNT)[classify_tyre(chart.group_by_period(chart.stints.compound))]
    tyre_age = fill_nan(chart.group_by_period(chart.stints.tyre_laps), 0)
    gap_ahead = fill_nan(chart.group_by_period(shift_right(chart.interval)), np.inf)
    traffic = np.exp(-gap_ahead / DIRTY_AIR_SECONDS)
    car = np.broadcast_to(np.eye(car_count), (period_count, car_count, car_count))
    design = np.concatenate([car, tyre, tyre * tyre_age[..., None], traffic[..., None]], axis=2)

    residuals = chart.group_by_period(chart.pace.clean_duration) - design @ prior_mean
    residuals = residuals - compute_median(residuals)
    residuals = residuals.clip(-MAX_RESIDUAL_SECONDS, MAX_RESIDUAL_SECONDS)
    weights = np.isfinite(residuals) * ((1 - traffic) ** 2 + 0.05) / LAP_ERROR_SD_SECONDS**2
    # Centring each period on its weighted mean removes fuel, track grip and weather.
    normalized_weights = weights / np.maximum(weights.sum(1, keepdims=True), 1e-9)
    design = design - normalized_weights[:, None, :] @ design
    weighted_transpose = (design * weights[..., None]).mT
    moment_vectors = (weighted_transpose @ fill_nan(residuals, 0)[..., None])[..., 0]
    return weighted_transpose @ design, moment_vectors
