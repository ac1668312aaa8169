"""A circuit's prior, by hierarchical shrinkage of the measurements from earlier races."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from lapcast.common.schema import Array
from lapcast.priors.evidence import (
    GRID,
    Evidence,
    compute_decay_weights,
    encode_session_id,
    get_session_year,
)
from lapcast.race import reference_data
from lapcast.race.race import RaceKey

FIRST_LAP_FLAG_SHARE = 0.22  # assumed: the share of interruptions that the start causes


@dataclass(frozen=True)
class CircuitPrior:
    """The expected characteristics of a circuit. Rates are per Grand Prix distance.

    The defaults are assumed, for a typical circuit. The field names are also the names of the
    stored measurements.
    """

    pit_loss: float = 22.5  # seconds, under green
    passes: float = 0.033  # on-track passes per racing lap per car
    safety_cars: float = 0.7
    virtual_safety_cars: float = 0.5
    red_flags: float = 0.12
    stops: float = 1.6  # tyre changes per car in a dry race
    wear: float = 0.05  # seconds per lap, per lap of tyre age
    fuel: float = 3.0  # seconds per lap between full and empty tanks
    retirements: float = 0.13  # per car, after lap 1
    first_lap_retirements: float = 0.025

    @property
    def passing_difficulty(self) -> float:
        """The typical passing rate over this circuit's: 4 where passes are a quarter as common."""
        return CircuitPrior.passes / self.passes

    def compute_safety_car_probability(
        self, lap: int, laps_left: int, grand_prix_laps: int
    ) -> float:
        """Compute the probability of at least one new safety car in the laps left.

        Args:
            lap: The laps that the leader has completed. At 0, the start is still to come.
            laps_left: The laps that the leader has yet to complete.
            grand_prix_laps: The distance that `safety_cars` refers to, also in a sprint.
        """
        share = compute_flag_shares(lap, laps_left, grand_prix_laps).sum()
        return float(-np.expm1(-self.safety_cars * share))


def compute_flag_shares(lap: int, laps_left: int, grand_prix_laps: int) -> Array:
    """Compute the share of a Grand Prix's interruptions that each lap after `lap` causes."""
    shares = np.full(max(laps_left, 0), (1 - FIRST_LAP_FLAG_SHARE) / grand_prix_laps)
    shares[:1] += FIRST_LAP_FLAG_SHARE * (lap == 0)
    return shares


# All of these are assumed.
# The weight of the mean for a circuit's type (street or permanent), in races at the circuit.
CIRCUIT_PRIOR_WEIGHT_RACES = {
    "pit_loss": 0.3,
    "passes": 0.6,
    "stops": 0.8,
    "wear": 0.8,
    "fuel": 2.0,
    "safety_cars": 8.0,
    "virtual_safety_cars": 12.0,
    "red_flags": 15.0,
    "retirements": 10.0,
    "first_lap_retirements": 25.0,
}
# Passes are shrunk as a cube root; on a linear scale no estimate could be as low as Monaco's rate.
TRANSFORM_EXPONENTS = {"passes": 0.33}
TYPE_PRIOR_WEIGHT_RACES = 10.0  # shrinks a circuit type's ratio towards 1
ERA_PRIOR_WEIGHT_RACES = 5.0  # shrinks the era's mean towards the default
CIRCUIT_HALF_LIFE_SEASONS = 4.0
ERA_HALF_LIFE_SEASONS = 1.0
RULE_CHANGE_WEIGHT = 0.4  # multiplies a race's weight in the era's mean at each later rule change


def estimate_circuit_prior(
    evidence: Evidence, key: RaceKey, circuit_id: str, season_factors: Mapping[str, float]
) -> CircuitPrior:
    """Estimate a circuit's prior from the sessions before race `key`.

    Args:
        evidence: Past sessions.
        key: The race to estimate for.
        circuit_id: The race's circuit.
        season_factors: By field name, the current mean of all circuits over the field's default.
            For any other field, that mean is an exponentially weighted one.
    """
    estimates = {
        name: _estimate_parameter(name, evidence, key, circuit_id, season_factors.get(name))
        for name in CIRCUIT_PRIOR_WEIGHT_RACES
    }
    return CircuitPrior(**estimates)


def _estimate_parameter(
    name: str, evidence: Evidence, key: RaceKey, circuit_id: str, season_factor: float | None
) -> float:
    """Estimate one field as the current mean of all circuits times this circuit's ratio to it.

    For a count, the shrunk ratio is the mean of a gamma-Poisson posterior.
    """
    measurements = evidence.get_measurements(name, encode_session_id(key, GRID))
    session_ids, circuit_ids, values, weights = measurements
    exponent = TRANSFORM_EXPONENTS.get(name, 1.0)
    values = values**exponent

    default = getattr(CircuitPrior, name) ** exponent
    if season_factor is None:
        decay = compute_decay_weights(session_ids, key, ERA_HALF_LIFE_SEASONS, RULE_CHANGE_WEIGHT)
        era_mean = _compute_shrunk_mean(values, weights * decay, default, ERA_PRIOR_WEIGHT_RACES)
    else:
        era_mean = default * season_factor**exponent

    _, season_index = np.unique(get_session_year(session_ids), return_inverse=True)
    season_total = np.bincount(season_index, weights * values) + ERA_PRIOR_WEIGHT_RACES * era_mean
    season_weight = np.bincount(season_index, weights) + ERA_PRIOR_WEIGHT_RACES
    season_mean = season_total / season_weight
    ratios = values / season_mean[season_index]

    circuits = reference_data.load_reference_table("circuits")
    street_ids = {other_id for other_id, circuit in circuits.items() if circuit.get("street")}
    is_street = circuit_id in street_ids
    same_type = np.array([(other_id in street_ids) == is_street for other_id in circuit_ids], bool)
    same_circuit = np.array(
        [other_id == circuit_id and other_id != "" for other_id in circuit_ids], bool
    )
    decayed_weights = weights * compute_decay_weights(session_ids, key, CIRCUIT_HALF_LIFE_SEASONS)
    type_weights = decayed_weights * same_type * (circuit_id in circuits)
    type_ratio = _compute_shrunk_mean(ratios, type_weights, 1.0, TYPE_PRIOR_WEIGHT_RACES)
    circuit_ratio = _compute_shrunk_mean(
        ratios, decayed_weights * same_circuit, type_ratio, CIRCUIT_PRIOR_WEIGHT_RACES[name]
    )
    return max(float((era_mean * circuit_ratio) ** (1 / exponent)), 1e-4)


def _compute_shrunk_mean(
    values: Array, weights: Array, prior_mean: float, prior_weight: float
) -> float:
    """Compute the weighted mean of `values` and one pseudo-observation of `prior_mean`."""
    return float((weights @ values + prior_weight * prior_mean) / (weights.sum() + prior_weight))
