"""Infers the end of a race whose source has no finish message."""

from dataclasses import replace

import pandas as pd

from lapcast.library.history import History
from lapcast.race import reference_data
from lapcast.race.control.messages import (
    ABANDONED_TEXT,
    CHEQUERED_TEXT,
    MessageType,
    find_message_times,
)
from lapcast.race.race import Race

COUNTBACK_LAPS = 2  # an abandoned race's result is taken this many laps before its last


def add_finish_message(race: Race, history: History) -> Race:
    """Append a chequered-flag or abandonment message if the laps reach the winner's lap count.

    The message is timestamped at the finish, so no earlier forecast changes. A race is returned
    unchanged if it has such a message, runs its announced distance or ends before the finish.
    """
    if race.laps.empty:
        return race
    if len(find_message_times(race.messages, MessageType.CHEQUERED, MessageType.ABANDONED)):
        return race
    laps_run = race.laps["lap"].max()
    if race.announced and laps_run >= race.distance:
        return race
    spec = reference_data.get_race_spec(race.key, race.circuit_id)
    last_lap = spec.last_lap or _get_winner_lap_count(race, history) or spec.laps_at_start
    if not last_lap or not last_lap <= laps_run <= last_lap + COUNTBACK_LAPS:
        return race
    if spec.abandoned or last_lap < laps_run < race.distance:
        time, text = race.laps["time"].max(), ABANDONED_TEXT
    else:
        time, text = race.laps.loc[race.laps["lap"] == laps_run, "time"].min(), CHEQUERED_TEXT
    messages = [*race.messages.itertuples(index=False, name=None), (time, text)]
    return replace(race, messages=pd.DataFrame(messages, columns=["time", "text"]))


def _get_winner_lap_count(race: Race, history: History) -> int:
    """Return the winner's lap count in the official result, or 0 if there is no result."""
    result = history.get_result(race.key)
    lap_counts = result.loc[result["position"] == 1, "laps"].dropna()
    return int(lap_counts.iloc[0]) if len(lap_counts) else 0
