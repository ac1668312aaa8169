"""The one forecaster: a pure function of the race as known at each timestamp."""

from collections import defaultdict
from collections.abc import Callable
from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from lapcast.common.paths import MODEL_DIRECTORY
from lapcast.common.schema import Array
from lapcast.common.storage import get_mtime_ns
from lapcast.features.pre_race import PreRace, StartingGrid
from lapcast.features.rows import build_feature_rows
from lapcast.forecasting.contributions import compute_point_contributions, compute_score_seconds
from lapcast.forecasting.finish_times import build_model_rows, predict_finish_times
from lapcast.forecasting.missing_inputs import describe_missing_inputs
from lapcast.forecasting.model import OUTDATED_NOTE, Model, is_outdated, select_model
from lapcast.forecasting.model_rows import ModelRows
from lapcast.forecasting.position_probabilities import compute_position_probabilities
from lapcast.forecasting.preview import GridForecast, compute_grid_forecast
from lapcast.forecasting.row_table import build_row_keys, compute_extra_inputs
from lapcast.forecasting.score_inputs import ScoreInputs
from lapcast.forecasting.targets import DEFAULT_TARGET, compute_position_values
from lapcast.library import Library
from lapcast.library.lineage import list_team_rename_notes
from lapcast.priors import Priors
from lapcast.priors.store import PRIORS_FILE_NAME as PRIORS
from lapcast.race.race import DEMO, Race, RaceKey
from lapcast.race.rules.classification import Classification
from lapcast.race.state import RaceState
from lapcast.race.tower import build_tower_columns

KEY_COLUMNS = ["year", "round", "driver", "lap", "time", "position"]
PUBLIC_COLUMN_PATTERN = r"^(p\d+|p_\w+|shap_\w+|(expected|median)_points|forecast_position)$"
MAX_BATCH_CELLS = 40_000  # timestamps times cars times positions, in the models at once
MAX_TIMESTAMP_COUNT = 2_000  # in one race state, to bound memory

Columns = dict[str, Array]  # each is, or broadcasts to, (timestamp, car)
RowSource = Callable[[slice], ModelRows]  # returns the rows of a batch of timestamps


