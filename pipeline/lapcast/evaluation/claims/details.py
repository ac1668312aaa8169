"""The details that follow a head: their wording, and whether a fact satisfies them.

A check returns None if the tables have no value to compare with.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from lapcast.evaluation.claims import facts
from lapcast.evaluation.claims.facts import Fact
from lapcast.evaluation.claims.grammar import Grammar
from lapcast.evaluation.claims.tables import RaceTables

DETAILS = Grammar()
PIT_MARGIN_SECONDS = 2.0  # the pit entry and exit lie between timing points
FIELD_TOLERANCE_SECONDS = 1.0
MAX_REPORT_LAPS = 5  # from an incident to its first message
MAX_CAUSE_LAPS = 3  # between a car's last sign of running and the flag that it causes


@DETAILS.register(" on lap {lap}")
def has_lap(tables: RaceTables, fact: Fact, lap: int) -> bool:
    """Check that the fact falls on `lap`."""
    return fact.lap <= lap <= fact.last_lap


@DETAILS.register(" {position}(?! to)", ",? from {position}")
def has_position_before(tables: RaceTables, fact: Fact, position: int) -> bool:
    """Check the positions from the car's last line crossing until the fact begins."""
    driver = fact.driver or ""
    crossing = tables.get_crossing(
        driver, min(fact.lap, tables.get_lap(driver, fact.start + 1e-3)) - 1
    )
    return position in tables.list_positions(driver, crossing, fact.start) or (
        fact.is_pit_visit
        and position in tables.list_nearby_positions(driver, fact.start, 0, PIT_MARGIN_SECONDS)
    )


@DETAILS.register(", in {position}")
def has_current_position(tables: RaceTables, fact: Fact, position: int) -> bool:
    """Check the positions from the car's last line crossing until its next timing point."""
    driver = fact.driver or ""
    start = tables.get_crossing(driver, fact.lap - 1)
    return position in tables.list_positions(
        driver, start, tables.get_next_timing_point(driver, fact.end)
    )


@DETAILS.register(" for {position}", ", and (?:is|ends lap 1 in) {position}")
def has_position_after(tables: RaceTables, fact: Fact, position: int) -> bool:
    """Check the positions from the end of the fact until the car's next line crossing."""
    driver = fact.driver or ""
    crossing = tables.get_crossing(driver, tables.get_lap(driver, fact.end))
    start = tables.get_next_timing_point(driver, fact.end) if fact.is_pit_visit else fact.end
    return position in tables.list_positions(driver, start, crossing) or (
        fact.is_pit_visit
        and position in tables.list_nearby_positions(driver, fact.end, 1, PIT_MARGIN_SECONDS)
    )


@DETAILS.register(
    ", {position} to {next_position}",
    ", still {position}",
    ", and drops from {position} to {next_position}",
)
def has_positions(
    tables: RaceTables, fact: Fact, position: int, next_position: int | None = None
) -> bool:
    """Check the positions before and after the fact."""
    return has_position_before(tables, fact, position) and has_position_after(
        tables, fact, next_position or position
    )


@DETAILS.register(" from the pit lane")
def has_pit_lane_start(tables: RaceTables, fact: Fact) -> bool:
    """Check the official result, or that the first lap begins at the pit exit."""
    exit_time = tables.laps[fact.driver or "", 1].PitOutTime
    return bool(tables.results[fact.driver].PitLaneStart or exit_time > tables.start_time)


@DETAILS.register(" on {compound} tyres")
def has_compound(tables: RaceTables, fact: Fact, compound: str) -> bool | None:
    """Check the compound of the fact's lap."""
    actual = tables.get_compound(fact.driver or "", fact.lap)
    return actual == compound if actual else None


@DETAILS.register(", to {compound}", " for {compound} tyres")
def has_next_compound(tables: RaceTables, fact: Fact, compound: str) -> bool | None:
    """Check the compound of the next lap."""
    return has_compound(tables, fact._replace(lap=fact.lap + 1), compound)


@DETAILS.register(", {compound} to {next_compound}", ", to another {compound} set")
def has_compounds(
    tables: RaceTables, fact: Fact, compound: str, next_compound: str = ""
) -> bool | None:
    """Check the compounds of the fact's lap and the next."""
    before = has_compound(tables, fact, compound)
    after = has_next_compound(tables, fact, next_compound or compound)
    return False if False in (before, after) else before and after


@DETAILS.register(" under the {flag}")
def has_flag(tables: RaceTables, fact: Fact, flag: str) -> bool:
    """Check that `flag` is shown during the fact."""
    return flag in tables.list_flags(fact.start, fact.end)


@DETAILS.register("(?::|, taking) {seconds} s in the pit lane")
def has_lane_time(tables: RaceTables, fact: Fact, seconds: str) -> bool:
    """Check the time from the pit entry to the pit exit."""
    return facts.is_rounded(seconds, fact.end - fact.start)


