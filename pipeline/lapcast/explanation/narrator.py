"""Explanation of the change in a driver's forecast between two laps: contributions and a sentence.

Points stand for the target, which may be a probability.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from lapcast.common.schema import Array
from lapcast.events import records
from lapcast.events.log import build_event_log
from lapcast.explanation.allocation import Allocation, Target, allocate_step
from lapcast.explanation.clauses import render_clause, render_event
from lapcast.explanation.facts import RaceFacts
from lapcast.explanation.laps import LapForecast, Step, build_steps
from lapcast.explanation.links import Cause, LinkIndex
from lapcast.explanation.reasons import Reason
from lapcast.explanation.setbacks import Delay, PositionLoss
from lapcast.explanation.shares import Share
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.targets import DEFAULT_TARGET, compute_position_values
from lapcast.race.lap_chart import get_lap_chart
from lapcast.race.race import Race

MIN_MOVE_POINTS = 0.25  # a smaller change is reported as steady, with no cause
MIN_CLAUSE_SHARE = 0.3  # of the first clause's value, for a further event
MIN_TREND_SHARE = 0.6  # of the first clause's value, for a further trend
WHY_COLUMNS = [f"why_{reason.name.lower()}" for reason in Reason]
SETBACK_TYPES = (
    Delay,
    PositionLoss,
    records.Disqualification,
    records.NonStart,
    records.Penalty,
    records.Retirement,
    records.TimeLoss,
)


class Contribution(Share):
    """One bar: an event or trend, with its `value` for a driver and its `clause`."""

    @cached_property
    def clause(self) -> str:
        """The text, such as `VER passes HAM for P1 on lap 58`."""
        return render_clause(self)

    @property
    def is_plausible(self) -> bool:
        """Whether `value` has the sign that the event implies. If not, no sentence cites it."""
        event = self.event
        if isinstance(event, SETBACK_TYPES):
            favours_subject = False
        elif isinstance(event, records.Undercut):
            favours_subject = event.succeeded
        elif isinstance(event, records.Overtake):
            favours_subject = True
        else:
            return True
        return (self.value > 0) == (favours_subject == (event.driver == self.driver))


@dataclass(frozen=True)
class ForecastChange:
    """The change in one car's `target` over consecutive steps.

    Attributes:
        car: The car's entry index.
        target: The forecast column.
        steps: The steps, in order.
        allocations: One for each step.
        facts: What was known after the last step.
    """

    car: int
    target: str
    steps: list[Step]
    allocations: list[Allocation]
    facts: RaceFacts

    @property
    def driver(self) -> str:
        """The car's driver."""
        return self.last_lap.drivers[self.car]

    @property
    def first_lap(self) -> LapForecast:
        """The forecast before the first step."""
        return self.steps[0].before

    @property
    def last_lap(self) -> LapForecast:
        """The forecast after the last step."""
        return self.steps[-1].after

    @property
    def total_points(self) -> float:
        """The change in `target` from `first_lap` to `last_lap`."""
        return float((self.last_lap[self.target] - self.first_lap[self.target])[self.car])

    @cached_property
    def contributions(self) -> list[Contribution]:
        """Each event's and trend's contribution, largest first. They sum to `total_points`."""
        parts: defaultdict[Cause, list[tuple[Step, Array]]] = defaultdict(list)
        for step, (causes, values) in zip(self.steps, self.allocations, strict=True):
            for index in np.flatnonzero(values[:, self.car].any(1)):
                parts[self._merge_stay_out(causes[index])].append((step, values[index, self.car]))
        contributions = [
            Contribution(
                *cause,
                self.driver,
                sum((values for _, values in rest), first[1]),
                Step(first[0].before, (rest[-1] if rest else first)[0].after),
                self.facts,
            )
            for cause, (first, *rest) in parts.items()
        ]
        return sorted(contributions, key=lambda each: -abs(each.value))

    @cached_property
    def points_by_reason(self) -> dict[Reason, float]:
        """The sum of each reason's contributions."""
        points = dict.fromkeys(Reason, 0.0)
        for contribution in self.contributions:
            points[contribution.reason] += contribution.value
        return points

    @property
    def is_steady(self) -> bool:
        """Whether the change in expected points is too small to be given a cause."""
        change = self.last_lap[DEFAULT_TARGET] - self.first_lap[DEFAULT_TARGET]
        return bool(abs(change[self.car]) < MIN_MOVE_POINTS)

    @cached_property
    def cited_contributions(self) -> list[Contribution]:
        """The contributions in the sentence: the largest in the change's direction."""
        candidates = [
            each
            for each in self.contributions
            if each.value * self.total_points > 0 and each.is_plausible
        ]
        if not candidates:
            return []
        cited: dict[object, Contribution] = {}
        for each in candidates:
            share = each.value / candidates[0].value
            if share < MIN_CLAUSE_SHARE or len(cited) == (2 if len(self.steps) == 1 else 3):
                break
            is_significant_trend = share >= MIN_TREND_SHARE and each.reason != Reason.LAPS_RUN
            if not cited or each.event or is_significant_trend:
                cited.setdefault(_get_subject_key(each), each)
        return list(cited.values())

    @property
    def causes(self) -> str:
        """The clauses of `cited_contributions`, joined by semicolons."""
        clauses = [each.clause for each in self.cited_contributions]
        return "; ".join(clauses) or f"only our estimate for {self.driver} changed"

    @property
    def sentence(self) -> str:
        """The summary, such as `Down 5.8: VER gets a 5 s penalty on lap 12`."""
        row = self.last_lap.get_row(self.car)
        if not self.is_steady:
            change = row[DEFAULT_TARGET] - self.first_lap[DEFAULT_TARGET][self.car]
            return f"{'Up' if change > 0 else 'Down'} {abs(change):.1f}: {self.causes}."
        if not row[FeatureRows.running] and not row[DEFAULT_TARGET]:
            return f"No points: {self._describe_exit()}."
        # Between two line crossings, the position of a car in or near the pits is provisional.
        position = self.facts.get_position(self.driver, int(row["laps_done"]))
        is_settled = position == row["position"] and row["state"] != "in pit"
        return f"Steady at {row[DEFAULT_TARGET]:.1f} points{f', in P{position}' * is_settled}."

    def _describe_exit(self) -> str:
        exit_types = records.Retirement, records.NonStart, records.Disqualification
        events = self.facts.list_records(records.DriverEvent, self.driver)
        exits = [event for event in events if isinstance(event, exit_types)]
        return render_event(exits[-1], self.facts) if exits else f"{self.driver} is out"

    def _merge_stay_out(self, cause: Cause) -> Cause:
        """Return the driver's one stay-out for each rival's stop that it answers, else `cause`."""
        is_answerable = cause.reason in (Reason.SAFETY_CAR, Reason.WEATHER)
        if is_answerable and isinstance(cause.event, records.PitStop):
            return cause._replace(
                event=self.facts.find_stay_out(self.driver, cause.event) or cause.event
            )
        return cause


