"""Records of pit-lane visits, and of the strategy behind them."""

from dataclasses import dataclass
from typing import Literal

from lapcast.events.records.base import DriverEvent
from lapcast.events.records.wording import (
    format_flag,
    format_optional,
    format_positions,
)
from lapcast.race.control.flags import Flag

WET_COMPOUNDS = ("intermediate", "wet")


@dataclass(frozen=True, kw_only=True)
class PitEntry(DriverEvent):
    """A car enters the pit lane, which is known before what it does there. `lap` is the in-lap."""

    kind = "pit_entry"
    flag: Flag

    @property
    def description(self) -> str:
        origin = format_optional(" from P{}", self.position_before)
        return f"{self.driver} enters the pit lane{origin}{format_flag(self.flag)}."


@dataclass(frozen=True, kw_only=True)
class PitStop(DriverEvent):
    """A stop for tyres, known once the new set is listed. `lap` is the in-lap.

    The positions are those at the last timing point before the pit entry, and at `time`. The second
    is an estimate between two timing points, so `description` omits it.

    Attributes:
        stop_number: 1 for the car's first `PitStop`.
        lane_seconds: Seconds from the pit entry to the pit exit.
        field_lane_seconds: The median `lane_seconds` of the race's earlier stops, less their
            penalties. A stop in the queue at a restart has none, and is not counted.
        penalty_seconds: The time penalties served, which `lane_seconds` includes.
        flag: The flag at the pit entry, or a neutralising one shown before the pit exit.
    """

    kind = "pit_stop"
    stop_number: int
    compound_before: str | None
    compound_after: str | None
    lane_seconds: float | None
    field_lane_seconds: float | None
    penalty_seconds: float
    flag: Flag

    @property
    def is_type_switch(self) -> bool:
        """Whether the car changed from slicks to wet-weather tyres, or the reverse."""
        compounds = self.compound_before, self.compound_after
        return all(compounds) and len({each in WET_COMPOUNDS for each in compounds}) == 2

    @property
    def description(self) -> str:
        text = f"{self.driver} makes pit stop {self.stop_number}{format_flag(self.flag)}"
        text += _format_compounds(self.compound_before, self.compound_after)
        if self.lane_seconds:
            text += f": {self.lane_seconds:.1f} s in the pit lane"
            text += format_optional(" with a {:.0f} s penalty", self.penalty_seconds)
            text += format_optional(" (field {:.1f} s)", self.field_lane_seconds)
        return f"{text}{format_optional(', from P{}', self.position_before)}."


@dataclass(frozen=True, kw_only=True)
class TyreChange(DriverEvent):
    """A change of tyres outside racing. It is not a `PitStop`."""

    kind = "tyre_change"
    occasion: Literal["formation lap", "red flag"]
    compound_before: str | None
    compound_after: str | None

    @property
    def description(self) -> str:
        preposition = "under" if self.occasion == "red flag" else "after"
        compounds = _format_compounds(self.compound_before, self.compound_after)
        return f"{self.driver} changes tyres {preposition} the {self.occasion}{compounds}."


@dataclass(frozen=True, kw_only=True)
class PenaltyServed(DriverEvent):
    """A pit-lane visit that served a drive-through or stop-go penalty. `lap` is the in-lap."""

    kind = "penalty_served"

    @property
    def description(self) -> str:
        return f"{self.driver} serves a penalty in the pit lane{format_positions(self)}."


@dataclass(frozen=True, kw_only=True)
class StayOut(DriverEvent):
    """`driver` does not stop on a lap on which the nearby `rival` does.

    It is listed once for each neutralisation, and once for each switch of tyre type.

    Attributes:
        flag: The flag under which `driver` passed the pit entry.
        compound: The tyres that `driver` keeps.
        rival_compound: The tyres that `rival` fits.
    """

    kind = "stay_out"
    rival: str
    flag: Flag
    compound: str | None
    rival_compound: str | None

    @property
    def description(self) -> str:
        kept = format_optional(" on {} tyres", self.compound)
        fitted = format_optional(" for {} tyres", self.rival_compound)
        flag = format_flag(self.flag)
        return f"{self.driver} stays out{kept}{flag}, while {self.rival} stops{fitted}."


@dataclass(frozen=True, kw_only=True)
class Undercut(DriverEvent):
    """`driver` stopped on `lap` from just behind `rival`, who stopped on `rival_lap`.

    Attributes:
        gap_seconds: How far `driver` was behind at the start of `lap`.
        succeeded: Whether `driver` is ahead after both stops.
    """

    kind = "undercut"
    rival: str
    rival_lap: int
    gap_seconds: float
    succeeded: bool

    @property
    def description(self) -> str:
        return (
            f"{self.driver}'s undercut on {self.rival} {'works' if self.succeeded else 'fails'}: "
            f"{self.driver} stopped on lap {self.lap} from {self.gap_seconds:.1f} s behind, "
            f"and {self.rival} on lap {self.rival_lap}."
        )


def _format_compounds(before: str | None, after: str | None) -> str:
    if before and before == after:
        return f", to another {after} set"
    return f", {before} to {after}" if before and after else format_optional(", to {}", after)
