"""Supplements a race that is read from a laps file with the library's stored race."""

from dataclasses import replace

from lapcast.common.errors import LapcastError
from lapcast.library import clocks
from lapcast.library.library import Library
from lapcast.library.merging.races import merge_entries
from lapcast.race.race import Race


def add_stored_events(race: Race, library: Library) -> Race:
    """Add the stored race's messages, flags, stoppages, weather and entries to a laps file's race.

    The result keeps the file's laps and clock. `race` is returned unchanged if it is not from a
    file, or if the library has no race with matching laps.

    Raises:
        LapcastError: If the file lacks a car that was running during its laps.
    """
    if race.source != "file" or race.key not in library:
        return race
    stored = library.load_race(race.key)
    if clocks.find_shared_crossings(race, stored).empty or not clocks.is_same_race(race, stored):
        return race
    stored = clocks.shift_clock(stored, clocks.estimate_clock_offset(race, stored))
    if race.laps["lap"].max() < stored.laps["lap"].max():  # the file ends mid-race
        stored = stored.truncate_at(race.laps["time"].max())
    _check_all_cars_present(race, stored)
    distance_source = race if race.announced or not stored.announced else stored
    tables = {
        table_name: getattr(stored, table_name)
        for table_name in ("flags", "messages", "stoppages", "weather")
        if getattr(race, table_name).empty
    }
    return replace(
        race,
        entries=merge_entries([stored, race]),
        distance=distance_source.distance,
        announced=distance_source.announced,
        **tables,
    )


def _check_all_cars_present(race: Race, stored: Race) -> None:
    first_lap, last_lap = race.laps["lap"].min(), race.laps["lap"].max()
    running = stored.laps.loc[stored.laps["lap"].between(first_lap + 1, last_lap - 1), "driver"]
    if missing := sorted(set(running) - set(race.laps["driver"])):
        raise LapcastError(
            f"The file lacks {len(missing)} of the cars in {race.key}, such as {missing[0]}, as "
            f"after FastF1's pick_drivers. Give every car's laps, or name the race: {race.key}."
        )
