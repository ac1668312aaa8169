"""Tables in the encodings, archives and JSON layouts that Excel, Windows and pandas write."""

import gzip
import io
import json
import zipfile
from dataclasses import replace

import pandas as pd
import pytest

import lapcast
from lapcast.sources.fastf1.frames import export_laps
from lapcast.sources.files import table_file
from lapcast.sources.files.forecasts_file import read_forecasts
from tests.sources.invented import build_full_race

RACE = build_full_race()
RACE = replace(RACE, laps=RACE.laps.assign(pit_in=RACE.laps["time"].where(RACE.laps.index == 30)))
LAPS = (
    export_laps(RACE).drop(columns="Round").assign(EventName="São Paulo Grand Prix", Team="Écurie")
)
LAPS = LAPS.assign(Session="Race")
ODDS_HEADER = "year,round,driver,lap,odds_win\n"


def assert_is_expected_race(source):
    race = lapcast.load(source)
    assert (str(race.key), race.start, race.entries["team"][0]) == ("2025-21", 1000, "Écurie")
    pd.testing.assert_frame_equal(race.laps, RACE.laps)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize("name", ["laps.csv", "laps.json"])
def test_supported_encoding_is_read(tmp_path, encoding, name):
    text = LAPS.to_csv() if name == "laps.csv" else LAPS.to_json(force_ascii=False)
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert_is_expected_race(tmp_path / name)


@pytest.mark.parametrize("suffix", ["zip", "csv.zip", "csv.gz", "csv.bz2", "csv.xz"])
def test_compressed_file_is_read(tmp_path, suffix):
    LAPS.to_csv(tmp_path / f"laps.{suffix}")
    assert_is_expected_race(tmp_path / f"laps.{suffix}")


@pytest.mark.parametrize(
    "options",
    [
        *({"orient": orient} for orient in ("columns", "index", "records", "split", "table")),
        {"orient": "records", "lines": True},
        {"date_format": "iso"},
        {"date_unit": "ns"},
        {"indent": 2},
    ],
    ids=str,
)
def test_pandas_json_layout_is_read(tmp_path, options):
    date = pd.Timestamp("2025-11-09").as_unit("ns")
    dated_laps = LAPS.drop(columns=["Year", "EventName"]).assign(LapStartDate=date)
    dated_laps.to_json(tmp_path / "laps.json", **options)
    assert_is_expected_race(tmp_path / "laps.json")


def test_a_table_from_read_json_has_its_times_in_milliseconds():
    assert_is_expected_race(pd.read_json(io.StringIO(LAPS.to_json()), convert_dates=False))


def test_json_with_nan_literals_is_read(tmp_path):
    records = export_laps(RACE, in_seconds=True).assign(Round=21, Team="Écurie").to_dict("records")
    (tmp_path / "laps.json").write_text(json.dumps(records, default=lambda _: None))
    assert_is_expected_race(tmp_path / "laps.json")


def test_json_without_column_names_is_rejected(tmp_path):
    LAPS.to_json(tmp_path / "laps.json", orient="values")
    with pytest.raises(lapcast.LapcastError, match="not a table with named columns"):
        lapcast.load(tmp_path / "laps.json")


def test_zip_with_several_files_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "laps.zip", "w") as archive:
        for name in ("a.csv", "b.csv"):
            archive.writestr(name, LAPS.to_csv())
    with pytest.raises(lapcast.LapcastError, match=r"exactly one file.*b\.csv"):
        lapcast.load(tmp_path / "laps.zip")


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_truncated_archive_is_rejected(tmp_path, suffix):
    path = tmp_path / f"laps.csv.{suffix}"
    LAPS.to_csv(path)
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(lapcast.LapcastError, match=r"corrupt|damaged"):
        lapcast.load(path)


def test_decompression_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(table_file, "MAX_BYTES", 100_000)
    # Reading to the end would fail on the missing trailer, with another message.
    (tmp_path / "laps.csv.gz").write_bytes(gzip.compress(b"0" * 10_000_000)[:-8])
    with pytest.raises(lapcast.LapcastError, match="more than 100,000 bytes once unpacked"):
        lapcast.load(tmp_path / "laps.csv.gz")


def test_a_directory_of_tables_reads_its_laps_as_a_laps_file(tmp_path):
    row = {"Year": 2025, "Round": 21, "EventName": "A", "CircuitId": "interlagos", "Date": "2025"}
    pd.DataFrame([row]).to_parquet(tmp_path / "races.parquet")
    laps = export_laps(RACE, in_seconds=True).assign(Round=21, Team="Écurie", Compound=" Soft")
    laps.rename(columns={"LapNumber": "Lap Number"}).to_parquet(tmp_path / "laps.parquet")
    assert_is_expected_race(tmp_path)


def read_odds(tmp_path, *values, footer=""):
    rows = [f"2025,1,CA{letter},0,{value}\n" for letter, value in zip("ABC", values, strict=False)]
    (tmp_path / "odds.csv").write_text(ODDS_HEADER + "".join(rows) + footer, "utf-8")
    return read_forecasts(tmp_path / "odds.csv")["p_win"].tolist()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["+102", "+300"], [100 / 202, 1 / 4]),
        (["-150", "300"], [0.6, 1 / 4]),
        (["−150", '"+1,900"'], [0.6, 1 / 20]),
        (["2", "101"], [1 / 2, 1 / 101]),
    ],
)
def test_american_and_decimal_odds_convert_to_probabilities(tmp_path, values, expected):
    assert read_odds(tmp_path, *values) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("values", "message"),
    [(["102", "300"], "could be American or decimal"), (["+102", "2.5"], "also the value 2.5")],
)
def test_ambiguous_odds_are_rejected(tmp_path, values, message):
    with pytest.raises(lapcast.LapcastError, match=message):
        read_odds(tmp_path, *values)


@pytest.mark.parametrize(
    "footer",
    [
        "Total,,,,6",
        ",,Total,,6",
        "2025,1,Grand Total,0,6",
        "4050,2,,0,6",
        "Summe,,,,6",
        ODDS_HEADER,
    ],
)
def test_a_total_row_is_skipped(tmp_path, footer):
    assert read_odds(tmp_path, 2, 4, footer=footer) == [0.5, 0.25]


def test_a_forecast_with_no_driver_is_not_skipped(tmp_path):
    with pytest.raises(lapcast.LapcastError, match="lacks a year, round, driver or lap"):
        read_odds(tmp_path, 2, footer="2025,1,,0,4")