def _get_subject_key(contribution: Contribution) -> object:
    """Return a key that is equal for two contributions whose clauses would repeat each other."""
    event = contribution.event
    if isinstance(event, records.PitStop | records.Undercut):
        return event.driver, event.lap
    return contribution.clause


class Narrator:
    """Explains forecast changes between any laps. Create one per replay or per live update."""

    def __init__(self, race: Race, table: pd.DataFrame) -> None:
        self.drivers = list(race.entries["driver"])
        self.steps = build_steps(race, table)
        self._race, self._chart = race, get_lap_chart(race)
        self._knowledge: dict[float, tuple[RaceFacts, LinkIndex]] = {}
        self._targets: dict[str, Target] = {}
        self._allocate_cached_steps = lru_cache(4)(self._allocate_steps)

    def explain_change(
        self,
        driver: str,
        since: int,
        lap: int,
        target: str = DEFAULT_TARGET,
        known_lap: int | None = None,
    ) -> ForecastChange:
        """Attribute the change in `driver`'s `target` from lap `since` to the later `lap`.

        It uses the events known on `known_lap`, by default `lap`. `target` is any of `TARGETS`,
        whatever the table's.
        """
        steps = [step for step in self.steps if since < step.after.number <= lap]
        facts, links = self._get_knowledge(self._find_time(known_lap or lap))
        allocations = self._allocate_cached_steps(tuple(steps), links, target)
        return ForecastChange(self.drivers.index(driver), target, steps, allocations, facts)

    def get_facts(self, lap: int) -> RaceFacts:
        """Return the events and timing known on `lap`."""
        return self._get_knowledge(self._find_time(lap))[0]

    def prefetch_attributions(self) -> None:
        """Compute and cache every step's attribution, so that later requests do not block."""
        for step in self.steps:
            self.explain_change(self.drivers[0], step.before.number, step.after.number)
        if self.steps:
            self.explain_change(self.drivers[0], 0, self.steps[-1].after.number)

    def build_table(self, since: int, lap: int) -> pd.DataFrame:
        """Build a table by driver, with a `why_*` column for each reason and the `sentence`."""
        changes = [self.explain_change(driver, since, lap) for driver in self.drivers]
        points = pd.DataFrame(
            [list(change.points_by_reason.values()) for change in changes], columns=WHY_COLUMNS
        )
        return points.assign(sentence=[change.sentence for change in changes]).set_axis(
            self.drivers
        )

    def _find_time(self, lap: int) -> float:
        return max(step.after.time for step in self.steps if step.after.number <= lap)

    def _allocate_steps(
        self, steps: tuple[Step, ...], links: LinkIndex, column: str
    ) -> list[Allocation]:
        target = self._get_target(column)
        return [allocate_step(step, links.list_links(step), target) for step in steps]

    def _get_knowledge(self, time: float) -> tuple[RaceFacts, LinkIndex]:
        if time not in self._knowledge:
            facts = RaceFacts(self._chart, build_event_log(self._race), time)
            self._knowledge[time] = facts, LinkIndex(facts)
        return self._knowledge[time]

    def _get_target(self, column: str) -> Target:
        if column not in self._targets:
            values = compute_position_values(column, self._race.key, len(self.drivers))
            self._targets[column] = Target(column, tuple(values.tolist()))
        return self._targets[column]
