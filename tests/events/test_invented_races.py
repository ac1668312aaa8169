"""The event log of races whose events are known by construction of their timing."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import lapcast
from lapcast.events import records
from lapcast.events.log import build_event_log
from lapcast.events.public_log import build_public_log
from lapcast.race.control.flags import Flag
from lapcast.race.control.messages import InquiryStatus, parse_incident_report
from lapcast.race.timing.screen import TimingScreen, TimingSnapshot
from lapcast_dashboard.cli.main import main
from tests.live.invented import build_small_race, generate_race
from tests.race.invented import DRIVERS, IN_LAP, START_SECONDS, build_race_with_stop


def assert_no_hindsight(race, timestamps):
    """Assert that `race`, truncated at each timestamp, has the whole race's events until then."""
    log = build_event_log(race)
    for time in timestamps:
        truncated = race.truncate_at(time)
        truncated_log = build_event_log(truncated)
        assert truncated_log.events == log.select(until=time).events
        expected = build_public_log(race, log).select(until=time)
        assert build_public_log(truncated, truncated_log).events == expected.events


def list_pairs(race, record_type):
    events = build_event_log(race).list_records(record_type)
    return [(event.driver, event.rival, event.lap) for event in events]


def list_descriptions(race, record_type):
    return [event.description for event in build_event_log(race).list_records(record_type)]


def add_lead_swaps(race, swap_times):
    """Return `race` with a timing screen on which the first two cars swap at `swap_times`."""
    frames = np.full((len(swap_times) + 1, len(TimingSnapshot._fields), len(DRIVERS)), np.nan)
    frames[::2, 0], frames[1::2, 0] = [1, 2, 3, 4, 5, 6], [2, 1, 3, 4, 5, 6]
    screen = TimingScreen([race.start, *swap_times], list(frames), list(range(len(DRIVERS))))
    return replace(race, timing_screen=screen)


def remove_columns(race, *columns):
    return replace(race, laps=race.laps.drop(columns=list(columns)))


def test_a_stop_is_known_on_its_out_lap_and_its_position_changes_are_not_overtakes():
    race = build_race_with_stop()
    [stop] = build_event_log(race).list_records(records.PitStop)
    out_lap = race.laps.dropna(subset="pit_out").iloc[0]
    assert (stop.driver, stop.lap, stop.lane_seconds) == ("BBB", IN_LAP, 22)
    assert (stop.compound_before, stop.compound_after) == ("soft", "hard")
    assert (stop.position_before, stop.position_after) == (2, 6)
    assert out_lap["pit_out"] < stop.time < out_lap["time"]
    assert list_pairs(race, records.Overtake) == []


def test_a_pit_entry_timed_just_after_the_line_is_known_with_its_lap():
    race = build_race_with_stop(before_line=-0.02)
    assert_no_hindsight(race, race.laps["time"][race.laps["pit_in"].notna()])
    assert build_event_log(race).list_records(records.PitStop)[0].lane_seconds == 22


def test_a_pass_and_its_reversal_within_a_lap_need_sector_times():
    race = build_race_with_stop(None, sector_losses={("AAA", 8, 1): 3, ("AAA", 8, 2): -3})
    assert list_pairs(race, records.Overtake) == [("BBB", "AAA", 8), ("AAA", "BBB", 8)]
    assert (
        list_pairs(remove_columns(race, "sector_1", "sector_2", "sector_3"), records.Overtake) == []
    )


def test_the_feeds_order_adds_a_pass_that_is_reversed_within_a_sector():
    race = build_race_with_stop(None, sector_losses={("BBB", 2, 1): -1.5})
    for held_seconds, expected in ((5, [("BBB", "AAA", 4), ("AAA", "BBB", 4)]), (0.5, [])):
        swap_times = START_SECONDS + np.array([280, 280 + held_seconds])
        assert list_pairs(add_lead_swaps(race, swap_times), records.Overtake) == expected


@pytest.mark.parametrize(
    ("gained_seconds", "seconds_before_entry", "expected"),
    [(1.5, 20, [("BBB", "AAA", IN_LAP)]), (1.5, 2, []), (0, 20, [])],
)
def test_the_feeds_order_adds_a_pass_from_close_behind_before_the_pit_road(
    gained_seconds, seconds_before_entry, expected
):
    race = build_race_with_stop(0, sector_losses={("BBB", 2, 1): -gained_seconds})
    race = add_lead_swaps(race, [race.laps["pit_in"].max() - seconds_before_entry])
    assert list_pairs(race, records.Overtake) == expected


