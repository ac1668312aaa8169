"""The fields that every event has."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True, kw_only=True)
class Event:
    """The fields that every event has.

    Attributes:
        time: The timestamp from which the event is known, in seconds on the laps' clock.
        start_time: When it began, such as a stop's pit entry; never later than `time`.
        lap: The lap that `driver` was running, or with no driver, the leader.
        driver: The event's subject.
        rival: The other car.
        position_before: The position of `driver` before the event.
        position_after: The position of `driver` after it.
    """

    kind: ClassVar[str]
    time: float
    start_time: float
    lap: int
    driver: str | None = None
    rival: str | None = None
    position_before: int | None = None
    position_after: int | None = None

    @property
    def description(self) -> str:
        """One sentence, rendered from the fields alone."""
        raise NotImplementedError

    @property
    def involved_drivers(self) -> tuple[str, ...]:
        """Every driver that the event names."""
        return tuple(driver for driver in (self.driver, self.rival) if driver)


@dataclass(frozen=True, kw_only=True)
class DriverEvent(Event):
    """An event that always has a `driver`."""

    driver: str
