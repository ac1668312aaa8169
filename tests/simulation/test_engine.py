from dataclasses import replace

import numpy as np
import pytest

from lapcast.evaluation.weekend_scores import simulate_event_counts
from lapcast.features.pre_race import PreRace
from lapcast.forecasting.grid_state import build_grid_state
from lapcast.library.history import History
from lapcast.priors.circuits import CircuitPrior
from lapcast.race.control.flags import Flag
from lapcast.simulation import engine
from lapcast.simulation.demo import build_demo_race
from lapcast.simulation.draws import sample_draws
from lapcast.simulation.passing import compute_following_gap, compute_lap_pass_probability
from lapcast.simulation.stops import NEVER_LAP, sample_stops


@pytest.fixture(scope="module")
def create_state(priors):
    def create_for_race(race):
        return build_grid_state(race, PreRace(History(), priors).get_knowledge(race), priors)

    return create_for_race


@pytest.fixture(scope="module")
def grid_state(create_state):
    return create_state(build_demo_race())


def sample_draws_without_incidents(state, run_count=100):
    draws = sample_draws(state, run_count, np.random.default_rng(0))
    draws.deployed_flag[:] = Flag.GREEN
    draws.retirement_lap[:] = draws.incident_lap[:] = draws.penalty_lap[:] = NEVER_LAP
    return draws


def record_laps(state, flag=Flag.GREEN, flag_lap_index=0):
    """Return the gaps and the mask of stops, each as `(lap, car, run)`."""
    draws = sample_draws_without_incidents(state)
    draws.deployed_flag[flag_lap_index], draws.flag_duration_laps[:, Flag.SAFETY_CAR] = flag, 4
    return record_draws(state, draws)


def record_draws(state, draws):
    """Return the result of `record_laps` for `draws`."""
    gaps, stops = np.zeros((2, state.distance, *draws.pace.shape))
    for index, lap in enumerate(engine.simulate_laps(state, draws)):
        gaps[index] = lap.gap
        stops[index].put(lap.stop_indices, 1)
    return gaps, stops > 0


def test_the_running_order_equals_argsort():
    gap = np.random.default_rng(0).permuted(np.tile(np.arange(40) * 0.05, (30, 1)), axis=1).T
    assert (engine.compute_running_order(gap.astype(np.float32)) == gap.argsort(0)).all()


def test_sampled_stops_follow_the_plans(grid_state):
    plans, stops = grid_state.plans, sample_stops(grid_state, 4000, np.random.default_rng(0))
    assert stops.stop_count.mean(1) == pytest.approx(plans.stop_count @ plans.probability, abs=0.05)
    expected = (plans.probability * plans.first_stop_cdf[..., 19]).sum(0)
    assert (stops.lap[0] <= 19).mean(1) == pytest.approx(expected, abs=0.05)
    assert ((stops.lap < grid_state.distance - 1).sum(0) == stops.stop_count).all()


def test_the_cars_of_one_run_mostly_make_the_same_number_of_stops(grid_state):
    count = sample_stops(grid_state, 1000, np.random.default_rng(0)).stop_count
    assert count.var(0).mean() < 0.6 * count.var()


def test_every_car_uses_two_compounds(grid_state):
    stops = sample_stops(grid_state, 500, np.random.default_rng(0))
    is_used = np.arange(len(stops.tyre))[:, None, None] <= stops.stop_count
    assert ((stops.tyre != stops.tyre[0]) & is_used).any(0).all()


@pytest.mark.parametrize("flag", [Flag.GREEN, Flag.SAFETY_CAR])
def test_the_stint_limit_of_qatar_2023_is_enforced(create_state, load_real_race, flag):
    state = create_state(load_real_race("2023-17"))
    stops = record_laps(state, flag, 1)[1]
    windows = np.lib.stride_tricks.sliding_window_view(stops[:-1], int(state.max_stint_laps), 0)
    assert windows.any(-1).all()


@pytest.mark.parametrize("flag", [Flag.VSC, Flag.SAFETY_CAR, Flag.RED])
def test_a_flag_brings_stops_forward_and_cancels_none(grid_state, flag):
    green, neutralised = record_laps(grid_state)[1], record_laps(grid_state, flag, 14)[1]
    assert neutralised[14].mean() > 4 * green[14].mean()
    assert (neutralised.sum(0) >= green.sum(0)).all()


def test_a_late_safety_car_adds_stops_only_if_tyres_wear(grid_state):
    def count_extra_stops(wear):
        state = replace(grid_state, wear=np.full_like(grid_state.wear, wear))
        green, neutralised = record_laps(state)[1], record_laps(state, Flag.SAFETY_CAR, 42)[1]
        return (neutralised.sum(0) - green.sum(0)).mean()

    assert count_extra_stops(0.02) == 0
    assert count_extra_stops(0.15) > 0.3


