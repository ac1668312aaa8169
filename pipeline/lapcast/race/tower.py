"""Timing-tower columns: the live feed's values where available, else derived from the laps."""

import numpy as np

from lapcast.common.arrays import fill_nan
from lapcast.common.schema import Array
from lapcast.race.rules.classification import Classification
from lapcast.race.state import RaceState
from lapcast.race.timing.gaps import estimate_lap_seconds
from lapcast.race.timing.screen import COMPOUND_NAMES
from lapcast.race.tyres.compounds import get_hardness_scale


def build_tower_columns(state: RaceState, classification: Classification) -> dict[str, Array]:
    """Build the timing-tower columns, keyed by name.

    Returns:
        Arrays of shape `(timestamp, car)`, or `(timestamp, 1)` for race-wide values.
    """
    chart, snapshot = state.chart, state.snapshot
    in_pit = fill_nan(snapshot.in_pit, state.in_pit) > 0
    status_masks = state.not_started, state.out, state.finished, in_pit
    # `state.stop_count` assumes a stop once the pit exit is overdue, which is wrong for a car that
    # retired.
    stop_count = np.where(
        np.isfinite(state.visit.exit), state.stop_count, state.get_latest(chart.stints.stop_count)
    )
    gap, interval = _measure_gaps(state)
    laps_down = fill_nan(np.where(state.follows_feed, snapshot.laps_down, np.nan), state.laps_down)
    gap_undefined = state.out | np.where(
        state.follows_feed, state.suspended, state.awaiting_restart
    )
    lap_seconds = estimate_lap_seconds(state, state.running)
    leader_lap_fraction = ((state.time - state.leader_crossing_time) / lap_seconds).clip(0, 1)
    return {
        "state": np.select(status_masks, ["not started", "out", "finished", "in pit"], "running"),
        "has_order": state.has_order,
        "disqualified": state.disqualified,
        "classified": classification.classified,
        "points_for_win": classification.points[:, :1],
        "laps_done": state.laps_done,
        "distance": state.distance.astype(int),
        "flag": state.flag.astype(int),
        "gap": np.where(gap_undefined, np.nan, gap),
        "interval": np.where(gap_undefined, np.nan, interval),
        "laps_down": laps_down.astype(int),
        "compound": _get_compound_names(state),
        "tyre_age": fill_nan(snapshot.tyre_age, _get_tyre_age(state)),
        "stops": fill_nan(snapshot.stops, stop_count).astype(int),
        "last_lap": np.where(state.laps_done > 0, state.get_latest(chart.duration), np.nan),
        "lap_seconds": lap_seconds,
        "lap_share": leader_lap_fraction,
        "penalty": state.pending_penalty_seconds,
        "penalised": state.total_penalty_seconds,
    }


def _measure_gaps(state: RaceState) -> tuple[Array, Array]:
    """Return seconds behind the leader and the car ahead; NaN unless measured in this order."""
    order, position = state.tower_position.argsort(), state.tower_position
    leader = np.broadcast_to(order[:, :1], order.shape)
    car_ahead = np.take_along_axis(order, (position - 2).clip(0), 1)

    def measure_interval(rival: Array, feed_values: Array) -> Array:
        seconds = state.gaps.measure_interval(rival)
        seconds = np.where((seconds >= 0) & ~state.awaiting_restart, seconds, np.nan)
        return fill_nan(np.where(state.follows_feed, feed_values, np.nan), seconds)

    interval = measure_interval(car_ahead, state.snapshot.interval)
    return measure_interval(leader, state.snapshot.gap), np.where(position > 1, interval, np.nan)


def _get_tyre_age(state: RaceState) -> Array:
    """Return the tyre age in laps; NaN if the set that began the lap has no plausible age."""
    listed_age = state.get_latest(state.chart.stints.tyre_age)
    return np.where(state.stint_laps == 0, state.tyre_laps, listed_age)


def _get_compound_names(state: RaceState) -> np.ndarray:
    snapshot, lap_values = state.snapshot, np.full(state.compound.shape, None)
    for name, value in get_hardness_scale(state.race.key.year).items():
        lap_values[state.compound == value] = name
    feed_values = np.array([*COMPOUND_NAMES, None])[fill_nan(snapshot.compound, -1).astype(int)]
    return np.where(np.isnan(snapshot.stops), lap_values, feed_values)
