"""The tyres that each car is on, and the stops still to be made."""

import numpy as np

from lapcast.common.arrays import compute_mean, compute_median, fill_nan, shift_right
from lapcast.common.schema import Array
from lapcast.features.inputs import FeatureInputs
from lapcast.features.racing import is_bunched
from lapcast.features.stage import Feature, Stage, declare
from lapcast.race.control.flags import get_pit_loss_ratio
from lapcast.race.pits.obligations import estimate_stops_owed
from lapcast.race.pits.pit_loss import estimate_remaining_pit_loss
from lapcast.race.state import RaceState
from lapcast.race.timing.gaps import compute_grid_gaps
from lapcast.race.tyres.compounds import MIN_WET_HARDNESS
from lapcast.race.tyres.wet_pace import estimate_wet_tyre_advantage


class StintFeatures(Stage):
    """Tyres and stops. A car in the pit lane, or under a red flag, counts as on new tyres."""

    places_lost_by_stop: Feature = declare(
        "Positions lost by a stop", "", "Cars within a pit loss behind, on the leader's last lap"
    )
    pit_loss_now: Feature = declare("Pit loss now", "s", "Cost of a stop under the present flag")
    stops: Feature = declare("Stops made", "", "Tyre changes so far, including one under way")
    stops_owed: Feature = declare(
        "Stops owed",
        "",
        "Stops that the rules still require; fractional if the tyres are uncertain",
    )
    stop_meets_limit: Feature = declare(
        "Stop meets the limit", "", "1 if a stop on this lap is one that a stint limit demands"
    )
    in_pit: Feature = declare("In the pit lane", "", "1 while the car is making a stop")
    pitting: Feature = declare("Pitting", "", "1 from the pit entry to the end of the out-lap")
    stop_unmeasured: Feature = declare(
        "Stop unmeasured", "", "1 from the pit entry until a timing point measures the stop"
    )
    pit_loss_to_come: Feature = declare(
        "Pit loss to come", "s", "Part of the current stop's loss that the gap does not yet show"
    )
    penalty: Feature = declare("Penalty to serve", "s", "Time penalties that are not yet served")
    tyre: Feature = declare("Compound", "", "Hardness of the compound; wet tyres are highest")
    tyre_laps: Feature = declare("Tyre age", "laps", "Age of the set, at the leader's lap")
    tyre_laps_at_flag: Feature = declare(
        "Tyre age at the flag", "laps", "Age of the set at the finish, with no further stop"
    )
    tyre_km_at_flag: Feature = declare("Tyre distance at the flag", "km", "The same, as a distance")
    stint_laps: Feature = declare("Stint length", "laps", "Laps since the set was fitted")
    stint_start_lap: Feature = declare("Stint's start", "laps", "Laps completed when it was fitted")
    longest_stint: Feature = declare(
        "Longest stint", "laps", "The car's longest stint that ended in a stop under green"
    )
    field_stops: Feature = declare("Field's stops", "", "Mean of `stops` over the running cars")
    field_tyre_laps: Feature = declare("Field's tyre age", "laps", "Mean of `tyre_laps`")
    field_tyre: Feature = declare("Field's compound", "", "Mean of `tyre`; NaN if none is known")
    field_oldest_tyres: Feature = declare("Oldest tyres", "laps", "Maximum of `tyre_laps`")
    field_longest_stint: Feature = declare(
        "Field's longest stint", "laps", "Median of `longest_stint` over the cars that have one"
    )


class WetTyreFeatures(Stage):
    """The choice between wet-weather tyres and slicks."""

    field_on_wets: Feature = declare("Field on wets", "", "Share of the running cars on wet tyres")
    wets_against_field: Feature = declare(
        "Wets against the field", "", "1 on wet tyres and 0 on slicks, less `field_on_wets`"
    )
    wrong_tyre: Feature = declare(
        "The wrong tyre for the weather",
        "s a lap",
        "Loss of a car on the slower of wets and slicks",
    )


