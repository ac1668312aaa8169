"""Pairs of adjacent cars on each lap, and the features of the battle models."""

from functools import cached_property

import numpy as np
import pandas as pd

from lapcast.common.arrays import compute_mean, fill_nan
from lapcast.common.schema import Array
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.pairwise import compute_student_t_cdf
from lapcast.forecasting.position_probabilities import FinishTimeDistribution
from lapcast.forecasting.strategy.plans import StrategyPlans
from lapcast.race.control.flags import NEUTRALISING_FLAGS

MAX_GAP_SECONDS = 15.0  # cars further apart do not form a pair
TREND_LAPS = 3  # over which the change in a gap is averaged
REQUIRED_COLUMNS = (
    "lap",
    "position",
    "flag",
    "gap",
    "interval",
    "last_lap",
    "expected_points",
    "p_win",
    FinishTimeDistribution.seconds,
    FinishTimeDistribution.scale,
    FeatureRows.running,
    FeatureRows.pitting,
    FeatureRows.safety_car,
    FeatureRows.neutral_laps,
    FeatureRows.field_laps_left,
    FeatureRows.stops,
    StrategyPlans.stops_to_come,
    StrategyPlans.later_stops,
    FeatureRows.tyre_laps,
    StrategyPlans.wear,
    StrategyPlans.new_set_gain,
    StrategyPlans.new_tyre_pace,
    FeatureRows.wrong_tyre,
    FeatureRows.pace,
    FeatureRows.recent_pace,
    FeatureRows.hard_to_pass,
    FeatureRows.tyre_wear,
    FeatureRows.field_on_wets,
)


