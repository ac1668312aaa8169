"""Rejects FastF1 laps that are filtered, or are from practice or qualifying.

In a race, a car with no further laps has retired, so omitted rows change the result.
"""

import pandas as pd

from lapcast.common.errors import LapcastError

NUMERIC_COLUMNS = ["LapNumber", "Position", "MissedLaps"]
TIME_COLUMNS = ["Time", "PitInTime", "PitOutTime"]
OUTLIER_THRESHOLD_SECONDS = 60.0  # more than a pit stop costs
# A red flag also makes lapped cars' times outliers, but on under 3% of a complete race's rows.
MAX_OUTLIER_SHARE = 0.04
MIN_OUTLIER_LAPS = 5
MAX_RETIREMENTS_PER_LAP = 2  # cars that hold a position on one lap and do not complete it
FILTERED_LAPS_HINT = (
    "Save `session.laps` whole, or a range of laps for the whole field. What a filter drops "
    "(pick_quicklaps, pick_wo_box, pick_accurate, pick_drivers, dropna...) would read as "
    "retirements."
)


def check_race_laps(table: pd.DataFrame) -> None:
    """Validate that `table` has the unfiltered laps of a race.

    Args:
        table: Laps with FastF1's column names and types, one row per driver and lap.

    Raises:
        LapcastError: The laps are from practice or qualifying, or rows are missing.
    """
    laps = pd.DataFrame(table).reindex(
        columns=["Driver", "Compound", *NUMERIC_COLUMNS, *TIME_COLUMNS]
    )
    seconds = {name: pd.to_timedelta(laps[name]).dt.total_seconds() for name in TIME_COLUMNS}
    laps = laps.assign(**seconds).astype(dict.fromkeys(NUMERIC_COLUMNS, float))
    laps = laps.sort_values("LapNumber", kind="stable", ignore_index=True)

    is_from_fastf1 = "Position" in table and "MissedLaps" not in table
    if (is_from_fastf1 and _is_unranked_pit_lane_start(laps)) or _has_frequent_outliers(laps):
        raise LapcastError(
            "These are laps of practice or qualifying: the cars repeatedly stop in the garage. "
            'Save those of the race, from `get_session(year, round, "R")`, or "S" for a sprint.'
        )
    problem = _describe_missing_lap(laps)
    if not laps["MissedLaps"].any():  # a recording with gaps can lack any car for a while
        problem = problem or _describe_missing_cars(laps) or _describe_mass_retirement(laps)
    if problem:
        raise LapcastError(f"The laps have been filtered: {problem}. {FILTERED_LAPS_HINT}")


def _is_unranked_pit_lane_start(laps: pd.DataFrame) -> bool:
    """Return whether most cars start from the pit lane and no row has a `Position`."""
    left_pit_lane = laps.loc[laps["LapNumber"] == 1, "PitOutTime"].notna()
    return bool(laps["Position"].isna().all() and left_pit_lane.mean() > 0.5)


def _has_frequent_outliers(laps: pd.DataFrame) -> bool:
    """Return whether the laps start at lap 1 and often differ from the median by over a minute."""
    cars, lap = laps.groupby("Driver"), laps["LapNumber"]
    if laps["Time"].notna().any():
        duration = cars["Time"].diff().where(cars["LapNumber"].diff() == 1)
    else:  # use the time in the pit lane as a proxy for the lap time
        duration = (laps["PitOutTime"] - cars["PitInTime"].shift()).fillna(0)
    is_outlier = (
        duration - duration.groupby(lap).transform("median")
    ).abs() > OUTLIER_THRESHOLD_SECONDS
    is_frequent = (
        is_outlier.mean() > MAX_OUTLIER_SHARE and lap[is_outlier].nunique() >= MIN_OUTLIER_LAPS
    )
    return bool(is_frequent and lap.min() == 1)


def _describe_missing_lap(laps: pd.DataFrame) -> str | None:
    """Describe the first missing lap, if any.

    `MissedLaps` counts the laps before a row that Lapcast's own source lacked, which are allowed.
    """
    lap = laps["LapNumber"]
    previous_lap = lap.groupby(laps["Driver"]).shift().fillna(lap.min() - 1)
    rows_after_gap = laps.assign(skipped=previous_lap + 1)[
        lap - previous_lap - 1 > laps["MissedLaps"].fillna(0)
    ]
    if rows_after_gap.empty:
        return None
    first_gap = rows_after_gap.iloc[0]
    return f"lap {first_gap['skipped']:g} of {first_gap['Driver']} is missing"


def _describe_missing_cars(laps: pd.DataFrame) -> str | None:
    """Describe the first lap whose largest `Position` implies missing cars, if any."""
    by_lap = laps.groupby("LapNumber")["Position"].agg(cars="size", last="max")
    retirement_count = (
        (-by_lap["cars"].diff()).fillna(MAX_RETIREMENTS_PER_LAP).clip(upper=MAX_RETIREMENTS_PER_LAP)
    )
    incomplete_laps = by_lap[by_lap["last"] > by_lap["cars"] + retirement_count]
    if incomplete_laps.empty:
        return None
    lap, car_count, max_position = incomplete_laps.reset_index().iloc[0]
    return (
        f"cars are missing, since lap {lap:g} has {car_count:g} "
        f"and Position runs to {max_position:g}"
    )


def _describe_mass_retirement(laps: pd.DataFrame) -> str | None:
    """Describe the early end of most cars' laps, if any, as a filter on `Compound` causes."""
    leader_times = laps.groupby("LapNumber")["Time"].min()
    last_rows = laps.drop_duplicates("Driver", keep="last")
    stopped = last_rows["Time"] < leader_times.iloc[-2:].min()
    if laps["Compound"].nunique() == 1:
        stopped |= last_rows["PitInTime"].notna() & (last_rows["Time"] < leader_times.iloc[-1])
    if stopped.sum() <= max(2, len(stopped) / 2):
        return None
    return f"{stopped.sum()} of the {len(stopped)} cars stop before the others"
