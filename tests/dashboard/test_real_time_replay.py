"""Real-time replay, with the system clock replaced by one that the test advances."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from starlette.requests import Request

import lapcast
from lapcast.race.race import RaceKey
from lapcast.simulation.demo import build_demo_race
from lapcast_dashboard.panels.tabs import TABS
from lapcast_dashboard.state import race_clock
from lapcast_dashboard.state.race_forecasts import RaceForecasts
from lapcast_dashboard.state.viewer import Viewer
from lapcast_dashboard.web import app
from lapcast_dashboard.web.routes import build_routes


@pytest.fixture(autouse=True)
def wall_clock(monkeypatch):
    """The system clock of `race_clock`, which reads `seconds`."""
    clock = SimpleNamespace(seconds=1.8e9)
    monkeypatch.setattr(race_clock, "time", SimpleNamespace(time=lambda: clock.seconds))
    return clock


@pytest.fixture
def race():
    return build_demo_race()


def get_counter_and_slider(page):
    patterns = r'id="lap">(\d+)', r'name="lap"[^>]* value="(\d+)"'
    return tuple(int(re.search(pattern, page.screen.html)[1]) for pattern in patterns)


def get_leader_crossing(race, lap):
    return race.laps["time"][race.laps["lap"] == lap].min()


def fetch_json(shared_state, query):
    route = next(route for route in build_routes(shared_state) if route.path == "/forecast.json")
    scope = {"type": "http", "path": route.path, "query_string": query.encode(), "headers": []}
    return json.loads(route.endpoint(Request(scope)).body)


def test_lights_out_plays_from_the_start_whatever_the_tick_count(open_tab, wall_clock, race):
    page = open_tab(race="demo", lap=20, speed=4).send_action(do="lights_out")
    assert page.screen.clock == {"time": race.start, "rate": 1}
    for seconds in (0.3, 0.3, 7.4, 3600):  # the last is a hidden tab
        wall_clock.seconds += seconds
        page.send_action(do="tick")
    assert page.screen.clock["time"] - race.start == pytest.approx(3608)
    assert 0 <= page.screen.clock["time"] - page.viewer.snapshot.time <= 2
    assert re.search(r"Race time 1:00:0[78]", page.text)


def test_nudge_pause_and_rate_keep_the_clock_continuous(open_tab, wall_clock, race):
    def read_elapsed_seconds(wait_seconds):
        wall_clock.seconds += wait_seconds
        return page.send_action(do="tick").screen.clock["time"] - race.start

    page = open_tab(race="demo", lap=0).send_action(do="lights_out")
    assert "−0:00:05" in page.send_action(do="nudge", value=-5).text
    assert read_elapsed_seconds(15) == pytest.approx(10)
    wall_clock.seconds += 1
    page.send_action(speed="10x")
    assert read_elapsed_seconds(3) == pytest.approx(41)
    page.send_action(do="play")
    assert (read_elapsed_seconds(100), page.screen.clock["rate"]) == (pytest.approx(41), 0)
    page.send_action(do="play")
    assert read_elapsed_seconds(1) == pytest.approx(51)


@pytest.mark.parametrize("rate", [1, 7, 60])
def test_playing_screen_has_the_forecast_of_its_timestamp(open_tab, wall_clock, race, rate):
    page = open_tab(race="demo", time=race.start + 1000, speed=f"{rate}x").send_action(do="play")
    first_snapshot = page.viewer.snapshot
    wall_clock.seconds += page.screen.redraw_after
    snapshot = page.send_action(do="tick").viewer.snapshot
    assert first_snapshot.time < snapshot.time <= page.screen.clock["time"]
    assert page.screen.redraw_after > 1.4
    expected = lapcast.forecast("demo", time=snapshot.time)
    assert list(snapshot.lap_forecast["driver"]) == list(expected["driver"])
    assert list(snapshot.lap_forecast["p_win"]) == pytest.approx(list(expected["p_win"]), abs=1e-6)


def test_playback_stops_at_the_end_and_restarts_from_lights_out(open_tab, wall_clock, race):
    page = open_tab(race="demo", lap=50, speed="60x").send_action(do="play")
    wall_clock.seconds += 3600
    assert page.send_action(do="tick").viewer.snapshot.has_finished
    assert (page.selection.playing, page.screen.redraw_after) == (False, None)
    assert page.send_action(do="play").screen.clock == {"time": race.start, "rate": 60}


def test_steps_and_slider_move_to_the_start_of_a_lap(open_tab, race):
    page = open_tab(race="demo", time=race.start)
    for offset, lap in ((-1, 0), (1, 1), (1, 2), (1, 3), (-1, 2)):
        assert get_counter_and_slider(page.send_action(do="step", value=offset)) == (lap, lap)
    assert get_counter_and_slider(page.send_action(do="seek", lap=31)) == (31, 31)
    assert page.selection.time == get_leader_crossing(race, 30)
    page.send_action(do="seek", lap=race.distance).send_action(do="step", value=1)
    assert page.viewer.snapshot.has_finished
    assert not page.send_action(do="step", value=-1).viewer.snapshot.has_finished


def test_crossing_syncs_to_the_nearest_one_of_the_leader(open_tab, race):
    crossing = get_leader_crossing(race, 12)
    for offset in (-20, 20):
        page = open_tab(race="demo", time=crossing + offset).send_action(do="crossing")
        assert page.screen.clock == {"time": crossing, "rate": 1}


def test_lap_speed_returns_to_a_lap_that_has_been_seen(open_tab, race):
    time = get_leader_crossing(race, 12) + 30
    page = open_tab(race="demo", time=time).send_action(speed="2")
    assert page.selection.build_url("replay") == "/?race=demo&lap=11&speed=2"
    assert page.viewer.snapshot.time < time


def test_address_selects_the_exact_time_and_does_not_play(open_tab):
    page = open_tab(race="demo", time="4321.5", playing="1", clock="1")
    assert (page.viewer.snapshot.time, page.screen.clock["rate"]) == (4321.5, 0)
    assert page.selection.build_url("replay") == "/?race=demo&time=4321.5&speed=1x"
    assert open_tab(race="demo", time="1e9").viewer.snapshot.has_finished
    assert not open_tab(race="demo", time="-1e9").viewer.snapshot.has_started


@pytest.mark.parametrize(
    "name, value", [("time", "nan"), ("time", "1:30"), ("speed", "61x"), ("speed", "x")]
)
def test_invalid_time_or_rate_is_reported(open_tab, name, value):
    assert f"Ignored {name}={value}" in open_tab(**{name: value}).viewer.notice


def test_clock_runs_behind_another_page_at_1x_only(open_tab, wall_clock, race):
    page = open_tab(race="demo", lap=0).send_action(do="lights_out").send_action(page="races")
    wall_clock.seconds += 60
    page.send_action(do="open", address={"race": "demo", "time": race.start, "speed": "1x"})
    assert page.screen.clock == {"time": race.start + 60, "rate": 1}
    page.send_action(speed="60x").send_action(page="races")
    wall_clock.seconds += 60
    assert page.send_action(page="replay").screen.clock == {"time": race.start + 60, "rate": 0}


def test_new_viewer_resumes_the_browser_clock(shared_state):
    viewer = Viewer(shared_state, {}, app.ALLOWED_VALUES)
    address = {"race": "demo", "time": "4000", "speed": "2x"}
    viewer.apply_actions([{"number": 9, "address": address, "running_time": 4100.5}])
    assert app.render_page(viewer).clock == {"time": 4100.5, "rate": 2}


def test_json_route_takes_a_time(shared_state, race):
    time = float(get_leader_crossing(race, 9) + 40)
    body, expected = (
        fetch_json(shared_state, f"race=demo&time={time}"),
        lapcast.forecast("demo", time=time),
    )
    assert body["lap"] == 9
    assert [car["p_win"] for car in body["forecast"]] == pytest.approx(list(expected["p_win"]))
    assert "Give one of them" in fetch_json(shared_state, f"race=demo&time={time}&lap=3")["error"]
    assert "`time`" in fetch_json(shared_state, "race=demo&time=1e9")["error"]


def test_later_data_does_not_affect_a_screen_within_a_lap(
    shared_state, open_tab, monkeypatch, race
):
    race = replace(race, key=RaceKey(2031, 1))
    shared_state.library.save_race(race)
    time = float(race.laps["pit_in"].dropna().median() + 5)
    charts = sorted(TABS.keys() - {"track"})

    def list_texts():
        page = open_tab(race="2031-1", time=time)
        return [
            page.send_action(chart=chart).text.split("Leader on the line now")[1]
            for chart in charts
        ]

    expected_texts = list_texts()
    known_race, forecaster = race.truncate_at(time), shared_state.forecaster
    timestamps = [*known_race.get_lap_timestamps().iloc[:-1], time + 1]
    table = forecaster.forecast_timestamps(known_race, timestamps)
    forecasts = RaceForecasts(known_race, table, forecaster)
    monkeypatch.setattr(shared_state, "get_replay_forecasts", lambda key: forecasts)
    assert list_texts() == expected_texts


def test_event_laps_do_not_carry_over_to_the_next_driver(open_tab):
    page = open_tab(race="demo", lap=40).send_action(since=10, until=12, driver="VAL", why="moved")
    assert page.send_action(driver="VAL").selection.since == 10
    assert page.send_action(driver="KES").selection.build_url("replay").endswith("driver=KES")
    page.send_action(since=20).send_action(driver="VAL")
    assert page.selection.since == 20  # a range from the menus compares drivers over the same laps
