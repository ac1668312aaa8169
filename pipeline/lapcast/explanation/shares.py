"""One event's or trend's share of the change in a driver's forecast."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lapcast.common.schema import Array
from lapcast.events.records import Event
from lapcast.explanation.facts import RaceFacts
from lapcast.explanation.laps import Step
from lapcast.explanation.reasons import Reason

MAX_NEARBY_POSITIONS = 5  # between two cars that race each other; assumed


@dataclass(frozen=True, eq=False)
class Share:
    """A cause's value for one driver over a range of laps: the input of a clause.

    Attributes:
        reason: The kind under which it is grouped.
        event: The record, or None for a steady trend or a change of estimate.
        driver: The driver whose forecast changed, who need not be the event's subject.
        values_by_rival: The value against each car in entry order, in the target's unit.
        span: The forecasts before the first step with a value, and after the last.
        facts: What was known at the end of the range.
    """

    reason: Reason
    event: Event | None
    driver: str
    values_by_rival: Array = field(repr=False)
    span: Step = field(repr=False)
    facts: RaceFacts = field(repr=False)

    @cached_property
    def value(self) -> float:
        """The change in the target."""
        return float(self.values_by_rival.sum())

    @cached_property
    def rival(self) -> str | None:
        """The rival with the largest share in the direction of `value`."""
        drivers = self.span.after.drivers
        shares = self.values_by_rival * np.sign(self.value)
        shares[drivers.index(self.driver)] = 0
        return drivers[shares.argmax()] if shares.max() > 0 else None

    def is_nearby(self, rival: str | None) -> bool:
        """Return whether `rival` was within `MAX_NEARBY_POSITIONS` of `driver` before the event."""
        lap = self.span.before
        own, other = (
            lap["position"][lap.drivers.index(each)] if each else np.nan
            for each in (self.driver, rival)
        )
        return bool(abs(own - other) <= MAX_NEARBY_POSITIONS)
