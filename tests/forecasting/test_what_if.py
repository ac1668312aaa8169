from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from lapcast.common.errors import LapcastError
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.what_if.events import WhatIf
from lapcast.forecasting.what_if.outcomes import WhatIfs
from lapcast.library import Library
from lapcast.simulation.demo import build_demo_race
from lapcast_dashboard.cli.main import main

# In the demo, VAL leads on lap 30 with his stop to come. LUN retires on lap 31, the safety car is
# out from lap 32, and the race ends on lap 58.
SAFETY_CAR = WhatIf("safety car")


@pytest.fixture(scope="module")
def create_what_ifs(tmp_path_factory):
    forecaster = Forecaster(Library(tmp_path_factory.mktemp("empty")))

    @cache
    def create_at_lap(lap, race=None, truncate=False):
        race = race or build_demo_race()
        time = race.get_lap_timestamp(lap)
        race = race.truncate_at(time) if truncate else race
        return WhatIfs(forecaster, race, time)

    return create_at_lap


def apply_events(what_ifs, *events):
    return what_ifs.apply_events(*events).set_index("driver")


def get_leader(what_ifs):
    return what_ifs.table.set_index("position").loc[1, "driver"]


@pytest.mark.parametrize("lap", [0, 8, 45])
@pytest.mark.parametrize(
    "events",
    [
        [],
        [WhatIf("red flag")],
        [WhatIf("rain"), WhatIf("vsc")],
        [SAFETY_CAR, WhatIf("stop", "kes", "soft"), WhatIf("retire", "OKA")],
    ],
)
def test_position_probabilities_sum_to_one(create_what_ifs, lap, events):
    table = apply_events(create_what_ifs(lap), *events)
    probabilities = table.filter(regex=r"^p\d+$")
    assert np.allclose(probabilities.sum(), 1, atol=0.01)
    assert np.allclose(probabilities.sum(axis=1), 1, atol=0.01)
    assert table["expected_points"].sum() == pytest.approx(101, abs=0.1)


def test_no_data_after_the_timestamp_is_read(create_what_ifs):
    for events in ([], [SAFETY_CAR, WhatIf("stop", "VAL")]):
        pd.testing.assert_frame_equal(
            apply_events(create_what_ifs(30), *events),
            apply_events(create_what_ifs(30, truncate=True), *events),
        )


def test_an_event_does_not_affect_later_what_ifs(create_what_ifs):
    what_ifs, penalty = create_what_ifs(20), WhatIf("penalty", "VAL")
    expected = apply_events(what_ifs, penalty)
    apply_events(what_ifs, SAFETY_CAR, WhatIf("retire", "VAL"), WhatIf("stop", "KES"))
    pd.testing.assert_frame_equal(apply_events(what_ifs, penalty), expected)


@pytest.mark.parametrize("lap", [0, 8, 45])
def test_a_negligible_event_changes_almost_nothing(create_what_ifs, lap):
    table = apply_events(create_what_ifs(lap), WhatIf("penalty", "DUN", seconds=0.001))
    assert table["change_expected_points"].abs().max() < 0.1


def test_a_retired_car_has_no_points_or_stop_and_the_others_gain(create_what_ifs):
    table = apply_events(create_what_ifs(28), WhatIf("retire", "VAL"))
    assert (table.loc["VAL", ["expected_points", "p_stop", "stops_to_come"]] == 0).all()
    assert np.isnan(table.loc["VAL", "pit_lap"])
    assert table["change_expected_points"].drop("VAL").min() > -0.1


def test_a_longer_penalty_costs_more(create_what_ifs):
    what_ifs = create_what_ifs(45)
    leader = get_leader(what_ifs)
    short, long = (
        apply_events(what_ifs, WhatIf("penalty", leader, seconds=seconds)).loc[leader]
        for seconds in (5, 120)
    )
    assert long["change_p_win"] < short["change_p_win"] < 0
    assert long["p_win"] < 0.01


def test_stopping_now_and_staying_out_move_the_window(create_what_ifs):
    stop = apply_events(create_what_ifs(8), WhatIf("stop", "VAL", "soft")).loc["VAL"]
    assert stop["pit_from"] == stop["pit_to"] == 9
    assert stop["plan"].startswith("SOFT on lap 9")
    stay_out = apply_events(create_what_ifs(8), WhatIf("stay out", "VAL", laps=30)).loc["VAL"]
    assert stay_out["pit_from"] >= 39


def test_a_late_stop_from_the_lead_loses_and_wet_tyres_in_the_dry_lose_more(create_what_ifs):
    what_ifs = create_what_ifs(50)
    leader = get_leader(what_ifs)
    soft, wet = (
        apply_events(what_ifs, WhatIf("stop", leader, tyre)).loc[leader, "change_expected_points"]
        for tyre in ("SOFT", "INTERMEDIATE")
    )
    assert wet < soft < -5


@pytest.mark.parametrize("kind", ["safety car", "vsc", "red flag"])
def test_a_flag_helps_a_leader_who_has_yet_to_stop(create_what_ifs, kind):
    assert apply_events(create_what_ifs(30), WhatIf(kind)).loc["VAL", "change_expected_points"] > 0


def test_a_safety_car_brings_stops_forward(create_what_ifs):
    before, after = create_what_ifs(15).table, apply_events(create_what_ifs(15), SAFETY_CAR)
    assert (after["pit_lap"] == 16).sum() >= 8 > (before["pit_lap"] == 16).sum()


