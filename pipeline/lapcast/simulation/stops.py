"""Samples every car's stops from its plans: their count, laps and compounds."""

from typing import NamedTuple

import numpy as np

from lapcast.common.schema import Array
from lapcast.simulation.state import SimulationState

NEVER_LAP = 999  # sentinel beyond any race distance
LAP_QUANTILE_COUNT = 100  # the resolution at which a stop's lap is sampled
# The constants below are assumed.
# The maximum difference between a car's quantile and its run's. At 1, cars are independent.
PLAN_QUANTILE_SPREAD = 0.2
LAP_QUANTILE_SPREAD = 0.4
LATER_STOP_SD_LAPS = 2.0  # around equal stints


class PlannedStops(NamedTuple):
    """The stops that each car makes in each run, unless a flag brings one forward."""

    stop_count: Array  # (car, run)
    lap: Array  # (stop, car, run): the in-lap's index, then `NEVER_LAP`, at least once
    tyre: Array  # (stint, car, run): the tyre kind, from the start


def sample_stops(state: SimulationState, run_count: int, rng: np.random.Generator) -> PlannedStops:
    """Sample a plan for each car and run, and the lap of each of its stops."""
    plans, car = state.plans, np.arange(len(state.grid))[:, None]
    shape, independence = (len(car), run_count), _compute_independence(state)
    plan_quantile = _sample_correlated_quantiles(shape, PLAN_QUANTILE_SPREAD * independence, rng)
    plan = (plans.probability.cumsum(0)[:-1, :, None] < plan_quantile).sum(0, np.int8)
    cell = plan * np.intp(len(car)) + car  # a flat index into (plan, car)
    count = plans.stop_count.astype(np.int16).take(plan)
    fitted = [tyres.take(cell) for tyres in np.moveaxis(plans.tyres.astype(np.int8), -1, 0)]

    levels = (np.arange(LAP_QUANTILE_COUNT) + 0.5) / LAP_QUANTILE_COUNT
    lap_by_quantile = 1 + (plans.first_stop_cdf[:, :, None] < levels[:, None]).sum(-1)
    lap_quantile = _sample_correlated_quantiles(shape, LAP_QUANTILE_SPREAD * independence, rng)
    level = (lap_quantile * (LAP_QUANTILE_COUNT - 1e-6)).astype(int)
    first_lap = lap_by_quantile.take(cell * LAP_QUANTILE_COUNT + level)
    starting_tyre = np.full(shape, plans.starting_tyre, np.int8)
    return PlannedStops(
        count, _sample_laps(state, count, first_lap, rng), np.stack([starting_tyre, *fitted])
    )


def compute_earliest_in_lap(state: SimulationState, stops_left: Array) -> Array:
    """Compute the first in-lap from which `stops_left` new sets can legally reach the finish."""
    return np.asarray(state.distance - stops_left * min(state.max_stint_laps, state.distance))


def _compute_independence(state: SimulationState) -> float:
    """Compute the factor on differences between cars. Teams cover rivals where passing is rare."""
    return 1 / max(state.circuit.passing_difficulty, 1)


def _sample_correlated_quantiles(
    shape: tuple[int, int], spread: float, rng: np.random.Generator
) -> Array:
    """Sample `(car, run)` values within `spread` of one per run. Reflection keeps each uniform."""
    values = rng.random(shape[1]) + rng.uniform(-spread, spread, shape)
    return np.asarray(1 - np.abs(1 - np.abs(values)))


def _sample_laps(
    state: SimulationState, count: Array, first_lap: Array, rng: np.random.Generator
) -> Array:
    """Divide the laps after `first_lap` into about equal stints, within `max_stint_laps`."""
    stop_limit = state.plans.tyres.shape[-1]
    lap_indices = np.full((stop_limit + 1, *count.shape), NEVER_LAP, np.int16)
    previous, target = np.zeros(count.shape), first_lap
    sd_laps = LATER_STOP_SD_LAPS * _compute_independence(state)
    for stop in range(stop_limit):
        stops_left = count - stop
        if stop:
            target = previous + (state.distance - previous) / (stops_left.clip(0) + 1)
            target += sd_laps * rng.standard_normal(count.shape, np.float32)
        latest = np.minimum(previous + state.max_stint_laps, state.distance - stops_left)
        in_lap = target.round().clip(compute_earliest_in_lap(state, stops_left), latest)
        previous = np.maximum(in_lap, previous + 1)
        lap_indices[stop] = np.where(stops_left > 0, previous - 1, NEVER_LAP)
    return lap_indices
