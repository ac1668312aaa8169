"""The stewards' penalties and black flags, matched to the race's cars."""

from typing import NamedTuple

from lapcast.race.control.messages import MessageType, classify_message, parse_sanction
from lapcast.race.race import Race


class Penalty(NamedTuple):
    """A penalty or black flag issued to one car.

    Attributes:
        time: The timestamp of the message.
        car: The car index.
        seconds: The time that the penalty costs.
        requires_pit_visit: Whether it is served by a separate pit-lane visit, not during a stop.
    """

    time: float
    car: int
    seconds: float
    requires_pit_visit: bool


def list_penalties(race: Race) -> list[Penalty]:
    """List the penalties issued to the race's cars, in time order."""
    return _list_sanctions(race, MessageType.PENALTY)


def list_black_flags(race: Race) -> list[Penalty]:
    """List the disqualifications of the race's cars, in time order."""
    return _list_sanctions(race, MessageType.BLACK_FLAG)


def _list_sanctions(race: Race, message_type: MessageType) -> list[Penalty]:
    """Parse the messages of `message_type` that name one of the race's cars."""
    numbers, codes = list(race.entries["number"]), list(race.entries["driver"])
    sanctions = []
    for time, text in zip(race.messages["time"], race.messages["text"], strict=True):
        if classify_message(text) is message_type:
            number, code, seconds, requires_pit_visit = parse_sanction(text)
            if code in codes or number in numbers:
                car = codes.index(code) if code in codes else numbers.index(number)
                sanctions.append(Penalty(time, car, seconds, requires_pit_visit))
    return sanctions
