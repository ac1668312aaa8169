"""Per-session measurements, the pace filter and the ranking model."""

import numpy as np
import pandas as pd
import pytest

from lapcast.evaluation.weekend_scores import compute_rps
from lapcast.mixed_models import Effect, fit_mixed_model
from lapcast.priors import measure, qualifying, ranking
from lapcast.priors.circuits import CircuitPrior
from lapcast.priors.evidence import QUALIFYING, encode_session_id
from lapcast.priors.pace_filter import (
    DRIVER_EFFECTS,
    OBSERVATION_NOISE,
    SESSION_LEVEL_VARIANCE,
    TEAM_EFFECTS,
    Lineup,
    Observation,
    PaceFilter,
)
from lapcast.race.race import RaceKey
from lapcast.simulation.demo import build_demo_race
from lapcast.training.fit_priors import SHARPNESS, fit_plackett_luce


def get_measure_values(evidence):
    return evidence.measures.set_index("name")["value"]


def test_measure_laps_recovers_simulation_parameters():
    values = get_measure_values(measure.measure_laps(build_demo_race()))
    assert values["pit_loss"] == pytest.approx(CircuitPrior.pit_loss, abs=1.5)
    assert values["fuel"] == pytest.approx(CircuitPrior.fuel, abs=1)
    assert (values["safety_cars"], values["red_flags"]) == (1, 0)


def test_track_evolution_is_separated_from_pace():
    pace = 0.1 * np.arange(20)
    table = pd.DataFrame({"driver_id": list("abcdefghijklmnopqrst"), "team_id": "team"})
    for segment, (name, car_count) in enumerate({"q1": 20, "q2": 15, "q3": 10}.items()):
        table[name] = pd.Series(90 * np.exp((pace[:car_count] - 0.5 * segment) / 100))
    table.loc[0, "q3"] *= 1.03  # an outlier
    evidence = measure.measure_qualifying(RaceKey(2025, 1), "monza", table)
    assert np.allclose(evidence.pace["gap"], pace - pace.mean(), atol=0.02)
    assert get_measure_values(evidence)["track_evolution"] == pytest.approx(0.5, abs=0.02)


def test_qualifying_without_times_yields_no_evidence():
    table = pd.DataFrame(
        {"driver_id": ["a"], "team_id": "t"} | dict.fromkeys(measure.QUALIFYING_SEGMENTS, np.nan)
    )
    assert not measure.measure_qualifying(RaceKey(2025, 1), "monza", table).session_ids


def test_wet_race_measures_only_flag_rates(load_real_race):
    assert set(get_measure_values(measure.measure_laps(load_real_race("2025-1"))).index) == {
        "safety_cars",
        "virtual_safety_cars",
        "red_flags",
    }


def test_kalman_filter_equals_batch_mixed_model():
    rng, cars = np.random.default_rng(0), Lineup(list("abcdef"), list("xxyyzz"))
    gaps, pace_filter = rng.normal(0, 0.1, (5, 6)), PaceFilter()
    for round_number, gap in enumerate(gaps, 1):
        pace_filter.apply_observation(
            Observation(
                encode_session_id(RaceKey(2024, round_number), QUALIFYING), cars, gap, 0 * gap
            )
        )
    table = pd.DataFrame(
        {
            "gap": gaps.ravel(),
            "round": np.arange(5).repeat(6),
            "driver": cars.drivers * 5,
            "team": cars.teams * 5,
        }
    )
    effects = {"level": Effect(by="round", sd=SESSION_LEVEL_VARIANCE**0.5)}
    for by, walks in {"team": TEAM_EFFECTS, "driver": DRIVER_EFFECTS}.items():
        for walk in (walk for walk in walks if walk.qualifying_loading):
            effects[str(walk)] = Effect(
                by,
                sd=walk.sd,
                time_column="round",
                step_sd=walk.step_sd,
                persistence=walk.persistence,
            )
    model = fit_mixed_model(table, "gap", effects, noise_sd=OBSERVATION_NOISE[QUALIFYING][0])
    mean, covariance = model.predict_joint(table["round"] == 4, list(effects)[1:])
    centring_matrix, filtered = np.eye(6) - 1 / 6, pace_filter.predict_pace(cars)
    assert np.allclose(filtered[0][:6], centring_matrix @ mean, atol=1e-4)
    assert np.allclose(
        filtered[1][:6, :6], centring_matrix @ covariance @ centring_matrix, atol=1e-6
    )


def test_plackett_luce_recovers_its_weights():
    rng, true_weights = np.random.default_rng(0), np.array([1.5, -0.5])
    race_features = rng.normal(size=(300, 12, 2))
    races = [cars[(cars @ true_weights + rng.gumbel(size=12)).argsort()] for cars in race_features]
    assert fit_plackett_luce(races, np.ones(300)) / SHARPNESS == pytest.approx(
        true_weights, abs=0.1
    )


def test_last_position_probability_is_softmax_of_scores():
    scores = np.log([1.0, 2.0, 5.0])
    last_position = ranking.estimate_position_probabilities(scores, np.full(3, 1e-9))[:, -1]
    assert last_position == pytest.approx([1 / 8, 2 / 8, 5 / 8], abs=0.015)


def test_rps_is_averaged_over_starters():
    assert compute_rps(np.eye(3), np.array([1, 2, np.nan])) == 0
    assert compute_rps(np.full((3, 3), 1 / 3), np.array([1.0, 2.0, 3.0])) == pytest.approx(2 / 9)


def test_measure_result_estimates_retirement_rates_and_pace():
    result = pd.DataFrame(
        {
            "driver_id": list("abcde"),
            "team_id": ["mclaren", "mclaren", "ferrari", "ferrari", "haas"],
            "status": ["finished", "finished", "retired", "retired", "not started"],
            "position": [2, 1, 3, 4, np.nan],
            "laps": [50, 50, 25, 0, 0],
            "grid": [1, 2, 3, 4, 5],
        }
    )
    evidence = measure.measure_result(RaceKey(2025, 1), "monza", result, np.array([0.0, 1.0]))
    assert evidence.pace.set_index("driver_id")["gap"].to_dict() == {"b": -0.25, "a": 0.25}
    assert evidence.measures.set_index(["name", "of"])["value"].to_dict() == {
        ("retirements", "monza"): 0.4,  # one after lap 1, in 2.5 race distances
        ("first_lap_retirements", "monza"): 0.25,
        ("failures", "ferrari"): 2.0,
        ("failures", "mclaren"): 0.0,
    }


def test_conditional_lap_time_uses_nearest_samples():
    observed = np.linspace(80, 100, 4 * qualifying.NEIGHBOUR_COUNT)
    seconds = np.stack([observed, observed * np.where(observed > 90, 1.05, 1.01)])
    samples = qualifying.QualifyingSamples(seconds, np.ones_like(seconds))
    assert qualifying.estimate_conditional_lap_time(samples, 1, 0, 84) == pytest.approx(84 * 1.01)
    assert qualifying.estimate_conditional_lap_time(samples, 1, 0, 96) == pytest.approx(96 * 1.05)
