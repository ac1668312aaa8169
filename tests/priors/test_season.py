"""The season's level filter, its fit and its features, on invented histories."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lapcast.features.pre_race import PreRace
from lapcast.features.rows import build_feature_rows
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.priors import Priors, gather, measure, season, store
from lapcast.priors.evidence import LAPS, RESULT, Evidence, Measurements, encode_session_id
from lapcast.priors.level_filter import INITIAL_LEVEL_VARIANCE, Variances, run_level_filter
from lapcast.priors.season import SeasonFactors
from lapcast.race.race import DEMO, RaceKey
from lapcast.race.state import RaceState
from lapcast.simulation.demo import build_demo_race
from lapcast.training.fit_season import fit_variances, write_season_variances

ROUND_COUNT = 20
CAR_COUNT = 20
VARIANCES = Variances(
    noise=0.04, circuit=0.02, race_step=1e-4, season_step=0.003, rule_change_step=0.05
)


def list_keys(*years):
    return [RaceKey(year, number) for year in years for number in range(1, ROUND_COUNT + 1)]


def build_measurements(keys, values):
    """Build a series in which each round has its own circuit."""
    return Measurements(
        np.array([encode_session_id(key, LAPS) for key in keys]),
        np.array([f"circuit_{key.round}" for key in keys], object),
        np.asarray(values, float),
        np.ones(len(keys)),
    )


def build_passing_evidence(keys, rates):
    table = pd.DataFrame(build_measurements(keys, rates)._asdict())
    return Evidence(measures=table.assign(name="passes"))


def build_result_evidence(keys, retirement_count, grid_noise_sd):
    """Measure invented results, in which the last `retirement_count` cars stop at half distance."""
    rng, positions = np.random.default_rng(0), np.arange(1, CAR_COUNT + 1)
    finished = positions <= CAR_COUNT - retirement_count
    result = pd.DataFrame(
        {
            "sprint": False,
            "driver_id": [f"driver_{position}" for position in positions],
            "team_id": [f"team_{position % 10}" for position in positions],
            "position": positions,
            "status": np.where(finished, "finished", "retired"),
            "laps": np.where(finished, 60, 30),
        }
    )
    results = pd.concat(
        result.assign(
            year=key.year,
            round=key.round,
            grid=rng.normal(positions, grid_noise_sd).argsort().argsort() + 1,
        )
        for key in keys
    )
    history = History(results=results.reset_index(drop=True))
    return Evidence.from_parts(gather.iter_history_evidence(history, Evidence(), range(10**9)))


def build_priors(directory, *parts):
    """Build priors on a model directory that has only evidence, as an earlier release wrote."""
    Evidence.from_parts(parts).write_file(directory / store.PRIORS_FILE_NAME)
    return Priors(Library(), directory)


def compute_season_features(priors, key):
    race = replace(build_demo_race(), key=key)
    inputs = PreRace(History(), priors).build_inputs(RaceState(race, np.array([race.start + 600])))
    rows = build_feature_rows(inputs)
    return rows.season_retirement_log_odds[0, 0], rows.season_log_dispersion[0, 0]


def test_filter_equals_gaussian_conditioning_if_no_circuit_repeats():
    keys = [RaceKey(2020, 1), RaceKey(2020, 2), RaceKey(2021, 3), RaceKey(2022, 4)]
    series = build_measurements(keys, [0.3, -0.1, 0.2, 0.6])
    series = series._replace(weight=np.array([1, 0.5, 1, 1]))
    steps = 1e-4 + np.array([0, 0, 0.003, 0.003 + 0.05])
    level_variances = INITIAL_LEVEL_VARIANCE + steps.cumsum()
    covariance = np.minimum.outer(level_variances, level_variances)
    covariance += np.diag(0.02 + 0.04 / series.weight)
    weights = np.linalg.solve(covariance, series.value)
    log_determinant = np.linalg.slogdet(2 * np.pi * covariance)[1]

    result = run_level_filter(series, VARIANCES)
    assert result.level == pytest.approx(level_variances @ weights)
    expected = -(log_determinant + series.value @ weights) / 2
    assert result.log_likelihoods.sum() == pytest.approx(expected)


def test_level_adapts_faster_after_a_season_boundary_and_fastest_after_a_rule_change():
    def compute_level_after_shift(keys):
        values = np.arange(len(keys)) >= len(keys) - 3
        return run_level_filter(build_measurements(keys, values), VARIANCES).level

    within_season = compute_level_after_shift(list_keys(2018, 2019, 2020))
    new_season = compute_level_after_shift(list_keys(2019, 2020, 2021)[:43])
    new_rules = compute_level_after_shift(list_keys(2020, 2021, 2022)[:43])
    assert 0 < within_season < new_season < 0.5 < new_rules < 1


def test_level_ignores_a_known_circuit_effect():
    keys = list_keys(2018, 2019, 2020, 2021)
    series = build_measurements(keys, [-0.8 * (key.round == ROUND_COUNT) for key in keys])
    variances = VARIANCES._replace(circuit=0.1)
    unknown_circuit = series._replace(of=np.append(series.of[:-1], "new"))
    errors = [run_level_filter(each, variances).errors[-1] for each in (series, unknown_circuit)]
    assert abs(errors[0]) < 0.15 and errors[1] < -0.7


def test_fit_recovers_simulated_variances():
    rng, keys = np.random.default_rng(1), list_keys(*range(1980, 2020))
    is_rule_change = [key.round == 1 and key.year in (1983, 1989, 1994, 1998, 2006) for key in keys]
    levels = np.cumsum(rng.normal(0, 0.01, len(keys)) + 0.6 * np.array(is_rule_change))
    effects = np.tile(rng.normal(0, 0.3, ROUND_COUNT), 40)
    fitted = fit_variances(build_measurements(keys, rng.normal(levels + effects, 0.1)))
    assert fitted.noise == pytest.approx(0.01, rel=0.25)
    assert fitted.circuit == pytest.approx(0.09, rel=0.6)
    assert fitted.rule_change_step > 0.1 > 10 * fitted.season_step


def test_variances_use_earlier_seasons_only(tmp_path):
    keys, rng = list_keys(2030, 2031), np.random.default_rng(0)
    rates = rng.uniform(0.02, 0.04, len(keys))
    altered_rates = np.where(np.arange(len(keys)) < ROUND_COUNT, rates, rates[::-1] * 4)
    fitted = []
    for name, values in {"original": rates, "altered": altered_rates}.items():
        directory, years = tmp_path / name, (2031, 2032)
        write_season_variances(build_passing_evidence(keys, values), History(), years, directory)
        fitted.append([season.load_variances(directory, "passes", year) for year in years])
    assert fitted[0][0] == fitted[1][0]
    assert fitted[0][1] != fitted[1][1]


@pytest.mark.parametrize("sprint", [False, True])
def test_factors_use_earlier_races_only(tmp_path, sprint):
    keys, key = list_keys(2021)[:8], RaceKey(2021, 5, sprint)
    earlier = [build_result_evidence(keys[:4], 2, 3), build_passing_evidence(keys[:4], [0.03] * 4)]
    later = [build_result_evidence(keys[4:], 9, 30), build_passing_evidence(keys[4:], [0.2] * 4)]
    truncated = build_priors(tmp_path / "truncated", *earlier)
    full = build_priors(tmp_path / "full", *earlier, *later)
    assert full.estimate_season_factors(key) == truncated.estimate_season_factors(key)
    before, after = (vars(full.estimate_season_factors(each)) for each in (key, keys[5]))
    assert all(after[name] > before[name] for name in before)


def test_features_are_zero_without_evidence(tmp_path):
    priors = build_priors(tmp_path)
    assert priors.estimate_season_factors(RaceKey(2022, 1)) == SeasonFactors()
    assert compute_season_features(priors, RaceKey(2022, 1)) == (0, 0)
    assert compute_season_features(Priors(Library()), DEMO) == (0, 0)


def test_features_follow_the_results_of_the_season(tmp_path):
    keys = list_keys(2021)
    high = build_priors(tmp_path / "high", build_result_evidence(keys, 6, 30))
    low = build_priors(tmp_path / "low", build_result_evidence(keys, 1, 1))
    assert min(compute_season_features(high, RaceKey(2022, 1))) > 0.4
    assert max(compute_season_features(low, RaceKey(2022, 1))) < -0.2


def test_circuit_prior_follows_the_season_at_a_circuit_not_yet_visited_in_it(tmp_path):
    earlier_keys, keys, key = list_keys(2020, 2021), list_keys(2022)[:8], RaceKey(2022, 9)
    priors = build_priors(
        tmp_path,
        build_passing_evidence(earlier_keys + keys, [0.03] * 40 + [0.06] * 8),
        build_result_evidence(earlier_keys, 2, 3),
        build_result_evidence(keys, 6, 3),
    )
    before, after = (priors.estimate_circuit_prior(each, "circuit_9") for each in (keys[0], key))
    # The rate doubled, and eight races move the estimate more than halfway on a log scale.
    assert 0.5 < after.passing_difficulty / before.passing_difficulty < 0.5**0.5
    assert after.retirements > 1.3 * before.retirements
    factor = priors.estimate_season_factors(key).passes
    assert priors.estimate_circuit_prior(key, "new").passing_difficulty == pytest.approx(1 / factor)


def test_evidence_without_dispersion_still_gives_the_other_factors(tmp_path):
    evidence = build_result_evidence(list_keys(2021), 6, 30)
    earlier_format = replace(evidence, measures=evidence.measures.query("name != 'dispersion'"))
    assert encode_session_id(RaceKey(2021, 1), RESULT) in earlier_format.session_ids
    factors = build_priors(tmp_path, earlier_format).estimate_season_factors(RaceKey(2022, 1))
    assert factors.dispersion == 1 and factors.retirements > 1.5


def test_dispersion_is_zero_for_the_grid_order_and_one_for_random_orders():
    rng = np.random.default_rng(0)
    assert measure.compute_dispersion(np.array([1, 2, 4, 7, 8, 11, 15, 20])) == 0
    random_values = [measure.compute_dispersion(rng.permutation(15)) for _ in range(500)]
    assert np.mean(random_values) == pytest.approx(1, abs=0.03)
    assert np.isnan(measure.compute_dispersion(np.arange(3)))
