"""The tyres on each car at given timestamps. A stop counts from the pit exit."""

import numpy as np

from lapcast.common.arrays import fill_nan
from lapcast.common.schema import Array
from lapcast.race.pits.current_visit import CurrentVisit
from lapcast.race.timing.current_lap import CurrentLap
from lapcast.race.timing.progress import RaceProgress
from lapcast.race.tyres.compounds import MIN_WET_HARDNESS

# Fractions of the race distance, both assumed. Late in the race, a car with no stint count that was
# unobserved for long enough to have stopped is assumed to have made its mandatory stops.
MIN_ELAPSED_FRACTION = 0.6
MIN_UNOBSERVED_FRACTION = 0.2


class CurrentTyres:
    """Each car's tyres, as `(timestamp, car)` arrays.

    Where `suspended` is True, the values are the lap chart's.

    Attributes:
        compound: The hardness of the fitted set; NaN if unknown.
        stop_count: The number of tyre changes so far.
        stint_laps: The laps completed since the set was fitted.
        tyre_laps: The age of the set in laps.
        rule_met: Whether the car has used two dry compounds or a wet one.
    """

    def __init__(
        self, progress: RaceProgress, current_lap: CurrentLap, visit: CurrentVisit, suspended: Array
    ) -> None:
        stints, listed_tyres = progress.chart.stints, progress.chart.listed_tyres
        old_compound = progress.get_latest(listed_tyres.compound)
        known = np.isfinite(current_lap.compound) & np.isfinite(old_compound)
        life_discontinuous = (
            np.abs(current_lap.tyre_life - progress.get_latest(listed_tyres.life) - 1) > 0
        )
        changed = known & ((current_lap.compound != old_compound) | life_discontinuous)
        unchanged = known & ~changed

        involuntary = visit.suspended | visit.ordered_through | (visit.visit_penalty_seconds > 0)
        passed_through = unchanged & visit.in_convoy
        fitted = visit.completed & ~suspended & np.where(involuntary, changed, ~passed_through)

        on_first_lap = progress.laps_done == 0
        compound_before = np.where(
            on_first_lap, current_lap.compound, progress.get_latest(stints.compound)
        )
        new_compound = np.where(unchanged, np.nan, current_lap.compound)
        laps_when_fitted = np.where(unchanged, 0, fill_nan(current_lap.tyre_life - 1, 0).clip(0))
        meets_rule = (new_compound != compound_before) | (new_compound >= MIN_WET_HARDNESS)

        self.compound = np.where(fitted, new_compound, compound_before)
        self.stop_count = progress.get_latest(stints.stop_count) + fitted
        self.stint_laps = np.where(fitted, 0, progress.get_latest(stints.laps))
        self.tyre_laps = np.where(
            fitted | on_first_lap, laps_when_fitted, progress.get_latest(stints.tyre_laps)
        )
        self.rule_met = (
            progress.get_latest(stints.tyre_rule_met)
            | (fitted & meets_rule)
            | (compound_before >= MIN_WET_HARDNESS)
        )
        self._impute_unobserved_stops(
            progress, age_known=np.isfinite(progress.get_latest(stints.tyre_age))
        )

    def _impute_unobserved_stops(self, progress: RaceProgress, age_known: Array) -> None:
        distance = progress.race.distance
        laps_without_data = (progress.laps_done == 0) * progress.lap
        unobserved_laps = (
            progress.get_latest(progress.chart.stints.uncounted_laps) + laps_without_data
        )
        imputed = (unobserved_laps >= MIN_UNOBSERVED_FRACTION * distance) & (
            progress.lap >= MIN_ELAPSED_FRACTION * distance
        )
        min_stop_count = max(progress.chart.spec.min_stop_count, not progress.race.key.sprint)
        self.rule_met = self.rule_met | imputed
        self.stop_count = np.maximum(self.stop_count, min_stop_count * imputed)

        # Divide the unobserved laps equally among the imputed stints.
        earlier_stint_laps = imputed * unobserved_laps * min_stop_count // (min_stop_count + 1)
        self.stint_laps = np.minimum(
            self.stint_laps, (progress.laps_done - earlier_stint_laps).clip(0)
        )
        self.tyre_laps = np.where(imputed & ~age_known, self.stint_laps, self.tyre_laps)
