"""The compound, tyre age and stop count of each car on each lap."""

import numpy as np

from lapcast.common.arrays import fill_nan, forward_fill, shift_right
from lapcast.common.schema import Array
from lapcast.race.pits.stops import Stops
from lapcast.race.timing.crossings import Crossings
from lapcast.race.tyres.compounds import MIN_WET_HARDNESS
from lapcast.race.tyres.listed_tyres import ListedTyres


class Stints:
    """Stint data, as `(car, lap)` arrays.

    Attributes:
        uncounted_laps: Unobserved laps since the source last gave a stint number.
        stop_count: The number of tyre changes so far.
        laps: The laps completed in the current stint.
        compound: The hardness of the fitted set; NaN if unknown.
        tyre_age: The listed age in laps; NaN if it is missing or implausible.
        tyre_laps: `tyre_age`; where that is NaN, `laps`, as if the set had been new.
        tyre_rule_met: Whether the car has used two dry compounds or a wet one.
    """

    def __init__(self, crossings: Crossings, listed_tyres: ListedTyres, stops: Stops) -> None:
        missed_laps = (~crossings.observed).cumsum(1)
        self.uncounted_laps = missed_laps - forward_fill(
            missed_laps, np.isfinite(listed_tyres.stint)
        )
        unobserved_stops = _count_unobserved_stops(
            listed_tyres, stops, after_gap=shift_right(self.uncounted_laps, 0) > 0
        )
        self.stop_count = (stops.tyre_change + unobserved_stops).cumsum(1)

        new_stint = stops.tyre_change | (unobserved_stops > 0)
        laps_on_new_set = np.where(
            stops.tyre_change | (unobserved_stops == 0), 1, fill_nan(listed_tyres.life, 1)
        )
        fitted_lap = (crossings.lap - laps_on_new_set).clip(0)
        self.laps = crossings.lap - forward_fill(fitted_lap, new_stint)

        # After a stop for which the source lists no new set, the tyres are unknown.
        unconfirmed = forward_fill(
            stops.tyre_change & listed_tyres.unchanged, new_stint | listed_tyres.changed
        )
        age_too_low = listed_tyres.life < self.laps - 1
        self.compound = np.where(unconfirmed, np.nan, listed_tyres.compound)
        self.tyre_age = np.where(unconfirmed | age_too_low, np.nan, listed_tyres.life)
        self.tyre_laps = fill_nan(self.tyre_age, self.laps)

        second_compound = new_stint & (self.compound != shift_right(self.compound)) | (
            unobserved_stops > 0
        )
        on_wet_tyres = listed_tyres.compound >= MIN_WET_HARDNESS
        self.tyre_rule_met = np.logical_or.accumulate(second_compound | on_wet_tyres, 1)


def _count_unobserved_stops(listed_tyres: ListedTyres, stops: Stops, after_gap: Array) -> Array:
    """Count the stops during a live-timing outage, for which the stint number is the only data."""
    unexplained = listed_tyres.stint - stops.tyre_change.cumsum(1)
    last_unexplained = forward_fill(unexplained, np.isfinite(unexplained))
    new_stints = unexplained - fill_nan(shift_right(last_unexplained), 1)
    return np.where(after_gap, fill_nan(new_stints, 0).clip(0), 0)
