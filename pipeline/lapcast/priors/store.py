"""Loads and updates the stored evidence, and computes the priors as of any race."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from lapcast.common.paths import MODEL_DIRECTORY, MODEL_ERROR_HINT
from lapcast.common.progress import ProgressCallback, ignore_progress
from lapcast.common.schema import Array
from lapcast.common.storage import get_mtime_ns
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.priors import circuits, gather, measure, reliability, season
from lapcast.priors.circuits import CircuitPrior
from lapcast.priors.evidence import (
    GRID,
    LAPS,
    QUALIFYING,
    Evidence,
    encode_session_id,
    get_first_session_id,
    get_weekend_id,
)
from lapcast.priors.pace_filter import Lineup, Observation, PaceFilter
from lapcast.priors.season import SeasonFactors
from lapcast.race.race import DEMO, RaceKey
from lapcast.race.reference_data import get_race_km

PRIORS_FILE_NAME = "priors.zip"
LOOKBACK_SEASONS = 2  # the past seasons that the pace filter observes; assumed


@dataclass(frozen=True, eq=False)
class PacePosterior:
    """The pre-race posterior of pace and reliability. Vectors have shape `(car,)`.

    Attributes:
        qualifying_pace: Percent of a lap slower than the field's mean, in qualifying.
        race_pace: The same in the race.
        covariance: Of qualifying pace followed by race pace, shape `(2 * car, 2 * car)`.
        hazard: The retirement hazard per Grand Prix distance, after lap 1.
        hazard_sd: The standard deviation of `hazard`.
        retirement_probability: The probability of retiring from this race, lap 1 included.
    """

    qualifying_pace: Array
    race_pace: Array
    covariance: Array
    hazard: Array
    hazard_sd: Array
    retirement_probability: Array

    @property
    def race_covariance(self) -> Array:
        """The covariance of `race_pace`, shape `(car, car)`."""
        car_count = len(self.race_pace)
        return self.covariance[car_count:, car_count:]


class Priors:
    """Priors from the shipped evidence and any that `update_priors` has stored in the library."""

    def __init__(self, library: Library, model_directory: Path = MODEL_DIRECTORY) -> None:
        self.model_directory = model_directory
        self._user_evidence_path = library.home / PRIORS_FILE_NAME
        # The session ids that the filter last observed, and its state, for the next call to extend.
        self._filter_cache: tuple[list[int], PaceFilter] = ([], PaceFilter())
        self.estimate_season_factors = lru_cache(8)(self._estimate_season_factors)
        self.estimate_circuit_prior = lru_cache(8)(self._estimate_circuit_prior)

    @cached_property
    def evidence(self) -> Evidence:
        """The shipped evidence, plus the library's for the sessions that it lacks."""
        shipped = load_shipped_evidence(self.model_directory)
        if not self._user_evidence_path.exists():
            return shipped
        stored = Evidence.read_file(self._user_evidence_path, "Delete it and fetch a race again.")
        return Evidence.from_parts([shipped, stored.drop_sessions(shipped.session_ids)])

    def _estimate_season_factors(self, key: RaceKey) -> SeasonFactors:
        """Estimate the season's factors from the races before `key`. The demo's are all 1."""
        if key == DEMO:
            return SeasonFactors()
        return season.estimate_season_factors(self.evidence, key, self.model_directory)

    def _estimate_circuit_prior(self, key: RaceKey, circuit_id: str) -> CircuitPrior:
        """Estimate a circuit's prior from the races before `key`. The demo gets the defaults."""
        if key == DEMO:
            return CircuitPrior()
        season_factors = vars(self.estimate_season_factors(key))
        return circuits.estimate_circuit_prior(self.evidence, key, circuit_id, season_factors)

    def estimate_pace_posterior(
        self,
        key: RaceKey,
        entries: pd.DataFrame,
        history: History,
        circuit_id: str = "",
        before_qualifying: bool = False,
    ) -> PacePosterior:
        """Estimate each entry's pace and reliability as of the start of a race.

        Args:
            key: The race.
            entries: One row per car, with `driver`, `driver_id`, `team_id` and `grid`.
            history: Supplies the results and qualifying that the stored evidence lacks.
            circuit_id: The circuit, for its retirement rates.
            before_qualifying: Exclude every session of the race's weekend from the pace estimate.
        """
        lookback_start_id = encode_session_id(RaceKey(key.year - LOOKBACK_SEASONS, 0), GRID)
        weekend_start_id = get_first_session_id(key)
        end_id = weekend_start_id if before_qualifying else encode_session_id(key, LAPS)
        session_ids = range(lookback_start_id, end_id)
        evidence = self.evidence
        if new_evidence := list(gather.iter_history_evidence(history, evidence, session_ids)):
            evidence = Evidence.from_parts([evidence, *new_evidence])
        entries = entries.assign(
            driver_id=entries["driver_id"].fillna(entries["driver"]),
            team_id=entries["team_id"].fillna(entries["driver"]),
        )
        observations = _list_observations(evidence, session_ids)
        qualifying_id, grid_id = encode_session_id(key, QUALIFYING), encode_session_id(key, GRID)
        has_qualifying = bool(observations) and observations[-1].session == qualifying_id
        if not before_qualifying and not has_qualifying:  # fall back to the grid order
            observations = [item for item in observations if item.session != grid_id]
            observations += _list_observations(measure.measure_grid(key, entries), session_ids)

        earlier = [item for item in observations if item.session < weekend_start_id]
        pace_filter = self._run_filter(earlier, cacheable=not new_evidence)
        pace_filter.advance_to_weekend(int(get_weekend_id(weekend_start_id)))
        for observation in observations:
            if observation.session >= weekend_start_id:
                pace_filter.apply_observation(observation)
        lineup = Lineup(list(entries["driver_id"]), list(entries["team_id"]))
        mean, covariance = pace_filter.predict_pace(lineup)
        qualifying_pace, race_pace = mean.reshape(2, -1)

        circuit = self.estimate_circuit_prior(key, circuit_id)
        hazard, hazard_sd = reliability.estimate_hazards(
            evidence, key, circuit, lineup.teams, race_pace
        )
        log_survival = -circuit.first_lap_retirements - hazard * _get_distance_fraction(key)
        return PacePosterior(
            qualifying_pace, race_pace, covariance, hazard, hazard_sd, 1 - np.exp(log_survival)
        )

    def _run_filter(self, observations: list[Observation], cacheable: bool) -> PaceFilter:
        """Return a filter updated with `observations`, resuming from a cached prefix of them."""
        session_ids = [observation.session for observation in observations]
        cached_ids, pace_filter = self._filter_cache
        if not cacheable or session_ids[: len(cached_ids)] != cached_ids:
            cached_ids, pace_filter = [], PaceFilter()
        pace_filter = pace_filter.copy()
        for observation in observations[len(cached_ids) :]:
            pace_filter.apply_observation(observation)
        if cacheable:
            self._filter_cache = session_ids, pace_filter.copy()
        return pace_filter


