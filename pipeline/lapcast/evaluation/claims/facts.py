"""Finds the facts in the raw tables that could support a clause, such as all of a car's stops."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from lapcast.evaluation.claims.tables import RaceTables

CLOCK_TOLERANCE_SECONDS = 5.0  # between race control's clock, track status and the laps
TIMING_TOLERANCE_SECONDS = 0.1  # on top of rounding
TIE_SECONDS = 0.1  # the noise of the sector lines' session times
LOSS_TOLERANCE_SECONDS = 2.0  # a loss has no exact reference lap
RAIN_DELAY_SECONDS = 360.0
NEIGHBOUR_COUNT = 3
MIN_DELAY_SECONDS = 2.0
INCIDENT_PATTERN = r"INCIDENT|NOTED|INVESTIGAT|SPUN|SPIN|COLLI|OFF TRACK|STOPPED"
MIN_ABSENCE_SECONDS = 45.0  # the delay at the line from which a car may be called out
PENALTY_PATTERNS = {"drive-through": r"DRIVE.THROUGH", "stop-go": r"STOP.(AND.)?GO"}


class Fact(NamedTuple):
    """Something that the tables show between the times `start` and `end`.

    Attributes:
        driver: The subject, or None for the whole field.
        lap: The lap of `driver`, or else of the leader, at `start`.
        last_lap: The last lap to which a sentence may date the fact.
        text: The message of race control that states it.
    """

    driver: str | None
    lap: int
    last_lap: int
    start: float
    end: float
    is_pit_visit: bool = False
    text: str = ""


def build_lap_fact(tables: RaceTables, driver: str | None, lap: int) -> Fact:
    """Return the whole of `lap` as a fact."""
    start, end = (tables.get_crossing(driver, each) for each in (lap - 1, lap))
    return Fact(driver, lap, lap, start, end)


def build_timed_fact(tables: RaceTables, driver: str | None, time: float, text: str = "") -> Fact:
    """Return a fact that is timed by another clock than the laps'."""
    start, end = time - CLOCK_TOLERANCE_SECONDS, time + CLOCK_TOLERANCE_SECONDS
    laps = [min(tables.get_lap(driver, each), tables.lap_count) for each in (start, end)]
    if driver and end > tables.finish_time:  # after the flag, a finisher is on its last lap
        laps[0] = min(laps[0], tables.get_last_lap(driver))
    return Fact(driver, laps[0], laps[1], start, end, text=text)


def iter_laps(tables: RaceTables, driver: str) -> Iterator[Fact]:
    """Yield each lap that `driver` completed."""
    for lap in range(1, tables.get_last_lap(driver) + 1):
        yield build_lap_fact(tables, driver, lap)


def iter_passes(tables: RaceTables, driver: str, rival: str) -> Iterator[Fact]:
    """Yield the laps on which `driver` moves ahead of `rival` while `rival` is on the track.

    The order is read at the line, at both sector lines, and at the pit entry or exit if both cars
    use it. A pass that is reversed between two of these points is invisible.
    """
    columns = ("PitOutTime", "Sector1SessionTime", "Sector2SessionTime", "PitInTime", "Time")
    points = [(0, tables.is_ahead(driver, rival, 0), tables.start_time)]
    for lap in range(1, tables.get_last_lap(driver) + 1):
        rows = tables.laps.get((driver, lap)), tables.laps.get((rival, lap))
        for column in columns:
            time, rival_time = (getattr(row, column, math.nan) for row in rows)
            if abs(time - rival_time) < TIE_SECONDS:  # either car may be ahead
                points += [(lap, points[-1][1] ^ step, time) for step in (True, False)]
            if not math.isnan(time - rival_time):
                points.append((lap, time < rival_time, time))
    for (_, was_ahead, start), (lap, is_ahead, end) in pairwise(points):
        if is_ahead and not was_ahead and not _is_in_pit_lane(tables, rival, start, end):
            yield Fact(driver, lap, lap, start, end)


def _is_in_pit_lane(tables: RaceTables, driver: str, start: float, end: float) -> bool:
    return any(each.entry < end and each.exit > start for each in tables.pit_visits[driver])


def iter_pit_entries(tables: RaceTables, driver: str) -> Iterator[Fact]:
    """Yield each time that `driver` enters the pit lane."""
    for visit in tables.pit_visits.get(driver, ()):
        yield Fact(driver, visit.lap, visit.lap, visit.entry, visit.exit, is_pit_visit=True)


