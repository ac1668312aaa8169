"""Records of the flags and the weather."""

from dataclasses import dataclass
from typing import ClassVar

from lapcast.events.records.base import Event
from lapcast.events.records.wording import (
    FLAG_NAMES,
    format_optional,
    join_names,
)
from lapcast.race.control.flags import Flag


@dataclass(frozen=True, kw_only=True)
class Neutralisation(Event):
    """A safety car, virtual safety car or red flag. `lap` is the leader's.

    Attributes:
        cause_drivers: The cars known by then to have stopped or collided; `driver` is the first.
            A cause that emerges later is in `Retirement.caused_flag`.
        is_inferred: Whether the source has no flags, so that only the field's pace shows it.
    """

    flag: ClassVar[Flag]
    cause_drivers: tuple[str, ...]
    is_inferred: bool

    @property
    def involved_drivers(self) -> tuple[str, ...]:
        return self.cause_drivers

    @property
    def description(self) -> str:
        name = FLAG_NAMES[self.flag]
        text = f"The field slows, as under a {name}" if self.is_inferred else name.capitalize()
        return f"{text}{format_optional(', likely for {}', join_names(self.cause_drivers))}."


@dataclass(frozen=True, kw_only=True)
class SafetyCar(Neutralisation):
    """The safety car is deployed, or leads the start."""

    kind = "safety_car"
    flag = Flag.SAFETY_CAR


@dataclass(frozen=True, kw_only=True)
class VirtualSafetyCar(Neutralisation):
    """The virtual safety car is deployed."""

    kind = "vsc"
    flag = Flag.VSC


@dataclass(frozen=True, kw_only=True)
class RedFlag(Neutralisation):
    """The race is suspended."""

    kind = "red_flag"
    flag = Flag.RED


@dataclass(frozen=True, kw_only=True)
class Restart(Event):
    """The neutralisation under `flag`, which began at `start_time`, ends.

    After a red flag, `time` is the leader's next line crossing.
    """

    kind = "restart"
    flag: Flag
    is_inferred: bool

    @property
    def description(self) -> str:
        if self.is_inferred:
            return "The field is back at racing speed."
        if self.flag == Flag.RED:
            return "The race resumes after the red flag."
        return f"The {FLAG_NAMES[self.flag]} period ends."


@dataclass(frozen=True, kw_only=True)
class RainChange(Event):
    """The circuit's weather station starts or stops reporting rain."""

    kind = "weather"
    is_raining: bool

    @property
    def description(self) -> str:
        return f"The weather station reports {'rain' if self.is_raining else 'no more rain'}."


@dataclass(frozen=True, kw_only=True)
class TyreSwitch(Event):
    """Most of the field has changed tyre type. `driver` was the first, at `start_time`.

    Attributes:
        to_slicks: False for a switch to wet-weather tyres.
        first_lap: The in-lap of `driver`. `lap` is the leader's.
    """

    kind = "tyre_switch"
    to_slicks: bool
    first_lap: int

    @property
    def description(self) -> str:
        tyres = "slicks" if self.to_slicks else "wet-weather tyres"
        return f"Most of the field is on {tyres}. {self.driver} was first, on lap {self.first_lap}."
