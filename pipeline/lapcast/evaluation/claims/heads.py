"""The head of each clause: its wording, and the facts that could support it."""

import math
from collections.abc import Iterable

from lapcast.evaluation.claims import facts
from lapcast.evaluation.claims.facts import Fact
from lapcast.evaluation.claims.grammar import Grammar
from lapcast.evaluation.claims.tables import RaceTables

HEADS = Grammar()
WET_COMPOUNDS = ("intermediate", "wet")
INQUIRY_PATTERNS = {
    "investigate": r"UNDER INVESTIGATION",
    "will investigate": r"INVESTIGATED AFTER",
    "take no action on": r"NO (FURTHER|INVESTIGATION|ACTION)",
    "rule on": r"PENALTY|REPRIMAND|WARNING|BLACK",
}
LAPS_TEMPLATE = "(?:over laps {first_lap}–|on lap ){lap}"
Facts = Iterable[Fact]

HEADS.register("{driver} passes {rival}")(facts.iter_passes)
HEADS.register("{driver} enters the pit lane")(facts.iter_pit_entries)
HEADS.register("{driver} gets an? {penalty} penalty")(facts.iter_penalties)
HEADS.register("{driver} (?:takes|goes on to take) the flag in {position}")(facts.iter_finishes)
HEADS.register("{driver} stops")(facts.iter_stops)
HEADS.register("{driver} changes tyres under the red flag")(facts.iter_red_flag_tyre_changes)
HEADS.register("(?:[Tt]he )?{flag}(?: comes out)?")(facts.iter_flag_starts)
HEADS.register("The {flag} period ends", "The race resumes after the {flag}")(facts.iter_flag_ends)


@HEADS.register(
    r"(?:Up|Down|Steady at) [\d.]+(?: points)?",
    "No points",
    r"That (?:gains|costs) [A-Z]{3} [\d.]+ points",
    r"[A-Z]{3}'s (?:chance of [a-z ]+ goes )?from \d+% to \d+%",
    r"[A-Z]{3}'s forecast goes from [\d.]+ points to \d+\.\d",
    r"our estimate that [A-Z]{3} makes a further stop (?:rises|falls) from \d+% to \d+%",
    r"our estimate of [A-Z]{3}'s result becomes less certain",
    r"our estimate of [A-Z]{3}'s \w+ (?:rises|falls|changes)(?: against [A-Z]{3}'s)?",
    r"only our estimate for [A-Z]{3} changed",
    r"which we estimate favours [A-Z]{3} over [A-Z]{3}",
    r"[A-Z]{3} has fewer laps left in which to (?:gain|lose) places",
    r"the race's distance changes the points on offer to [A-Z]{3}",
)
def find_estimate(tables: RaceTables) -> Facts:
    """Mark a statement about the forecast, which the tables cannot support or contradict."""
    return []


@HEADS.register("{driver} starts")
def find_start(tables: RaceTables, driver: str) -> Facts:
    """Find the first lap of `driver`."""
    return [facts.build_lap_fact(tables, driver, 1)] if (driver, 1) in tables.laps else []


@HEADS.register(
    "{driver} ends lap {lap} in {position}",
    "{driver} (?P<verb>holds) {position} on lap {lap}",
    "{driver} (?P<verb>climbs|drops) from {first_position} to {position} " + LAPS_TEMPLATE,
)
def find_position_change(
    tables: RaceTables,
    driver: str,
    position: int,
    lap: int,
    verb: str = "",
    first_position: int = 0,
    first_lap: int = 0,
) -> Facts:
    """Find those laps, if the positions at the line or on the grid match."""
    before = tables.get_position(driver, (first_lap or lap) - 1) or 0
    actual_verb = "holds" if before == position else "climbs" if before > position else "drops"
    is_start_right = verb in ("", actual_verb) and first_position in (0, before)
    if is_start_right and tables.get_position(driver, lap) == position:
        yield facts.build_lap_fact(tables, driver, lap)


