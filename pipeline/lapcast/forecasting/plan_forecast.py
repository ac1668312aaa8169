"""The forecast of one timestamp, opened into each car's plans and what each is worth."""

from functools import cached_property

import numpy as np
import pandas as pd

from lapcast.common.schema import Array
from lapcast.features.rows import build_feature_rows
from lapcast.features.tyre_choices import TYRE_KINDS
from lapcast.forecasting.finish_times import build_model_rows, predict_finish_times
from lapcast.forecasting.forecaster import Forecaster, select_public_columns
from lapcast.forecasting.model_rows import ModelRows, build_planned_rows
from lapcast.forecasting.parameters import ModelParameters
from lapcast.forecasting.position_probabilities import compute_position_probabilities
from lapcast.forecasting.strategy.plans import credit_chosen_stop
from lapcast.forecasting.strategy.schedules import (
    COMPOUND_NAMES,
    NO_STOP,
    PLAN_STOP_COUNTS,
    Schedules,
    build_schedules,
    find_window,
)
from lapcast.forecasting.strategy.stints import TyreCosts, describe_next_stint
from lapcast.priors.race_pace import MEDIUM, classify_tyre
from lapcast.race.position_matrix import POSITION_COLUMN_PATTERN
from lapcast.race.rules.classification import Classification
from lapcast.race.state import RaceState

WINDOW_COLUMNS = ("pit_from", "pit_lap", "pit_to")
MIN_COUNT_PROBABILITY = 0.002  # a less likely number of stops is not listed
MIN_PLAN_PROBABILITY = 0.05  # a less likely first compound joins the likeliest one
UNLIKELY_STOP_PROBABILITY = 0.2  # below this, a further stop reads "Unlikely" everywhere
FITTING_ITERATION_COUNT = 100
MIN_POSITION_PROBABILITY = 1e-9  # added, so that the fitting never divides by 0


