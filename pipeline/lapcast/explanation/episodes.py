"""Episodes: the events behind one driver's change over a span of laps."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from lapcast.common.schema import Array
from lapcast.events import records
from lapcast.events.records import Event
from lapcast.explanation.clauses import render_event
from lapcast.explanation.facts import STAY_OUT_LAPS
from lapcast.explanation.laps import LapForecast
from lapcast.explanation.moves import Move, render_extra_stop
from lapcast.explanation.narrator import Contribution, Narrator
from lapcast.explanation.notability import find_pit_move, get_other_driver, is_notable
from lapcast.explanation.reasons import Reason
from lapcast.explanation.spans import PERSISTENCE_LAPS, find_spans, select_boundary_laps
from lapcast.race.control.flags import NEUTRALISING_FLAGS

# All assumed.
PODIUM_WEIGHT = 0.2  # of a podium, relative to a win
MIN_EVENT_SHARE = 0.35  # of a span's change, that events of the cited reasons must account for
MIN_CLAUSE_SHARE = 0.35  # of the largest event's value, for a further event
MIN_LASTING_SHARE = 0.5  # of an episode's change, that must remain after `PERSISTENCE_LAPS`


@dataclass(eq=False)
class Episode:
    """The events that changed `driver`'s forecast from `before` to `after`.

    Attributes:
        clauses: The text of each cited event.
        outcomes: Sentences on the results for whose sake the episode is told.
        points: The first cited event's contribution, in the story of one driver.
        is_required: Whether the story includes it, however small its effect.
        states_change: False if the change in the forecast is not the events' doing.
    """

    driver: str
    before: LapForecast
    after: LapForecast
    reason: Reason
    clauses: dict[Event, str] = field(default_factory=dict)
    outcomes: list[str] = field(default_factory=list)
    points: float | None = None
    is_required: bool = False
    states_change: bool = True

    def compute_changes(self, column: str) -> Array:
        """Compute each car's change in `column`."""
        return np.asarray(self.after[column] - self.before[column])

    def compute_change(self, column: str, driver: str | None = None) -> float:
        """Compute the change in `column` for `driver`, by default the episode's own."""
        return float(self.compute_changes(column)[self.after.drivers.index(driver or self.driver)])

    def select_outcome_column(self) -> str:
        """Select `p_win` or `p_podium`, whichever changed more for `driver` after weighting."""
        win, podium = (abs(self.compute_change(column)) for column in ("p_win", "p_podium"))
        return "p_win" if win > PODIUM_WEIGHT * podium else "p_podium"

    def overlaps(self, other: "Episode") -> bool:
        """Return whether the two episodes share a step."""
        return self.before.number < other.after.number and other.before.number < self.after.number

    def has_driver_clause(self, driver: str) -> bool:
        """Return whether a clause names `driver`."""
        return any(driver in text for text in self.clauses.values())

    def repeats(self, other: "Episode") -> bool:
        """Return whether both cite one event, or a stop and its stay-out or undercut."""
        return any(
            _is_same_occasion(event, other_event) or _is_same_occasion(other_event, event)
            for event in self.clauses
            for other_event in other.clauses
        )


def _is_same_occasion(event: Event, other: Event) -> bool:
    if isinstance(event, records.StayOut) and isinstance(other, records.PitStop):
        return event.flag == other.flag and abs(event.lap - other.lap) <= STAY_OUT_LAPS
    if isinstance(event, records.Undercut) and isinstance(other, records.PitStop):
        return (other.driver, other.lap) in (
            (event.driver, event.lap),
            (event.rival, event.rival_lap),
        )
    return event == other


