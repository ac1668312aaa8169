import re
import shutil
from dataclasses import replace

import numpy as np
import orjson
import plotly.graph_objects as go
import pytest

from lapcast.common.paths import MODEL_DIRECTORY
from lapcast.race.race import RaceKey
from lapcast.simulation.demo import build_demo_race
from lapcast_dashboard.panels.lines import resolve_label_overlaps
from lapcast_dashboard.panels.tabs import TABS
from lapcast_dashboard.panels.why import EXPLANATION_VIEWS
from lapcast_dashboard.state.viewer import Viewer
from lapcast_dashboard.web import app

KEY = RaceKey(2031, 1)


def serialize_screen(screen):
    return screen.html, orjson.dumps(screen.figures, option=orjson.OPT_SERIALIZE_NUMPY)


def test_empty_library_opens_the_demo(open_tab):
    page = open_tab()
    assert page.selection.race == "demo"
    assert "This race is simulated" in page.text
    assert "Get a real race" in page.text


@pytest.mark.parametrize("lap", [0, 1, 33, 200])
def test_every_tab_renders_valid_figures_and_no_nan(open_tab, lap):
    page = open_tab(lap=lap)
    for choice in [{"chart": c} for c in TABS] + [{"why": w} for w in EXPLANATION_VIEWS]:
        page.send_action(**choice)
        assert not re.search(r"\b(nan|inf|None)\b", page.screen.html)
        for figure in page.screen.figures.values():
            go.Figure(figure)


def test_steps_and_playback_stay_within_the_lap_range(open_tab):
    page = open_tab(lap=0, speed=4)
    assert page.send_action(do="step", value=-1).selection.lap == 0
    assert page.screen.redraw_after is None
    assert page.send_action(do="play").send_action(do="tick").selection.lap == 1
    assert page.screen.redraw_after == 0.25
    last = page.send_action(lap=200).selection.lap
    page.send_action(lap=last - 1).send_action(do="play").send_action(do="tick")
    assert (page.selection.lap, page.selection.playing, page.screen.redraw_after) == (
        last,
        False,
        None,
    )
    assert page.send_action(do="play").selection.lap == 0


def test_resent_action_is_applied_once(open_tab):
    page, step = open_tab(lap=5), {"do": "step", "value": 1}
    page.viewer.apply_actions([step | {"number": 2}])
    page.viewer.apply_actions([step | {"number": 2}, step | {"number": 3}])
    assert page.selection.lap == 7


def test_restarted_server_restores_the_browser_url(shared_state):
    viewer = Viewer(shared_state, {"lap": "3"}, app.ALLOWED_VALUES)
    viewer.apply_actions([{"number": 57, "do": "tick", "address": {"race": "demo", "lap": "40"}}])
    assert (viewer.selection.lap, viewer.last_action) == (40, 57)


def test_each_page_keeps_its_selection(open_tab):
    page = open_tab(lap=12, driver="val").send_action(page="races").send_action(page="replay")
    assert page.selection.build_url("replay") == "/?race=demo&lap=12&driver=VAL"


def test_two_chart_clicks_select_the_lap_range(open_tab):
    page = open_tab(lap=40).send_action(do="pick", value=35, driver="KES")
    assert (page.selection.driver, page.selection.since, page.selection.until) == ("KES", 35, None)
    page.send_action(do="pick", value=20)
    assert (page.selection.since, page.selection.until) == (20, 35)
    assert page.send_action(do="pick", value=5).selection.until is None


@pytest.mark.parametrize("why", ["moved", "level"])
def test_displayed_waterfall_values_sum_to_the_total(open_tab, why):
    page = open_tab(lap=45, since=3, why=why)
    for driver, car in list(page.viewer.snapshot.cars.items())[::3]:
        html = page.send_action(driver=driver).screen.html.replace("−", "-")
        *steps, end = map(float, re.findall(r"</i></span><b>([-+\d.]+)</b>", html))
        if len(steps) > 1:
            assert sum(steps) == pytest.approx(end, abs=1e-9)
        else:  # a steady driver has the two totals, and no bars
            assert why == "moved"
            assert abs(end - steps[0]) < 0.26
        assert end == pytest.approx(car["expected_points"], abs=0.0051)


def serialize_without_offer(page):
    """Serialize the page's screen, without the prompt to download a missing result."""
    html, figures = serialize_screen(page.screen)
    return re.sub(r'(?s)<p id="[\d-]+" class="note offer">.*?</p>', "", html).split(), figures


