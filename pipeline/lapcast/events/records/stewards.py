"""Records of incidents and of the stewards' decisions."""

from dataclasses import dataclass
from typing import Literal

from lapcast.events.records.base import DriverEvent, Event
from lapcast.events.records.wording import format_optional, join_names
from lapcast.race.control.messages import InquiryStatus


@dataclass(frozen=True, kw_only=True)
class Inquiry(Event):
    """A message of race control about `drivers`, of whom `driver` and `rival` are the first two.

    Attributes:
        location: Such as "turn 4" or "pit lane".
        reason: Race control's words in lower case, such as "causing a collision" or "spun".
    """

    drivers: tuple[str, ...]
    location: str | None
    reason: str | None

    @property
    def involved_drivers(self) -> tuple[str, ...]:
        return self.drivers

    @property
    def is_collision(self) -> bool:
        """Whether `reason` names a collision."""
        return "collision" in (self.reason or "")

    def _format_subject(self) -> str:
        details = ", ".join(filter(None, (self.location, self.reason)))
        return f"{join_names(self.drivers)}{format_optional(' ({})', details)}"


@dataclass(frozen=True, kw_only=True)
class Incident(Inquiry):
    """Race control's first report of an incident. `lap` is that of the report."""

    kind = "incident"

    @property
    def description(self) -> str:
        return f"Race control notes an incident involving {self._format_subject()}."


@dataclass(frozen=True, kw_only=True)
class Investigation(Inquiry):
    """The stewards open, defer or close a case. `start_time` is that of its first report.

    Attributes:
        case_number: The same in every record of one case.
    """

    kind = "investigation"
    case_number: int
    status: InquiryStatus

    @property
    def is_open(self) -> bool:
        """Whether a ruling is still to come."""
        return self.status in (InquiryStatus.OPENED, InquiryStatus.DEFERRED)

    @property
    def description(self) -> str:
        template = {
            InquiryStatus.OPENED: "The stewards investigate {}.",
            InquiryStatus.DEFERRED: "The stewards will investigate {} after the race.",
            InquiryStatus.DISMISSED: "The stewards take no action on {}.",
        }.get(self.status, "The stewards rule on {}.")
        return template.format(self._format_subject())


@dataclass(frozen=True, kw_only=True)
class Penalty(DriverEvent):
    """A penalty. `rival` is the other car of its incident.

    Attributes:
        seconds: The length of a time penalty; None for the other types.
    """

    kind = "penalty"
    penalty_type: Literal["time", "drive-through", "stop-go"]
    seconds: float | None
    reason: str | None

    @property
    def description(self) -> str:
        name = f"{self.seconds:.0f} s" if self.seconds else self.penalty_type
        return f"{self.driver} gets a {name} penalty{format_optional(' ({})', self.reason)}."
