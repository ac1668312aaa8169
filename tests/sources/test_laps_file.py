"""Parsing, validation and race identification of laps files."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lapcast.common.errors import LapcastError
from lapcast.library.history import History
from lapcast.race.race import RaceKey
from lapcast.sources.fastf1.frames import export_laps
from lapcast.sources.files import table_file
from lapcast.sources.files.laps_file import read_races
from lapcast_dashboard.cli.output import write_table

CLEAN_CSV = """\
Year,Round,Driver,LapNumber,Time,LapTime,Compound,TyreLife,FreshTyre,TrackStatus,SpeedST
2025,3,AAA,1.0,0 days 01:01:35.500000,0 days 00:01:35.500000,SOFT,1.0,True,1,301.5
2025,3,AAA,2.0,0 days 01:03:06.750000,0 days 00:01:31.250000,SOFT,2.0,True,12,
2025,3,BBB,1.0,0 days 01:01:37,0 days 00:01:37,nan,,False,1,299.0
"""
SECONDS_CSV = (
    CLEAN_CSV.replace("0 days 01:01:35.500000", "3695.5")
    .replace("0 days 01:03:06.750000", "3786.75")
    .replace("0 days 01:01:37", "3697")
)
CSV_VARIANTS = {
    "semicolons and decimal commas": SECONDS_CSV.replace(",", ";").replace(".", ","),
    "thousands": SECONDS_CSV.replace("3695.5", '"3,695.5"'),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "byte order mark and CRLF": "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
    "title and empty rows": "Suzuka, laps\n\n"
    + CLEAN_CSV.replace("\n", "\n,,,,,,,,,,\n")
    + "Total\n",
    "lower case": CLEAN_CSV.lower().replace("lapnumber", " Lap Number "),
    "clock times": CLEAN_CSV.replace("0 days 00:0", "").replace("0 days 0", ""),
    "German Booleans": CLEAN_CSV.replace("True", "WAHR").replace("False", "FALSCH"),
    "status as a number": CLEAN_CSV.replace(",12,", ",12.0,"),
    "a blank Time on a last lap": CLEAN_CSV.replace("0 days 01:03:06.750000", ""),
    "a blank Time on a first lap": CLEAN_CSV.replace("0 days 01:01:35.500000", "n/a"),
    "a row of totals": SECONDS_CSV + "Total,,,4.0,11179.25,,,3.0,,14,600.5\n",
    "full-width characters": CLEAN_CSV.replace("BBB,1.0", "\uff22\uff22\uff22,\uff11"),
    "concatenated with itself": CLEAN_CSV + CLEAN_CSV,
}


@pytest.fixture
def read_text_races(tmp_path):
    def read_text_races(text, race=None, name="laps.csv", history=None):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return list(read_races(tmp_path / name, history or History(), race))

    return read_text_races


def build_csv_without_race(*columns):
    rows = [line.split(",", 2)[2] for line in CLEAN_CSV.splitlines()]
    extra = [[name, *[value] * 3] for name, value in columns]
    return "\n".join(",".join(cells) for cells in zip(rows, *extra, strict=True))


def test_clean_file_is_parsed(read_text_races):
    (race,) = read_text_races(CLEAN_CSV)
    assert (race.key, race.name, race.start) == (RaceKey(2025, 3), "Japanese Grand Prix", 3600)
    assert race.distance == 53  # from the circuit, not from the two laps run
    assert race.laps["time"].tolist() == [3695.5, 3697, 3786.75]
    assert race.laps["compound"].tolist() == ["SOFT", None, "SOFT"]
    assert race.laps["track_status"].tolist() == ["1", "1", "12"]
    assert race.laps["fresh_tyre"].tolist() == [1, 0, 1]


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_matches_clean_file(read_text_races, variant):
    pd.testing.assert_frame_equal(
        read_text_races(CSV_VARIANTS[variant])[0].laps, read_text_races(CLEAN_CSV)[0].laps
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (bytes(range(100)), "not text"),
        (b"PK\x03\x04", "workbook"),
        (b"PAR1 and no more", "corrupt"),
        (CLEAN_CSV[:-30], "truncated"),
        (CLEAN_CSV.splitlines()[0], "no laps"),
        (CLEAN_CSV.replace(",Time,LapTime,", ",When,Took,"), "no Time or LapTime column"),
        (CLEAN_CSV.replace("0 days 01:01:37", "#VALUE!"), "Time is '#VALUE!' for BBB on lap 1"),
        (CLEAN_CSV.replace("0 days 01:03:06.750000", "03:06.8"), "dropped the hours"),
        (CLEAN_CSV.replace("AAA,2.0", "AAA,1.0"), "Lap 1 of AAA is duplicated"),
        (CLEAN_CSV.replace("AAA,2.0", "AAA,2.5"), "LapNumber from 1 to 200"),
        (CLEAN_CSV.replace("BBB", ""), "no Driver"),
        (CLEAN_CSV.replace("2025,3", "2025,-3"), "Round is -3"),
        (CLEAN_CSV.replace("SOFT", "x" * 201), "longer than 200"),
        (build_csv_without_race(), "--race"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_invalid_file_error_names_path_and_cause(read_text_races, text, message):
    with pytest.raises(LapcastError, match=f"laps.csv: .*{message}"):
        read_text_races(text)


@given(
    st.integers(0, len(CLEAN_CSV)), st.integers(0, 9), st.text(',;"\n:.-e0159aT \xe9', max_size=6)
)
def test_mutated_file_yields_laps_or_lapcast_error(
    tmp_path_factory, offset, deleted_count, inserted_text
):
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_text(
        CLEAN_CSV[:offset] + inserted_text + CLEAN_CSV[offset + deleted_count :], "utf-8"
    )
    try:
        assert all(len(race.laps) for race in read_races(path, History()))
    except LapcastError as error:
        assert str(path) in str(error)


def test_an_unknown_compound_is_noted(read_text_races):
    (race,) = read_text_races(CLEAN_CSV.replace("SOFT", "C3"))
    assert race.laps["compound"].isna().all()
    assert "C3" in race.notes[-1]


@pytest.mark.parametrize(
    ("text", "race", "name", "key"),
    [
        (build_csv_without_race(), "2025-japan", "2024-1.csv", "2025-3"),
        (build_csv_without_race(), None, "japan_2025_laps.csv", "2025-3"),
        (build_csv_without_race(), None, "2025-6-sprint.csv", "2025-6-sprint"),
        (build_csv_without_race(("Round", "3")), "2024", "laps.csv", "2024-3"),
        (build_csv_without_race(("RoundNumber", "3")), None, "laps_2024.csv", "2024-3"),
        (
            build_csv_without_race(("Season", "2025"), ("Event", "Miami Sprint")),
            None,
            "a.csv",
            "2025-6-sprint",
        ),
        (CLEAN_CSV, None, "2024-1.csv", "2025-3"),
        (build_csv_without_race(), None, "2025_R12_British_Grand_Prix.csv", "2025-12"),
        (build_csv_without_race(), None, "2025_12_Silverstone_R.csv", "2025-12"),
        (build_csv_without_race(), None, "Round 12 2025 (2).csv", "2025-12"),
        (build_csv_without_race(), None, "2025-R06-Miami-Sprint.CSV", "2025-6-sprint"),
    ],
    ids=range(11),
)
def test_race_is_identified_from_columns_option_or_file_name(
    read_text_races, text, race, name, key
):
    assert str(read_text_races(text, race, name)[0].key) == key


@pytest.mark.parametrize(
    "name",
    ["2025-03-16.csv", "laps 2025 (2).csv", "2025-usa-or-not.csv", "2025_R11_British_GP.csv"],
)
def test_ambiguous_file_name_is_rejected(read_text_races, name):
    with pytest.raises(LapcastError, match="--race"):
        read_text_races(build_csv_without_race(), name=name)


def test_lap_start_date_identifies_race(read_text_races, history):
    text = build_csv_without_race(("LapStartDate", "2025-04-06 05:03:00.1"))
    assert read_text_races(text, history=history)[0].key == RaceKey(2025, 3)


def test_season_file_is_split_and_filtered_by_race(read_text_races):
    season = CLEAN_CSV + CLEAN_CSV.replace("2025,3", "2025,1")
    assert [race.key.round for race in read_text_races(season)] == [1, 3]
    assert [race.key.round for race in read_text_races(season, "2025-japan")] == [3]
    with pytest.raises(LapcastError, match="no laps of 2025-2"):
        read_text_races(season, "2025-2")


def test_possible_sprint_requires_race_option(read_text_races):
    laps = "".join(f"2025,6,AAA,{lap},{90 * lap}\n" for lap in range(1, 20))
    text = "Year,Round,Driver,LapNumber,Time\n" + laps
    with pytest.raises(LapcastError, match="could be the sprint"):
        read_text_races(text)
    assert read_text_races(text, "2025-6-sprint")[0].distance == 19


def test_csv_times_in_milliseconds_are_rejected(read_text_races):
    laps = "".join(f"AAA,{lap},{90_000 * lap}\n" for lap in range(1, 9))
    with pytest.raises(LapcastError, match="a lap takes 90000 s"):
        read_text_races("Driver,LapNumber,Time\n" + laps, "2025-1")


def test_row_and_byte_limits_are_enforced(read_text_races, tmp_path, monkeypatch):
    monkeypatch.setattr(table_file, "MAX_ROWS", 2)
    with pytest.raises(LapcastError, match="more than 2 rows"):
        read_text_races(CLEAN_CSV)
    pyarrow.parquet.write_table(pa.table({"Time": [1, 2, 3]}), tmp_path / "long.parquet")
    with pytest.raises(LapcastError, match="more than 2 rows"):
        list(read_races(tmp_path / "long.parquet", History()))
    monkeypatch.setattr(table_file, "MAX_BYTES", 100)
    with pytest.raises(LapcastError, match="more than 100 bytes"):
        read_text_races(CLEAN_CSV)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json"])
@pytest.mark.parametrize("name", ["2025-1", "2025-6-sprint"])
def test_export_round_trips(load_real_race, tmp_path, name, suffix):
    race, path = load_real_race(name), tmp_path / f"out.{suffix}"
    write_table(export_laps(race, in_seconds=suffix == "json"), path)
    (reloaded,) = read_races(path, History())
    assert (reloaded.key, reloaded.start, reloaded.distance) == (
        race.key,
        race.start,
        race.distance,
    )
    pd.testing.assert_frame_equal(reloaded.laps, race.laps, rtol=0, atol=1e-12)


def test_2023_qatar_laps_with_only_car_numbers_take_their_names_from_the_entry_list(
    f1_data_directory, history
):
    (race,) = read_races(
        f1_data_directory / "feeds/2023-qatar-race/fastf1_laps.parquet", history, "2023-qatar"
    )
    assert race.laps.query("lap == 57")["driver"].tolist()[:3] == ["VER", "PIA", "NOR"]


@pytest.fixture(scope="module")
def melbourne_laps(f1_data_directory):
    filters = [("Year", "=", 2025), ("Round", "=", 1)]
    return pd.read_parquet(f1_data_directory / "tables" / "laps.parquet", filters=filters)


@pytest.mark.parametrize("dropped", [[], ["FastF1Generated"], ["FastF1Generated", "Position"]])
def test_truncated_file_preserves_earlier_laps(read_text_races, melbourne_laps, dropped):
    table = melbourne_laps.drop(columns=dropped)
    cutoff = table["LapStartTime"].min() + pd.Timedelta(minutes=61)
    (full_race,), (partial_race,) = (
        read_text_races(table.to_csv()),
        read_text_races(table[table["Time"] <= cutoff].to_csv()),
    )
    pd.testing.assert_frame_equal(
        partial_race.laps, full_race.truncate_at(cutoff.total_seconds()).laps
    )
    assert (partial_race.start, partial_race.distance) == (full_race.start, full_race.distance)
    assert len(full_race.laps) == 921  # as Jolpica counts them: no generated lap remains


@pytest.fixture
def history_with_entrants():
    """A history in which AAA and BBB of `CLEAN_CSV` share a family name."""
    results = pd.DataFrame(
        {"driver": ["AAA", "BBB"], "number": ["7", "8"], "name": ["Ada Lane", "Bea Lane"]}
    ).assign(driver_id=["a_lane", "b_lane"], position=[1, 2], grid=[1, 2], laps=2)
    return History(
        results=results.assign(year=2025, round=3, sprint=False, team_id="works", status="finished")
    )


@pytest.mark.parametrize("identifier", ["8", "8.0", "Bea Lane", "b_lane"])
def test_driver_identifier_resolves_to_code(read_text_races, history_with_entrants, identifier):
    (race,) = read_text_races(CLEAN_CSV.replace("BBB", identifier), history=history_with_entrants)
    assert race.laps["driver"].tolist() == ["AAA", "BBB", "AAA"]


@pytest.mark.parametrize(
    ("identifier", "message"), [("Lane", "could be AAA or BBB"), ("99", "is not a car number")]
)
def test_unresolvable_driver_is_rejected(
    read_text_races, history_with_entrants, identifier, message
):
    with pytest.raises(LapcastError, match=message):
        read_text_races(CLEAN_CSV.replace("BBB", identifier), history=history_with_entrants)