@HEADS.register("{driver} is passed by (?P<bound>at least )?{count} cars")
def find_position_loss(tables: RaceTables, driver: str, count: int, bound: str = "") -> Facts:
    """Find the laps on which `count` cars pass. One that is passed back counts either way."""
    passes = [
        (lap, rival)
        for rival in tables.drivers
        if rival != driver
        for lap in {fact.lap for fact in facts.iter_passes(tables, rival, driver)}
    ]
    for lap in {lap for lap, _ in passes}:
        rivals = [rival for each, rival in passes if each == lap]
        minimum = 0 if bound else sum(tables.is_ahead(rival, driver, lap) for rival in rivals)
        if minimum <= count <= len(rivals):
            yield facts.build_lap_fact(tables, driver, lap)


@HEADS.register("{driver} does not start")
def find_non_start(tables: RaceTables, driver: str) -> Facts:
    """Find `driver` among the official result's non-starters."""
    if driver in tables.results and not tables.results[driver].Started:
        yield Fact(driver, 1, 1, tables.start_time, math.inf)


@HEADS.register("{driver} passes the delayed {rival}")
def find_pass_of_delayed_car(tables: RaceTables, driver: str, rival: str) -> Facts:
    """Find the passes on or just after a lap on which `rival` is delayed."""
    for fact in facts.iter_passes(tables, driver, rival):
        if any(facts.is_delayed(tables, rival, lap) for lap in (fact.lap - 1, fact.lap)):
            yield fact


@HEADS.register("{driver} makes pit stop {count}")
def find_numbered_stop(tables: RaceTables, driver: str, count: int) -> Facts:
    """Find a stop after `count - 1` others. One that may have kept its tyres counts either way."""
    certain_count = 0
    for index, fact in enumerate(facts.iter_stops(tables, driver)):
        if certain_count < count <= index + 1:
            yield fact
        certain_count += not facts.may_keep_tyres(tables, fact)


@HEADS.register("{driver} changes tyres after the formation lap")
def find_formation_lap_tyre_change(tables: RaceTables, driver: str) -> Facts:
    """Find a first lap that begins at the pit exit. The tables have no earlier tyres."""
    if tables.start_time < getattr(tables.laps.get((driver, 1)), "PitOutTime", math.nan):
        yield Fact(driver, 0, 1, tables.start_time, tables.start_time)


@HEADS.register("{driver} stays out")
def find_stay_out(tables: RaceTables, driver: str) -> Facts:
    """Find the laps that do not end in a stop."""
    return facts.iter_laps_without_stop(tables, driver)


@HEADS.register(
    "{driver}'s undercut on {rival} (?P<outcome>works|fails): (?P=driver) stopped on lap {lap} "
    "from {seconds} s behind, and (?P=rival) on lap {rival_lap}",
    "{driver} stops on lap {lap} (?P<outcome>and undercuts|but stays behind) {rival}, "
    "who stops on lap {rival_lap}",
)
def find_undercut(
    tables: RaceTables,
    driver: str,
    rival: str,
    outcome: str,
    lap: int,
    rival_lap: int,
    seconds: str = "",
) -> Facts:
    """Find the stop, if the rival's stop, the gap and the order after both match."""
    gap = tables.compute_lead(rival, driver, lap - 1)
    if (
        any(fact.lap == rival_lap > lap for fact in facts.iter_stops(tables, rival))
        and (facts.is_rounded(seconds, gap) if seconds else gap > 0)
        and tables.is_ahead(driver, rival, rival_lap + 1) == (outcome in ("works", "and undercuts"))
    ):
        yield from (fact for fact in facts.iter_stops(tables, driver) if fact.lap == lap)


@HEADS.register("{driver} gains {seconds} s on {rival} " + LAPS_TEMPLATE)
def find_gain(
    tables: RaceTables, driver: str, seconds: str, rival: str, lap: int, first_lap: int = 0
) -> Facts:
    """Find those laps, if the gap at the line changes by `seconds` over them."""
    before, after = (
        tables.compute_lead(driver, rival, each) for each in ((first_lap or lap) - 1, lap)
    )
    if facts.is_rounded(seconds, after - before):
        yield facts.build_lap_fact(tables, driver, lap)


