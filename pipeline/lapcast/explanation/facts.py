"""Queries on the event log and the lap chart, limited to what was known at a timestamp."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lapcast.events import records
from lapcast.events.log import EventLog, Record
from lapcast.race.control.flags import Flag
from lapcast.race.lap_chart import LapChart

# In laps at racing speed. All assumed.
COLLISION_REPORT_LAPS = 2.5  # after an event, within which race control reports its collision
LATE_REPORT_LAPS = 5.0  # the same, if timing shows that the two cars have since been apart
COLLISION_EFFECT_LAPS = 1.5  # before an event, within which a reported collision precedes it
RECENT_STOP_LAPS = 12  # between a stop and another event, for a clause to relate them
STAY_OUT_LAPS = 2  # on either side of a stop, in which a car that stays out has no pit entry
MAX_CONTACT_GAP_SECONDS = 2.0  # at the line, between two cars that may touch on the next lap
CONTACT_REASONS = (None, "forcing another driver off the track")  # besides a collision


class Gain(NamedTuple):
    """The `seconds` that one car gained on another from `first_lap` to `last_lap`, inclusive."""

    seconds: float
    first_lap: int
    last_lap: int


class RaceFacts:
    """The timing data and the events known at `time`. No method reads a forecast."""

    def __init__(self, chart: LapChart, log: EventLog, time: float) -> None:
        self.time, self.log, self.lap_seconds = time, log.select(until=time), chart.spec.lap_seconds
        self._chart, self._drivers = chart, list(chart.race.entries["driver"])
        self._line_times = np.where(chart.observed & (chart.time <= time), chart.time, np.nan)
        self._events_by_driver: defaultdict[str | None, list[records.Event]] = defaultdict(list)
        for event in self.log:
            self._events_by_driver[event.driver].append(event)

    def extend_log(self, log: EventLog) -> "RaceFacts":
        """Return the facts with all of `log`, which may go on after the last lap."""
        return RaceFacts(self._chart, log, max(self.time, log.events[-1].time)) if log else self

    def list_records(self, record_type: type[Record], driver: str | None) -> list[Record]:
        """List the records of `record_type` whose subject is `driver`."""
        return [each for each in self._events_by_driver[driver] if isinstance(each, record_type)]

    def get_line_time(self, driver: str, lap: int) -> float:
        """Return the timestamp at which `driver` last crossed the line, up to the end of `lap`."""
        times = self._line_times[self._drivers.index(driver), : lap + 1]
        return float(np.fmax.reduce(times, initial=self._chart.race.start))

    def get_position(self, driver: str, lap: int) -> int | None:
        """Return the position of `driver` at the end of `lap`; None until it is completed."""
        car = self._drivers.index(driver)
        if not 0 < lap < self._line_times.shape[1] or np.isnan(self._line_times[car, lap]):
            return None
        return int(self._chart.position[car, lap])

    def is_ahead(self, driver: str, rival: str, lap: int) -> bool:
        """Return whether both cars have completed `lap`, and `driver` did so first."""
        own_position, rival_position = (self.get_position(each, lap) for each in (driver, rival))
        return bool(own_position and rival_position and own_position < rival_position)

    def has_pit_entry(self, driver: str, first_lap: int, last_lap: int) -> bool:
        """Return whether `driver` has an in-lap from `first_lap` to `last_lap`, inclusive."""
        entries = self.list_records(records.PitEntry, driver)
        return any(first_lap <= entry.lap <= last_lap for entry in entries)

    def get_compound(self, driver: str, time: float) -> str | None:
        """Return the compound of the last set that `driver` went to fit before `time`."""
        compound = None
        for event in self._events_by_driver[driver]:
            if isinstance(event, records.Start):
                compound = event.compound
            elif (
                isinstance(event, records.PitStop | records.TyreChange) and event.start_time < time
            ):
                compound = event.compound_after
        return compound

    def find_stay_out(self, driver: str, stop: records.PitStop) -> records.StayOut | None:
        """Find the one record of `driver` staying out on the occasion of a rival's `stop`.

        The log lists only stay-outs against a nearby car, so any other is built here.
        """
        if not self.has_stayed_out(driver, stop):
            return None
        for stay_out in self.list_records(records.StayOut, driver):
            if abs(stay_out.lap - stop.lap) <= STAY_OUT_LAPS:
                return stay_out
        first = next(
            each
            for each in self.log.list_records(records.PitStop)
            if 0 <= stop.lap - each.lap <= STAY_OUT_LAPS
            and (each.is_type_switch if stop.is_type_switch else each.flag == stop.flag)
            and self.has_stayed_out(driver, each)
        )
        line_time = self.get_line_time(driver, first.lap)
        return records.StayOut(
            time=max(first.time, line_time),
            start_time=line_time,
            lap=first.lap,
            driver=driver,
            rival=first.driver,
            flag=first.flag,
            compound=self.get_compound(driver, first.start_time),
            rival_compound=first.compound_after,
        )

    def find_unanswered_stop(
        self, driver: str, rival: str, flag: records.Neutralisation
    ) -> records.PitStop | None:
        """Find a stop of `driver` shortly before `flag`, if `rival` has kept out of the pits."""
        stops = [
            each
            for each in self.list_records(records.PitStop, driver)
            if each.start_time < flag.time
        ]
        if not stops or flag.lap - stops[-1].lap > RECENT_STOP_LAPS:
            return None
        rival_entries = self.list_records(records.PitEntry, rival)
        first_lap = stops[-1].lap - RECENT_STOP_LAPS // 2
        is_answered = any(each.lap >= first_lap and each.time < flag.time for each in rival_entries)
        return None if is_answered else stops[-1]

    def find_collision(self, driver: str, time: float) -> records.Incident | None:
        """Find a collision of `driver` that was reported at about `time`."""
        nearby = self.log.select(
            after=time - COLLISION_EFFECT_LAPS * self.lap_seconds,
            until=time + COLLISION_REPORT_LAPS * self.lap_seconds,
            driver=driver,
        )
        incidents = nearby.list_records(records.Incident)
        return next((each for each in incidents if each.is_collision and each.rival), None)

    def find_incident(self, event: records.DriverEvent) -> records.Incident | None:
        """Find the incident with another car that caused `event`, a loss of time or a retirement.

        A report gives no time for its incident. A late one counts if the two cars were together
        before `event` and not afterwards, or if the car has retired and so can have had no other.
        """
        driver, time = event.driver, event.start_time
        if collision := self.find_collision(driver, time):
            return collision
        is_retirement = isinstance(event, records.Retirement)
        end_time = self.time if is_retirement else time + LATE_REPORT_LAPS * self.lap_seconds
        reports = self.log.select(after=time, until=end_time, driver=driver)
        for incident in reports.list_records(records.Incident):
            is_contact = incident.is_collision or incident.reason in CONTACT_REASONS
            if not (is_contact and incident.rival):
                continue
            others = [each for each in incident.drivers if each != driver]
            times = self._line_times[self._get_cars((driver, *others))]
            is_close = (np.abs(times[1:] - times[0]) <= MAX_CONTACT_GAP_SECONDS).any(0)
            was_close = event.lap == 1 or is_close[event.lap - 1]
            if is_retirement or (was_close and not is_close[event.lap : incident.lap].any()):
                return incident
        return None

    def has_stayed_out(self, driver: str, stop: records.PitStop) -> bool:
        """Return whether `driver` completed the lap of `stop` without matching that stop.

        Under a flag, a stop a lap or two later matches it. In a switch of tyre type it does not.
        """
        margin = 0 if stop.is_type_switch else STAY_OUT_LAPS
        if stop.is_type_switch:
            compound = self.get_compound(driver, stop.start_time)
            if not compound or is_same_type(compound, stop.compound_after):
                return False
        return bool(self.get_position(driver, stop.lap)) and not any(
            entry.lap == stop.lap
            or (abs(entry.lap - stop.lap) <= margin and entry.flag != Flag.RED)
            for entry in self.list_records(records.PitEntry, driver)
        )

    def measure_lead(self, driver: str, rival: str, time: float) -> float:
        """Measure the lead of `driver` over `rival` on the last lap that both ended by `time`.

        Returns:
            Seconds, or NaN if there is no such lap, or if either car has since been in the pits.
        """
        pair = self._get_cars((driver, rival))
        times = self._line_times[pair]
        laps = np.flatnonzero((times[:, 1:] <= time).all(0)) + 1
        if not len(laps):
            return np.nan
        lap = laps[-1]
        entries = self.log.select(after=times[:, lap - 1].min(), until=time)
        if any(each.driver in (driver, rival) for each in entries.list_records(records.PitEntry)):
            return np.nan
        return float(times[1, lap] - times[0, lap])

    def measure_closest_lead(self, driver: str, rival: str, flag: records.Neutralisation) -> float:
        """Measure the smallest lead of `driver` over `rival` from `flag` to the restart's lap.

        Returns:
            Seconds, or infinity until both cars have ended a lap since `flag`.
        """
        restarts = self.log.select(after=flag.time).list_records(records.Restart)
        end_time = restarts[0].time + self.lap_seconds if restarts else self.time
        own, other = self._line_times[self._get_cars((driver, rival))]
        return float((other - own)[(own > flag.time) & (other <= end_time)].min(initial=np.inf))

    def find_largest_gain(self, driver: str, rival: str, since: int, lap: int) -> Gain | None:
        """Find the run of racing laps after `since`, up to `lap`, in which `driver` gained most."""
        chart, pair = self._chart, self._get_cars((driver, rival))
        gains = np.diff(np.diff(self._line_times[pair], axis=0)[0], prepend=np.nan)
        is_excluded = chart.pits.in_or_out_lap[pair] | chart.flags.neutralised[pair]
        is_racing = np.isfinite(gains) & ~is_excluded.any(0)
        is_racing[: max(since, 1) + 1] = is_racing[lap + 1 :] = False
        bounds = np.flatnonzero(np.diff(is_racing, prepend=False, append=False)).reshape(-1, 2)
        runs = [Gain(float(gains[a:b].sum()), a, b - 1) for a, b in bounds.tolist()]
        return max(runs, default=None)

    def _get_cars(self, drivers: Sequence[str]) -> list[int]:
        return [self._drivers.index(driver) for driver in drivers]


def is_same_type(compound: str | None, other: str | None) -> bool:
    """Return whether both compounds are slicks, or both are wet-weather tyres."""
    return (compound in records.WET_COMPOUNDS) == (other in records.WET_COMPOUNDS)
