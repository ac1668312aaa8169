"""The tower's lap times and tags, the tab groups, and the data for notifications."""

import math
import re
from dataclasses import replace

from markupsafe import Markup

import lapcast
from lapcast.library import Library
from lapcast.live.rehearsal.message_encoder import encode_race
from lapcast.sources.feed.race_builder import RaceBuilder
from lapcast.sources.feed.recording import read_session
from lapcast.tactics.rejoin import can_stop_and_rejoin
from lapcast_dashboard.panels.race_screen import render_race_screen
from lapcast_dashboard.state.race_forecasts import RaceForecasts


def get_tower_row(html, driver):
    return re.search(f'<tr id="car-{driver}".*?</tr>', html, re.S)[0]


def test_tower_marks_the_fastest_lap_and_a_deleted_lap(open_real_tab):
    html = open_real_tab(race="2026-3", lap=30).screen.html
    assert 'title="Fastest of all">1:32.859<' in get_tower_row(html, "ANT")
    assert 'title="Deleted by race control">1:35.724<' in get_tower_row(html, "LIN")


def test_a_rehearsal_keeps_the_penalty_tag_after_the_flag(open_tab, shared_state):
    race = lapcast.load("demo")
    last_lap = race.laps[race.laps["lap"] == race.distance].iloc[0]
    number = race.entries.set_index("driver").at[last_lap["driver"], "number"]
    messages = race.messages.copy()
    text = f"5 SECOND TIME PENALTY FOR CAR {number} ({last_lap['driver']}) - TRACK LIMITS"
    messages.loc[len(messages)] = [last_lap["time"] - 30, text]
    session = read_session(encode_race(replace(race, messages=messages)))
    followed_race = RaceBuilder(session, Library().load_history(), race.key).build_race()
    assert followed_race.timing_screen.times

    forecaster = shared_state.forecaster
    forecasts = RaceForecasts(followed_race, forecaster.forecast_laps(followed_race), forecaster)
    html = render_race_screen(open_tab().viewer, forecasts.get_snapshot(None), Markup()).html
    row = get_tower_row(html, last_lap["driver"])
    assert 'title="Finished"' in row
    assert 'title="Penalty added to the race time">+5s<' in row


def test_no_stop_is_possible_from_the_start_of_the_last_lap(open_tab):
    forecasts = open_tab().viewer.forecasts

    def list_answers(index):
        rows = (list(forecasts.get_snapshot(lap).cars.values())[index] for lap in (55, 56, 57))
        return [can_stop_and_rejoin(row) for row in rows]

    # At lap 56 of 58, the leader is at the line and P9 is not
    assert list_answers(0) == [True, False, False]
    assert list_answers(8) == [True, True, False]


def test_every_documented_chart_value_opens_its_view_and_group(open_tab):
    expected_groups = {
        "Forecast": "points win places standings",
        "Strategy": "stints battles whatif",
        "Timing": "track gaps pace",
        "Story": "events control calls result",
    }
    tab = open_tab(lap=200)
    for group, names in expected_groups.items():
        for name in names.split():
            html = tab.send_action(chart=name).screen.html
            assert f'id="tab-{name}"' in html
            assert re.findall(r'data-views="[^"]*" aria-pressed="true">(\w+)', html) == [group]


def test_events_view_ends_with_the_latest_known_event(open_tab):
    text = open_tab(race="demo", lap=20, chart="events").text
    known_count = len(lapcast.list_events("demo", lap=20))
    descriptions = lapcast.list_events("demo")["description"]
    assert text.index(descriptions[known_count - 1]) < text.index(descriptions[0])
    assert descriptions[known_count] not in text


def test_an_event_is_offered_for_notification_only_once_it_is_known(open_tab):
    events = lapcast.list_events("demo")
    stop = events[events["kind"] == "pit_stop"].iloc[0]
    text = f"Lap {stop['lap']}: {stop['description']}"
    for offset_seconds, is_expected in ((-2, False), (1, True), (400, False)):
        tab = open_tab(race="demo", time=math.ceil(stop["time"]) + offset_seconds)
        items = tab.screen.data["notifications"]["items"]
        assert (text in [item["text"] for item in items]) == is_expected
