"""Static reference tables for data that neither FastF1 nor Jolpica supplies, and their lookups."""

import math
import re
import tomllib
import unicodedata
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from lapcast.race.race import RaceKey

DEFAULT_LAP_KM = 5.3
DEFAULT_SECONDS_PER_KM = 17.0


@cache
def load_reference_table(name: str) -> dict[str, Any]:
    """Load and cache `<name>.toml` from this package."""
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"))


def make_slug(name: str) -> str:
    """Convert `name` to lower-case, hyphenated ASCII: `São Paulo` becomes `sao-paulo`."""
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "-", ascii_name.lower()).strip("-")


@dataclass(frozen=True)
class RaceSpec:
    """The circuit properties and the special rules of one race.

    Attributes:
        km: The lap length.
        lap_seconds: The time of a fast dry race lap.
        street: Whether the circuit is a street circuit.
        circuit_known: If False, the values above and `planned_laps` are a typical circuit's.
        planned_laps: The number of laps that covers the regulation distance.
        laps_at_start: The distance after extra formation laps, or 0 if there were none.
        last_lap: The leader's last timed lap if the race ended irregularly, else 0. It is known
            only in hindsight, so it may be used only to mark the finish.
        abandoned: Whether the race was suspended and not resumed; hindsight, like `last_lap`.
        points_multiplier: The factor applied to the points scale.
        min_stop_count: The number of tyre changes that a race-specific rule requires.
        max_stint_laps: The maximum laps on one set of tyres; infinity if unlimited.
        timing_fault: The reason that the timing data is unreliable, or "".
    """

    km: float
    lap_seconds: float
    street: bool
    circuit_known: bool
    planned_laps: int
    laps_at_start: int
    last_lap: int
    abandoned: bool
    points_multiplier: int
    min_stop_count: int
    max_stint_laps: float
    timing_fault: str


def get_race_spec(key: RaceKey, circuit_id: str) -> RaceSpec:
    """Return the specification of a race, with typical values for an unknown `circuit_id`."""
    circuit = load_reference_table("circuits").get(circuit_id, {})
    km = _get_season_value(circuit.get("km", {"0": DEFAULT_LAP_KM}), key.year)
    values = circuit | {"km": km} | load_reference_table("exceptions").get(str(key), {})
    return RaceSpec(
        km=values["km"],
        lap_seconds=values.get("lap_seconds", values["km"] * DEFAULT_SECONDS_PER_KM),
        street=values.get("street", False),
        circuit_known=bool(circuit),
        planned_laps=math.ceil(get_race_km(key, circuit_id) / values["km"]),
        laps_at_start=values.get("laps_at_start", 0),
        last_lap=values.get("last_lap", 0),
        abandoned=values.get("abandoned", False),
        points_multiplier=values.get("points_times", 1),
        min_stop_count=values.get("stops", 0),
        max_stint_laps=values.get("longest_stint", math.inf),
        timing_fault=values.get("broken", ""),
    )


def get_race_km(key: RaceKey, circuit_id: str = "") -> float:
    """Return the minimum race distance under the regulations of the race's season."""
    race_type = "sprint" if key.sprint else "monaco" if circuit_id == "monaco" else "grand_prix"
    return _get_season_value(load_reference_table("distances")[race_type], key.year)


def _get_season_value(values_by_first_year: dict[str, float], year: int) -> float:
    """Return the value in effect in `year`, or the earliest value if `year` precedes all."""
    return values_by_first_year[
        max(
            (first_year for first_year in values_by_first_year if int(first_year) <= year),
            default=min(values_by_first_year),
        )
    ]


def get_last_season() -> int:
    """Return the latest season whose calendar and teams are shipped."""
    return max(map(int, load_reference_table("seasons")))


def list_rule_change_years() -> list[int]:
    """List the seasons that began with new technical rules, in ascending order."""
    return sorted(map(int, load_reference_table("rule_changes")))


def get_circuit_names(circuit_id: str) -> set[str]:
    """Return the slugs of a circuit's id and aliases."""
    aliases = load_reference_table("circuits").get(circuit_id, {}).get("aliases", [])
    return {make_slug(name) for name in (circuit_id, *aliases)}


def find_circuit(*names: str) -> str:
    """Return the circuit id for the first of `names` that matches exactly one circuit, or ""."""
    for name in names:
        matches = [
            circuit
            for circuit in load_reference_table("circuits")
            if make_slug(name) in get_circuit_names(circuit)
        ]
        if len(matches) == 1:
            return matches[0]
    return ""


@cache
def find_team(name: str) -> str:
    """Return the team id for `name`; an unknown team's id is derived from its name."""
    for team_id, team in load_reference_table("teams").items():
        if make_slug(name) in map(make_slug, team["names"]):
            return team_id
    return make_slug(name).replace("-", "_")


def get_team_lineage(team_id: str) -> str:
    """Return the id shared by all the names under which a team has raced."""
    return str(load_reference_table("teams").get(team_id, {}).get("continues", team_id))


def get_team_colour(team_id: str) -> str:
    """Return a team's colour as a hex string; grey for an unknown team."""
    return str(load_reference_table("teams").get(team_id, {}).get("colour", "#8a8f98"))