def test_a_slow_car_is_passed_by_those_that_reach_the_line_before_it_reaches_the_pit_road():
    race = build_race_with_stop(0, sector_losses={("AAA", IN_LAP, 3): 10})
    assert list_pairs(race, records.Overtake) == [("BBB", "AAA", IN_LAP), ("CCC", "AAA", IN_LAP)]
    assert_no_hindsight(race, race.laps["time"][race.laps["lap"] == IN_LAP])
    untimed_laps = race.laps.assign(pit_in=race.laps["time"].where(race.laps["pit_in"].notna()))
    assert list_pairs(replace(race, laps=untimed_laps), records.Overtake) == []


@pytest.mark.parametrize(("entry_lead", "expected"), [(1, ["BBB passes AAA."]), (-1, [])])
def test_two_cars_that_stop_together_are_compared_at_the_pit_entry(entry_lead, expected):
    race = build_race_with_stop(0)
    laps = race.laps.copy()
    in_lap = (laps["driver"] == "BBB") & (laps["lap"] == IN_LAP)
    laps.loc[in_lap, "pit_in"] = laps["pit_in"].max() - entry_lead
    assert list_descriptions(replace(race, laps=laps), records.Overtake) == expected


@pytest.mark.parametrize(
    ("lost_seconds", "expected"), [(10, ["FFF passes the delayed EEE, and is P5."]), (3, [])]
)
def test_only_a_delayed_car_is_passed_under_the_safety_car(lost_seconds, expected):
    race = build_race_with_stop(None, sector_losses={("EEE", 6, 2): lost_seconds})
    flags = pd.DataFrame({"time": [0, 1400, 1700], "status": [1, 4, 1]})
    assert list_descriptions(replace(race, flags=flags), records.Overtake) == expected


def test_a_position_is_omitted_while_a_car_ahead_lacks_the_split():
    race = build_race_with_stop(None, sector_losses={("EEE", 8, 1): 3})
    assert list_descriptions(race, records.Overtake) == ["FFF passes EEE for P5."]
    laps = race.laps.copy()
    laps.loc[(laps["driver"] == "AAA") & (laps["lap"] == 8), "sector_1"] = np.nan
    assert list_descriptions(replace(race, laps=laps), records.Overtake) == ["FFF passes EEE."]


def test_an_impossibly_fast_sector_gives_no_pass():
    race = build_race_with_stop(None, sector_losses={("FFF", 8, 2): -27})
    assert list_pairs(race, records.Overtake) == []


def test_a_spin_is_a_time_loss_and_being_lapped_is_not_an_overtake():
    race = build_race_with_stop(None, sector_losses={("EEE", 8, 2): 40, ("EEE", 9, 2): 45})
    first_loss = build_event_log(race).list_records(records.TimeLoss)[0]
    assert (first_loss.driver, first_loss.lap, first_loss.lost_seconds) == ("EEE", 8, 40)
    assert (first_loss.position_before, first_loss.position_after) == (5, 6)
    [overtake] = build_event_log(race).list_records(records.Overtake)
    assert (overtake.driver, overtake.is_rival_delayed) == ("FFF", True)


@pytest.mark.parametrize(("gained_seconds", "succeeded"), [(3, True), (1, False)])
def test_an_undercut_works_if_it_gains_the_gap(gained_seconds, succeeded):
    race = build_race_with_stop(1, sector_losses={("BBB", IN_LAP + 1, 2): -gained_seconds})
    laps = race.laps.set_index(["driver", "lap"]).sort_index()
    in_lap, out_lap = ("AAA", IN_LAP + 1), ("AAA", IN_LAP + 2)
    laps.loc[in_lap, "pit_in"] = laps.loc[in_lap, "time"] - 1
    laps.loc[out_lap, "pit_out"] = laps.loc[in_lap, "time"] + 21
    laps.loc[out_lap : ("AAA", race.distance), "time"] += 20
    log = build_event_log(replace(race, laps=laps.reset_index()))
    [undercut] = log.list_records(records.Undercut)
    assert (undercut.driver, undercut.rival, undercut.gap_seconds) == ("BBB", "AAA", 2)
    assert undercut.succeeded is succeeded


def test_the_neighbours_of_a_car_that_stops_under_the_safety_car_stay_out():
    flags = pd.DataFrame({"time": [0, 1400, 1700], "status": [1, 4, 1]})
    log = build_event_log(replace(build_race_with_stop(0), flags=flags))
    assert log.list_records(records.PitStop)[0].flag == Flag.SAFETY_CAR
    assert [event.driver for event in log.list_records(records.StayOut)] == DRIVERS[1:5]
    assert [(e.kind, e.lap) for e in log if not e.driver] == [("safety_car", 5), ("restart", 8)]


