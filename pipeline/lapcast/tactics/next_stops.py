"""What the plans say about stops and safety cars, for the tactics and for display."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lapcast.common.schema import Array
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.model_rows import ModelRows
from lapcast.forecasting.strategy.schedules import build_schedules
from lapcast.forecasting.what_if.events import WhatIf
from lapcast.forecasting.what_if.outcomes import WhatIfs
from lapcast.race import reference_data
from lapcast.race.race import Race
from lapcast.race.state import RaceState

STOP_COUNT_LABELS = ("no stop", "one stop", "two stops", "three stops")


def predict_next_stop_cdf(forecaster: Forecaster, race: Race, snapshot: pd.DataFrame) -> Array:
    """Return `Schedules.next_stop_cdf`, with a row for each row of `snapshot`.

    `snapshot` is an explained forecast of one timestamp. It holds the model's rows, so no feature
    is computed again.
    """
    values = snapshot[list(ModelRows.list_features())].to_numpy(np.float32)
    return build_schedules(
        ModelRows.from_array(values.T[:, None]),
        forecaster.get_model(race.key),
        reference_data.get_race_spec(race.key, race.circuit_id).max_stint_laps,
    ).next_stop_cdf


def predict_safety_car_stops(what_ifs: WhatIfs, snapshot: pd.DataFrame) -> Array:
    """Predict, for each row of `snapshot`, the probability of a stop under a safety car now."""
    plans, _ = what_ifs.forecast_events(WhatIf("safety car"))
    cars = plans.state.race.get_car_indices(snapshot["driver"])
    return np.asarray(plans.rows.takes_cheap_stop[0, cars])


def estimate_safety_car_probability(forecaster: Forecaster, state: RaceState) -> float:
    """Estimate the probability of a new safety car after the one timestamp of `state`."""
    race, lap = state.race, int(state.lap.item())
    _, _, circuit = forecaster.pre_race.get_knowledge(race)
    grand_prix = reference_data.get_race_spec(race.key._replace(sprint=False), race.circuit_id)
    laps_left = max(int(state.distance.item()) - lap, 0)
    return float(circuit.compute_safety_car_probability(lap, laps_left, grand_prix.planned_laps))


def describe_plan(plan: Mapping[Any, Any]) -> str:
    """Describe a row of `compare_strategies`, as in `one stop, hard, laps 24-28`."""
    label = STOP_COUNT_LABELS[plan["stop_count"]]
    if not plan["stop_count"]:
        return label
    names = plan["compounds"].lower().split(", ")
    compounds = " then ".join(names)
    if len(names) > 1 and len(set(names)) == 1:
        compounds = f"{'both' if len(names) == 2 else 'all'} {names[0]}"
    first, last = int(plan["pit_from"]), int(plan["pit_to"])
    window = f"lap {first}" if first == last else f"laps {first}-{last}"
    return f"{label}, {compounds}, {'first on ' * (plan['stop_count'] > 1)}{window}"
