"""Remaining mandatory stops, as expectations where they depend on unreliable tyre data."""

import numpy as np

from lapcast.common.schema import Array
from lapcast.race.state import RaceState

# Measured on 2019-24: of 180 finishers listed on one compound after a stop, 4 never stopped again.
# The others rarely stopped late: the fraction yet to stop decayed as the remaining fraction of laps
# to the power `STOP_DELAY_EXPONENT`.
COMPOUND_ERROR_RATE = 0.02
STOP_DELAY_EXPONENT = 2.5
TYRE_AGE_ERROR_RATE = 0.7  # assumed, for a set whose listed age alone exceeds a stint limit


def estimate_stops_owed(state: RaceState, changing: Array, stop_count: Array) -> Array:
    """Estimate the expected number of further mandatory stops, of shape `(timestamp, car)`.

    Args:
        state: The race state.
        changing: A mask of the cars to evaluate as at their pit exit, on new tyres.
        stop_count: The number of tyre changes so far, including one in progress.
    """
    spec = state.chart.spec
    # A car that has yet to reach the line in the pit lane ends this lap on its old set.
    laps_remaining = state.laps_remaining - (changing & state.visit.entering)
    stint_length = state.stint_laps * ~changing + laps_remaining
    listed_length = state.tyre_laps * ~changing + laps_remaining

    certain_stops, listed_stops = (
        np.ceil(laps / spec.max_stint_laps) - 1
        for laps in (np.minimum(stint_length, listed_length), listed_length)
    )
    uncertain_stops = (listed_stops - certain_stops) * _compute_obligation_posterior(
        state, TYRE_AGE_ERROR_RATE
    )
    compound_stops = estimate_compound_obligation(state) * ~changing
    required_stops = np.maximum(
        np.maximum(compound_stops, spec.min_stop_count - stop_count),
        certain_stops + uncertain_stops,
    )
    return np.where(state.finished, 0, required_stops)


def estimate_compound_obligation(state: RaceState) -> Array:
    """Estimate the probability that each car has yet to use a second dry compound."""
    chart = state.chart
    had_visit = state.get_latest(
        np.logical_or.accumulate(chart.pits.out_lap | chart.stops.under_red_flag, 1)
    )
    may_have_changed = had_visit | (state.stop_count > 0)
    probability = np.where(
        may_have_changed, _compute_obligation_posterior(state, COMPOUND_ERROR_RATE), 1
    )
    return np.asarray(probability * ~(state.tyre_rule_met | state.race.key.sprint))


def _compute_obligation_posterior(state: RaceState, error_rate: float) -> Array:
    """Compute the probability that a listed obligation is real, given the pit entries skipped."""
    remaining_entries = (state.laps_remaining - 1).clip(0)
    remaining_fraction = remaining_entries / (remaining_entries + state.stint_laps).clip(1)
    true_weight = (1 - error_rate) * remaining_fraction**STOP_DELAY_EXPONENT
    return np.asarray(true_weight / (true_weight + error_rate))