def compute_stint_features(inputs: FeatureInputs) -> StintFeatures:
    """Read each car's tyres and stops, and the field's."""
    state, pit_loss = inputs.state, inputs.pit_loss
    changing = _is_changing_tyres(state)
    compound = np.where(changing, np.nan, state.compound)
    # Ages are brought to the leader's lap, so that crossing the line first costs nothing.
    lap_behind = (state.laps_remaining > state.distance - state.lap) & ~state.finished
    tyre_laps = (state.tyre_laps + lap_behind) * ~changing
    laps_at_flag = tyre_laps + state.laps_remaining - lap_behind

    tyre_laps = tyre_laps.clip(0)  # a what-if fits a set from the end of the lap being run

    stops = _count_stops(state, changing)
    owed = estimate_stops_owed(state, changing, stops)
    limit = inputs.chart.spec.max_stint_laps
    longest_stint = _compute_longest_stint(state)
    return StintFeatures(
        places_lost_by_stop=_count_positions_lost(state, pit_loss),
        pit_loss_now=pit_loss * get_pit_loss_ratio(state.flag),
        stops=stops,
        stops_owed=owed,
        stop_meets_limit=np.isfinite(limit) & (np.ceil((state.laps_remaining - 1) / limit) <= owed),
        in_pit=state.stopping,
        pitting=state.stopping | _is_on_out_lap(state),
        stop_unmeasured=state.gaps.stop_unmeasured
        & ~state.awaiting_restart
        & ~state.visit.ordered_through,
        pit_loss_to_come=estimate_remaining_pit_loss(state, pit_loss),
        penalty=state.pending_penalty_seconds,
        tyre=compound,
        tyre_laps=tyre_laps,
        tyre_laps_at_flag=laps_at_flag,
        tyre_km_at_flag=laps_at_flag * inputs.chart.spec.km,
        stint_laps=(state.stint_laps + lap_behind).clip(0) * ~changing,
        stint_start_lap=state.laps_done - state.stint_laps * ~changing,
        longest_stint=longest_stint,
        field_stops=compute_mean(stops, state.running),
        field_tyre_laps=compute_mean(tyre_laps, state.running),
        field_tyre=compute_mean(compound, state.running),
        field_oldest_tyres=np.where(state.running, tyre_laps, 0).max(1, keepdims=True),
        field_longest_stint=compute_median(longest_stint, longest_stint > 0),
    )


def compute_wet_tyre_features(inputs: FeatureInputs) -> WetTyreFeatures:
    """Find who is on wet-weather tyres, and what the slower choice loses."""
    state = inputs.state
    unknown = np.isnan(state.compound) | _is_changing_tyres(state) | state.out
    on_wets = np.where(unknown, np.nan, state.compound >= MIN_WET_HARDNESS)
    sign = 1 - 2 * on_wets  # 1 on dry tyres, -1 on wets
    measured = estimate_wet_tyre_advantage(state) * ~is_bunched(state)
    advantage = np.where(state.assumed_wet_advantage == 0, measured, state.assumed_wet_advantage)
    return WetTyreFeatures(
        field_on_wets=compute_mean(on_wets),
        wets_against_field=on_wets - compute_mean(on_wets),
        wrong_tyre=fill_nan(advantage * sign, 0).clip(0, inputs.pit_loss),
    )


def _is_changing_tyres(state: RaceState) -> Array:
    return np.asarray(state.stopping | (state.suspended & ~state.finished))


def _is_on_out_lap(state: RaceState) -> Array:
    """Mark the cars that have left the pit lane on new tyres and not yet crossed the line."""
    return np.asarray(state.stop_count > state.get_latest(state.chart.stints.stop_count))


def _count_positions_lost(state: RaceState, green_loss: Array) -> Array:
    """Count the cars that would get ahead if a car stopped now and they did not.

    The gaps are those of the lap before the leader's, so the count changes only once a lap.
    After a start or a restart they are the grid's.
    """
    crossed = state.chart.time.T[(state.lap[:, 0] - 1).clip(0)]
    free = state.chart.stops.under_red_flag
    restarting = (
        compute_mean(state.get_latest(free | shift_right(free, False)), state.running) > 0.5
    )
    from_standstill = (state.lap <= 1) | state.awaiting_restart | restarting
    gap = np.where(crossed <= state.leader_crossing_time, crossed, np.nan)
    gap = np.where(from_standstill, compute_grid_gaps(state.position), gap)
    gap = np.where(state.running, gap, np.nan)
    behind_by = gap[:, None, :] - gap[:, :, None]
    loss = green_loss * get_pit_loss_ratio(state.flag)
    return np.asarray(((behind_by > 0) & (behind_by < loss[:, :, None])).sum(2))


def _count_stops(state: RaceState, changing: Array) -> Array:
    """Count the stops so far, including the one under way."""
    chart = state.chart
    counted_already = state.get_latest(chart.stops.tyre_change & chart.stops.under_red_flag)
    return np.asarray(state.stop_count + (changing & ~counted_already))


def _compute_longest_stint(state: RaceState) -> Array:
    """Compute the longest of the stints that ended in a stop under green, in laps."""
    chart = state.chart
    ended = np.where(chart.pits.in_lap & ~chart.flags.neutralised, chart.stints.laps, 0)
    return state.get_latest(np.maximum.accumulate(ended, 1))
