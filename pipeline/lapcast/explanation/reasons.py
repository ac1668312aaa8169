"""The kinds under which contributions are grouped."""

from enum import IntEnum


class Reason(IntEnum):
    """The kind of an event or trend. Where two apply to one car, the lower value has priority."""

    RETIREMENTS = 0
    PENALTIES = 1
    TROUBLE = 2
    SAFETY_CAR = 3
    WEATHER = 4
    START = 5
    PIT_STOPS = 6
    PASSES = 7
    PACE = 8
    TYRES = 9
    LAPS_RUN = 10
    RULES = 11

    @property
    def title(self) -> str:
        """The label that is displayed."""
        titles = {Reason.SAFETY_CAR: "SC or red flag", Reason.START: "The start"}
        return titles.get(self, self.name.replace("_", " ").capitalize())
