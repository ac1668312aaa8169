import numpy as np
import pytest

from lapcast.library.history import History
from lapcast.race.race import RaceKey
from lapcast.race.state import RaceState
from lapcast.race.tyres.compounds import COMPOUNDS
from lapcast.sources.feed.formats import RecordingReader
from lapcast.sources.feed.race_builder import RaceBuilder
from lapcast.sources.feed.recording import TOPICS, read_session
from lapcast.sources.feed.session import Session
from tests.live.invented import (
    START_MESSAGES,
    build_lap_message,
    build_race_from_messages,
    build_stint_message,
    build_timing_message,
)

AUSTRALIA = RaceKey(2026, 1)


@pytest.fixture(scope="module")
def messages(f1_data_directory):
    return list(RecordingReader(f1_data_directory / "feeds/2026-australia-race", TOPICS))


@pytest.fixture(scope="module")
def full_race(messages, history):
    return RaceBuilder(read_session(messages), history, AUSTRALIA).build_race()


def test_pit_entry_and_exit_update_race_immediately():
    session = read_session([*START_MESSAGES, build_lap_message(190, 1)])

    def apply_messages(*batch):
        revision = session.revision
        for message in batch:
            session.process_message(message)
        assert session.revision > revision
        return RaceBuilder(session, History()).build_race()

    assert RaceState(
        apply_messages(build_timing_message(270, InPit=True)), np.array([270])
    ).stopping[0, 0]
    apply_messages(build_lap_message(280, 2, "1:30.000"))
    race = apply_messages(
        build_timing_message(292, InPit=False),
        build_stint_message(294, 1, Compound="HARD", StartLaps=0),
    )
    state = RaceState(race, np.array([291, 293, 330]))
    assert state.in_pit[:, 0].tolist() == [True, False, False]
    assert state.stop_count[:, 0].tolist() == [0, 1, 1]
    assert state.compound[2, 0] == COMPOUNDS["HARD"]


def test_stint_count_after_first_received_lap_is_adopted():
    received = [
        START_MESSAGES[0],
        build_lap_message(5000, 45, "1:30.000"),
        build_stint_message(5002, 2, TotalLaps=7),
    ]
    race = build_race_from_messages([*received, build_lap_message(5090, 46, "1:30.000")])
    state = RaceState(race, np.array([5090]))
    assert (state.stop_count.item(), state.tyre_laps.item(), state.tyre_rule_met.item()) == (
        2,
        8,
        True,
    )


def test_live_within_lap_state_matches_completed_laps(messages, full_race, history):
    times = list(full_race.laps["pit_out"].dropna().iloc[2::3] + 3)
    session, errors = Session(), []
    builder = RaceBuilder(session, history, AUSTRALIA)
    for message in messages:
        if times and message.time > times[0]:
            timestamps = np.array([times.pop(0)])
            live, recorded = (
                RaceState(builder.build_race(), timestamps),
                RaceState(full_race, timestamps),
            )
            racing = recorded.running & (recorded.laps_down < 3)
            np.testing.assert_equal(live.stopping[racing], recorded.stopping[racing])
            errors.extend(np.abs(live.gap - recorded.gap)[racing])
        session.process_message(message)
    assert len(errors) > 100
    assert np.percentile(errors, 90) < 0.2


@pytest.mark.parametrize("missing", ["", "TimingAppData"])
def test_late_join_without_snapshot_converges(messages, full_race, history, missing):
    join_time = full_race.get_lap_timestamp(47) + 3
    received = [m for m in messages if m.time >= join_time and m.topic != missing]
    race = RaceBuilder(read_session(received), history, AUSTRALIA).build_race()
    times, cars = (
        np.array([join_time + 120, full_race.get_lap_timestamp(56)]),
        full_race.get_car_indices(race.entries["driver"]),
    )
    actual, expected = RaceState(race, times), RaceState(full_race, times)
    racing = expected.running[:, cars]
    np.testing.assert_equal(actual.position[racing], expected.position[:, cars][racing])
    gaps = actual.gap[racing], expected.gap[:, cars][racing]
    np.testing.assert_allclose(*np.minimum(gaps, 600), 0.005, 0.5)
    np.testing.assert_equal(actual.running[1], racing[1])
    assert actual.tyre_rule_met[racing].all()
    if not missing:  # a car's count of stints follows its first crossing, so it shows a lap later
        miscounted = racing[1] & (actual.stop_count[1] != expected.stop_count[1, cars])
        assert set(race.entries["driver"][miscounted]) <= {"COL"}  # the feed lists a stint too many
