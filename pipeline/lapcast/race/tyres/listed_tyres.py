"""The tyres as the source lists them, which may be late, missing or wrong."""

import numpy as np

from lapcast.common.arrays import shift_right
from lapcast.race.timing.crossings import Crossings
from lapcast.race.tyres.compounds import get_hardness_scale


class ListedTyres:
    """The listed tyres, as `(car, lap)` arrays. Changes are relative to the previous lap.

    Attributes:
        compound: The hardness of the listed compound.
        life: The listed tyre age in laps.
        stint: The listed stint number.
        known: Whether the compound is listed on both laps.
        new_compound: Whether the compound differs between the two laps.
        changed: Whether the compound or the age indicates a different set.
        unchanged: Whether the compound is known and nothing indicates a different set.
    """

    def __init__(self, crossings: Crossings) -> None:
        race = crossings.race
        scale = get_hardness_scale(race.key.year)
        hardness = [scale.get(name, np.nan) for name in race.laps["compound"].tolist()]
        self.compound = crossings.to_chart(np.array(hardness, float))
        self.life = crossings.get_column("tyre_life")
        self.stint = crossings.get_column("stint")

        self.known = np.isfinite(self.compound) & np.isfinite(shift_right(self.compound))
        self.new_compound = self.known & (self.compound != shift_right(self.compound))
        # False where either age is unknown.
        life_discontinuous = np.abs(self.life - shift_right(self.life) - 1) > 0
        self.changed = self.new_compound | (self.known & life_discontinuous)
        self.unchanged = self.known & ~self.changed
