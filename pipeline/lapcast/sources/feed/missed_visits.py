"""Infer the pit visits during a gap in the feed from a snapshot's counts and stints."""

from typing import NamedTuple

from lapcast.sources.feed.car import Car
from lapcast.sources.feed.tyres import MAX_STINTS, Stints, count_stint_laps, has_unchanged_tyres


class CarState(NamedTuple):
    """One car's state in a snapshot."""

    lap_count: int
    just_crossed: bool  # so recently that the stint's lap count may not include that lap
    in_pit: bool
    past_line: bool  # it completed lap `lap_count` during the gap and is still in sector 1
    visit_count: int  # including any visit in progress
    stints: Stints


class Visit(NamedTuple):
    """A pit visit that ended during a gap."""

    in_lap: int
    stint_index: int  # of the stint listed at its exit; `MAX_STINTS` if none is listed yet


def find_missed_exits(car: Car, state: CarState, visits_known: bool) -> list[Visit]:
    """Return the pit visits that ended between the state of `car` and `state`, in order.

    Args:
        car: The car before the gap.
        state: The car in the snapshot.
        visits_known: Whether visits before the gap were counted. If not, only a new stint is
            evidence of a new visit.
    """
    completed_count = min(state.visit_count - state.in_pit, MAX_STINTS)
    indexes = car.tyres.find_new_stints(state.stints, include_overwritten=visits_known)
    missed_count = (
        completed_count - car.completed_visits
        if visits_known
        else min(len(indexes), completed_count)
    )
    missed_count = max(missed_count, car.on_visit and not state.in_pit)
    # Stints in excess of the visits are spurious. Those on unchanged tyres are dropped first, then
    # the earliest.
    indexes.sort(key=lambda index: not has_unchanged_tyres(state.stints, index))
    indexes = sorted(indexes[max(len(indexes) - missed_count, 0) :])
    indexes += [MAX_STINTS] * (missed_count - len(indexes))

    visits = []
    min_in_lap = car.lap_count + 1 if visits_known else 1
    max_in_lap = state.lap_count - (state.in_pit and state.past_line)
    for visit_index, index in enumerate(indexes):
        estimate = _estimate_in_lap(state, index, visits_known)
        in_lap = max(min(estimate, max_in_lap - (missed_count - 1 - visit_index)), min_in_lap)
        if visit_index == 0 and car.on_visit:
            in_lap = car.lap_count + ("pit_in" in car.current_lap.values)
        visits.append(Visit(in_lap, index))
        min_in_lap = in_lap + 1
    return visits


def _estimate_in_lap(state: CarState, stint_index: int, visits_known: bool) -> int:
    """Estimate the lap before a stint began, from the lap counts of the later or earlier stints."""
    if stint_index not in state.stints:
        return state.lap_count
    stint_laps = {index: count_stint_laps(stint) for index, stint in state.stints.items()}
    laps_since = sum(count for index, count in stint_laps.items() if index >= stint_index)
    laps_before = sum(stint_laps.values()) - laps_since
    is_count_lagging = state.just_crossed and laps_before + laps_since == state.lap_count - 1
    # A stint's lap count can stall at 0, which on a first connection must not imply a stop on this
    # lap.
    stalled = not laps_since and not visits_known
    return (
        min(laps_before, state.lap_count)
        if is_count_lagging or stalled
        else state.lap_count - laps_since
    )
