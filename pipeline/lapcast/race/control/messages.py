"""Parsing of race-control messages. Their wording varies, and only this module depends on it."""

import re
from collections.abc import Iterable
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from lapcast.common.schema import Array

CHEQUERED_TEXT = "CHEQUERED FLAG"
ABANDONED_TEXT = "RACE WILL NOT RESUME"


class MessageType(Enum):
    """Message types. Each value is a regular expression, and the first that matches applies."""

    SERVED = r"PENALTY SERVED"
    INQUIRY = r"\bNOTED\b|INVESTIGAT|NO FURTHER|\bREVIEWED\b"
    PENALTY = r"(?:SECONDS?|TIME|THROUGH|GO) PENALTY (?:FOR|TO) CAR \d"
    BLACK_FLAG = r"BLACK FLAG (?:FOR|TO) CAR \d|CAR \d+(?: \(\w+\))? (?:IS )?DISQUALIFIED"
    ABANDONED = r"(?:RACE|SPRINT|SESSION) (?:WILL NOT (?:BE )?RE-?(?:SUME|START)|(?:IS )?ABANDONED)"
    CHEQUERED = r"^CHE(?:QU|CK)ERED FLAG"
    RED_FLAG = r"^RED FLAG(?! INFRINGEMENT)|^(?:RACE|SPRINT|SESSION) (?:IS )?SUSPENDED"
    VSC_ENDING = r"^(?:VIRTUAL SAFETY CAR|VSC) ENDING"
    VSC = r"^(?:VIRTUAL SAFETY CAR|VSC) DEPLOYED"
    SAFETY_CAR = r"^SAFETY CAR DEPLOYED"
    SAFETY_CAR_ENDING = r"^SAFETY CAR (?:IN THIS LAP|LIGHTS OFF)"
    SAFETY_CAR_LEADS = r"^SAFETY CAR LIGHTS ON|^(?:RACE|SPRINT) WILL START BEHIND .*SAFETY CAR"
    START_TYPE = r"^(?:SAFETY CAR WILL ENTER PITS: )?(?:STANDING|ROLLING) START"
    START_DELAYED = r"^DELAYED START|^START (?:IS )?DELAYED"
    START_SUSPENDED = r"^START(?:ING)? PROCEDURE (?:IS )?SUSPENDED"
    EXTRA_FORMATION_LAP = r"\bEXTRA FORMATION LAP"
    THROUGH_PIT_LANE = r"^(?:SAFETY CAR|ALL CARS)\b.*\b(?:THROUGH|USE) (?:THE )?PIT ?LANE"
    ALONG_STRAIGHT = r"^(?:SAFETY CAR|ALL CARS)\b.*\bSTART ?/ ?FINISH STRAIGHT"
    YELLOW = r"^(?:DOUBLE )?YELLOW IN TRACK SECTOR"
    TRACK_CLEAR = r"^TRACK CLEAR"
    PIT_EXIT_CLOSED = r"^PIT EXIT CLOSED"
    PIT_ENTRY_CLOSED = r"^PIT (?:LANE )?ENTRY CLOSED"
    PIT_ENTRY_OPEN = r"^PIT (?:LANE )?ENTRY OPEN"
    ROUTINE = r"BLUE FLAG|CLEAR IN TRACK SECTOR|DELETED"
    OTHER = ""


MAJOR_MESSAGE_TYPES = {
    MessageType.PENALTY,
    MessageType.SERVED,
    MessageType.BLACK_FLAG,
    MessageType.ABANDONED,
    MessageType.RED_FLAG,
    MessageType.VSC,
    MessageType.VSC_ENDING,
    MessageType.SAFETY_CAR,
    MessageType.SAFETY_CAR_ENDING,
    MessageType.SAFETY_CAR_LEADS,
    MessageType.THROUGH_PIT_LANE,
    MessageType.ALONG_STRAIGHT,
    MessageType.PIT_ENTRY_CLOSED,
    MessageType.PIT_ENTRY_OPEN,
}
# Time lost in the pit lane, excluding any time stationary.
DRIVE_THROUGH_SECONDS = 19
STOP_GO_SECONDS = 21
DEFAULT_STOP_GO_STATIONARY_SECONDS = 10  # if the message states no duration


class Sanction(NamedTuple):
    """A penalty or black flag parsed from a message.

    Attributes:
        number: The car number.
        code: The driver's three-letter code, if the message has one.
        seconds: The time that the penalty costs.
        requires_pit_visit: Whether it is served by a separate pit-lane visit, not during a stop.
    """

    number: str
    code: str | None
    seconds: int
    requires_pit_visit: bool


class InquiryStatus(Enum):
    """The stages of a case. Each value is a regular expression; the first that matches applies."""

    DISMISSED = r"NO FURTHER (?:ACTION|INVESTIGATION)|NO INVESTIGATION(?: NECESSARY)?"
    DEFERRED = r"INVESTIGATED AFTER THE \w+"
    OPENED = r"UNDER INVESTIGATION"
    NOTED = r"\bNOTED\b"
    DECIDED = r"PENALTY (?:FOR|TO) CAR|REPRIMAND|WARNING FOR|BLACK (?:AND WHITE )?FLAG|DISQUALIFIED"