@DETAILS.register(r" \(field {seconds} s\)", " against the field's {seconds} s")
def has_field_lane_time(tables: RaceTables, fact: Fact, seconds: str) -> bool:
    """Check that `seconds` lies within the quartiles of the race's earlier stops."""
    lane_times = [
        stop.end - stop.start
        for driver in tables.drivers
        for stop in facts.iter_stops(tables, driver)
        if stop.end < fact.end and facts.may_change_tyres(tables, stop)
    ]
    low, high = np.quantile(lane_times or [math.nan], [0.25, 0.75])
    return bool(low - FIELD_TOLERANCE_SECONDS <= float(seconds) <= high + FIELD_TOLERANCE_SECONDS)


@DETAILS.register(
    "(?: with|, serving) a {count} s penalty", ", with (?:a )?{count} s (?:penalty )?to be added"
)
def has_unserved_penalty(tables: RaceTables, fact: Fact, count: int) -> bool:
    """Check the sum of the time penalties since the car's previous stop."""
    driver = fact.driver or ""
    entries = [stop.start for stop in facts.iter_stops(tables, driver) if stop.start < fact.start]
    return count in facts.sum_time_penalties(tables, driver, max(entries, default=0.0), fact.end)


@DETAILS.register(
    ", while {rival} stops(?: for {compound} tyres)?(?: on lap {lap})?(?: under the {flag})?"
)
def has_rival_stop(
    tables: RaceTables, fact: Fact, rival: str, compound: str = "", lap: int = 0, flag: str = ""
) -> bool:
    """Check that `rival` stops at the end of the same lap."""
    return any(
        (not compound or has_next_compound(tables, stop, compound) is not False)
        and (not flag or has_flag(tables, stop, flag))
        for stop in facts.iter_stops(tables, rival)
        if stop.lap == fact.lap and lap in (0, stop.lap)
    )


@DETAILS.register(" and enters the pit lane")
def has_pit_entry(tables: RaceTables, fact: Fact) -> bool:
    """Check that the lap ends in the pit lane."""
    return any(each.lap == fact.lap for each in facts.iter_pit_entries(tables, fact.driver or ""))


@DETAILS.register(r" \({words}\)")
def has_words(tables: RaceTables, fact: Fact, words: str) -> bool:
    """Check that race control's message has each of `words`, a location or a reason."""
    return set(re.findall(r"[A-Z]+|\d+", words.upper())) <= set(
        re.findall(r"[A-Z]+|\d+", fact.text.upper())
    )


@DETAILS.register(" after a long delay")
def has_long_delay(tables: RaceTables, fact: Fact) -> bool:
    """Check that the fact falls on a lap with a long delay, or on the lap before it."""
    absences = facts.iter_absences(tables, fact.driver or "")
    return any(0 <= each.lap - fact.lap <= 1 for each in absences)


@DETAILS.register(" after the race")
def is_deferred(tables: RaceTables, fact: Fact) -> bool:
    """Check that race control's message defers the case."""
    return "AFTER THE" in fact.text


@DETAILS.register(",? after (?:(?P<collision>a collision)|an incident)(?: with {drivers})?")
def has_incident(
    tables: RaceTables, fact: Fact, collision: str = "", drivers: Sequence[str] = ()
) -> bool:
    """Check that a message names the cars by then. A collision needs that word in a message."""
    messages = list(facts.iter_messages(tables, "", [fact.driver or "", *drivers]))
    pattern = "COLLI" if collision else facts.INCIDENT_PATTERN
    return any(re.search(pattern, each.text) for each in messages) and (
        messages[0].lap <= fact.last_lap + MAX_REPORT_LAPS
    )


@DETAILS.register(": the likely cause of the {flag}")
def has_caused_flag(tables: RaceTables, fact: Fact, flag: str) -> bool:
    """Check `has_cause` for some start of `flag`."""
    return any(
        has_cause(tables, start, [fact.driver or ""])
        for start in facts.iter_flag_starts(tables, flag)
    )


@DETAILS.register(", likely for {drivers}")
def has_cause(tables: RaceTables, fact: Fact, drivers: list[str]) -> bool:
    """Check that each car ran its last lap, or was in an incident, just before the flag."""
    lap = tables.get_lap(None, tables.get_neutralisation(fact.end).start)

    def is_involved(driver: str) -> bool:
        messages = facts.iter_messages(tables, facts.INCIDENT_PATTERN, [driver])
        signs = [*facts.iter_retirements(tables, driver), *messages]
        return any(
            each.start <= fact.end and lap - each.last_lap <= MAX_CAUSE_LAPS for each in signs
        )

    return all(map(is_involved, drivers))


@DETAILS.register(", {seconds} s behind")
def has_gap_to_leader(tables: RaceTables, fact: Fact, seconds: str) -> bool:
    """Check the gap to the first car at the end of the lap."""
    return facts.is_rounded(seconds, fact.end - tables.get_crossing(None, fact.lap))


@DETAILS.register(", {seconds} s ahead of {rival}")
def has_margin(tables: RaceTables, fact: Fact, seconds: str, rival: str) -> bool:
    """Check the lead over `rival` at the end of the lap."""
    return facts.is_rounded(seconds, tables.compute_lead(fact.driver or "", rival, fact.lap))


