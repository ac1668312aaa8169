"""A weekend between qualifying and the race, with Jolpica's real responses served on loopback."""

import re

import pandas as pd
import pytest
import time_machine

import lapcast
from lapcast.library.calendar import find_race
from lapcast.library.history import History
from lapcast.mock_services import archive_files
from lapcast.mock_services.server import MockServices, serve_mock_services
from lapcast.sources.jolpica import client as jolpica_client
from lapcast_dashboard.cli.main import main


@pytest.fixture
def open_weekend(f1_data_directory, monkeypatch):
    """A function that sets the mock services and the clock to 15 hours before a Grand Prix."""
    monkeypatch.setattr(jolpica_client, "RATE_LIMITS", ((500, 1),))
    services = MockServices(f1_data_directory)

    def rewind_services(key, has_qualifying=True):
        races = services.load_jolpica_races(f"{key.year}/races")
        services.races[f"{key.year}/races"] = races
        last_rounds = {"results": -1, "sprint": 0, "qualifying": 0 if has_qualifying else -1}
        for topic, offset in last_rounds.items():
            path = f"{key.year}/{topic}"
            rounds = services.load_jolpica_races(path)
            services.races[path] = [r for r in rounds if int(r["round"]) <= key.round + offset]
        race = next(race for race in races if int(race["round"]) == key.round)
        clock.move_to(pd.Timestamp(f"{race['date']}T{race['time']}").timestamp() - 15 * 3600)
        return services

    with serve_mock_services(services), time_machine.travel("2026-01-01") as clock:
        yield rewind_services


@pytest.mark.parametrize(
    ("name", "untimed_drivers"), [("2026-1", ["SAI", "STR", "VER"]), ("2025-21", ["BOR"])]
)
def test_drivers_without_a_qualifying_time_start_at_the_back(
    open_weekend, shared_state, open_tab, history, capsys, tmp_path, name, untimed_drivers
):
    key = find_race(name, History())
    open_weekend(key)
    main(["fetch", name])
    assert "Its qualifying is stored" in "".join(capsys.readouterr())

    assert main(["preview", name, "--out", str(tmp_path / "preview.csv")]) == 0
    table = pd.read_csv(tmp_path / "preview.csv").set_index("driver")
    assert set(table.index) == set(history.get_result(key)["driver"])
    assert set(table["position"].nlargest(len(untimed_drivers)).index) == set(untimed_drivers)
    assert table["p_win"].sum() == pytest.approx(1, abs=0.01)
    assert (table.loc[untimed_drivers, "p_points"] > 0).all()
    assert set(lapcast.simulate(name, runs=100)["driver"]) == set(table.index)

    text = open_tab(page="weekend", race=name).wait_for_text("The grid is in qualifying order").text
    assert f"assumed to start at the back: {', '.join(untimed_drivers)}." in text
    assert len(re.findall(r"\bBack\b", text)) == len(untimed_drivers)


def test_archive_qualifying_ignores_an_out_lap(open_weekend, shared_state, history):
    key = find_race("2026-1", History())
    services = open_weekend(key, has_qualifying=False)
    entries = history.get_result(key).query("driver not in ('SAI', 'STR')")
    crash_mask = entries["driver"] == "VER"
    laps = pd.DataFrame({"drv": entries["driver"], "team": entries["team"], "lap": 1, "qs": "Q1"})
    laps = laps.assign(sesT=900, time=(80 + entries["grid"] / 10).mask(crash_mask, 102))
    laps["pout"] = crash_mask.map({True: 798})
    content = archive_files.encode_columns(dict(laps.items()))
    services.files[2026, "Australian Grand Prix", "Qualifying"] = {"session_laptimes.json": content}

    main(["fetch", "2026-1"])
    qualifying = shared_state.library.load_history().get_qualifying(key).set_index("driver")
    assert qualifying.loc["VER", "position"] == 20
    assert qualifying["q1"].isna().tolist() == [False] * 19 + [True]
    assert set(lapcast.simulate("2026-1", runs=100)["driver"]) == set(
        history.get_result(key)["driver"]
    )
