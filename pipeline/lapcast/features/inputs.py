"""The data that a feature may read."""

from dataclasses import dataclass, field
from functools import cached_property

from lapcast.common.schema import Array
from lapcast.features.recent_results import FormFeatures
from lapcast.priors.circuits import CircuitPrior
from lapcast.priors.race_pace import RacePace, estimate_race_pace
from lapcast.priors.season import SeasonFactors
from lapcast.priors.store import PacePosterior
from lapcast.race.lap_chart import LapChart
from lapcast.race.pits.pit_loss import estimate_pit_loss
from lapcast.race.state import RaceState


@dataclass(frozen=True)
class FeatureInputs:
    """The race as known at some timestamps, and what was known before its start."""

    state: RaceState
    form: FormFeatures
    pace_posterior: PacePosterior
    circuit: CircuitPrior
    season: SeasonFactors = field(default_factory=SeasonFactors)

    @property
    def chart(self) -> LapChart:
        """The race as `(car, lap)` arrays."""
        return self.state.chart

    @cached_property
    def pace_estimate(self) -> RacePace:
        """The prior pace and tyre model, updated by the clean laps so far."""
        return estimate_race_pace(self.state, self.pace_posterior, self.circuit)

    @cached_property
    def pit_loss(self) -> Array:
        """Seconds that a stop costs under green, updated by the stops so far."""
        return estimate_pit_loss(self.state, self.circuit.pit_loss)
