"""Forecasts qualifying: the circuit's lap-time level, and a simulation of the three segments."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lapcast.common.schema import Array
from lapcast.priors.evidence import (
    RULE_CHANGE_YEARS,
    Evidence,
    get_first_session_id,
    get_rules_era,
    get_weekend_id,
)
from lapcast.race import reference_data
from lapcast.race.race import RaceKey

# These are assumed, as are the standard deviations in `estimate_lap_time_level`.
LEVEL_NOISE_SD_PERCENT = 0.7  # of one dry session's level
NEW_CIRCUIT_SD_PERCENT = 8.0
TYPICAL_LEVEL_PERCENT = 100 * np.log(15.8)  # from 15.8 seconds per kilometre
TRACK_EVOLUTION_PERCENT = 0.42  # from one segment to the next
LAP_SD_PERCENT = 0.18
# Each disruption has a probability, and an exponentially distributed time loss with this mean.
COMPROMISED_LAP_PROBABILITY = 0.1
COMPROMISED_LAP_LOSS_PERCENT = 0.7
ABORTED_LAP_PROBABILITY = 0.02  # a segment with no representative lap
ABORTED_LAP_LOSS_PERCENT = 4.0
RAIN_PROBABILITY = 0.12
RAIN_LOSS_PERCENT = 9.0
Q3_CAR_COUNT = 10
NEIGHBOUR_COUNT = 600  # the samples that `estimate_conditional_lap_time` uses


class QualifyingSamples(NamedTuple):
    """Simulated qualifying sessions. Arrays have shape `(car, sample)`."""

    seconds: Array  # each car's best lap time
    position: Array  # 1 is pole


def estimate_lap_time_level(
    evidence: Evidence, key: RaceKey, circuit_id: str
) -> tuple[float, float]:
    """Return the predictive mean and sd of `100 * log(median best lap seconds)` in the dry."""
    from lapcast.mixed_models import Effect, fit_mixed_model

    table = _build_level_table(evidence, key, circuit_id)
    effects = {
        "circuit": Effect(
            by="circuit", sd=NEW_CIRCUIT_SD_PERCENT, time_column="year", step_sd=0.35
        ),
        "layout": Effect(by=("circuit", "km"), sd=4.0),
        "circuit by era": Effect(by=("circuit", "era"), sd=0.4),
        "era": Effect(time_column="era", sd=5.0, step_sd=3.0),
        "season": Effect(by="era", time_column="year", sd=0.3, step_sd=0.7),
        "development": Effect(on="sqrt_era_age", sd=2.0),
    }
    # Rain only slows a session, so large positive residuals are iteratively downweighted.
    for tolerance in (3.0, 2.0, 1.2, 1.0, 1.0):
        model = fit_mixed_model(
            table, "level", effects, noise_sd=LEVEL_NOISE_SD_PERCENT, weight_column="weight"
        )
        predicted = model.predict(np.ones(len(table), bool), include_sd=False)["mean"]
        positive_residuals = (table["level"] - predicted).fillna(0).clip(lower=0)
        table["weight"] = 1 / (1 + (positive_residuals / tolerance) ** 4)
    mean, sd = model.predict(table["level"].isna()).iloc[-1]
    return table["baseline"].iloc[-1] + mean, float(np.hypot(sd, LEVEL_NOISE_SD_PERCENT))


def _build_level_table(evidence: Evidence, key: RaceKey, circuit_id: str) -> pd.DataFrame:
    """Build one row per past session, then one for race `key` whose `level` is NaN.

    `level` is relative to `baseline`, the level of a typical circuit of the same length.
    """
    past = evidence.get_measurements("qualifying_level", get_first_session_id(key))
    weekend_ids = get_weekend_id(past.session).tolist()
    keys = [RaceKey(*divmod(weekend_id, 100)) for weekend_id in weekend_ids] + [key]
    circuit_ids = np.append(past.of, circuit_id)
    lap_km = np.array(
        [reference_data.get_race_spec(*race).km for race in zip(keys, circuit_ids, strict=True)]
    )
    years = np.array([race_key.year for race_key in keys])
    if len(past.session):  # extrapolate by at most one season
        years = np.minimum(years, years[:-1].max() + 1)
    eras = get_rules_era(years)
    era_age_seasons = (years - np.take(RULE_CHANGE_YEARS, eras - 1)).clip(0)
    baseline = TYPICAL_LEVEL_PERCENT + 100 * np.log(lap_km)
    columns = {
        "level": np.append(past.value, np.nan) - baseline,
        "baseline": baseline,
        "circuit": circuit_ids,
        "km": lap_km,
        "year": years,
        "era": eras,
        "sqrt_era_age": np.sqrt(era_age_seasons),
    }
    return pd.DataFrame(columns).assign(weight=1.0)


def estimate_track_evolution(evidence: Evidence, key: RaceKey) -> float:
    """Estimate the gain from one segment to the next, in percent of a lap.

    The estimate is the median of the latest 50 sessions and the default, so it is robust to rain.
    """
    values = evidence.get_measurements("track_evolution", get_first_session_id(key)).value
    return float(np.median(np.append(TRACK_EVOLUTION_PERCENT, values[-50:])))


def simulate_qualifying(
    pace: Array, level: tuple[float, float], track_evolution: float, rng: np.random.Generator
) -> QualifyingSamples:
    """Simulate one knock-out session for each sample of the cars' pace.

    Args:
        pace: Percent of a lap slower than the field, shape `(car, sample)`.
        level: The result of `estimate_lap_time_level`.
        track_evolution: The result of `estimate_track_evolution`.
        rng: The source of random numbers.
    """
    car_count, sample_count = pace.shape
    rank, best_lap = np.zeros(pace.shape, int), np.full(pace.shape, np.inf)
    segment_sizes = car_count, (car_count + Q3_CAR_COUNT) // 2, Q3_CAR_COUNT
    for segment_index, segment_size in enumerate(segment_sizes):
        uniform = rng.random(pace.shape)
        mean_loss = np.where(
            uniform < ABORTED_LAP_PROBABILITY,
            ABORTED_LAP_LOSS_PERCENT,
            COMPROMISED_LAP_LOSS_PERCENT * (uniform < COMPROMISED_LAP_PROBABILITY),
        )
        loss = rng.exponential(mean_loss)
        noise = rng.normal(0, LAP_SD_PERCENT, pace.shape)
        lap = pace + noise + loss - segment_index * track_evolution
        in_segment = rank < segment_size
        best_lap = np.where(in_segment, np.minimum(best_lap, lap), best_lap)
        sort_key = np.where(in_segment, lap, 1e3 + rank)  # eliminated cars keep their order
        rank = sort_key.argsort(axis=0).argsort(axis=0)
    is_wet = rng.random(sample_count) < RAIN_PROBABILITY
    rain_loss = is_wet * rng.exponential(RAIN_LOSS_PERCENT, sample_count)
    percent = best_lap - np.median(best_lap, 0) + rng.normal(*level, sample_count) + rain_loss
    return QualifyingSamples(np.exp(percent / 100), rank + 1)


def estimate_conditional_lap_time(
    samples: QualifyingSamples, car_index: int, observed_index: int, observed_seconds: float
) -> float:
    """Estimate a car's median lap time in seconds, given another car's time.

    The estimate uses the `NEIGHBOUR_COUNT` samples in which car `observed_index` was nearest to
    `observed_seconds`.
    """
    distances = np.abs(samples.seconds[observed_index] - observed_seconds)
    neighbours = distances.argsort()[:NEIGHBOUR_COUNT]
    ratios = samples.seconds[car_index, neighbours] / samples.seconds[observed_index, neighbours]
    return float(observed_seconds * np.median(ratios))
