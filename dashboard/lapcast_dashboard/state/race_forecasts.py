"""A race with its forecasts, and the `LapSnapshot` that both replay and live render."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.common.schema import Array
from lapcast.events.log import EventLog, build_event_log
from lapcast.explanation import timeline
from lapcast.explanation.laps import CarRow as CarRow
from lapcast.explanation.narrator import Narrator
from lapcast.explanation.story import RaceReport
from lapcast.explanation.turning_points import TurningPoint, find_turning_points
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.what_if.outcomes import WhatIfs
from lapcast.race.control.flags import NEUTRALISING_FLAGS
from lapcast.race.race import Race
from lapcast.tactics.battles import list_battles
from lapcast.tactics.next_stops import predict_next_stop_cdf, predict_safety_car_stops
from lapcast.tactics.rejoin import can_stop_and_rejoin, predict_rejoin_positions
from lapcast_dashboard.markup import sanitize_colour

TIME_RESOLUTION_SECONDS = 0.001
SAMPLES_PER_BATCH = 16  # a batch of 16 timestamps takes twice as long as one timestamp


@dataclass(frozen=True, eq=False)
class RaceForecasts:
    """A race and its explained forecast for each lap. Hashed by identity, as a cache key."""

    race: Race
    table: pd.DataFrame  # from `Forecaster.forecast_laps`; a live table may lack laps
    forecaster: Forecaster
    known_until: float = math.inf  # in live, the timestamp at which `race` is already truncated

    @cached_property
    def laps(self) -> list[int]:
        """The lap numbers in `table`, ascending."""
        return [int(lap) for lap in np.unique(self.table["lap"])]

    @property
    def last_lap(self) -> int:
        """The highest lap number in `table`."""
        return self.laps[-1]

    @property
    def last_time(self) -> float:
        """The latest timestamp in `table`."""
        return float(self.table["time"].iloc[-1])

    @cached_property
    def lap_start_times(self) -> "pd.Series[float]":
        """The timestamp at which the leader starts each lap, by lap number.

        Lap 0 is the grid, and the last entry is the leader's final crossing of the line.
        """
        start, laps = self.race.start, self.race.laps
        crossings = laps[np.diff(laps["lap"].cummax(), prepend=0) > 0]
        times = [start, start + TIME_RESOLUTION_SECONDS, *crossings["time"]]
        return pd.Series(times, index=[0, 1, *(crossings["lap"] + 1)])

    @cached_property
    def narrator(self) -> Narrator:
        """The narrator that explains changes between laps of `table`."""
        return Narrator(self.race, self.table)

    @property
    def entries(self) -> dict[str, CarRow]:
        """Each driver's entry, from `index_entries`."""
        return _index_cached_entries(self.race)

    @property
    def notes(self) -> list[str]:
        """The forecaster's notes on this race's data and model."""
        return _list_cached_notes(self.forecaster, self.race)

    def find_lap(self, lap: int, offset: int = 0) -> int:
        """Return the available lap `offset` steps from the last at or before `lap`, clamped."""
        index = max(bisect_right(self.laps, lap) - 1, 0) + offset
        return self.laps[min(max(index, 0), len(self.laps) - 1)]

    def get_snapshot(self, lap: int | None) -> "LapSnapshot":
        """Return the snapshot of the last available lap at or before `lap`; with None, the last."""
        return _get_cached_snapshot(self, self.last_lap if lap is None else self.find_lap(lap))

    def get_lap_timestamp(self, lap: int) -> float:
        """Return the timestamp of the last available lap at or before `lap`."""
        row = self.table["lap"].to_numpy().searchsorted(self.find_lap(lap))
        return float(self.table["time"].iloc[row])

    def find_lap_at(self, time: float) -> int:
        """Return the last lap whose timestamp is at or before `time`, or else the first lap."""
        row = int(self.table["time"].to_numpy().searchsorted(time, "right")) - 1
        return int(self.table["lap"].iloc[max(row, 0)])

    def get_snapshot_at(self, time: float) -> "LapSnapshot":
        """Return the snapshot that live shows at `time`, whose last lap is still in progress."""
        return _build_snapshot_at(self, time)

    def get_sampled_snapshot(self, index: int, interval_seconds: float) -> "LapSnapshot":
        """Return the snapshot at `index * interval_seconds` after lights out.

        Unlike `get_snapshot_at`, it forecasts neighbouring indices in one batch.
        """
        return _build_sampled_snapshot(self, index, interval_seconds)


