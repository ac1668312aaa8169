"""The FastF1 adapter, on a stub session of a synthetic race and the mock internet."""

from types import SimpleNamespace

import pandas as pd
import pytest
import requests
from fastf1.exceptions import FastF1CriticalError

from lapcast.common.errors import LapcastError
from lapcast.library.history import History
from lapcast.sources.fastf1.frames import export_laps
from lapcast.sources.fastf1.loaded import read_session
from lapcast.sources.fastf1.private import SessionProxy
from lapcast.sources.fastf1.session import download_race
from lapcast.sources.jolpica.client import Client
from tests.sources.internet import F1_ARCHIVE_HOST, FASTF1_MIRROR_HOST
from tests.sources.invented import KEY, build_full_race

RACE = build_full_race()
CLOCK_ORIGIN = pd.Timestamp("2025-04-06 04:00")


@pytest.fixture
def session():
    """A stub with the attributes of a loaded FastF1 session."""
    drivers = RACE.entries["driver"]
    results = pd.DataFrame({"Abbreviation": drivers, "DriverId": drivers.str.lower()}).assign(
        TeamId="works",
        FullName="None None",
        DriverNumber=[str(number) for number in range(1, 13)],
        TeamName="Works",
        TeamColor="00D7B6",
        GridPosition=range(12, 0, -1),
    )
    messages = {
        "Time": CLOCK_ORIGIN + pd.to_timedelta([1100, 1250, 1720], "s"),
        "Message": ["SAFETY CAR DEPLOYED", "TRACK CLEAR", "CHEQUERED FLAG"],
        "Lap": [2, 3, 8],
    }
    return SimpleNamespace(
        name="Race",
        date=CLOCK_ORIGIN,
        event=pd.Series({"year": KEY.year, "RoundNumber": KEY.round}),
        laps=export_laps(RACE).drop(columns=["GridPosition", "DriverNumber", "Team"]),
        results=results,
        total_laps=8,
        weather_data=None,
        track_status=pd.DataFrame({"Time": pd.to_timedelta([1100, 1250], "s"), "Status": [4, 1]}),
        race_control_messages=pd.DataFrame(messages),
        session_status=pd.DataFrame({"Status": ["Started", "Finished"]}),
        load=lambda telemetry: None,
    )


@pytest.fixture
def jolpica_client(internet, library):
    return Client(library.home, lambda _: None)


def test_session_converts_to_race(session):
    race = read_session(session, History())
    pd.testing.assert_frame_equal(race.laps, RACE.laps)
    assert (race.key, race.start, race.distance) == (KEY, 1000, 8)
    winner = race.entries.set_index("driver").loc["CAA"]
    assert winner[["grid", "colour"]].tolist() == [12, "#00D7B6"]
    assert race.messages["time"].tolist() == [1100, 1250, 1720]


def test_messages_default_to_lap_end_without_shared_event(session):
    session.race_control_messages = session.race_control_messages.iloc[1:2]
    session.track_status = None
    assert read_session(session, History()).messages["time"].tolist() == [1270]


def test_lap_range_excludes_later_messages(session):
    race = read_session(session, History(), session.laps.query("LapNumber <= 2"), distance=53)
    assert (race.laps["lap"].max(), race.distance) == (2, 53)
    assert race.messages["text"].tolist() == ["SAFETY CAR DEPLOYED"]


def test_filtered_session_laps_are_rejected(session):
    with pytest.raises(LapcastError, match="have been filtered"):
        read_session(session, History(), session.laps.query("Driver != 'CAB'"))


@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [("name", "Qualifying", "This session is Qualifying"), ("laps", None, r"session\.load")],
)
def test_unusable_session_is_rejected(session, attribute, value, message):
    setattr(session, attribute, value)
    with pytest.raises(LapcastError, match=message):
        read_session(session, History())


def test_download_requires_finished_session(session, jolpica_client, monkeypatch):
    monkeypatch.setattr("fastf1.get_session", lambda *_: session)
    assert len(download_race(KEY, History(), jolpica_client).laps) == len(RACE.laps)
    session.session_status = session.session_status.iloc[:1]
    with pytest.raises(LapcastError, match="does not have the end of this race"):
        download_race(KEY, History(), jolpica_client)


def test_download_wraps_fastf1_exception(session, jolpica_client, monkeypatch):
    monkeypatch.setattr("fastf1.get_session", lambda *_: session)
    session.load = lambda telemetry: [][0]
    with pytest.raises(LapcastError, match=r"FastF1 could not read it \(IndexError"):
        download_race(KEY, History(), jolpica_client)


def request_topic(proxy, topic):
    """Request `topic` as FastF1 does: from F1's server, then from the mirror on failure."""
    for host in (F1_ARCHIVE_HOST, FASTF1_MIRROR_HOST):
        if (response := proxy.get(f"https://{host}/static/{topic}.jsonStream")).ok:
            break
    return response


@pytest.mark.parametrize(("fault", "message"), [(401, "F1 TV"), (None, "cannot be reached")])
def test_proxy_aborts_after_server_and_mirror_fail(internet, jolpica_client, fault, message):
    internet.faults[F1_ARCHIVE_HOST] = fault
    proxy = SessionProxy(requests.Session(), jolpica_client)
    for topic in ("TimingData", "TrackStatus"):
        with pytest.raises(FastF1CriticalError):
            request_topic(proxy, topic)
    assert message in str(proxy.error)
    assert internet.count_requests("TrackStatus") == 0


def test_proxy_tolerates_absent_topic_after_successful_one(internet, jolpica_client):
    internet.faults["TimingData"] = b"body"
    proxy = SessionProxy(requests.Session(), jolpica_client)
    request_topic(proxy, "TimingData")
    assert request_topic(proxy, "WeatherData").status_code == 404
    assert (proxy.response_bodies, proxy.error) == ({"TimingData": b"body"}, None)
