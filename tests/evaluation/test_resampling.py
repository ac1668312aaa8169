import pandas as pd
import pytest

from lapcast.evaluation.metrics import (
    RESAMPLE_COUNT,
    bootstrap_means,
    bootstrap_sums,
    compute_interval,
)

ROWS = pd.DataFrame({"race": ["b", "a", "b", "c"], "rows": 1, "points": [1.0, 10.0, 1.0, 100.0]})


def test_bootstrap_resamples_whole_races():
    sums = bootstrap_sums(ROWS[["rows", "points"]], ROWS["race"])
    assert sums.shape == (RESAMPLE_COUNT, 2)
    assert set(sums["points"] % 10) == {0, 2, 4, 6}


def test_resamples_are_independent_of_row_order():
    reversed_rows = ROWS[::-1]
    pd.testing.assert_frame_equal(
        bootstrap_sums(ROWS[["points"]], ROWS["race"]),
        bootstrap_sums(reversed_rows[["points"]], reversed_rows["race"]),
    )


def test_interval_of_a_mean_is_plus_or_minus_two_standard_errors():
    means = bootstrap_means(pd.Series([-1.0, 1.0] * 200))
    assert compute_interval(means) == pytest.approx((-0.098, 0.098), abs=0.01)
