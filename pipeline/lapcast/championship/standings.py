"""Both championships at one timestamp: provisional points, forecasts and title probabilities."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from lapcast.championship import clinch, sampling
from lapcast.championship.current_race import CurrentRaceOutcome
from lapcast.championship.points_table import (
    PointsTable,
    compute_tie_breaks,
    has_fastest_lap_point,
    list_missing_results,
)
from lapcast.championship.sampling import sample_finishing_orders
from lapcast.common.errors import LapcastError
from lapcast.common.schema import Array
from lapcast.features.pre_race import PreRace, StartingGrid
from lapcast.library import calendar
from lapcast.race.race import DEMO, Race

MIN_CONTENDER_PROBABILITY = 1e-5  # added for each contender, who may have won no sampled season


class Standings(NamedTuple):
    """One championship's table, sorted by position, and its clinch conditions."""

    table: pd.DataFrame
    clinch: list[str]  # sentences on how the current race can decide the title


class Championships:
    """The championship inputs that are constant during a race, including the simulated season.

    Raises:
        LapcastError: If the history lacks an earlier result of the season.
    """

    def __init__(self, race: Race, pre_race: PreRace) -> None:
        key, history = race.key, pre_race.history
        if missing := list_missing_results(key, history):
            more = f" and {len(missing) - 1} more" * (len(missing) > 1)
            raise LapcastError(
                f"The standings lack the result of the {missing[-1].name}{more}. "
                f"Run `lapcast fetch {key}`."
            )
        events = calendar.list_season_events(key.year, history)
        self._has_calendar = bool(events) or key == DEMO
        self._key = key
        self._remaining_races = [event.key for event in events if event.key.order > key.order]
        self._tables = {by_team: PointsTable(race, history, by_team) for by_team in (False, True)}
        form, posterior, _ = pre_race.get_knowledge(race)
        self._remaining_scores = sampling.simulate_remaining_scores(
            self._remaining_races, race.entries, posterior, form.recent_points
        )

    def compute_standings(self, outcome: CurrentRaceOutcome) -> tuple[Standings, Standings]:
        """Compute the drivers' standings and the teams' standings, in that order."""
        scores = self._sample_race_scores(outcome)
        return (
            self._build_standings(outcome, scores, by_team=False),
            self._build_standings(outcome, scores, by_team=True),
        )

    def _sample_race_scores(self, outcome: CurrentRaceOutcome) -> Array:
        """Sample the current race's points plus tie-breaks, as `(sample, car)`."""
        scores, car_count = np.zeros_like(self._remaining_scores), len(outcome.points)
        if outcome.is_final:
            return np.asarray(scores + self._compute_provisional_scores(outcome))
        position_count = min(np.count_nonzero(outcome.points_by_position) + 1, car_count)
        orders = sample_finishing_orders(
            outcome.position_probabilities[:, :position_count], len(scores)
        )
        score_by_position = outcome.points_by_position + compute_tie_breaks(self._key, car_count)
        scores[np.arange(len(scores)), orders] = score_by_position[:position_count, None]
        return np.asarray((scores + (scores >= 1) * outcome.fastest_lap) * outcome.classified)

    def _compute_provisional_scores(self, outcome: CurrentRaceOutcome) -> Array:
        tie_breaks = np.append(0, compute_tie_breaks(self._key, len(outcome.points)))
        return np.asarray(outcome.points + tie_breaks[outcome.positions])

    def _build_standings(
        self, outcome: CurrentRaceOutcome, scores: Array, by_team: bool
    ) -> Standings:
        table, zeros = self._tables[by_team], np.zeros(len(outcome.points))
        competitors = table.competitors
        names = competitors["team"].where(competitors["team"].astype(bool), competitors["team_id"])
        names = names if by_team else competitors["driver"].fillna(competitors["driver_id"])
        state = self._build_title_state(table, list(names), outcome, by_team)
        position = table.compute_ranks(outcome.points, outcome.positions)
        name_columns = (
            {"team": names} if by_team else {"driver": names, "name": competitors["name"]}
        )
        rows = pd.DataFrame(
            {
                "position": position,
                **name_columns,
                "team_id": competitors["team_id"],
                "moved": (table.compute_ranks(zeros, zeros) - position) * table.points.any(),
                "points_before": table.points,
                "as_it_stands": table.points + outcome.points @ table.membership,
                "expected_points": table.points + outcome.expected_points @ table.membership,
                "p_title": self._compute_title_probabilities(table, scores, state, by_team),
            }
        )
        describe_clinch = clinch.describe_team_clinch if by_team else clinch.describe_driver_clinch
        sentences = describe_clinch(state) if self._has_calendar and self._key != DEMO else []
        return Standings(rows.sort_values("position", ignore_index=True), sentences)

    def _build_title_state(
        self, table: PointsTable, names: list[str], outcome: CurrentRaceOutcome, by_team: bool
    ) -> clinch.TitleState:
        is_open = not outcome.is_final
        provisional_scores = (
            table.scores + self._compute_provisional_scores(outcome) @ table.membership
        )
        tie_breaks = compute_tie_breaks(self._key, len(outcome.points_by_position))
        return clinch.TitleState(
            names,
            scores=table.scores if is_open else provisional_scores,
            provisional_scores=provisional_scores,
            can_score=(outcome.classified @ table.membership > 0) & is_open,
            score_by_position=np.append(outcome.points_by_position + tie_breaks, 0) * is_open,
            has_fastest_lap_point=has_fastest_lap_point(self._key) and is_open,
            max_remaining_score=sampling.compute_max_remaining_score(
                self._remaining_races, 1 + by_team
            ),
        )

    def _compute_title_probabilities(
        self, table: PointsTable, scores: Array, state: clinch.TitleState, by_team: bool
    ) -> Array:
        if not self._has_calendar:
            return np.full(len(table.points), np.nan)
        champions = (table.scores + (scores + self._remaining_scores) @ table.membership).argmax(1)
        probabilities = np.bincount(champions, minlength=len(table.points)) / len(champions)
        max_race_score = state.score_by_position[: 1 + by_team].sum() + state.has_fastest_lap_point
        max_scores = state.scores + max_race_score * state.can_score + state.max_remaining_score
        probabilities += MIN_CONTENDER_PROBABILITY * (max_scores >= state.scores.max())
        return np.asarray(probabilities / probabilities.sum())


def get_championships(race: Race, pre_race: PreRace) -> Championships:
    """Return the cached `Championships` that all timestamps of `race` share."""
    return _build_championships(StartingGrid.from_race(race), pre_race)


@lru_cache(maxsize=4)
def _build_championships(starting_grid: StartingGrid, pre_race: PreRace) -> Championships:
    return Championships(starting_grid.race, pre_race)