def test_an_investigation_is_open_until_its_own_ruling():
    subject = "TURN 4 INCIDENT INVOLVING CARS 1 (AAA) AND 2 (BBB)"
    messages = [
        (1200, f"{subject} NOTED - CAUSING A COLLISION"),
        (1300, f"FIA STEWARDS: {subject} UNDER INVESTIGATION - CAUSING A COLLISION"),
        (1350, "BLACK AND WHITE FLAG FOR CAR 2 (BBB) - TRACK LIMITS"),
        (1400, "FIA STEWARDS: 10 SECOND TIME PENALTY FOR CAR 2 (BBB) - CAUSING A COLLISION"),
    ]
    log = build_event_log(build_race_with_stop(messages=messages))
    open_counts = [len(log.list_open_investigations(time)) for time in (1299, 1300, 1399, 1400)]
    assert open_counts == [0, 1, 1, 0]
    [incident], [penalty] = map(log.list_records, (records.Incident, records.Penalty))
    assert (incident.drivers, incident.location) == (("AAA", "BBB"), "turn 4")
    assert (penalty.driver, penalty.rival, penalty.seconds) == ("BBB", "AAA", 10)
    assert log.list_records(records.PitStop)[0].penalty_seconds == 10
    assert incident in log.select(driver="BBB") and incident not in log.select(driver="CCC")


def test_a_reason_given_for_one_car_is_not_extended_to_another():
    messages = [
        (1200, "CAR 1 (AAA) STOPPED AT TURN 7"),
        (1230, "TURN 7 INCIDENT INVOLVING CARS 1 (AAA) AND 2 (BBB) UNDER INVESTIGATION"),
    ]
    descriptions = list_descriptions(build_race_with_stop(messages=messages), records.Investigation)
    assert descriptions == ["The stewards investigate AAA and BBB (turn 7)."]


def test_an_unserved_stop_go_adds_no_estimated_seconds_to_a_finish():
    messages = [
        (2750, "10 SECOND STOP/GO PENALTY FOR CAR 1 (AAA) - UNSAFE RELEASE"),
        (2750, "5 SECOND TIME PENALTY FOR CAR 2 (BBB) - TRACK LIMITS"),
    ]
    log = build_event_log(build_race_with_stop(None, messages=messages))
    assert [finish.penalty_seconds for finish in log.list_records(records.Finish)[:2]] == [0, 5]


@pytest.mark.parametrize(
    ("text", "status", "car_count", "reason"),
    [
        ("CAR 7 (AAA) SPUN AND CONTINUED AT TURN 2", InquiryStatus.NOTED, 1, "spun"),
        ("INCIDENT INVOLVING CARS 7 (AAA),8 (BBB) AND 9 NOTED", InquiryStatus.NOTED, 3, None),
        ("INCIDENT INVOLVING CAR 7 (AAA) - NO FURTHER ACTION", InquiryStatus.DISMISSED, 1, None),
        (
            "CAR 7 (AAA) WILL BE INVESTIGATED AFTER THE RACE - UNSAFE RELEASE (15:02:03)",
            InquiryStatus.DEFERRED,
            1,
            "unsafe release",
        ),
    ],
)
def test_incident_reports_are_parsed(text, status, car_count, reason):
    report = parse_incident_report(text)
    assert (report.status, len(report.cars), report.reason) == (status, car_count, reason)


def test_a_race_with_only_lap_times_and_stops_has_its_events():
    race = remove_columns(build_small_race(), "compound", "tyre_life", "stint", "sector_3")
    table = lapcast.list_events(race).query("kind not in ('start', 'finish')")
    assert table.sort_values("lap")[["kind", "driver", "lap"]].to_numpy().tolist() == [
        ["pit_stop", "BBB", 3],
        ["retirement", "FFF", 5],
        ["overtake", "BBB", 7],
    ]
    assert_no_hindsight(race, race.laps["time"][::5])


@pytest.mark.parametrize("seed", range(3))
def test_a_truncated_race_has_the_same_events_so_far(seed):
    rng = np.random.default_rng(seed)
    race = generate_race(rng)
    event_times = rng.choice([event.time for event in build_event_log(race)], 8)
    assert_no_hindsight(race, [race.start, *event_times, *(event_times - 0.001)])


def test_a_lap_selects_the_events_known_by_its_timestamp():
    race = lapcast.load("demo")
    table, time = lapcast.list_events(race), race.get_lap_timestamp(30)
    expected = table[table["time"] <= time]
    assert 0 < len(expected) < len(table)
    pd.testing.assert_frame_equal(lapcast.list_events(race, 30), expected)
    pd.testing.assert_frame_equal(lapcast.list_events(race, time=time), expected)
    assert lapcast.list_events(race, 0).dtypes.equals(table.dtypes)
    with pytest.raises(lapcast.LapcastError, match="no lap 99"):
        lapcast.list_events(race, 99)


def test_the_command_prints_or_writes_the_events(tmp_path, capsys):
    assert main(["events", "demo", "--lap", "1"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == len(lapcast.list_events("demo", 1))
    assert main(["events", "demo", "--out", str(tmp_path / "events.csv")]) == 0
    expected = "time lap kind driver rival position_before position_after description".split()
    assert list(pd.read_csv(tmp_path / "events.csv")) == expected
