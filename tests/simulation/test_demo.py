from lapcast.race.control.flags import Flag
from lapcast.race.race import DEMO
from lapcast.race.state import RaceState
from lapcast.simulation.demo import build_demo_race


def test_the_demo_race_is_labelled_as_simulated():
    race = build_demo_race()
    assert (race.key, race.source) == (DEMO, "simulated")
    assert "simulated" in race.notes[0]
    assert (race.entries["driver"].nunique(), race.entries["colour"].nunique()) == (20, 10)


def test_the_demo_race_has_stops_a_safety_car_a_retirement_and_a_penalty():
    race = build_demo_race()
    state = RaceState(race, race.get_lap_timestamps().to_numpy())
    assert state.out[-1].sum() == 1
    assert state.finished[-1].sum() == 19
    assert state.get_latest(state.chart.stints.tyre_rule_met)[-1, state.finished[-1]].all()
    assert (state.flag == Flag.SAFETY_CAR).any()
    assert state.pending_penalty_seconds.max() == 5
    assert race.laps["lap_time"].between(85, 175).all()
    assert len(race.weather)