class EpisodeBuilder:
    """Builds episodes from what was known on `lap`, which must be after the narrator's first.

    Attributes:
        laps: The forecasts on which an episode may begin or end.
        facts: The events and timing known on `lap`.
    """

    def __init__(self, narrator: Narrator, lap: int) -> None:
        steps = [step for step in narrator.steps if step.after.number <= lap]
        self.drivers = narrator.drivers
        self.laps = select_boundary_laps([steps[0].before, *(step.after for step in steps)])
        self.facts = narrator.get_facts(lap)
        self._narrator, self._lap = narrator, lap
        self._times = [each.time for each in self.laps]

    def get_series(self, column: str, driver: str) -> Array:
        """Return `column` for `driver` on each of `laps`."""
        car = self.drivers.index(driver)
        return np.array([lap[column][car] for lap in self.laps])

    def find_window(self, event: Event) -> tuple[int, int]:
        """Find the indices in `laps` of the forecasts just before `event` and just after it."""
        last = min(max(bisect_left(self._times, event.time), 1), len(self.laps) - 1)
        return min(max(bisect_left(self._times, event.start_time) - 1, 0), last - 1), last

    def explain_span(
        self, driver: str, first: int, last: int, column: str | None = None
    ) -> Episode | None:
        """Cite the events behind `driver`'s change, and narrow the span to those events.

        Args:
            driver: Whose forecast changed.
            first: An index in `laps`.
            last: A later index.
            column: The target; by default the win or the podium, whichever changed more.

        Returns:
            None if the change is mostly a trend, a routine stop or a revised estimate.
        """
        episode = Episode(driver, self.laps[first], self.laps[last], Reason.PACE)
        column = column or episode.select_outcome_column()
        total = episode.compute_change(column)
        candidates = [
            each
            for each in self._list_contributions(episode, column)
            if each.value * total > 0 and is_notable(each)
        ]
        cited = _select_cited(candidates)
        reasons = {each.reason for each in cited}
        if (
            sum(each.value / total for each in candidates if each.reason in reasons)
            < MIN_EVENT_SHARE
        ):
            return None
        episode = self._build_episode(cited)
        change = episode.compute_change(column)
        later_index = min(self.laps.index(episode.after) + PERSISTENCE_LAPS, len(self.laps) - 1)
        lasting_change = replace(episode, after=self.laps[later_index]).compute_change(column)
        return (
            episode if change * total > 0 and lasting_change / change > MIN_LASTING_SHARE else None
        )

    def iter_gains(self, driver: str, column: str, min_gain: float) -> Iterator[Episode]:
        """Yield the episodes in which `column` rose by `min_gain` for `driver`, largest first."""
        series = self.get_series(column, driver)
        for first, last in find_spans(self.laps, series[:, None], min_gain):
            is_gain = series[last] > series[first]
            episode = self.explain_span(driver, first, last, column) if is_gain else None
            if episode and episode.compute_change(column) >= min_gain:
                yield episode

    def iter_driver_episodes(self, driver: str, min_points: float) -> Iterator[Episode]:
        """Yield an episode for each event worth `min_points` to `driver`, largest first."""
        race_so_far = Episode(driver, self.laps[0], self.laps[-1], Reason.PACE)
        for each in self._list_contributions(race_so_far, "expected_points"):
            if abs(each.value) < min_points:
                break
            if is_notable(each):
                episode = self._build_episode([each])
                episode.points = each.value
                yield episode

    def cite_event(self, event: records.DriverEvent, reason: Reason) -> Episode:
        """Build the episode of `event` alone, for its driver."""
        first, last = self.find_window(event)
        clauses: dict[Event, str] = {event: render_event(event, self.facts)}
        return Episode(event.driver, self.laps[first], self.laps[last], reason, clauses)

    def cite_move(self, move: Move) -> Episode:
        """Build the episode of `move`, for the car that gained."""
        firsts, lasts = zip(*map(self.find_window, move.clauses), strict=True)
        before, after = self.laps[min(firsts)], self.laps[max(lasts)]
        episode = Episode(move.driver, before, after, move.reason, dict(move.clauses))
        episode.states_change = episode.compute_change(episode.select_outcome_column()) > 0
        return episode

    def _list_contributions(self, episode: Episode, column: str) -> list[Contribution]:
        return self._narrator.explain_change(
            episode.driver, episode.before.number, episode.after.number, column, self._lap
        ).contributions

    def _build_episode(self, cited: list[Contribution]) -> Episode:
        """Build the episode that spans `cited`, the largest of which is first."""
        start_time = min(each.span.before.time for each in cited)
        end_time = max(each.span.after.time for each in cited)
        before = next(lap for lap in reversed(self.laps) if lap.time <= start_time)
        after = next((lap for lap in self.laps if lap.time >= end_time), self.laps[-1])
        episode = Episode(cited[0].driver, before, after, cited[0].reason)
        has_flag = any(isinstance(each.event, records.Neutralisation) for each in cited)
        for each in cited:
            if has_flag and each.event:  # whose clause already names the earlier stop
                episode.clauses[each.event] = each.clause
            else:
                episode.clauses |= self._render_clauses(each)
        if episode.reason == Reason.SAFETY_CAR:
            self._add_flag_context(episode)
        return episode

    def _render_clauses(self, contribution: Contribution) -> dict[Event, str]:
        """Render the event of `contribution`, with the other car's part in it."""
        event, facts, other = contribution.event, self.facts, get_other_driver(contribution)
        clauses = {event: contribution.clause} if event else {}
        if isinstance(event, records.Start) and event.position_before == 1:
            for start in facts.log.list_records(records.Start):
                if start.position_after == 1:
                    clauses.setdefault(start, render_event(start, facts))
        elif isinstance(event, records.PitStop) and other:
            is_green = contribution.reason == Reason.PIT_STOPS
            if is_green and (extra_stop := render_extra_stop(facts, event, other)):
                return {event: extra_stop}
            if move := find_pit_move(contribution):
                return (
                    move.clauses if is_green or not facts.has_stayed_out(other, event) else clauses
                )
        return clauses

    def _add_flag_context(self, episode: Episode) -> None:
        """Cite a stay-out under a flag that is cited alone, and a red flag that followed."""
        log = self.facts.log.select(after=episode.before.time, until=episode.after.time)
        if all(isinstance(each, records.Neutralisation) for each in episode.clauses):
            for stay_out in log.list_records(records.StayOut):
                if stay_out.driver == episode.driver and stay_out.flag in NEUTRALISING_FLAGS:
                    episode.clauses[stay_out] = stay_out.description.removesuffix(".")
                    break
        for red_flag in log.list_records(records.RedFlag):
            episode.clauses.setdefault(red_flag, f"the red flag comes out on lap {red_flag.lap}")


def _select_cited(candidates: list[Contribution]) -> list[Contribution]:
    """Select the largest of `candidates`, and one more if it adds to the account."""
    if not candidates:
        return []
    first, *others = candidates
    for each in others:
        is_large = each.value / first.value >= MIN_CLAUSE_SHARE
        if each.reason == first.reason in (Reason.SAFETY_CAR, Reason.WEATHER):
            # A flag is followed by who stopped under it. Two stops on one occasion repeat it.
            is_flag = [isinstance(one.event, records.Neutralisation) for one in (first, each)]
            if is_flag == [True, False] or (is_flag == [False, True] and is_large):
                return [first, each]
        elif is_large and (first.reason != Reason.RETIREMENTS or each.reason == first.reason):
            return [first, each]
    return [first]
