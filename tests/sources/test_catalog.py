"""Race name resolution, and the import, export and fetch commands."""

from dataclasses import replace

import pandas as pd
import pytest

from lapcast import catalog
from lapcast.common.errors import LapcastError
from lapcast.library import Library
from lapcast.library.history import History
from lapcast.race.race import DEMO, RaceKey
from lapcast_dashboard.cli.main import main
from tests.sources.internet import F1_ARCHIVE_HOST, build_jolpica_race, internet, services  # noqa: F401
from tests.sources.invented import KEY, build_full_race, build_small_race

HEADER = "Year,Round,Driver,LapNumber,Time\n"
FIRST_LAP_OF_ROUND_1 = "".join(f"2025,1,CA{index},1,{90 + index}\n" for index in range(10))


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Library().save_race(build_small_race())
    return Library()


def import_rows(library, tmp_path, rows):
    (tmp_path / "laps.csv").write_text(HEADER + rows)
    return catalog.import_path(tmp_path / "laps.csv", library)


def read_library_files(library):
    return {path: path.read_bytes() for path in library.home.rglob("*.zip")}


def test_target_resolves_to_race_season_or_demo(library, tmp_path):
    library.save_race(build_small_race(RaceKey(2025, 2, True)))
    (tmp_path / "2025-japan").mkdir()
    for target, key in (("2025-japan", KEY), ("2025", KEY), ("demo", DEMO)):
        assert [race.key for race in catalog.iter_races(target, library)] == [key]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("2024", "lapcast fetch 2024"),
        ("typo.csv", "not a file"),
        ("x" * 5000, "not a file"),
        (".", "neither"),
    ],
    ids=range(4),
)
def test_unknown_target_raises_error(library, target, message):
    with pytest.raises(LapcastError, match=message):
        list(catalog.iter_races(target, library))


def test_minimal_file_adds_new_lap_on_stored_clock(library, tmp_path):
    library.get_race_path(KEY).unlink()
    library.save_race(build_small_race().truncate_at(1300))
    _, changes = import_rows(
        library, tmp_path, "2025,3,AAA,3,270\n2025,3,AAA,4,360\n2025,3,BBB,3,276\n"
    )
    assert changes == {"2025-3": "1 lap added, 1 flag added"}  # the safety car has ended
    race = library.load_race(KEY)
    assert race.laps.query("driver == 'AAA'")["time"].tolist() == [1090, 1180, 1270, 1360]
    assert race.laps["compound"].tolist() == ["SOFT"] * 6 + [None]
    assert (race.messages["time"].iloc[0], race.weather["time"].item()) == (1100, 1050)
    assert (race.start, race.distance, race.entries["name"].tolist()) == (1000, 4, ["Ada", "Bea"])


def test_another_races_laps_do_not_replace_a_stored_race(library, tmp_path):
    before = read_library_files(library)
    rows = FIRST_LAP_OF_ROUND_1 + "".join(f"2025,3,AAA,{lap},{70 * lap}\n" for lap in range(1, 5))
    with pytest.raises(LapcastError, match="not those of the 2025-3"):
        import_rows(library, tmp_path, rows)
    assert read_library_files(library) == before


def test_a_failed_import_changes_nothing(library, tmp_path):
    before = read_library_files(library)
    with pytest.raises(LapcastError, match="is duplicated"):
        import_rows(library, tmp_path, FIRST_LAP_OF_ROUND_1 + "2025,2,AAA,1,90\n2025,2,AAA,1,91\n")
    assert read_library_files(library) == before


def test_table_directory_import_preserves_fetched_start_times(library, tmp_path):
    row = {"year": 2025, "round": 2, "name": "Chinese Grand Prix", "circuit_id": "shanghai"}
    library.add_history(History(pd.DataFrame([row | {"start": "2025-03-23T07:00:00Z"}])))
    races = pd.DataFrame({"Year": 2025, "Round": [1, 2], "EventName": "A", "CircuitId": "monza"})
    races.to_parquet("races.parquet")
    with pytest.raises(LapcastError, match="lacks a column: 'Date'"):
        catalog.import_path(tmp_path, library)
    races.assign(Date="2025-03-16").to_parquet("races.parquet")
    catalog.import_path(tmp_path, library)
    assert library.load_history().calendar["start"].tolist() == [
        "2025-03-16",
        "2025-03-23T07:00:00Z",
    ]


def test_export_and_import_round_trip(library, monkeypatch, capsys):
    race = build_full_race(key=RaceKey(2025, 4))
    library.save_race(race)
    assert main(["export", "2025-4", "--out", "out.csv"]) == 0
    assert main(["export", "out.csv", "--out", "out.csv"]) == 1
    monkeypatch.setenv("LAPCAST_HOME", "second")
    assert main(["import", "out.csv"]) == 0
    assert "2025-4: added, with 96 laps." in capsys.readouterr().out
    pd.testing.assert_frame_equal(Library().load_race(race.key).laps, race.laps)


def test_formula_in_team_name_is_escaped_and_round_trips(library):
    race = build_full_race(key=RaceKey(2025, 4))
    library.save_race(replace(race, entries=race.entries.assign(team="=1+1")))
    main(["export", "2025-4", "--out", "out.csv"])
    assert pd.read_csv("out.csv")["Team"][0] == "'=1+1"
    assert next(catalog.iter_races("out.csv", library)).entries["team"][0] == "=1+1"


def test_fetch_reports_missing_data_and_updates_priors(services, monkeypatch, capsys):  # noqa: F811
    updated = []
    monkeypatch.setattr(
        "lapcast.priors.update_priors", lambda library, _: updated.extend(library.list_races())
    )
    services.faults[F1_ARCHIVE_HOST] = 401
    assert main(["fetch", "2018-azerbaijan"]) == 0
    assert "841 laps (jolpica).\n  Laps come from Jolpica" in capsys.readouterr().out
    assert updated == [RaceKey(2018, 4)]


def test_fetch_of_future_race_exits_with_zero(internet, capsys):  # noqa: F811
    year = pd.Timestamp.now().year + 1
    internet.races[f"{year}/races"] = [build_jolpica_race(year, 1)]
    assert main(["fetch", f"{year}-1"]) == 0
    assert "has not been run" in capsys.readouterr().out
