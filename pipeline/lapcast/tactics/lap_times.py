"""Fuel-corrected lap times, each stint's trend, and the faster of wet and dry tyres."""

import numpy as np
import pandas as pd

from lapcast.common.schema import Array
from lapcast.features.rows import FeatureRows
from lapcast.priors.circuits import CircuitPrior
from lapcast.race import reference_data
from lapcast.race.lap_chart import get_lap_chart
from lapcast.race.race import Race

# These are assumed.
MIN_TREND_LAPS = 4  # to fit a stint's trend
MAX_LAP_LOSS_SECONDS = 3.0  # slower than the field, beyond the driver's median deficit
OUTLIER_SECONDS = 2.0  # over the stint's median, as in a shower: the trend excludes such laps
MIN_TYRE_ADVANTAGE_SECONDS_PER_LAP = 0.5  # for one tyre type to be reported as faster


def compute_lap_times(race: Race, circuit: CircuitPrior) -> pd.DataFrame:
    """Compute fuel-corrected lap times and a linear trend for each stint.

    Returns:
        A row per completed lap: `driver`, `lap`, `stint`, `compound`, `lap_time`, `corrected` (a
        racing lap's seconds on an empty tank), `trend` (the stint's fitted line, in seconds) and
        `wear` (its slope, in seconds a lap).
    """
    chart = get_lap_chart(race)
    cells = chart.cars, chart.laps
    full_tank_laps = reference_data.get_race_spec(
        race.key._replace(sprint=False), race.circuit_id
    ).planned_laps
    fuel_seconds = circuit.fuel * (race.distance - chart.laps).clip(0) / full_tank_laps
    laps = race.laps[["driver", "lap"]].assign(
        stint=chart.stints.stop_count[cells].astype(int) + 1,
        compound=race.laps["compound"].where(np.isfinite(chart.stints.compound[cells])),
        lap_time=chart.duration[cells],
    )
    deficit = pd.Series(chart.pace.relative[cells])
    median_deficit = deficit.groupby(laps["driver"]).transform("median")
    corrected = (laps["lap_time"] - fuel_seconds).where(
        deficit - median_deficit < MAX_LAP_LOSS_SECONDS
    )
    stint = laps.groupby(["driver", "stint"]).ngroup().to_numpy()
    is_inlier = corrected - corrected.groupby(stint).transform("median") < OUTLIER_SECONDS
    trend, wear = _fit_group_lines(stint, chart.laps, corrected.where(is_inlier).to_numpy())
    return laps.assign(corrected=corrected, trend=trend, wear=wear)


def _fit_group_lines(group: Array, lap: Array, seconds: Array) -> tuple[Array, Array]:
    """Fit a least-squares line to each group. Return each row's fitted value and slope."""
    is_valid = np.isfinite(seconds)

    def sum_by_group(values: Array) -> Array:
        return np.asarray(np.bincount(group, np.where(is_valid, values, 0))[group])

    count = sum_by_group(is_valid)
    count = np.where(count >= MIN_TREND_LAPS, count, np.nan)
    centred_lap = lap - sum_by_group(lap) / count
    sum_of_squares = np.where(count > 0, sum_by_group(centred_lap**2), np.nan)
    slope = sum_by_group(centred_lap * seconds) / sum_of_squares
    return np.where(is_valid, sum_by_group(seconds) / count + slope * centred_lap, np.nan), slope


def describe_faster_tyre(snapshot: pd.DataFrame) -> str:
    """Describe which of wet and dry tyres is faster, and by how much, while both are in use.

    `snapshot` is one timestamp's explained forecast. The text is empty for a small difference.
    """
    slowest_car = snapshot.iloc[snapshot[FeatureRows.wrong_tyre].to_numpy().argmax()]
    if slowest_car[FeatureRows.wrong_tyre] < MIN_TYRE_ADVANTAGE_SECONDS_PER_LAP:
        return ""
    wet_compounds = snapshot.loc[snapshot[FeatureRows.wets_against_field] > 0, "compound"]
    wets = "full wets" if (wet_compounds == "WET").mean() > 0.5 else "intermediates"
    best, worst = (
        ("slicks", wets) if slowest_car[FeatureRows.wets_against_field] > 0 else (wets, "slicks")
    )
    advantage = slowest_car[FeatureRows.wrong_tyre]
    return f"{best.capitalize()} are {advantage:.1f} s a lap faster than {worst}."
