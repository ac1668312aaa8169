"""The events that a what-if can hold, and when each is impossible."""

from collections.abc import Sequence
from dataclasses import dataclass

from lapcast.common.errors import LapcastError
from lapcast.race.control.flags import Flag
from lapcast.race.pits.obligations import estimate_compound_obligation, estimate_stops_owed
from lapcast.race.state import RaceState
from lapcast.race.tyres.compounds import COMPOUNDS, MIN_WET_HARDNESS

FLAG_BY_KIND = {"safety car": Flag.SAFETY_CAR, "vsc": Flag.VSC, "red flag": Flag.RED}
RACE_KINDS = (*FLAG_BY_KIND, "rain")
DRIVER_KINDS = ("stop", "stay out", "retire", "penalty")
WHAT_IF_KINDS = (*RACE_KINDS, *DRIVER_KINDS)
MAX_PENALTY_SECONDS = 120


@dataclass(frozen=True)
class WhatIf:
    """An event on the lap being run.

    Attributes:
        kind: "safety car", "vsc", "red flag" or "rain"; or, for a `driver`, "stop", "stay out",
            "retire" or "penalty".
        driver: Three letters, such as "NOR".
        tyre: The compound to stop for. By default, what the team is likely to choose.
        laps: For how long to stay out.
        seconds: The time penalty.
    """

    kind: str
    driver: str = ""
    tyre: str = ""
    laps: int = 5
    seconds: float = 5.0


def get_car_index(state: RaceState, event: WhatIf) -> int:
    """Return the entry that `event` names."""
    drivers = list(state.race.entries["driver"])
    if event.driver.upper() not in drivers:
        raise LapcastError(
            f"{event.driver[:20]!r} is not in this race. Pick one of {', '.join(drivers)}."
        )
    return drivers.index(event.driver.upper())


def check_events(state: RaceState, events: Sequence[WhatIf], row: int = 0) -> None:
    """Raise `LapcastError` unless all of `events` can happen at the timestamp `row` of `state`."""
    if events and state.ended[row, 0]:
        raise LapcastError("The chequered flag is out, so nothing can change. Pick an earlier lap.")
    if unknown := [event.kind for event in events if event.kind not in WHAT_IF_KINDS]:
        raise LapcastError(
            f"There is no such what-if as {unknown[0][:20]!r}. "
            f"Pick one of: {', '.join(WHAT_IF_KINDS)}."
        )
    _check_race_events(state, {event.kind for event in events}, row)
    driver_events = [event for event in events if event.kind in DRIVER_KINDS]
    for event in driver_events:
        car = get_car_index(state, event)
        kinds = [each.kind for each in driver_events if get_car_index(state, each) == car]
        if len(kinds) - kinds.count("penalty") > 1:
            obstacle = f"cannot do all of that at once ({', '.join(kinds)}). Pick one."
        else:
            obstacle = _describe_obstacle(state, event, (row, car))
        if obstacle:
            raise LapcastError(f"{event.driver.upper()} {obstacle}")


def _check_race_events(state: RaceState, kinds: set[str], row: int) -> None:
    flags = [kind for kind in FLAG_BY_KIND if kind in kinds]
    if len(flags) > 1:
        raise LapcastError(f"Only one flag can be shown at once, not {' and '.join(flags)}.")
    shown = Flag.RED if state.suspended[row, 0] else Flag(int(state.flag[row, 0]))
    if flags and shown.severity >= FLAG_BY_KIND[flags[0]].severity:
        name = {Flag.RED: "a red flag", Flag.SAFETY_CAR: "a safety car"}.get(shown, "a VSC")
        raise LapcastError(f"The race is already under {name}.")
    if kinds & {"stop", "stay out"} and (shown == Flag.RED or "red flag" in kinds):
        raise LapcastError("Under a red flag every car changes tyres, so none stops or stays out.")
    if "rain" in kinds and (state.compound[row, state.running[row]] >= MIN_WET_HARDNESS).all():
        raise LapcastError("Every car is already on wet-weather tyres.")


def _describe_obstacle(state: RaceState, event: WhatIf, cell: tuple[int, int]) -> str:
    """Complete a sentence on why the driver cannot do as `event` says, or return ""."""
    laps_left, tyre = state.laps_remaining[cell], event.tyre.upper()
    if not state.running[cell]:
        return "is out of the race. Pick a driver who is running."
    if event.kind in ("stop", "stay out") and state.stopping[cell]:
        return "is in the pit lane already. Try the next lap."
    if event.kind == "stop":
        if tyre and tyre not in COMPOUNDS:
            return f"can stop for one of these tyres: {', '.join(COMPOUNDS)}."
        if laps_left == 1:
            return "is on the last lap, which is too late to stop."
        keeps_compound = COMPOUNDS.get(tyre) == state.compound[cell]
        if laps_left == 2 and keeps_compound and estimate_compound_obligation(state)[cell] > 0.5:
            return "has yet to use a second compound, and this is the last chance. Pick another."
    if event.kind == "stay out":
        max_stint_laps = state.chart.spec.max_stint_laps
        owed = round(estimate_stops_owed(state, state.stopping, state.stop_count)[cell])
        if event.laps < 1:
            return "must stay out for at least one lap."
        if owed and event.laps >= laps_left - owed:
            return "still owes a stop under the tyre rules, so cannot stay out that long."
        if state.tyre_laps[cell] + min(event.laps + 1, laps_left) > max_stint_laps:
            return f"may run a set of tyres for only {max_stint_laps:.0f} laps here."
    if event.kind == "penalty" and not 0 < event.seconds <= MAX_PENALTY_SECONDS:
        return f"can be given a penalty of more than 0 and up to {MAX_PENALTY_SECONDS} seconds."
    return ""
