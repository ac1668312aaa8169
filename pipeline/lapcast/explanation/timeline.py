"""Stints and neutralised periods, for the charts.

Pass `race.truncate_at(time)` to exclude later events.
"""

import numpy as np
import pandas as pd

from lapcast.common.arrays import shift_right
from lapcast.race.control.flags import Flag
from lapcast.race.lap_chart import get_lap_chart
from lapcast.race.race import Race

FLAG_NAMES = {Flag.RED: "red flag", Flag.SAFETY_CAR: "safety car", Flag.VSC: "virtual safety car"}


def list_stints(race: Race) -> pd.DataFrame:
    """List the stints as `driver, stint, first_lap, last_lap, compound`.

    Each stint but a driver's last ends in a stop.
    """
    chart = get_lap_chart(race)
    cells = chart.cars, chart.laps
    laps = race.laps.assign(
        stint=chart.stints.stop_count[cells] + 1,
        compound=race.laps["compound"].where(np.isfinite(chart.stints.compound[cells])),
    )
    return laps.groupby(["driver", "stint"], as_index=False).agg(
        first_lap=("lap", "min"), last_lap=("lap", "max"), compound=("compound", "last")
    )


def list_neutral_periods(race: Race) -> pd.DataFrame:
    """List the neutralised periods as `name, start, end`, in fractional forecast laps.

    A period that is still open ends at the last lap.
    """
    flags = get_lap_chart(race).flags
    times, statuses = flags.times, flags.statuses
    names = FLAG_NAMES | ({Flag.SAFETY_CAR: "slow laps"} if race.flags_inferred else {})
    statuses = np.where(statuses == Flag.VSC_ENDING, Flag.VSC, statuses)
    changed = statuses != shift_right(statuses, 0)
    lap_timestamps = race.get_lap_timestamps()
    starts = np.interp(times[changed], lap_timestamps.to_numpy(), lap_timestamps.index.to_numpy())
    periods = pd.DataFrame(
        {
            "name": pd.Series(statuses[changed]).map(names),
            "start": starts,
            "end": np.append(starts, lap_timestamps.index[-1])[1:],
        }
    )
    return periods[periods["end"] > 0].dropna().reset_index(drop=True)
