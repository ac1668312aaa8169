"""Incidents, investigations, penalties and black flags, from race control's messages."""

from collections.abc import Iterator
from dataclasses import dataclass

from lapcast.events.records import Disqualification, Event, Incident, Investigation, Penalty
from lapcast.events.timeline import Timeline
from lapcast.race.control.messages import (
    DRIVE_THROUGH_SECONDS,
    IncidentReport,
    InquiryStatus,
    MessageType,
    classify_message,
    parse_incident_report,
    parse_sanction,
)

REPEAT_WINDOW_SECONDS = 180.0  # a second note of a case within this interval is a correction
UNRESOLVED_STATUSES = (InquiryStatus.NOTED, InquiryStatus.OPENED, InquiryStatus.DEFERRED)


@dataclass
class _Case:
    number: int
    incident: Incident
    status: InquiryStatus


def detect_stewards_events(timeline: Timeline) -> list[Event]:
    """Convert each message that names a car in an incident or a ruling to its events."""
    cases: list[_Case] = []
    events: list[Event] = []
    messages = timeline.race.messages
    for time, text in zip(messages["time"].tolist(), messages["text"].tolist(), strict=True):
        report = parse_incident_report(text)
        if not report or not (incident := _build_incident(timeline, time, report)):
            continue
        case = _find_case(cases, incident, report.status)
        if report.status is InquiryStatus.DECIDED:
            events += _iter_sanctions(timeline, text, incident, case)
            if not case:
                continue
            if case.status is InquiryStatus.NOTED:  # no investigation was announced, so none closes
                case.status = report.status
        elif not case:
            case = _Case(len(cases), incident, InquiryStatus.NOTED)
            cases.append(case)
            events.append(incident)
        if report.status not in (case.status, InquiryStatus.NOTED):
            case.status = report.status
            events.append(_build_investigation(timeline, case, incident))
    return events


def _build_incident(timeline: Timeline, time: float, report: IncidentReport) -> Incident | None:
    """Return `report` as an incident; None if none of its cars is in the race."""
    codes = dict(zip(timeline.race.entries["number"].tolist(), timeline.drivers, strict=True))
    named = (code if code in timeline.drivers else codes.get(n) for n, code in report.cars)
    drivers = tuple(dict.fromkeys(filter(None, named)))
    if not drivers:
        return None
    return Incident(
        time=time,
        start_time=time,
        lap=timeline.get_lap(time, drivers[0]),
        driver=drivers[0],
        rival=drivers[1] if len(drivers) > 1 else None,
        drivers=drivers,
        location=report.location,
        reason=report.reason,
    )


def _find_case(cases: list[_Case], report: Incident, status: InquiryStatus) -> _Case | None:
    """Return the unresolved case that `report` continues, if any."""

    def compute_match(case: _Case) -> tuple[bool, ...]:
        first = case.incident
        return (
            first.reason == report.reason,
            first.location == report.location,
            case.status is InquiryStatus.OPENED,
            set(first.drivers) == set(report.drivers),
        )

    def is_candidate(case: _Case) -> bool:
        first = case.incident
        same_reason, same_location, is_opened, same_drivers = compute_match(case)
        if status is InquiryStatus.NOTED:
            is_recent = report.time - first.time < REPEAT_WINDOW_SECONDS
            return same_drivers and is_recent and same_reason and same_location
        if status is InquiryStatus.DECIDED:
            is_related = same_reason or (is_opened and report.reason != "track limits")
            return report.driver in first.drivers and (is_related or not first.reason)
        drivers, first_drivers = set(report.drivers), set(first.drivers)
        overlaps = drivers <= first_drivers or first_drivers <= drivers
        is_compatible = same_reason or not (first.reason and report.reason)
        return (overlaps and is_compatible) or (same_drivers and same_location)

    candidates = [c for c in reversed(cases) if c.status in UNRESOLVED_STATUSES and is_candidate(c)]
    return max(candidates, key=compute_match, default=None)


def _build_investigation(timeline: Timeline, case: _Case, report: Incident) -> Investigation:
    first = case.incident
    subject = first if case.status is InquiryStatus.DECIDED else report
    # The reason of a report on fewer cars, such as "stopped", does not apply to the others.
    earlier_reason = first.reason if set(subject.drivers) <= set(first.drivers) else None
    return Investigation(
        time=report.time,
        start_time=first.time,
        lap=timeline.get_lap(report.time, subject.driver),
        driver=subject.driver,
        rival=subject.rival,
        drivers=subject.drivers,
        location=report.location or first.location,
        reason=report.reason or earlier_reason,
        case_number=case.number,
        status=case.status,
    )


def _iter_sanctions(
    timeline: Timeline, text: str, report: Incident, case: _Case | None
) -> Iterator[Event]:
    """Yield the penalty or black flag in `text`; nothing for a reprimand or a warning."""
    time, driver, message_type = report.time, report.drivers[0], classify_message(text)
    if message_type is MessageType.BLACK_FLAG:
        yield Disqualification(
            time=time,
            start_time=time,
            lap=report.lap,
            driver=driver,
            position_before=timeline.get_line_position(
                timeline.drivers.index(driver), report.lap - 1
            ),
            is_post_race=False,
        )
    elif message_type is MessageType.PENALTY:
        sanction = parse_sanction(text)
        is_timed = not sanction.requires_pit_visit
        is_drive_through = sanction.seconds == DRIVE_THROUGH_SECONDS
        others = [each for each in case.incident.drivers if each != driver] if case else []
        yield Penalty(
            time=time,
            start_time=time,
            lap=report.lap,
            driver=driver,
            rival=others[0] if len(others) == 1 else None,
            penalty_type="time" if is_timed else "drive-through" if is_drive_through else "stop-go",
            seconds=sanction.seconds if is_timed else None,
            reason=report.reason,
        )
