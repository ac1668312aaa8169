"""The cars that each event record affects, and the interval in which it moves their forecast."""

import math
from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from lapcast.events import records
from lapcast.events.records import Event
from lapcast.explanation.facts import RaceFacts, is_same_type
from lapcast.explanation.laps import Step
from lapcast.explanation.reasons import Reason
from lapcast.explanation.setbacks import iter_delays, iter_position_losses
from lapcast.race.control.flags import NEUTRALISING_FLAGS, Flag

# All assumed.
MAX_TYRE_SPLIT_LAPS = 12  # for which a difference of tyre type is assigned to a stop
MAX_WEATHER_LOSS_SECONDS = 12.0  # a smaller loss beside a switch of tyre type is not trouble
TERMINAL_TROUBLE_LAPS = 2.0  # before a retirement, in which a time loss is part of it
MIN_CONVOY_CAR_COUNT = 8  # on one lap with no recorded stop: the safety car led them through
RESTART_LAPS = 3.0  # after a red flag: the formation lap, and the first racing lap


class Cause(NamedTuple):
    """An event, or with no `event`, the steady trend of `reason`."""

    reason: Reason
    event: Event | None = None


class Scope(Enum):
    """The part of a step's change that a link claims."""

    CAR = auto()  # every change of `driver`
    PENALTY = auto()  # the penalty seconds of `driver`
    START = auto()  # the first lap of `driver`
    PAIR = auto()  # the change between `driver` and `rival`
    PASS = auto()  # the same, if it favours `driver`
    FIELD = auto()  # every change that no other link claims


class Link(NamedTuple):
    """The assignment of a `scope` of the forecast's change to `cause`."""

    cause: Cause
    scope: Scope
    driver: str | None = None
    rival: str | None = None


class Interval(NamedTuple):
    """The timestamps between which `link` applies."""

    start_time: float
    end_time: float
    link: Link


