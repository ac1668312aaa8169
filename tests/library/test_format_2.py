"""Format 2 files (commit bb12720) load without loss, and undo removes only an import's copies."""

import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from lapcast import catalog
from lapcast.common.errors import LapcastError
from lapcast.library import Library, imports
from lapcast.library.history import HISTORY_SCHEMAS, History
from lapcast.library.journal import get_journal_path, read_journal
from lapcast.race.race import RaceKey
from lapcast.race.schema import TIMESTAMPED_SCHEMAS
from lapcast.sources.fastf1.frames import export_laps

FIXTURE_DIRECTORY = Path(__file__).with_name("format_2")
TABLE_IMPORT_KEY = RaceKey(2030, 1)
CSV_IMPORT_KEY = RaceKey(2030, 2)
DOWNLOAD_KEY = RaceKey(2030, 4)


@pytest.fixture
def library(tmp_path):
    return Library(shutil.copytree(FIXTURE_DIRECTORY / "library", tmp_path / "library"))


@pytest.fixture
def copied_library(tmp_path):
    return Library(shutil.copytree(FIXTURE_DIRECTORY / "copied", tmp_path / "copied"))


def assert_tables_match_file(loaded, table_names, path):
    for name in table_names:
        expected = pa.ipc.open_stream(zipfile.ZipFile(path).read(f"{name}.arrows")).read_pandas()
        pd.testing.assert_frame_equal(getattr(loaded, name)[expected.columns], expected)


def assert_original_race_and_history(library):
    original = Library(FIXTURE_DIRECTORY / "library")
    assert_tables_match_file(
        library.read_merged_race(TABLE_IMPORT_KEY),
        TIMESTAMPED_SCHEMAS,
        original.get_race_path(TABLE_IMPORT_KEY),
    )
    assert_tables_match_file(library.load_history(), HISTORY_SCHEMAS, original.history_path)


def import_three_laps(library, tmp_path):
    laps = export_laps(library.load_race(TABLE_IMPORT_KEY)).query("LapNumber <= 3")
    laps.to_csv(tmp_path / "three_laps.csv")
    return catalog.import_path(tmp_path / "three_laps.csv", library)


def list_lap_numbers(library, key):
    return sorted(set(library.load_race(key).laps["lap"]))


def test_every_file_loads_without_loss(library):
    assert library.list_races() == [TABLE_IMPORT_KEY, CSV_IMPORT_KEY, DOWNLOAD_KEY]
    for key in library.list_races():
        assert_tables_match_file(
            library.read_merged_race(key),
            ("entries", *TIMESTAMPED_SCHEMAS),
            library.get_race_path(key),
        )
    assert_tables_match_file(library.load_history(), HISTORY_SCHEMAS, library.history_path)
    assert [(record.number, record.file, record.undone) for record in read_journal(library)] == [
        (1, "tables", False),
        (2, "early.csv", False),
        (3, "late.csv", False),
        (4, "wrong.csv", True),
        (5, "early.csv", False),
    ]
    (exported,) = catalog.iter_races(str(FIXTURE_DIRECTORY / "export.zip"), Library())
    assert_tables_match_file(
        exported, ("entries", *TIMESTAMPED_SCHEMAS), FIXTURE_DIRECTORY / "export.zip"
    )


def test_numbered_imports_are_undone_before_and_after_a_new_import(library, tmp_path):
    imports.undo_import(library, 2)
    assert list_lap_numbers(library, CSV_IMPORT_KEY) == [
        1,
        2,
        3,
        4,
        5,
        6,
        7,
        8,
    ]  # import 5 repeats it
    assert import_three_laps(library, tmp_path) == (6, {"2030-1": "nothing new"})
    imports.undo_import(library, 5)
    assert list_lap_numbers(library, CSV_IMPORT_KEY) == [5, 6, 7, 8]
    imports.undo_import(library, 1)
    assert list_lap_numbers(library, TABLE_IMPORT_KEY) == [1, 2, 3]
    assert not library.history_path.exists()
    imports.undo_import(library)
    imports.undo_import(library)
    assert library.list_races() == [DOWNLOAD_KEY]


def test_undo_keeps_files_copied_from_another_library(library, tmp_path):
    new_library = Library()
    new_library.get_race_path(TABLE_IMPORT_KEY).parent.mkdir(parents=True)
    shutil.copy(
        library.get_race_path(TABLE_IMPORT_KEY), new_library.get_race_path(TABLE_IMPORT_KEY)
    )
    shutil.copy(library.history_path, new_library.history_path)
    assert import_three_laps(new_library, tmp_path) == (1, {"2030-1": "nothing new"})
    imports.undo_import(new_library)
    assert_original_race_and_history(new_library)


def test_undo_keeps_files_that_were_copied_before_the_upgrade(copied_library):
    assert len(copied_library.read_race_copies(TABLE_IMPORT_KEY)) == 2
    imports.undo_import(copied_library)
    assert len(copied_library.read_race_copies(TABLE_IMPORT_KEY)) == 1
    assert_original_race_and_history(copied_library)


def test_undo_keeps_both_copies_if_import_number_is_ambiguous(copied_library):
    path = get_journal_path(copied_library)
    path.write_text(path.read_text().replace("three_laps.csv", "three_laps"))
    _, changes = imports.undo_import(copied_library)
    assert changes == {"2030-1": imports.AMBIGUOUS_COPY_TEXT}
    assert_original_race_and_history(copied_library)


def test_undo_keeps_earlier_imports_after_the_journal_is_deleted(library):
    race = library.load_race(TABLE_IMPORT_KEY)
    for key in (RaceKey(2030, 3), TABLE_IMPORT_KEY):
        get_journal_path(library).unlink()
        import_number, _ = imports.apply_import(
            library, "tables", [replace(race, key=key)], History()
        )
        assert import_number == 1
    imports.undo_import(library)
    assert library.list_races() == [
        TABLE_IMPORT_KEY,
        CSV_IMPORT_KEY,
        RaceKey(2030, 3),
        DOWNLOAD_KEY,
    ]
    assert_original_race_and_history(library)


def test_undo_keeps_export_that_was_both_copied_and_imported():
    library = Library()
    library.get_race_path(TABLE_IMPORT_KEY).parent.mkdir(parents=True)
    shutil.copy(FIXTURE_DIRECTORY / "export.zip", library.get_race_path(TABLE_IMPORT_KEY))
    assert catalog.import_path(FIXTURE_DIRECTORY / "export.zip", library) == (
        1,
        {"2030-1": "nothing new"},
    )
    imports.undo_import(library)
    assert_tables_match_file(
        library.read_merged_race(TABLE_IMPORT_KEY),
        TIMESTAMPED_SCHEMAS,
        FIXTURE_DIRECTORY / "export.zip",
    )


def test_journal_in_newer_format_is_rejected(library):
    get_journal_path(library).write_text(json.dumps({"format": 3, "imports": []}))
    with pytest.raises(LapcastError, match="newer Lapcast"):
        imports.undo_import(library)