class Pairs:
    """Every racing car, the chaser, paired with the rival directly ahead of it on each lap.

    Arrays have shape `(pair,)` unless stated.

    Args:
        table: An explained forecast with one timestamp a lap.
        last_lap_only: Whether to form pairs only on the table's last lap.

    Attributes:
        drivers: The driver codes, with shape `(car,)`.
        row: Each pair's index on the lap axis.
        chaser: The index of the car behind.
        rival: The index of the car ahead.
        gap: The seconds between the two.
    """

    def __init__(self, table: pd.DataFrame, last_lap_only: bool = False) -> None:
        cars, self.drivers = pd.factorize(table["driver"].to_numpy())
        rows = np.lexsort((cars, table["lap"])).reshape(-1, len(self.drivers))
        self._columns = {name: table[name].to_numpy(float)[rows] for name in REQUIRED_COLUMNS}
        order = self.get_column("position").argsort(1)
        chaser, rival = order[:, 1:], order[:, :-1]
        row = np.broadcast_to(np.arange(len(order))[:, None], chaser.shape)
        gap = self.get_column("interval")[row, chaser]
        is_pair = (
            self.racing_mask[row, chaser] & self.racing_mask[row, rival] & (gap <= MAX_GAP_SECONDS)
        )
        is_pair &= self.get_column(FeatureRows.field_laps_left)[row, chaser] > 0
        is_pair &= (row == len(order) - 1) | (not last_lap_only)
        self.row, self.chaser, self.rival = row[is_pair], chaser[is_pair], rival[is_pair]
        self.gap = gap[is_pair].clip(0)

    def get_column(self, column: str) -> Array:
        """Return one of `REQUIRED_COLUMNS`, with shape `(lap, car)`."""
        return np.asarray(self._columns[column])

    @cached_property
    def racing_mask(self) -> Array:
        """The `(lap, car)` mask of cars on track under green, excluding in-laps and out-laps."""
        neutral = np.isin(self.get_column("flag"), NEUTRALISING_FLAGS) | (
            self.get_column(FeatureRows.safety_car) > 0
        )
        on_track = (self.get_column(FeatureRows.running) > 0) & (
            self.get_column(FeatureRows.pitting) == 0
        )
        return np.asarray(on_track & ~neutral & (self.get_column("lap") > 0))

    def get_pair_values(self, values: Array, lap_offsets: Array | int = 0) -> tuple[Array, Array]:
        """Return the chaser's and the rival's values, which are NaN outside the table.

        Args:
            values: An array of shape `(lap, car)`.
            lap_offsets: Laps after each pair's own. An array gives results of shape
                `(pair, offset)`.
        """
        row = (self.row + np.reshape(lap_offsets, (-1, 1))).T
        in_bounds, row = (row >= 0) & (row < len(values)), row.clip(0, len(values) - 1)
        chaser, rival = (
            np.where(in_bounds, values[row, car[:, None]], np.nan)
            for car in (self.chaser, self.rival)
        )
        return (chaser, rival) if np.ndim(lap_offsets) else (chaser[:, 0], rival[:, 0])

    def get_rival_values(self, column: str) -> Array:
        """Return the rival's value of `column` on each pair's lap."""
        return np.asarray(self.get_column(column)[self.row, self.rival])

    def compute_difference(self, values: Array, lap_offsets: Array | int = 0) -> Array:
        """Compute the chaser's value minus the rival's. Arguments are as in `get_pair_values`."""
        return np.asarray(np.subtract(*self.get_pair_values(values, lap_offsets)))

    def is_pair_racing(self, lap_offsets: Array | int = 0) -> Array:
        """Return whether both cars are racing `lap_offsets` laps after each pair's lap."""
        return np.asarray(np.minimum(*self.get_pair_values(self.racing_mask, lap_offsets)) > 0)

    @cached_property
    def gap_trend(self) -> Array:
        """The chaser's mean gain over `TREND_LAPS`, in seconds a lap; 0 if no lap measures it."""
        lap_offsets = np.arange(-TREND_LAPS, 1)
        gaps = np.where(
            self.is_pair_racing(lap_offsets),
            self.compute_difference(self.get_column("gap"), lap_offsets),
            np.nan,
        )
        return fill_nan(compute_mean(-np.diff(gaps).clip(-3, 3))[:, 0], 0)

    @cached_property
    def laps_left(self) -> Array:
        """The leader's remaining laps."""
        return self.get_rival_values(FeatureRows.field_laps_left)

    @cached_property
    def laps_together(self) -> Array:
        """The laps until the finish or either car's next stop, assuming equal stint lengths."""
        age = self.get_column(FeatureRows.tyre_laps)
        laps_left = self.get_column(FeatureRows.field_laps_left)
        laps_to_stop = (age + laps_left) / (self.get_column(StrategyPlans.later_stops) + 1) - age
        return np.asarray(
            np.minimum(np.minimum(*self.get_pair_values(laps_to_stop)).clip(2), self.laps_left)
        )

    def compute_advantage(self, column: str) -> Array:
        """Compute the rival's value of `column` minus the chaser's; 0 if either is unknown."""
        return fill_nan(-self.compute_difference(self.get_column(column)), 0)

    @cached_property
    def tyre_advantage(self) -> Array:
        """The chaser's current advantage from tyres, in seconds a lap."""
        wear = self.get_column(StrategyPlans.wear) * self.get_column(FeatureRows.tyre_laps)
        tyre_cost = (
            self.get_column(StrategyPlans.new_tyre_pace)
            + wear
            + self.get_column(FeatureRows.wrong_tyre).clip(0, 3)
        )
        return fill_nan(-self.compute_difference(tyre_cost), 0)

    @cached_property
    def rival_traffic(self) -> Array:
        """The rival's proximity to the car ahead, from 0 in clear air to 1 at a gap of 0 s."""
        return np.asarray(np.exp(-fill_nan(self.get_rival_values("interval"), np.inf).clip(0)))

    @cached_property
    def forecast_log_odds(self) -> Array:
        """The log-odds that the chaser finishes ahead, according to the race forecast."""
        scale = np.hypot(*self.get_pair_values(self.get_column(FinishTimeDistribution.scale)))
        probability = compute_student_t_cdf(
            self.compute_advantage(FinishTimeDistribution.seconds) / (2 * scale)
        ).clip(0.005, 0.995)
        return np.asarray(np.log(probability / (1 - probability)))