class IncidentReport(NamedTuple):
    """A message about an incident or a ruling.

    Attributes:
        status: The stage of the case.
        cars: The number of each car named, and its driver's code or "".
        location: Such as "turn 4" or "pit lane".
        reason: The alleged offence or what the car did, in lower case.
    """

    status: InquiryStatus
    cars: tuple[tuple[str, str], ...]
    location: str | None
    reason: str | None


@lru_cache(maxsize=8192)
def classify_message(text: str) -> MessageType:
    """Return the first `MessageType` whose pattern matches `text`."""
    normalized = _normalize_text(text)
    return next(
        message_type for message_type in MessageType if re.search(message_type.value, normalized)
    )


def match_message_types(texts: Iterable[str], *message_types: MessageType) -> Array:
    """Return a Boolean mask of the `texts` whose type is one of `message_types`."""
    return np.array(
        [isinstance(text, str) and classify_message(text) in message_types for text in texts], bool
    )


def find_message_times(messages: pd.DataFrame, *message_types: MessageType) -> Array:
    """Return the times of the `messages` whose type is one of `message_types`."""
    return np.asarray(
        messages["time"].to_numpy()[
            match_message_types(messages["text"].to_numpy(), *message_types)
        ]
    )


def parse_sanction(text: str) -> Sanction:
    """Parse the car and cost of a penalty or black flag, ignoring the reason that follows.

    Raises:
        ValueError: If `text` contains no car number.
    """
    normalized = _normalize_text(text)
    car_match = re.search(r"(?:PENALTY|FLAG) (?:FOR|TO) CAR (\d+)(?: \((\w{3})\))?", normalized)
    car_match = car_match or re.search(r"CAR (\d+)(?: \((\w{3})\))?", normalized)
    if not car_match:
        raise ValueError(f"text={text!r} contains no car number")
    penalty_text = normalized[: car_match.start()]
    seconds_match = re.search(r"(\d{1,3})[ -]SECOND", penalty_text)
    seconds = int(seconds_match[1]) if seconds_match else 0
    if re.search(r"DRIVE.THROUGH", penalty_text):
        return Sanction(car_match[1], car_match[2], DRIVE_THROUGH_SECONDS, requires_pit_visit=True)
    if re.search(r"STOP\W+(?:AND\W+)?GO", penalty_text):
        stationary_seconds = seconds or DEFAULT_STOP_GO_STATIONARY_SECONDS
        return Sanction(
            car_match[1],
            car_match[2],
            STOP_GO_SECONDS + stationary_seconds,
            requires_pit_visit=True,
        )
    return Sanction(car_match[1], car_match[2], seconds, requires_pit_visit=False)


def parse_sector_flag(text: str) -> tuple[int, bool] | None:
    """Parse the marshal sector number and whether it is yellow; None for other messages."""
    match = re.search(r"^(?:DOUBLE )?(YELLOW|CLEAR) IN TRACK SECTOR (\d+)", _normalize_text(text))
    return (int(match[2]), match[1] == "YELLOW") if match else None


def parse_collision_drivers(text: str) -> frozenset[str]:
    """Parse the driver codes of a noted collision; empty for other messages."""
    if "CAUSING A COLLISION" not in text or "INVOLVING" not in text or "NOTED" not in text:
        return frozenset()
    return frozenset(re.findall(r"\d \((\w{3})\)", text))


@lru_cache(maxsize=8192)
def parse_incident_report(text: str) -> IncidentReport | None:
    """Parse a message about an incident or a ruling; None for any other, or if it names no car."""
    if classify_message(text) in (MessageType.ROUTINE, MessageType.SERVED):
        return None
    # The trailing time of day is that of the incident.
    normalized = re.sub(r" ?\(\d+:\d+:\d+\)", "", _normalize_text(text))
    status = next((each for each in InquiryStatus if re.search(each.value, normalized)), None)
    mishap = re.search(r"^CAR \d+ ?\(\w+\) (SPUN|STOPPED|OFF TRACK)", normalized)
    car_list = re.search(r"\bCARS? ((?:\d+\b ?(?:\(\w{3}\))?(?:,| |AND\b|&|CAR\b)*)+)", normalized)
    if not car_list or not (status or mishap):
        return None
    location = re.search(
        r"TURN \d+|PIT (?:LANE|ENTRY|EXIT)(?= INCIDENT)|(?<=AT )PIT \w+", normalized
    )
    reasons = [
        part.strip()
        for part in re.split(r" [-\u2013] ?", normalized[car_list.end(1) - 1 :])[1:]
        if not any(re.search(each.value, part) for each in InquiryStatus)
    ]
    return IncidentReport(
        status or InquiryStatus.NOTED,
        tuple(re.findall(r"(\d+) ?(?:\((\w{3})\))?", car_list[1])),
        location[0].lower() if location else None,
        (mishap[1] if mishap and not status else ": ".join(reasons)).lower() or None,
    )


def _normalize_text(text: str) -> str:
    return " ".join(text.upper().split())
