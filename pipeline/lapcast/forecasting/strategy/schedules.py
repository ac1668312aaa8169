"""Each car's plans in full: the compound of every stop, and the lap of the next one."""

from typing import NamedTuple

import numpy as np

from lapcast.common.arrays import fill_nan
from lapcast.common.schema import Array
from lapcast.features.rows import FeatureRows
from lapcast.features.tyre_choices import TYRE_KINDS
from lapcast.forecasting.boosters import predict_masked
from lapcast.forecasting.model import Model
from lapcast.forecasting.model_rows import ModelRows
from lapcast.forecasting.pairwise import compute_sigmoid
from lapcast.forecasting.parameters import ModelParameters
from lapcast.forecasting.strategy.stints import (
    NextStint,
    TyreCosts,
    describe_next_stint,
    predict_compounds,
)
from lapcast.forecasting.strategy.stop_counts import MAX_STOP_COUNT
from lapcast.forecasting.strategy.stop_inputs import estimate_forced_stops
from lapcast.priors.race_pace import HARD, MEDIUM, SOFT, WET
from lapcast.race.tyres.compounds import MIN_WET_HARDNESS

COMPOUND_NAMES = ("SOFT", "MEDIUM", "HARD", "INTERMEDIATE")  # by kind of tyre
HARDNESS_BY_KIND = np.array([1, 2, 3, MIN_WET_HARDNESS], np.float32)
NO_STOP = -1  # in place of a kind of tyre
WINDOW_QUANTILES = (0.2, 0.5, 0.8)
MIN_WINDOW_SCALE_LAPS = 0.4
# Plan 0 makes no stop. The others are each number of stops with each kind of tyre at the first.
PLAN_STOP_COUNTS = np.append(0, np.arange(1, MAX_STOP_COUNT + 1).repeat(len(TYRE_KINDS)))
PLAN_FIRST_KINDS = np.append(NO_STOP, np.tile(np.arange(len(TYRE_KINDS)), MAX_STOP_COUNT))


class Schedules(NamedTuple):
    """Every plan of every car at one timestamp. The plans follow `PLAN_STOP_COUNTS`.

    Attributes:
        probability: `(plan, car)`; each car's add up to 1.
        kinds: `(plan, car, stop)` kind of tyre fitted, or `NO_STOP`.
        stop_lap_cdf: `(plan, car, lap)` probability that the first stop is made within 1, 2...
            more of the leader's laps. It is 0 for the plan with no stop.
        tyre_seconds: `(plan, car)` cost of compound and wear to the flag.
    """

    probability: Array
    kinds: Array
    stop_lap_cdf: Array
    tyre_seconds: Array

    @property
    def next_stop_cdf(self) -> Array:
        """`stop_lap_cdf` over all plans, as `(car, lap)`. It ends at the probability of a stop."""
        return np.asarray((self.probability[..., None] * self.stop_lap_cdf).sum(0))


class _TypeDemand(NamedTuple):
    """The probabilities that the weather demands wet tyres, and that it demands slicks."""

    wet: Array
    dry: Array


def build_schedules(features: ModelRows, model: Model, max_stint_laps: float) -> Schedules:
    """Divide the probability of each number of stops among compounds and laps.

    Args:
        features: The rows of one timestamp.
        model: The model, for its boosters of compounds and laps.
        max_stint_laps: The race's limit on the age of a set, or infinity.
    """
    # The rows are repeated for each plan, which then takes the place of the timestamp.
    repeated = np.zeros(len(PLAN_STOP_COUNTS), int)
    rows, stop_count = features.select_timestamps(repeated), PLAN_STOP_COUNTS[:, None]
    cheap_share = features.compute_cheap_share()
    stint = describe_next_stint(rows, stop_count + 0 * rows.running, cheap_share)

    first_kind = TYRE_KINDS[PLAN_FIRST_KINDS][:, None]
    demand = _estimate_type_demand(rows, model.parameters)
    share = (_predict_kinds(rows, stint, model, demand) * first_kind).sum(-1)
    survival = np.pad(
        features.stack_survival()[:, 0], ((1, 1), (0, 0)), constant_values=((1, 0), (0, 0))
    )
    probability = -np.diff(survival, axis=0)[PLAN_STOP_COUNTS] * np.where(stop_count, share, 1)

    cdf = _predict_stop_lap_cdf(rows, stop_count, model, max_stint_laps)
    cdf += cheap_share[..., None] * (1 - cdf)
    kinds = _predict_later_compounds(rows, stint, model, demand)
    mean_kind = (TYRE_KINDS[kinds] * (kinds != NO_STOP)[..., None]).sum(2) / stop_count.clip(1)[
        ..., None
    ]
    # An unlisted set is the same in all of a car's plans.
    tyres = TyreCosts(rows, TYRE_KINDS[MEDIUM], model.parameters.implied_wear_weight)
    return Schedules(
        probability=probability.clip(0).astype(float),
        kinds=kinds,
        stop_lap_cdf=cdf * (stop_count > 0)[..., None],
        tyre_seconds=tyres.compute_cost(stop_count, cheap_share, mean_kind),
    )


