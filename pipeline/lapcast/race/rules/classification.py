"""The classification rules: which cars are classified, their order and their points."""

from functools import cached_property

import numpy as np

from lapcast.common.arrays import lookup_as_of, rank_by_keys
from lapcast.common.schema import Array
from lapcast.race import position_matrix
from lapcast.race.control.flags import Flag
from lapcast.race.rules import distance, points
from lapcast.race.state import RaceState

MIN_CLASSIFIED_FRACTION = 0.9  # of the winner's laps, rounded down
MIN_PROBABILITY = 1e-9  # prevents an all-zero row after settled positions are removed
MIN_LAPS_FOR_POINTS = 2  # from 2022 these laps must be run without a safety car


class Classification:
    """The classification at each timestamp; before the flag, for the expected distance.

    Arrays have shape `(timestamp, car)`, or `(timestamp, 1)` for race-wide values.

    Attributes:
        state: The race state.
        ended: Whether any car has finished.
        laps: The counted laps of a car that has finished or is out, else the expected total.
        winners_laps: The winner's counted or expected laps.
        classified: Cars that are classified, or still can be.
    """

    def __init__(self, state: RaceState) -> None:
        self.state = state
        self.ended = state.ended
        counted_laps, self._crossing_time = self._find_last_counted_lap()
        self._inactive = state.finished | state.out
        self.laps = np.where(self._inactive, counted_laps, state.laps_done + state.laps_remaining)
        self.winners_laps = np.where(self.ended, counted_laps.max(1, keepdims=True), state.distance)
        has_min_laps = self.laps >= np.floor(MIN_CLASSIFIED_FRACTION * self.winners_laps)
        excluded = state.disqualified | state.not_started
        self.classified = (has_min_laps | ~self._inactive) & ~excluded

    @cached_property
    def distance_fraction(self) -> Array:
        """The winner's laps divided by the scheduled laps; 1 if those are unknown."""
        if not distance.is_distance_known(self.state.chart):
            return np.ones(self.ended.shape)
        return np.asarray(self.winners_laps / distance.get_scheduled_laps(self.state.chart))

    @cached_property
    def points(self) -> Array:
        """The points for each position, of shape `(timestamp, position)`."""
        state = self.state
        not_resumed = state.abandoned | (self.ended & (state.flag == Flag.RED))
        cases = list(zip(self.distance_fraction[:, 0], not_resumed[:, 0], strict=True))
        key, car_count = state.race.key, len(state.car)
        scales = {
            case: points.get_points_for_distance(key, car_count, *case) for case in set(cases)
        }
        position_points = np.array([scales[case] for case in cases])
        return np.asarray(position_points * ~self._no_points_awarded)

    def compute_columns(
        self,
        probabilities: Array,
        retirement_probability: Array,
        timestamp_slice: slice = slice(None),
    ) -> dict[str, Array]:
        """Compute the forecast columns after applying the positions that the rules determine.

        Args:
            probabilities: Position probabilities of shape `(timestamp, car, position)`, in which
                the cars that are out are last.
            retirement_probability: An array of shape `(timestamp, car)`.
            timestamp_slice: The state's timestamps to which the two arrays correspond.

        Returns:
            Arrays of shape `(timestamp, car)`, keyed by column name.
        """
        constrained = self._apply_known_positions(probabilities, timestamp_slice)
        return position_matrix.compute_forecast_columns(
            constrained,
            retirement_probability,
            self.points[timestamp_slice],
            self.classified[timestamp_slice],
        )

    @cached_property
    def _order(self) -> Array:
        """Each car's position by laps and time; certain only if it is out or has finished."""
        state = self.state
        time = np.where(self._inactive, self._crossing_time + state.pending_penalty_seconds, np.inf)
        return rank_by_keys(~self.classified, state.not_started, -self.laps, time, state.position)

    @cached_property
    def _settled(self) -> Array:
        """Finished cars that no car still racing can beat."""
        state = self.state
        sentinel_position = len(state.car) + 1
        best_open_position = self._order.min(
            1, keepdims=True, where=~self._inactive, initial=sentinel_position
        )
        penalty_elapsed = self._crossing_time + state.pending_penalty_seconds <= state.time
        return np.asarray(state.finished & penalty_elapsed & (self._order < best_open_position))

    def _apply_known_positions(self, probabilities: Array, timestamp_slice: slice) -> Array:
        """Assign cars that are out their positions by laps; the others share the remainder.

        A finished car that cannot be beaten is assigned its position too. Once every car has
        finished or is out, the whole order is deterministic.
        """
        order, out = self._order[timestamp_slice], self.state.out[timestamp_slice]
        settled = self._settled[timestamp_slice]
        final = self._inactive[timestamp_slice].all(1) & self.ended[timestamp_slice, 0]
        out_ahead_of_running = (out & (order <= (~out).sum(1, keepdims=True))).any(1)
        constrained, one_hot = probabilities.copy(), np.eye(order.shape[1])
        constrained[out] = one_hot[order[out] - 1]
        for index in np.flatnonzero(final | out_ahead_of_running | settled.any(1)):
            constrained[index] = one_hot[order[index] - 1]
            if not final[index]:
                racing, settled_count = ~out[index] & ~settled[index], settled[index].sum()
                open_indices = np.sort(order[index, racing]) - 1
                racing_probabilities = probabilities[
                    index, racing, settled_count : settled_count + len(open_indices)
                ]
                if settled_count:
                    racing_probabilities = position_matrix.normalize_sinkhorn(
                        racing_probabilities + MIN_PROBABILITY
                    )
                constrained[index][np.ix_(racing, open_indices)] = racing_probabilities
        return constrained

    def _find_last_counted_lap(self) -> tuple[Array, Array]:
        """Return each car's lap count and crossing time, excluding laps after its finish."""
        state, chart = self.state, self.state.chart
        laps = state.laps_done.copy()
        if not self.ended.any():
            return laps, state.last_crossing_time
        cutoff_time = np.where(state.abandoned, self._countback_time, state.chequered_time)[:, 0]
        for car in state.car:
            is_car = chart.cars == car
            crossings_before = np.searchsorted(chart.crossing_times[is_car], cutoff_time)
            finish_lap = np.append(chart.laps[is_car], chart.shape[1])[crossings_before]
            laps[:, car] = np.minimum(laps[:, car], finish_lap)
        return laps, chart.time[state.car, laps]

    @property
    def _countback_time(self) -> Array:
        """When the leader completed the lap two before the one on which the race was suspended."""
        state, chart = self.state, self.state.chart
        suspended_on_current_lap = (state.flag == Flag.RED) & (
            state.flag_start_time > state.leader_crossing_time
        )
        counted_lap = state.lap + suspended_on_current_lap - 2
        return lookup_as_of(
            chart.laps[chart.leading], chart.crossing_times[chart.leading], counted_lap, -np.inf
        )

    @property
    def _no_points_awarded(self) -> Array:
        """Whether the race ended with too few racing laps to award points."""
        state, chart = self.state, self.state.chart
        if state.race.key.year < points.FIRST_SLIDING_SCALE_YEAR or state.race.flags_inferred:
            return np.asarray(state.abandoned & (state.lap <= MIN_LAPS_FOR_POINTS))
        green = ~chart.to_crossings(chart.flags.neutralised)[chart.leading]
        green_laps = lookup_as_of(
            chart.crossing_times[chart.leading], green.cumsum(), state.time, 0
        )
        return np.asarray(
            self.ended & (self.distance_fraction < 1) & (green_laps < MIN_LAPS_FOR_POINTS)
        )
