"""Vectorised lap-by-lap simulation of a batch of runs.

Arrays are `(car, run)` or `(position, run)`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lapcast.common.schema import Array
from lapcast.priors.ranking import count_positions
from lapcast.race.control.flags import Flag, build_flag_lookup, get_pit_loss_ratio
from lapcast.simulation.draws import RandomDraws
from lapcast.simulation.passing import compute_following_gap
from lapcast.simulation.state import SimulationState
from lapcast.simulation.stops import NEVER_LAP, compute_earliest_in_lap

# The constants down to `STOP_ADVANCE_BY_FLAG` are assumed.
GRID_SLOT_SECONDS = 0.8  # between positions, one lap after a standing start
# The standard deviation of a standing start grows with the grid slot, up to a maximum.
POLE_LAUNCH_SD_POSITIONS = 0.75
LAUNCH_SD_STEP_POSITIONS = 0.15
MAX_LAUNCH_SD_POSITIONS = 1.7
LAUNCH_SD_EXPONENT = -0.5  # on the circuit's passing difficulty
QUEUE_CLOSING_SECONDS_PER_LAP = 35.0
# The most by which an early stop replaces a planned one, as a share of the distance.
STOP_ADVANCE_BY_FLAG = build_flag_lookup({Flag.SAFETY_CAR: 0.3, Flag.RED: 0.5}, 0.2)
SEVERITY_BY_FLAG = build_flag_lookup({flag: flag.severity for flag in Flag}, 0)
RETIRED_GAP_SECONDS = 1e4  # sentinel gap of a retired car
CAR_INDEX_MASK = 63  # the low bits of a gap, which carry the car index through a sort


class SimulatedLap(NamedTuple):
    """The cars after a lap and the stops at its end. The next lap overwrites these arrays."""

    gap: Array  # (car, run): seconds behind the leader
    flag: Array  # (run,)
    stop_indices: Array  # flat indices into (car, run) of the cars that stopped
    penalty: Array  # (car, run): unserved penalty seconds


def simulate_position_probabilities(state: SimulationState, draws: RandomDraws) -> Array:
    """Simulate the runs in `draws`, and return the `(car, position)` shares of their results.

    Of two retired cars, the one that retired later ranks ahead.
    """
    *_, last_lap = simulate_laps(state, draws)
    is_retired = draws.retirement_lap != NEVER_LAP
    tie_break = draws.lap_noise[:, : is_retired.shape[1]].astype(float) / 1e3  # any random value
    retired_time = 2 * RETIRED_GAP_SECONDS - draws.retirement_lap + tie_break
    time = np.where(is_retired, retired_time, last_lap.gap + last_lap.penalty)
    return np.asarray(count_positions(time.argsort(0)) / time.shape[1])


def simulate_laps(state: SimulationState, draws: RandomDraws) -> Iterator[SimulatedLap]:
    """Yield each lap of the runs in `draws`."""
    batch = _RunBatch(state, draws)
    for lap in range(state.distance):
        batch.update_flags(lap)
        batch.advance_cars(lap)
        batch.apply_retirements(lap)
        damaged_indices = batch.apply_incidents(lap)
        stop_indices = batch.select_stops(lap, damaged_indices)
        batch.apply_stops(lap, stop_indices)
        batch.rebase_gaps()
        yield SimulatedLap(batch.gap, batch.flag, stop_indices, batch.penalty)
        batch.clear_flags()


class _RunBatch:
    """The mutable state of every run, and the steps of a lap that update it.

    Indices are flat indices into `(car, run)`, which NumPy resolves faster than pairs.
    """

    def __init__(self, state: SimulationState, draws: RandomDraws) -> None:
        self.state, self.draws = state, draws
        car_count, self.run_count = draws.pace.shape
        self.run_index = np.arange(self.run_count)
        self.position_index = np.arange(car_count, dtype=np.float32)[:, None]
        self.following_gap = float(compute_following_gap(state.circuit.passing_difficulty))
        self.gap = draws.grid - draws.grid.min(0)
        self.penalty = np.zeros_like(self.gap)
        self.retired_indices = np.zeros(0, int)
        self.first_run_indices = np.arange(car_count)[:, None] * self.run_count

        self.planned_stop_count = np.zeros(self.gap.shape, int)  # made so far
        self.next_stop_lap = draws.stops.lap[0].copy()
        self.tyre_seconds = state.new_tyre_pace[draws.stops.tyre[0]].astype(np.float32)
        self.wear = state.wear[draws.stops.tyre[0]].astype(np.float32)
        self.stop_seconds = state.circuit.pit_loss * get_pit_loss_ratio(np.arange(max(Flag) + 1))
        self.stop_seconds[[Flag.GREEN, Flag.RED]] = state.stop_cost_seconds, 0

        self.flag = np.full(self.run_count, Flag.GREEN, np.int8)
        self.elapsed_flag_laps = np.zeros(self.run_count, int)
        self.flag_duration_laps = np.zeros(self.run_count, int)
        self.is_standing_start = np.ones(self.run_count, bool)

    def update_flags(self, lap: int) -> None:
        deployed = self.draws.deployed_flag[lap]
        escalated_runs = np.flatnonzero(
            SEVERITY_BY_FLAG.take(deployed) > SEVERITY_BY_FLAG.take(self.flag)
        )
        self.flag[escalated_runs], self.elapsed_flag_laps[escalated_runs] = (
            deployed[escalated_runs],
            0,
        )
        self.flag_duration_laps[escalated_runs] = self.draws.flag_duration_laps[
            escalated_runs, deployed[escalated_runs]
        ]

    def advance_cars(self, lap: int) -> None:
        """Advance each car by its free-air lap time, then apply traffic, queues and starts."""
        draws, window = self.draws, np.s_[:, lap : lap + self.run_count]
        is_green = self.flag == Flag.GREEN
        self.tyre_seconds += self.wear
        free_air_time = self.tyre_seconds + draws.pace
        free_air_time += draws.lap_noise[window]
        free_air_time *= is_green.astype(np.float32)
        free_air_time += self.gap
        order = compute_running_order(self.gap) * np.intp(self.run_count) + self.run_index
        arrival = free_air_time.take(order)
        _apply_traffic(arrival, draws.passing_margin[window], self.following_gap)

        is_queued = (self.flag == Flag.SAFETY_CAR) & (self.elapsed_flag_laps > 0)
        neutral_laps = (self.flag_duration_laps - self.elapsed_flag_laps - 1) * ~is_green
        closing_seconds = np.where(
            neutral_laps[is_queued] > 0, QUEUE_CLOSING_SECONDS_PER_LAP, RETIRED_GAP_SECONDS
        )
        arrival[:, is_queued] = np.maximum(
            self.state.queue_spacing_seconds * self.position_index,
            arrival[:, is_queued] - closing_seconds,
        )

        starting_runs = np.flatnonzero(self.is_standing_start & is_green)
        launch_sd = self.state.circuit.passing_difficulty**LAUNCH_SD_EXPONENT * np.minimum(
            POLE_LAUNCH_SD_POSITIONS + LAUNCH_SD_STEP_POSITIONS * self.position_index,
            MAX_LAUNCH_SD_POSITIONS,
        )
        arrival[:, starting_runs] = GRID_SLOT_SECONDS * (
            self.position_index + launch_sd * draws.launch_noise[window][:, starting_runs]
        )
        self.gap.ravel()[order] = arrival

    def apply_retirements(self, lap: int) -> None:
        retiring_indices = np.flatnonzero(self.draws.retirement_lap == lap)
        self.retired_indices = np.append(self.retired_indices, retiring_indices)

    def apply_incidents(self, lap: int) -> Array:
        """Apply time penalties and incidents, and return the flat indices of the damaged cars.

        An incident that loses more than a stop costs is damage, and its loss includes that stop.
        """
        penalty_indices = np.flatnonzero(self.draws.penalty_lap == lap)
        self.penalty.ravel()[penalty_indices] += self.draws.penalty_seconds.take(penalty_indices)
        incident_indices = np.flatnonzero(self.draws.incident_lap == lap)
        loss, stop_cost = (
            self.draws.incident_seconds.take(incident_indices),
            self.state.stop_cost_seconds,
        )
        is_damaged = (loss > stop_cost) & (lap < self.state.distance - 1)
        self.gap.ravel()[incident_indices] += loss - is_damaged * stop_cost
        return np.asarray(incident_indices[is_damaged])

    def select_stops(self, lap: int, damaged_indices: Array) -> Array:
        """Return the flat indices of the cars that stop: as planned, for damage or for a new flag.

        A new flag brings in a car whose planned stop is near, or that gains from an extra stop.
        """
        stops = self.next_stop_lap == lap
        stops.put(damaged_indices, True)
        if lap < self.state.distance - 1:
            runs = np.flatnonzero((self.flag != Flag.GREEN) & (self.elapsed_flag_laps == 0))
            indices, flag = self.first_run_indices + runs, self.flag[runs]
            is_near = self._is_planned_stop_near(lap, indices, flag)
            stops.put(indices[is_near | self._is_extra_stop_faster(lap, indices, flag)], True)
        stops.put(self.retired_indices, False)
        return np.flatnonzero(stops)

    def apply_stops(self, lap: int, stop_indices: Array) -> None:
        """Fit each car's next set, and add the pit loss and any time penalty to its gap.

        An extra stop fits a new set of the current compound, and leaves the planned stops to come.
        """
        state, planned = self.state, self.draws.stops
        car = stop_indices // self.run_count
        flag = self.flag.take(stop_indices - car * self.run_count)
        is_planned = self._is_planned_stop_near(lap, stop_indices, flag)
        stint = self.planned_stop_count.take(stop_indices) + is_planned
        stint_indices = stint * self.gap.size + stop_indices
        tyre, next_lap = planned.tyre.take(stint_indices), planned.lap.take(stint_indices)
        legal_lap = np.minimum(next_lap, lap + state.max_stint_laps)
        self.planned_stop_count.put(stop_indices, stint)
        self.next_stop_lap.put(stop_indices, np.where(next_lap == NEVER_LAP, NEVER_LAP, legal_lap))
        self.tyre_seconds.put(stop_indices, state.new_tyre_pace.take(tyre))
        self.wear.put(stop_indices, state.wear.take(tyre))

        is_timed = flag != Flag.RED
        served_penalty = self.penalty.take(stop_indices) * is_timed
        # A row of a sliding array is longer by the distance, and its window starts at `lap`.
        noise = self.draws.stop_noise.take(stop_indices + car * state.distance + lap)
        stop_loss = self.stop_seconds.take(flag) + noise * is_timed + served_penalty
        self.gap.ravel()[stop_indices] += stop_loss
        self.penalty.ravel()[stop_indices] -= served_penalty

    def _is_planned_stop_near(self, lap: int, indices: Array, flag: Array) -> Array:
        """Return whether a stop on lap index `lap` would serve as the next planned stop."""
        stops_left = self.draws.stops.stop_count.take(indices) - self.planned_stop_count.take(
            indices
        )
        is_legal = lap + 1 >= compute_earliest_in_lap(self.state, stops_left)
        laps_early = self.next_stop_lap.take(indices) - lap
        advance_laps = self.state.distance * STOP_ADVANCE_BY_FLAG.take(flag)
        return np.asarray((laps_early == 0) | (is_legal & (laps_early <= advance_laps)))

    def _is_extra_stop_faster(self, lap: int, indices: Array, flag: Array) -> Array:
        """Return whether a new set gains more by the end of the stint than a stop now loses."""
        state = self.state
        stint = self.planned_stop_count.take(indices)
        tyre = self.draws.stops.tyre.take(stint * self.gap.size + indices)
        gain_per_lap = self.tyre_seconds.take(indices) - state.new_tyre_pace.take(tyre)
        stint_laps_left = np.minimum(self.next_stop_lap.take(indices), state.distance - 1) - lap
        gain = state.tyre_weight * gain_per_lap * stint_laps_left
        return np.asarray(gain > self.stop_seconds.take(flag))

    def rebase_gaps(self) -> None:
        self.gap.put(self.retired_indices, RETIRED_GAP_SECONDS)
        self.gap -= self.gap.min(0)

    def clear_flags(self) -> None:
        self.is_standing_start = self.flag == Flag.RED
        self.elapsed_flag_laps += 1
        self.flag = np.where(
            self.elapsed_flag_laps < self.flag_duration_laps, self.flag, np.int8(Flag.GREEN)
        )


def compute_running_order(gap: Array) -> Array:
    """Return the car index in each position, as `(position, run)`.

    `gap` is `(car, run)`, float32 and non-negative. Such floats sort in the order of their bit
    patterns, and sorting those is several times faster than `argsort`.
    """
    keys = gap.view(np.int32) & ~CAR_INDEX_MASK
    keys |= np.arange(len(gap), dtype=np.int32)[:, None]
    keys.sort(0)
    keys &= CAR_INDEX_MASK
    return keys


def _apply_traffic(arrival: Array, margin: Array, following_gap: float) -> None:
    """Hold each car `following_gap` behind the one ahead, unless it is faster by `margin`.

    Both arrays are `(position, run)`, in seconds. `arrival` is updated in place.
    """
    time_ahead, passing_time = arrival[0].copy(), arrival + margin
    for position in range(1, len(arrival)):
        # Two cars that pass the same car keep their relative order.
        offsets = np.array(
            [following_gap, 0.005 * position - following_gap / 2 - 0.05],
            np.float32,
        )
        earliest_time = offsets.take((passing_time[position] < time_ahead).view(np.int8))
        earliest_time += time_ahead
        np.maximum(arrival[position], earliest_time, out=arrival[position])
        np.maximum(time_ahead, arrival[position], out=time_ahead)
