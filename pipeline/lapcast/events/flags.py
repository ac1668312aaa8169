"""Safety cars, virtual safety cars and red flags, with their likely causes and their ends."""

from collections.abc import Iterator

import numpy as np

from lapcast.events.records import (
    Event,
    Incident,
    Neutralisation,
    RedFlag,
    Restart,
    SafetyCar,
    TimeLoss,
    VirtualSafetyCar,
)
from lapcast.events.timeline import Timeline
from lapcast.race.control.flags import Flag

RECORD_TYPES: dict[Flag, type[Neutralisation]] = {
    Flag.SAFETY_CAR: SafetyCar,
    Flag.VSC: VirtualSafetyCar,
    Flag.RED: RedFlag,
}
# Both assumed.
CAUSE_WINDOW_SECONDS = 150.0  # an earlier stop or collision did not cause the flag
MIN_OVERDUE_SECONDS = 10.0  # a car this late at the line has probably stopped


def detect_neutralisations(
    timeline: Timeline, incidents: list[Incident], time_losses: list[TimeLoss]
) -> Iterator[Event]:
    """Yield the start and the end of each neutralisation."""
    active: Neutralisation | None = None
    for time, flag in timeline.flag_changes:
        if active and (flag == Flag.GREEN or active.flag == Flag.RED):
            yield from _iter_restart(timeline, active, time)
        if flag == Flag.GREEN:
            active = None
            continue
        causes: tuple[str, ...] = ()
        if not (active and active.flag == Flag.RED):
            causes = _find_stopped_drivers(timeline, time, incidents)
            causes = tuple(dict.fromkeys((active.cause_drivers if active else ()) + causes))
            causes = causes or _find_damaged_drivers(time, incidents, time_losses)
        active = RECORD_TYPES[flag](
            time=time,
            start_time=time,
            lap=timeline.get_lap(time),
            driver=causes[0] if causes else None,
            cause_drivers=causes,
            is_inferred=timeline.race.flags_inferred,
        )
        yield active


def _iter_restart(timeline: Timeline, active: Neutralisation, time: float) -> Iterator[Restart]:
    """Yield the end of `active`, whose flag was withdrawn at `time`, if the race went on."""
    if active.flag == Flag.RED:  # the track is reported clear long before the cars move
        leader_times = timeline.chart.crossing_times[timeline.chart.leading]
        time = float(leader_times[leader_times >= time].min(initial=np.inf))
    if time < timeline.finish_times.min():
        yield Restart(
            time=time,
            start_time=active.time,
            lap=timeline.get_lap(time),
            flag=active.flag,
            is_inferred=active.is_inferred,
        )


def _find_stopped_drivers(
    timeline: Timeline, time: float, incidents: list[Incident]
) -> tuple[str, ...]:
    """Return the cars that stopped on track shortly before `time`."""
    row, earlier_row = timeline.find_row(time), timeline.find_row(time - CAUSE_WINDOW_SECONDS)
    status, progress = timeline.retirements, timeline.progress
    earlier, current = (
        status.retired[index] | (status.overdue_seconds[index] > MIN_OVERDUE_SECONDS)
        for index in (earlier_row, row)
    )
    in_pit_lane = timeline.chart.pits.in_lap[progress.car, progress.laps_done[row]]
    # A car that starts from the pit lane is late at the line too.
    in_pit_lane |= (progress.laps_done[row] == 0) & (timeline.pit_out[:, 1] <= time)
    cars = np.flatnonzero(current & ~earlier & ~in_pit_lane & ~status.not_started[row])
    reports = [each for each in incidents if each.reason == "stopped" and _is_recent(each, time)]
    return (*(timeline.drivers[car] for car in cars), *(each.drivers[0] for each in reports))


def _find_damaged_drivers(
    time: float, incidents: list[Incident], time_losses: list[TimeLoss]
) -> tuple[str, ...]:
    """Return the cars of a collision that cost time shortly before `time`, and so left debris."""
    delayed_drivers = {loss.driver for loss in time_losses if _is_recent(loss, time)}
    for incident in reversed(incidents):
        is_candidate = incident.is_collision and _is_recent(incident, time)
        if is_candidate and delayed_drivers.intersection(incident.drivers):
            return incident.drivers
    return ()


def _is_recent(event: Event, time: float) -> bool:
    return 0 <= time - event.time < CAUSE_WINDOW_SECONDS
