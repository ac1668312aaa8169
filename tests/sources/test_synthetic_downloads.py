"""Downloads of a synthetic race from the mock open archive and the mock Jolpica."""

import orjson
import pandas as pd
import pytest
import time_machine

from lapcast.common.errors import LapcastError
from lapcast.library.history import History
from lapcast.race.control.flags import Flag
from lapcast.sources.archive import client
from lapcast.sources.archive.flags import infer_track_status
from lapcast.sources.archive.qualifying import download_qualifying
from lapcast.sources.fetch import fetch_race, fetch_season
from lapcast.sources.jolpica.laps import JOLPICA_SOURCE_NOTE
from tests.sources.internet import (
    JOLPICA_HOST,
    OPEN_ARCHIVE_HOST,
    build_jolpica_race,
    build_jolpica_result,
)
from tests.sources.invented import KEY

EVENT = (2025, "Japanese Grand Prix")
CLOCK_ORIGIN = pd.Timestamp("2025-09-03 12:00")
START_SECONDS = 1000
LAP_COUNT = 52  # one fewer than Suzuka's planned distance
LAP_SECONDS = {"ADA": 90.0, "BEA": 91.0}
LAPS_FILE_NAME = "session_laptimes.json"


def format_utc(session_seconds):
    return (CLOCK_ORIGIN + pd.Timedelta(seconds=session_seconds)).isoformat()


def encode_rows(rows):
    return orjson.dumps(pd.DataFrame(rows).to_dict("list"))


def build_archive_laps(driver):
    lap_seconds = LAP_SECONDS[driver]
    return [
        {
            "drv": driver,
            "lap": lap,
            "time": lap_seconds,
            "sesT": START_SECONDS + lap_seconds * lap,
            "lST": START_SECONDS + lap_seconds * (lap - 1),
            "lSD": format_utc(START_SECONDS + lap_seconds * (lap - 1)),
            "compound": "None" if lap == 1 else "SOFT",
        }
        for lap in range(1, LAP_COUNT + 1)
    ]


@pytest.fixture
def jolpica(internet):
    """The mock internet, with the race's calendar entry and result at Jolpica."""
    results = [
        build_jolpica_result(code.lower(), 1 + index) for index, code in enumerate(LAP_SECONDS)
    ]
    for row, code in zip(results, LAP_SECONDS, strict=True):
        row["Driver"]["code"] = code
    race = build_jolpica_race(
        KEY.year, KEY.round, raceName=EVENT[1], Circuit={"circuitId": "suzuka"}
    )
    internet.races |= {"2025/races": [race], "2025/results": [race | {"Results": results}]}
    with time_machine.travel("2025-10-01"):  # a past season would use the bundled calendar
        yield internet


@pytest.fixture
def archive_files(jolpica):
    """The race's files in the mock archive, by name."""
    messages = {1200: "SAFETY CAR DEPLOYED", 1400: "TRACK CLEAR", 5680: "CHEQUERED FLAG"}
    files = jolpica.files[*EVENT, "Race"] = {
        LAPS_FILE_NAME: encode_rows(build_archive_laps("ADA") + build_archive_laps("BEA")),
        "rcm.json": encode_rows(
            {"time": format_utc(seconds), "msg": text} for seconds, text in messages.items()
        ),
        "weather.json": encode_rows([{"wT": 1050, "wAT": 21.5}]),
    }
    return files


def test_archive_race_has_laps_messages_flags_weather_and_distance(archive_files, library):
    race = fetch_race(KEY, library)
    assert (race.source, race.start, race.notes) == ("archive", START_SECONDS, ())
    assert (race.distance, race.announced) == (LAP_COUNT, True)
    laps = race.laps.query("driver == 'BEA' and lap <= 2")
    assert laps[["time", "compound"]].to_numpy().tolist() == [[1091, None], [1182, "SOFT"]]
    assert race.messages["time"].tolist() == [1200, 1400, 5680]
    assert race.flags["status"].tolist() == [Flag.GREEN, Flag.SAFETY_CAR, Flag.GREEN]
    assert race.weather[["time", "air_temp"]].to_numpy().tolist() == [[1050, 21.5]]


def test_complete_archive_race_is_downloaded_once(archive_files, internet, library):
    assert dict(fetch_season(2025, library))[KEY].source == "archive"
    request_count = internet.count_requests(LAPS_FILE_NAME)
    fetch_race(KEY, library)
    assert internet.count_requests(LAPS_FILE_NAME) == request_count > 0


def test_distance_is_not_inferred_without_chequered_flag(archive_files, library):
    del archive_files["rcm.json"]
    race = fetch_race(KEY, library)
    assert (race.distance, race.announced) == (LAP_COUNT + 1, False)


def test_per_car_files_are_concatenated(archive_files, library):
    del archive_files[LAPS_FILE_NAME]
    cars = [{"driver": driver, "team": "Works"} for driver in LAP_SECONDS]
    archive_files["drivers.json"] = orjson.dumps({"drivers": cars})
    for driver in LAP_SECONDS:
        archive_files[f"{driver}/laptimes.json"] = encode_rows(build_archive_laps(driver))
    lap_counts = fetch_race(KEY, library).laps.groupby("driver").size()
    assert lap_counts.to_dict() == dict.fromkeys(LAP_SECONDS, LAP_COUNT)


