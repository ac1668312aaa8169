"""Inference of the finish for a race whose source has no finish message."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lapcast.forecasting.forecaster import select_public_columns
from lapcast.library.finish import add_finish_message
from lapcast.library.history import History
from lapcast.race.schema import MESSAGES
from lapcast.race.state import RaceState
from lapcast.training.samples import restrict_to_jolpica_data
from tests.sources.invented import KEY, build_small_race

SHORTENED_RACE_LAST_LAPS = {
    "2022-11-sprint": 23,
    "2023-12-sprint": 11,
    "2024-11-sprint": 23,
    "2025-6-sprint": 18,
    "2022-7": 64,
    "2022-17": 59,
    "2022-18": 28,
    "2025-1": 57,
}


def build_history(winner_lap_count):
    winner = {"driver_id": "ada", "team_id": "a", "status": "finished", "position": 1}
    race = {"year": KEY.year, "round": KEY.round, "sprint": False}
    return History(results=pd.DataFrame([race | winner | {"laps": winner_lap_count}]))


def compute_finished_mask(race):
    return RaceState(race, race.get_lap_timestamps().to_numpy()).finished.any(1)


@pytest.mark.parametrize("with_history", [True, False])
@pytest.mark.parametrize(("name", "last_lap"), SHORTENED_RACE_LAST_LAPS.items())
def test_shortened_race_finishes_on_its_last_lap(
    load_real_race, history, name, last_lap, with_history
):
    race = add_finish_message(
        restrict_to_jolpica_data(load_real_race(name)), history if with_history else History()
    )
    assert np.flatnonzero(compute_finished_mask(race)).tolist() == [last_lap]


@pytest.mark.parametrize(
    "name", [*SHORTENED_RACE_LAST_LAPS, "2018-7", "2019-17", "2021-12", "2025-4"]
)
def test_race_missing_its_last_lap_is_not_finished(load_real_race, history, name):
    race = restrict_to_jolpica_data(load_real_race(name))
    truncated = replace(race, laps=race.laps[race.laps["lap"] < race.laps["lap"].max()])
    assert not compute_finished_mask(add_finish_message(truncated, history)).any()


def test_official_result_sets_finish_without_reference_data():
    race = replace(build_small_race(), distance=9, messages=MESSAGES.create_empty_table())
    assert add_finish_message(race, build_history(4)).messages.to_numpy().tolist() == [
        [1360, "CHEQUERED FLAG"]
    ]
    assert add_finish_message(race, build_history(5)).messages.empty
    assert add_finish_message(race, History()).messages.empty


def test_laps_beyond_winner_lap_count_imply_abandonment():
    race = add_finish_message(replace(build_small_race(), distance=9), build_history(2))
    assert race.messages.iloc[-1].tolist() == [1368, "RACE WILL NOT RESUME"]


def test_add_finish_message_is_idempotent(load_real_race, history):
    race = add_finish_message(
        add_finish_message(load_real_race("2023-12-sprint"), history), history
    )
    assert race.messages["text"].tolist() == ["CHEQUERED FLAG"]


@pytest.mark.parametrize("name", ["2022-18", "2021-12"])
def test_finish_message_changes_no_earlier_forecast(load_real_race, history, forecaster, name):
    original = restrict_to_jolpica_data(load_real_race(name))
    with_message = add_finish_message(original, history)
    times = original.laps["time"][
        original.laps["time"] < with_message.messages["time"].item()
    ].tail(40)
    before, after = (
        select_public_columns(forecaster.forecast_timestamps(race, times, False))
        for race in (original, with_message)
    )
    pd.testing.assert_frame_equal(before, after)
