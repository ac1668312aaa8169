"""Monte Carlo samples of the current race's finishing order and of the rest of the season."""

import numpy as np
import pandas as pd

from lapcast.championship.points_table import compute_tie_breaks, has_fastest_lap_point
from lapcast.common.arrays import fill_nan
from lapcast.common.schema import Array
from lapcast.priors.circuits import CircuitPrior
from lapcast.priors.store import PacePosterior
from lapcast.race.race import RaceKey
from lapcast.race.reference_data import get_race_km
from lapcast.race.rules.points import get_full_points

CORRECTION_ITERATIONS = 3
PROBABILITY_EPSILON = 1e-12  # gives every position a car with a non-zero weight
SEASON_SAMPLE_COUNT = 4000

# In percent of a lap time. All are assumed, and were tuned on the remaining points of 2011-24.
PACE_PERCENT_PER_POINT = 0.02  # per point of a driver's recent mean score
DRIVER_FORM_SD_PERCENT = 0.08  # season-long uncertainty, in addition to the priors' covariance
TEAM_DRIFT_SD_PERCENT = 0.08  # a team's random-walk step from one weekend to the next
RACE_NOISE_SD_PERCENT = 0.35
# Assumed: the probability that the car in each of the first ten positions has the fastest lap.
FASTEST_LAP_PROBABILITIES = np.array([8, 4, 3, 2, 2, 2, 1, 1, 1, 1]) / 25


def sample_finishing_orders(probabilities: Array, sample_count: int) -> Array:
    """Sample finishing orders whose marginal distributions match `probabilities`.

    Positions are sampled from the first, without replacement. That biases the later ones, so each
    position's weights are corrected iteratively until its marginal matches.

    Args:
        probabilities: Finishing probabilities of the leading positions, as `(car, position)`.
        sample_count: The number of orders.

    Returns:
        Car indices, as `(position, sample)`.
    """
    rng, (car_count, position_count) = np.random.default_rng(0), probabilities.shape
    is_available = np.ones((car_count, sample_count), np.float32)
    sample_indices = np.arange(sample_count)
    orders = np.empty((position_count, sample_count), int)
    targets = probabilities.T.astype(np.float32) + np.float32(PROBABILITY_EPSILON)
    for position, target in enumerate(targets):
        weights = target
        for _ in range(CORRECTION_ITERATIONS):
            frequency_per_weight = is_available @ (1 / (weights @ is_available)) / sample_count
            weights = target / frequency_per_weight.clip(1e-3)
        cumulative_weights = (is_available * weights[:, None]).cumsum(0)
        thresholds = (rng.permutation(sample_count) + 0.5) / sample_count * cumulative_weights[-1]
        orders[position] = (cumulative_weights < thresholds).sum(0)
        is_available[orders[position], sample_indices] = 0
    return orders


def simulate_remaining_scores(
    races: list[RaceKey], entries: pd.DataFrame, posterior: PacePosterior, recent_points: Array
) -> Array:
    """Simulate `races` with the current line-up, and with team pace as a random walk.

    Args:
        races: The remaining sprints and Grands Prix, in order.
        entries: The current race's entries.
        posterior: Each entry's pace and retirement hazard.
        recent_points: Each entry's recent points per race, or NaN, as `(car,)`.

    Returns:
        Points plus tie-breaks, as `(sample, car)`.
    """
    rng, car_count = np.random.default_rng(0), len(entries)
    teams = pd.factorize(entries["team_id"].fillna(entries["driver"]))[0]
    cholesky_factor = np.linalg.cholesky(
        posterior.race_covariance + DRIVER_FORM_SD_PERCENT**2 * np.eye(car_count)
    )
    form = posterior.race_pace - PACE_PERCENT_PER_POINT * fill_nan(recent_points, 0)
    form_errors = rng.standard_normal((SEASON_SAMPLE_COUNT, car_count)) @ cholesky_factor.T
    form = (form + form_errors).astype(np.float32)
    total = np.zeros((SEASON_SAMPLE_COUNT, car_count))
    sample_indices, previous_round = np.arange(SEASON_SAMPLE_COUNT), 0
    for key in races:
        if key.round != previous_round:
            team_steps = rng.standard_normal((SEASON_SAMPLE_COUNT, teams.max() + 1), np.float32)
            form += TEAM_DRIFT_SD_PERCENT * team_steps[:, teams]
        previous_round = key.round
        distance_ratio = get_race_km(key) / get_race_km(key._replace(sprint=False))
        retirement_probability = 1 - np.exp(
            -CircuitPrior.first_lap_retirements - posterior.hazard * distance_ratio
        )
        retires = rng.random(form.shape, np.float32) < retirement_probability
        pace = form + RACE_NOISE_SD_PERCENT * rng.standard_normal(form.shape, np.float32)
        order = np.where(retires, pace + 100, pace).argsort()
        score_by_position = get_full_points(key, car_count) + compute_tie_breaks(key, car_count)
        total[sample_indices[:, None], order] += score_by_position
        if has_fastest_lap_point(key):
            position = rng.choice(
                len(FASTEST_LAP_PROBABILITIES), SEASON_SAMPLE_COUNT, p=FASTEST_LAP_PROBABILITIES
            ).clip(max=car_count - 1)
            total[sample_indices, order[sample_indices, position]] += 1
    return total


def compute_max_remaining_score(races: list[RaceKey], car_count: int) -> float:
    """Compute the highest score in `races` for a competitor with `car_count` cars."""
    race_scores = (
        get_full_points(key, car_count) + compute_tie_breaks(key, car_count) for key in races
    )
    return float(sum(map(np.sum, race_scores)) + sum(map(has_fastest_lap_point, races)))