class LinkIndex:
    """The links of the events of `facts`.

    An event is often recorded after the forecast has begun to move, so a link starts at the
    event's `start_time`. Most last a further lap, in which the lagged features react.
    """

    def __init__(self, facts: RaceFacts) -> None:
        self._facts, self._log, self._lap_seconds = facts, facts.log, facts.lap_seconds
        self._intervals = [
            *self._iter_position_losses(),
            *self._iter_driver_events(),
            *self._iter_retirements(),
            *self._iter_pit_entries(),
            *self._iter_neutralisations(),
            *self._iter_tyre_splits(),
        ]

    def list_links(self, step: Step) -> tuple[Link, ...]:
        """List the links whose interval overlaps `step`."""
        start_time, end_time = step.before.time, step.after.time
        links = [
            each.link
            for each in self._intervals
            if each.start_time <= end_time and each.end_time > start_time
        ]
        linked_drivers = {link.driver for link in links if link.scope == Scope.CAR}
        delay_links = [
            Link(Cause(Reason.TROUBLE, delay), Scope.CAR, delay.driver)
            for delay in iter_delays(step, self._facts)
            if delay.driver not in linked_drivers
        ]
        return (*links, *delay_links)

    def _iter_position_losses(self) -> Iterator[Interval]:
        """Yield the position losses that a difference of tyre type does not account for."""
        for loss in iter_position_losses(self._facts):
            own, *others = (
                self._facts.get_compound(each, loss.time) for each in (loss.driver, *loss.passers)
            )
            if all(is_same_type(own, other) for other in others):
                link = Link(Cause(Reason.TROUBLE, loss), Scope.CAR, loss.driver)
                yield Interval(loss.start_time, loss.time + self._lap_seconds / 2, link)

    def _iter_retirements(self) -> Iterator[Interval]:
        log = self._log
        for event in log:
            if isinstance(event, records.NonStart | records.Disqualification):
                link = Link(Cause(Reason.RETIREMENTS, event), Scope.CAR, event.driver)
                yield Interval(event.start_time, event.time, link)
            elif isinstance(event, records.Retirement):
                later = log.select(after=event.time, driver=event.driver)
                cause, end_time = Cause(Reason.RETIREMENTS, event), event.time
                if resumptions := later.list_records(records.Resumption):
                    end_time = resumptions[0].time
                    losses = later.select(until=end_time).list_records(records.TimeLoss)
                    cause = Cause(Reason.TROUBLE, losses[0] if losses else resumptions[0])
                start_time = self._find_trouble_start(event)
                yield Interval(start_time, end_time, Link(cause, Scope.CAR, event.driver))

    def _find_trouble_start(self, retirement: records.Retirement) -> float:
        """Find the start of the slow laps and pit entries that ended in `retirement`."""
        recent = self._log.select(
            after=retirement.start_time - TERMINAL_TROUBLE_LAPS * self._lap_seconds,
            until=retirement.time,
        )
        start_times = [
            event.start_time
            for event in recent
            if event.driver == retirement.driver
            and isinstance(event, records.TimeLoss | records.PitEntry)
        ]
        return min([retirement.start_time, *start_times])

    def _is_weather_loss(self, loss: records.TimeLoss) -> bool:
        """Return whether `loss` is small, on a lap around which a car changed tyre type."""
        return loss.lost_seconds < MAX_WEATHER_LOSS_SECONDS and any(
            stop.is_type_switch and abs(stop.lap - loss.lap) <= 1
            for stop in self._log.list_records(records.PitStop)
        )

    def _iter_driver_events(self) -> Iterator[Interval]:
        for event in self._log:
            start_time, end_time = event.start_time, event.time + self._lap_seconds
            match event:
                case records.Start():
                    reason, scope, start_time, end_time = Reason.START, Scope.START, 0, event.time
                case records.Penalty():
                    reason, scope, start_time = Reason.PENALTIES, Scope.PENALTY, event.time
                case records.PenaltyServed():
                    reason, scope, end_time = Reason.PENALTIES, Scope.CAR, event.time
                case records.TimeLoss() if event.is_spin or not self._is_weather_loss(event):
                    reason, scope = Reason.TROUBLE, Scope.CAR
                case records.PitStop():
                    reason, scope = classify_stop(event), Scope.CAR
                case records.Undercut():
                    reason, scope = Reason.PIT_STOPS, Scope.PAIR
                case records.Overtake():
                    reason, scope = Reason.PASSES, Scope.PASS
                case _:
                    continue
            link = Link(Cause(reason, event), scope, event.driver, event.rival)
            yield Interval(start_time, end_time, link)

    def _iter_pit_entries(self) -> Iterator[Interval]:
        """Yield the pit entries whose outcome is not recorded, apart from those of the field."""
        outcome_types = records.PitStop, records.TyreChange, records.PenaltyServed
        resolved = {
            (each.driver, each.start_time) for each in self._log if isinstance(each, outcome_types)
        }
        entries = [
            entry
            for entry in self._log.list_records(records.PitEntry)
            if (entry.driver, entry.time) not in resolved
        ]
        entry_counts = Counter(entry.lap for entry in entries)
        red_flag_times = [each.time for each in self._log.list_records(records.RedFlag)]
        for entry in entries:
            is_neutralised = entry.flag in NEUTRALISING_FLAGS
            is_in_convoy = is_neutralised and entry_counts[entry.lap] >= MIN_CONVOY_CAR_COUNT
            is_suspended = entry.flag == Flag.RED or any(
                0 <= time - entry.time < self._lap_seconds for time in red_flag_times
            )
            if not (is_in_convoy or is_suspended):
                reason = Reason.SAFETY_CAR if is_neutralised else Reason.PIT_STOPS
                link = Link(Cause(reason, entry), Scope.CAR, entry.driver)
                yield Interval(entry.time, entry.time + self._lap_seconds, link)

    def _iter_neutralisations(self) -> Iterator[Interval]:
        flag_types = records.Neutralisation, records.Restart
        changes = [event for event in self._log if isinstance(event, flag_types)]
        for index, event in enumerate(changes):
            end_time = changes[index + 1].time if index + 1 < len(changes) else math.inf
            if isinstance(event, records.Restart):
                if event.flag != Flag.RED:
                    continue
                end_time = min(end_time, event.time + RESTART_LAPS * self._lap_seconds)
            yield Interval(event.time, end_time, Link(Cause(Reason.SAFETY_CAR, event), Scope.FIELD))

    def _iter_tyre_splits(self) -> Iterator[Interval]:
        """Yield an interval for each pair of cars from one's switch of tyre type to the other's."""
        on_wets = {
            start.driver: start.compound in records.WET_COMPOUNDS
            for start in self._log.list_records(records.Start)
            if start.compound
        }
        changes = [
            event
            for event in self._log
            if isinstance(event, records.PitStop | records.TyreChange) and event.compound_after
        ]
        open_splits: dict[frozenset[str], Interval] = {}
        for change in sorted(changes, key=lambda event: event.start_time):
            driver, is_wet = change.driver, change.compound_after in records.WET_COMPOUNDS
            if on_wets.setdefault(driver, is_wet) == is_wet:
                continue
            on_wets[driver] = is_wet
            for rival in on_wets.keys() - {driver}:
                pair = frozenset((driver, rival))
                if split := open_splits.pop(pair, None):
                    is_reversal = split.link.driver == driver
                    end_time = change.start_time if is_reversal else change.time + self._lap_seconds
                    yield split._replace(end_time=min(split.end_time, end_time))
                elif on_wets[rival] != is_wet and isinstance(change, records.PitStop):
                    link = Link(Cause(Reason.WEATHER, change), Scope.PAIR, driver, rival)
                    end_time = change.time + MAX_TYRE_SPLIT_LAPS * self._lap_seconds
                    open_splits[pair] = Interval(change.start_time, end_time, link)
        yield from open_splits.values()


def classify_stop(stop: records.PitStop) -> Reason:
    """Return the reason under which `stop` is grouped."""
    if stop.is_type_switch:
        return Reason.WEATHER
    return Reason.SAFETY_CAR if stop.flag in NEUTRALISING_FLAGS else Reason.PIT_STOPS