def iter_stops(tables: RaceTables, driver: str) -> Iterator[Fact]:
    """Yield the completed visits outside a red flag that change tyres, or are in `pit_stops`."""
    for fact in iter_pit_entries(tables, driver):
        is_stop = may_change_tyres(tables, fact) or (driver, fact.lap) in tables.listed_stops
        if is_stop and fact.end < math.inf and not is_suspended(tables, fact):
            yield fact


def is_suspended(tables: RaceTables, fact: Fact) -> bool:
    """Return whether a red flag is shown during `fact`."""
    return "red flag" in tables.list_flags(fact.start, fact.end)


def may_change_tyres(tables: RaceTables, fact: Fact) -> bool:
    """Return False if the tables show one set of tyres on both sides of the pit visit `fact`."""
    before, after = (tables.laps.get((fact.driver or "", fact.lap + step)) for step in (0, 1))
    if before is None or after is None:
        return True
    return bool(after.TyreLife != before.TyreLife + 1 or after.Compound != before.Compound)


def may_keep_tyres(tables: RaceTables, fact: Fact) -> bool:
    """Return whether the pit visit `fact` could be no stop: a penalty, or behind the safety car."""
    return not may_change_tyres(tables, fact) or "safety car" in tables.list_flags(
        fact.start, fact.end
    )


def iter_laps_without_stop(tables: RaceTables, driver: str) -> Iterator[Fact]:
    """Yield the laps at whose end `driver` stays on the track, or only drives through the pits."""
    stop_laps = {fact.lap for fact in iter_stops(tables, driver) if may_change_tyres(tables, fact)}
    return (fact for fact in iter_laps(tables, driver) if fact.lap not in stop_laps)


def iter_messages(tables: RaceTables, pattern: str, drivers: list[str]) -> Iterator[Fact]:
    """Yield the messages that match `pattern` and name all `drivers`, by code or car number."""
    names = [
        rf"\({driver}\)|(CARS?|AND|,) ?{tables.results[driver].DriverNumber}\b"
        for driver in drivers
        if driver in tables.results
    ]
    for time, text in tables.messages if len(names) == len(drivers) else ():
        if re.search(pattern, text) and all(re.search(name, text) for name in names):
            yield build_timed_fact(tables, next(iter(drivers), None), time, text)


def iter_penalties(tables: RaceTables, driver: str, penalty: str = "") -> Iterator[Fact]:
    """Yield the penalties given to `driver`. `penalty` is "5 s", "drive-through" or "stop-go"."""
    pattern = PENALTY_PATTERNS.get(penalty) or rf"\b{penalty[:-2]} ?SEC(OND)?S? (TIME )?PENALTY"
    for fact in iter_messages(tables, pattern if penalty else "PENALTY", [driver]):
        if "SERVED" not in fact.text:
            yield fact


def sum_time_penalties(tables: RaceTables, driver: str, start: float, end: float) -> set[int]:
    """Return each total of the time penalties given to `driver` up to `end` that may be unserved.

    A penalty given before `start`, the car's last stop, may have been served there.
    """
    penalties = [
        (fact.end, int(match[1]))
        for fact in iter_penalties(tables, driver)
        if fact.start <= end and (match := re.search(r"(\d+) SECOND TIME PENALTY", fact.text))
    ]
    unserved = sum(seconds for time, seconds in penalties if time > start)
    earlier = [seconds for time, seconds in reversed(penalties) if time <= start]
    return {unserved + sum(earlier[:count]) for count in range(len(earlier) + 1)}


def has_finished(tables: RaceTables, driver: str) -> bool:
    """Return whether `driver` crossed the line after the leader finished."""
    return tables.get_crossing(driver, tables.get_last_lap(driver)) >= tables.finish_time


def iter_retirements(tables: RaceTables, driver: str) -> Iterator[Fact]:
    """Yield the lap that `driver` never completed, from the last line crossing on."""
    if not has_finished(tables, driver):
        lap = tables.get_last_lap(driver)
        entries = [each.entry for each in tables.pit_visits.get(driver, ()) if each.lap == lap]
        start = min([tables.get_crossing(driver, lap), *entries]) if lap else tables.start_time
        yield Fact(driver, max(lap, 1), lap + 1, start, math.inf)


def iter_absences(tables: RaceTables, driver: str) -> Iterator[Fact]:
    """Yield the laps on which `driver` is `MIN_ABSENCE_SECONDS` slower than the field."""
    for fact in iter_laps(tables, driver):
        if compute_field_deficit(tables, driver, fact.lap) >= MIN_ABSENCE_SECONDS:
            yield fact._replace(last_lap=fact.lap + 1)


