import json
import re
from dataclasses import replace

import pandas as pd
import pytest

import lapcast
from lapcast.library import Library
from lapcast.race.race import RaceKey
from lapcast.simulation.demo import build_demo_race
from lapcast_dashboard.cli.main import main
from tests.dashboard.conftest import HtmlTextParser


@pytest.mark.parametrize(("options", "since"), [([], 44), (["--since", "20"], 20)])
def test_why_columns_sum_to_the_change(tmp_path, options, since):
    output_path = tmp_path / "why.csv"
    assert (
        main(["predict", "demo", "--lap", "45", "--explain", *options, "--out", str(output_path)])
        == 0
    )
    table = pd.read_csv(output_path).set_index("driver")
    before = lapcast.forecast("demo", since).set_index("driver")["expected_points"]
    change = table["expected_points"] - before
    assert (table.filter(regex="^why_").sum(axis=1) - change).abs().max() < 1e-4
    assert {"why_penalties", "why_tyres", "shap_base"} < set(table)
    assert table["sentence"].str.startswith("Up").equals(change.reindex(table.index) >= 0.25)


def test_predict_prints_sentences_and_rejects_a_reversed_lap_range(capsys):
    assert main(["predict", "demo", "--lap", "45", "--explain", "--since", "20"]) == 0
    assert re.search(r"\n\w{3}  Up \d.*\n +[A-Z][\w ]+ \+\d\.\d\d", capsys.readouterr().out)
    assert main(["predict", "demo", "--lap", "20", "--explain", "--since", "45"]) == 1
    assert "needs a later" in capsys.readouterr().err


def test_qatar_2025_report_ranks_piastri_staying_out_first(full_library, monkeypatch, tmp_path):
    monkeypatch.setenv("LAPCAST_HOME", str(full_library.home))
    assert main(["report", "2025-23", "--out", str(tmp_path / "story.json")]) == 0
    report = json.loads((tmp_path / "story.json").read_bytes())
    first = report["turning_points"][0]
    assert first["from_lap"] <= 6 < first["to_lap"]
    assert "PIA stays out" in first["sentence"]
    assert first["p_win_before"] > 0.5 > 0.2 > first["p_win_after"]
    worst = min(report["calls"], key=lambda call: call["p_win"])
    assert (worst["driver"], worst["from_lap"], worst["verdict"]) == ("PIA", 6, "wrong")
    assert report["result"][0]["driver"] == "VER"


def test_report_is_self_contained_and_escapes_markup(tmp_path, monkeypatch):
    race, markup = build_demo_race(), "<video src=x>"
    entries = race.entries.assign(name=markup, colour='"><video>')
    Library().save_race(replace(race, key=RaceKey(2031, 1), name=markup, entries=entries))
    monkeypatch.chdir(tmp_path)
    assert main(["report", "2031-1"]) == 0
    html = (tmp_path / "lapcast-2031-1.html").read_text("utf-8")
    assert "polyline" in HtmlTextParser(html).tags
    assert not {"video", "script", "link", "img"} & HtmlTextParser(html).tags
    assert not re.search(r"\b(nan|None)\b|https?:", html)
    assert "Provisional result" in html


@pytest.mark.parametrize("driver", [None, "oka"])
def test_command_writes_what_build_report_returns(tmp_path, driver):
    report, options = lapcast.build_report("demo", driver), ["--driver", driver] * bool(driver)
    for name in ("story.json", "story.html"):
        assert main(["report", "demo", *options, "--out", str(tmp_path / name)]) == 0
    assert json.loads((tmp_path / "story.json").read_bytes()) == report.to_dict()
    assert (tmp_path / "story.html").read_text("utf-8") == report.to_html()
    assert report.to_dict()["driver"] == (driver and "OKA")
    assert ("Timeline" in report.to_html()) == bool(report.to_dict()["timeline"]) == bool(driver)


def test_every_driver_has_a_report_during_the_race():
    race = lapcast.load("demo")
    for lap in (1, 35):
        report = lapcast.build_report(race.truncate_at(race.get_lap_timestamp(lap)))
        for driver in race.entries["driver"]:
            html = replace(report, driver=driver).to_html()
            assert not re.search(r"\b(nan|None)\b", html)


def test_report_rejects_an_unknown_driver(capsys):
    assert main(["report", "demo", "--driver", "ZZZ"]) == 1
    assert "'ZZZ' is not in this race" in capsys.readouterr().err
