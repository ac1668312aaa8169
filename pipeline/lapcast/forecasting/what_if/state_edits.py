"""Edits a race, or its state, so that it is as some events would leave it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lapcast.common.arrays import compute_mean, fill_nan, rank_by_keys
from lapcast.common.schema import Array
from lapcast.forecasting.what_if.events import DRIVER_KINDS, FLAG_BY_KIND, WhatIf, get_car_index
from lapcast.race.control.flags import get_pit_loss_ratio
from lapcast.race.pits.pit_loss import estimate_pit_loss
from lapcast.race.state import RaceState
from lapcast.race.tyres.compounds import COMPOUNDS, MIN_WET_HARDNESS
from lapcast.race.tyres.wet_pace import estimate_wet_tyre_advantage

EVENT_DELAY_SECONDS = 0.01  # so that an event follows a crossing at the same timestamp
# Assumed: the seconds a lap by which the type of tyre that the whole field is on beats the other,
# until both have been timed. Rain moves it toward wet tyres by as much.
FIELD_TYPE_ADVANTAGE_SECONDS = 8.0


def add_race_events(state: RaceState, events: Sequence[WhatIf]) -> RaceState:
    """Return a new state, just after the one timestamp of `state`, with any flag or rain added.

    The race of `state` must be truncated at that timestamp.
    """
    time, race = state.time.item(), state.race
    for event in events:
        if event.kind in FLAG_BY_KIND:
            # The statuses come from the chart, which also holds those that were inferred.
            times, statuses = state.chart.flags.changes
            flags = pd.DataFrame({"time": times, "status": statuses})[times <= time]
            race = replace(race, flags=_append_row(flags, time, status=FLAG_BY_KIND[event.kind]))
        elif event.kind == "rain":
            race = replace(race, weather=_append_row(race.weather, time, rain=1.0))
    edited = RaceState(race, np.array([time + 2 * EVENT_DELAY_SECONDS]))
    # The flag comes at some point of the lap, too late to shorten a stop that is under way.
    edited.visit.flag, edited.visit.neutralised = state.visit.flag, state.visit.neutralised
    return edited


def apply_driver_events(
    state: RaceState, events_by_row: Sequence[Sequence[WhatIf]], prior_pit_loss: float
) -> Array:
    """Edit a new `state` in place. A car that stops is taken to have rejoined.

    Args:
        state: A state of which nothing has been read yet.
        events_by_row: The events of each timestamp. Rain is a stop for intermediates by every car
            on slicks that has no event of its own.
        prior_pit_loss: The circuit's pit loss, in seconds.

    Returns:
        The `(timestamp, car)` mask of the cars that stop.
    """
    shape = state.out.shape
    stops, retires, rains = np.zeros((3, *shape), bool)
    penalty, compound = np.zeros(shape), np.full(shape, np.nan)
    for row, events in enumerate(events_by_row):
        rains[row] = any(event.kind == "rain" for event in events)
        for event in (each for each in events if each.kind in DRIVER_KINDS):
            cell = row, get_car_index(state, event)
            stops[cell] |= event.kind == "stop"
            retires[cell] |= event.kind == "retire"
            penalty[cell] += event.seconds * (event.kind == "penalty")
            state.stay_out_laps[cell] += event.laps * (event.kind == "stay out")
            if event.kind == "stop":
                compound[cell] = COMPOUNDS.get(event.tyre.upper(), np.nan)

    state.out |= retires
    state.running &= ~retires
    state.in_pit &= ~retires
    state.pending_penalty_seconds += penalty
    state.total_penalty_seconds += penalty

    follows_rain = rains & ~(state.compound >= MIN_WET_HARDNESS) & (state.stay_out_laps == 0)
    compound = np.where(follows_rain & np.isnan(compound), MIN_WET_HARDNESS, compound)
    stops |= follows_rain & state.running
    if stops.any():
        _lose_pit_time(state, stops & ~state.stopping & ~state.suspended, prior_pit_loss)
        state.assumed_wet_advantage = _estimate_wet_advantage(state, rains) * stops.any(
            1, keepdims=True
        )
        state.fit_tyres(stops & ~state.stopping, compound)
    return np.asarray(stops)


def _lose_pit_time(state: RaceState, stops: Array, prior_pit_loss: float) -> None:
    """Move each car of `stops` back by the pit loss and any time penalty, and reorder the field."""
    pit_loss = estimate_pit_loss(state, prior_pit_loss) * get_pit_loss_ratio(state.flag)
    loss = stops * (pit_loss + state.pending_penalty_seconds)
    # Sorted gaps keep the other cars in their order, even where a gap is an estimate.
    ordered_gap = np.take_along_axis(np.sort(state.gap), state.position - 1, 1)
    position = rank_by_keys(state.out, ordered_gap + loss, state.position)
    gap = state.gap + loss
    state.gap = gap - gap.min(1, keepdims=True, where=state.running, initial=np.inf)
    has_stop = stops.any(1, keepdims=True)
    state.recent_positions = [np.where(has_stop, position, each) for each in state.recent_positions]
    state.position = position
    state.pending_penalty_seconds *= ~stops


def _estimate_wet_advantage(state: RaceState, rains: Array) -> Array:
    """Estimate the seconds a lap that wet tyres gain: as timed, or else by the field's choice."""
    is_known = state.running & np.isfinite(state.compound)
    on_wets = fill_nan(compute_mean((state.compound >= MIN_WET_HARDNESS) | rains, is_known), 0)
    rain = fill_nan(state.get_weather("rain"), 0)
    by_choice = FIELD_TYPE_ADVANTAGE_SECONDS * (2 * on_wets - 1 + rain)
    timed = estimate_wet_tyre_advantage(state) * ~rains.any(1, keepdims=True)
    return np.where(timed == 0, by_choice, timed)


def _append_row(table: pd.DataFrame, time: float, **values: float) -> pd.DataFrame:
    row = {"time": time + EVENT_DELAY_SECONDS, **values}
    return pd.DataFrame([*table.to_dict("records"), row])
