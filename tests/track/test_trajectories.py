"""Each car's progress between its timing points, on races whose true motion is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lapcast.race.schema import SECTOR_TIMES
from lapcast.track.synthetic_laps import build_invented_lap, build_ring_lap
from lapcast.track.trajectories import FieldTrajectories
from tests.race.invented import IN_LAP, START_SECONDS, build_race_with_stop, get_stop_times

LAP_SECONDS = 90.0


def build_trajectories(race, now=None, lap=None):
    """Build the trajectories as live would at `now`, or as a replay would if it is None."""
    known_race = race if now is None else race.truncate_at(now)
    now = race.laps["time"].max() if now is None else now
    return FieldTrajectories(known_race, lap or build_ring_lap(), now).by_driver


def convert_to_time(progress):
    """Return when AAA, which laps at a constant speed, is at `progress`."""
    return START_SECONDS + LAP_SECONDS * progress


def remove_splits(race):
    return replace(race, laps=race.laps.drop(columns=list(SECTOR_TIMES)))


@pytest.mark.parametrize("edit", [lambda race: race, remove_splits])
def test_live_extrapolates_at_the_pace_so_far(edit):
    trajectory = build_trajectories(edit(build_race_with_stop()), convert_to_time(8.1))["AAA"]
    expected = np.array([8.1, 8.5, 9.9])
    assert trajectory.get_progress(convert_to_time(expected)) == pytest.approx(expected)


def test_a_split_is_at_the_reference_laps_fraction():
    lap = replace(build_invented_lap(), split_fractions=(0.25, 0.5))
    trajectory = build_trajectories(build_race_with_stop(), lap=lap)["AAA"]
    times = convert_to_time(3) + np.array([15, 30, 60, 75])
    assert trajectory.get_progress(times) == pytest.approx([3.125, 3.25, 3.5, 3.75])


def test_cars_wait_in_grid_order_until_lights_out():
    race = build_race_with_stop()
    waiting, started = (build_trajectories(race, START_SECONDS + delay) for delay in (0, 1))
    slots = [trajectory.get_progress(START_SECONDS + 60) for trajectory in waiting.values()]
    assert np.all(np.diff([0, *slots]) < 0)
    assert started["AAA"].get_progress(START_SECONDS + 60) > 0.5


def test_live_does_not_hold_the_back_of_the_grid_at_the_line():
    race = build_race_with_stop()
    race = replace(race, entries=race.entries.assign(grid=[1, 2, 3, 4, 5, 22]))
    trajectory = build_trajectories(race, START_SECONDS + 25)["FFF"]
    assert trajectory.get_progress(START_SECONDS + 25) > 0.15


def test_a_car_is_in_the_pit_lane_from_entry_to_exit():
    race = build_race_with_stop()
    entry_time, exit_time, _ = get_stop_times(race)
    trajectory = build_trajectories(race)["BBB"]
    assert trajectory.pit_visits.tolist() == [[entry_time, exit_time]]
    metres = (trajectory.get_progress(trajectory.pit_visits[0]) - IN_LAP) * 5300
    assert metres == pytest.approx([-147, 342], abs=2)  # 6.6 s and 15.4 s at 80 km/h


def test_live_keeps_a_car_in_the_pit_lane_during_a_long_stop():
    race = build_race_with_stop(delay=60)
    entry_time, exit_time, _ = get_stop_times(race)
    assert not len(build_trajectories(race, entry_time - 1)["BBB"].pit_visits)
    trajectory = build_trajectories(race, exit_time - 1)["BBB"]
    assert trajectory.pit_visits.tolist() == [[entry_time, np.inf]]
    assert IN_LAP < trajectory.get_progress(exit_time + 100) < IN_LAP + 0.1


def test_live_holds_a_car_that_is_overdue_at_a_split():
    race = build_race_with_stop(None, sector_losses={("AAA", 9, 2): 500})
    trajectory = build_trajectories(race, convert_to_time(9.5))["AAA"]
    assert trajectory.get_progress(convert_to_time(12)) == pytest.approx(8.69, abs=0.01)


def test_a_lapped_car_is_on_its_own_lap():
    race = build_race_with_stop(None, sector_losses={("FFF", 3, 1): 125})
    trajectory = build_trajectories(race, convert_to_time(10))["FFF"]
    assert trajectory.get_progress(convert_to_time(10)) == pytest.approx(8.5)


def test_live_slows_the_field_from_the_deployment_of_a_safety_car():
    flags = pd.DataFrame({"time": [0, convert_to_time(8.1)], "status": [1, 4]})
    race = replace(build_race_with_stop(None), flags=flags)
    trajectory = build_trajectories(race, convert_to_time(8.2))["AAA"]
    progress = trajectory.get_progress(convert_to_time(np.array([8.1, 8.2])))
    assert progress == pytest.approx([8.1, 8.174])


def test_finished_cars_stop_beyond_the_line_in_finishing_order():
    trajectories = build_trajectories(build_race_with_stop())
    progress = {driver: trajectory.progress[-1] for driver, trajectory in trajectories.items()}
    assert sorted(progress, key=progress.get)[:2] == ["BBB", "FFF"]
    assert all(20 < value < 20.05 for value in progress.values())


def test_after_a_late_join_a_car_appears_once_it_is_timed():
    race = build_race_with_stop(None)
    race = replace(race, laps=race.laps[race.laps["lap"] >= 10])
    assert list(build_trajectories(race, convert_to_time(10) + 3)) == ["AAA", "BBB"]


@pytest.mark.parametrize("name", ["2018-1", "2021-22", "2022-7", "2023-3", "2025-1", "2025-13"])
def test_real_trajectories_never_reverse_and_pass_the_line_on_time(load_real_race, name):
    race = load_real_race(name)
    for now in [None, *np.linspace(race.start, race.laps["time"].max(), 12)]:
        for driver, trajectory in build_trajectories(race, now).items():
            assert (np.diff(trajectory.times) > 0).all()
            assert (np.diff(trajectory.progress) >= 0).all()
            laps = race.laps[(race.laps["driver"] == driver) & (race.laps["time"] <= (now or 1e9))]
            assert trajectory.get_progress(laps["time"]) == pytest.approx(laps["lap"], abs=1e-6)
