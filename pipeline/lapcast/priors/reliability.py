"""Each team's retirement hazard after lap 1, from a conjugate gamma-Poisson model."""

from collections.abc import Sequence

import numpy as np

from lapcast.common.schema import Array
from lapcast.priors.circuits import RULE_CHANGE_WEIGHT, CircuitPrior
from lapcast.priors.evidence import (
    GRID,
    Evidence,
    compute_decay_weights,
    encode_session_id,
    get_session_year,
)
from lapcast.race import reference_data
from lapcast.race.race import RaceKey

# All of these are assumed.
HALF_LIFE_SEASONS = 1.0
PRIOR_FAILURES = 7.0  # the weight of the field's rate, in retirements of the team's own cars
# Faster cars retire less: a factor on the hazard rises linearly with pace rank, up to a maximum.
FASTEST_CAR_HAZARD_FACTOR = 0.6
HAZARD_FACTOR_PER_RANK = 0.045
MAX_HAZARD_FACTOR = 1.1
NEW_TEAM_HAZARD_FACTOR = 1.3  # relative to the field


def estimate_hazards(
    evidence: Evidence, key: RaceKey, circuit: CircuitPrior, team_ids: Sequence[str], pace: Array
) -> tuple[Array, Array]:
    """Estimate each car's retirement hazard per Grand Prix distance at a circuit.

    Args:
        evidence: Past sessions. Only those before `key` are used.
        key: The race to estimate for.
        circuit: The circuit's prior.
        team_ids: Each car's team.
        pace: Each car's race pace, lower being faster. Only its rank is used.

    Returns:
        The posterior mean and standard deviation, each of shape `(car,)`.
    """
    measurements = evidence.get_measurements("failures", encode_session_id(key, GRID))
    session_ids, measured_lineages, rates, exposure = measurements
    decay = compute_decay_weights(session_ids, key, HALF_LIFE_SEASONS, RULE_CHANGE_WEIGHT)
    exposure = exposure * decay
    field_rate = (exposure @ rates + CircuitPrior.retirements) / (exposure.sum() + 1)

    lineages = np.array([reference_data.get_team_lineage(team_id) for team_id in team_ids], object)
    is_same_team = lineages[:, None] == measured_lineages  # (car, measurement)
    raced_last_season = is_same_team[:, get_session_year(session_ids) == key.year - 1].any(axis=1)
    is_new_team = ~raced_last_season & raced_last_season.any()

    # The gamma posterior of the team's rate, as a multiple of the field's.
    prior_failures = PRIOR_FAILURES * np.where(is_new_team, NEW_TEAM_HAZARD_FACTOR, 1)
    failures = prior_failures + is_same_team @ (exposure * rates)
    expected_failures = PRIOR_FAILURES + field_rate * (is_same_team @ exposure)
    mean = circuit.retirements * failures / expected_failures

    pace_rank = pace.argsort().argsort()
    pace_factor = FASTEST_CAR_HAZARD_FACTOR + HAZARD_FACTOR_PER_RANK * pace_rank
    mean *= np.minimum(pace_factor, MAX_HAZARD_FACTOR)
    return mean, mean / np.sqrt(failures)