@HEADS.register("{driver} is slow or has stopped")
def find_delay(tables: RaceTables, driver: str) -> Facts:
    """Find the laps that lose time, or have no end."""
    for lap in range(1, tables.get_last_lap(driver) + 2):
        if lap <= tables.lap_count and facts.is_delayed(tables, driver, lap):
            yield facts.build_lap_fact(tables, driver, lap)


@HEADS.register("{driver} has gone far enough to be classified")
def find_classified_retirement(tables: RaceTables, driver: str) -> Facts:
    """Find a retirement that the official result classifies."""
    if str(getattr(tables.results.get(driver), "ClassifiedPosition", "")).isdigit():
        yield from facts.iter_retirements(tables, driver)


@HEADS.register("the race restarts")
def find_restart(tables: RaceTables) -> Facts:
    """Find the end of any neutralisation."""
    for flag in {period.flag for period in tables.flag_periods} - {"green"}:
        yield from facts.iter_flag_ends(tables, flag)


@HEADS.register("{driver} (?P<spin>spins and )?loses {seconds} (?P<unit>s|minutes)(?: on track)?")
def find_time_loss(
    tables: RaceTables, driver: str, seconds: str, unit: str, spin: str = ""
) -> Facts:
    """Find the laps that lose `seconds`. A spin also needs a message of race control."""
    loss = float(seconds) * (60 if unit == "minutes" else 1)
    tolerance = facts.LOSS_TOLERANCE_SECONDS + (3 if unit == "minutes" else 0)
    spins = list(facts.iter_messages(tables, "SPUN|SPIN", [driver]))
    for fact in facts.iter_laps(tables, driver):
        if not spin or any(0 <= each.last_lap - fact.lap <= 1 for each in spins):
            losses = facts.list_losses(tables, driver, fact.lap)
            if min(losses) - tolerance <= loss <= max(losses) + tolerance:
                yield fact


@HEADS.register("Race control notes an incident involving {drivers}")
def find_incident(tables: RaceTables, drivers: list[str]) -> Facts:
    """Find the messages on an incident that name all `drivers`."""
    return facts.iter_messages(tables, facts.INCIDENT_PATTERN, drivers)


@HEADS.register(f"The stewards (?P<action>{'|'.join(INQUIRY_PATTERNS)}) {{drivers}}")
def find_inquiry(tables: RaceTables, action: str, drivers: list[str]) -> Facts:
    """Find the messages with `action`, which may name only some of the cars of an earlier one."""
    cases = list(facts.iter_messages(tables, "", drivers))
    for driver in drivers:
        for message in facts.iter_messages(tables, INQUIRY_PATTERNS[action], [driver]):
            if texts := [case.text for case in cases if case.start <= message.start]:
                time = (message.start + message.end) / 2
                yield facts.build_timed_fact(
                    tables, drivers[0], time, " ".join(texts) + message.text
                )


@HEADS.register("{driver} serves a penalty in the pit lane")
def find_served_penalty(tables: RaceTables, driver: str) -> Facts:
    """Find the pit visits after a penalty."""
    first_time = min(
        (each.start for each in facts.iter_penalties(tables, driver)), default=math.inf
    )
    return (fact for fact in facts.iter_pit_entries(tables, driver) if fact.start > first_time)


@HEADS.register(
    "{driver} (?P<entry>enters the pit lane and )?is out(?P<pits> in the pits)?", "{driver} retires"
)
def find_retirement(tables: RaceTables, driver: str, entry: str = "", pits: str = "") -> Facts:
    """Find the lap that the car never completes. One that rejoins is not out, however late."""
    entry_laps = {fact.lap for fact in facts.iter_pit_entries(tables, driver)}
    for fact in facts.iter_retirements(tables, driver):
        if not (entry or pits) or {fact.lap, fact.last_lap} & entry_laps:
            yield fact


