"""The event log."""

import pandas as pd

from lapcast import arguments
from lapcast.api.notes import attach_notes
from lapcast.api.races import Source, load
from lapcast.events.log import build_event_log
from lapcast.events.public_log import build_public_log
from lapcast.library import Library


def list_events(race: Source, lap: int | None = None, *, time: float | None = None) -> pd.DataFrame:
    """List what happened, oldest first: a row per event, in the columns of `lapcast events`.

    Events come from timing and race control, not from the model.

    Args:
        race: Anything that `load` takes.
        lap: List only what was known on this lap. By default, the whole race, followed by the
            official result's changes if the library has it.
        time: In place of `lap`, a timestamp in seconds on the laps' clock.
    """
    race = load(race)
    point = arguments.parse_lap_or_time(race, lap, time)
    official_result = Library().load_history().get_result(race.key)
    log = build_public_log(race, build_event_log(race, official_result))
    return attach_notes((log.select(until=point.time) if point else log).to_table(), race.notes)