def test_a_stop_costs_less_under_a_safety_car(create_what_ifs):
    stop = WhatIf("stop", "VAL")
    green, neutralised = (
        apply_events(create_what_ifs(30), *events).loc["VAL", "expected_points"]
        for events in ([stop], [stop, SAFETY_CAR])
    )
    assert neutralised > green


def test_rain_stops_the_field_and_staying_out_on_slicks_loses(create_what_ifs):
    what_ifs, rain = create_what_ifs(40), WhatIf("rain")
    leader = get_leader(what_ifs)
    follows = apply_events(what_ifs, rain)
    stays_out = apply_events(what_ifs, rain, WhatIf("stay out", leader, laps=10))
    assert follows["plan"].drop("LUN").str.startswith("INTERMEDIATE on lap 41").all()
    assert stays_out.loc[leader, "expected_points"] < follows.loc[leader, "expected_points"]


@pytest.mark.parametrize(
    ("lap", "events", "message"),
    [
        (8, [WhatIf("snow")], "no such what-if as 'snow'"),
        (8, [WhatIf("retire", "XYZ")], "not in this race"),
        (40, [WhatIf("penalty", "LUN")], "out of the race"),
        (33, [SAFETY_CAR], "already under a safety car"),
        (33, [WhatIf("vsc")], "already under a safety car"),
        (8, [SAFETY_CAR, WhatIf("vsc")], "one flag"),
        (8, [WhatIf("red flag"), WhatIf("stop", "VAL")], "Under a red flag"),
        (8, [WhatIf("stop", "VAL", tyre="SLICK")], "one of these tyres"),
        (57, [WhatIf("stop", "VAL")], "last lap"),
        (8, [WhatIf("stay out", "VAL", laps=50)], "owes a stop"),
        (8, [WhatIf("stay out", "VAL", laps=0)], "at least one lap"),
        (8, [WhatIf("penalty", "VAL", seconds=np.nan)], "up to 120 seconds"),
        (8, [WhatIf("stop", "VAL"), WhatIf("stay out", "VAL")], "at once"),
        (58, [], "chequered flag"),
    ],
)
def test_an_infeasible_what_if_raises_an_error_with_the_cause(
    create_what_ifs, lap, events, message
):
    with pytest.raises(LapcastError, match=message):
        create_what_ifs(lap).apply_events(*events)


def test_a_start_from_an_unknown_grid_is_refused(create_what_ifs):
    race = replace(build_demo_race(), entries=build_demo_race().entries.assign(grid=np.nan))
    with pytest.raises(LapcastError, match="grid of demo is not known"):
        create_what_ifs(0, race)


def test_a_race_without_tyres_or_flags_takes_events(create_what_ifs):
    race = build_demo_race()
    minimal_race = replace(race, laps=race.laps[["driver", "lap", "time"]], flags=race.flags[:0])
    table = apply_events(create_what_ifs(45, minimal_race), SAFETY_CAR, WhatIf("stop", "VAL"))
    assert table["p_win"].sum() == pytest.approx(1, abs=0.01)


def test_a_single_car_wins(create_what_ifs):
    race = build_demo_race()
    race = replace(race, entries=race.entries[:1], laps=race.laps.query("driver == 'VAL'"))
    table = apply_events(create_what_ifs(10, race), WhatIf("stop", "VAL"))
    assert table["p_win"].item() == pytest.approx(1)


def test_only_a_wet_race_has_a_note(create_what_ifs, load_real_race):
    assert "wet" in create_what_ifs(10, load_real_race("2024-21")).notes[0]
    assert not create_what_ifs(10).notes


def test_a_stop_from_the_lead_at_monaco_2024_loses_the_win(create_what_ifs, load_real_race):
    what_ifs = create_what_ifs(40, load_real_race("2024-8"))
    assert apply_events(what_ifs).loc["LEC", "p_win"] > 0.6
    assert apply_events(what_ifs, WhatIf("stop", "LEC")).loc["LEC", "p_win"] < 0.3


def test_a_stop_for_softs_in_the_rain_loses_the_win(create_what_ifs, load_real_race):
    what_ifs = create_what_ifs(24, load_real_race("2024-21"))
    assert apply_events(what_ifs, WhatIf("stop", "NOR", "soft")).loc["NOR", "p_win"] < 0.1


def test_staying_out_on_the_likeliest_plan_costs_little(create_what_ifs, load_real_race):
    what_ifs = create_what_ifs(45, load_real_race("2025-4"))
    table = apply_events(what_ifs, WhatIf("stay out", "RUS", laps=12))
    assert table.loc["RUS", "change_expected_points"] > -2


def test_the_command_takes_events_and_prints_the_changes(capsys, tmp_path):
    command = "simulate demo --lap 20 --runs 200 --safety-car --retire val --retire OKA".split()
    command += "--stop KES:soft --stop RAN --stay-out BRE:9 --penalty THO:10".split()
    assert main(command) == 0
    assert "change_p_win" in capsys.readouterr().out
    assert main([*command, "--out", f"{tmp_path}/what-if.csv"]) == 0
    table = pd.read_csv(tmp_path / "what-if.csv", index_col="driver")
    assert list(table.loc[["VAL", "OKA"], "p_retire"]) == [1, 1]
    assert list(table.loc[["KES", "RAN"], "pit_to"]) == [21, 21]
    assert table.loc["BRE", "pit_from"] >= 30


@pytest.mark.parametrize("option", ["--stay-out=VAL", "--penalty=VAL:soon"])
def test_a_malformed_event_option_shows_the_expected_format(option, capsys):
    with pytest.raises(SystemExit):
        main(["simulate", "demo", option])
    assert "such as NOR:5" in capsys.readouterr().err
