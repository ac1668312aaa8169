"""What was known of a race before its start."""

import dataclasses
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from lapcast.features.inputs import FeatureInputs
from lapcast.features.recent_results import FormFeatures, compute_form_features
from lapcast.features.stage import Feature, Stage, declare
from lapcast.library.history import History
from lapcast.priors import Priors
from lapcast.priors.circuits import CircuitPrior
from lapcast.priors.store import PacePosterior
from lapcast.race.race import Race
from lapcast.race.reference_data import get_race_spec
from lapcast.race.state import RaceState

Knowledge = tuple[FormFeatures, PacePosterior, CircuitPrior]


class PriorFeatures(Stage):
    """The priors of the circuit and of each car."""

    street: Feature = declare("Street circuit", "", "1 on a street circuit")
    pit_loss: Feature = declare(
        "Pit loss", "s", "Cost of a stop under green: the prior, updated by this race's stops"
    )
    hard_to_pass: Feature = declare(
        "Difficulty of passing", "", "Logarithm of the circuit's passing difficulty"
    )
    tyre_wear: Feature = declare("Circuit's tyre wear", "", "Prior degradation at this circuit")
    usual_stops: Feature = declare("Usual stops", "", "Prior number of stops at this circuit")
    grand_prix_laps: Feature = declare("Full distance", "laps", "Of a Grand Prix at this circuit")
    prior_pace: Feature = declare(
        "Pace expected before the race",
        "%",
        "Prior race pace, in percent of a lap; lower is faster",
    )


def compute_prior_features(inputs: FeatureInputs) -> PriorFeatures:
    """Read the priors of the circuit and the cars."""
    circuit, race = inputs.circuit, inputs.state.race
    grand_prix = get_race_spec(race.key._replace(sprint=False), race.circuit_id)
    return PriorFeatures(
        street=np.array(inputs.chart.spec.street),
        pit_loss=inputs.pit_loss,
        hard_to_pass=np.array(np.log(circuit.passing_difficulty)),
        tyre_wear=np.array(circuit.wear),
        usual_stops=np.array(circuit.stops),
        grand_prix_laps=np.array(grand_prix.planned_laps),
        prior_pace=inputs.pace_posterior.race_pace,
    )


class PreRace:
    """A cache of each race's pre-race knowledge, which no lap can change."""

    def __init__(self, history: History, priors: Priors) -> None:
        self.history, self.priors = history, priors
        self._get_cached_knowledge = lru_cache(8)(self._compute_knowledge)

    def build_inputs(self, state: RaceState) -> FeatureInputs:
        """Join `state` to what was known before its race."""
        season = self.priors.estimate_season_factors(state.race.key)
        return FeatureInputs(state, *self.get_knowledge(state.race), season)

    def get_knowledge(self, race: Race) -> Knowledge:
        """Return the entries' recent form, their pace posterior and the circuit's priors."""
        return self._get_cached_knowledge(StartingGrid.from_race(race))

    def _compute_knowledge(self, grid: "StartingGrid") -> Knowledge:
        race = grid.race
        pace = self.priors.estimate_pace_posterior(
            race.key, race.entries, self.history, race.circuit_id
        )
        circuit = self.priors.estimate_circuit_prior(race.key, race.circuit_id)
        return compute_form_features(race.key, race.entries, self.history), pace, circuit


@dataclass(frozen=True)
class StartingGrid:
    """A cache key: a race, equal to any other with the same entries, grid and distance."""

    identity: tuple[object, ...]
    race: Race = dataclasses.field(compare=False)

    @classmethod
    def from_race(cls, race: Race) -> Self:
        """Build the key of `race`."""
        cars = (race.entries[name].to_numpy() for name in ("driver", "driver_id", "team_id"))
        grid = race.entries["grid"].to_numpy().tobytes()
        return cls((race.key, race.circuit_id, race.distance, grid, *map(tuple, cars)), race)
