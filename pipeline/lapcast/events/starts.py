"""Each car's first lap, and tyre changes at the end of the formation lap."""

from collections.abc import Iterator

import numpy as np

from lapcast.events.records import DriverEvent, Start, TyreChange
from lapcast.events.timeline import Timeline
from lapcast.race.tyres.compounds import MIN_WET_HARDNESS


def detect_starts(timeline: Timeline) -> Iterator[DriverEvent]:
    """Yield each car's events as it completes lap 1.

    No source times the formation lap. A car changed tyres after it if it had a grid slot, but left
    the pit lane on another type of tyre than the leader's.
    """
    chart, race = timeline.chart, timeline.race
    cars = chart.cars[chart.laps == 1].tolist()
    if not cars:
        return
    left_pit_lane = np.isfinite(timeline.pit_out[:, 1]) & ~chart.pits.within_lap[:, 1]
    left_pit_lane &= not left_pit_lane[cars[0]]  # else the safety car led the whole field out
    had_no_slot = race.entries["pit_lane"].to_numpy() == 1
    hardness = chart.stints.compound[:, 1]
    tyre_type = np.where(np.isnan(hardness), np.nan, hardness >= MIN_WET_HARDNESS)
    for car in cars:
        time, driver = float(chart.time[car, 1]), timeline.drivers[car]
        compound = timeline.get_compound_name(hardness[car])
        has_other_type = abs(tyre_type[car] - tyre_type[cars[0]]) > 0
        if left_pit_lane[car] and has_other_type and not had_no_slot[car]:
            yield TyreChange(
                time=time,
                start_time=race.start,
                lap=1,
                driver=driver,
                occasion="formation lap",
                compound_before=None,
                compound_after=compound,
            )
        yield Start(
            time=time,
            start_time=race.start,
            lap=1,
            driver=driver,
            position_before=timeline.get_line_position(car, 0),
            position_after=timeline.get_line_position(car, 1),
            compound=None if chart.pits.within_lap[car, 1] else compound,
            from_pit_lane=bool(had_no_slot[car] or left_pit_lane[car]),
        )
