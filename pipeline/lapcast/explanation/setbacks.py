"""Records of trouble that timing shows before the event log has a lap time for it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from lapcast.events.records import DriverEvent, Overtake
from lapcast.explanation.facts import RaceFacts
from lapcast.explanation.laps import Step
from lapcast.features.rows import FeatureRows

# Both assumed.
MIN_OVERDUE_SECONDS = 10.0
MIN_PASS_COUNT = 3


@dataclass(frozen=True, kw_only=True)
class Delay(DriverEvent):
    """A car is overdue at the timing line. `time` is when it was due."""

    kind = "delay"

    @property
    def description(self) -> str:
        """One sentence, rendered from the fields alone."""
        return f"{self.driver} is slow or has stopped on lap {self.lap}."


@dataclass(frozen=True, kw_only=True)
class PositionLoss(DriverEvent):
    """Several cars, `passers`, overtake `driver` on one lap, which may not have ended."""

    kind = "position_loss"
    passers: tuple[str, ...]

    @property
    def description(self) -> str:
        """One sentence, rendered from the fields alone."""
        return f"{self.driver} is passed by at least {len(self.passers)} cars on lap {self.lap}."


def iter_delays(step: Step, facts: RaceFacts) -> Iterator[Delay]:
    """Yield a record for each car that is overdue at either end of `step`, or drops out in it."""
    has_dropped_out = step.compute_change(FeatureRows.running) < 0
    for lap in step:
        is_overdue = (lap[FeatureRows.overdue] > MIN_OVERDUE_SECONDS) & (
            lap[FeatureRows.running] > 0
        )
        if lap is step.after:
            is_overdue |= has_dropped_out & (lap[FeatureRows.finished] == 0)
        for car in is_overdue.nonzero()[0].tolist():
            driver, laps_done = lap.drivers[car], int(lap["laps_done"][car])
            start_time = facts.get_line_time(driver, laps_done)
            due_time = start_time + facts.lap_seconds
            yield Delay(time=due_time, start_time=start_time, lap=laps_done + 1, driver=driver)


def iter_position_losses(facts: RaceFacts) -> Iterator[PositionLoss]:
    """Yield a record for each lap on which `MIN_PASS_COUNT` or more cars passed one car."""
    passes: defaultdict[tuple[str, int], dict[str, Overtake]] = defaultdict(dict)
    for overtake in facts.log.list_records(Overtake):
        if not passes[overtake.driver, overtake.lap].pop(overtake.rival, None):  # not a re-pass
            passes[overtake.rival, overtake.lap][overtake.driver] = overtake
    for (driver, lap), by_passer in passes.items():
        if len(by_passer) >= MIN_PASS_COUNT:
            yield PositionLoss(
                time=max(each.time for each in by_passer.values()),
                start_time=min(each.start_time for each in by_passer.values()),
                lap=lap,
                driver=driver,
                passers=tuple(by_passer),
            )
