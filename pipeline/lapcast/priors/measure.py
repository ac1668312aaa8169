"""Reduces one session to evidence. Pace is in percent of a lap, to be comparable across tracks."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from lapcast.common.arrays import fill_nan, shift_right
from lapcast.common.schema import Array
from lapcast.priors.evidence import GRID, LAPS, QUALIFYING, RESULT, Evidence, encode_session_id
from lapcast.race import reference_data
from lapcast.race.control.flags import Flag
from lapcast.race.lap_chart import LapChart
from lapcast.race.race import Race, RaceKey
from lapcast.race.tyres.compounds import MIN_WET_HARDNESS

# These are assumed, as are the standard deviations and weights in each model below.
GRID_SLOT_GAP_PERCENT = 0.12  # between adjacent slots on a typical grid
MAX_PACE_DEFICIT_PERCENT = 5.0  # a slower lap is an outlier, caused by an incident
MIN_LAPS = 8
MIN_FINISHER_COUNT = 8
DIRTY_AIR_SECONDS = 1.2  # the gap to the car ahead over which its effect decays by a factor of e
QUALIFYING_SEGMENTS = ("q1", "q2", "q3")


def measure_grid(key: RaceKey, entries: pd.DataFrame) -> Evidence:
    """Estimate qualifying pace from the grid order, for a race with no qualifying times."""
    entries = entries.dropna(subset="grid")
    gaps = GRID_SLOT_GAP_PERCENT * entries["grid"].rank().to_numpy()
    return _build_evidence(encode_session_id(key, GRID), entries, gaps, 0.0)


def measure_qualifying(key: RaceKey, circuit_id: str, qualifying: pd.DataFrame) -> Evidence:
    """Estimate each car's pace, the lap-time level and the track evolution in qualifying.

    The model is log lap time = car + segment, since the track gets faster from Q1 to Q3.
    """
    from lapcast.mixed_models import FIXED_EFFECT_SD, Effect, fit_mixed_model

    qualifying = qualifying.drop_duplicates("driver_id")
    times = qualifying[list(QUALIFYING_SEGMENTS)]
    percent = 100 * times.where(times > 0).apply(np.log)
    is_representative = percent - percent.median() < MAX_PACE_DEFICIT_PERCENT
    laps = percent.where(is_representative).assign(car=np.arange(len(qualifying)))
    laps = laps.melt("car", var_name="segment", value_name="percent").dropna()
    if len(laps) < 2:
        return Evidence()
    effects = {"segment": Effect(by="segment", sd=FIXED_EFFECT_SD), "car": Effect(by="car", sd=3.0)}
    # Iteratively downweight slow laps: fast cars do not push in Q1, and mistakes only add time.
    laps["weight"] = 1.0
    for _ in range(3):
        model = fit_mixed_model(laps, "percent", effects, noise_sd=0.2, weight_column="weight")
        predicted = model.predict(laps["percent"].notna(), include_sd=False)["mean"]
        residuals = laps["percent"] - predicted
        laps["weight"] = 1 / (1 + (residuals.clip(0) / 0.2) ** 2)
    car_effects = model.summarize_effect("car", include_sd=False)
    segment_means = model.summarize_effect("segment", include_sd=False)["mean"]
    has_several_laps = laps["car"].duplicated(keep=False)
    mean_absolute_residual = residuals[has_several_laps].abs().mean()
    best_laps = percent.min(axis=1)
    measures = {
        "qualifying_level": (best_laps.median(), 1.0),
        "track_evolution": (-segment_means.diff().mean(), 1.0),
    }
    return _build_evidence(
        encode_session_id(key, QUALIFYING),
        qualifying.iloc[car_effects["car"].to_numpy()],
        car_effects["mean"].to_numpy(),
        np.nan_to_num(mean_absolute_residual),
        circuit_id,
        measures,
    )


def measure_result(
    key: RaceKey, circuit_id: str, result: pd.DataFrame, qualifying_gaps: Array
) -> Evidence:
    """Estimate retirement rates, dispersion and pace from an official result.

    Each finisher's pace is the quantile of `qualifying_gaps`, in percent of a lap, that matches
    their finishing position.
    """
    session_id = encode_session_id(key, RESULT)
    starters = result[result["status"] != "not started"]
    finishers = starters[starters["status"] == "finished"].sort_values("position")
    if len(qualifying_gaps) <= 1:
        qualifying_gaps = GRID_SLOT_GAP_PERCENT * np.arange(20)
    quantiles = (np.arange(len(finishers)) + 0.5) / max(len(finishers), 1)
    gaps = np.quantile(qualifying_gaps, quantiles)
    if key.sprint or not starters["laps"].max() > MIN_LAPS:
        return _build_evidence(session_id, finishers, gaps, 0.0)
    retired = starters["status"] == "retired"
    retired_on_first_lap = retired & (starters["laps"] <= 1)
    cars = pd.DataFrame(
        {
            "failures": retired & ~retired_on_first_lap,
            "exposure": starters["laps"] / starters["laps"].max(),  # in race distances
        }
    )
    lineages = starters["team_id"].map(reference_data.get_team_lineage)
    teams = cars.groupby(lineages).sum().query("exposure > 0")
    team_rows = [
        ("failures", str(lineage), failure_count / exposure, exposure)
        for lineage, failure_count, exposure in teams.itertuples()
    ]
    measures = {
        "retirements": (cars["failures"].sum() / cars["exposure"].sum(), 1.0),
        "first_lap_retirements": (retired_on_first_lap.mean(), 1.0),
        "dispersion": (compute_dispersion(finishers["grid"].dropna().to_numpy()), 1.0),
    }
    return _build_evidence(session_id, finishers, gaps, 0.0, circuit_id, measures, team_rows)


def compute_dispersion(grid: Array) -> float:
    """Compute the finishers' mean change of rank from the grid, relative to a random order's.

    Args:
        grid: Each finisher's grid position, winner first.

    Returns:
        0 for the grid's order and 1 on average for a random one; NaN below `MIN_FINISHER_COUNT`.
    """
    count = len(grid)
    if count < MIN_FINISHER_COUNT:
        return np.nan
    rank_changes = np.abs(grid.argsort(kind="stable") - np.arange(count))
    return float(rank_changes.mean() / ((count**2 - 1) / (3 * count)))


def measure_laps(race: Race) -> Evidence:
    """Estimate each car's race pace, and the circuit's characteristics, from a race's laps.

    The model is log clean lap time = car + fuel + compound + wear + traffic + track state per lap.
    """
    from lapcast.mixed_models import FIXED_EFFECT_SD, Effect, fit_mixed_model

    chart = LapChart(race)
    relative_deviation = np.abs(chart.pace.relative / chart.pace.field_median)
    usable = chart.pace.clean & (relative_deviation < MAX_PACE_DEFICIT_PERCENT / 100)
    usable &= usable.sum(1, keepdims=True) >= MIN_LAPS
    if not usable.any():
        return Evidence()
    gap_ahead = fill_nan(shift_right(chart.interval), np.inf)  # at the start of the lap
    traffic = np.exp(-gap_ahead / DIRTY_AIR_SECONDS)  # from 0 in free air to 1
    columns = {
        "percent": 100 * np.log(np.where(usable, chart.duration, 1)),
        "car": np.indices(chart.shape)[0],
        "lap": chart.lap,
        "fuel_load": 1 - chart.lap / race.distance,
        "compound": fill_nan(chart.stints.compound, 0),
        "tyre_age": chart.stints.tyre_laps,
        "traffic": traffic,
        "weight": (1 - traffic) ** 2 + 0.05,
    }
    effects = {
        "intercept": Effect(sd=FIXED_EFFECT_SD),
        "car": Effect(by="car", sd=3.0),
        "lap": Effect(by="lap", sd=0.3),
        "fuel": Effect(on="fuel_load", sd=FIXED_EFFECT_SD),
        "traffic": Effect(on="traffic", sd=1.0),
        "compound": Effect(by="compound", sd=0.5),
        "wear": Effect(on="tyre_age", sd=0.2),
        "compound wear": Effect(by="compound", on="tyre_age", sd=0.02),
    }
    laps = pd.DataFrame({name: values[usable] for name, values in columns.items()})
    model = fit_mixed_model(laps, "percent", effects, noise_sd=0.4, weight_column="weight")
    residuals = laps["percent"] - model.predict(laps["percent"].notna(), include_sd=False)["mean"]
    standard_errors = residuals.std() / np.sqrt(laps.groupby("car")["weight"].sum().to_numpy())

    measures = {} if race.key.sprint else measure_circuit(chart)
    if "stops" in measures:
        seconds_per_percent = np.exp(laps["percent"].median() / 100) / 100
        for name in ("wear", "fuel"):
            percent = model.summarize_effect(name, include_sd=False)["mean"].item()
            measures[name] = seconds_per_percent * percent, 1.0
    car_effects = model.summarize_effect("car", include_sd=False)
    return _build_evidence(
        encode_session_id(race.key, LAPS),
        race.entries.iloc[car_effects["car"].to_numpy()],
        car_effects["mean"].to_numpy(),
        standard_errors,
        race.circuit_id,
        measures,
    )


def measure_circuit(chart: LapChart) -> dict[str, tuple[float, float]]:
    """Measure a race's flag rates and, if it was dry, its passing rate, pit loss and stop count.

    Returns:
        A value and its weight in races, by `CircuitPrior` field name.
    """
    race, laps_run = chart.race, chart.shape[1] - 1
    distance_fraction = laps_run / race.distance
    measures: dict[str, tuple[float, float]] = {}
    if len(race.flags):  # inferred flags do not distinguish the kinds of neutralisation
        times, statuses = chart.flags.changes
        race_statuses = statuses[(times > race.start) & (times < chart.crossing_times[-1])]
        flag_by_name = {
            "safety_cars": Flag.SAFETY_CAR,
            "virtual_safety_cars": Flag.VSC,
            "red_flags": Flag.RED,
        }
        for name, flag in flag_by_name.items():
            measures[name] = (race_statuses == flag).sum() / distance_fraction, distance_fraction
    if (chart.stints.compound >= MIN_WET_HARDNESS).any():
        return measures
    max_deficit_seconds = MAX_PACE_DEFICIT_PERCENT / 100 * chart.pace.field_median
    is_racing = chart.pace.clean & (chart.pace.relative < max_deficit_seconds)
    if is_racing.any():
        passing_rate = count_passes(chart.time, is_racing) / is_racing.sum()
        measures["passes"] = passing_rate, distance_fraction
    is_green_stop = (
        chart.stops.tyre_change
        & ~chart.flags.neutralised
        & ~shift_right(chart.flags.neutralised, False)
        & (chart.lap > 2)
    )
    in_and_out_lap_seconds = chart.duration + shift_right(chart.duration)
    reference_lap_seconds = shift_right(shift_right(chart.pace.field_median))  # before the in-lap
    pit_losses = in_and_out_lap_seconds - 2 * reference_lap_seconds
    pit_losses = pit_losses[is_green_stop & np.isfinite(pit_losses)]
    if len(pit_losses) >= 3:
        measures["pit_loss"] = np.median(pit_losses), min(len(pit_losses) / 10, 1)
    is_finisher = chart.observed[:, max(laps_run - 2, 0) :].any(1)
    is_unconstrained = not chart.spec.min_stop_count and chart.spec.max_stint_laps > laps_run
    if distance_fraction > 0.9 and is_unconstrained:
        is_pit_stop = chart.stops.tyre_change & ~chart.stops.under_red_flag
        measures["stops"] = is_pit_stop[is_finisher].sum(1).mean(), 1.0
    return measures


def count_passes(crossing_times: Array, is_racing: Array) -> int:
    """Count the pairs of cars that swapped positions on a lap where both were racing.

    Args:
        crossing_times: The timestamp at the end of each lap, shape `(car, lap)`.
        is_racing: Whether each lap was run at racing speed, shape `(car, lap)`.
    """
    is_ahead = crossing_times[:, None] < crossing_times  # (car, other car, lap)
    was_ahead = shift_right(is_ahead, True)
    both_racing = is_racing[:, None] & is_racing
    return int((is_ahead & ~was_ahead & both_racing).sum())


def _build_evidence(
    session_id: int,
    cars: pd.DataFrame,
    gaps: Array,
    errors: Array | float,
    circuit_id: str = "",
    circuit_measures: Mapping[str, tuple[float, float]] | None = None,
    team_rows: Iterable[tuple[str, str, float, float]] = (),
) -> Evidence:
    """Build one session's tables, with `gaps` centred on their median."""
    centred_gaps = gaps - np.median(gaps) if len(gaps) else gaps
    pace = cars[["driver_id", "team_id"]].assign(session=session_id, gap=centred_gaps, error=errors)
    circuit_rows = [(name, circuit_id, *pair) for name, pair in (circuit_measures or {}).items()]
    measures = pd.DataFrame([*circuit_rows, *team_rows], columns=["name", "of", "value", "weight"])
    return Evidence(pace.dropna().round(3), measures.assign(session=session_id).dropna().round(4))
