"""Audits every real race against the official results and pit stops."""

from dataclasses import replace

import pytest

from lapcast.evaluation.audit import SAME, UNEXPLAINED, audit_race, audit_tables


@pytest.fixture(scope="module")
def findings(f1_data_directory):
    return audit_tables(f1_data_directory / "tables")


def test_every_race_with_valid_timing_has_a_finisher(findings):
    finish = findings[findings["check"] == "finish"]
    assert len(finish) == 201
    assert finish.loc[finish["verdict"] != SAME, "race"].tolist() == ["2020-1"]


def test_only_the_documented_differences_are_unexplained(findings):
    unexplained = findings[findings["verdict"] == UNEXPLAINED]
    assert set(
        zip(unexplained["check"], unexplained["race"], unexplained["driver"], strict=True)
    ) == {
        ("laps", "2019-17", "RUS"),
        ("stops", "2025-12", "TSU"),
        ("stops", "2026-1", "ALO"),
        ("stops", "2026-1", "STR"),
        ("stops", "2026-3", "ALB"),
    }


def test_audit_detects_a_corrupted_real_race(f1_data_directory, load_real_race):
    race = load_real_race("2025-4")
    corrupted = replace(
        race,
        laps=race.laps[race.laps["lap"] < 50].assign(pit_in=None),
        entries=race.entries.assign(grid=race.entries["grid"].to_numpy()[::-1]),
    )
    findings = audit_race(corrupted, f1_data_directory / "tables")
    failed_checks = set(findings.loc[findings["verdict"] == UNEXPLAINED, "check"])
    assert failed_checks == {"finish", "laps", "grid", "stops"}
