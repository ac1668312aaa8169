import json
import re

import plotly.graph_objects as go
import pytest

from lapcast_dashboard.pages import model
from lapcast_dashboard.web.app import PAGES


@pytest.mark.parametrize("name", PAGES)
def test_every_page_renders_on_an_empty_library_and_only_weekend_sends_requests(
    open_tab, internet, name
):
    page = open_tab(page=name)
    assert "cannot be shown" not in page.text
    for job in page.viewer.shared.downloads.jobs.values():
        job.wait(30)
    assert bool(internet.request_log) == (name == "weekend")
    for figure in page.screen.figures.values():
        go.Figure(figure)


def test_missing_race_prompts_a_download(open_tab, internet):
    assert (
        "2025 Australian Grand Prix This race is not in your library"
        in open_tab(race="2025-1").text
    )
    assert not internet.request_log


def wait_for_downloads(page):
    for job in page.viewer.shared.downloads.jobs.values():
        job.wait(120)
    return page.send_action(do="tick")


def test_recent_race_download_requests_the_archive_first(open_tab, open_services):
    page = open_tab().send_action(race="latest", do="fetch")
    assert "Downloading" in page.text
    assert "From the open archive" in wait_for_downloads(page).text
    assert "Lando Norris" in page.text
    assert "Jolpica" not in page.text
    assert "TracingInsights" in open_services.request_log[0][1].url
    assert page.screen.redraw_after is None


def test_jolpica_fallback_is_labelled_and_can_be_replaced(open_tab, open_services):
    open_services.faults["TracingInsights"] = None
    page = wait_for_downloads(open_tab().send_action(race="2025-1", do="fetch"))
    assert "This copy is from Jolpica" in page.text
    assert "network" not in page.text
    open_services.faults.clear()
    assert "Jolpica" not in wait_for_downloads(page.send_action(do="fetch")).text


def test_season_download_can_be_cancelled(open_tab, open_services):
    page = open_tab(page="races", season=2025)
    assert "30 of the 2025 races are not in your library" in page.text
    page.send_action(do="season", value=2025).wait_for_text("of 30 races: the 2025")
    assert "Cancelled" in wait_for_downloads(page.send_action(do="cancel", value="2025 races")).text
    assert 0 < len(page.viewer.shared.library.list_races()) < 30


def test_failed_download_shows_its_error_and_a_retry(open_tab, services):
    services.faults["http"] = None
    page = open_tab().send_action(race="2025-1", do="fetch").wait_for_text("Try again")
    assert "Cannot fetch 2025-1" in page.text
    assert page.screen.redraw_after is None


def test_races_page_marks_stored_races(open_real_tab):
    text = open_real_tab(page="races", season=2026).text
    assert "Japanese Grand Prix 29 March · Replay" in text
    assert "Miami Sprint Download" in text


def test_weekend_page_renders_before_and_after_qualifying(open_real_tab):
    page = open_real_tab(page="weekend", race="2025-1")
    assert re.search(r"Lando Norris [\d.]+ \d+ 1 [\d.]+ \+\d", page.text)  # pole was a gain
    assert "Pole" not in page.text
    assert "Qualifying 80% range Pole" in page.send_action(before="qualifying").text


def test_weekend_without_entries_prompts_a_download(open_tab):
    text = open_tab(page="weekend", race="2025-3").text
    assert "does not say who is in 2025-3" in text
    assert "Download the latest results" in text


def test_selected_career_is_plotted_with_contemporaries(open_tab):
    figure = open_tab(page="ratings", career="senna").screen.figures["careers"]
    names = [trace["name"] for trace in figure["data"] if "name" in trace]
    assert names[0] == "Ayrton Senna"
    assert "Alain Prost" in names


def test_search_finds_careers_to_compare(open_tab):
    page = open_tab(page="ratings").send_action(do="toggle", list="career", value="hamilton")
    assert "Rating 9 Michael Schumacher" in page.send_action(search="SCHUM").text
    assert "Kimi Räikkönen" in page.send_action(search="raikk").text
    assert "No driver has that name" in page.send_action(search="zzz").text
    page.send_action(do="toggle", list="career", value="michael_schumacher")
    traces = page.screen.figures["careers"]["data"]
    assert [trace["legendgroup"] for trace in traces[::2]] == ["hamilton", "michael_schumacher"]
    assert page.screen.title == "Lewis Hamilton, Michael Schumacher"


def test_unknown_career_is_named_in_the_notice(open_tab):
    assert "nobody" in open_tab(page="ratings", career="nobody").viewer.notice


def test_model_page_compares_each_season_with_the_lookup(open_tab):
    seasons = json.loads(model.SCORES_PATH.read_bytes())["tables"]["seasons"]
    score, lookup = (row["R²"] for row in seasons if row["Season"] == "2025")
    assert f"2025 24 races {score:.3f} {lookup:.3f}" in (text := open_tab(page="model").text)
    assert re.search(r"2026 only \d races", text)
    assert re.search(r"said about 70%, a win followed \d\d% of the time \(\d+ races", text)


def test_scores_file_without_newer_tables_renders(open_tab, monkeypatch, tmp_path):
    stored = json.loads(model.SCORES_PATH.read_bytes())
    del stored["tables"]["races"], stored["tables"]["about_seventy"]
    for row in stored["tables"]["calibration"]:
        del row["races"]
    monkeypatch.setattr(model, "SCORES_PATH", tmp_path / "scores.json")
    model.SCORES_PATH.write_text(json.dumps(stored))
    assert "Mean of 2021-2025" in open_tab(page="model").text


def test_corrupt_scores_file_reports_an_error(open_tab, monkeypatch, tmp_path):
    monkeypatch.setattr(model, "SCORES_PATH", tmp_path / "scores.json")
    model.SCORES_PATH.write_text("[]")
    assert "is missing or damaged" in open_tab(page="model").text


def test_failed_calendar_download_shows_its_error(open_tab, internet):
    internet.faults["http"] = None
    page = (
        open_tab(page="races", season=2099)
        .send_action(do="calendar", value=2099)
        .wait_for_text("cannot be reached")
    )
    assert "Try again" in page.text
    assert page.screen.redraw_after is None