def compute_field_deficit(tables: RaceTables, driver: str, lap: int) -> float:
    """Return by how many seconds `lap` of `driver` is slower than the field's median."""
    lap_times = [tables.get_lap_time(each, lap) for each in tables.drivers]
    return tables.get_lap_time(driver, lap) - median(filter(math.isfinite, lap_times))


def iter_flag_starts(tables: RaceTables, flag: str) -> Iterator[Fact]:
    """Yield the start of each period under `flag`."""
    for period in tables.flag_periods:
        if period.flag == flag:
            yield build_timed_fact(tables, None, period.start, flag)
    if flag == "safety car":  # track status can omit one that leads a start or a restart
        yield from iter_messages(tables, "^SAFETY CAR (DEPLOYED|LIGHTS ON)", [])


def iter_flag_ends(tables: RaceTables, flag: str) -> Iterator[Fact]:
    """Yield the end of each period under `flag`. The race resumes up to a lap after a red flag."""
    for period in tables.flag_periods:
        if period.flag == flag and period.end < math.inf:
            fact = build_timed_fact(tables, None, period.end, flag)
            yield fact._replace(last_lap=fact.last_lap + (flag == "red flag"))


def is_rounded(text: str, seconds: float) -> bool:
    """Return whether `text` is `seconds`, rounded to the decimals that it shows."""
    unit = 10.0 ** -len(text.partition(".")[2])
    return abs(float(text) - seconds) <= unit / 2 + TIMING_TOLERANCE_SECONDS


def is_delayed(tables: RaceTables, driver: str, lap: int) -> bool:
    """Return whether `lap` of `driver` loses `MIN_DELAY_SECONDS`, or has no end."""
    has_end = tables.get_crossing(driver, lap) < math.inf
    return lap > 0 and (not has_end or max(list_losses(tables, driver, lap)) >= MIN_DELAY_SECONDS)


def list_losses(tables: RaceTables, driver: str, lap: int) -> list[float]:
    """List the seconds lost on a completed `lap`, against each plausible reference.

    They are the field's median, the median of the `NEIGHBOUR_COUNT` cars ahead, the car's previous
    lap, and its best of `NEIGHBOUR_COUNT` laps on either side. An in-lap or out-lap adds
    `compute_sector_loss`.
    """
    lap_time = tables.get_lap_time(driver, lap)
    laps = range(max(lap - NEIGHBOUR_COUNT, 2), lap + NEIGHBOUR_COUNT + 1)
    own_times = [tables.get_lap_time(driver, each) for each in laps if each != lap]
    ahead = [each for each in tables.drivers if tables.is_ahead(each, driver, lap)]
    ahead.sort(key=lambda each: -tables.get_crossing(each, lap))
    ahead_times = [tables.get_lap_time(each, lap) for each in ahead[:NEIGHBOUR_COUNT]]
    losses = [
        compute_field_deficit(tables, driver, lap),
        lap_time - min((time for time in own_times if time < math.inf), default=math.inf),
        lap_time - tables.get_lap_time(driver, lap - 1) if lap > 2 else math.nan,
        lap_time - median(ahead_times or [math.inf]),
    ]
    if any(lap - visit.lap in (0, 1) for visit in tables.pit_visits[driver]):
        losses.append(compute_sector_loss(tables, driver, lap))
    return list(filter(math.isfinite, losses))


def compute_sector_loss(tables: RaceTables, driver: str, lap: int) -> float:
    """Return the loss to the field's median in the sectors of `lap` that avoid the pit lane."""
    row, loss = tables.laps[driver, lap], 0.0
    for sector in (*[1] * math.isnan(row.PitOutTime), 2, *[3] * math.isnan(row.PitInTime)):
        times = {
            each: time
            for each in tables.drivers
            if (time := getattr(tables.laps.get((each, lap)), f"Sector{sector}Time", 0)) > 0
        }
        loss += times[driver] - median(times.values()) if driver in times else 0
    return loss


def iter_finishes(tables: RaceTables, driver: str, position: int | None = None) -> Iterator[Fact]:
    """Yield the lap on which `driver` takes the flag, if it is in `position` on the road."""
    lap = tables.get_lap(driver, tables.finish_time)
    if has_finished(tables, driver) and position in (None, tables.get_position(driver, lap)):
        yield build_lap_fact(tables, driver, lap)._replace(last_lap=tables.get_last_lap(driver))


def iter_red_flag_tyre_changes(tables: RaceTables, driver: str) -> Iterator[Fact]:
    """Yield the pit visits under a red flag after which the tyres may differ."""
    for fact in iter_pit_entries(tables, driver):
        if is_suspended(tables, fact) and may_change_tyres(tables, fact):
            yield fact._replace(last_lap=fact.lap + 1)
