"""Downloads qualifying from the open archive.

The archive publishes it within an hour, whereas Jolpica may take until Monday.
"""

import pandas as pd
import requests

from lapcast.library.entries import identify_entries
from lapcast.library.history import QUALIFYING_SCHEMA, History
from lapcast.race.race import RaceKey
from lapcast.sources.archive import parsing
from lapcast.sources.archive.client import build_malformed_response_error
from lapcast.sources.archive.layout import find_laps

SEGMENTS = ["Q1", "Q2", "Q3"]


def download_qualifying(key: RaceKey, history: History) -> History:
    """Return a `History` with only the qualifying classification of the weekend `key`.

    Drivers are ranked by the last segment reached, then by their best valid lap time in it.
    """
    with requests.Session() as http:
        laps = parsing.parse_laps(find_laps(http, key, history, ["Qualifying"])[1])
    if "LapTime" not in laps:
        raise build_malformed_response_error()
    is_flying_lap = laps.reindex(columns=["PitInTime", "PitOutTime"]).isna().all(axis=1)
    laps = laps.reindex(columns=["Driver", "DriverNumber", "Team", "Segment", "Deleted", "LapTime"])
    segment = laps["Segment"] if laps["Segment"].notna().any() else "Q1"
    seconds = laps["LapTime"].dt.total_seconds().where(is_flying_lap & (laps["Deleted"] != 1))
    laps = laps.assign(Segment=segment, seconds=seconds)

    best_times = (
        laps.groupby(["Driver", "Segment"])["seconds"].min().unstack().reindex(columns=SEGMENTS)
    )
    last_segment = laps.dropna(subset="Segment").groupby("Driver")["Segment"].max()
    last_time = pd.Series(
        {
            name: best_times.loc[str(name)].get(segment_name)
            for name, segment_name in last_segment.items()
        }
    )
    order = best_times.assign(reached=last_segment, last_time=last_time).sort_values(
        ["reached", "last_time", "Q2", "Q1"], ascending=[False, True, True, True]
    )
    cars = laps.drop_duplicates("Driver").set_index("Driver").loc[order.index]
    entry_columns = {"driver": cars.index, "number": cars["DriverNumber"], "team": cars["Team"]}
    entries = identify_entries(pd.DataFrame(entry_columns).reset_index(drop=True), key, history)
    times = {segment_name.lower(): order[segment_name].to_numpy() for segment_name in SEGMENTS}
    rows = entries.assign(year=key.year, round=key.round, position=entries.index + 1, **times)
    return History(qualifying=rows[[*QUALIFYING_SCHEMA.required, *QUALIFYING_SCHEMA.optional]])
