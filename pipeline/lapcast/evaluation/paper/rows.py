"""The paper's features: lagged timing, circuit descriptors, and last season's laps."""

import numpy as np
import pandas as pd

from lapcast.evaluation.evaluate import build_labeled_laps
from lapcast.evaluation.paper.lagged_features import build_feature_groups
from lapcast.library.history import History
from lapcast.race import reference_data
from lapcast.race.race import Race
from lapcast.race.state import RaceState

MAX_LAG_COUNT = 10
PAPER_LAG_COUNT = 3
GROUPS = ("position", "timing and tyres", "telemetry", "weather", "identity")
SEPARATOR = ": "  # a feature's column is "group: name"
# Where last season's value comes from, in order of preference.
FALLBACKS = (
    ["driver", "team", "circuit", "lap"],
    ["team", "circuit", "lap"],
    ["team", "lap"],
    ["lap"],
)


def build_race_rows(race: Race, history: History) -> pd.DataFrame:
    """Build a row per completed lap, as known when that car crossed the line."""
    state = RaceState(race, race.laps["time"].to_numpy())
    crossings = np.arange(len(race.laps)), state.chart.cars
    features = {
        f"{group}{SEPARATOR}{name}": np.broadcast_to(values, state.out.shape)[crossings].astype(
            np.float32
        )
        for group, arrays in build_feature_groups(state, MAX_LAG_COUNT).items()
        for name, values in arrays.items()
    }
    geometry = _get_geometry(race.circuit_id, state.chart.spec.km)
    features |= {
        f"circuit{SEPARATOR}{name}": np.array(value, np.float32) for name, value in geometry.items()
    }
    teams = (
        race.entries["team_id"].map(reference_data.get_team_lineage).to_numpy()[state.chart.cars]
    )
    return (
        build_labeled_laps(race, history)
        .assign(team=teams)
        .join(pd.DataFrame(features, race.laps.index))
    )


def _get_geometry(circuit_id: str, km: float) -> dict[str, float]:
    """Return the descriptors of the circuit's layout that is nearest in length."""
    by_distance = {}
    for layout, geometry in reference_data.load_reference_table("circuit_geometry").items():
        circuit, length = layout.split()
        if circuit == circuit_id:
            by_distance[abs(float(length) - km)] = geometry
    return dict(by_distance[min(by_distance)] if by_distance else {}, length=km)


def add_last_season(rows: pd.DataFrame) -> pd.DataFrame:
    """Add each per-lap measurement as it was on that lap a year before, and the fallback used."""
    per_lap = [name for name in list_feature_columns(rows, lags=0) if f"{name}_1" in rows]
    before = rows[["year", *FALLBACKS[0], *per_lap]].assign(year=rows["year"] + 1)
    keys = rows[["year", *FALLBACKS[0]]]
    longest = keys["year"].map(before.groupby("year")["lap"].max())
    values = np.full((len(rows), len(per_lap)), np.nan, np.float32)
    level = np.full(len(rows), np.nan, np.float32)
    attempts = [(keys, by) for by in FALLBACKS] + [
        (keys.assign(lap=np.fmin(keys["lap"], longest).astype(int)), ["lap"])
    ]
    for number, (lookup, by) in enumerate(attempts):
        means = before.groupby(["year", *by])[per_lap].mean()
        found = means.reindex(pd.MultiIndex.from_frame(lookup[["year", *by]])).to_numpy()
        new = np.isnan(level) & ~np.isnan(found).all(1)
        values[new], level[new] = found[new], number
    added = pd.DataFrame(values, rows.index, [f"{column} last season" for column in per_lap])
    return rows.join(added.assign(**{f"identity{SEPARATOR}fallback last season": level}))


def list_feature_columns(rows: pd.DataFrame, lags: int = PAPER_LAG_COUNT) -> list[str]:
    """List the feature columns, up to a depth of lag."""
    names = {str(column) for column in rows if SEPARATOR in str(column)}

    def parse_lag(name: str) -> int:
        stem, _, number = name.rpartition("_")
        return int(number) if stem in names and number.isdigit() else 0

    return sorted(name for name in names if parse_lag(name) <= lags)
