import numpy as np
import pytest

from lapcast.evaluation.paths import compute_movement, find_reversals


def build_path(*p_win):
    return np.column_stack([p_win, 1 - np.array(p_win)])


def test_a_martingale_has_a_movement_ratio_of_one_and_noise_raises_it():
    rng = np.random.default_rng(0)
    won = rng.random(3000) < 0.5
    evidence = rng.normal(0.3 * (2 * won - 1), 1, (40, len(won))).cumsum(0)
    posterior = np.vstack([np.full(len(won), 0.5), 1 / (1 + np.exp(-0.6 * evidence))])
    assert np.divide(*compute_movement(posterior, won)) == pytest.approx(1, abs=0.05)
    noisy = posterior + rng.normal(0, 0.05, posterior.shape)
    assert np.divide(*compute_movement(noisy, won)) > 1.5


@pytest.mark.parametrize(
    ("p_win", "expected_samples"),
    [
        ([0.9, 0.2, 0.9], [1]),
        ([0.9, 0.2, 0.2], []),
        ([0.9, 0.2, 0.6], []),  # more than a third remains
        ([0.9, 0.8, 0.9], []),  # too small
        ([0.9, *[0.2] * 11, 0.9], []),  # too slow
        ([0.9, 0.2, 0.9, 0.2, 0.9], [1]),  # at most one per 30 s
        ([0.9, 0.2, *[0.9] * 10, 0.2, 0.9], [1, 12]),
    ],
)
def test_a_reversal_is_a_large_step_that_reverts_within_the_window(p_win, expected_samples):
    assert [sample for sample, _ in find_reversals(build_path(*p_win))] == expected_samples