@pytest.mark.parametrize("fault", [None, 404, 503, b'{"time": [1, ', b"[]"])
def test_next_mirror_is_used_after_failure(archive_files, internet, library, fault):
    internet.faults[OPEN_ARCHIVE_HOST] = fault
    assert fetch_race(KEY, library).source == "archive"


def test_oversized_file_is_rejected(archive_files, library, monkeypatch):
    monkeypatch.setattr(client, "MAX_BYTES", 100)
    with pytest.raises(LapcastError, match="MB for one file"):
        fetch_race(KEY, library)


def test_laps_dated_on_another_weekend_are_rejected(archive_files, library):
    archive_files[LAPS_FILE_NAME] = archive_files[LAPS_FILE_NAME].replace(b"09-03", b"08-03")
    with pytest.raises(LapcastError, match="on another day"):
        fetch_race(KEY, library)


def test_results_outage_is_noted_on_archive_race(archive_files, internet, library):
    internet.faults["results.json"] = 500
    race = fetch_race(KEY, library)
    assert race.source == "archive"
    assert race.notes[-1].startswith("Results may be missing: Jolpica failed (HTTP 500)")


def test_jolpica_fallback_sums_lap_times_and_imputes_missing_ones(jolpica, library):
    lap_times = {1: {"ada": "1:30.0", "bea": "1:31.0"}, 2: {"bea": "1:32.0"}, 3: {"ada": "1:33.0"}}
    laps = [
        {
            "number": lap,
            "Timings": [
                {"driverId": driver_id, "time": lap_time} for driver_id, lap_time in timings.items()
            ],
        }
        for lap, timings in lap_times.items()
    ]
    stops = [{"driverId": "bea", "lap": "1", "duration": "22.5"}]
    jolpica.races["2025/3/laps"] = [build_jolpica_race(2025, 3, Laps=laps)]
    jolpica.races["2025/3/pitstops"] = [build_jolpica_race(2025, 3, PitStops=stops)]
    race = fetch_race(KEY, library)
    assert (race.source, race.start, race.notes[0]) == ("jolpica", 0, JOLPICA_SOURCE_NOTE)
    assert race.laps.query("driver == 'ADA'")["time"].tolist() == [90, 182, 275]
    assert (race.laps["pit_in"].max(), race.laps["pit_out"].max()) == (91, 113.5)
    assert "estimated from the field's: 1." in race.notes[1]


def test_race_that_no_source_has_reports_every_failure(jolpica, library):
    with pytest.raises(LapcastError, match=r"open archive does not have it.*Jolpica has no laps"):
        fetch_race(KEY, library)
    assert library.list_races() == []


def test_qualifying_ranks_by_segment_then_by_best_valid_lap(internet):
    rows = [
        ("ADA", "Q1", 80.0, False),
        ("BEA", "Q1", 82.0, False),
        ("BEA", "Q2", 79.0, True),
        ("BEA", "Q2", 81.5, False),
        ("CYD", "Q1", 83.0, False),
        ("CYD", "Q2", 81.0, False),
    ]
    table = pd.DataFrame(rows, columns=["drv", "qs", "time", "del"]).assign(lap=1, sesT=100)
    internet.files[*EVENT, "Qualifying"] = {LAPS_FILE_NAME: encode_rows(table)}
    qualifying = download_qualifying(KEY, History()).qualifying.set_index("driver")
    assert qualifying["position"].to_dict() == {"CYD": 1, "BEA": 2, "ADA": 3}
    assert qualifying.loc["BEA", ["q1", "q2"]].tolist() == [82, 81.5]
    assert internet.count_requests(JOLPICA_HOST) == 0


@pytest.mark.parametrize(
    ("messages", "lap_statuses", "expected"),
    [
        pytest.param(
            {10: "VSC DEPLOYED", 50: "VSC ENDING"},
            [None, "1"],
            [(10, Flag.VSC), (50, Flag.VSC_ENDING), (65, Flag.GREEN)],
            id="VSC ends without a message",
        ),
        pytest.param(
            {
                10: "YELLOW IN TRACK SECTOR 3",
                20: "YELLOW IN TRACK SECTOR 4",
                30: "CLEAR IN TRACK SECTOR 3",
                40: "CLEAR IN TRACK SECTOR 4",
            },
            [None],
            [(10, Flag.YELLOW), (40, Flag.GREEN)],
            id="yellow lasts until every sector is clear",
        ),
        pytest.param(
            {},
            ["1", "14", "4", "41"],
            [(200, Flag.SAFETY_CAR), (400, Flag.GREEN)],
            id="laps report an unannounced safety car",
        ),
    ],
)
def test_track_status_is_inferred(messages, lap_statuses, expected):
    laps = pd.DataFrame({"driver": "ADA", "track_status": lap_statuses})
    flags = infer_track_status(
        pd.DataFrame(list(messages.items()), columns=["time", "text"]),
        laps.assign(time=100.0 * (laps.index + 1)),
    )
    assert list(flags.itertuples(index=False, name=None)) == [(0, Flag.GREEN), *expected]
