"""Well-known events of real races."""

import numpy as np
import pandas as pd
import pytest

from lapcast.evaluation.event_accuracy import compare_stops, measure_overtakes
from lapcast.events import records
from lapcast.events.log import build_event_log
from lapcast.events.public_log import build_public_log
from lapcast.library.history import History
from lapcast.race.race import RaceKey
from lapcast.sources.feed.recording import read_race
from tests.events.test_invented_races import assert_no_hindsight


@pytest.fixture(scope="module")
def get_log(load_real_race, history):
    def build_log(name):
        race = load_real_race(name)
        return build_public_log(race, build_event_log(race, history.get_result(race.key)))

    return build_log


@pytest.mark.parametrize(
    ("name", "kind", "driver", "lap", "fields"),
    [
        ("2021-22", "overtake", "VER", 58, {"rival": "HAM", "position_after": 1}),
        ("2021-22", "stay_out", "HAM", 53, {"rival": "VER", "rival_compound": "soft"}),
        ("2024-12", "stay_out", "NOR", 38, {"rival": "HAM", "compound": "intermediate"}),
        ("2025-12", "tyre_change", "RUS", 1, {"occasion": "formation lap"}),
        ("2025-12", "time_loss", "VER", 21, {"position_before": 2}),
        ("2025-12", "vsc", "LAW", 2, {"cause_drivers": ("LAW",)}),
        ("2024-21", "tyre_change", "VER", 32, {"occasion": "red flag"}),
        ("2024-21", "disqualification", "HUL", 31, {"is_post_race": False}),
        ("2025-1", "time_loss", "PIA", 44, {"position_before": 2, "position_after": 15}),
        ("2024-11", "retirement", "NOR", 64, {"rival": "VER", "in_pit_lane": True}),
        ("2024-11", "vsc", "NOR", 66, {"cause_drivers": ("NOR", "VER")}),
        ("2024-14", "disqualification", "RUS", 44, {"position_before": 1, "is_post_race": True}),
        ("2024-14", "reclassification", "HAM", 44, {"position_after": 1}),
        ("2021-11", "pit_stop", "OCO", 3, {"compound_after": "medium"}),
        ("2021-11", "stay_out", "HAM", 3, {"compound": "intermediate"}),
        ("2021-11", "undercut", "VET", 36, {"rival": "OCO", "succeeded": False}),
        ("2019-6", "pit_stop", "BOT", 11, {"position_before": 2}),
        ("2025-1", "pit_stop", "PIA", 34, {"position_before": 2}),
        ("2018-18", "pit_stop", "SIR", 10, {"field_lane_seconds": None}),
        ("2021-11", "pit_stop", "SAI", 3, {"field_lane_seconds": None}),
        ("2023-3", "red_flag", "MAG", 55, {}),
    ],
)
def test_a_known_event_is_listed(get_log, name, kind, driver, lap, fields):
    [event] = (e for e in get_log(name) if (e.kind, e.driver, e.lap) == (kind, driver, lap))
    assert {field: getattr(event, field) for field in fields} == fields


def test_a_pass_for_the_lead_of_two_damaged_cars_precedes_their_pit_entries(get_log):
    overtakes = get_log("2024-11").list_records(records.Overtake)
    passes = {(e.rival, e.position_after) for e in overtakes if (e.driver, e.lap) == ("RUS", 64)}
    assert passes == {("VER", 1), ("NOR", 1)}


def test_a_car_that_spins_and_rejoins_has_not_retired(get_log):
    kinds = {event.kind for event in get_log("2025-1") if event.driver == "PIA"}
    assert "finish" in kinds and not kinds & {"retirement", "resumption"}


def test_a_split_after_the_end_of_its_lap_gives_no_overtake(get_log):
    assert all(event.start_time <= event.time for event in get_log("2018-20"))


def test_a_post_race_ruling_is_unknown_during_the_race(get_log, load_real_race, history):
    race = load_real_race("2024-14")
    [ruling] = get_log("2024-14").list_records(records.Disqualification)
    assert ruling.time > race.get_lap_timestamp(race.distance)
    truncated = race.truncate_at(race.laps["time"].max() - 1)
    log = build_event_log(truncated, history.get_result(race.key))
    assert log.list_records(records.Disqualification) == []


@pytest.mark.parametrize("name", ["2021-11", "2023-3", "2025-12"])
def test_a_truncated_race_has_the_same_events_so_far(load_real_race, name):
    race = load_real_race(name)
    times = np.random.default_rng(0).choice([event.time for event in build_event_log(race)], 4)
    assert_no_hindsight(race, [*times, *(times - 0.001)])


def test_passes_through_the_pit_lane_behind_the_safety_car_are_not_stops(
    f1_data_directory, load_real_race
):
    table = pd.read_parquet(f1_data_directory / "tables/pit_stops.parquet")
    counts = compare_stops(load_real_race("2025-1"), table.query("Year == 2025 and Round == 1"))
    assert (counts["rows"], counts["listed"], counts["correct"]) == (82, 34, 34)


def test_overtakes_match_the_feeds_series(f1_data_directory, full_library):
    table = measure_overtakes(full_library, f1_data_directory)
    assert table.loc["all", "precision"] >= 0.99
    assert table.loc["2026-2-sprint feed", "recall"] >= 0.9
    assert table.loc["all", "recall"] >= 0.84


def test_cars_that_crash_before_the_first_split_have_started(f1_data_directory):
    race = read_race(f1_data_directory / "feeds/2018-azerbaijan-race", History(), RaceKey(2018, 4))
    log = build_event_log(race)
    assert log.list_records(records.NonStart) == []
    assert {"OCO", "SIR"} <= {event.driver for event in log.list_records(records.Retirement)}
