"""Pre-race forecasts: from the starting grid, or before qualifying."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lapcast.catalog import resolve_upcoming_race
from lapcast.common.schema import Array
from lapcast.features.pre_race import PreRace
from lapcast.features.recent_results import compute_form_features
from lapcast.forecasting.grid_state import build_grid_state
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.priors import Priors, qualifying, ranking
from lapcast.priors.race_pace import RACE_DAY_SD_PERCENT
from lapcast.priors.store import PacePosterior
from lapcast.race import position_matrix, reference_data
from lapcast.race.race import Race, RaceKey
from lapcast.race.rules.points import get_full_points
from lapcast.simulation.draws import sample_draws
from lapcast.simulation.engine import simulate_position_probabilities

RUN_COUNT = 5000
SIMULATOR_WEIGHT = 0.5  # in the blend with the Plackett-Luce model; assumed
QUALIFYING_QUANTILES = {"qualifying_low": 0.1, "qualifying_time": 0.5, "qualifying_high": 0.9}


class GridForecast(NamedTuple):
    """The forecast on the starting grid. Rows are in the order of the entries."""

    position_probabilities: Array  # (car, position): the blend of the two models below
    retirement_probability: Array
    simulated: Array
    plackett_luce: Array


def compute_grid_forecast(race: Race, pre_race: PreRace) -> GridForecast:
    """Compute the forecast for lap 0, from only the race's entries, circuit and distance."""
    if not race.has_grid:
        return forecast_before_qualifying(race, pre_race)
    priors = pre_race.priors
    _, pace_posterior, _ = knowledge = pre_race.get_knowledge(race)
    state = build_grid_state(race, knowledge, priors)
    draws = sample_draws(state, RUN_COUNT, np.random.default_rng(0))
    simulated = simulate_position_probabilities(state, draws)
    weights = ranking.load_weights(priors.model_directory, race.key.year)
    plackett_luce = ranking.estimate_position_probabilities(
        ranking.build_features(state.grid, pace_posterior, state.circuit) @ weights,
        pace_posterior.retirement_probability,
    )
    blend = SIMULATOR_WEIGHT * simulated + (1 - SIMULATOR_WEIGHT) * plackett_luce
    return GridForecast(blend, pace_posterior.retirement_probability, simulated, plackett_luce)


def forecast_before_qualifying(race: Race, pre_race: PreRace) -> GridForecast:
    """Compute the race's probabilities from simulated grids, ignoring any that `race` has."""
    _, simulated, retirement_probability = _simulate_weekends(
        race, pre_race.priors, pre_race.history, with_lap_times=False
    )
    return GridForecast(simulated, retirement_probability, simulated, simulated)


def build_preview(key: RaceKey, library: Library, before_qualifying: bool = False) -> pd.DataFrame:
    """Build the table of `build_race_preview` for the race `key`, stored or not."""
    history = library.load_history()
    return build_race_preview(
        resolve_upcoming_race(key, library, history), Priors(library), history, before_qualifying
    )


def build_race_preview(
    race: Race, priors: Priors, history: History, before_qualifying: bool = False
) -> pd.DataFrame:
    """Build the pre-race forecast: a row per driver, by descending expected points.

    If `race` has no grid, the result is that of `before_qualifying`.
    """
    if before_qualifying or not race.has_grid:
        return _build_preview_table(race, _build_pre_qualifying_columns(race, priors, history))
    forecast = compute_grid_forecast(race, PreRace(history, priors))
    return _build_preview_table(race, _build_grid_columns(race, forecast))


def build_compared_preview(race: Race, forecast: GridForecast, pre_race: PreRace) -> pd.DataFrame:
    """Build the preview of the grid's `forecast`, and add what was expected before qualifying.

    The added columns are `pre_qualifying_expected_points` and `pre_qualifying_p_win`.
    """
    earlier = _build_grid_columns(race, forecast_before_qualifying(race, pre_race))
    comparison = {f"pre_qualifying_{name}": earlier[name] for name in ("expected_points", "p_win")}
    return _build_preview_table(race, _build_grid_columns(race, forecast) | comparison)


