"""Downloads from a mock of the open archive that is generated from real tables."""

from collections import Counter
from dataclasses import replace
from itertools import takewhile
from urllib.parse import urlsplit

import orjson
import pandas as pd
import pytest
import time_machine

from lapcast.common.errors import LapcastError
from lapcast.evaluation.archive_accuracy import compare_with_archive
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import calendar
from lapcast.library.history import History
from lapcast.mock_services import archive_files
from lapcast.race.race import RaceKey
from lapcast.sources.archive import client
from lapcast.sources.archive.layout import list_event_names
from lapcast.sources.fetch import fetch_race, fetch_season
from tests.sources.internet import (
    F1_ARCHIVE_HOST,
    JOLPICA_HOST,
    OPEN_ARCHIVE_HOST,
    OPEN_BUCKET_PATH,
    OPEN_MIRROR_HOST,
    build_jolpica_race,
)

MELBOURNE = RaceKey(2025, 1)
SESSION_DIRECTORY = (2025, "Australian Grand Prix", "Race")
LAPS_FILE_NAME = "session_laptimes.json"


def patch_archive_file(services, name, transform):
    files = services.get_archive_files(*SESSION_DIRECTORY)
    files[name] = orjson.dumps(transform(orjson.loads(files[name])))


def make_key_remover(*keys):
    return lambda content: {key: values for key, values in content.items() if key not in keys}


@pytest.mark.parametrize("name", ["2018-4", "2021-22", "2023-3", "2024-21", "2025-6-sprint"])
def test_archive_race_matches_fastf1_race(
    open_services, load_real_race, full_library, forecaster, name
):
    comparison = compare_with_archive(load_real_race(name).key, full_library, forecaster)
    assert comparison["laps that only one has"] == 0
    assert comparison["same flag, yellows apart"] > 0.98
    assert comparison["difference in points"] < 0.1


def test_event_names_match_fastf1_in_every_season(f1_data_directory, history):
    for (_, event, _), key in archive_files.list_sessions(f1_data_directory / "tables").items():
        assert event == list_event_names(key, History())[0] == list_event_names(key, history)[0]


def test_event_names_include_aliases_and_exclude_other_rounds():
    rows = [
        (1, "Brazilian Grand Prix", "interlagos"),
        (2, "Barcelona-Catalunya Grand Prix", "catalunya"),
    ]
    table = pd.DataFrame(
        [*rows, (3, "Spanish Grand Prix", "madring")], columns=["round", "name", "circuit_id"]
    )
    history = History(table.assign(year=2027))
    assert "São Paulo Grand Prix" in list_event_names(RaceKey(2027, 1), history)
    assert list_event_names(RaceKey(2027, 2), history)[1:] == ["Barcelona Grand Prix"]


def test_fetch_without_account_skips_f1_and_downloads_laps_once(open_services, library):
    race = fetch_race(MELBOURNE, library)
    assert (race.source, race.distance, race.notes) == ("archive", 57, ())
    assert race.entries.set_index("driver").loc["NOR", ["driver_id", "grid"]].tolist() == [
        "norris",
        1,
    ]
    request_count = open_services.count_requests(LAPS_FILE_NAME)
    fetch_race(MELBOURNE, library)
    assert (
        open_services.count_requests(F1_ARCHIVE_HOST),
        open_services.count_requests(LAPS_FILE_NAME),
    ) == (0, request_count)


def test_archive_supersedes_jolpica_copy_and_partial_recording(
    open_services, library, load_real_race
):
    full_race = load_real_race("2025-1")
    library.save_race(replace(full_race, source="live").truncate_at(full_race.start + 600))
    open_services.faults["TracingInsights"] = 404
    assert "does not have it" in fetch_race(MELBOURNE, library).notes[-1]
    assert not [note for note in library.load_race(MELBOURNE).notes if "archive" in note]
    open_services.faults.clear()
    race = fetch_race(MELBOURNE, library)
    assert (race.source, race.notes) == ("archive", ())
    assert race.laps["compound"].count() == full_race.laps["compound"].count()


@pytest.mark.parametrize(
    "fault", [None, 404, 503, b'{"time": [1, ', b"[]", b'{"lap": [1], "drv": []}']
)
def test_failing_mirror_is_skipped(open_services, library, fault):
    open_services.faults[OPEN_ARCHIVE_HOST] = fault
    race = fetch_race(MELBOURNE, library)
    assert race.source == ("jolpica" if fault == b'{"lap": [1], "drv": []}' else "archive")
    assert open_services.count_requests(OPEN_BUCKET_PATH) or race.source == "jolpica"


