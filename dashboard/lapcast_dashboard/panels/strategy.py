"""The Strategy tab: the chosen driver's plans, past and predicted stints, and the ring."""

from functools import lru_cache
from typing import Any, NamedTuple

from lapcast.common.errors import LapcastError
from lapcast.features.rows import FeatureRows
from lapcast.tactics.net_order import compute_net_order, describe_tyre_rule
from lapcast.tactics.next_stops import describe_plan, estimate_safety_car_probability
from lapcast_dashboard.markup import Screen, is_finite, render_template
from lapcast_dashboard.panels.ring import render_ring
from lapcast_dashboard.state.race_forecasts import CarRow, LapSnapshot
from lapcast_dashboard.state.selection import Selection

MAX_SHOWN_PLAN_COUNT = 4
MIN_SHOWN_PLAN_PROBABILITY = 0.01


class FieldPlans(NamedTuple):
    """What the plans of one snapshot give the tab, whichever driver is chosen."""

    predictions: dict[str, dict[str, Any]]  # each running driver's `window` and `predicted_stints`
    plans: list[dict[Any, Any]]  # the rows of `compare_strategies`
    p_safety_car: float | None


def render_tab(snapshot: LapSnapshot, selection: Selection) -> Screen:
    """Render the tab. Without a grid, and after the flag, it has no plans."""
    field = _build_field_plans(snapshot)
    net_order = compute_net_order(snapshot.lap_forecast).set_index("driver").to_dict("index")
    rows = [
        car
        | net_order.get(driver, {"net_position": None})
        | field.predictions.get(driver, {"window": None, "predicted_stints": []})
        for driver, car in snapshot.cars.items()
    ]
    plans = [
        plan | {"description": describe_plan(plan)}
        for plan in field.plans
        if plan["driver"] == selection.driver and plan["p_plan"] >= MIN_SHOWN_PLAN_PROBABILITY
    ]
    html = render_template(
        "panels/strategy",
        rows=rows,
        plans=plans[:MAX_SHOWN_PLAN_COUNT],
        p_safety_car=field.p_safety_car,
        is_neutralised=bool(snapshot.leader[FeatureRows.safety_car]),
        distance=_get_distance(snapshot),
        stints=snapshot.stints.to_dict("records"),
        selected=snapshot.entries[selection.driver],
        rule=describe_tyre_rule(snapshot.race),
        ring=render_ring(snapshot, selection.driver),
    )
    return Screen(html)


@lru_cache(maxsize=8)
def _build_field_plans(snapshot: LapSnapshot) -> FieldPlans:
    try:
        forecast = snapshot.what_ifs.plans
    except LapcastError:  # the race has ended, or has no order yet
        return FieldPlans({}, [], None)
    windows = forecast.describe_next_stops().to_dict("records")
    predictions = {
        driver: {
            "window": windows[index],
            "predicted_stints": _list_predicted_stints(
                snapshot.cars[driver], forecast.list_likeliest_stops(index), _get_distance(snapshot)
            ),
        }
        for index, driver in enumerate(snapshot.entries)
        if snapshot.cars[driver][FeatureRows.running]
    }
    return FieldPlans(
        predictions,
        forecast.compare_plans().to_dict("records"),
        estimate_safety_car_probability(snapshot.forecasts.forecaster, forecast.state),
    )


def _get_distance(snapshot: LapSnapshot) -> int:
    return int(max(snapshot.leader["distance"], snapshot.lap))


def _list_predicted_stints(
    car: CarRow, stops: list[tuple[int, str]], distance: int
) -> list[dict[str, Any]]:
    """List the stints from the current lap to the flag. A stop is an in-lap and a compound."""
    stops = [(lap, compound) for lap, compound in stops if lap > car["laps_done"]]
    boundaries = [car["laps_done"], *(lap for lap, _ in stops), distance]
    current_compound = None if car[FeatureRows.pitting] else car["compound"]
    has_tyres = is_finite(car[FeatureRows.field_tyre])
    compounds = [current_compound, *(compound if has_tyres else None for _, compound in stops)]
    return [
        {
            "driver": car["driver"],
            "first_lap": previous_lap + 1,
            "last_lap": last_lap,
            "compound": compound,
            "continues": previous_lap == boundaries[0],
        }
        for previous_lap, last_lap, compound in zip(
            boundaries, boundaries[1:], compounds, strict=False
        )
        if last_lap > previous_lap
    ]
