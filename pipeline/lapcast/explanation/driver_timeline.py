"""One driver's events in order, with what each was worth."""

from bisect import bisect_left
from typing import NamedTuple

from lapcast.events import records
from lapcast.events.log import EventLog
from lapcast.explanation.narrator import Contribution, Narrator
from lapcast.explanation.setbacks import Delay, PositionLoss

MIN_INDIRECT_POINTS = 0.5  # for an event that does not name the driver; assumed


class TimelineEntry(NamedTuple):
    """An event in one driver's race. The field names are JSON keys."""

    lap: int  # of the event
    from_lap: int  # the forecasts between which it had its effect
    to_lap: int
    kind: str
    description: str
    points: float | None  # its contribution to expected points; None if it has none of its own


def build_driver_timeline(
    narrator: Narrator, log: EventLog, driver: str, lap: int
) -> list[TimelineEntry]:
    """List the events of `driver`, and the others that moved their forecast, oldest first.

    Args:
        narrator: Explains the race's forecasts.
        log: The events known on `lap`, with any rulings of the official result.
        driver: A driver's code.
        lap: The last lap to use.
    """
    steps = [step for step in narrator.steps if step.after.number <= lap]
    if not steps:
        return []
    change = narrator.explain_change(driver, steps[0].before.number, lap)
    contributions: dict[records.Event, list[Contribution]] = {}
    events = list(
        dict.fromkeys([*log, *filter(None, (each.event for each in change.contributions))])
    )
    losses = _map_passes_to_losses(events, driver)
    for each in change.contributions:
        if each.event:
            contributions.setdefault(losses.get(each.event, each.event), []).append(each)
    end_times, entries = [step.after.time for step in steps], []
    for event in sorted(events, key=_get_sort_key):
        if event in losses:
            continue
        parts = contributions.get(event, [])
        points = sum(each.value for each in parts) if parts else None
        if isinstance(event, records.Disqualification) and event.is_post_race:
            points = -float(change.last_lap["expected_points"][change.car])
        if _is_own_event(event, driver, log):
            text = event.description
        elif points and abs(points) >= MIN_INDIRECT_POINTS and _is_citable(parts):
            text = f"{parts[0].clause[0].upper()}{parts[0].clause[1:]}."
        else:
            continue
        step = steps[min(bisect_left(end_times, event.time), len(steps) - 1)]
        before, after = parts[0].span if parts else step
        entries.append(
            TimelineEntry(event.lap, before.number, after.number, event.kind, text, points)
        )
    return entries


def _map_passes_to_losses(
    events: list[records.Event], driver: str
) -> dict[records.Event, records.Event]:
    """Map each pass of `driver` to their loss of time or positions on that lap, which lists it."""
    losses: dict[int, records.Event] = {
        each.lap: each
        for each in events
        if isinstance(each, records.TimeLoss | PositionLoss) and each.driver == driver
    }
    return {
        each: losses[each.lap]
        for each in events
        if isinstance(each, records.Overtake) and each.rival == driver and each.lap in losses
    }


def _get_sort_key(event: records.Event) -> tuple[bool, int, float]:
    is_result = isinstance(event, records.Finish | records.Reclassification) or (
        isinstance(event, records.Disqualification) and event.is_post_race
    )
    return is_result, event.lap, event.time


def _is_citable(parts: list[Contribution]) -> bool:
    """Return whether an event's contributions have a clause to list. A pit entry is no outcome."""
    return (
        bool(parts) and parts[0].is_plausible and not isinstance(parts[0].event, records.PitEntry)
    )


def _is_own_event(event: records.Event, driver: str, log: EventLog) -> bool:
    """Return whether `event` belongs in the timeline of `driver`, whatever it was worth."""
    if driver not in event.involved_drivers:
        return False
    match event:
        case (
            records.PitEntry()
            | records.Resumption()
            | records.Neutralisation()
            | records.TyreSwitch()
        ):
            return False
        case records.Overtake() | records.Undercut():
            return True
        case records.StayOut() | Delay():  # listed only with a value
            return False
        case records.Incident():
            return event.is_collision or event.driver == driver
        case records.Investigation():
            return event in log.list_open_investigations()
        case records.Retirement():
            later_events = log.select(after=event.time, driver=driver)
            return event.driver == driver and not later_events.list_records(records.Resumption)
    return event.driver == driver
