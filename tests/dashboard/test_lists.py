"""The lists of drivers and races on Pace, Ratings and Weekend."""

import html
import json
import re

import pytest

from tests.sources.internet import build_jolpica_race

SIX_CAREERS = "hamilton,senna,prost,alonso,fangio,clark"


def click_row(page, text):
    """Send the action of the first table row that contains `text`, outside the tower."""
    rows = re.findall(r"<tr (?![^>]*id=\"car-).*?</tr>", page.screen.html, re.DOTALL)
    action = re.search(r'data-action="(.*?)"', next(row for row in rows if f">{text}<" in row))
    return page.send_action(**json.loads(html.unescape(action[1])) if action else {})


def list_pace_drivers(page):
    traces = page.screen.figures["chart-pace"]["data"]
    return list(dict.fromkeys(trace["legendgroup"] for trace in traces))


def test_first_click_on_pace_keeps_the_rival(open_tab):
    page = open_tab(lap=12, chart="pace")
    leader, rival, third = list(page.viewer.snapshot.cars)[:3]
    assert list_pace_drivers(page) == [leader, rival]
    assert list_pace_drivers(click_row(page, third)) == [leader, rival, third]


def test_rival_can_be_taken_off_pace_and_put_back(open_tab):
    page = open_tab(lap=12, chart="pace")
    leader, rival = list_pace_drivers(page)
    assert list_pace_drivers(click_row(page, rival)) == [leader]
    assert list_pace_drivers(click_row(page, rival)) == [leader, rival]


def test_full_pace_chart_says_so_and_drops_nobody(open_tab):
    page = open_tab(lap=12, chart="pace")
    drivers = list(page.viewer.snapshot.cars)
    for driver in drivers[2:8]:
        click_row(page, driver)
    assert list_pace_drivers(page) == drivers[:7]
    assert "The chart is full" in page.text


def test_seventh_career_is_refused_by_name(open_tab):
    clicked = click_row(open_tab(page="ratings", career=SIX_CAREERS), "Max Verstappen")
    assert clicked.selection.career == SIX_CAREERS
    assert "make room for Max Verstappen" in clicked.viewer.notice
    linked = open_tab(page="ratings", career=f"{SIX_CAREERS},lauda")
    assert linked.selection.career == SIX_CAREERS
    assert "make room for Niki Lauda" in linked.viewer.notice


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("senna ayrton", "Ayrton Senna"),
        ("Senna, A", "Ayrton Senna"),
        ("raikkonen  kimi", "Kimi Räikkönen"),
        ("juan fangio", "Juan Manuel Fangio"),
        ("devries", "Nyck de Vries"),
        ("ayrton prost", "No driver has that name."),
    ],
)
def test_search_matches_words_in_any_order(open_tab, search, expected):
    page_html = open_tab(page="ratings", search=search).screen.html
    assert expected in page_html.partition('id="ranking"')[2].partition("</table>")[0]


def test_weekend_offers_a_missing_calendar_and_then_lists_it(open_tab, internet):
    internet.races["2031/races"] = [build_jolpica_race(2031, 1)]
    page = open_tab(page="weekend", race="demo", season=2031)
    assert "does not have the 2031 dates" in page.text
    assert 'name="race"' not in page.screen.html
    page.send_action(do="calendar", value=2031).wait_for_text("1. Italian Grand Prix")
