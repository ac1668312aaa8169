"""Converts the timestamps of race control messages from UTC to the session clock."""

import numpy as np
import pandas as pd

from lapcast.race.control.flags import Flag
from lapcast.race.control.messages import MessageType, match_message_types
from lapcast.race.schema import MESSAGES

# Message types that are issued when the track status changes to one of these flags.
FLAGS_BY_MESSAGE_TYPES = {
    (MessageType.SAFETY_CAR, MessageType.VSC): (Flag.SAFETY_CAR, Flag.VSC),
    (MessageType.VSC_ENDING,): (Flag.VSC_ENDING,),
    (MessageType.YELLOW,): (Flag.YELLOW,),
    (MessageType.RED_FLAG,): (Flag.RED,),
    (MessageType.TRACK_CLEAR,): (Flag.GREEN,),
}
OFFSET_TOLERANCE_SECONDS = 2.0  # message timestamps have a resolution of 1 s


def align_messages(table: pd.DataFrame, laps: pd.DataFrame, flags: pd.DataFrame) -> pd.DataFrame:
    """Return a `Race.messages` table, with times in seconds on the session clock.

    If no event appears on both clocks, each message is timestamped at the end of its lap.

    Args:
        table: FastF1's race control messages: `Time` (UTC), `Message` and `Lap`.
        laps: A `Race.laps` table.
        flags: A `Race.flags` table.
    """
    if table.empty:
        return MESSAGES.create_empty_table()
    text, utc_seconds = table["Message"], (table["Time"] - table["Time"].min()).dt.total_seconds()
    leader_times = laps.groupby("lap")["time"].min()
    time = utc_seconds + _estimate_offset(text, utc_seconds, flags, leader_times.iloc[-1])
    lap_end_times = table["Lap"].astype(float).clip(lower=1).map(leader_times)
    return pd.DataFrame({"time": time.fillna(lap_end_times), "text": text}).dropna()


def _estimate_offset(
    text: "pd.Series[str]", utc_seconds: "pd.Series[float]", flags: pd.DataFrame, finish_time: float
) -> float:
    """Return the clock offset in seconds on which most message-event pairs agree, or NaN.

    No single pair is reliable: flags are shown early, and statuses are sent late or incorrectly.
    """
    chequered_offsets = (
        finish_time
        - utc_seconds[match_message_types(text, MessageType.CHEQUERED)].dropna().to_numpy()[-1:]
    )
    candidates = [chequered_offsets]
    for message_types, statuses in FLAGS_BY_MESSAGE_TYPES.items():
        flag_times = flags.loc[flags["status"].isin(statuses), "time"].to_numpy()
        message_times = utc_seconds[match_message_types(text, *message_types)].dropna().unique()
        candidates.append(np.subtract.outer(flag_times[:50], message_times[:50]).ravel())
    offsets = np.concatenate(candidates)
    is_close = np.abs(offsets[:, None] - offsets) <= OFFSET_TOLERANCE_SECONDS
    votes = is_close.sum(1)
    if not len(offsets) or (votes.max() < 2 and len(offsets) > 1 and not len(chequered_offsets)):
        return np.nan
    return float(np.median(offsets[is_close[votes.argmax()]]))