def find_window(cdf: Array) -> Array:
    """Find the `WINDOW_QUANTILES` of a stop's lap, given that there is one, on a new first axis.

    They count laps from now, so 1 is the lap being run. They are NaN if `cdf` ends at 0.
    """
    levels = np.multiply.outer(WINDOW_QUANTILES, cdf[..., -1:])
    return np.where(cdf[..., -1] > 0, (cdf >= levels).argmax(-1) + 1, np.nan)


def _predict_stop_lap_cdf(
    rows: FeatureRows, stop_count: Array, model: Model, max_stint_laps: float
) -> Array:
    """Predict the lap of a first stop that no flag prompts, as a two-piece logistic CDF."""
    stint = describe_next_stint(rows, stop_count + 0 * rows.running, 0 * rows.running)
    shares = predict_masked(model.strategy.stop_lap, rows.arrays | stint.arrays, rows.running > 0)
    laps_left = rows.field_laps_left[..., None]
    low, median, high = np.moveaxis(np.sort(shares) * laps_left, -1, 0)[..., None]
    laps = np.arange(1, max(laps_left.max(), 1) + 1)
    width = np.where(laps < median, median - low, high - median)
    scale = (width / np.log(WINDOW_QUANTILES[-1] / WINDOW_QUANTILES[0])).clip(MIN_WINDOW_SCALE_LAPS)
    cdf = compute_sigmoid((laps + 0.5 - median) / scale)
    last_lap = np.minimum(rows.field_laps_left - stop_count, max_stint_laps - rows.tyre_laps)
    cdf = np.where(laps >= last_lap[..., None], 1, cdf)
    # The later stints can cover only so many laps.
    too_early = np.maximum(
        rows.stay_out_laps, rows.field_laps_left - stop_count.clip(1) * max_stint_laps - 1
    )
    return np.asarray(cdf * (laps > too_early[..., None].clip(max=len(laps) - 1)))


def _estimate_type_demand(rows: FeatureRows, parameters: ModelParameters) -> _TypeDemand:
    """Estimate which type of tyre the present weather demands, which is assumed to persist.

    A stop that the weather forces is for the other type. Otherwise rain demands wet tyres: of a
    car on slicks in proportion to `field_on_wets`, and of a car on wets while none is on slicks.
    """
    forced = estimate_forced_stops(rows, parameters)
    changes_type = np.maximum(forced.by_field, forced.by_loss)
    on_wets = rows.last_tyre >= MIN_WET_HARDNESS
    field_on_wets = fill_nan(rows.field_on_wets, on_wets)
    by_rain = (rows.rain > 0) * np.where(on_wets, field_on_wets == 1, field_on_wets)
    return _TypeDemand(
        wet=changes_type * ~on_wets + (1 - changes_type) * by_rain, dry=changes_type * on_wets
    )


def _predict_kinds(rows: FeatureRows, stint: NextStint, model: Model, demand: _TypeDemand) -> Array:
    """Predict the `(plan, car, kind)` probabilities of the set for `stint`, subject to `demand`."""
    compound_owed = rows.compound_owed * np.isfinite(rows.tyre)  # an unlisted set meets the rule
    predicted = predict_compounds(rows, stint, model.strategy.compound, compound_owed)
    wet = demand.wet + (1 - demand.wet - demand.dry) * predicted[..., WET]
    slicks = predicted[..., :WET]
    slicks = slicks / slicks.sum(-1, keepdims=True).clip(np.finfo(np.float32).tiny)
    return np.dstack([slicks * (1 - wet[..., None]), wet])


def _predict_later_compounds(
    rows: FeatureRows, stint: NextStint, model: Model, demand: _TypeDemand
) -> Array:
    """Complete each plan with the likeliest kind of tyre at each later stop."""
    kinds = [np.broadcast_to(PLAN_FIRST_KINDS[:, None], rows.running.shape)]
    for stop in range(1, MAX_STOP_COUNT):
        fitted = kinds[-1]
        hardness = HARDNESS_BY_KIND[fitted]
        rows = rows.replace(
            tyre=hardness,
            last_tyre=hardness,
            compound_owed=rows.compound_owed * (hardness == rows.last_tyre) * (fitted != WET),
            soft_sets=rows.soft_sets + (fitted == SOFT),
            medium_sets=rows.medium_sets + (fitted == MEDIUM),
            hard_sets=rows.hard_sets + (fitted == HARD),
        )
        stint = stint.replace(
            stop_count=stint.stop_count - 1, laps_to_stop=stint.laps_to_stop + stint.next_stint_laps
        )
        likeliest = _predict_kinds(rows, stint, model, demand).argmax(-1)
        kinds.append(np.where(PLAN_STOP_COUNTS[:, None] > stop, likeliest, NO_STOP))
    return np.stack(kinds, -1)
