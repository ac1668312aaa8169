from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lapcast.common.errors import LapcastError
from lapcast.features.pre_race import PreRace
from lapcast.forecasting.preview import build_preview, build_race_preview, compute_grid_forecast
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.race.race import DEMO, RaceKey
from lapcast.simulation.demo import build_demo_race
from lapcast_dashboard.cli.main import main


def test_the_preview_equals_the_grid_forecast(priors):
    race = build_demo_race()
    forecast = compute_grid_forecast(race.truncate_at(race.start), PreRace(History(), priors))
    table = build_preview(DEMO, Library()).set_index("driver").loc[race.entries["driver"]]
    assert (table.filter(regex=r"^p\d+$").to_numpy() == forecast.position_probabilities).all()
    assert np.allclose(forecast.position_probabilities.sum(0), 1)
    assert np.allclose(forecast.position_probabilities.sum(1), 1)
    assert table.sort_values("position")["p_win"].argmax() == 0


def test_the_pre_qualifying_preview_ignores_weekend_data(load_real_race, priors, history):
    race = load_real_race("2024-5")
    table = build_race_preview(race, priors, history, True)
    reordered_race = replace(race, entries=race.entries.assign(grid=np.arange(20)))
    assert table.equals(build_race_preview(reordered_race, priors, History(), True))
    assert table["p_pole"].sum() == pytest.approx(1)
    assert table.loc[table["p_pole"].idxmax(), "driver"] == "VER"
    assert table.eval("85 < qualifying_low < qualifying_time < qualifying_high < 105").all()


def test_a_sprint_uses_sprint_points(full_library):
    table = build_preview(RaceKey(2025, 2, True), full_library)
    assert table["expected_points"].sum() == pytest.approx(36)


def test_a_race_known_only_from_results_has_a_preview(full_library):
    table = build_preview(RaceKey(2026, 6), full_library)
    assert sorted(table["position"]) == [*range(1, 16), *range(17, 24)]  # slot 16 was empty


def test_a_future_race_uses_the_latest_line_up(full_library):
    assert build_preview(RaceKey(2026, 23), full_library)["p_pole"].count() == 22


@pytest.mark.parametrize(
    ("key", "message"),
    [(RaceKey(2025, 1), "lapcast fetch 2025-1"), (RaceKey(2025, 99), "calendar")],
)
def test_an_unknown_entry_list_raises_an_error_with_a_hint(key, message):
    with pytest.raises(LapcastError, match=message):
        build_preview(key, Library())


def test_preview_command_writes_a_row_per_driver(tmp_path):
    assert main(["preview", "demo", "--before", "qualifying", "--out", f"{tmp_path}/p.csv"]) == 0
    table = pd.read_csv(tmp_path / "p.csv")
    assert len(table) == 20
    assert {"year", "round", "driver", "p_pole", "qualifying_time", "p_win", "p20"} <= set(table)


def test_the_preview_ignores_the_starting_tyres_and_the_weather(priors):
    race = build_demo_race()
    wet_race = replace(
        race, laps=race.laps.assign(compound="WET"), weather=race.weather.assign(rain=1.0)
    )
    dry, wet = (
        compute_grid_forecast(each, PreRace(History(), priors)) for each in (race, wet_race)
    )
    assert (dry.simulated == wet.simulated).all()


def test_simulate_command_reports_the_valid_lap_range(capsys):
    assert main(["simulate", "demo", "--lap", "99"]) == 1
    assert "0 to 58" in capsys.readouterr().err


def test_an_unknown_grid_does_not_default_to_entry_order(load_real_race, priors):
    race = load_real_race("2025-3")
    race = replace(race, entries=race.entries.assign(grid=np.nan))
    win_probabilities = compute_grid_forecast(
        race, PreRace(History(), priors)
    ).position_probabilities[:, 0]
    assert race.entries["driver"][win_probabilities.argmax()] in ("NOR", "PIA", "VER")
