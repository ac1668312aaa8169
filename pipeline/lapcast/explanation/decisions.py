"""The front-runners' strategy decisions: chosen stops, and unused chances of a cheap one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from lapcast.common.arrays import fill_nan, find_last_time, shift_right
from lapcast.race.control.flags import Flag
from lapcast.race.control.messages import MessageType, find_message_times
from lapcast.race.lap_chart import LapChart, get_lap_chart
from lapcast.race.pits.last_stop import describe_last_stop
from lapcast.race.race import Race
from lapcast.race.state import RaceState
from lapcast.race.tyres.compounds import COMPOUNDS, get_hardness_scale

# All assumed.
MIN_PODIUM_PROBABILITY = 0.25  # on the previous lap, for a driver to count as a front-runner
MIN_CHOICE_PROBABILITY = 0.5  # that no damage prompted a stop
ENTRY_TO_LINE_SECONDS = 10.0  # from the pit entry to the timing line
DECISION_SECONDS = 5.0  # that a team needs to react to a flag
MAX_CLOSURE_SECONDS = 600.0  # race control may not announce that the pit entry has reopened
SAFETY_CAR_FLAGS = (Flag.SAFETY_CAR, Flag.VSC)


class Decision(NamedTuple):
    """A driver's choice to stop or stay out."""

    lap: int  # the driver's own lap, which ends at this pit entry
    driver: str
    car: int
    time: float  # just before the pit entry
    flag: Flag
    stopped: bool
    tyre: str = ""  # the compound fitted; empty if unknown
    delay_seconds: float = 0.0  # in the pit lane, over the field's median stop and any penalty


def list_decisions(race: Race, table: pd.DataFrame) -> list[Decision]:
    """List the front-runners' decisions, in lap order.

    A stop is listed once its out-lap has ended, and uses nothing later.

    Args:
        race: The race so far.
        table: Its forecasts, from `Forecaster.forecast_laps`.
    """
    chart = get_lap_chart(race)
    front_runners = table[table["p_podium"] >= MIN_PODIUM_PROBABILITY]
    # Lap N is forecast as the leader ends lap N + 1, so it precedes each pit entry of lap N + 2.
    eligible = set(zip(front_runners["lap"] + 2, front_runners["driver"], strict=True))
    stops, stay_outs = (
        [
            decision
            for decision in decisions
            if (decision.lap, decision.driver) in eligible
            and _is_pit_entry_open(race, decision.time)
        ]
        for decisions in (_iter_stops(chart), _iter_stay_outs(chart))
    )
    return sorted([*_describe_chosen_stops(chart, stops), *stay_outs])


def has_compound_names(race: Race) -> bool:
    """Return whether the compounds of `race` have the names that a what-if accepts."""
    return get_hardness_scale(race.key.year) == COMPOUNDS


def _is_pit_entry_open(race: Race, time: float) -> bool:
    """Return whether the pit entry was open at `time`. If not, there was no decision to make."""
    closed_time, opened_time = (
        find_last_time(find_message_times(race.messages, message_type), np.array(time))
        for message_type in (MessageType.PIT_ENTRY_CLOSED, MessageType.PIT_ENTRY_OPEN)
    )
    return bool(opened_time >= closed_time or time - closed_time > MAX_CLOSURE_SECONDS)


def _build_decision(chart: LapChart, car: int, lap: int, time: float, stopped: bool) -> Decision:
    flag = Flag(int(chart.flags.get_flag(np.array([time]))[0]))
    return Decision(lap, chart.race.entries["driver"].iloc[car], car, float(time), flag, stopped)


def _iter_stops(chart: LapChart) -> Iterator[Decision]:
    """Yield a decision for each tyre change that was not made under a red flag."""
    entry_times = np.fmin(chart.pits.entry - 1, chart.time - ENTRY_TO_LINE_SECONDS)
    for car, out_lap in np.argwhere(chart.stops.tyre_change & ~chart.stops.under_red_flag).tolist():
        if np.isfinite(time := entry_times[car, out_lap - 1]):
            yield _build_decision(chart, car, out_lap - 1, time, stopped=True)


def _iter_stay_outs(chart: LapChart) -> Iterator[Decision]:
    """Yield a decision for each car that passed its first pit entry under a safety car or VSC."""
    if chart.race.flags_inferred:
        return
    times, flags = chart.flags.changes
    entry_times = chart.time - ENTRY_TO_LINE_SECONDS
    end_times = np.append(times[~np.isin(flags, SAFETY_CAR_FLAGS)], np.inf)
    is_start = np.isin(flags, SAFETY_CAR_FLAGS) & ~np.isin(shift_right(flags, 0), SAFETY_CAR_FLAGS)
    for start_time in times[is_start]:
        end_time = end_times[end_times.searchsorted(start_time)]
        can_stop = (entry_times > start_time + DECISION_SECONDS) & (entry_times < end_time)
        for car in np.flatnonzero(can_stop.any(1)).tolist():
            lap = int(can_stop[car].argmax())
            if not chart.pits.in_lap[car, lap]:
                yield _build_decision(chart, car, lap, entry_times[car, lap], stopped=False)


def _describe_chosen_stops(chart: LapChart, stops: list[Decision]) -> Iterator[Decision]:
    """Yield each of `stops` that no damage prompted, with its compound and delay."""
    if not stops:
        return
    out_lap_ends = np.array([chart.time[stop.car, stop.lap + 1] for stop in stops])
    state = RaceState(chart.race, out_lap_ends)
    is_chosen = describe_last_stop(state).by_choice >= MIN_CHOICE_PROBABILITY
    names = {hardness: name for name, hardness in COMPOUNDS.items()}
    for row, stop in enumerate(stops):
        if not is_chosen[row, stop.car]:
            continue
        penalty_seconds = sum(
            penalty.seconds
            for penalty in chart.penalties
            if penalty.car == stop.car
            and chart.stops.find_served_time(penalty) == out_lap_ends[row]
        )
        lane_seconds = chart.pits.lane_time[stop.car, stop.lap + 1] - penalty_seconds
        yield stop._replace(
            tyre=names.get(state.compound[row, stop.car], "") * has_compound_names(chart.race),
            delay_seconds=float(fill_nan(lane_seconds - state.visit.median_lane_time[row, 0], 0)),
        )
