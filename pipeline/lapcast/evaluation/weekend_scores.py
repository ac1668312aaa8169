"""Per-race scores of the previews and the simulator, each with a simple baseline."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lapcast.common.arrays import shift_right
from lapcast.common.schema import Array
from lapcast.features.pre_race import PreRace
from lapcast.forecasting import preview
from lapcast.forecasting.grid_state import build_grid_state
from lapcast.library.history import History
from lapcast.priors import Priors, measure, qualifying
from lapcast.race.control.flags import Flag
from lapcast.race.lap_chart import LapChart
from lapcast.race.race import MAX_CARS, Race
from lapcast.simulation import engine
from lapcast.simulation.draws import sample_draws
from lapcast.simulation.state import SimulationState
from lapcast.simulation.stops import NEVER_LAP

Row = dict[str, Any]
FIRST_LOOKUP_SEASON = 2014
EVENT_COUNT_RUN_COUNT = 200


def get_official_positions(race: Race, history: History) -> Array:
    """Return each entry's official position, or NaN for a non-starter, as `(car,)`."""
    result = history.get_result(race.key).set_index("driver_id")["position"]
    return np.asarray(race.entries["driver_id"].map(result).rank(), float)


def compute_rps(probabilities: Array, positions: Array) -> float:
    """Compute the ranked probability score over the cars that started.

    Args:
        probabilities: Finishing probabilities, as `(car, position)`.
        positions: Finishing positions from 1, or NaN for a non-starter, as `(car,)`.
    """
    started = np.isfinite(positions)
    thresholds = np.arange(1, started.sum())
    forecast_cdf = probabilities[started].cumsum(axis=1)[:, : len(thresholds)]
    observed_cdf = positions[started, None] <= thresholds
    return float(np.square(forecast_cdf - observed_cdf).mean())


def compute_lookup_probabilities(past: Iterable[tuple[Array, Array]], slots: Array) -> Array:
    """Compute the empirical distribution of finishing positions for cars in `slots`.

    A slot that does not occur in `past` takes the distribution of the nearest lower slot that does.

    Args:
        past: Each earlier race's slots and finishing positions, both as `(car,)`.
        slots: Grid slots, as `(car,)`.

    Returns:
        Probabilities, as `(car, position)`.
    """
    counts = np.zeros((MAX_CARS + 1, MAX_CARS + 1))
    for past_slots, positions in past:
        started = np.isfinite(positions)
        np.add.at(counts, (past_slots[started], positions[started].astype(int)), 1)
    seen_slots = np.where(counts.any(axis=1), np.arange(len(counts)), 0)
    nearest_seen = np.maximum.accumulate(seen_slots)
    rows = counts[nearest_seen[slots], 1:] + 1e-9
    return np.asarray(rows / rows.sum(1, keepdims=True))


def score_grid_forecasts(race: Race, priors: Priors, history: History, past: list[Race]) -> Row:
    """Compute the RPS of each forecast from the grid, and of the grid lookup fitted on `past`."""
    forecast = preview.compute_grid_forecast(race, PreRace(history, priors))
    positions = get_official_positions(race, history)
    baseline = compute_lookup_probabilities(
        ((past_race.grid, get_official_positions(past_race, history)) for past_race in past),
        race.grid,
    )
    return {
        "grid lookup": compute_rps(baseline, positions),
        "Plackett-Luce": compute_rps(forecast.plackett_luce, positions),
        "simulator": compute_rps(forecast.simulated, positions),
        "blend": compute_rps(forecast.position_probabilities, positions),
    }


