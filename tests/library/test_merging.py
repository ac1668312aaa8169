"""Properties of merging, on randomly degraded copies of one synthetic race."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from lapcast.library import Library, clocks, formats, imports
from lapcast.library.copies import Copy, Origin
from lapcast.library.history import History
from lapcast.library.merging.history import merge_history
from lapcast.library.merging.races import merge_races
from lapcast.race.race import RaceKey
from lapcast.race.schema import FLAGS, MESSAGES, TIMESTAMPED_SCHEMAS, WEATHER
from lapcast.simulation.demo import build_demo_race

KEY = RaceKey(2030, 1)
REFERENCE_RACE = replace(build_demo_race(), key=KEY, source="fastf1", notes=())
NULLABLE_COLUMNS = ["lap_time", "compound", "tyre_life", "position"]


@st.composite
def generate_degraded_copy(draw):
    """Draw a lap range that includes lap 30, with random nulls, rounding and clock offset."""
    first_lap, last_lap = draw(st.integers(1, 29)), draw(st.integers(31, 58))
    laps = REFERENCE_RACE.laps[REFERENCE_RACE.laps["lap"].between(first_lap, last_lap)].copy()
    for column in draw(st.sets(st.sampled_from(NULLABLE_COLUMNS))):
        laps[column] = laps[column].mask(laps["lap"] % draw(st.integers(1, 3)) == 0)
    race = replace(REFERENCE_RACE.truncate_at(laps["time"].max()), laps=laps, source="live")
    if draw(st.booleans()):
        empty_tables = {
            "flags": FLAGS.create_empty_table(),
            "messages": MESSAGES.create_empty_table(),
            "weather": WEATHER.create_empty_table(),
        }
        race = replace(race, source="file", **empty_tables)
    race = clocks.shift_clock(race, draw(st.sampled_from([0, -3600, 17.25])))
    return replace(race, laps=race.laps.round(draw(st.sampled_from([0, 1, 3]))))


def merge_as_imports(races):
    return merge_races(Copy(race, formats.pack_race(race), Origin.IMPORT) for race in races).race


def assert_races_equal(actual, expected):
    for name in ("entries", *TIMESTAMPED_SCHEMAS):
        pd.testing.assert_frame_equal(getattr(actual, name), getattr(expected, name))
    assert (actual.start, actual.distance) == (expected.start, expected.distance)


@given(st.lists(generate_degraded_copy(), min_size=2, max_size=3))
def test_merge_preserves_every_non_null_value(copies):
    race = merge_as_imports(copies)
    laps = race.laps.set_index(["driver", "lap"])
    for copy in copies:
        not_null = copy.laps.set_index(["driver", "lap"]).notna()
        assert not (not_null & laps.reindex(not_null.index).isna()).any(axis=None)
        assert set(copy.messages["text"]) <= set(race.messages["text"])
        assert len(race.weather) >= len(copy.weather)
    assert race.messages["text"].is_unique
    expected_times = REFERENCE_RACE.laps.set_index(["driver", "lap"])["time"]
    assert np.ptp((laps["time"] - expected_times).dropna()) < 1.5


@given(st.lists(generate_degraded_copy(), min_size=1, max_size=3))
def test_degraded_copy_never_overrides_higher_priority_copy(copies):
    assert_races_equal(merge_as_imports([*copies, REFERENCE_RACE]), REFERENCE_RACE)


def import_races(home, races):
    library = Library(Path(home))
    for race in races:
        imports.apply_import(library, "laps.csv", [race], History())
    return library


@settings(max_examples=5)
@given(st.lists(generate_degraded_copy(), min_size=3, max_size=3), st.permutations([0, 1, 2, 0]))
def test_imports_are_commutative_and_idempotent(copies, order):
    with TemporaryDirectory() as home, TemporaryDirectory() as other_home:
        shuffled = import_races(other_home, [copies[index] for index in order])
        assert_races_equal(import_races(home, copies).load_race(KEY), shuffled.load_race(KEY))


@settings(max_examples=5)
@given(st.lists(generate_degraded_copy(), min_size=3, max_size=3), st.integers(0, 2))
def test_undo_equals_omitting_the_import(copies, undone_index):
    with TemporaryDirectory() as home, TemporaryDirectory() as other_home:
        library = import_races(home, copies)
        imports.undo_import(library, undone_index + 1)
        others = copies[:undone_index] + copies[undone_index + 1 :]
        assert_races_equal(library.load_race(KEY), import_races(other_home, others).load_race(KEY))


def select_lap_range(first_lap, last_lap):
    laps = REFERENCE_RACE.laps[REFERENCE_RACE.laps["lap"].between(first_lap, last_lap)]
    empty_tables = {"messages": MESSAGES.create_empty_table(), "flags": FLAGS.create_empty_table()}
    return replace(REFERENCE_RACE, laps=laps, source="file", **empty_tables)


def test_disjoint_lap_ranges_are_aligned_to_one_clock():
    race = merge_as_imports(
        [select_lap_range(1, 28), clocks.shift_clock(select_lap_range(29, 58), -3000)]
    )
    assert np.allclose(
        race.laps["time"] - race.start, REFERENCE_RACE.laps["time"] - REFERENCE_RACE.start
    )
    # A copy that lacks lap 1 has only an estimate of the start time.
    late_range = replace(select_lap_range(40, 58), start=REFERENCE_RACE.start + 200)
    race = merge_as_imports([select_lap_range(1, 10), late_range])
    assert (
        race.laps["time"].max() - race.start
        == REFERENCE_RACE.laps["time"].max() - REFERENCE_RACE.start
    )


def test_download_excludes_import_of_another_race():
    other = replace(
        select_lap_range(1, 58),
        laps=REFERENCE_RACE.laps.assign(time=REFERENCE_RACE.laps["time"] * 1.1, lap_time=1),
    )
    library = import_races(Library().home, [other])
    library.save_race(replace(REFERENCE_RACE, source="jolpica"))
    pd.testing.assert_frame_equal(library.load_race(KEY).laps, REFERENCE_RACE.laps)


RESULTS = REFERENCE_RACE.entries[["driver", "driver_id", "team_id", "grid"]].assign(
    year=2030, round=1, sprint=False, status="finished", position=range(1, 21)
)


def build_history_copy(results, origin=Origin.IMPORT):
    history = History(results=results)
    return Copy(history, formats.pack_history(history), origin)


@given(st.lists(st.sets(st.integers(0, 19), min_size=1), min_size=2, max_size=3))
def test_results_merge_per_driver_in_any_order(subsets):
    copies = [build_history_copy(RESULTS.iloc[sorted(rows)]) for rows in subsets]
    results = merge_history(copies).results
    assert sorted(results["position"] - 1) == sorted(set().union(*subsets))
    pd.testing.assert_frame_equal(results, merge_history(copies[::-1]).results)


def test_downloaded_results_have_priority_and_only_nulls_are_filled():
    official = build_history_copy(RESULTS.assign(grid=np.nan), Origin.DOWNLOAD)
    ids = RESULTS["driver_id"].mask(RESULTS["position"] == 20, "another_id")
    stale = build_history_copy(RESULTS.assign(position=range(20, 0, -1), driver_id=ids))
    results = merge_history([stale, official]).results
    assert results["position"].tolist() == list(range(1, 21))
    assert results["grid"].tolist()[:19] == RESULTS["grid"].tolist()[:19]
