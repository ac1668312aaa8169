"""The What if tab: its events, their URL, and its forecast."""

import re
from urllib.parse import parse_qsl, urlsplit

import pytest

import lapcast
from lapcast.forecasting.what_if.events import WHAT_IF_KINDS
from lapcast_dashboard.state.event_list import MAX_EVENT_COUNT


def add_events(page, *items):
    for item in items:
        page.send_action(do="add_event", item=item)
    return page


def get_displayed_points(page):
    """Return the chosen driver's expected points, which are in the table's first row."""
    return float(re.search(r"Next stop \w+ ([\d.]+)", page.text)[1])


def test_combined_events_match_the_api_in_the_first_response(open_tab):
    page = add_events(open_tab(lap=20, chart="whatif", driver="KES"), "vsc:", "retire:VAL")
    page.send_action(do="add_event", item="stop:KES", value="SOFT")
    events = ["vsc", lapcast.WhatIf("retire", "VAL"), lapcast.WhatIf("stop", "KES", "soft")]
    expected = lapcast.simulate("demo", 20, what_if=events).set_index("driver")["expected_points"]
    assert get_displayed_points(page) == pytest.approx(expected["KES"], abs=0.051)
    assert re.search(r"VAL 0\.0 −\d", page.text)
    assert page.screen.redraw_after is None


@pytest.mark.parametrize("kind", WHAT_IF_KINDS)
def test_every_kind_has_a_button_and_a_forecast(open_tab, kind):
    page = open_tab(lap=20, chart="whatif", driver="VAL")
    assert f"&#34;{kind}:" in page.screen.html
    assert "The forecast if this happens on lap 21" in page.send_action(event=kind.upper()).text


def test_the_url_restores_the_events(open_tab):
    page = add_events(open_tab(lap=20, chart="whatif"), "safety car:", "stay out:VAL")
    page.send_action(do="add_event", item="stay out:VAL", value="8")
    url = page.selection.build_url("replay")
    assert "events=safety+car,stay+out:VAL:8" in url
    assert open_tab(**dict(parse_qsl(urlsplit(url).query))).text == page.text
    assert page.send_action(do="remove_event", item="safety car:").selection.events == (
        "stay out:VAL:8"
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"event": "safety car"}, "safety car"),
        ({"event": "stop", "tyre": "best"}, "stop:VAL"),
        ({"event": "stop", "tyre": "soft"}, "stop:VAL:SOFT"),
        ({"event": "stay out", "stay": "3"}, "stay out:VAL:3"),
        ({"event": "penalty", "penalty": "10", "events": "VSC"}, "vsc,penalty:VAL:10"),
    ],
)
def test_the_single_event_parameters_add_an_event(open_tab, query, expected):
    assert open_tab(lap=20, chart="whatif", driver="val", **query).selection.events == expected


def test_an_event_replaces_one_that_it_excludes(open_tab):
    items = "vsc:", "stop:VAL", "penalty:VAL", "stop:KES", "safety car:", "retire:VAL"
    page = add_events(open_tab(lap=20), *items)
    assert page.selection.events == "safety car,retire:VAL,penalty:VAL:5,stop:KES"


def test_too_many_events_are_refused(open_tab):
    page = open_tab(lap=20)
    drivers = list(page.viewer.snapshot.cars)[: MAX_EVENT_COUNT + 1]
    add_events(page, *(f"retire:{driver}" for driver in drivers))
    assert "Remove one first" in page.viewer.notice
    assert drivers[-1] not in page.selection.events


@pytest.mark.parametrize(
    "events", ["snow", "stop", "rain:VAL", "stop:VAL:slick", "penalty:VAL:121", "stay out:VAL:x"]
)
def test_invalid_events_are_reported_and_ignored(open_tab, events):
    page = open_tab(lap=20, chart="whatif", events=events)
    assert events in page.viewer.notice
    assert "The tower's forecast" in page.text


@pytest.mark.parametrize(
    ("lap", "events", "expected"),
    [
        (20, "retire:<q>", "'<Q>' is not in this race"),
        (20, "vsc,red flag", "Only one flag"),
        (200, "", "The chequered flag is out"),
    ],
)
def test_an_impossible_what_if_shows_the_cause(open_tab, lap, events, expected):
    page = open_tab(lap=lap, chart="whatif", events=events)
    assert expected in page.text
    assert "q" not in page.tags
