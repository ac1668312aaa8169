"""The Jolpica client's pagination, cache and rate limits, and the parsing of results."""

import numpy as np
import pytest

from lapcast.common.errors import LapcastError
from lapcast.library import calendar
from lapcast.library.history import History
from lapcast.race.race import RaceKey
from lapcast.sources.jolpica.client import Client
from lapcast.sources.jolpica.history import fetch_history, parse_seconds
from tests.sources.internet import JOLPICA_HOST, build_jolpica_race, build_jolpica_result


def build_season(year, round_count):
    results = [build_jolpica_result(f"driver{position}", position) for position in range(1, 23)]
    return [
        build_jolpica_race(year, round_number, Results=results)
        for round_number in range(1, round_count + 1)
    ]


def fetch_results(internet, library, *rows, year=1955):
    internet.races[f"{year}/results"] = [build_jolpica_race(year, 1, Results=list(rows))]
    fetch_history([year], library)
    return library.load_history().results.set_index("driver_id")


def test_races_spanning_pages_are_complete(internet, library):
    internet.races["1990/results"] = build_season(1990, 10)
    fetch_history([1990], library)
    assert internet.count_requests(JOLPICA_HOST) == 3
    assert library.load_history().results.groupby("round").size().tolist() == [22] * 10
    assert library.load_history().calendar["round"].tolist() == list(range(1, 11))


@pytest.mark.parametrize("fault", [None, 500, KeyboardInterrupt()])
def test_an_interrupted_season_stores_nothing_and_resumes(internet, library, fault):
    internet.races["1990/results"] = build_season(1990, 10)
    internet.faults["offset=200"] = [fault]
    with pytest.raises((LapcastError, KeyboardInterrupt)):
        fetch_history([1990], library)
    assert library.load_history().results.empty
    fetch_history([1990], library)
    assert len(library.load_history().results) == 220
    assert internet.count_requests("offset=0") == internet.count_requests("offset=100") == 1


def test_only_a_season_that_can_change_expires(internet, library):
    internet.races |= {"1990/results": build_season(1990, 1), "2026/results": build_season(2026, 1)}
    fetch_history([1990, 2026], library)
    internet.races["2026/results"] = build_season(2026, 2)
    internet.clock.sleep(600)
    fetch_history([1990, 2026], library)
    assert (internet.count_requests("1990/results"), internet.count_requests("2026/results")) == (
        1,
        2,
    )
    assert len(library.load_history().get_result(RaceKey(2026, 2))) == 22


def test_pages_from_before_and_after_an_update_are_not_mixed(internet, library):
    internet.races["2026/results"] = build_season(2026, 9)
    internet.faults["offset=100"] = [None]
    with pytest.raises(LapcastError):
        fetch_history([2026], library)
    internet.races["2026/results"] = build_season(2026, 10)
    fetch_history([2026], library)
    assert len(library.load_history().results) == 220


def test_corrupt_cache_entry_is_downloaded_again(internet, library):
    internet.races["1990/results"] = build_season(1990, 1)
    fetch_history([1990], library)
    for file in library.home.glob("cache/*/*.json"):
        file.write_text('{"fet')
    fetch_history([1990], library)
    assert internet.count_requests("1990/results") == 2


def test_rate_limits_persist_across_clients(internet, library, monkeypatch):
    monkeypatch.setattr("lapcast.sources.jolpica.client.RATE_LIMITS", ((4, 1.05), (10, 3605)))
    progress_messages = []
    for round_number in range(13):
        Client(library.home, progress_messages.append).fetch_races(f"2025/{round_number}/laps", 0)
    request_times = np.array([timestamp for timestamp, _ in internet.request_log])
    assert (request_times[4:] - request_times[:-4]).min() > 1
    assert 3600 < (request_times[10:] - request_times[:-10]).min() < 3610
    assert "waiting 59:00 for its rate limit" in progress_messages


def test_429_is_retried_after_retry_after_delay(internet, library):
    internet.faults[JOLPICA_HOST] = [429]
    assert len(fetch_results(internet, library, build_jolpica_result("ada", 1))) == 1
    assert internet.request_log[1][0] - internet.request_log[0][0] == pytest.approx(90, abs=1)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (401, "sign-in"),
        (403, "refuses this connection"),
        (429, "rate limit"),
        (None, "Check your network"),
        (503, "HTTP 503"),
        (b"<html>Hotel", "not the data expected"),
        (b'{"MRData": {"total": 1, "limit": 9, "RaceTable": {"Races": [7]}}}', "not the data"),
    ],
)
def test_each_failure_has_specific_message(internet, library, fault, message):
    internet.faults[JOLPICA_HOST] = fault
    with pytest.raises(LapcastError, match=message):
        fetch_history([1990], library)


