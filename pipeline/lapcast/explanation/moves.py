"""Moves: one car gets ahead of another at the start, on track or through the stops."""

from collections.abc import Iterator
from typing import NamedTuple

from lapcast.events import records
from lapcast.explanation.clauses import render_event, render_slow_stop
from lapcast.explanation.facts import RaceFacts
from lapcast.explanation.links import classify_stop
from lapcast.explanation.reasons import Reason

# Both assumed.
PIT_CYCLE_LAPS = 8  # within which two cars' stops answer each other
MAX_PIT_MOVE_LAPS = 5  # between two stops, for a change of order to be their doing


class Move(NamedTuple):
    """`driver` gets ahead of `rival` by the end of `lap`. It is derived from no forecast.

    Attributes:
        position: The position that `driver` takes.
        clauses: The text of each event that makes up the move.
    """

    driver: str
    rival: str
    lap: int
    position: int | None
    reason: Reason
    clauses: dict[records.Event, str]


def list_moves(facts: RaceFacts, driver: str, rival: str) -> list[Move]:
    """List the moves of `driver` on `rival`, oldest first."""
    passes = [
        Move(
            driver,
            rival,
            each.lap,
            each.rival_position_before,
            Reason.PASSES,
            {each: render_event(each, facts)},
        )
        for each in facts.list_records(records.Overtake, driver)
        if each.rival == rival
        and each.position_after == each.rival_position_before
        and is_contested_pass(facts, each)
    ]
    moves = [*_iter_start(facts, driver, rival), *passes, *iter_pit_moves(facts, driver, rival)]
    return sorted(moves, key=lambda move: move.lap)


def is_contested_pass(facts: RaceFacts, overtake: records.Overtake) -> bool:
    """Return False if the passed car was delayed, or ahead only by a stop it has since made."""
    losses = facts.list_records(records.TimeLoss, overtake.rival)
    if overtake.is_rival_delayed or any(each.lap == overtake.lap for each in losses):
        return False
    own_stops, rival_stops = (
        facts.list_records(records.PitStop, each) for each in (overtake.driver, overtake.rival)
    )
    own_count, rival_count = (
        sum(stop.start_time < overtake.time for stop in stops) for stops in (own_stops, rival_stops)
    )
    if rival_count >= min(own_count, len(rival_stops)):
        return True
    # A first stop is compulsory. A much later further stop was not owed at the time of the pass.
    return rival_count > 0 and rival_stops[rival_count].lap - overtake.lap > PIT_CYCLE_LAPS


def iter_pit_moves(facts: RaceFacts, driver: str, rival: str) -> Iterator[Move]:
    """Yield a move for each pair of stops that puts `driver` ahead of `rival` without a pass."""
    pass_laps = [
        each.lap for each in facts.list_records(records.Overtake, driver) if each.rival == rival
    ]
    stops = (facts.list_records(records.PitStop, each) for each in (driver, rival))
    for own_stop, rival_stop in zip(*stops, strict=False):
        first, second = sorted((own_stop, rival_stop), key=lambda stop: stop.start_time)
        lap_before, out_lap = first.lap - 1, second.lap + 1
        if (
            second.lap - first.lap <= MAX_PIT_MOVE_LAPS
            and facts.is_ahead(rival, driver, lap_before)
            and facts.is_ahead(driver, rival, out_lap)
            and not facts.has_pit_entry(rival, rival_stop.lap + 1, out_lap)
            and not any(lap_before < lap <= out_lap for lap in pass_laps)
        ):
            position = facts.get_position(rival, lap_before)
            clauses = _render_stops(facts, first, second, driver)
            yield Move(driver, rival, out_lap, position, classify_stop(own_stop), clauses)


def render_extra_stop(facts: RaceFacts, stop: records.PitStop, rival: str | None) -> str | None:
    """Render a further stop that `rival` had not made, and did not answer; else None."""
    entry_laps = [each.lap for each in facts.list_records(records.PitEntry, rival)]
    later_laps = [lap for lap in entry_laps if lap > stop.lap]
    rival_stops = facts.list_records(records.PitStop, rival)
    if (
        not rival
        or not 0 < sum(each.lap <= stop.lap for each in rival_stops) < stop.stop_number
        or any(abs(lap - stop.lap) <= PIT_CYCLE_LAPS for lap in entry_laps)
        or not facts.get_position(rival, stop.lap + PIT_CYCLE_LAPS + 1)
    ):
        return None
    ending = " to the flag" * bool(facts.list_records(records.Finish, rival))
    ending = f" until lap {later_laps[0]}" if later_laps else ending
    return f"{render_event(stop, facts)}, while {rival} stays out{ending}"


def _render_stops(
    facts: RaceFacts, first: records.PitStop, second: records.PitStop, gainer: str
) -> dict[records.Event, str]:
    """Render two cars' stops that put `gainer` ahead: as an undercut, if the log has one."""
    clauses: dict[records.Event, str] = {}
    for stop in (first, second):
        slow_stop = render_slow_stop(stop, facts) * (stop.driver != gainer)
        clauses[stop] = render_event(stop, facts) + slow_stop
    for undercut in facts.list_records(records.Undercut, gainer):
        is_same_pair = (undercut.lap, undercut.rival) == (first.lap, second.driver)
        if is_same_pair and not render_slow_stop(second, facts):
            return {undercut: render_event(undercut, facts)}
    side = "ahead of" if second.driver == gainer else "behind"
    clauses[second] += f", and comes out {side} {first.driver}"
    return clauses


def _iter_start(facts: RaceFacts, driver: str, rival: str) -> Iterator[Move]:
    starts = (facts.list_records(records.Start, each) for each in (driver, rival))
    for own, other in zip(*starts, strict=False):
        own_slot, rival_slot = own.position_before or 0, other.position_before or 0
        if 0 < rival_slot < own_slot and facts.is_ahead(driver, rival, 1):
            # The loss of one position goes without saying.
            cited = [own] * (own.position_after != own_slot)
            cited += [other] * (not cited or (other.position_after or 0) > rival_slot + 1)
            clauses: dict[records.Event, str] = {each: render_event(each, facts) for each in cited}
            yield Move(driver, rival, 1, own.position_after, Reason.START, clauses)