def _build_grid_columns(race: Race, forecast: GridForecast) -> dict[str, Array]:
    return {
        "position": race.grid,
        **position_matrix.compute_forecast_columns(
            forecast.position_probabilities,
            forecast.retirement_probability,
            get_full_points(race.key, len(race.entries)),
        ),
        "p_win_simulated": forecast.simulated[:, 0],
        "p_win_plackett_luce": forecast.plackett_luce[:, 0],
    }


def _build_preview_table(race: Race, columns: dict[str, Array]) -> pd.DataFrame:
    key_columns = {
        "year": race.key.year,
        "round": race.key.round,
        "driver": race.entries["driver"],
        "lap": 0,
    }
    table = pd.DataFrame(key_columns | columns).assign(p_finish=1 - columns["p_retire"])
    return table.sort_values("expected_points", ascending=False, kind="stable", ignore_index=True)


def sample_weekends(
    race: Race, priors: Priors, pace_posterior: PacePosterior, with_lap_times: bool = True
) -> tuple[qualifying.QualifyingSamples, Array]:
    """Sample qualifying sessions and the corresponding race pace from a pre-qualifying posterior.

    Without `with_lap_times`, the sessions' `seconds` are NaN. Their positions are the same, and
    the circuit's lap-time level, which is slow to fit, is not needed.

    Returns:
        The sessions, and the race pace as `(car, run)`, in percent of a lap time.
    """
    rng, car_count = np.random.default_rng(1), len(race.entries)
    covariance = pace_posterior.covariance + np.diag(
        np.repeat([1e-6, RACE_DAY_SD_PERCENT**2], car_count)
    )
    pace = np.linalg.cholesky(covariance) @ rng.standard_normal((2 * car_count, RUN_COUNT))
    pace += np.append(pace_posterior.qualifying_pace, pace_posterior.race_pace)[:, None]
    evidence = priors.evidence
    lap_time_level = (
        qualifying.estimate_lap_time_level(evidence, race.key, race.circuit_id)
        if with_lap_times
        else (np.nan, 0.0)
    )
    evolution = qualifying.estimate_track_evolution(evidence, race.key)
    qualifying_pace, race_pace = np.split(pace, 2)
    sessions = qualifying.simulate_qualifying(qualifying_pace, lap_time_level, evolution, rng)
    return sessions, race_pace


def _simulate_weekends(
    race: Race, priors: Priors, history: History, with_lap_times: bool = True
) -> tuple[qualifying.QualifyingSamples, Array, Array]:
    """Simulate qualifying, and then a race from each sampled grid.

    Returns:
        The sessions, the `(car, position)` probabilities and the retirement probabilities.
    """
    pace_posterior = priors.estimate_pace_posterior(
        race.key, race.entries, history, race.circuit_id, True
    )
    sessions, pace = sample_weekends(race, priors, pace_posterior, with_lap_times)
    # The plans are those of the expected grid, and use nothing from the weekend.
    race_spec = reference_data.get_race_spec(race.key, race.circuit_id)
    entries = race.entries.assign(grid=sessions.position.mean(1).argsort().argsort() + 1)
    expected_race = Race(
        race.key, race.name, race.circuit_id, race_spec.planned_laps, 0.0, race.source, entries
    )
    form = compute_form_features(race.key, entries, History())
    circuit = priors.estimate_circuit_prior(race.key, race.circuit_id)
    state = build_grid_state(expected_race, (form, pace_posterior, circuit), priors)
    draws = sample_draws(state, RUN_COUNT, np.random.default_rng(0))
    draws.grid[:], draws.pace[:] = sessions.position, pace * race_spec.lap_seconds / 100
    simulated = simulate_position_probabilities(state, draws)
    return sessions, simulated, pace_posterior.retirement_probability


def _build_pre_qualifying_columns(race: Race, priors: Priors, history: History) -> dict[str, Array]:
    sessions, position_probabilities, retirement_probability = _simulate_weekends(
        race, priors, history
    )
    return {
        **{
            name: np.quantile(sessions.seconds, quantile, 1)
            for name, quantile in QUALIFYING_QUANTILES.items()
        },
        "p_pole": (sessions.position == 1).mean(1),
        **position_matrix.compute_forecast_columns(
            position_probabilities,
            retirement_probability,
            get_full_points(race.key, len(race.entries)),
        ),
    }
