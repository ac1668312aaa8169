"""Race lookup by name and date, and precedence of the fetched calendar."""

from datetime import date

import pandas as pd
import pytest

from lapcast.common.errors import LapcastError
from lapcast.library import calendar
from lapcast.library.calendar import find_race_on_date
from lapcast.library.history import History
from lapcast.race.race import RaceKey


@pytest.mark.parametrize(
    ("text", "expected_key"),
    [
        ("2025-1", "2025-1"),
        ("2025-Australia", "2025-1"),
        ("2025 São Paulo", "2025-21"),
        ("2025-miami-sprint", "2025-6-sprint"),
        ("2025-british-grand-prix", "2025-12"),
        ("2026-sepang", "2026-16"),
        ("2026-bahrain", "2026-16"),
        ("2026-spanish", "2026-14"),
        ("DEMO", "demo"),
    ],
)
def test_find_race_resolves_rounds_and_names(text, expected_key):
    assert str(calendar.find_race(text, History())) == expected_key


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("monza", "not a race"),
        ("2099-australia", "No calendar is known for 2099. Run `lapcast fetch 2099-australia`"),
        ("2025-atlantis", "No 2025"),
        ("2025-monaco-sprint", "No 2025 sprint"),
    ],
)
def test_find_race_rejects_unknown_names(text, expected_message):
    with pytest.raises(LapcastError, match=expected_message):
        calendar.find_race(text, History())


def test_find_race_lists_the_matches_of_an_ambiguous_name():
    with pytest.raises(LapcastError, match=r"could be 2020-4 .* or 2020-5 "):
        calendar.find_race("2020-silverstone", History())


def test_fetched_calendar_overrides_shipped_calendar():
    row = {"year": 2026, "round": 3, "name": "Italian Grand Prix", "circuit_id": "monza"}
    history = History(pd.DataFrame([row | {"sprint_start": "2026-03-28T03:00:00Z"}]))
    sprint_key = RaceKey(2026, 3, True)
    sprints = [event for event in calendar.list_season_events(2026, history) if event.key.sprint]
    assert sprints == [(sprint_key, "Italian Sprint", "monza")]
    expected_start = pd.Timestamp("2026-03-28 03:00", tz="UTC")
    assert calendar.get_start_time(sprint_key, history) == expected_start
    assert calendar.get_start_time(RaceKey(2026, 3), history) is None


def test_shipped_dates_match_real_calendar(history):
    rows = history.calendar.query("year >= 2018")
    keys = [find_race_on_date(date.fromisoformat(start[:10]), History()) for start in rows["start"]]
    assert keys == list(map(RaceKey, rows["year"], rows["round"]))


def test_day_before_grand_prix_resolves_to_its_sprint():
    assert find_race_on_date(date(2025, 5, 3), History()) == RaceKey(2025, 6, True)


def test_date_between_races_resolves_to_none():
    assert find_race_on_date(date(2025, 8, 15), History()) is None