def select_public_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Select the forecast columns that outside scripts rely on."""
    if not table["has_order"].all():
        table = table.assign(position=table["position"].where(table["has_order"]))
    return table[[*KEY_COLUMNS, *table.filter(regex=PUBLIC_COLUMN_PATTERN)]]


class Forecaster:
    """Forecasts races as tables with a row per timestamp and driver, in race order.

    Beside the public columns they hold the timing tower's (`state`, `laps_done`, `gap`...). With
    `explain` they also hold every feature of `ModelRows` and `FinishTimeDistribution`, and the
    `seconds_column` of each input of the score. The `shap_*` columns add up to `target`.
    """

    target = DEFAULT_TARGET
    _model: Model | None = None

    def __init__(self, library: Library, model_directory: Path = MODEL_DIRECTORY) -> None:
        self.model_directory = model_directory
        self.history, self.priors = library.load_history(), Priors(library, model_directory)
        self.pre_race = PreRace(self.history, self.priors)
        self._forecast_cached_grid = lru_cache(8)(
            lambda grid: compute_grid_forecast(grid.race, self.pre_race)
        )

    def copy_with_target(self, target: str) -> Self:
        """Return a forecaster whose explanations are of the column `target`."""
        forecaster = copy(self)
        forecaster.target = target
        return forecaster

    def copy_with_model(self, model: Model | None) -> Self:
        """Return a forecaster that uses `model` during every race, or the usual ones if None."""
        forecaster = copy(self)
        forecaster._model = model
        return forecaster

    def get_model(self, key: RaceKey) -> Model:
        """Return the model that serves the race `key`."""
        return self._model or select_model(key, self.model_directory)

    def list_notes(self, race: Race) -> list[str]:
        """List what a viewer should know about the data and the model."""
        hindsight = self.get_model(race.key).describe_hindsight(race.key)
        missing = describe_missing_inputs(race, self.history)
        outdated = OUTDATED_NOTE.format(self.model_directory) * is_outdated(self.model_directory)
        renamed = list_team_rename_notes(race.entries, race.key.year) * (race.key != DEMO)
        return [note for note in (*race.notes, *renamed, missing, hindsight, outdated) if note]

    def forecast_grid(self, race: Race) -> GridForecast:
        """Return the preview's probabilities, which are the forecast before the start."""
        return self._forecast_cached_grid(StartingGrid.from_race(race))

    def forecast_timestamps(
        self, race: Race, timestamps: Array | list[float], explain: bool = True
    ) -> pd.DataFrame:
        """Forecast the whole field at each of `timestamps`. `lap` is the leader's."""
        splits = range(MAX_TIMESTAMP_COUNT, len(timestamps), MAX_TIMESTAMP_COUNT)
        chunks = np.split(np.asarray(timestamps), splits)
        tables = [self.forecast_state(RaceState(race, chunk), explain) for chunk in chunks]
        return pd.concat(tables, ignore_index=True) if len(tables) > 1 else tables[0]

    def forecast_laps(self, race: Race, explain: bool = True) -> pd.DataFrame:
        """Forecast the whole field on the grid and at the end of each of the leader's laps."""
        return self.forecast_timestamps(race, race.get_lap_timestamps().to_numpy(), explain)

    def forecast_lap(self, race: Race, lap: int, explain: bool = True) -> pd.DataFrame:
        """Forecast the whole field at the end of the leader's `lap`."""
        return self.forecast_timestamps(race, [race.get_lap_timestamp(lap)], explain)

    def forecast_crossings(
        self, race: Race, explain: bool = False, features: bool = False
    ) -> pd.DataFrame:
        """Forecast each driver as they crossed the line. `lap` is their own.

        With `features`, the table has the columns of `ModelRows` without the cost of `explain`.
        """
        starts = range(0, max(len(race.laps), 1), MAX_TIMESTAMP_COUNT)
        chunks = (slice(start, start + MAX_TIMESTAMP_COUNT) for start in starts)
        tables = [self._forecast_crossing_chunk(race, chunk, explain, features) for chunk in chunks]
        return pd.concat(tables, ignore_index=True)

    def forecast_state(
        self, state: RaceState, explain: bool, rows: ModelRows | None = None
    ) -> pd.DataFrame:
        """Forecast the whole field at each timestamp of `state`, from its `rows` if given."""
        order = np.argsort(state.tower_position)
        timestamp_indices = np.repeat(np.arange(len(order)), order.shape[1])
        get_rows = rows.select_timestamps if rows else self._create_row_source(state)
        return self._build_table(
            state, get_rows, timestamp_indices, order.ravel(), state.lap, explain
        )

    def _forecast_crossing_chunk(
        self, race: Race, chunk: slice, explain: bool, with_features: bool
    ) -> pd.DataFrame:
        state = RaceState(race, race.laps["time"].to_numpy()[chunk])
        cars = state.chart.cars[chunk]
        crossings = np.arange(len(cars))
        get_rows = self._create_row_source(state)
        table = self._build_table(state, get_rows, crossings, cars, state.laps_done, explain)
        if not with_features:
            return table
        columns = get_rows(slice(None)).to_columns()
        return table.join(pd.DataFrame(_select_cells(columns, state.out.shape, crossings, cars)))

    def _create_row_source(self, state: RaceState) -> RowSource:
        """Compute the features of `state` now, and leave the boosters to run batch by batch."""
        features = build_feature_rows(self.pre_race.build_inputs(state))
        model = self.get_model(state.race.key)
        return lambda batch: build_model_rows(features.select_timestamps(batch), model)

    def _build_table(
        self,
        state: RaceState,
        get_rows: RowSource,
        timestamp_indices: Array,
        cars: Array,
        lap: Array,
        explain: bool,
    ) -> pd.DataFrame:
        """Build a row for each of `timestamp_indices`, which must ascend, and `cars`."""
        race, rules = state.race, Classification(state)
        keys = build_row_keys(state) | {
            "lap": lap,
            "position": np.where(state.time <= race.start, race.grid, state.tower_position),
        }
        mask = np.zeros(state.out.shape, bool)
        mask[timestamp_indices, cars] = True
        batch_size = max(MAX_BATCH_CELLS // len(state.car) ** 2, 1)
        batches = []
        for start in range(0, len(mask), batch_size):
            batch = slice(start, start + batch_size)
            explain_mask = mask[batch] if explain else None
            columns = self._forecast_batch(get_rows(batch), rules, batch, explain_mask)
            rows = slice(*np.searchsorted(timestamp_indices, [batch.start, batch.stop]))
            cells = timestamp_indices[rows] - start, cars[rows]
            batches.append(_select_cells(columns, mask[batch].shape, *cells))
        forecast = {name: np.concatenate([each[name] for each in batches]) for name in batches[0]}
        cells = timestamp_indices, cars
        timing = _select_cells(build_tower_columns(state, rules), mask.shape, *cells)
        return _stack_columns(_select_cells(keys, mask.shape, *cells) | forecast | timing)

    def _forecast_batch(
        self, rows: ModelRows, rules: Classification, batch: slice, explain_mask: Array | None
    ) -> Columns:
        """Forecast a batch of timestamps, with contributions for the cars of `explain_mask`."""
        state = rules.state
        race, model = state.race, self.get_model(state.race.key)
        position_values = compute_position_values(self.target, race.key, len(state.car))
        keys = build_row_keys(state) | {"lap": state.lap[batch], "time": state.time[batch]}
        extra_inputs = compute_extra_inputs(model.extra_features, keys, rows)
        finish_times = predict_finish_times(rows, model, extra_inputs)
        matrix = compute_position_probabilities(finish_times, rows.running, rows.position)
        retirement = finish_times.retirement_probability.astype(float)
        model_value = matrix @ position_values
        on_grid = ((state.time <= race.start) | ~state.has_order)[batch, 0]
        on_grid &= ~state.out[batch].any(1)
        if on_grid.any():
            preview = self.forecast_grid(race)
            matrix[on_grid], retirement[on_grid] = (
                preview.position_probabilities,
                preview.retirement_probability,
            )
        columns = rules.compute_columns(matrix, retirement, batch)
        columns["p_retire"] = np.minimum(retirement, 1 - columns["p_points"])
        if explain_mask is not None:
            value_before_rules = matrix @ position_values
            seconds = compute_score_seconds(
                rows, model, finish_times.scale, explain_mask, extra_inputs
            )
            shap = compute_point_contributions(rows, seconds, finish_times, model_value)
            shap["preview"] = value_before_rules - model_value
            shap["rules"] = columns[self.target] - value_before_rules
            columns |= {f"shap_{name}": values for name, values in shap.items()}
            columns["position_value"] = position_values[rows.position.astype(int) - 1]
            columns |= {
                feature.seconds_column: seconds[feature.name]
                for feature in ScoreInputs.list_features()
                if feature.name in seconds
            }
            columns |= finish_times.to_columns() | rows.to_columns()
        return columns


def get_forecaster(library: Library) -> Forecaster:
    """Return the shared forecaster, rebuilt when the library's results or priors change."""
    return _build_forecaster(
        library, get_mtime_ns(library.history_path), get_mtime_ns(library.home / PRIORS)
    )


@lru_cache(maxsize=1)
def _build_forecaster(library: Library, *modification_times: int) -> Forecaster:
    return Forecaster(library)


def _stack_columns(columns: Columns) -> pd.DataFrame:
    """Build `pd.DataFrame(columns)` from one matrix per type, which is faster for a wide table."""
    by_type: defaultdict[np.dtype[np.generic], Columns] = defaultdict(dict)
    for name, values in columns.items():
        by_type[values.dtype][name] = values
    tables = [
        pd.DataFrame(np.array([*group.values()]).T, columns=[*group]) for group in by_type.values()
    ]
    return pd.concat(tables, axis=1).reindex(columns=[*columns])


def _select_cells(
    columns: Columns, shape: tuple[int, ...], timestamp_indices: Array, cars: Array
) -> Columns:
    """Select a cell of each column for each of `timestamp_indices` and `cars`."""
    cells = np.ravel_multi_index((timestamp_indices, cars), shape)
    return {
        name: (values if values.shape == shape else np.broadcast_to(values, shape)).take(cells)
        for name, values in columns.items()
    }
