"""The first weekend of 2027, from Friday to Monday, against loopback servers.

Its entries are invented: a rookie, a transfer, and Haas renamed. The race is Japan 2026's timing.
"""

import math
import re
from dataclasses import replace

import pandas as pd
import pytest
import time_machine

from lapcast.forecasting.forecaster import Forecaster
from lapcast.library.entries import identify_entries
from lapcast.live import client
from lapcast.live.rehearsal.server import Rehearsal
from lapcast.mock_services import archive_files
from lapcast.mock_services.server import MockServices, serve_mock_services
from lapcast.priors import Priors
from lapcast.race import reference_data
from lapcast.race.race import RaceKey
from lapcast.sources.files.race_file import write_race
from lapcast.sources.jolpica import client as jolpica_client
from lapcast_dashboard.cli.main import main
from tests.live.invented import wait_until
from tests.sources.internet import build_jolpica_race, build_jolpica_result

OPENER_KEY = RaceKey(2027, 1)
NEW_CIRCUIT_ROUND = 24
ROOKIE = {"driver": "ROO", "driver_id": "rookie", "name": "Robin Rookie"}


def to_jolpica_results(rows, **fields):
    """Convert result `rows`, which are in finishing order, to Jolpica's format."""
    return [
        build_jolpica_result(
            row["driver_id"],
            position,
            Driver={"driverId": row["driver_id"], "code": row["driver"]}
            | dict(zip(("givenName", "familyName"), row["name"].split(" ", 1), strict=True)),
            Constructor={"constructorId": row["team_id"], "name": row["team"]},
            number=row["number"],
            points=str(row.get("points", 0)),
            **fields,
        )
        for position, row in enumerate(rows.to_dict("records"), 1)
    ]


@pytest.fixture
def opener(load_real_race):
    race = load_real_race("2026-3")
    entries = race.entries.set_index("driver", drop=False)
    entries.loc["BOT", list(ROOKIE)] = list(ROOKIE.values())
    teams = ["team_id", "team"]
    entries.loc[["SAI", "GAS"], teams] = entries.loc[["GAS", "SAI"], teams].to_numpy()
    entries.loc[entries["team_id"] == "haas", teams] = "apex", "Apex Racing"
    laps = race.laps.replace({"driver": {"BOT": "ROO"}})
    metadata = {"key": OPENER_KEY, "name": "Bahrain Grand Prix", "circuit_id": "bahrain"}
    return replace(race, **metadata, entries=entries.reset_index(drop=True), laps=laps)


@pytest.fixture
def mock_services(f1_data_directory, history, monkeypatch):
    """Mock services in which Jolpica has all of 2026, and the 2027 calendar."""
    monkeypatch.setattr(jolpica_client, "RATE_LIMITS", ((500, 1),))
    monkeypatch.setattr(client, "acquire_token", lambda: (None, ""))
    services = MockServices(None)
    services.races["2027/races"] = [
        build_jolpica_race(
            2027, row.Round, raceName=row.EventName, date=str(row.Date)[:10], time="15:00:00Z"
        )
        | {"Circuit": {"circuitId": "kigali" if row.Round == NEW_CIRCUIT_ROUND else row.CircuitId}}
        for row in pd.read_parquet(
            f1_data_directory / "extras" / "calendar_2027.parquet"
        ).itertuples()
    ]
    last_year = history.results.query("year == 2026 and not sprint").sort_values("position")
    services.races["2026/results"] = [
        build_jolpica_race(2026, number, Results=to_jolpica_results(rows))
        for number, rows in last_year.groupby("round")
    ]
    rounds = history.calendar.query("year == 2026").itertuples()
    services.races["2026/races"] = [
        build_jolpica_race(
            2026, r.round, raceName=r.name, date=r.start, Circuit={"circuitId": r.circuit_id}
        )
        for r in rounds
    ]
    with serve_mock_services(services), time_machine.travel("2027-03-12 10:00 +0000") as clock:
        services.clock = clock
        yield services


def publish_qualifying(mock_services, race):
    cars = race.entries.sort_values("grid", ignore_index=True)
    segment = pd.cut(cars.index, [-1, 9, 15, 99], labels=["Q3", "Q2", "Q1"]).astype(str)
    laps = {"drv": cars["driver"], "dNum": cars["number"], "team": cars["team"]}
    numbers = pd.DataFrame({"lap": 1, "sesT": 900, "time": 90 + cars.index / 10, "qs": segment})
    content = archive_files.encode_columns(laps | dict(numbers.items()))
    mock_services.files[2027, race.name, "Qualifying"] = {"session_laptimes.json": content}
    return cars


