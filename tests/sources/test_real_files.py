"""Real laps, exported as users export them, give the correct race or a specific error."""

from dataclasses import replace

import pandas as pd
import pytest

from lapcast.common.errors import LapcastError
from lapcast.library.history import History
from lapcast.race.race import RaceKey
from lapcast.sources.fastf1.checks import check_race_laps
from lapcast.sources.fastf1.frames import PARTIAL_FIELD_NOTE, export_laps
from lapcast.sources.feed.recording import read_race
from lapcast.sources.files.laps_file import read_races

BASIC_COLUMNS = ["Driver", "LapNumber", "Time", "LapTime"]
FILTERS = {
    "pick_quicklaps": lambda laps: laps["LapTime"] < 1.07 * laps["LapTime"].min(),
    "pick_wo_box": lambda laps: laps["PitInTime"].isna() & laps["PitOutTime"].isna(),
    "pick_accurate": lambda laps: laps["IsAccurate"],
    "pick_track_status": lambda laps: laps["TrackStatus"] == "1",
    "pick_compounds": lambda laps: laps["Compound"] == "MEDIUM",
    "pick_drivers": lambda laps: laps["Driver"].isin(["VER", "NOR", "HAM"]),
    "dropna": lambda laps: laps["LapTime"].notna(),
}


@pytest.fixture(scope="module")
def raw_laps(f1_data_directory):
    """FastF1's laps of every race, by name."""
    return {
        str(RaceKey(year, round_number, name == "sprint_laps")): laps
        for name in ("laps", "sprint_laps")
        for (year, round_number), laps in pd.read_parquet(
            f1_data_directory / "tables" / f"{name}.parquet"
        ).groupby(["Year", "Round"])
    }


@pytest.fixture
def read_as_file(tmp_path):
    def read_as_file(table, history=None, race=None, laps=None):
        table.to_parquet(tmp_path / "laps.parquet")
        (parsed_race,) = read_races(tmp_path / "laps.parquet", history or History(), race, laps)
        return parsed_race

    return read_as_file


def get_validation_error(laps):
    try:
        return check_race_laps(laps) or ""
    except LapcastError as error:
        return str(error)


@pytest.mark.parametrize("name", FILTERS)
def test_2025_bahrain_filtered_laps_are_rejected(read_as_file, raw_laps, name):
    laps = raw_laps["2025-4"]
    with pytest.raises(LapcastError, match=r"have been filtered: .*Save `session\.laps` whole"):
        read_as_file(laps[FILTERS[name](laps)])


def test_2022_imola_compound_filter_is_rejected(read_as_file, raw_laps):
    with pytest.raises(LapcastError, match="of the 20 cars stop before the others"):
        read_as_file(raw_laps["2022-4"].query("Compound == 'INTERMEDIATE'"))


def test_every_real_race_and_lap_range_is_accepted(raw_laps):
    rejected = [
        name
        for name, laps in raw_laps.items()
        for subset in (
            laps,
            laps[BASIC_COLUMNS],
            laps.query("LapNumber < 13"),
            laps.query("LapNumber > 2"),
        )
        if get_validation_error(subset)
    ]
    assert (len(raw_laps), rejected) == (201, [])


def test_real_practice_laps_are_rejected(f1_data_directory):
    sessions = pd.read_parquet(f1_data_directory / "extras" / "practice_laps.parquet")
    accepted = [
        name
        for name, laps in sessions.groupby(["Year", "Round", "Session"])
        if "practice or qualifying" not in get_validation_error(laps)
    ]
    assert accepted == [(2023, 8, "Practice 1")]  # stopped after three laps


def test_2023_canada_short_practice_is_rejected_by_null_positions(f1_data_directory, read_as_file):
    sessions = pd.read_parquet(f1_data_directory / "extras" / "practice_laps.parquet")
    laps = sessions.query("Year == 2023 and Round == 8 and Session == 'Practice 1'")
    with pytest.raises(LapcastError, match="practice or qualifying"):
        read_as_file(laps.drop(columns="Session").assign(Position=float("nan")))


def test_partial_field_without_positions_is_noted(read_as_file, raw_laps, history):
    race = read_as_file(
        raw_laps["2025-4"].query("Driver != 'PIA'").drop(columns="Position"), history
    )
    assert (len(race.entries), race.notes) == (19, (PARTIAL_FIELD_NOTE,))


def test_late_lap_range_includes_retired_cars_in_entries(read_as_file, raw_laps, history):
    race = read_as_file(raw_laps["2025-1"].query("LapNumber >= 29"), history)
    assert (len(race.entries), race.notes) == (20, ())


