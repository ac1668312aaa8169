"""A race as `(car, lap)` arrays. Each element uses only data known when that lap ended."""

from copy import copy
from functools import lru_cache

from lapcast.race.control.penalties import list_penalties
from lapcast.race.control.track_status import TrackStatus
from lapcast.race.pits.stops import Stops
from lapcast.race.pits.visits import PitVisits
from lapcast.race.race import Race
from lapcast.race.timing.crossings import Crossings
from lapcast.race.timing.lap_pace import Pace
from lapcast.race.tyres.listed_tyres import ListedTyres
from lapcast.race.tyres.stints import Stints

CACHED_RACE_COUNT = 4  # a race, its truncation and a what-if's edit are in use together


class LapChart(Crossings):
    """The line crossings and the per-lap data derived from them.

    Attributes:
        listed_tyres: The tyres as the source lists them.
        penalties: The stewards' penalties, in time order.
        flags: The track status, by timestamp and by lap.
        pits: Pit-lane visits.
        stops: The visits that were tyre changes.
        stints: Compound, tyre age and stop count.
        pace: Lap times relative to the field.
    """

    def __init__(self, race: Race) -> None:
        super().__init__(race)
        # The components get a shallow copy. A reference back to the chart would form a cycle, and
        # keep every chart in memory until the next full garbage collection.
        crossings = copy(self)
        self.listed_tyres = listed_tyres = ListedTyres(crossings)
        self.penalties = list_penalties(race)
        self.flags = TrackStatus(crossings)
        self.pits = PitVisits(crossings, self.flags)
        self.stops = Stops(crossings, self.flags, self.pits, listed_tyres, self.penalties)
        self.stints = Stints(crossings, listed_tyres, self.stops)
        self.pace = Pace(crossings, self.flags, self.pits)


@lru_cache(CACHED_RACE_COUNT)
def get_lap_chart(race: Race) -> LapChart:
    """Return the chart of `race`. Callers share it, so its arrays must not be modified."""
    return LapChart(race)