@pytest.mark.parametrize("has_stale_library", [False, True])
def test_weekend_updates_from_friday_to_the_official_result(
    mock_services,
    opener,
    shared_state,
    open_tab,
    load_real_race,
    history,
    monkeypatch,
    has_stale_library,
):
    if has_stale_library:
        shared_state.library.add_history(history.select_before(RaceKey(2026, 4)))
        shared_state.library.save_race(load_real_race("2026-3"))
    page = open_tab(page="weekend")
    shared_state.downloads.jobs["catching up"].wait(60)
    page.wait_for_text("assumes the line-up of the 2026")
    assert "2027 · Round 1 · 14 March Bahrain Grand Prix" in page.text
    assert "Valtteri Bottas" in page.text
    assert shared_state.library.load_history().results.query("year == 2026")["round"].max() >= 21

    grid = publish_qualifying(mock_services, opener)
    mock_services.clock.move_to("2027-03-13 19:00 +0000")
    page.wait_for_text("The grid is in qualifying order")
    assert "Apex Racing is taken to be Haas renamed" in page.text
    assert "ROO" in page.text
    assert re.search(rf"{grid['name'][0]} \S+ \S+ 1 ", page.text)

    mock_services.clock.move_to("2027-03-14 15:00 +0000")
    with Rehearsal(opener, math.inf) as feed:
        monkeypatch.setattr(client, "F1_URL", feed.url)
        page.send_action(page="live").send_action(do="connect").wait_for_text("has finished")
        wait_until(
            lambda: (
                OPENER_KEY in shared_state.library
                and len(shared_state.library.load_race(OPENER_KEY).laps) == len(opener.laps)
            )
        )
        page.send_action(page="replay", race="2027-1", lap=200, chart="result").wait_for_text(
            "not in your library yet"
        )

    mock_services.clock.move_to("2027-03-15 12:00 +0000")
    finish = opener.laps.sort_values(["lap", "time"], ascending=[False, True])["driver"].unique()
    result = opener.entries.set_index("driver", drop=False).loc[finish]
    result = result.assign(points=[25, *[0] * (len(result) - 1)])
    mock_services.races["2027/results"] = [
        mock_services.races["2027/races"][0] | {"Results": to_jolpica_results(result)}
    ]
    page.send_action(do="fetch").wait_for_text("Show the forecast against the result")
    assert "Official result Points On the grid" in page.send_action(reveal=True).text
    assert "Robin Rookie" in page.send_action(chart="standings").text
    for name in ("2027-portugal", f"2027-{NEW_CIRCUIT_ROUND}"):
        assert "Robin Rookie" in page.send_action(page="weekend", race=name).text


def test_renamed_team_keeps_its_priors(opener, full_library, history):
    named = opener.entries.assign(team_id=None)
    renamed, original = named, named.replace({"team": {"Apex Racing": "Haas"}})
    forecasts = [
        Forecaster(full_library).forecast_lap(
            replace(opener, entries=identify_entries(e, OPENER_KEY, history)), 5
        )
        for e in (renamed, original)
    ]
    assert forecasts[0]["expected_points"].equals(forecasts[1]["expected_points"])


def test_additional_team_is_not_identified_as_a_rename(opener, history):
    new_entry = pd.DataFrame({"driver": ["NEW"], "team": ["Zenith"]})
    entries = identify_entries(
        pd.concat([opener.entries, new_entry]), OPENER_KEY, history
    ).set_index("driver")
    assert entries.loc[["NEW", "OCO"], "team_id"].tolist() == ["zenith", "haas"]


def test_planned_laps_follow_the_season_distance(monkeypatch, f1_data_directory):
    calendar = pd.read_parquet(f1_data_directory / "extras" / "calendar_2027.parquet")
    planned = [
        reference_data.get_race_spec(OPENER_KEY, circuit).planned_laps
        for circuit in calendar["CircuitId"]
    ]
    assert (calendar["F1dbLaps"] - planned).abs().max() <= 2
    monkeypatch.setitem(reference_data.load_reference_table("distances")["grand_prix"], "2027", 290)
    specs = [reference_data.get_race_spec(RaceKey(year, 1), "bahrain") for year in (2026, 2027)]
    assert [spec.planned_laps for spec in specs] == [57, 54]


def test_import_updates_the_priors(opener, shared_state, tmp_path):
    before = Priors(shared_state.library).evidence.session_ids
    write_race(opener, tmp_path / "race.zip")
    assert main(["import", str(tmp_path / "race.zip")]) == 0
    assert len(Priors(shared_state.library).evidence.session_ids - before) == 1