def _get_distance_fraction(key: RaceKey) -> float:
    """Return a race's distance as a fraction of its weekend's Grand Prix distance."""
    return get_race_km(key) / get_race_km(key._replace(sprint=False))


def _list_observations(evidence: Evidence, session_ids: range) -> list[Observation]:
    start, end = evidence.pace["session"].searchsorted([session_ids.start, session_ids.stop])
    pace = evidence.pace.iloc[start:end]
    unique_ids, offsets = np.unique(pace["session"], return_index=True)
    drivers, teams = pace["driver_id"].tolist(), pace["team_id"].tolist()
    gaps, errors = pace["gap"].to_numpy(), pace["error"].to_numpy()
    sessions = (slice(*bounds) for bounds in pairwise([*offsets.tolist(), len(pace)]))
    return [
        Observation(session_id, Lineup(drivers[rows], teams[rows]), gaps[rows], errors[rows])
        for session_id, rows in zip(unique_ids.tolist(), sessions, strict=True)
    ]


def load_shipped_evidence(model_directory: Path = MODEL_DIRECTORY) -> Evidence:
    """Load the evidence in `model_directory`, cached until the file is modified."""
    path = model_directory / PRIORS_FILE_NAME
    return _read_evidence_cached(path, get_mtime_ns(path))


@lru_cache(maxsize=2)
def _read_evidence_cached(path: Path, mtime_ns: int) -> Evidence:
    """Read `path`. `mtime_ns` is only part of the cache key."""
    return Evidence.read_file(path, MODEL_ERROR_HINT)


def update_priors(
    library: Library,
    progress: ProgressCallback = ignore_progress,
    model_directory: Path = MODEL_DIRECTORY,
) -> None:
    """Measure the library's sessions that the shipped evidence lacks, and store the result there.

    Nothing is done if the stored evidence is newer than every race and the history.
    """
    output_path = library.home / PRIORS_FILE_NAME
    source_paths = [library.history_path, *map(library.get_race_path, library.list_races())]
    latest_source_mtime_ns = max(map(get_mtime_ns, source_paths))
    if get_mtime_ns(output_path) > latest_source_mtime_ns:
        return
    shipped = load_shipped_evidence(model_directory)
    evidence = gather.collect_library_evidence(library, shipped, progress)
    if evidence.session_ids or output_path.exists():
        evidence.write_file(output_path)
