"""Loading a race from any source."""

import os
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from lapcast import arguments, catalog
from lapcast.library import Library
from lapcast.race.race import Race

if TYPE_CHECKING:
    from fastf1.core import Session

Source: TypeAlias = "Race | str | os.PathLike[str] | pd.DataFrame | Session"


def load(source: Source, *, race: str | None = None, laps: int | None = None) -> Race:
    """Load one race, for the other functions. Nothing is downloaded or stored.

    Args:
        source: The name of a stored race (`"2025-1"`, `"2025-australia"`, `"2025-6-sprint"`,
            `"demo"`), the path of a file, a loaded FastF1 session, or a table of FastF1's laps.
        race: Which race a file or table is, when it does not say or holds several.
        laps: The race's distance, when neither the source nor the circuit gives it.
    """
    race = arguments.parse_optional(arguments.parse_race_name, "race", race)
    laps = arguments.parse_optional(arguments.parse_distance, "laps", laps)
    return catalog.load_single_race(source, Library(), race, laps)