def test_later_laps_do_not_affect_the_page(
    load_real_race, open_real_tab, history, shared_state, open_tab
):
    race = load_real_race("2025-12")
    shared_state.library.add_history(history.select_before(race.key))
    # The library stores whole laps, so those under way on lap 30 must be complete.
    shared_state.library.save_race(race.truncate_at(race.get_lap_timestamp(31) + 0.001))
    query = {"race": "2025-12", "lap": 30, "until": 50, "since": 10}
    full_page, truncated_page = open_real_tab(**query).send_action(reveal=True), open_tab(**query)
    for page in (full_page, truncated_page):  # the download fails in the background
        page.send_action(chart="track").wait_for_text("No map of the circuit")
    for chart in TABS.keys() - {"calls"}:
        assert serialize_without_offer(
            full_page.send_action(chart=chart)
        ) == serialize_without_offer(truncated_page.send_action(chart=chart))


def test_standings_use_the_official_result_only_when_revealed(open_real_tab):
    page = open_real_tab(race="2025-22", lap=200, chart="standings")
    assert "Lando Norris 390 408" in page.text
    assert "Lando Norris 390 390" in page.send_action(reveal=True).text
    assert "Lando Norris 390 408" in page.send_action(lap=45).text


def test_standings_prompt_to_download_missing_results(shared_state, open_tab, load_real_race):
    shared_state.library.save_race(load_real_race("2025-3"))
    assert (
        "lack the result of the Chinese Grand Prix. Download it" in open_tab(chart="standings").text
    )


def test_ticker_shows_the_tyre_rule_the_faster_tyre_and_a_battle(open_real_tab):
    assert "Tyre rule No set of tyres may run more than 25" in open_real_tab(race="2025-23").text
    assert "Tyres Intermediates are" in open_real_tab(race="2021-15", lap=50).text
    assert "Battle RUS on LEC: Gaining 1." in open_real_tab(race="2023-15", lap=50).text


def test_pace_plots_the_selected_drivers(open_tab):
    def list_plotted_drivers():
        names = (trace.get("name", "") for trace in page.screen.figures["chart-pace"]["data"])
        return re.findall("<b>(...)", "".join(names))

    page = open_tab(lap=30, chart="pace", driver="VAL", rival="KES")
    assert list_plotted_drivers() == ["VAL", "KES"]
    for driver in ("BRE", "OKA", "THO", "OKA"):
        page.send_action(do="toggle", list="compare", value=driver)
    assert list_plotted_drivers() == ["VAL", "BRE", "THO"]
    assert re.search(r"last lap 1:\d\d\.\d{3}", page.text)


def test_reversed_or_out_of_range_laps_are_normalized(open_tab):
    page = open_tab(lap=500, since=27).send_action(until=20)
    assert page.selection.lap == page.viewer.forecasts.last_lap
    assert (page.selection.since, page.selection.until, page.viewer.notice) == (20, 27, "")


def test_replay_selection_persists_through_a_reload_on_another_page(shared_state):
    viewer = Viewer(shared_state, {"page": "races"}, app.ALLOWED_VALUES)
    first = {"do": "tick", "address": {"page": "races"}, "replayed": "?race=demo&lap=7"}
    viewer.apply_actions([first | {"number": 1}, {"page": "replay", "number": 2}])
    assert (viewer.selection.race, viewer.selection.lap) == ("demo", 7)


def test_what_if_keeps_its_driver_when_the_leader_changes(open_real_tab):
    page = open_real_tab(race="2021-22", lap=0, chart="whatif", event="retire").send_action(lap=5)
    assert (page.viewer.snapshot.leader["driver"], page.selection.driver) == ("HAM", "VER")
    assert "Next stop VER 0.0" in page.text


def test_adjacent_bands_are_labelled_on_different_rows(open_real_tab):
    shapes = open_real_tab(race="2023-3", lap=12).screen.figures["chart-points"]["layout"]["shapes"]
    assert len({shape["label"]["text"].count("<br>") for shape in shapes[-2:]}) == 2


def test_result_is_hidden_until_revealed(open_real_tab):
    page = open_real_tab(race="2024-14", lap=200, chart="result", reveal="1")
    assert "disqualified" not in page.text
    assert "RUS disqualified" in page.send_action(reveal=True).text


