"""The drivers' or the teams' championship table before a race."""

import numpy as np
import pandas as pd

from lapcast.common.schema import Array
from lapcast.library import calendar
from lapcast.library.calendar import Event
from lapcast.library.history import History, compute_race_order
from lapcast.race import reference_data
from lapcast.race.race import DEMO, Race, RaceKey

FASTEST_LAP_SEASONS = range(2019, 2025)
COUNTBACK_POSITIONS = 22  # the number of positions compared when points are equal


def has_fastest_lap_point(key: RaceKey) -> bool:
    """Return whether the race `key` awards a point for the fastest lap."""
    return key.year in FASTEST_LAP_SEASONS and not key.sprint


def list_missing_results(key: RaceKey, history: History) -> list[Event]:
    """List the season's sprints and Grands Prix before `key` that have no result in `history`."""
    if key == DEMO:
        return []
    listed = {event.key for event in calendar.list_season_events(key.year, history)}
    expected = listed | {RaceKey(key.year, number) for number in range(1, key.round)}
    known = set(compute_race_order(history.results))
    missing = (k for k in expected if k.order < key.order and k.order not in known)
    return [calendar.get_event(k, history) for k in sorted(missing, key=lambda k: k.order)]


def compute_tie_breaks(key: RaceKey, position_count: int) -> Array:
    """Compute the fraction of a point that encodes the countback for each position.

    A win outweighs any number of second positions, and so on. Sprints do not count, and get zeros.
    """
    return np.asarray(64.0 ** -np.arange(1, position_count + 1) * (not key.sprint))


class PointsTable:
    """The points of each competitor that has raced this season or is entered in the current race.

    A competitor is a team if `by_team` is true, and otherwise a driver.

    Attributes:
        competitors: The names and ids, with a row per competitor.
        membership: One-hot matrix that maps the current entries to rows, as `(car, competitor)`.
        points: Points before the current race, after deductions, as `(competitor,)`.
    """

    def __init__(self, race: Race, history: History, by_team: bool) -> None:
        key, id_column = race.key, "team_id" if by_team else "driver_id"
        results = history.results
        earlier = results[(results["year"] == key.year) & (compute_race_order(results) < key.order)]
        entries = race.entries.assign(
            **{id_column: race.entries[id_column].fillna(race.entries["driver"])}
        )
        columns = ["driver", "name", "team", "team_id", "driver_id"]
        all_entries = np.vstack([entries[columns].to_numpy(), earlier[columns].to_numpy()[::-1]])
        self.competitors = pd.DataFrame(all_entries, columns=columns).drop_duplicates(
            id_column, ignore_index=True
        )
        ids = pd.Index(self.competitors[id_column])
        self._key, rows = key, ids.get_indexer(pd.Index(earlier[id_column]))
        self.membership = np.eye(len(ids))[ids.get_indexer(pd.Index(entries[id_column]))]

        self.points = np.bincount(rows, earlier["points"].fillna(0), len(ids)).astype(float)
        for round_number in range(1, (key.round + 1) * by_team):
            exceptions = reference_data.load_reference_table("exceptions")
            deductions = exceptions.get(f"{key.year}-{round_number}", {}).get("docked", {})
            self.points -= np.array([deductions.get(team, 0) for team in ids])
        is_classified = (~earlier["sprint"] & (earlier["classified"] == 1)).to_numpy()
        positions = (
            earlier["position"].to_numpy()[is_classified].astype(int).clip(1, COUNTBACK_POSITIONS)
        )
        self._finish_counts = np.zeros((COUNTBACK_POSITIONS, len(ids)))
        np.add.at(self._finish_counts, (positions - 1, rows[is_classified]), 1)

    @property
    def scores(self) -> Array:
        """The points plus the tie-breaks, as `(competitor,)`."""
        tie_breaks = compute_tie_breaks(self._key._replace(sprint=False), COUNTBACK_POSITIONS)
        return np.asarray(self.points + tie_breaks @ self._finish_counts)

    def compute_ranks(self, points: Array, positions: Array) -> Array:
        """Compute each competitor's championship position, from 1, after the current race.

        Args:
            points: Points from the current race, as `(car,)`.
            positions: Positions in the current race, as `(car,)`; 0 for an unclassified car.
        """
        current_finishes = (
            positions == np.arange(1, COUNTBACK_POSITIONS + 1)[:, None]
        ) @ self.membership
        finish_counts = self._finish_counts + current_finishes * (not self._key.sprint)
        total = self.points + points @ self.membership
        return np.asarray(np.lexsort((*-finish_counts[::-1], -total)).argsort() + 1)
