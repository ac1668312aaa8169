"""Training on copies of the demo race, which needs none of F1's data."""

import numpy as np
import pytest

from lapcast.common.progress import ignore_progress
from lapcast.features.pre_race import PreRace
from lapcast.forecasting.forecaster import Forecaster
from lapcast.priors import Priors
from lapcast.race.race import RaceKey
from lapcast.tactics.battles import load_weights
from lapcast.training import samples, train
from lapcast.training.fit_battles import write_battles
from tests.training.invented import KEYS, build_library, build_results


@pytest.fixture
def library():
    return build_library()


def test_rows_that_are_stripped_of_history_keep_their_labels(library):
    race = library.load_race(KEYS[0])
    pre_race = PreRace(library.load_history(), Priors(library))
    features, labels = samples.sample_race(race, pre_race)
    car_count = len(race.entries)
    expected = build_results(race)["position"][race.entries["driver"]].to_numpy()
    assert (labels.finish[:, :car_count] == expected).all()
    assert not features.running[:, car_count:].any()


def test_each_season_is_served_by_a_model_of_the_earlier_ones(library, tmp_path):
    for path in train.MODEL_DIRECTORY.glob("priors*"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    train.train_models(library, tmp_path, ignore_progress)
    write_battles(library, tmp_path, ignore_progress)

    forecaster, race = Forecaster(library, tmp_path), library.load_race(KEYS[2])
    assert forecaster.get_model(KEYS[2]).through == KEYS[1]
    assert forecaster.get_model(RaceKey(2033, 1)).through == KEYS[2]
    late = forecaster.forecast_lap(race, race.distance - 1).set_index("driver")
    assert late.loc[build_results(race).index[0], "p_podium"] > 0.9
    assert np.isfinite(load_weights(tmp_path, 2032)["gain"]).all()
