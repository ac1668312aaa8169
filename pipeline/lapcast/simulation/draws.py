"""All random variables of a simulation, sampled before the first lap."""

from dataclasses import dataclass

import numpy as np

from lapcast.common.schema import Array
from lapcast.priors.circuits import compute_flag_shares
from lapcast.race.control.flags import Flag
from lapcast.simulation.passing import sample_passing_margins
from lapcast.simulation.state import SimulationState
from lapcast.simulation.stops import NEVER_LAP, PlannedStops, sample_stops

# The constants below are assumed.
LAP_TIME_SD_SECONDS = 0.2
STOP_TIME_SD_SECONDS = 0.5
SLOW_STOP_PROBABILITY = 0.08
SLOW_STOP_SECONDS = 4.0
FIRST_LAP_INCIDENT_SHARE = 1 / 3
MAX_INCIDENT_QUANTILE = 0.9  # truncates the loss, whose distribution has no mean
PENALTIES_PER_CAR = 0.12
FLAG_DURATION_RANGE_LAPS = {Flag.VSC: (1, 2), Flag.SAFETY_CAR: (3, 6), Flag.RED: (1, 1)}


@dataclass
class RandomDraws:
    """The random variables of a batch of runs.

    Arrays are `(car, run)` unless marked, and lap index 0 is the first lap. A sliding array, needed
    on every lap, is `(car, run + lap)`. It is read through a window that advances one column per
    lap, so that no run uses a value twice.
    """

    grid: Array
    pace: Array
    stops: PlannedStops
    retirement_lap: Array
    incident_lap: Array
    incident_seconds: Array
    penalty_lap: Array
    penalty_seconds: Array
    lap_noise: Array  # sliding
    launch_noise: Array  # sliding, by position: standard normal
    passing_margin: Array  # sliding, by position: seconds of advantage that a pass needs
    stop_noise: Array  # sliding
    deployed_flag: Array  # (lap, run): takes effect if more severe than the current flag
    flag_duration_laps: Array  # (run, flag)


def sample_draws(state: SimulationState, run_count: int, rng: np.random.Generator) -> RandomDraws:
    """Sample the random variables of `run_count` runs that start from `state`."""
    car_count, lap_count, circuit = len(state.grid), state.distance, state.circuit
    base_shape, sliding_shape = (car_count, run_count), (car_count, run_count + lap_count)

    def sample_normal(shape: tuple[int, int]) -> Array:
        return rng.standard_normal(shape, np.float32)

    def sample_exponential(shape: tuple[int, int]) -> Array:
        return rng.standard_exponential(shape, np.float32)

    def sample_event_lap(rate: Array | float, first_lap_rate: Array | float = 0.0) -> Array:
        """Sample the lap index of an event's first occurrence, or `NEVER_LAP`.

        `rate` is per Grand Prix distance. `first_lap_rate` adds to the probability on lap 1.
        """
        waiting_time = sample_exponential(base_shape) - first_lap_rate
        lap = np.clip(waiting_time * state.grand_prix_laps / np.maximum(rate, 1e-6), 0, NEVER_LAP)
        return np.where(lap < lap_count, lap, NEVER_LAP).astype(np.int16)

    relative_sd = (state.hazard_sd / state.hazard)[:, None]
    hazard = state.hazard[:, None] * np.exp(
        relative_sd * sample_normal(base_shape) - relative_sd**2 / 2
    )
    incident_rate = -np.log1p(-state.incident_probability[:, None])
    first_lap_incident_rate = FIRST_LAP_INCIDENT_SHARE * incident_rate
    incident_quantile = rng.random(base_shape, np.float32).clip(max=MAX_INCIDENT_QUANTILE)
    is_slow = rng.random(sliding_shape, np.float32) < SLOW_STOP_PROBABILITY
    slow_stop_noise = is_slow * sample_exponential(sliding_shape) - SLOW_STOP_PROBABILITY / 2
    pace_error = np.linalg.cholesky(state.pace_covariance) @ sample_normal(base_shape)
    return RandomDraws(
        grid=np.repeat(state.grid[:, None], run_count, 1).astype(np.float32),
        pace=(state.pace[:, None] + pace_error).astype(np.float32),
        stops=sample_stops(state, run_count, rng),
        retirement_lap=sample_event_lap(hazard, circuit.first_lap_retirements),
        incident_lap=sample_event_lap(
            incident_rate - first_lap_incident_rate, first_lap_incident_rate
        ),
        incident_seconds=state.incident_seconds * incident_quantile / (1 - incident_quantile),
        penalty_lap=sample_event_lap(PENALTIES_PER_CAR),
        penalty_seconds=5 * rng.integers(1, 3, base_shape).astype(np.float32),
        lap_noise=LAP_TIME_SD_SECONDS * sample_normal(sliding_shape),
        launch_noise=sample_normal(sliding_shape),
        passing_margin=sample_passing_margins(circuit.passing_difficulty, sliding_shape, rng),
        stop_noise=STOP_TIME_SD_SECONDS * sample_normal(sliding_shape)
        + SLOW_STOP_SECONDS * slow_stop_noise,
        deployed_flag=_sample_flags(state, run_count, rng),
        flag_duration_laps=_sample_flag_durations(run_count, rng),
    )


def _sample_flags(state: SimulationState, run_count: int, rng: np.random.Generator) -> Array:
    """Sample the flag deployed on each lap, as `(lap, run)`."""
    # An incident causes a flag on the next lap, so the start is always raced.
    shares = compute_flag_shares(0, state.distance - 1, state.grand_prix_laps)
    lap_share = np.append(0, shares)[:, None]
    circuit = state.circuit
    rates = [circuit.red_flags, circuit.safety_cars, circuit.virtual_safety_cars]
    red_flag_rate, safety_car_or_red_rate, any_flag_rate = np.cumsum(rates)
    uniform = rng.random((state.distance, run_count), np.float32)
    flags = np.full(uniform.shape, Flag.GREEN, np.int8)
    flags[uniform < (lap_share * any_flag_rate).astype(np.float32)] = Flag.VSC
    flags[uniform < (lap_share * safety_car_or_red_rate).astype(np.float32)] = Flag.SAFETY_CAR
    flags[uniform < (lap_share * red_flag_rate).astype(np.float32)] = Flag.RED
    return flags


def _sample_flag_durations(run_count: int, rng: np.random.Generator) -> Array:
    """Sample each flag's duration in laps, as `(run, flag)`."""
    laps = np.zeros((run_count, max(Flag) + 1), int)
    for flag, (min_laps, max_laps) in FLAG_DURATION_RANGE_LAPS.items():
        laps[:, flag] = rng.integers(min_laps, max_laps + 1, run_count)
    return laps
