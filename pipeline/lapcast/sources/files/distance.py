"""Applies and validates a race's distance, which is given or derived from its circuit."""

from dataclasses import replace

from lapcast.common.errors import LapcastError
from lapcast.library import calendar
from lapcast.library.history import History
from lapcast.race import reference_data
from lapcast.race.race import Race

DISTANCE_HINT = "Give its distance with --laps N."
MAX_SPRINT_LAPS = 35  # laps; the shortest Grand Prix has 44
MULTIPLE_RACES_MESSAGE = (
    "--laps is the distance of one race, and it holds several. Pick one with --race."
)


def apply_distance(race: Race, distance: int | None) -> Race:
    """Return `race` with the announced `distance` in laps, or unchanged if that is None.

    Raises:
        LapcastError: `race` has a lap beyond `distance`.
    """
    if distance is None:
        return race
    if (last_lap := race.laps["lap"].max()) > distance:
        raise LapcastError(
            f"The distance of {race.key} is given as {distance} laps, but its laps run to "
            f"{last_lap}. --laps N is the whole race's distance, and --lap N picks a lap."
        )
    return replace(race, distance=distance, announced=True)


def check_distance(race: Race) -> None:
    """Raise `LapcastError` if an unannounced distance has an unknown circuit or is exceeded."""
    if race.announced:
        return
    if not reference_data.get_race_spec(race.key, race.circuit_id).circuit_known:
        raise LapcastError(
            f"The circuit of {race.key} is unknown, and so is its length. {DISTANCE_HINT}"
        )
    laps_run = race.laps["lap"].max()
    if laps_run > race.distance:
        raise LapcastError(
            f"{race.key} should be {race.distance} laps long, but these run to lap {laps_run}. "
            f"Check which race it is. {DISTANCE_HINT}"
        )


def check_not_sprint(race: Race, history: History) -> None:
    """Raise `LapcastError` for a sprint-length Grand Prix, unless the weekend has no sprint."""
    sprint_key = race.key._replace(sprint=True)
    has_no_sprint = race.circuit_id and not calendar.get_event(sprint_key, history).circuit_id
    if not (race.key.sprint or has_no_sprint) and race.distance <= MAX_SPRINT_LAPS:
        raise LapcastError(
            f"{race.distance} laps is a sprint's distance. Specify --race {sprint_key}, or "
            "give the file a Session column of Race."
        )
