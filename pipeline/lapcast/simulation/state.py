"""The inputs of a simulation. `forecasting.preview` builds them from the forecast's own models."""

from dataclasses import dataclass
from typing import NamedTuple

from lapcast.common.schema import Array
from lapcast.priors.circuits import CircuitPrior


class GridPlans(NamedTuple):
    """Each car's plans on the grid, in ascending order of stop count."""

    starting_tyre: int  # the tyre kind that the plans assume
    probability: Array  # (plan, car)
    stop_count: Array  # (plan,)
    tyres: Array  # (plan, car, stop): the tyre kind fitted; arbitrary beyond `stop_count`
    first_stop_cdf: Array  # (plan, car, lap index)


@dataclass(frozen=True, eq=False)
class SimulationState:
    """The race on the starting grid. Arrays are `(car,)` unless marked."""

    circuit: CircuitPrior
    distance: int
    grand_prix_laps: int  # the distance that the circuit's rates refer to
    max_stint_laps: float  # infinite unless the race has a limit
    grid: Array
    pace: Array  # seconds per lap slower than the field, on equal tyres
    pace_covariance: Array  # (car, car)
    hazard: Array  # retirements per Grand Prix distance
    hazard_sd: Array
    plans: GridPlans
    new_tyre_pace: Array  # (tyre kind,): seconds per lap
    wear: Array  # (tyre kind,): seconds per lap, per lap of tyre age
    tyre_weight: float  # the share of a tyre gain that a team counts against a stop's loss
    stop_cost_seconds: float  # under green: the pit loss plus the undercut conceded
    queue_spacing_seconds: float  # behind a safety car
    incident_probability: Array  # of a spin or damage, over a Grand Prix distance
    incident_seconds: float  # the median loss of a spin or damage
