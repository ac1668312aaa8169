"""The audit and the comparisons between sources, on an invented race."""

from dataclasses import replace

import orjson
import pytest

from lapcast.evaluation import live_accuracy, paths
from lapcast.evaluation.archive_accuracy import compare_with_archive
from lapcast.evaluation.audit import SAME, UNEXPLAINED, audit_race, audit_tables
from lapcast.live.rehearsal.script import Script
from lapcast.mock_services.server import MockServices, serve_mock_services
from lapcast.race.race import RaceKey
from tests.evaluation import invented

KEY = RaceKey(2024, 1)


@pytest.fixture
def tables_directory(tmp_path):
    invented.write_tables(tmp_path / "tables", KEY)
    return tmp_path / "tables"


def test_audit_accepts_a_consistent_race(tables_directory):
    findings = audit_tables(tables_directory)
    assert set(findings["check"]) == {"finish", "laps", "grid", "gaps", "stops"}
    assert set(findings["verdict"]) == {SAME}


def test_audit_reports_only_the_corrupted_values(tables_directory):
    race = invented.build_race(KEY)
    entries = race.entries.assign(pit_lane=1.0 * (race.entries["driver"] == "VAL"))
    laps = race.laps[(race.laps["driver"] != "LUN") | (race.laps["lap"] < 29)]
    findings = audit_race(replace(race, entries=entries, laps=laps), tables_directory)
    unexplained = findings.loc[findings["verdict"] == UNEXPLAINED, ["check", "driver"]]
    assert unexplained.to_numpy().tolist() == [["laps", "LUN"], ["grid", "VAL"]]


def test_mock_archive_reproduces_the_race(tables_directory, invented_library, invented_forecaster):
    with serve_mock_services(MockServices(tables_directory.parent)):
        comparison = compare_with_archive(KEY, invented_library, invented_forecaster)
    assert comparison["laps that only one has"] == 0
    assert comparison["same flag, yellows apart"] > 0.95
    assert comparison["difference in points"] < 0.2


def test_recorded_feed_reproduces_the_race(invented_library, tmp_path, monkeypatch):
    monkeypatch.setattr(live_accuracy, "SAMPLE_INTERVAL_SECONDS", 60.0)
    monkeypatch.setattr(paths, "INTERVAL_SECONDS", 30.0)
    race, directory = invented.build_race(KEY), tmp_path / "feeds" / f"{KEY}-race"
    directory.mkdir(parents=True)
    lines = (orjson.dumps(tuple(message)) for message in Script.from_race(race).messages)
    (directory / "session.jsonl").write_bytes(b"\n".join(lines))
    invented.build_fastf1_laps(race).to_parquet(directory / "fastf1_laps.parquet")
    report = live_accuracy.build_accuracy_report(invented_library, tmp_path)[str(KEY)]
    assert report[["laps not shared", "same lap time", "same compound"]].tolist() == [0, 1, 1]
    # The encoded feed updates a position only when that car crosses the line, so it lags.
    assert 0.3 < report["same order as the feed"] < 1
    assert report["points apart from replay"] < 0.1


def test_a_late_client_recovers_the_race_from_a_snapshot(invented_forecaster, monkeypatch):
    monkeypatch.setattr(live_accuracy, "JOIN_INTERVAL_SECONDS", 1500.0)
    script = Script.from_race(invented.build_race(KEY))
    errors = live_accuracy.measure_late_join_error(script, invented_forecaster)
    assert (errors["joins"], errors["same laps done"], errors["same stops"]) == (3, 1, 1)
    assert errors["points apart"] < 1
