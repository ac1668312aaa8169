"""Track a car's tyres from stint messages that can be late, incorrect or spurious."""

import math
from typing import Any, NamedTuple

from lapcast.race.tyres.compounds import COMPOUNDS_2018, MIN_WET_HARDNESS
from lapcast.sources.feed.protocol import list_items, parse_number

MAX_STINTS = 40
STINT_FIELDS = ("Compound", "New", "TyresNotChanged", "StartLaps", "TotalLaps")
SET_FIELDS = ("Compound", "New", "StartLaps")  # a change in any of them is a different set
FRESH_TYRE_VALUES = {"true": 1, "false": 0}

Stints = dict[int, dict[str, Any]]  # as the feed lists them, by index


class FittedSet(NamedTuple):
    """The tyre set on a car."""

    fields: dict[str, Any]  # `SET_FIELDS` and the stint's `index`; empty if no set is listed
    stint_number: float
    fitted_after_lap: float  # laps completed when it was fitted


class TyreTracker:
    """One car's tyre set. A new set requires a pit exit, and tyre age is counted locally."""

    def __init__(self) -> None:
        self.stints: Stints = {}
        self.spurious_indexes: set[int] = set()
        # Laps completed at a pit exit that is not yet matched to a new set.
        self.unmatched_in_lap: int | None = None
        self.is_stint_unknown = False  # laps were missed, and the feed has listed no stint since
        self._fitted_set = FittedSet({}, 1.0, 0.0)
        self._uncounted_indexes: set[int] = set()  # spurious only because they have no laps counted

    def update_stints(self, stints: Any, may_change: bool, on_grid: bool) -> None:
        """Apply a `Stints` payload. An additional stint is spurious unless tyres can have changed.

        Args:
            stints: The full list, or a patch keyed by index.
            may_change: Whether a pit visit or a red flag permits a tyre change.
            on_grid: Whether the race has yet to start, when a change between dry and wet tyres is
                also accepted.
        """
        last_index, compound = (
            max(self.stints, default=MAX_STINTS),
            self._get_latest_set().get("Compound"),
        )
        previous = self.stints
        if isinstance(stints, list):
            self.stints = {}
        else:
            for index in stints.get("_deleted", ()):
                self.stints.pop(int(index), None)
        for key, stint in list_items(stints):
            if 0 <= (index := int(key)) < MAX_STINTS:
                fields = {field: str(stint[field]) for field in STINT_FIELDS if field in stint}
                changed = not fields.items() <= previous.get(index, {}).items()
                self.stints.setdefault(index, {}).update(fields)
                is_weather_change = on_grid and _is_wet(
                    fields.get("Compound", compound)
                ) != _is_wet(compound)
                if changed and (may_change or is_weather_change):
                    self.spurious_indexes.discard(index)
                elif index > last_index and compound in COMPOUNDS_2018:
                    self.spurious_indexes.add(index)
        if self._fitted_set.stint_number == 1 and not may_change:
            self._follow_counted_stint()

    def find_new_stints(self, stints: Stints, include_overwritten: bool) -> list[int]:
        """Return the indexes in a snapshot's `stints` that may result from missed pit exits."""
        last_index = max(self.stints.keys() - self.spurious_indexes, default=0)
        indexes = sorted(index for index in stints if index > last_index)
        if include_overwritten and last_index > 0 and last_index in stints:
            overwritten = stints[last_index].get("Compound") != self.stints[last_index].get(
                "Compound"
            )
            return [last_index] * overwritten + indexes
        return indexes

    def reconcile_set(self) -> None:
        """Adopt the latest listed set: as a new stint after a pit exit, else as a correction."""
        fitted_set = self._get_reconciled_set()
        if fitted_set.stint_number > self._fitted_set.stint_number:
            self.unmatched_in_lap = None
        self._fitted_set = fitted_set

    def synchronize_counts(self, lap_count: int) -> None:
        """Adopt the feed's stint and age counts, the only source after a gap with no snapshot."""
        self.spurious_indexes.clear()
        fields, self.unmatched_in_lap = self._get_latest_set(), None
        self.is_stint_unknown = not self.stints and lap_count > 0
        last_index = max(self.stints, default=0)
        unchanged_count = sum(has_unchanged_tyres(self.stints, index) for index in self.stints)
        stint_number = max(self._fitted_set.stint_number, last_index + 1 - unchanged_count)
        tyre_life = parse_number(self.stints.get(last_index, {}).get("TotalLaps"))
        fitted_after_lap = (
            lap_count - (tyre_life - _get_initial_age(fields))
            if stint_number > 1 or not fields
            else 0
        )
        self._fitted_set = FittedSet(fields, stint_number, fitted_after_lap)

    def get_lap_columns(self, lap: int) -> dict[str, Any]:
        """Return the tyre columns of `LAPS` at the end of `lap`."""
        return self._build_columns(self._fitted_set, lap)

    def get_provisional_columns(self, lap: int) -> dict[str, Any]:
        """Return `get_lap_columns` as if the lap ended now, without modifying the tracker."""
        return self._build_columns(self._get_reconciled_set(), lap)

    def _get_reconciled_set(self) -> FittedSet:
        fields, stint_number, fitted_after_lap = self._fitted_set
        latest = self._get_latest_set()
        if latest == fields:
            return self._fitted_set
        is_initial_set = not fields and not latest.get("index")
        if is_initial_set or self.unmatched_in_lap is None:
            return FittedSet(latest, stint_number, fitted_after_lap)
        return FittedSet(latest, stint_number + 1, self.unmatched_in_lap)

    def _build_columns(self, fitted_set: FittedSet, lap: int) -> dict[str, Any]:
        fields, stint_number, fitted_after_lap = fitted_set
        compound = fields.get("Compound")
        tyre_life = _get_initial_age(fields) + lap - min(fitted_after_lap, lap)
        return {
            "compound": compound if compound in COMPOUNDS_2018 else None,
            "tyre_life": tyre_life if fields else math.nan,
            "fresh_tyre": FRESH_TYRE_VALUES.get(fields.get("New", "").lower(), math.nan),
            "stint": math.nan if self.is_stint_unknown else stint_number,
        }

    def _follow_counted_stint(self) -> None:
        """Before the first stop, select the only set on which the feed counts laps, if any."""
        counted = [index for index, stint in self.stints.items() if count_stint_laps(stint)]
        self.spurious_indexes -= self._uncounted_indexes
        self._uncounted_indexes = set()
        if len(counted) == 1:
            self._uncounted_indexes = {
                index for index in self.stints if index > counted[0]
            } - self.spurious_indexes
            self.spurious_indexes = (self.spurious_indexes | self._uncounted_indexes) - {counted[0]}

    def _get_latest_set(self) -> dict[str, Any]:
        for index in sorted(self.stints, reverse=True):
            stint = self.stints[index]
            if index not in self.spurious_indexes and not has_unchanged_tyres(self.stints, index):
                fields = {f: stint[f] for f in SET_FIELDS if f in stint}
                return fields | {"index": index}
        return {}


def has_unchanged_tyres(stints: Stints, index: int) -> bool:
    """Return whether stint `index` uses the previous stint's set.

    `TyresNotChanged` can remain set after the compound is corrected, so compounds are compared too.
    """
    stint, previous = stints[index], stints.get(index - 1, {})
    if index <= 0 or str(stint.get("TyresNotChanged")) != "1":
        return False
    return len({stint.get("Compound"), previous.get("Compound")} & COMPOUNDS_2018.keys()) < 2


def count_stint_laps(stint: dict[str, Any]) -> int:
    """Return the number of laps that the feed has counted in `stint`."""
    laps = parse_number(stint.get("TotalLaps")) - _get_initial_age(stint)
    return int(laps) if laps > 0 else 0


def _get_initial_age(stint: dict[str, Any]) -> float:
    return parse_number(stint.get("StartLaps", 0))


def _is_wet(compound: str | None) -> bool:
    return COMPOUNDS_2018.get(compound or "", 0) >= MIN_WET_HARDNESS
