"""Downloads through the real FastF1 library, with recorded responses and no network."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lapcast.common.errors import LapcastError
from lapcast.library.history import History
from lapcast.race.lap_chart import LapChart
from lapcast.race.race import RaceKey
from lapcast.sources.fastf1 import account, private
from lapcast.sources.fetch import RaceNotRunError, fetch_race, fetch_season, find_race
from lapcast.sources.files.laps_file import read_races
from tests.conftest import assert_values_preserved
from tests.sources.internet import (
    F1_ARCHIVE_HOST,
    FASTF1_MIRROR_HOST,
    JOLPICA_HOST,
    build_jolpica_race,
    build_jolpica_result,
)

BAKU = RaceKey(2018, 4)
MELBOURNE = RaceKey(2025, 1)
CHINA_SPRINT = RaceKey(2026, 2, True)


def test_fastf1_download_supersedes_jolpica_copy(services, library, f1_data_directory):
    services.faults[F1_ARCHIVE_HOST] = [401]
    assert fetch_race(BAKU, library).source == "jolpica"
    fractions = []
    fetch_race(BAKU, library, lambda _, fraction: fractions.append(fraction))
    race = library.load_race(BAKU)
    (reference,) = read_races(
        f1_data_directory / "feeds/2018-azerbaijan-race/fastf1_laps.parquet", History(), "2018-4"
    )
    assert (race.source, race.distance, race.notes) == ("fastf1", 51, ())
    assert_values_preserved(race.laps, reference.laps)
    chequered = race.messages.set_index("text").loc["CHEQUERED FLAG", "time"]
    assert chequered == pytest.approx(race.laps.query("lap == 51")["time"].min(), abs=3)
    assert race.weather.empty  # which the archive lacks for this race
    vettel = race.entries.set_index("driver").loc["VET"]
    assert vettel[["driver_id", "team_id", "grid"]].tolist() == ["vettel", "ferrari", 1]
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1

    request_count = services.count_requests(F1_ARCHIVE_HOST)
    fetch_race(BAKU, library)
    assert services.count_requests(F1_ARCHIVE_HOST) == request_count


def test_2026_china_sprint_without_jolpica_has_the_feeds_grid_and_colours(services, library):
    services.faults[JOLPICA_HOST] = None
    race = fetch_race(CHINA_SPRINT, library)
    entries = race.entries.set_index("driver")
    assert (race.distance, len(entries), race.circuit_id) == (19, 22, "shanghai")
    assert entries.loc["RUS", ["grid", "colour"]].tolist() == [1, "#00D7B6"]
    assert entries.loc["NOR", "number"] == "1"
    assert len(race.weather) > 30
    assert "Jolpica cannot be reached" in race.notes[-1]
    assert library.load_race(CHINA_SPRINT).notes == ()


@pytest.mark.parametrize(
    ("fault", "message"),
    [(401, "F1 TV"), (403, "refuses this"), (429, "rate limit"), (None, "Check your network")],
)
def test_archive_error_falls_back_to_jolpica(services, library, fault, message):
    services.faults[F1_ARCHIVE_HOST] = fault
    race = fetch_race(BAKU, library)
    assert (race.source, len(race.laps)) == ("jolpica", 841)
    assert "no tyres, weather" in race.notes[0]
    assert message in race.notes[1]
    assert (
        services.count_requests(F1_ARCHIVE_HOST) == services.count_requests(FASTF1_MIRROR_HOST) == 1
    )


def test_interrupted_download_is_not_stored_as_complete(services, library):
    services.faults["TrackStatus"] = None
    assert fetch_race(BAKU, library).source == "jolpica"


def test_fastf1_client_rate_limit_is_noted(services, library, monkeypatch):
    from fastf1.req import _CallsPerIntervalLimitRaise, _SessionWithRateLimiting

    limits = {re.compile(".*"): [_CallsPerIntervalLimitRaise(3, 3600, "")]}
    monkeypatch.setattr(_SessionWithRateLimiting, "_RATE_LIMITS", limits)
    assert "rate limit" in fetch_race(BAKU, library).notes[1]


def test_a_sprint_has_no_fallback(services, library):
    services.faults[F1_ARCHIVE_HOST] = 401
    with pytest.raises(LapcastError, match=r"sign-in.*no laps for sprints"):
        fetch_race(CHINA_SPRINT, library)
    assert library.list_races() == []


def test_network_outage_is_reported(services, library):
    services.faults["https://"] = None
    with pytest.raises(LapcastError, match="Jolpica cannot be reached") as error:
        fetch_race(MELBOURNE, library)
    assert "Error" not in str(error.value)
    assert all("cannot be reached" in str(error) for _, error in fetch_season(2025, library))


def test_a_wrong_password_is_tried_once(services, library, monkeypatch):
    from fastf1.exceptions import F1AuthError

    attempts = []

    def reject_login(*credentials):
        attempts.append(credentials)
        raise F1AuthError("The account is locked.")

    monkeypatch.setattr(private.login, "login", reject_login)
    monkeypatch.setenv("F1_USERNAME", "fan")
    monkeypatch.setenv("F1_PASSWORD", "wrong")
    services.faults[F1_ARCHIVE_HOST] = 401
    for _ in range(2):
        assert "The account is locked." in " ".join(fetch_race(BAKU, library).notes)
    assert attempts == [("fan", "wrong")]


def test_stored_token_is_sent_only_to_f1(services, library):
    from fastf1.internals.f1account import SubscriptionToken, token_manager

    token_manager.store(SubscriptionToken("made-up", 1e12))
    services.faults[F1_ARCHIVE_HOST] = 403
    fetch_race(BAKU, library)
    authorized_hosts = {
        request.url.split("/")[2]
        for _, request in services.request_log
        if "Authorization" in request.headers
    }
    assert authorized_hosts == {F1_ARCHIVE_HOST}


def test_2018_italy_a_race_that_fastf1_cannot_load_does_not_stop_the_season(
    services, library, monkeypatch
):
    monkeypatch.setattr("fastf1.core.Session.load", lambda *_, **__: [][0])
    outcomes = dict(fetch_season(2018, library))
    assert len(outcomes) == 21
    assert "IndexError" in str(outcomes[RaceKey(2018, 14)])
    assert library.list_races() == [BAKU]  # the only race with laps in the mock Jolpica


def test_fetch_adds_result_to_recording_and_preserves_laps(services, library, load_real_race):
    race = load_real_race("2025-1")
    provisional_entries = race.entries.assign(
        driver_id=race.entries["driver"].str.lower(), grid=np.nan
    )
    library.save_race(replace(race, source="live", entries=provisional_entries))
    before = library.load_race(MELBOURNE)
    services.faults[F1_ARCHIVE_HOST] = 401
    fetch_race(MELBOURNE, library)
    after, result = library.load_race(MELBOURNE), library.load_history().get_result(MELBOURNE)
    assert after.source == "live"
    assert_values_preserved(after.laps, before.laps)
    assert set(after.entries["driver_id"]) == set(result["driver_id"])
    assert after.entries.set_index("driver").loc["NOR", "grid"] == 1


def test_jolpica_fills_what_a_recording_missed(services, library, load_real_race):
    full_race = load_real_race("2025-1")
    partial_race = replace(full_race, source="live").truncate_at(
        full_race.start + 600
    )  # ends under the safety car
    library.save_race(partial_race)
    services.faults[F1_ARCHIVE_HOST] = 401
    race = fetch_race(MELBOURNE, library)
    assert (race.source, race.distance, race.start) == ("live", 57, full_race.start)
    assert_values_preserved(race.laps[: len(partial_race.laps)], partial_race.laps)
    assert np.allclose(race.laps["time"], full_race.laps["time"], rtol=0, atol=1)
    assert not LapChart(race).flags.neutralised[:, 10:30].any()
    assert "Jolpica" in race.notes[0]


def test_a_race_not_yet_run_stores_its_qualifying(internet, library):
    year = pd.Timestamp.now().year + 1
    internet.races[f"{year}/races"] = [build_jolpica_race(year, 1)]
    internet.races[f"{year}/qualifying"] = [
        build_jolpica_race(year, 1, QualifyingResults=[build_jolpica_result("ada", 1)])
    ]
    key = find_race(f"{year}-italy", library)
    with pytest.raises(RaceNotRunError, match="has not been run: it starts on 03 September"):
        fetch_race(key, library)
    assert len(library.load_history().get_qualifying(key)) == 1
    assert internet.count_requests(F1_ARCHIVE_HOST) == 0


@pytest.mark.parametrize(
    ("key", "message"), [(RaceKey(1998, 1), "from 2011"), (RaceKey(2025, 30), "has no 2025-30")]
)
def test_unavailable_race_raises_error(internet, library, key, message):
    with pytest.raises(LapcastError, match=message):
        fetch_race(key, library)


def test_2012_race_uses_only_jolpica(services, library):
    race = fetch_race(find_race("2012-brazil", library), library)
    assert (race.distance, len(race.entries), len(race.laps)) == (71, 24, 1395)
    assert race.laps[race.laps["lap"] == 71].iloc[0]["driver"] == "BUT"
    assert services.count_requests(F1_ARCHIVE_HOST) == 0


def test_2025_australia_from_jolpica_has_safety_cars_and_no_stop_by_lap_6(
    services, library, load_real_race
):
    services.faults[F1_ARCHIVE_HOST] = 401
    race = fetch_race(MELBOURNE, library)
    chart, expected_chart = LapChart(race), LapChart(load_real_race("2025-1"))
    norris = race.entries["driver"].tolist().index("NOR")
    assert race.distance == 58  # from the circuit, though 57 were run
    assert chart.time[norris, 57] == 6126.304  # the official race time
    assert chart.flags.neutralised[norris, 2:7].all()
    assert chart.stints.stop_count[norris, [6, 57]].tolist() == [0, 2]
    assert (chart.flags.neutralised == expected_chart.flags.neutralised).mean() > 0.9


def test_a_lap_that_jolpica_lacks_is_estimated_and_noted(services, library):
    laps = services.load_jolpica_races("2012/20/laps")[0]
    remaining_laps = [
        lap | {"Timings": lap["Timings"][lap["number"] == "30" :]} for lap in laps["Laps"]
    ]  # without the leader's lap 30
    services.races["2012/20/laps"] = [laps | {"Laps": remaining_laps}]
    race = fetch_race(RaceKey(2012, 20), library)
    assert len(race.laps) == 1395
    assert "timing is incomplete" in race.notes[-1]


def test_a_stop_with_no_lap_does_not_reject_the_race(services, library):
    (stops,) = services.load_jolpica_races("2012/20/pitstops")
    stop_without_lap = stops["PitStops"][0] | {"lap": None}
    services.races["2012/20/pitstops"] = [
        stops | {"PitStops": [stop_without_lap, *stops["PitStops"][1:]]}
    ]
    assert (
        fetch_race(RaceKey(2012, 20), library).laps["pit_in"].count() == len(stops["PitStops"]) - 1
    )


def test_token_path_matches_fastf1():
    from fastf1.internals.f1account import token_manager

    assert token_manager._token_path == account.TOKEN_PATH
