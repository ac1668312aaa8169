"""Seeded connection drops, and comparison of the resulting race with the uninterrupted one."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from lapcast.library.history import History
from lapcast.race.control.flags import Flag
from lapcast.race.state import RaceState
from lapcast.sources.feed import protocol
from lapcast.sources.feed.race_builder import RaceBuilder
from lapcast.sources.feed.recording import read_session


class Drop(NamedTuple):
    """An interval without messages, in seconds on the race's clock."""

    start: float
    end: float


class Stream:
    """A script's messages and the race that they produce without a drop."""

    def __init__(self, script):
        self.messages = script.messages
        builder = RaceBuilder(read_session(self.messages), History())
        self.race, self.origin = builder.build_race(), builder.origin
        self._times = [message.time - self.origin for message in self.messages]
        self._states, state = [], {}
        for topic, data, _ in self.messages:
            self._states.append(state)
            state = state | {topic: protocol.merge_delta(state.get(topic), data)}

    def sample_drop(self, rng, min_seconds=30, max_seconds=60):
        """Sample a drop: at a pit visit (50%), at a neutralization (25%) or uniformly (25%)."""
        race, seconds = self.race, rng.uniform(min_seconds, max_seconds)
        entry_times = race.laps["pit_in"].dropna().to_numpy()
        is_neutralized = (race.flags["status"] >= Flag.SAFETY_CAR) & (
            race.flags["time"] > race.start
        )
        flag_times = race.flags["time"][is_neutralized].to_numpy()
        kind = rng.integers(4)
        if kind < 2:
            start = rng.choice(entry_times) + rng.uniform(-seconds, 25)
        elif kind == 2 and len(flag_times):
            start = rng.choice(flag_times) + rng.uniform(-seconds, 120)
        else:
            start = rng.uniform(race.start - seconds, race.laps["time"].max())
        start = min(start, race.laps["time"].max() - seconds)
        return Drop(start, start + seconds)

    def read_with_drops(self, drops):
        """Return the race with the messages of each drop replaced by a snapshot."""
        messages, resume_index = [], 0
        for drop in sorted(drops):
            start, end = (bisect_left(self._times, time) for time in drop)
            if start >= resume_index:
                messages += [
                    *self.messages[resume_index:start],
                    protocol.build_snapshot(self._states[end]),
                ]
                resume_index = end
        session = read_session(messages + self.messages[resume_index:])
        assert session.skipped_count == 0
        return RaceBuilder(session, History()).build_race()

    def find_differences(self, race, times):
        """Return each (quantity, driver, time, actual, expected) that differs at `times`."""
        times = np.asarray(times, float)
        actual, expected = RaceState(race, times), RaceState(self.race, times)
        cars = race.get_car_indices(self.race.entries["driver"])
        differences = []
        for name, get_values in COMPARED_QUANTITIES.items():
            actual_values, expected_values = get_values(actual)[:, cars], get_values(expected)
            differs = ~np.isclose(actual_values, expected_values, equal_nan=True) & expected.running
            differences += [
                (
                    name,
                    self.race.entries["driver"][car],
                    times[time_index],
                    actual_values[time_index, car],
                    expected_values[time_index, car],
                )
                for time_index, car in np.argwhere(differs)
            ]
        return differences


COMPARED_QUANTITIES = {
    "laps": lambda state: state.laps_done,
    "running": lambda state: state.running,
    "stops": lambda state: state.stop_count,
    "compound": lambda state: state.compound,
    "tyre laps": lambda state: state.tyre_laps,
    "tower stops": lambda state: state.snapshot.stops,
    "tower compound": lambda state: state.snapshot.compound,
    "tower tyre age": lambda state: state.snapshot.tyre_age,
    "tower in pit": lambda state: state.snapshot.in_pit,
}
