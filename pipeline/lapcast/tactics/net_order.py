"""The race's tyre rule, the order after the remaining stops, and each car's fraction of the lap.

`snapshot` is always an explained forecast of the whole field at one timestamp.
"""

import math

import numpy as np
import pandas as pd

from lapcast.common.arrays import rank_by_keys
from lapcast.common.schema import Array
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.score_inputs import ScoreInputs
from lapcast.race import reference_data
from lapcast.race.race import Race
from lapcast.race.tyres.compounds import COMPOUNDS_2018, MIN_WET_HARDNESS

MIN_REJOIN_GAP_SECONDS = 0.3  # between a rejoining car and its neighbours


def describe_special_rule(race: Race) -> str:
    """Describe a tyre rule that is specific to `race`, or return an empty string."""
    spec = reference_data.get_race_spec(race.key, race.circuit_id)
    if math.isfinite(spec.max_stint_laps):
        stop_count = math.ceil(race.distance / spec.max_stint_laps) - 1
        limit = f"No set of tyres may run more than {spec.max_stint_laps:.0f} laps"
        return f"{limit}, so every car must stop at least {_format_frequency(stop_count)}."
    return (
        f"Every car must change tyres at least {_format_frequency(spec.min_stop_count)}."
        if spec.min_stop_count
        else ""
    )


def describe_tyre_rule(race: Race) -> str:
    """Describe the tyre rule. Pass `race` as known so far, since wet tyres lift the usual rule."""
    if race.key.sprint:
        return "A sprint needs no stop."
    has_wet_tyres = any(
        COMPOUNDS_2018.get(name, 0) >= MIN_WET_HARDNESS for name in race.laps["compound"].unique()
    )
    exemption = ", unless it has run wet-weather tyres" * has_wet_tyres
    return describe_special_rule(race) or f"Each car must use two dry compounds{exemption}."


def _format_frequency(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def compute_net_order(snapshot: pd.DataFrame) -> pd.DataFrame:
    """Compute `driver`, `net_position` and `stops_owed` for the running cars.

    The net position is the position once penalties are served and likely stops have evened out.
    """
    cars = snapshot[snapshot[FeatureRows.running] > 0]
    on_grid = cars["lap"].to_numpy() == 0
    net_position = rank_by_keys(
        cars[ScoreInputs.net_position].to_numpy() * ~on_grid, cars["position"].to_numpy()
    )
    return cars[["driver"]].assign(
        net_position=net_position, stops_owed=cars[FeatureRows.stops_owed].round().astype(int)
    )


def compute_lap_fractions(snapshot: pd.DataFrame) -> dict[str, float]:
    """Compute the elapsed fraction of the lap time, by driver, for the cars still racing."""
    racing = (
        (snapshot[FeatureRows.running] > 0)
        & (snapshot[FeatureRows.finished] == 0)
        & snapshot["has_order"]
    ).to_numpy()
    fractions = _convert_gaps_to_fractions(snapshot, snapshot[FeatureRows.gap].to_numpy())
    return dict(zip(snapshot["driver"][racing], fractions[racing].tolist(), strict=True))


def compute_lap_fraction_after_stop(snapshot: pd.DataFrame, driver: str, position: int) -> float:
    """Compute the lap fraction of `driver` after stopping now and rejoining in `position`."""
    is_driver = (snapshot["driver"] == driver).to_numpy()
    gaps = snapshot[FeatureRows.gap].to_numpy()
    gap_after_stop = (
        gaps
        + snapshot[FeatureRows.pit_loss_now].to_numpy()
        + snapshot[FeatureRows.penalty].to_numpy()
    )[is_driver]
    rival_gaps = np.sort(gaps[~is_driver & (snapshot[FeatureRows.running].to_numpy() > 0)])
    ahead, behind = np.concatenate([[-np.inf], rival_gaps, [np.inf]])[position - 1 : position + 1]
    return float(
        _convert_gaps_to_fractions(
            snapshot,
            gap_after_stop.clip(ahead + MIN_REJOIN_GAP_SECONDS, behind - MIN_REJOIN_GAP_SECONDS),
        ).item()
    )


def _convert_gaps_to_fractions(snapshot: pd.DataFrame, gaps: Array) -> Array:
    return np.asarray((snapshot["lap_share"].iloc[0] - gaps / snapshot["lap_seconds"].iloc[0]) % 1)