def test_export_of_recording_with_gaps_round_trips_unless_filtered(f1_data_directory, read_as_file):
    race = read_race(f1_data_directory / "feeds" / "2025-miami-race", History())
    table = export_laps(race)
    assert len(read_as_file(table).laps) == len(race.laps)
    with pytest.raises(LapcastError, match=r"lap 12 of .* is missing"):
        read_as_file(table.query("LapNumber != 12"))


def test_2023_zandvoort_single_car_clock_offset_is_removed(load_real_race):
    first_lap = load_real_race("2023-13").laps.query("lap == 1").set_index("driver")
    assert first_lap.loc[["ALO", "RUS", "ALB", "SAI"], "position"].tolist() == [3, 4, 5, 6]


def test_reconstructed_clock_preserves_pit_lane_duration(read_as_file, raw_laps, load_real_race):
    def get_pit_lane_seconds(race):
        laps = race.laps.query("driver == 'VER'")
        return laps["pit_out"].max() - laps["pit_in"].max()

    race = read_as_file(raw_laps["2025-3"].drop(columns="Time"))
    assert get_pit_lane_seconds(race) == pytest.approx(
        get_pit_lane_seconds(load_real_race("2025-3"))
    )


def test_null_lap_time_without_time_column_is_rejected(read_as_file, raw_laps):
    with pytest.raises(LapcastError, match=r"no Time column, and lap \d+ of \w+ has no LapTime"):
        read_as_file(raw_laps["2025-4"].drop(columns="Time"))


def test_unknown_circuit_requires_distance(read_as_file, raw_laps):
    laps = raw_laps["2025-15"].assign(Year=2031)
    with pytest.raises(LapcastError, match=r"circuit of 2031-15 is unknown.*--laps N"):
        read_as_file(laps)
    assert read_as_file(laps, laps=72).distance == 72


def test_laps_beyond_circuit_distance_are_rejected(read_as_file, raw_laps):
    with pytest.raises(LapcastError, match="should be 53 laps long, but these run to lap 72"):
        read_as_file(raw_laps["2025-15"].assign(Round=3))


def test_sprint_without_calendar_requires_race_option(read_as_file, raw_laps):
    laps = raw_laps["2025-2-sprint"].assign(Year=2031)
    with pytest.raises(LapcastError, match="--race 2031-2-sprint"):
        read_as_file(laps, laps=19)
    assert read_as_file(laps, race="2031-2-sprint", laps=19).key == RaceKey(2031, 2, True)


def test_sprint_absent_from_calendar_requires_race_option(read_as_file, raw_laps):
    weekend = {"year": [2031], "round": 2, "name": "Chinese Grand Prix", "circuit_id": "shanghai"}
    laps, history = raw_laps["2025-2-sprint"].assign(Year=2031), History(pd.DataFrame(weekend))
    with pytest.raises(LapcastError, match="could be the sprint"):
        read_as_file(laps, history)
    assert read_as_file(laps, history, "2031-2-sprint").distance == 19


def test_export_includes_only_announced_distance(read_as_file, load_real_race):
    assert read_as_file(export_laps(load_real_race("2025-3"))).announced
    assert not read_as_file(
        export_laps(replace(load_real_race("2025-3"), announced=False))
    ).announced


@pytest.mark.parametrize("column", ["number", "name", "driver_id"])
def test_driver_numbers_and_names_resolve_to_codes(
    read_as_file, raw_laps, load_real_race, history, column
):
    entries = load_real_race("2025-4").entries
    laps = raw_laps["2025-4"].replace({"Driver": dict(entries[["driver", column]].to_numpy())})
    pd.testing.assert_frame_equal(
        read_as_file(laps, history).laps, read_as_file(raw_laps["2025-4"], history).laps
    )
    with pytest.raises(LapcastError, match="is not a car number or a name that your library has"):
        read_as_file(laps)


@pytest.mark.parametrize("name", ["2023-3", "2023-13", "2025-19-sprint"])
def test_generated_red_flag_laps_are_dropped_with_basic_columns(
    read_as_file, raw_laps, load_real_race, name
):
    race = read_as_file(raw_laps[name][[*BASIC_COLUMNS, "PitInTime"]], race=name)
    pd.testing.assert_frame_equal(
        race.laps[["driver", "lap"]], load_real_race(name).laps[["driver", "lap"]]
    )


def test_2023_spa_shortened_sprint_requires_race_option(read_as_file, raw_laps):
    with pytest.raises(LapcastError, match="could be the sprint"):
        read_as_file(raw_laps["2023-12-sprint"].drop(columns="EventName"))
