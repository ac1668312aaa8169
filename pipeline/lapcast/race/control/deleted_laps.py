"""The lap times that race control has deleted, as for exceeding track limits."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

# A deletion that states no time is of a lap that has none, such as lap 1 or an in-lap.
RULING_PATTERN = re.compile(
    r"CAR \d+ \((\w{3})\) (?:LAP )?TIME (\d+):(\d\d\.\d{3}) (?:WILL BE )?(DELETED|REINSTATED)"
)


class DeletedLap(NamedTuple):
    """A lap, identified by its time because older messages have no lap number."""

    driver: str
    seconds: float


def list_deleted_laps(texts: Iterable[str]) -> set[DeletedLap]:
    """List the laps that the messages `texts`, oldest first, delete and do not reinstate."""
    is_deleted = dict(filter(None, map(_parse_ruling, texts)))
    return {lap for lap in is_deleted if is_deleted[lap]}


@lru_cache(maxsize=8192)
def _parse_ruling(text: str) -> tuple[DeletedLap, bool] | None:
    """Parse the lap that `text` names and whether it is deleted; None for other messages."""
    if not (match := RULING_PATTERN.search(text.upper())):
        return None
    driver, minutes, seconds, ruling = match.groups()
    return DeletedLap(driver, round(60 * int(minutes) + float(seconds), 3)), ruling == "DELETED"