class LapSnapshot:
    """The race and its forecasts truncated at one lap, so that a page cannot show later events.

    Attributes:
        table: The forecast rows of every lap up to `lap`.
        lap_forecast: The forecast rows of `lap` alone.
        time: The timestamp of `lap_forecast`, in seconds on the laps' clock.
    """

    def __init__(self, forecasts: RaceForecasts, lap: int) -> None:
        self.forecasts, self.lap = forecasts, lap
        laps = forecasts.table["lap"].to_numpy()
        self.table = forecasts.table.iloc[: laps.searchsorted(lap, "right")]
        self.lap_forecast = self.table.iloc[laps.searchsorted(lap) :]  # in race order
        self.laps = [number for number in forecasts.laps if number <= lap]
        self.time = float(self.lap_forecast["time"].iloc[0])
        # Reusing the live race also reuses the lap chart that its forecast built.
        is_truncated = self.time >= forecasts.known_until
        self.race = forecasts.race if is_truncated else forecasts.race.truncate_at(self.time)
        self.entries = forecasts.entries

    @cached_property
    def cars(self) -> dict[str, CarRow]:
        """Each driver's entry merged with their forecast row, in race order."""
        columns = [column for column in self.lap_forecast if not str(column).startswith("shap_")]
        rows = (
            dict(zip(columns, row, strict=True)) for row in self.lap_forecast[columns].to_numpy()
        )
        return {row["driver"]: self.entries[row["driver"]] | row for row in rows}

    @property
    def leader(self) -> CarRow:
        """The first row of `cars`."""
        return next(iter(self.cars.values()))

    @property
    def has_started(self) -> bool:
        """Whether `time` is after lights out."""
        return self.time > self.race.start

    @property
    def has_finished(self) -> bool:
        """Whether any car has taken the chequered flag."""
        return any(car["state"] == "finished" for car in self.cars.values())

    @cached_property
    def events(self) -> EventLog:
        """The events that are known at `time`."""
        return build_event_log(self.forecasts.race).select(until=self.time)

    @cached_property
    def turning_points(self) -> list[TurningPoint]:
        """The turning points up to this lap."""
        return find_turning_points(self.forecasts.narrator, self.lap)

    @cached_property
    def report(self) -> RaceReport:
        """The race report up to this lap."""
        return RaceReport(self.race, self.table, self.forecasts.forecaster)

    @cached_property
    def battles(self) -> list[dict[Any, Any]]:
        """The rows of `list_battles` at this lap."""
        model_directory = self.forecasts.forecaster.model_directory
        battles = list_battles(self.race, self.table, self._next_stop_cdf, model_directory)
        return battles.to_dict("records")

    @cached_property
    def what_ifs(self) -> WhatIfs:
        """The plans and what-ifs at `time`."""
        return WhatIfs(self.forecasts.forecaster, self.race, self.time)

    @cached_property
    def stints(self) -> pd.DataFrame:
        """Every driver's stints so far."""
        return timeline.list_stints(self.race)

    @cached_property
    def neutral_periods(self) -> list[dict[Any, Any]]:
        """The safety car, virtual safety car, red flag and slow periods so far."""
        return timeline.list_neutral_periods(self.race).to_dict("records")

    def find_first_lap(self, time: float) -> int:
        """Find the first lap whose forecast is at or after `time`, or else this lap."""
        index = min(int(self._row_times.searchsorted(time)), len(self.table) - 1)
        return self.laps[index // len(self.lap_forecast)]

    @cached_property
    def _row_times(self) -> Array:
        return self.table["time"].to_numpy()

    def is_out(self, driver: str) -> bool:
        """Return whether `driver` has retired, did not start or is disqualified."""
        return self.cars[driver]["state"] in ("out", "not started")

    def can_stop(self, driver: str) -> bool:
        """Return whether `driver` is on track, with a lap to run after this one."""
        car = self.cars[driver]
        is_racing = not (self.has_finished or car[FeatureRows.red_flag] or car[FeatureRows.in_pit])
        return bool(is_racing and car[FeatureRows.running] and can_stop_and_rejoin(car))

    def list_rejoins(self, driver: str, with_safety_car: bool = False) -> list[dict[Any, Any]]:
        """List the rejoin prediction for a stop by `driver` now.

        `with_safety_car` adds the one under a safety car, which takes a whole what-if to compute.
        """
        if not (self.lap and self.cars[driver]["state"] == "running" and self.can_stop(driver)):
            return []
        rows = self._rejoins + (self._safety_car_rejoins if with_safety_car else [])
        return [row for row in rows if row["driver"] == driver]

    @cached_property
    def _rejoins(self) -> list[dict[Any, Any]]:
        table = predict_rejoin_positions(self.lap_forecast, self._next_stop_cdf[:, 0])
        return table.to_dict("records")

    @cached_property
    def _safety_car_rejoins(self) -> list[dict[Any, Any]]:
        if self.leader["flag"] in NEUTRALISING_FLAGS or self.leader[FeatureRows.safety_car]:
            return []
        try:
            stop_probability = predict_safety_car_stops(self.what_ifs, self.lap_forecast)
        except LapcastError:  # the what-if is refused, as after an abandonment
            return []
        table = predict_rejoin_positions(self.lap_forecast, stop_probability, safety_car=True)
        return table.to_dict("records")

    @cached_property
    def _next_stop_cdf(self) -> Array:
        return predict_next_stop_cdf(self.forecasts.forecaster, self.race, self.lap_forecast)

    def pivot_by_driver(self, column: str) -> dict[str, Array]:
        """Return `column` by driver, as arrays of shape `(lap + 1,)` with NaN for missing laps."""
        values = np.full((len(self.race.entries), self.lap + 1), np.nan)
        values[self._car_indices, self.table["lap"].to_numpy()] = self.table[column].to_numpy()
        return dict(zip(self.entries, values, strict=True))

    @cached_property
    def _car_indices(self) -> Array:
        return self.race.get_car_indices(self.table["driver"])


def index_entries(entries: pd.DataFrame) -> dict[str, CarRow]:
    """Return the rows of `entries` by driver, with display defaults and `is_second_car`.

    The car of a team that starts further back is its second car, and is drawn dashed.
    """
    columns = list(entries)
    rows = [dict(zip(columns, row, strict=True)) for row in entries.to_numpy()]
    seen_team_ids = set()
    for index in np.argsort(entries["grid"].to_numpy(), kind="stable"):
        row = rows[index]
        row["is_second_car"] = row["team_id"] in seen_team_ids
        row["colour"] = sanitize_colour(row["colour"])
        row["name"] = row["driver"] if pd.isna(row["name"]) else row["name"]
        row["team"] = "" if pd.isna(row["team"]) else row["team"]
        seen_team_ids.add(row["team_id"])
    return {row["driver"]: row for row in rows}


@lru_cache(maxsize=8)
def _index_cached_entries(race: Race) -> dict[str, CarRow]:
    return index_entries(race.entries)


@lru_cache(maxsize=8)
def _build_snapshot_at(forecasts: RaceForecasts, time: float) -> LapSnapshot:
    current = forecasts.forecaster.forecast_timestamps(forecasts.race, [time])
    return _build_snapshot_from_rows(forecasts, current)


@lru_cache(maxsize=8)
def _build_sampled_snapshot(
    forecasts: RaceForecasts, index: int, interval_seconds: float
) -> LapSnapshot:
    batch_index, offset = divmod(index, SAMPLES_PER_BATCH)
    batch, car_count = (
        _forecast_batch(forecasts, batch_index, interval_seconds),
        len(forecasts.entries),
    )
    return _build_snapshot_from_rows(
        forecasts, batch.iloc[offset * car_count : (offset + 1) * car_count]
    )


@lru_cache(maxsize=16)
def _forecast_batch(
    forecasts: RaceForecasts, batch_index: int, interval_seconds: float
) -> pd.DataFrame:
    indices = SAMPLES_PER_BATCH * batch_index + np.arange(SAMPLES_PER_BATCH)
    timestamps = forecasts.race.start + interval_seconds * indices
    return forecasts.forecaster.forecast_timestamps(forecasts.race, timestamps)


def _build_snapshot_from_rows(forecasts: RaceForecasts, current: pd.DataFrame) -> LapSnapshot:
    """Build a snapshot of the earlier laps of `forecasts`, then the one timestamp of `current`."""
    lap = int(current["lap"].iloc[0])
    completed = forecasts.table.iloc[: forecasts.table["lap"].to_numpy().searchsorted(lap)]
    table = pd.concat([completed, current], ignore_index=True)
    return LapSnapshot(replace(forecasts, table=table), lap)


_get_cached_snapshot = lru_cache(maxsize=12)(LapSnapshot)
_list_cached_notes = lru_cache(maxsize=8)(Forecaster.list_notes)
