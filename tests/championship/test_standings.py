"""Standings, title probabilities and clinch conditions of real races."""

import json
from dataclasses import replace

import numpy as np
import pytest

import lapcast
from lapcast.championship.current_race import build_forecast_outcome, build_official_outcome
from lapcast.championship.points_table import list_missing_results
from lapcast.championship.sampling import sample_finishing_orders
from lapcast.championship.standings import Championships
from lapcast.features.pre_race import PreRace
from lapcast.library.history import History, compute_race_order
from lapcast.race.race import RaceKey


@pytest.fixture
def get_standings(load_real_race, get_real_forecasts, forecaster):
    def compute_standings(name, lap, pre_race=forecaster.pre_race):
        outcome = build_forecast_outcome(
            load_real_race(name), get_real_forecasts(name).loc[[lap]].reset_index()
        )
        return Championships(load_real_race(name), pre_race).compute_standings(outcome)

    return compute_standings


def read_official_points(f1_data_directory, key, file_name, list_key):
    response = json.loads(
        (f1_data_directory / "jolpica" / str(key.year) / f"{key.round:02}" / file_name).read_text()
    )
    lists = response["MRData"]["StandingsTable"]["StandingsLists"]
    return [float(row["points"]) for row in lists[0][list_key]]


def get_driver_column(standings, name):
    return standings.table.set_index("driver")[name]


@pytest.mark.parametrize("name", ["2024-5", "2025-3"])  # a sprint and a fastest-lap point; neither
def test_standings_at_the_finish_equal_the_official_standings(
    f1_data_directory, load_real_race, get_standings, name
):
    race = load_real_race(name)
    drivers, teams = (
        standings.table["as_it_stands"].tolist() for standings in get_standings(name, race.distance)
    )
    assert drivers == read_official_points(
        f1_data_directory, race.key, "driverPoints.json", "DriverStandings"
    )
    assert teams == read_official_points(
        f1_data_directory, race.key, "teamPoints.json", "ConstructorStandings"
    )


def test_title_favourite_changes_on_the_last_lap(get_standings):
    before, after = (get_standings("2021-22", lap)[0] for lap in (50, 58))
    assert get_driver_column(before, "p_title")["HAM"] > 0.8
    assert get_driver_column(after, "as_it_stands")["VER"] == 395.5
    assert (get_driver_column(after, "p_title")["VER"], after.clinch) == (
        1,
        ["VER has won the title."],
    )


def test_title_probability_equals_win_probability_when_points_are_tied(
    get_standings, get_real_forecasts
):
    p_title = get_driver_column(get_standings("2021-22", 57)[0], "p_title")
    p_win = get_real_forecasts("2021-22").loc[57, "p_win"]
    assert p_title["HAM"] == pytest.approx(p_win["HAM"], abs=0.04)


def test_provisional_and_expected_points_differ_before_required_stops(
    get_standings, get_real_forecasts
):
    drivers, _ = get_standings("2025-24", 17)
    assert get_driver_column(drivers, "as_it_stands")[["VER", "NOR"]].tolist() == [421, 414]
    race_points = get_driver_column(drivers, "expected_points") - get_driver_column(
        drivers, "points_before"
    )
    assert race_points["NOR"] == pytest.approx(
        get_real_forecasts("2025-24").loc[(17, "NOR"), "expected_points"]
    )
    assert drivers.clinch == [
        "As it stands, the title goes to VER.",
        "NOR takes the title with P3 or better.",
        "VER takes the title if he wins and NOR is P4 or lower.",
        "PIA takes the title if he wins and NOR is P6 or lower.",
    ]


@pytest.mark.parametrize(
    ("name", "championship_index", "sentence"),
    [
        ("2022-18", 0, "VER takes the title if he wins and LEC is P3 or lower."),
        ("2024-24", 1, "McLaren take the title if they lose no more than 20 to Ferrari."),
        ("2025-23", 0, "NOR takes the title with a win."),
        ("2023-17-sprint", 0, "VER takes the title with P6 or better."),
    ],
)
def test_clinch_conditions_of_real_races(get_standings, name, championship_index, sentence):
    assert sentence in get_standings(name, 1)[championship_index].clinch


def test_mid_season_has_no_clinch_conditions_and_no_certain_champion(get_standings):
    drivers, teams = get_standings("2023-12", 30)
    assert drivers.clinch == teams.clinch == []
    probabilities = get_driver_column(drivers, "p_title")
    assert 0.99 < probabilities["VER"] < 1
    assert probabilities.sum() == pytest.approx(1)


def test_official_outcome_includes_disqualifications(
    load_real_race, history, forecaster, get_standings
):
    race = load_real_race("2025-22")
    outcome = build_official_outcome(race, history.get_result(race.key))
    after, _ = Championships(race, forecaster.pre_race).compute_standings(outcome)
    assert get_driver_column(get_standings("2025-22", 50)[0], "as_it_stands")["NOR"] == 408
    assert get_driver_column(after, "as_it_stands")["NOR"] == 390


def test_standings_are_independent_of_later_results(
    get_standings, load_real_race, history, forecaster
):
    truncated_pre_race = PreRace(
        history.select_before(load_real_race("2024-14").key), forecaster.priors
    )
    assert get_standings("2024-14", 20)[0].table.equals(
        get_standings("2024-14", 20, truncated_pre_race)[0].table
    )


def test_team_points_include_deductions(get_standings):
    teams = get_standings("2020-17", 55)[1].table.set_index("team_id")
    assert teams.loc["racing_point", "as_it_stands"] == 195


@pytest.mark.parametrize("missing_key", [RaceKey(2025, 23), RaceKey(2025, 21, True)])
def test_error_names_the_missing_result(load_real_race, history, forecaster, missing_key):
    incomplete_history = replace(
        history, results=history.results[compute_race_order(history.results) != missing_key.order]
    )
    assert [event.key for event in list_missing_results(RaceKey(2025, 24), incomplete_history)] == [
        missing_key
    ]
    with pytest.raises(lapcast.LapcastError, match=r"lack the result of the (Qatar G|São Paulo S)"):
        Championships(load_real_race("2025-24"), PreRace(incomplete_history, forecaster.priors))


def test_first_round_requires_no_results():
    assert not list_missing_results(RaceKey(2025, 1), History())


def test_sampled_orders_match_the_position_probabilities(get_real_forecasts):
    probabilities = (
        get_real_forecasts("2024-21")
        .loc[10, [f"p{position}" for position in range(1, 12)]]
        .to_numpy(float)
    )
    orders = sample_finishing_orders(probabilities, 4000)
    assert (np.diff(np.sort(orders, 0), axis=0) > 0).all()
    frequencies = (
        np.array([np.bincount(position, minlength=len(probabilities)) for position in orders]).T
        / 4000
    )
    assert np.abs(frequencies - probabilities).max() < 0.025
