"""The finish, and the official result's changes to the order on the road."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from lapcast.events.records import (
    Abandonment,
    Disqualification,
    Event,
    Finish,
    NonStart,
    Reclassification,
    Resumption,
    Retirement,
)
from lapcast.events.timeline import Timeline
from lapcast.race.control.messages import MessageType, find_message_times
from lapcast.race.race import Race

RULING_DELAY_SECONDS = 1.0  # after the last lap's timestamp; no source has a ruling's real time


def detect_finishes(timeline: Timeline) -> Iterator[Event]:
    """Yield each car's finish, or the abandonment of the race."""
    chart, progress, race = timeline.chart, timeline.progress, timeline.race
    for car in np.flatnonzero(timeline.took_flag.any(0)).tolist():
        row = timeline.took_flag[:, car].argmax()
        lap, time = int(progress.laps_done[row, car]), float(timeline.row_times[row])
        line_time, laps_down = float(chart.time[car, lap]), int(progress.lap[row, 0]) - lap
        gap_seconds = round(line_time - float(timeline.chequered_time[row, 0]), 3)
        yield Finish(
            time=time,
            start_time=line_time,
            lap=lap,
            driver=timeline.drivers[car],
            position_before=timeline.get_line_position(car, 0),
            position_after=timeline.get_line_position(car, lap),
            gap_seconds=None if laps_down else gap_seconds or None,
            laps_down=laps_down,
            penalty_seconds=timeline.sum_unserved_seconds(car, time),
        )
    times = find_message_times(race.messages, MessageType.ABANDONED)
    for time in times[times > race.start][:1].tolist():
        leaders = chart.cars[chart.leading & (chart.crossing_times <= time)]
        driver = timeline.drivers[leaders[-1]] if len(leaders) else None
        yield Abandonment(time=time, start_time=time, lap=timeline.get_lap(time), driver=driver)


def list_rulings(race: Race, events: Sequence[Event], official_result: pd.DataFrame) -> list[Event]:
    """List how `official_result` differs from `events`; nothing until the race is over."""
    if official_result.empty or not _is_race_over(race, events):
        return []
    time = float(race.get_lap_timestamps().iloc[-1]) + RULING_DELAY_SECONDS
    finishes = {event.driver: event for event in events if isinstance(event, Finish)}
    black_flagged = {event.driver for event in events if isinstance(event, Disqualification)}
    codes = dict(zip(race.entries["driver_id"], race.entries["driver"], strict=True))
    rulings: list[Event] = []
    for row in official_result.sort_values("position").to_dict("records"):
        driver = codes.get(row["driver_id"], row["driver"])
        if driver in black_flagged or driver not in set(race.entries["driver"]):
            continue
        finish = finishes.get(driver)
        lap = int(race.laps["lap"][race.laps["driver"] == driver].to_numpy().max(initial=1))
        position = finish.position_after if finish else None
        if row["status"] == "disqualified":
            rulings.append(
                Disqualification(
                    time=time,
                    start_time=time,
                    lap=lap,
                    driver=driver,
                    position_before=position,
                    is_post_race=True,
                )
            )
        elif position and abs(row["position"] - position) > 0:
            rulings.append(
                Reclassification(
                    time=time,
                    start_time=time,
                    lap=lap,
                    driver=driver,
                    position_before=position,
                    position_after=int(row["position"]),
                )
            )
    return sorted(rulings, key=lambda ruling: isinstance(ruling, Reclassification))


def _is_race_over(race: Race, events: Sequence[Event]) -> bool:
    """Return whether the race was abandoned, or has a winner and no car still racing."""
    racing_drivers = set(race.entries["driver"])
    for event in events:
        if isinstance(event, Abandonment):
            return True
        if isinstance(event, Finish | Retirement | NonStart | Disqualification):
            racing_drivers.discard(event.driver)
        elif isinstance(event, Resumption):
            racing_drivers.add(event.driver)
    return not racing_drivers and any(isinstance(event, Finish) for event in events)
