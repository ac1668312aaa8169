"""The download, validation and storage of the track map's reference lap."""

import zipfile

import numpy as np
import orjson
import pytest

from lapcast.common.errors import LapcastError
from lapcast.library.history import History
from lapcast.library.reference_laps import get_reference_lap_path, read_reference_lap
from lapcast.mock_services.archive_files import build_track_file
from lapcast.race.race import RaceKey
from lapcast.sources.archive.telemetry import download_reference_lap, fetch_reference_lap
from tests.track.invented import EVENT_NAME, RACE_KEY, build_session_files


@pytest.fixture
def qualifying_files(internet):
    files = internet.files[RACE_KEY.year, EVENT_NAME, "Qualifying"] = build_session_files()
    return files


def edit_telemetry(files, name, edit):
    telemetry = orjson.loads(build_track_file(files, name))["tel"]
    files[name] = orjson.dumps({"tel": edit(telemetry)})


def test_the_fastest_flying_lap_is_stored_for_the_weekend(qualifying_files, library):
    qualifying_files["corners.json"] = b'{"Rotation": 237.0}'
    fetch_reference_lap(RACE_KEY, library)
    lap = read_reference_lap(get_reference_lap_path(library, RACE_KEY._replace(sprint=True)))
    assert lap.time[-1] == pytest.approx(88)
    assert lap.split_fractions == pytest.approx((22 / 88, 55 / 88))
    assert lap.distances[-1] == pytest.approx(5300)
    assert lap.rotation_degrees == 237


@pytest.mark.parametrize("corners", [b"", b'{"X": []}', b'{"Rotation": "None"}', b"[1"])
def test_without_a_rotation_the_longest_axis_is_horizontal(qualifying_files, corners):
    qualifying_files["corners.json"] = corners
    edit_telemetry(qualifying_files, "BBB/2_tel.json", lambda t: t | {"x": t["y"], "y": t["x"]})
    width, height = np.ptp(download_reference_lap(RACE_KEY, History()).outline, axis=0)
    assert width > height


@pytest.mark.parametrize(
    ("key", "event", "session"),
    [
        (RACE_KEY, EVENT_NAME, "Race"),
        (RaceKey(2025, 2, True), "Chinese Grand Prix", "Sprint Qualifying"),
    ],
)
def test_another_session_is_used_without_qualifying(internet, key, event, session):
    internet.files[key.year, event, session] = build_session_files()
    assert download_reference_lap(key, History()).time[-1] == pytest.approx(88)


@pytest.mark.parametrize(
    ("edit", "expected_message"),
    [
        (lambda t: [], "sample count is 0"),
        (lambda t: t | {"x": ["None"] * len(t["x"])}, "sample count is 0"),
        (lambda t: t | {"x": t["x"][1:]}, "not the data expected"),
        (lambda t: {key: t[key] * 10 for key in ("time", "x", "y")}, "sample count is 6010"),
        (lambda t: t | {"time": t["time"][::-1]}, "in time order"),
        (lambda t: t | {"time": [time / 2 for time in t["time"]]}, "covers 4. s of a"),
        (lambda t: {key: t[key][:400] for key in ("time", "x", "y")}, "largest step"),
        (lambda t: t | {key: [0] * len(t["x"]) for key in "xy"}, "length in metres is 0"),
    ],
)
def test_invalid_telemetry_is_skipped_and_then_reported(qualifying_files, edit, expected_message):
    edit_telemetry(qualifying_files, "BBB/2_tel.json", edit)
    assert download_reference_lap(RACE_KEY, History()).time[-1] == pytest.approx(89)
    edit_telemetry(qualifying_files, "AAA/2_tel.json", edit)
    with pytest.raises(LapcastError, match=f"telemetry is unusable.*{expected_message}"):
        download_reference_lap(RACE_KEY, History())


def test_a_missing_weekend_and_an_outage_have_different_messages(internet):
    with pytest.raises(LapcastError, match="no telemetry of this weekend"):
        download_reference_lap(RACE_KEY, History())
    internet.faults["TracingInsights"] = None
    with pytest.raises(LapcastError, match="cannot be reached"):
        download_reference_lap(RACE_KEY, History())


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"format": 2}, "newer Lapcast"),
        ({"split_fractions": [0.7, 0.2]}, "is damaged.*splits"),
        ({"split_fractions": [0.7]}, "is damaged"),
        ({"rotation_degrees": "north"}, "is damaged"),
    ],
)
def test_an_invalid_stored_lap_is_refused(qualifying_files, library, changes, expected_message):
    fetch_reference_lap(RACE_KEY, library)
    path = get_reference_lap_path(library, RACE_KEY)
    with zipfile.ZipFile(path) as bundle:
        metadata, samples = orjson.loads(bundle.read("about.json")), bundle.read("samples.arrows")
    with zipfile.ZipFile(path, "w") as bundle:
        bundle.writestr("about.json", orjson.dumps(metadata | changes))
        bundle.writestr("samples.arrows", samples)
    with pytest.raises(LapcastError, match=expected_message):
        read_reference_lap(path)
