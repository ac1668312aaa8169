"""Format 1 files (commit 1b80908) load without loss, and their corrupt races can be repaired."""

import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from lapcast import catalog
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library, imports
from lapcast.library.history import HISTORY_SCHEMAS
from lapcast.priors import Priors
from lapcast.priors.evidence import LAPS, encode_session_id
from lapcast.race.race import RaceKey
from lapcast.race.schema import TIMESTAMPED_SCHEMAS

INTACT_KEY = RaceKey(2030, 1)
ROUNDED_TIMES_KEY = RaceKey(2030, 2)
NUMBERED_DRIVERS_KEY = RaceKey(2030, 3)


@pytest.fixture
def library(tmp_path):
    return Library(shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "old"))


def assert_tables_match_file(loaded, table_names, path):
    for name in table_names:
        expected = pa.ipc.open_stream(zipfile.ZipFile(path).read(f"{name}.arrows")).read_pandas()
        pd.testing.assert_frame_equal(getattr(loaded, name)[expected.columns], expected)


def test_every_file_loads_without_loss(library):
    race = library.load_race(INTACT_KEY)
    assert_tables_match_file(
        race, ("entries", *TIMESTAMPED_SCHEMAS), library.get_race_path(INTACT_KEY)
    )
    assert_tables_match_file(library.load_history(), HISTORY_SCHEMAS, library.history_path)
    assert (race.distance, race.start, race.source, len(race.laps)) == (58, 3600, "fastf1", 280)
    assert encode_session_id(INTACT_KEY, LAPS) in Priors(library).evidence.session_ids
    assert Forecaster(library).forecast_lap(race, 10)["p_win"].sum() == pytest.approx(1)
    (recorded,) = catalog.iter_races(str(library.home / "recordings/session-1.jsonl"), library)
    assert (recorded.key, set(recorded.laps["driver"])) == ((2025, 12, 0), {"NOR", "PIA", "VER"})


@pytest.mark.parametrize("source", ["fastf1", "jolpica"])
@pytest.mark.parametrize("key", [ROUNDED_TIMES_KEY, NUMBERED_DRIVERS_KEY])
def test_download_repairs_race_corrupted_by_import(library, key, source):
    expected = replace(library.load_race(INTACT_KEY), key=key, source=source)
    corrupted = library.load_race(key)
    assert len(corrupted.entries) == 40 or (corrupted.laps["time"] % 1 == 0).all()
    library.save_race(expected)
    race = library.load_race(key)
    assert set(race.entries["driver_id"]) == set(expected.entries["driver_id"])
    columns = ["driver", "lap", "time", "lap_time"]
    pd.testing.assert_frame_equal(race.laps[columns], expected.laps[columns])


def test_race_file_can_be_imported_by_path(library):
    path, expected = library.get_race_path(INTACT_KEY), library.load_race(INTACT_KEY)
    new_library = Library()
    catalog.import_path(path, new_library)
    assert_tables_match_file(new_library.load_race(INTACT_KEY), TIMESTAMPED_SCHEMAS, path)
    assert new_library.load_race(INTACT_KEY).distance == expected.distance
    imports.undo_import(new_library)
    assert new_library.list_races() == []


def test_undo_restores_race_and_history(library):
    before, results = library.load_race(ROUNDED_TIMES_KEY), library.load_history().results
    intact = replace(library.load_race(INTACT_KEY), key=ROUNDED_TIMES_KEY, source="file")
    extended_history = replace(library.load_history(), results=results.assign(round=2))
    imports.apply_import(library, "clean.csv", [intact], extended_history)
    assert library.load_race(ROUNDED_TIMES_KEY).laps["time"].equals(intact.laps["time"])
    assert len(library.load_history().results) == 40
    imports.undo_import(library)
    pd.testing.assert_frame_equal(library.load_race(ROUNDED_TIMES_KEY).laps, before.laps)
    pd.testing.assert_frame_equal(library.load_history().results, results)