@DETAILS.register(", {count} laps? down")
def has_laps_down(tables: RaceTables, fact: Fact, count: int) -> bool:
    """Check the laps short of the winner's."""
    return tables.final_lap - fact.lap == count


@DETAILS.register(" until lap {lap}")
def has_stint_end(tables: RaceTables, fact: Fact, lap: int) -> bool:
    """Check that the car makes no stop from the fact's lap until its pit entry on `lap`."""
    driver = fact.driver or ""
    clear_laps = {each.lap for each in facts.iter_laps_without_stop(tables, driver)}
    entry_laps = {each.lap for each in facts.iter_pit_entries(tables, driver)}
    return fact.lap < lap and lap in entry_laps and clear_laps >= set(range(fact.lap, lap))


@DETAILS.register(
    ", while {rival} stays out(?: on {compound} tyres)?(?: until lap {lap}|(?P<end> to the flag))?"
)
def has_rival_stay_out(
    tables: RaceTables, fact: Fact, rival: str, compound: str = "", lap: int = 0, end: str = ""
) -> bool:
    """Check that `rival` completes the same lap with no stop, and with `end`, all later ones."""
    laps = {each.lap: each for each in facts.iter_laps_without_stop(tables, rival)}
    last_lap = tables.get_last_lap(rival) if end else fact.lap
    return (
        laps.keys() >= {fact.lap, *range(fact.lap, last_lap)}
        and (not compound or has_compound(tables, laps[fact.lap], compound) is not False)
        and (not lap or has_stint_end(tables, laps[fact.lap], lap))
        and (not end or facts.has_finished(tables, rival))
    )


@DETAILS.register(", and comes out (?P<side>ahead of|behind) {rival}")
def has_rejoin_order(tables: RaceTables, fact: Fact, side: str, rival: str) -> bool:
    """Check the order at the end of the out-lap."""
    return tables.is_ahead(rival, fact.driver or "", fact.lap + 1) == (side == "behind")


@DETAILS.register(" after changing to {compound} tyres on the formation lap")
def has_formation_lap_change(tables: RaceTables, fact: Fact, compound: str) -> bool | None:
    """Check that the first lap begins at the pit exit, on `compound`."""
    return has_pit_lane_start(tables, fact) and has_compound(tables, fact, compound)


@DETAILS.register(", after a collision between {drivers}")
def has_collision(tables: RaceTables, fact: Fact, drivers: list[str]) -> bool:
    """Check `has_incident` for `drivers`."""
    return has_incident(tables, fact._replace(driver=drivers[0]), "collision", drivers[1:])


@DETAILS.register(", after {driver} stopped on lap {lap}(?: and {rival} stayed out)?")
def has_earlier_stop(
    tables: RaceTables, fact: Fact, driver: str, lap: int, rival: str = ""
) -> bool:
    """Check that the stop precedes the fact, and that `rival` makes none between the two."""
    rival_entries = [
        each.start
        for each in facts.iter_stops(tables, rival)
        if facts.may_change_tyres(tables, each)
    ]
    return any(
        not any(stop.start < time < fact.start for time in rival_entries)
        for stop in facts.iter_stops(tables, driver)
        if stop.lap == lap and stop.start <= fact.end
    )


@DETAILS.register(" gives {driver} a free tyre change")
def has_free_tyre_change(tables: RaceTables, fact: Fact, driver: str) -> bool:
    """Check that `driver` changes tyres in the pit visit of that red flag."""
    return any(
        visit.end > fact.start and visit.lap <= fact.last_lap + 1
        for visit in facts.iter_red_flag_tyre_changes(tables, driver)
    )


@DETAILS.register(", with {driver} {seconds} s ahead of {rival}")
def has_lead(tables: RaceTables, fact: Fact, driver: str, seconds: str, rival: str) -> bool:
    """Check the lead at the last line crossing of either car."""
    laps = range(tables.get_lap(rival, fact.start) - 1, tables.get_lap(driver, fact.end))
    return any(facts.is_rounded(seconds, tables.compute_lead(driver, rival, lap)) for lap in laps)


@DETAILS.register(" wipes out {driver}'s {seconds} s lead over {rival}")
def has_closed_gap(tables: RaceTables, fact: Fact, driver: str, seconds: str, rival: str) -> bool:
    """Check `has_lead`, and that the lead is smaller by the lap after the restart."""
    restart = tables.get_neutralisation(fact.end).end
    last_lap = min(tables.get_lap(None, restart) + 1, *map(tables.get_last_lap, (driver, rival)))
    laps = range(tables.get_lap(rival, fact.start), last_lap + 1)
    return has_lead(tables, fact, driver, seconds, rival) and any(
        tables.compute_lead(driver, rival, lap) < float(seconds) for lap in laps
    )


@DETAILS.register(",? from {position} on the grid")
def has_grid_position(tables: RaceTables, fact: Fact, position: int) -> bool:
    """Check the official grid slot."""
    return tables.get_position(fact.driver or "", 0) == position