@HEADS.register("{driver} stays in the pits")
def find_long_pit_visit(tables: RaceTables, driver: str) -> Facts:
    """Find the pit visits that last `MIN_ABSENCE_SECONDS`, or never end."""
    for fact in facts.iter_pit_entries(tables, driver):
        if fact.end - fact.start >= facts.MIN_ABSENCE_SECONDS:
            yield fact._replace(last_lap=fact.lap + 1)


@HEADS.register("{driver} (?:counts as out|comes to a halt)")
def find_absence(tables: RaceTables, driver: str) -> Facts:
    """Find a retirement, or a lap with a long delay."""
    return [*facts.iter_retirements(tables, driver), *facts.iter_absences(tables, driver)]


@HEADS.register("{driver} is running again(?: after a long delay)?")
def find_resumption(tables: RaceTables, driver: str) -> Facts:
    """Find the laps completed after a long delay."""
    return facts.iter_absences(tables, driver)


@HEADS.register("The weather station reports (?P<report>rain|no more rain)")
def find_rain_change(tables: RaceTables, report: str) -> Facts:
    """Find the changes of `Rainfall`, which the report may confirm with later samples."""
    for time, is_raining in tables.iter_rain_changes():
        if is_raining == (report == "rain"):
            last_lap = tables.get_lap(None, max(time, tables.start_time) + facts.RAIN_DELAY_SECONDS)
            yield facts.build_timed_fact(tables, None, time)._replace(last_lap=last_lap)


@HEADS.register(
    r"Most of the field is on (?P<tyres>slicks|wet-weather tyres)\. "
    "{driver} was first, on lap {first_lap}"
)
def find_tyre_switch(tables: RaceTables, tyres: str, driver: str, first_lap: int) -> Facts:
    """Find the laps on which half the cars have `tyres`, which nobody fitted before `driver`."""

    def has_tyres(each: str, lap: int) -> bool:
        compound = tables.get_compound(each, lap)
        return compound is not None and (compound in WET_COMPOUNDS) != (tyres == "slicks")

    if not has_tyres(driver, first_lap + 1):
        return
    for lap in range(first_lap, tables.lap_count + 1):
        running = [each for each in tables.drivers if (each, lap + 1) in tables.laps]
        switched = [each for each in running if has_tyres(each, lap + 1)]
        if 2 * len(switched) >= len(running) and not any(
            has_tyres(each, first_lap) and not has_tyres(each, 1) for each in switched
        ):
            yield facts.build_lap_fact(tables, None, lap)._replace(last_lap=lap + 1)


@HEADS.register("The race will not resume(?:, with {driver} leading)?")
def find_abandonment(tables: RaceTables, driver: str = "") -> Facts:
    """Find race control's announcement."""
    for fact in facts.iter_messages(tables, r"NOT (BE )?RESUME", []):
        if driver in ("", tables.list_running_order(fact.end)[0]):
            yield fact._replace(last_lap=fact.last_lap + 1)


@HEADS.register("{driver} is shown the black flag")
def find_black_flag(tables: RaceTables, driver: str) -> Facts:
    """Find race control's black flag."""
    return facts.iter_messages(tables, "BLACK FLAG", [driver])


@HEADS.register("{driver} is disqualified after the race(?:, from {position})?")
def find_disqualification(tables: RaceTables, driver: str, position: int | None = None) -> Facts:
    """Find the car's last lap, if the official result disqualifies it."""
    if getattr(tables.results.get(driver), "ClassifiedPosition", "") == "DSQ":
        yield from facts.iter_finishes(tables, driver, position)


@HEADS.register("{driver} is classified {position}, after taking the flag in {road_position}")
def find_reclassification(
    tables: RaceTables, driver: str, position: int, road_position: int
) -> Facts:
    """Find the car's last lap, if its official position and that on the road match."""
    if getattr(tables.results.get(driver), "ClassifiedPosition", "") == str(position):
        yield from facts.iter_finishes(tables, driver, road_position)
