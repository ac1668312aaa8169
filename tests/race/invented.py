"""A synthetic race with sector times, in which one car makes a pit stop."""

import pandas as pd

from lapcast.race.race import Race, RaceKey

START_SECONDS = 1000.0
SECTOR_SECONDS = 30.0
LAP_COUNT = 20
SPACING_SECONDS = 2.0
DRIVERS = ["AAA", "BBB", "CCC", "DDD", "EEE", "FFF"]
IN_LAP = 5
PIT_LOSS_SECONDS = 20.0
PIT_LANE_SECONDS = 22.0


def build_race_with_stop(
    car=1, before_line=0.3, delay=0.0, sector_losses=None, wet_tyre_drivers=(), messages=()
):
    """Build a race in which the cars run `SPACING_SECONDS` apart at equal pace.

    Args:
        car: The index of the car that stops on `IN_LAP`; None or -1 for no stop.
        before_line: The fraction of the pit lane that lies before the line.
        delay: Additional stationary seconds in the stop.
        sector_losses: Seconds lost, keyed by `(driver, lap, sector)`.
        wet_tyre_drivers: The drivers on wet tyres for the whole race.
        messages: Race-control messages, as `(time, text)`.
    """
    rows = []
    for index, driver in enumerate(DRIVERS):
        crossing_time = START_SECONDS + SPACING_SECONDS * index
        for lap in range(1, LAP_COUNT + 1):
            in_lap, out_lap = (index == car and lap == n for n in (IN_LAP, IN_LAP + 1))
            on_second_set = index == car and lap > IN_LAP
            dry_compound = "HARD" if on_second_set else "SOFT"
            box_before_line = before_line > 0.5
            sectors = [
                SECTOR_SECONDS + (sector_losses or {}).get((driver, lap, n), 0) for n in (1, 2, 3)
            ]
            sectors[2] += in_lap * (PIT_LOSS_SECONDS * before_line + delay * box_before_line)
            sectors[0] += out_lap * (
                PIT_LOSS_SECONDS * (1 - before_line) + delay * (not box_before_line)
            )
            exit_time = (
                crossing_time + PIT_LANE_SECONDS * (1 - before_line) + delay * (not box_before_line)
            )
            crossing_time += sum(sectors)
            entry_time = crossing_time - PIT_LANE_SECONDS * before_line - delay * box_before_line
            rows.append(
                {
                    "driver": driver,
                    "lap": lap,
                    "time": crossing_time,
                    "lap_time": sum(sectors),
                    **{f"sector_{n}": seconds for n, seconds in enumerate(sectors, 1)},
                    "pit_in": entry_time if in_lap else None,
                    "pit_out": exit_time if out_lap else None,
                    "compound": "WET" if driver in wet_tyre_drivers else dry_compound,
                    "tyre_life": lap - IN_LAP * on_second_set,
                }
            )
    return Race(
        RaceKey(2025, 3),
        "Japanese Grand Prix",
        "suzuka",
        LAP_COUNT,
        START_SECONDS,
        "file",
        pd.DataFrame({"driver": DRIVERS, "grid": range(1, 7)}),
        pd.DataFrame(rows),
        flags=pd.DataFrame({"time": [0], "status": [1]}),
        messages=pd.DataFrame(list(messages), columns=["time", "text"]),
    )


def get_stop_times(race):
    """Return the timestamps of the pit entry, the pit exit and the end of the out-lap."""
    out_lap = race.laps.dropna(subset="pit_out").iloc[0]
    return race.laps["pit_in"].max(), out_lap["pit_out"], out_lap["time"]
