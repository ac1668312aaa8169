"""Saving and loading races and the history."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pandas as pd
import pytest

from lapcast.common import storage
from lapcast.common.errors import LapcastError
from lapcast.library import Library, formats
from lapcast.library.entries import identify_entries
from lapcast.library.history import History
from lapcast.race.race import RaceKey
from lapcast.race.schema import TIMESTAMPED_SCHEMAS
from tests.sources.invented import KEY, build_small_race


def test_race_round_trips_through_save_and_load():
    race = build_small_race(notes=("A note.",))
    Library().save_race(race)
    loaded = Library().load_race(KEY)
    assert (loaded.name, loaded.distance, loaded.start, loaded.notes) == (
        race.name,
        4,
        1000,
        race.notes,
    )
    for name in ("entries", *TIMESTAMPED_SCHEMAS):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(race, name))


def test_races_are_listed_chronologically():
    keys = [RaceKey(2025, 2, True), RaceKey(2025, 2), RaceKey(2025, 10)]
    for key in reversed(keys):
        Library().save_race(build_small_race(key))
    assert Library().list_races() == keys


def test_missing_or_corrupt_race_error_names_fetch_command():
    library = Library()
    with pytest.raises(LapcastError, match="lapcast fetch 2025-3"):
        library.load_race(KEY)
    library.save_race(build_small_race())
    library.get_race_path(KEY).write_bytes(library.get_race_path(KEY).read_bytes()[:900])
    with pytest.raises(LapcastError, match=r"damaged.*lapcast fetch 2025-3"):
        library.load_race(KEY)


def test_newer_format_is_rejected(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(formats, "FORMAT_VERSION", formats.FORMAT_VERSION + 1)
        Library().save_race(build_small_race())
    with pytest.raises(LapcastError, match="newer Lapcast"):
        Library().load_race(KEY)


def test_interrupted_write_preserves_stored_race(monkeypatch):
    def raise_interrupt(_):
        raise KeyboardInterrupt

    library = Library()
    library.save_race(build_small_race())
    monkeypatch.setattr("os.fsync", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        library.save_race(build_small_race(source="live"))
    assert len(library.load_race(KEY).laps) == 8
    assert list(library.get_race_path(KEY).parent.iterdir()) == [library.get_race_path(KEY)]


def test_concurrent_writers_lose_no_history():
    def add_calendar_row(year):
        row = {"year": year, "round": 1, "name": "Italian Grand Prix", "circuit_id": "monza"}
        Library().add_history(History(pd.DataFrame([row])))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_calendar_row, range(2000, 2004)))
    assert Library().load_history().calendar["year"].tolist() == [2000, 2001, 2002, 2003]


def test_unchanged_history_is_not_rewritten():
    def add_calendar_row(name):
        row = {"year": 2027, "round": 1, "name": name, "circuit_id": "monza"}
        Library().add_history(History(pd.DataFrame([row])))
        return Library().history_path.stat().st_ino

    assert (
        add_calendar_row("Italian Grand Prix")
        == add_calendar_row("Italian Grand Prix")
        != add_calendar_row("Monza Grand Prix")
    )


def test_file_of_wrong_type_is_reported_as_corrupt():
    library = Library()
    library.save_race(build_small_race())
    library.get_race_path(KEY).replace(library.history_path)
    storage.write_bundle(library.get_race_path(KEY), {}, {})
    for load in (library.load_history, lambda: library.load_race(KEY)):
        with pytest.raises(LapcastError, match=r"damaged.*Delete it"):
            load()


def test_history_added_later_supplies_ids_and_grid(load_real_race, history):
    race, library = load_real_race("2025-3"), Library()
    placeholder_entries = identify_entries(race.entries[["driver", "team"]], race.key, History())
    library.save_race(replace(race, entries=placeholder_entries))
    library.add_history(history)
    columns = ["driver", "driver_id", "team_id", "name", "grid"]
    assert library.load_race(race.key).entries[columns].equals(race.entries[columns])
