"""What a team could have done in place of a decision: legal, and plausible by the car's plans."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lapcast.common.errors import LapcastError
from lapcast.common.schema import Array
from lapcast.explanation.decisions import SAFETY_CAR_FLAGS, Decision, has_compound_names
from lapcast.features.rows import build_feature_rows
from lapcast.forecasting.finish_times import build_model_rows
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.plan_forecast import UNLIKELY_STOP_PROBABILITY
from lapcast.forecasting.strategy.schedules import COMPOUND_NAMES, PLAN_FIRST_KINDS, build_schedules
from lapcast.forecasting.what_if.events import WhatIf, check_events
from lapcast.priors.race_pace import WET
from lapcast.race.state import RaceState
from lapcast.race.tyres.compounds import COMPOUNDS, MIN_WET_HARDNESS

STAY_OUT_LAPS = 5  # assumed: by which an alternative delays a stop under green


class Option(NamedTuple):
    """One thing that a team could do at a pit entry."""

    name: str  # as in "staying out to the flag"
    event: WhatIf


class _PlanProbabilities(NamedTuple):
    """What the plans expected of one car, just before its decision."""

    cheap_stop: float
    later_stop: float  # more than `STAY_OUT_LAPS` from now
    no_stop: float
    by_kind: Array  # of the next set, given a stop


def list_options(
    decisions: list[Decision], state: RaceState, forecaster: Forecaster
) -> dict[Decision, list[Option]]:
    """List the option taken and then its alternatives, for each of `decisions`.

    Args:
        decisions: At least one decision.
        state: The state at the `time` of each.
        forecaster: Supplies the plans.

    Returns:
        The decisions that had an alternative. Those in the wet are omitted, since a team has a
        weather forecast and Lapcast has none.
    """
    options = {}
    for row, plans in enumerate(_predict_plan_probabilities(decisions, state, forecaster)):
        decision = decisions[row]
        if _is_wet(decision, state, row):
            continue
        taken = (
            _build_stop(decision, decision.tyre) if decision.stopped else _build_stay_out(decision)
        )
        alternatives = [
            option
            for option, probability in _iter_alternatives(decision, plans, state, row)
            if probability >= UNLIKELY_STOP_PROBABILITY and _is_legal(option, state, row)
        ]
        if alternatives and _is_legal(taken, state, row):
            options[decision] = [taken, *alternatives]
    return options


def _is_wet(decision: Decision, state: RaceState, row: int) -> bool:
    """Return whether any running car is on wet-weather tyres, or `decision` fits them."""
    compounds = np.append(state.compound[row, state.running[row]], COMPOUNDS.get(decision.tyre, 0))
    return bool((compounds >= MIN_WET_HARDNESS).any())


def _predict_plan_probabilities(
    decisions: list[Decision], state: RaceState, forecaster: Forecaster
) -> Iterator[_PlanProbabilities]:
    model = forecaster.get_model(state.race.key)
    rows = build_model_rows(build_feature_rows(forecaster.pre_race.build_inputs(state)), model)
    # A car's schedules depend on its own row only, so each decision takes the place of a car.
    cells = np.arange(len(decisions)), [decision.car for decision in decisions]
    rows = rows.map_arrays(lambda values: np.broadcast_to(values, state.out.shape)[cells][None])
    schedules = build_schedules(rows, model, state.chart.spec.max_stint_laps)
    for row, cdf in enumerate(schedules.next_stop_cdf):
        by_kind = np.bincount(PLAN_FIRST_KINDS[1:], schedules.probability[1:, row])
        yield _PlanProbabilities(
            cheap_stop=rows.takes_cheap_stop[0, row],
            later_stop=cdf[-1] - cdf[:STAY_OUT_LAPS][-1],
            no_stop=schedules.probability[0, row],
            by_kind=by_kind / by_kind.sum().clip(1e-12),
        )


def _iter_alternatives(
    decision: Decision, plans: _PlanProbabilities, state: RaceState, row: int
) -> Iterator[tuple[Option, float]]:
    """Yield each other option, with the probability that a team would take it."""
    compounds = dict(zip(COMPOUND_NAMES, plans.by_kind, strict=True))
    del compounds[COMPOUND_NAMES[WET]]
    if not decision.stopped:
        if not (has_compound_names(state.race) and np.isfinite(state.compound[row, decision.car])):
            compounds = {"": 1.0}
        for tyre, probability in compounds.items():
            yield _build_stop(decision, tyre), min(plans.cheap_stop, probability)
        return
    if decision.flag in SAFETY_CAR_FLAGS:
        yield _build_stay_out(decision), 1 - plans.cheap_stop
    else:
        delay = WhatIf("stay out", decision.driver, laps=STAY_OUT_LAPS)
        yield Option(f"staying out {STAY_OUT_LAPS} more laps", delay), plans.later_stop
        laps_left = int(state.laps_remaining[row, decision.car])
        no_stop = WhatIf("stay out", decision.driver, laps=laps_left)
        yield Option("staying out to the flag", no_stop), plans.no_stop
    if decision.tyre:
        del compounds[decision.tyre]
        for tyre, probability in compounds.items():
            yield _build_stop(decision, tyre), probability


def _build_stop(decision: Decision, tyre: str) -> Option:
    name = f"stopping for {tyre.lower()}s" if tyre else "stopping"
    return Option(name, WhatIf("stop", decision.driver, tyre))


def _build_stay_out(decision: Decision) -> Option:
    """Build the option of passing the pit entry under a safety car, with later stops left open."""
    return Option("staying out", WhatIf("stay out", decision.driver, laps=1))


def _is_legal(option: Option, state: RaceState, row: int) -> bool:
    try:
        check_events(state, [option.event], row)
    except LapcastError:
        return False
    return True