def test_oversized_response_is_rejected(open_services, library):
    open_services.faults["TracingInsights"] = b" " * (client.MAX_BYTES + 2**17)
    with pytest.raises(LapcastError, match="over 16 MB"):
        fetch_race(RaceKey(2025, 2, True), library)


def test_race_control_server_error_falls_back_to_jolpica(open_services, library):
    open_services.faults["rcm.json"] = 503
    assert fetch_race(MELBOURNE, library).source == "jolpica"


@pytest.mark.parametrize("name", ["rcm.json", "weather.json"])
def test_race_control_and_weather_files_are_optional(open_services, library, name):
    del open_services.get_archive_files(*SESSION_DIRECTORY)[name]
    race = fetch_race(MELBOURNE, library)
    assert (race.source, race.flags_inferred) == ("archive", False)


def test_lap_end_time_is_required_and_other_keys_are_optional(
    open_services, library, load_real_race
):
    content = orjson.loads(open_services.get_archive_files(*SESSION_DIRECTORY)[LAPS_FILE_NAME])
    patch_archive_file(
        open_services,
        LAPS_FILE_NAME,
        make_key_remover(*content.keys() - {"drv", "lap", "sesT", "time"}),
    )
    race = fetch_race(MELBOURNE, library)
    assert (race.source, len(race.laps)) == ("archive", len(load_real_race("2025-1").laps))
    assert (race.flags["status"] == 4).sum() == 3
    library.get_race_path(MELBOURNE).unlink()
    patch_archive_file(open_services, LAPS_FILE_NAME, make_key_remover("sesT"))
    assert "without the times" in fetch_race(MELBOURNE, library).notes[-1]


def test_per_car_files_replace_missing_session_file(open_services, library, load_real_race):
    files = open_services.get_archive_files(*SESSION_DIRECTORY)
    laps = pd.DataFrame(orjson.loads(files.pop(LAPS_FILE_NAME)))
    for driver, driver_laps in laps.groupby("drv"):
        files[f"{driver}/laptimes.json"] = orjson.dumps(
            driver_laps.drop(columns="drv").to_dict("list")
        )
    race = fetch_race(MELBOURNE, library)
    assert (race.source, len(race.laps)) == ("archive", len(load_real_race("2025-1").laps))


def test_season_with_sprints_downloads_during_jolpica_outage(open_services, library):
    open_services.faults[JOLPICA_HOST] = None
    outcomes = dict(fetch_season(2026, library))
    stored = ["2026-1", "2026-2-sprint", "2026-2", "2026-3"]
    assert list(map(str, library.list_races())) == stored
    assert "Results may be missing" in outcomes[RaceKey(2026, 1)].notes[-1]
    assert "does not have it" in str(outcomes[RaceKey(2026, 4)])
    assert open_services.count_requests(JOLPICA_HOST) == 1


def test_missing_jolpica_grid_is_noted_and_later_corrected(open_services, library):
    def fetch_verstappen_grid():
        race = fetch_race(RaceKey(2024, 14), library)
        grid_position = race.entries.set_index("driver").loc["VER", "grid"]
        return grid_position, "qualifying order" in " ".join(Forecaster(library).list_notes(race))

    open_services.clock.now = pd.Timestamp("2024-07-29").timestamp()
    open_services.races["2024/results"] = [
        race | {"Results": [row | {"grid": None} for row in race["Results"]]}
        for race in open_services.load_jolpica_races("2024/results")
    ]
    assert fetch_verstappen_grid() == (1, True)
    open_services.races.clear()
    open_services.clock.sleep(3600)
    assert fetch_verstappen_grid() == (11, False)


@pytest.mark.parametrize("name", ["2021-10-sprint", "2021-19-sprint", "2022-21-sprint"])
def test_early_sprints_are_in_the_sprint_qualifying_directory(
    open_services, library, load_real_race, name
):
    expected = load_real_race(name)
    race = fetch_race(expected.key, library)
    assert (race.source, len(race.laps)) == ("archive", len(expected.laps))


def test_a_2022_sprint_has_race_control_in_another_directory(open_services, library):
    message = {"time": ["2022-11-12T19:40:00"], "msg": ["DRS ENABLED"], "lap": [3]}
    open_services.get_archive_files(2022, "São Paulo Grand Prix", "Sprint")["rcm.json"] = (
        orjson.dumps(message)
    )
    race = fetch_race(RaceKey(2022, 21, True), library)
    assert race.messages["text"].iloc[0] == "DRS ENABLED"