class PlanForecast:
    """The forecast of a state with one timestamp.

    Attributes:
        rows: The model's rows, with the plans by number of stops.
    """

    def __init__(self, forecaster: Forecaster, state: RaceState) -> None:
        self.state, self._forecaster = state, forecaster
        self._model = forecaster.get_model(state.race.key)
        features = build_feature_rows(forecaster.pre_race.build_inputs(state))
        self.rows = build_model_rows(features, self._model)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The public forecast columns, with a row per entry."""
        table = self._forecaster.forecast_state(self.state, explain=False, rows=self.rows)
        table = select_public_columns(table)
        return table.set_axis(self.state.race.get_car_indices(table["driver"])).sort_index()

    @cached_property
    def schedules(self) -> Schedules:
        """Every plan of every car."""
        max_stint_laps = self.state.chart.spec.max_stint_laps
        return build_schedules(self.rows, self._model, max_stint_laps)

    def describe_next_stops(self, stopping_now: Array | None = None) -> pd.DataFrame:
        """Describe each entry's stops to come, in the columns of `lapcast simulate`.

        Args:
            stopping_now: Cars whose stop on this lap the state already holds, and that is listed.
        """
        state, lap = self.state, self.state.lap.item()
        forced = np.zeros(len(state.car), bool) if stopping_now is None else stopping_now
        cdf = np.maximum(self.schedules.next_stop_cdf, forced[:, None]) * state.running.T
        plans = [self.list_likeliest_stops(car) for car in range(len(state.car))]
        for car in np.flatnonzero(forced):
            compound = state.compound[0, car]
            name = COMPOUND_NAMES[classify_tyre(compound)] if np.isfinite(compound) else "new tyres"
            plans[car].insert(0, (lap + 1, name))
        return pd.DataFrame(
            {
                "stops_to_come": (self.rows.stops_to_come[0] + forced) * state.running[0],
                "p_stop": cdf[:, -1].clip(0, 1),
                **dict(zip(WINDOW_COLUMNS, lap + find_window(cdf), strict=True)),
                "plan": [", ".join(f"{name} on lap {n}" for n, name in plan) for plan in plans],
            }
        )

    def list_likeliest_stops(self, car: int) -> list[tuple[int, str]]:
        """List the in-lap and compound of each stop of the car's likeliest number of stops."""
        probability = self._merged_probability[:, car]
        stop_count = np.bincount(PLAN_STOP_COUNTS, probability).argmax()
        plan = (probability * (stop_count == PLAN_STOP_COUNTS)).argmax()
        if not (stop_count and self.state.running[0, car]):
            return []
        first_lap, distance = self._windows[1, plan, car], self.state.distance.item()
        laps = np.linspace(first_lap, distance, stop_count, endpoint=False).round().astype(int)
        return list(zip(laps.tolist(), self._get_compounds(plan, car), strict=True))

    def compare_plans(self) -> pd.DataFrame:
        """Build the table of `compare_strategies`: by position, and then by probability."""
        state, probability = self.state, self._merged_probability
        plans, cars = np.nonzero((probability > 0) & state.running & ~state.finished)
        order = np.lexsort((-probability[plans, cars], state.position[0, cars]))
        plans, cars = plans[order], cars[order]
        positions = self._compute_position_probabilities(plans, cars)
        return pd.DataFrame(
            {
                "driver": state.race.entries["driver"].to_numpy()[cars],
                "plan": pd.Series(cars).groupby(cars).cumcount() + 1,
                "stop_count": PLAN_STOP_COUNTS[plans],
                "compounds": [
                    ", ".join(self._get_compounds(*each))
                    for each in zip(plans.tolist(), cars.tolist(), strict=True)
                ],
                **dict(zip(WINDOW_COLUMNS, self._windows[:, plans, cars], strict=True)),
                "p_plan": probability[plans, cars],
                "expected_points": positions @ Classification(state).points[0],
                "p_win": positions[:, 0],
                "p_podium": positions[:, :3].sum(1).clip(0, 1),
            }
        )

    @cached_property
    def _windows(self) -> Array:
        """The first stop's window in each plan, as `(quantile, plan, car)` laps."""
        return np.asarray(self.state.lap.item() + find_window(self.schedules.stop_lap_cdf))

    @cached_property
    def _merged_probability(self) -> Array:
        """The `(plan, car)` probabilities, with unlikely plans merged or dropped."""
        probability = self.schedules.probability.copy()
        for stop_count in np.unique(PLAN_STOP_COUNTS):
            variants = probability[stop_count == PLAN_STOP_COUNTS]
            total = variants.sum(0)
            kept = variants * (variants >= MIN_PLAN_PROBABILITY)
            kept[variants.argmax(0), self.state.car] += total - kept.sum(0)
            probability[stop_count == PLAN_STOP_COUNTS] = kept * (total >= MIN_COUNT_PROBABILITY)
        return np.asarray(probability / probability.sum(0))

    def _get_compounds(self, plan: int, car: int) -> list[str]:
        return [COMPOUND_NAMES[kind] for kind in self.schedules.kinds[plan, car] if kind != NO_STOP]

    def _compute_position_probabilities(self, plans: Array, cars: Array) -> Array:
        """Compute the position probabilities of each of `cars`, given that it takes its plan.

        Iterative proportional fitting makes each car's average to its published ones, so they
        include the rules of the result.
        """
        rows = self._build_conditional_rows(plans, cars)
        finish_times = predict_finish_times(rows, self._model)
        by_plan = compute_position_probabilities(finish_times, rows.running, rows.position)
        matrix = by_plan[np.arange(len(cars)), cars] + MIN_POSITION_PROBABILITY
        published = self.table.filter(regex=POSITION_COLUMN_PATTERN).to_numpy(float)[cars]
        weights = np.equal.outer(cars, cars) * self._merged_probability[plans, cars]
        for _ in range(FITTING_ITERATION_COUNT):
            matrix *= (published + MIN_POSITION_PROBABILITY) / (weights @ matrix)
            matrix /= matrix.sum(1, keepdims=True)
        return np.asarray(matrix)

    def _build_conditional_rows(self, plans: Array, cars: Array) -> ModelRows:
        """Build a timestamp for each of `cars`, at which its plan is certain and no rival's is."""
        rows = self.rows.select_timestamps(np.zeros_like(cars))
        stop_count = PLAN_STOP_COUNTS[plans, None]
        cheap_stop = rows.compute_cheap_share() * (stop_count > 0)
        tyre_seconds = self.schedules.tyre_seconds
        tyre_change = tyre_seconds - (self._merged_probability * tyre_seconds).sum(0)
        on_plan = {
            "first_stop": stop_count > 0,
            "second_stop": stop_count > 1,
            "third_stop": stop_count > 2,
            "stops_to_come": stop_count,
            "takes_cheap_stop": cheap_stop,
            "later_stops": stop_count - cheap_stop,
            "tyre_seconds": rows.tyre_seconds + tyre_change[plans],
        }
        is_own = cars[:, None] == self.state.car
        rows = rows.replace(
            **{
                name: np.where(is_own, values, rows.arrays[name]).astype(np.float32)
                for name, values in on_plan.items()
            }
        )
        parameters = self._model.parameters
        credit = is_own * _credit_last_stop(rows, parameters)
        rows = rows.replace(team_evidence=rows.team_evidence - credit)
        return rows.replace(**build_planned_rows(rows, rows, parameters).arrays)


def _credit_last_stop(rows: ModelRows, parameters: ModelParameters) -> Array:
    """Compute the seconds that the forecast will credit to the last of `stops_to_come`, once made.

    The result is valid only for a car whose `stops_to_come` is certain.
    """
    stop_count = rows.stops_to_come
    stint = describe_next_stint(rows, stop_count, rows.takes_cheap_stop)
    is_next, zeros = stop_count == 1, np.zeros_like(stop_count)
    cheap_saving = is_next * rows.takes_cheap_stop * (1 - rows.pit_loss_now / rows.pit_loss)
    after_stop = rows.replace(
        field_laps_left=stint.next_stint_laps,
        stint_laps=zeros,
        later_stops=zeros,
        removed_tyre_laps=np.where(
            is_next, rows.tyre_laps + stint.laps_to_stop, stint.next_stint_laps
        ),
        stop_loss_ratio=1 - cheap_saving,
        chosen_stop=zeros + 1,
        optional_stop=(stop_count - rows.stops_owed).clip(0, 1),
    )
    tyres = TyreCosts(rows, TYRE_KINDS[MEDIUM], parameters.implied_wear_weight)
    return credit_chosen_stop(after_stop, after_stop, tyres, parameters)
