"""Records of what a car does on track."""

from dataclasses import dataclass

from lapcast.events.records.base import DriverEvent
from lapcast.events.records.wording import (
    format_optional,
    format_positions,
)


@dataclass(frozen=True, kw_only=True)
class Start(DriverEvent):
    """A car's first lap, from its grid slot to its position at the line."""

    kind = "start"
    compound: str | None
    from_pit_lane: bool

    @property
    def description(self) -> str:
        slot = f" P{self.position_before}" if self.position_before else ""
        origin = " from the pit lane" if self.from_pit_lane else slot
        tyres = format_optional(" on {} tyres", self.compound)
        return f"{self.driver} starts{origin}{tyres}, and ends lap 1 in P{self.position_after}."


@dataclass(frozen=True, kw_only=True)
class NonStart(DriverEvent):
    """A car that missed the start."""

    kind = "non_start"

    @property
    def description(self) -> str:
        return f"{self.driver} does not start."


@dataclass(frozen=True, kw_only=True)
class Overtake(DriverEvent):
    """A pass for position on track after lap 1, by `driver` of `rival`.

    Attributes:
        is_position_certain: False if `position_after` is an estimate, which `description` omits.
        is_rival_delayed: Whether `rival` was far off the pace, as after a spin or with damage.
    """

    kind = "overtake"
    rival: str
    rival_position_before: int
    rival_position_after: int
    is_position_certain: bool
    is_rival_delayed: bool

    @property
    def description(self) -> str:
        text = f"{self.driver} passes {'the delayed ' * self.is_rival_delayed}{self.rival}"
        if not self.is_position_certain:
            return f"{text}."
        is_direct = self.position_after == self.rival_position_before and not self.is_rival_delayed
        return f"{text}{' for' if is_direct else ', and is'} P{self.position_after}."


@dataclass(frozen=True, kw_only=True)
class TimeLoss(DriverEvent):
    """A lap far off the pace, outside the pit lane. Timing cannot tell a spin from damage.

    The positions are those at the start and the end of the lap. An out-lap has no
    `position_before`, since the stop explains the change.

    Attributes:
        lost_seconds: The loss against the car's own pace and that of the cars around it.
        is_spin: Whether race control had reported a spin.
        is_in_lap: Whether the lap ended in the pit lane.
    """

    kind = "time_loss"
    lost_seconds: float
    is_spin: bool
    is_in_lap: bool

    @property
    def description(self) -> str:
        verb = "spins and loses" if self.is_spin else "loses"
        text = f"{self.driver} {verb} {self.lost_seconds:.0f} s on track"
        return f"{text}{' and enters the pit lane' * self.is_in_lap}{format_positions(self)}."