def test_sprint_qualifying_is_not_read_as_the_sprint_from_2024(open_services, library):
    event = 2024, "Chinese Grand Prix"
    open_services.files[*event, "Sprint Qualifying"] = open_services.get_archive_files(
        *event, "Sprint"
    )
    open_services.files[*event, "Sprint"] = {}
    with pytest.raises(LapcastError, match="does not have it"):
        fetch_race(RaceKey(2024, 5, True), library)


@time_machine.travel("2026-10-05")
def test_a_relocated_race_has_a_longer_name_at_jolpica(open_services, library):
    relocated = {"raceName": "Bahrain Grand Prix in Malaysia", "Circuit": {"circuitId": "sepang"}}
    open_services.races["2026/races"] = [
        build_jolpica_race(2026, 16, date="2026-03-29", **relocated)
    ]
    suzuka = open_services.get_archive_files(2026, "Japanese Grand Prix", "Race")
    open_services.files[2026, "Bahrain Grand Prix", "Race"] = suzuka
    race = fetch_race(RaceKey(2026, 16), library)
    assert (race.source, race.name) == ("archive", "Bahrain Grand Prix in Malaysia")
    for name in ("2026-bahrain", "2026-malaysia", "2026 Bahrain Grand Prix in Malaysia"):
        assert calendar.find_race(name, library.load_history()) == race.key


def test_host_country_is_stripped_in_unbundled_season():
    row = {"year": 2027, "round": 1, "name": "Qatar Grand Prix in Turkey", "circuit_id": "istanbul"}
    history = History(pd.DataFrame([row]))
    assert list_event_names(RaceKey(2027, 1), history)[0] == "Qatar Grand Prix"
    assert calendar.find_race("2027-qatar", history) == RaceKey(2027, 1)


@pytest.mark.parametrize("name", [LAPS_FILE_NAME, "rcm.json", "weather.json"])
def test_a_403_from_every_mirror_is_retried(open_services, library, name):
    open_services.faults[name] = [403] * 2 * len(client.MIRRORS)
    race = fetch_race(MELBOURNE, library)
    assert race.source == "archive"
    assert len(race.messages) > 50 and len(race.weather) > 50


def test_the_last_mirror_is_tried_after_the_bucket(open_services, library):
    open_services.faults |= {OPEN_ARCHIVE_HOST: 403, OPEN_BUCKET_PATH: None}
    assert fetch_race(MELBOURNE, library).source == "archive"
    urls = [request.url for _, request in open_services.request_log]
    race_urls = takewhile(lambda url: "/Qualifying/" not in url, urls)  # then the track map's
    hosts = Counter(urlsplit(url).hostname for url in race_urls)
    assert (hosts["huggingface.co"], hosts[OPEN_MIRROR_HOST]) == (1, 3)


def test_persistent_403_is_reported_as_http_error(open_services, library):
    open_services.faults["TracingInsights"] = 403
    with pytest.raises(LapcastError, match=r"failed \(HTTP 403\)\. Try again later"):
        fetch_race(RaceKey(2025, 2, True), library)


@pytest.mark.parametrize("failure", [403, 503, None])
def test_a_404_does_not_prove_absence_if_another_mirror_failed(open_services, library, failure):
    path = "@main/Australian%20Grand%20Prix/Race/rcm.json"
    open_services.faults |= {path: failure, "rcm.json": 404}
    assert fetch_race(MELBOURNE, library).source == "jolpica"
    open_services.faults.clear()
    race = fetch_race(MELBOURNE, library)
    assert race.source == "archive"
    assert len(race.messages) > 50


@pytest.mark.parametrize("missing", ["messages", "weather", "pit_in"])
def test_a_race_that_was_stored_incomplete_is_fetched_again(
    open_services, library, load_real_race, missing
):
    expected = replace(load_real_race("2025-1"), source="archive")
    if missing == "pit_in":
        library.save_race(replace(expected, laps=expected.laps.assign(pit_in=None)))
    else:
        library.save_race(replace(expected, **{missing: getattr(expected, missing).iloc[:0]}))
    race = fetch_race(MELBOURNE, library)
    assert (len(race.messages), len(race.weather)) == (
        len(expected.messages),
        len(expected.weather),
    )
    assert race.laps["pit_in"].count() == expected.laps["pit_in"].count()


def test_lap_clock_offset_preserves_pit_entries(open_services, library, load_real_race):
    def subtract_offset(content):
        ends = [end if end == "None" else end - 19.6 for end in content["sesT"]]
        return content | {"sesT": ends}

    patch_archive_file(open_services, LAPS_FILE_NAME, subtract_offset)
    laps, expected = fetch_race(MELBOURNE, library).laps, load_real_race("2025-1").laps
    assert laps["pit_in"].count() == expected["pit_in"].count()
    assert (laps["time"] - expected["time"]).abs().max() < 0.5
