"""Clock alignment between cars and between copies of a race, and the test that copies agree."""

from dataclasses import replace

import pandas as pd

from lapcast.race import reference_data
from lapcast.race.race import Race
from lapcast.race.schema import TIMESTAMPED_SCHEMAS
from lapcast.race.timing import splits

CLOCK_COLUMNS = ("time", *splits.CLOCK_COLUMNS)
CROSSING_TOLERANCE_SECONDS = 2.0  # between two sources' times for one line crossing
CLOCK_TOLERANCE_SECONDS = 1.0  # between two cars' start times
LAP_TIME_TOLERANCE_SECONDS = 0.002
MIN_MATCHING_LAP_FRACTION = 0.5  # of the laps that two copies share
# Plausible bounds on the mean time of the laps that neither copy has, over the nominal lap time.
MIN_LAP_TIME_RATIO = 0.8
MAX_LAP_TIME_RATIO = 3.0


def shift_clock(race: Race, seconds: float) -> Race:
    """Return `race` with `seconds` added to every timestamp."""
    if not seconds:
        return race
    tables = {}
    for table_name in (*TIMESTAMPED_SCHEMAS, "unfinished"):
        table = getattr(race, table_name)
        times = {column: table[column] + seconds for column in CLOCK_COLUMNS if column in table}
        tables[table_name] = table.assign(**times).round(dict.fromkeys(times, 3))
    return replace(race, start=race.start + seconds, **tables)


def remove_clock_offsets(laps: pd.DataFrame) -> pd.DataFrame:
    """Return `laps` with each car whose clock is offset from the field's aligned to it.

    Lap 1 is timed from lights out, so its `time - lap_time` should be equal for every car.
    """
    first_laps = laps[laps["lap"] == 1].set_index("driver")
    start_times = (first_laps["time"] - first_laps["lap_time"]).dropna()
    offsets = (start_times - start_times.median()).round(3)
    outliers = offsets[offsets.abs() > CLOCK_TOLERANCE_SECONDS]
    if not 0 < len(outliers) < len(start_times) / 2:
        return laps
    row_offsets = laps["driver"].map(outliers).fillna(0)
    laps = laps.assign(**{name: laps[name] - row_offsets for name in ("time", "pit_in", "pit_out")})
    positions = laps.groupby("lap")["time"].rank(method="first")
    return laps.assign(position=positions.where(laps["position"].notna()))


def find_shared_crossings(reference: Race, other: Race) -> pd.DataFrame:
    """Return the line crossings that both copies have. `other`'s columns end in `_other`."""
    keys, suffixes = ["driver", "lap"], ("", "_other")
    shared = reference.laps.merge(other.laps, on=keys, suffixes=suffixes)
    if len(shared):
        return shared
    return _infer_crossings(reference).merge(_infer_crossings(other), on=keys, suffixes=suffixes)


def is_same_race(reference: Race, other: Race) -> bool:
    """Return False if most of the laps that both copies have disagree, and otherwise True."""
    shared = find_shared_crossings(reference, other)
    if shared.empty:
        return True
    offsets = shared["time"] - shared["time_other"]
    same_crossing = (offsets - offsets.median()).abs() < CROSSING_TOLERANCE_SECONDS
    lap_time_difference = shared["lap_time"] - shared["lap_time_other"]
    same_lap_time = lap_time_difference.abs() < LAP_TIME_TOLERANCE_SECONDS
    return bool((same_crossing | same_lap_time).mean() >= MIN_MATCHING_LAP_FRACTION)


def estimate_clock_offset(reference: Race, other: Race) -> float:
    """Estimate the seconds to add to `other`'s timestamps to align them with `reference`'s.

    The estimate uses shared line crossings, then shared messages, then the start times.
    """
    shared = find_shared_crossings(reference, other)
    if shared.empty:
        reference_messages = reference.messages.drop_duplicates("text", keep=False)
        other_messages = other.messages.drop_duplicates("text", keep=False)
        shared = reference_messages.merge(other_messages, on="text", suffixes=("", "_other"))
    if len(shared):
        return round(float((shared["time"] - shared["time_other"]).median()), 3)
    return 0.0 if _has_same_clock(reference, other) else reference.start - other.start


def _infer_crossings(race: Race) -> pd.DataFrame:
    """Return the recorded line crossings, plus the start of each lap from `time - lap_time`."""
    laps = race.laps[["driver", "lap", "time", "lap_time"]]
    lap_starts = pd.DataFrame(
        {"driver": laps["driver"], "lap": laps["lap"] - 1, "time": laps["time"] - laps["lap_time"]}
    )
    crossings = pd.concat([laps, lap_starts]).dropna(subset="time")
    return crossings.drop_duplicates(["driver", "lap"])


def _has_same_clock(first: Race, second: Race) -> bool:
    """Return whether the time between two disjoint lap ranges fits the lap count between them."""
    if first.laps.empty or second.laps.empty:
        return False
    leader_times = [race.laps.groupby("lap")["time"].min() for race in (first, second)]
    earlier, later = sorted(leader_times, key=lambda times: times.index[0])
    seconds = later.iloc[0] - earlier.iloc[-1]
    nominal_lap_seconds = reference_data.get_race_spec(first.key, first.circuit_id).lap_seconds
    expected = (later.index[0] - earlier.index[-1]) * nominal_lap_seconds
    return bool(MIN_LAP_TIME_RATIO * expected < seconds < MAX_LAP_TIME_RATIO * expected)
