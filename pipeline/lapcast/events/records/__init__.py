"""The event records. Each holds, as fields, every fact that its `description` states.

Drivers are three-letter codes, compounds are lower-case names, and an unknown value is None.
"""

from lapcast.events.records.base import DriverEvent, Event
from lapcast.events.records.conditions import (
    Neutralisation,
    RainChange,
    RedFlag,
    Restart,
    SafetyCar,
    TyreSwitch,
    VirtualSafetyCar,
)
from lapcast.events.records.pits import (
    WET_COMPOUNDS,
    PenaltyServed,
    PitEntry,
    PitStop,
    StayOut,
    TyreChange,
    Undercut,
)
from lapcast.events.records.racing import NonStart, Overtake, Start, TimeLoss
from lapcast.events.records.results import (
    Abandonment,
    Disqualification,
    Finish,
    Reclassification,
    Resumption,
    Retirement,
)
from lapcast.events.records.stewards import Incident, Inquiry, Investigation, Penalty
from lapcast.events.records.wording import FLAG_NAMES, join_names

__all__ = [
    "FLAG_NAMES",
    "WET_COMPOUNDS",
    "Abandonment",
    "Disqualification",
    "DriverEvent",
    "Event",
    "Finish",
    "Incident",
    "Inquiry",
    "Investigation",
    "Neutralisation",
    "NonStart",
    "Overtake",
    "Penalty",
    "PenaltyServed",
    "PitEntry",
    "PitStop",
    "RainChange",
    "Reclassification",
    "RedFlag",
    "Restart",
    "Resumption",
    "Retirement",
    "SafetyCar",
    "Start",
    "StayOut",
    "TimeLoss",
    "TyreChange",
    "TyreSwitch",
    "Undercut",
    "VirtualSafetyCar",
    "join_names",
]