def score_qualifying_forecasts(race: Race, priors: Priors, history: History) -> Iterator[Row]:
    """Yield the lap-time errors, in percent of the best lap, for each driver who set a time."""
    pace_posterior = priors.estimate_pace_posterior(
        race.key, race.entries, history, race.circuit_id, True
    )
    session, _ = preview.sample_weekends(race, priors, pace_posterior)
    times = history.qualifying.assign(
        best=history.qualifying[list(measure.QUALIFYING_SEGMENTS)].min(axis=1)
    )
    times = times.merge(history.calendar[["year", "round", "circuit_id"]])
    at_circuit = times[times["circuit_id"] == race.circuit_id]
    last_year_median = at_circuit.loc[at_circuit["year"] == race.key.year - 1, "best"].median()
    this_weekend = at_circuit[
        (at_circuit["year"] == race.key.year) & (at_circuit["round"] == race.key.round)
    ]
    best = (
        race.entries["driver_id"]
        .map(this_weekend.groupby("driver_id")["best"].min())
        .to_numpy(float)
    )
    low, median, high = np.quantile(session.seconds, list(preview.QUALIFYING_QUANTILES.values()), 1)
    teams, timed_cars = race.entries["team_id"].to_numpy(), np.flatnonzero(np.isfinite(best))
    for car in timed_cars:
        predictions = {
            "nothing from the weekend": median[car],
            "last year's median": last_year_median,
        }
        for teammate in timed_cars[(teams[timed_cars] == teams[car]) & (timed_cars != car)]:
            predictions["given the team-mate"] = qualifying.estimate_conditional_lap_time(
                session, int(car), int(teammate), best[teammate]
            )
            predictions["copying the team-mate"] = best[teammate]
        errors = {
            name: 100 * abs(prediction / best[car] - 1) for name, prediction in predictions.items()
        }
        yield errors | {"inside the 80% interval": 100.0 * (low[car] <= best[car] <= high[car])}


def compare_event_counts(race: Race, priors: Priors, history: History) -> Iterator[Row]:
    """Yield each observed event count with its mean over races simulated from the grid."""
    chart, result = LapChart(race), history.get_result(race.key)
    observed = {name: value for name, (value, _) in measure.measure_circuit(chart).items()}
    observed["retirements"] = (result["status"] == "retired").sum()
    state = build_grid_state(race, PreRace(history, priors).get_knowledge(race), priors)
    for name, value in simulate_event_counts(state).items():
        if name in observed:
            scale, label = (100, "passes per 100 laps raced") if name == "passes" else (1, name)
            yield {
                "circuits": "street" if chart.spec.street else "permanent",
                "count": label.replace("_", " "),
                "real": scale * observed[name],
                "simulated": scale * value,
            }


def simulate_event_counts(state: SimulationState) -> dict[str, float]:
    """Compute mean simulated event counts, defined as in `measure.measure_circuit`."""
    draws = sample_draws(state, EVENT_COUNT_RUN_COUNT, np.random.default_rng(0))
    gap, stop = np.zeros((2, state.distance, *draws.pace.shape))
    flag = np.zeros((state.distance, 1, EVENT_COUNT_RUN_COUNT))
    for index, lap in enumerate(engine.simulate_laps(state, draws)):
        gap[index], flag[index] = lap.gap, lap.flag
        stop[index].put(lap.stop_indices, 1)
    gap, stop, flag = gap.T, stop.T > 0, flag.T  # (run, car, lap)
    laps = np.arange(state.distance)
    has_incident = (draws.retirement_lap.T[..., None] <= laps) | (
        draws.incident_lap.T[..., None] == laps
    )
    is_disrupted = stop | (flag != Flag.GREEN)
    is_racing = ~(is_disrupted | shift_right(is_disrupted, True) | has_incident)
    new_flag = np.where(flag != shift_right(flag, 0), flag, 0)
    return {
        "stops": (stop & (flag != Flag.RED)).sum(-1)[draws.retirement_lap.T == NEVER_LAP].mean(),
        "passes": sum(map(measure.count_passes, gap, is_racing)) / is_racing.sum(),
        "safety_cars": (new_flag == Flag.SAFETY_CAR).sum() / EVENT_COUNT_RUN_COUNT,
        "virtual_safety_cars": (new_flag == Flag.VSC).sum() / EVENT_COUNT_RUN_COUNT,
        "red_flags": (new_flag == Flag.RED).sum() / EVENT_COUNT_RUN_COUNT,
        "retirements": (draws.retirement_lap != NEVER_LAP).sum() / EVENT_COUNT_RUN_COUNT,
    }
