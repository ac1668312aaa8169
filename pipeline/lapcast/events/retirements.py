"""Retirements with their likely causes, non-starts, and cars that resume."""

from collections.abc import Iterator

import numpy as np

from lapcast.events.records import Event, Incident, NonStart, Resumption, Retirement
from lapcast.events.timeline import Timeline
from lapcast.race.control.flags import Flag
from lapcast.race.control.penalties import list_black_flags

# In laps at racing speed from the car's last line crossing. Both assumed.
INCIDENT_WINDOW_LAPS = 2.0  # before it
FLAG_WINDOW_LAPS = 2.2  # after it: the rest of the lap, and race control's reaction


def detect_retirements(timeline: Timeline, incidents: list[Incident]) -> Iterator[Event]:
    """Yield an event whenever a car begins or ceases to count as out."""
    status = timeline.retirements
    changed = np.diff(status.retired, axis=0, prepend=False)
    black_flags = list_black_flags(timeline.race)
    for row, car in np.argwhere(changed).tolist():
        time, driver = float(timeline.row_times[row]), timeline.drivers[car]
        if any(flag.car == car and flag.time <= time for flag in black_flags):
            continue
        if not status.retired[row, car]:
            lap = timeline.get_lap(time, driver)
            yield Resumption(time=time, start_time=time, lap=lap, driver=driver)
        elif status.not_started[row, car]:
            yield NonStart(time=time, start_time=timeline.race.start, lap=1, driver=driver)
        else:
            yield _build_retirement(timeline, row, car, incidents)


def _build_retirement(
    timeline: Timeline, row: int, car: int, incidents: list[Incident]
) -> Retirement:
    chart, driver, time = timeline.chart, timeline.drivers[car], float(timeline.row_times[row])
    laps_done = int(timeline.progress.laps_done[row, car])
    last_time, lap_seconds = float(chart.time[car, laps_done]), chart.spec.lap_seconds
    is_past_line = chart.pits.in_lap[car, laps_done] and not (
        timeline.pit_out[car, laps_done + 1] <= time
    )
    in_pit_lane = bool(is_past_line or timeline.pit_in[car, laps_done + 1] <= time)
    lap = laps_done + (not is_past_line)
    related = [
        incident
        for incident in incidents
        if driver in incident.drivers
        and last_time - INCIDENT_WINDOW_LAPS * lap_seconds < incident.time <= time
        and (incident.is_collision or incident.reason in (None, "spun", "off track"))
    ]
    incident = related[-1] if related else None
    others = [each for each in incident.drivers if each != driver] if incident else []
    deadline = min(time, last_time + FLAG_WINDOW_LAPS * lap_seconds)
    flags = [
        flag
        for flag_time, flag in timeline.flag_changes
        if last_time < flag_time <= deadline and flag != Flag.GREEN and not in_pit_lane
    ]
    return Retirement(
        time=time,
        start_time=last_time,
        lap=lap,
        driver=driver,
        rival=others[0] if len(others) == 1 else None,
        position_before=timeline.get_line_position(car, lap - 1),
        in_pit_lane=in_pit_lane,
        incident=incident,
        caused_flag=max(flags, key=lambda flag: flag.severity, default=None),
    )
