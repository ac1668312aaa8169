"""Records of how a car's race ends."""

from dataclasses import dataclass

from lapcast.events.records.base import DriverEvent, Event
from lapcast.events.records.stewards import Incident
from lapcast.events.records.wording import FLAG_NAMES, format_optional
from lapcast.race.control.flags import Flag


@dataclass(frozen=True, kw_only=True)
class Retirement(DriverEvent):
    """A car counts as out. `start_time` is its last line crossing.

    Attributes:
        in_pit_lane: Whether the car was last seen entering the pit lane.
        incident: A recent incident that names the car: the likely cause.
        caused_flag: The neutralising flag that followed its stop on track.
    """

    kind = "retirement"
    in_pit_lane: bool
    incident: Incident | None
    caused_flag: Flag | None

    @property
    def description(self) -> str:
        text = f"{self.driver} {'enters the pit lane and ' * self.in_pit_lane}is out"
        text += format_optional(", from P{}", self.position_before)
        if self.incident:
            text += ", after " + ("a collision" if self.incident.is_collision else "an incident")
            text += format_optional(" with {}", self.rival)
        if self.caused_flag:
            text += f": the likely cause of the {FLAG_NAMES[self.caused_flag]}"
        return f"{text}."


@dataclass(frozen=True, kw_only=True)
class Resumption(DriverEvent):
    """A car that counted as out is running again, which withdraws its `Retirement`."""

    kind = "resumption"

    @property
    def description(self) -> str:
        return f"{self.driver} is running again."


@dataclass(frozen=True, kw_only=True)
class Finish(DriverEvent):
    """A car takes the chequered flag: from its grid slot to its position on the road.

    Attributes:
        gap_seconds: Seconds behind the first car; None for that car, and for a lapped one.
        penalty_seconds: Unserved time penalties, which will be added to its time.
    """

    kind = "finish"
    gap_seconds: float | None
    laps_down: int
    penalty_seconds: float

    @property
    def description(self) -> str:
        text = f"{self.driver} takes the flag in P{self.position_after}"
        text += format_optional(", {:.1f} s behind", self.gap_seconds)
        text += format_optional(f", {{}} lap{'s' * (self.laps_down > 1)} down", self.laps_down)
        return f"{text}{format_optional(', with {:.0f} s to be added', self.penalty_seconds)}."


@dataclass(frozen=True, kw_only=True)
class Abandonment(Event):
    """Race control announces that the race will not resume. `driver` is the leader."""

    kind = "abandonment"

    @property
    def description(self) -> str:
        return f"The race will not resume{format_optional(', with {} leading', self.driver)}."


@dataclass(frozen=True, kw_only=True)
class Disqualification(DriverEvent):
    """A black flag or, if `is_post_race`, a disqualification in the official result."""

    kind = "disqualification"
    is_post_race: bool

    @property
    def description(self) -> str:
        verb = "is disqualified after the race" if self.is_post_race else "is shown the black flag"
        return f"{self.driver} {verb}{format_optional(', from P{}', self.position_before)}."


@dataclass(frozen=True, kw_only=True)
class Reclassification(DriverEvent):
    """A finisher's official position differs from its position on the road."""

    kind = "reclassification"

    @property
    def description(self) -> str:
        return (
            f"{self.driver} is classified P{self.position_after}, "
            f"after taking the flag in P{self.position_before}."
        )
