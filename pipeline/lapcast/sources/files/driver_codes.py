"""Resolves car numbers and driver names to driver codes."""

import re

import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.library.entries import build_entry_list
from lapcast.library.history import History
from lapcast.race import reference_data
from lapcast.race.race import RaceKey

DRIVER_CODE_PATTERN = re.compile(r"[A-Z][A-Z\d]{0,2}|#\d\d?")  # live timing's unnamed car 44 is #44


def resolve_driver_codes(laps: pd.DataFrame, key: RaceKey, history: History) -> "pd.Series[str]":
    """Return the code for each row's `Driver`, or for its `DriverNumber` if `Driver` is null.

    Raises:
        LapcastError: A value matches no driver, or more than one.
    """
    identifiers = laps["Driver"]
    if "DriverNumber" in laps:
        identifiers = identifiers.where(identifiers.notna(), laps["DriverNumber"])
    unresolved = [
        text for text in identifiers.dropna().unique() if not DRIVER_CODE_PATTERN.fullmatch(text)
    ]
    if not unresolved:
        return identifiers
    lookup = _build_code_lookup(key, history)
    codes = {}
    for text in unresolved:
        matches = lookup.get(reference_data.make_slug(text.removesuffix(".0")), set())
        if len(matches) != 1:
            cause = (
                f"could be {' or '.join(sorted(matches))}"
                if matches
                else f"is not a car number or a name that your library has for {key}"
            )
            raise LapcastError(
                f"Driver {text!r} {cause}. Use three-letter codes such as VER, or get the entry "
                f"list with `lapcast fetch {key}`."
            )
        (codes[text],) = matches
    return identifiers.replace(codes)


def _build_code_lookup(key: RaceKey, history: History) -> dict[str, set[str]]:
    """Map each number, id and name to its codes, from the entry list or else the season."""
    entrants = build_entry_list(key, history)
    if entrants.empty:
        entrants = history.results[history.results["year"] == key.year].dropna(subset="driver")
    lookup: dict[str, set[str]] = {}
    for entrant in entrants.to_dict("records"):
        words = (entrant["name"] or "").split()
        names = [" ".join(words[index:]) for index in range(len(words))]
        for text in filter(None, (entrant["number"], entrant["driver_id"], *names)):
            lookup.setdefault(reference_data.make_slug(text), set()).add(entrant["driver"])
    return lookup