def test_shared_cars_and_non_qualifiers_are_parsed(internet, library):
    rows = fetch_results(
        internet,
        library,
        build_jolpica_result("ada", 1, points="4.5"),
        build_jolpica_result("bea", 1, points="4.5"),
        build_jolpica_result("cy", 2, positionText="R", status="Engine", number="None"),
        build_jolpica_result(
            "dot", 3, positionText="F", status="Did not qualify", laps="0", grid="0"
        ),
        build_jolpica_result("eve", 4, positionText="W", status="Withdrew", laps="0", grid="None"),
        build_jolpica_result("fay", 5, positionText="D", status="Disqualified"),
    )
    assert rows["driver"].isna().all()
    assert rows["position"].fillna(0).tolist() == [1, 1, 3, 0, 0, 4]
    assert rows["status"].tolist()[2:] == ["retired", "not started", "not started", "disqualified"]
    assert rows["grid"].isna().tolist() == [False, False, False, True, True, False]


def test_grid_0_is_the_pit_lane_and_minus_1_is_unknown(internet, library):
    rows = (
        build_jolpica_result("ada", 1, grid="0"),
        build_jolpica_result("bea", 2, grid="-1"),
        build_jolpica_result("cy", 3, grid="1"),
    )
    results = fetch_results(internet, library, *rows)
    assert results["grid"].fillna(-9).tolist() == [3, -9, 1]
    assert results["pit_lane"].tolist() == [1, 0, 0]


def test_a_grid_of_zeros_is_unknown(internet, library):
    rows = build_jolpica_result("ada", 1, grid="0"), build_jolpica_result("bea", 2, grid="0")
    assert fetch_results(internet, library, *rows)["grid"].isna().all()


def test_the_calendar_has_start_times(internet, library):
    sprint = {"date": "2026-09-02", "time": "10:00:00Z"}
    internet.races["2026/races"] = [build_jolpica_race(2026, 1, time="13:00:00Z", Sprint=sprint)]
    fetch_history([2026], library)
    starts = library.load_history().calendar.loc[0, ["start", "sprint_start"]].tolist()
    assert starts == ["2026-09-03T13:00:00Z", "2026-09-02T10:00:00Z"]


def test_parse_seconds_handles_all_formats():
    assert [parse_seconds(text) for text in ("23.4", "1:23.456", "1:02:03.5")] == [
        23.4,
        83.456,
        3723.5,
    ]
    assert np.isnan([parse_seconds(""), parse_seconds(None)]).all()


def test_real_responses_match_tables(internet, f1_data_directory, library, history):
    internet.data_directory = f1_data_directory
    fetch_history([2024, 2025], library)
    fetched = library.load_history()
    merged = fetched.results.merge(history.results, on=["year", "round", "sprint", "driver_id"])
    assert len(merged) == len(fetched.results) > 1150
    for column in ("team_id", "driver", "points"):
        assert (merged[f"{column}_x"] == merged[f"{column}_y"]).all()
    for column in ("status", "grid", "position"):
        assert (merged[f"{column}_x"] == merged[f"{column}_y"]).mean() > 0.97
    belgium = fetched.get_result(RaceKey(2024, 14)).set_index("driver")
    assert belgium.loc["RUS", ["status", "points"]].tolist() == ["disqualified", 0]
    assert fetched.get_qualifying(RaceKey(2025, 1)).iloc[0]["q3"] == 75.096


def test_inconsistent_page_totals_resolve_to_older_total(internet, library):
    internet.races["2026/results"] = build_season(2026, 9)
    stale = internet.build_jolpica_response("2026/results", "offset=100&limit=100")
    internet.races["2026/results"] = build_season(2026, 10)
    internet.faults["results.json?limit=100&offset=100"] = stale
    fetch_history([2026], library)
    assert library.load_history().results.groupby("round").size().tolist() == [22] * 9


def test_502_is_retried(internet, library):
    internet.faults[JOLPICA_HOST] = [502, 502]
    assert len(fetch_results(internet, library, build_jolpica_result("ada", 1))) == 1


def test_cancelled_round_is_removed_from_calendar(internet, library, history):
    library.add_history(History(history.calendar))
    names = [
        event.name for event in calendar.list_season_events(2026, history) if not event.key.sprint
    ]
    del names[15]
    rounds = enumerate(names, 1)
    internet.races["2026/races"] = [
        build_jolpica_race(2026, round_number, raceName=name, time="13:00Z")
        for round_number, name in rounds
    ]
    fetch_history([2026], library)
    events = calendar.list_season_events(2026, library.load_history())
    assert [event.name for event in events if not event.key.sprint] == names
