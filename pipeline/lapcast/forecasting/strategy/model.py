"""The boosters that learn strategy from what teams did."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from xgboost import Booster


class StrategyModel(NamedTuple):
    """Each field's name is also that of its file."""

    stops: "Booster"  # an ordinal score of the number of stops to come
    cheap_stop: "Booster"  # the probability of a stop under the present safety car or VSC
    compound: "Booster"  # the probability of each kind of tyre at a stop
    stop_lap: "Booster"  # quantiles of the next stop's lap, as a share of the laps left