def test_tower_shows_a_pending_penalty_and_chart_a_safety_car(open_real_tab):
    page = open_real_tab(race="2025-britain", lap=30)
    assert "1 PIA +10s Leader" in page.text
    shapes = page.screen.figures["chart-points"]["layout"]["shapes"]
    assert {"SC", "VSC"} == {shape["label"]["text"].split(">")[-1] for shape in shapes}


def test_race_in_the_training_data_has_a_note(open_real_tab):
    assert "No model predates this race" in open_real_tab(race="2019-7").text


def test_markup_in_race_data_is_escaped(shared_state, open_tab):
    race, markup = build_demo_race(), "<video src=x>%{y}"
    codes = {"VAL": '"><q>'}
    entries = race.entries.replace({"driver": codes}).assign(
        name=markup, team=markup, colour="red;background:url(x)"
    )
    shared_state.library.save_race(
        replace(
            race,
            key=KEY,
            name=markup,
            notes=(markup,),
            entries=entries,
            laps=race.laps.replace({"driver": codes}),
            messages=race.messages.assign(text=markup),
        )
    )
    page = open_tab(lap=45, driver='"><q>'.upper())
    for choice in [{"chart": c} for c in TABS] + [{"why": "duel"}, {"page": "weekend"}]:
        html, figures = serialize_screen(page.send_action(**choice).screen)
        assert markup in page.text
        assert not {"video", "q"} & page.tags
        assert "url(x)" not in html
        assert not re.search(rb"<video|url\(x|%\{y\}|<q>[^\"]*\",\"textp", figures)


@pytest.mark.parametrize(
    "name, value",
    [
        ("lap", "abc"),
        ("lap", "-1"),
        ("lap", "1e9"),
        ("speed", "nan"),
        ("speed", "0"),
        ("chart", "<b>"),
        ("page", "admin"),
        ("delay", "10801"),
        ("driver", "XXX"),
    ],
)
def test_invalid_parameter_is_reported_and_the_race_renders(open_tab, name, value):
    page = open_tab(**{name: value})
    assert value in page.viewer.notice
    assert "Turning points" in page.text


def test_invalid_race_name_reports_the_expected_format(open_tab):
    assert "is not a race. Write 2025-1" in open_tab(race="../../x").text


def test_corrupt_race_file_reports_an_error(shared_state, open_tab):
    shared_state.library.save_race(replace(build_demo_race(), key=KEY))
    shared_state.library.get_race_path(KEY).write_bytes(b"not a zip")
    page = open_tab()
    assert "is damaged" in page.text
    assert "Turning points" in page.send_action(race="demo").text


def test_corrupt_history_reports_an_error(shared_state, open_tab):
    shared_state.library.home.mkdir()
    shared_state.library.history_path.write_bytes(b"not a zip")
    assert "history.zip is damaged" in open_tab().text


def test_corrupt_model_manifest_reports_an_error(open_tab, monkeypatch, tmp_path):
    (tmp_path / "manifest.json").write_text("{")
    for path in MODEL_DIRECTORY.glob("priors*"):
        shutil.copy(path, tmp_path)
    monkeypatch.setattr(
        "lapcast.forecasting.forecaster.Forecaster.__init__.__defaults__", (tmp_path,)
    )
    assert "manifest.json is missing or damaged" in open_tab().text


def test_calls_appear_only_after_their_lap(open_real_tab):
    page = open_real_tab(race="2024-6", lap=5, chart="calls")
    assert "No front-runner" in page.text
    assert "NOR stops for hards" not in page.send_action(lap=27).text
    assert "NOR stops for hards under the safety car. That gains" in page.send_action(lap=31).text


def test_steady_driver_has_no_waterfall_bars(open_tab):
    page = open_tab(lap=3)
    driver = min(
        page.viewer.snapshot.cars.values(), key=lambda car: abs(car["expected_points"] - 0.3)
    )
    html = page.send_action(driver=driver["driver"]).screen.html.split('class="waterfall"')[1]
    assert "Steady at" in page.text
    assert "<details" not in html


def test_overlapping_labels_are_separated_within_bounds():
    heights = resolve_label_overlaps(np.array([0, 0, 0.2, 12, 24.9, 25]), spacing=1, maximum=25)
    assert heights == pytest.approx([0, 1, 2, 12, 24, 25])