@pytest.mark.parametrize(("loss_seconds", "extra_stop_count"), [(10, 0), (60, 1)])
def test_an_incident_adds_a_stop_if_it_loses_more_than_one(
    grid_state, loss_seconds, extra_stop_count
):
    draws, lap_index = sample_draws_without_incidents(grid_state), grid_state.distance - 2
    car = grid_state.grid.argmax()
    gaps, stops = record_draws(grid_state, draws)
    draws.incident_lap[car], draws.incident_seconds[car] = lap_index, loss_seconds
    incident_gaps, incident_stops = record_draws(grid_state, draws)
    assert np.median((incident_stops.sum(0) - stops.sum(0))[car]) == extra_stop_count
    assert np.median((incident_gaps - gaps)[lap_index, car]) == pytest.approx(loss_seconds, abs=1)


def test_incidents_are_as_frequent_as_in_the_forecast(grid_state):
    state = replace(grid_state, grand_prix_laps=grid_state.distance)
    has_incident = sample_draws(state, 4000, np.random.default_rng(0)).incident_lap != NEVER_LAP
    assert has_incident.mean(1) == pytest.approx(state.incident_probability, abs=0.02)


@pytest.mark.parametrize(("passes", "advantage"), [(0.033, 1.2), (0.033, 2.0), (0.008, 3.0)])
def test_simulated_passes_match_the_lap_pass_probability(grid_state, passes, advantage):
    circuit = CircuitPrior(passes=passes)
    state = replace(grid_state, circuit=circuit)
    draws = sample_draws_without_incidents(state, 2000)
    draws.grid[:] = np.arange(20)[:, None]
    draws.launch_noise[:] = draws.lap_noise[:] = draws.pace[:] = 0
    # The start leaves car 1 a grid slot behind car 0, which differs from the following gap.
    extra_gap = engine.GRID_SLOT_SECONDS - compute_following_gap(circuit.passing_difficulty)
    draws.pace[1] = -(advantage + extra_gap)
    gaps, stops = (each[:2, :2] for each in record_draws(state, draws))
    has_passed = (gaps[1, 1] < gaps[1, 0])[~stops.any((0, 1))]
    expected = compute_lap_pass_probability(np.array(advantage), circuit.passing_difficulty)
    assert 0.1 < expected < 0.9
    assert has_passed.mean() == pytest.approx(expected, abs=0.04)


def test_a_safety_car_closes_the_field_to_the_queue_spacing(grid_state):
    gaps = np.sort(record_laps(grid_state, Flag.SAFETY_CAR, 14)[0], 1)
    assert np.median(gaps[13]) > 10
    assert np.median(np.diff(gaps[17], axis=0)) == pytest.approx(
        grid_state.queue_spacing_seconds, abs=0.01
    )


def test_a_tyre_change_under_a_red_flag_costs_no_position(grid_state):
    gaps, stops = record_laps(grid_state, Flag.RED, 3)
    assert stops[3].all()
    assert (gaps[3].argsort(0) == gaps[2].argsort(0)).all()


def test_a_fast_car_gains_few_positions_where_passing_is_difficult(grid_state):
    last_car = grid_state.grid.argmax()

    def compute_podium_probability(passes):
        pace = np.where(np.arange(20) == last_car, -1.5, 0)
        state = replace(grid_state, pace=pace, circuit=CircuitPrior(passes=passes))
        draws = sample_draws_without_incidents(state, 300)
        return engine.simulate_position_probabilities(state, draws)[last_car, :3].sum()

    assert compute_podium_probability(0.003) < 0.3 < 0.7 < compute_podium_probability(0.06)


@pytest.mark.parametrize("name", ["2024-1", "2024-7", "2024-13"])
def test_the_passing_rate_is_near_the_circuit_prior(create_state, load_real_race, name):
    state = create_state(load_real_race(name))
    assert simulate_event_counts(state)["passes"] == pytest.approx(state.circuit.passes, rel=0.4)


def test_the_order_is_firmer_at_monaco_than_at_bahrain(create_state, load_real_race):
    def compute_mean_position_change(name):
        """Compute it with no retirement, incident or flag, which no circuit prevents."""
        state = create_state(load_real_race(name))
        draws = sample_draws_without_incidents(state, 500)
        changes = np.abs(np.arange(20) - state.grid.argsort().argsort()[:, None])
        return (engine.simulate_position_probabilities(state, draws) * changes).sum(1).mean()

    monaco, bahrain = map(compute_mean_position_change, ("2024-8", "2024-1"))
    assert monaco < 0.7 * bahrain


def test_the_safety_car_probability_matches_the_sampled_flags(grid_state):
    flags = sample_draws(grid_state, 4000, np.random.default_rng(0)).deployed_flag
    distance = grid_state.distance
    for lap in (0, 30):
        expected = grid_state.circuit.compute_safety_car_probability(lap, distance - lap, distance)
        assert (flags[lap:] == Flag.SAFETY_CAR).any(0).mean() == pytest.approx(expected, abs=0.03)
