"""Forecasts for adjacent cars: the closing rate, and the probability of a pass or an undercut.

Each is a small linear model, with weights fitted on the seasons before the race. The pass rests on
the simulator's model of passing, and the undercut on the plans' model of tyres.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lapcast.common.arrays import fill_nan
from lapcast.common.paths import MODEL_ERROR_HINT, SHIPPED_MODEL_DIRECTORY
from lapcast.common.schema import Array
from lapcast.common.storage import read_bundle
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.pairwise import compute_sigmoid
from lapcast.forecasting.plan_forecast import UNLIKELY_STOP_PROBABILITY
from lapcast.forecasting.strategy.plans import StrategyPlans
from lapcast.race import reference_data
from lapcast.race.position_matrix import POSITION_COLUMN_PATTERN
from lapcast.race.race import Race
from lapcast.race.rules.points import get_full_points
from lapcast.simulation.passing import compute_following_gap, compute_lap_pass_probability
from lapcast.tactics.pairs import TREND_LAPS, Pairs

WEIGHTS_FILE_NAME = "battles.zip"
WEIGHTS_VERSION = 2  # version 1 had other inputs for "passed" and "undercut"
ATTACK_RANGE_SECONDS = 1.0  # the largest gap from which a car can attack
UNDERCUT_LAPS = 8  # the maximum between two cars' stops, for one to be a response to the other
UNDERCUT_RANGE_SECONDS = 6.0  # the largest gap from which a car can undercut
# The rest are assumed.
MIN_PASS_PROBABILITY = 0.1  # for a battle to be listed
MIN_UNDERCUT_PROBABILITY = 0.25  # for an undercut to be listed
CATCH_MARGIN_LAPS = 6  # a catch is reported up to this long after a stop is due
UNDERCUT_ATTEMPT_PROBABILITY = 0.5  # that a chaser with the chance of an undercut takes it
MIN_GAIN_SECONDS_PER_LAP = 0.05  # a smaller gain is reported as a steady gap
GAIN_ERRORS_SECONDS_PER_LAP = np.array([-0.5, 0, 0.5])  # equally likely errors of a predicted gain
PROBABILITY_SMOOTHING = 0.01  # keeps log-odds finite

Weights = dict[str, Array]  # by model: "gain", "passed" and "undercut"


def build_gain_inputs(pairs: Pairs) -> Array:
    """Build the `(pair, input)` design matrix of the chaser's gain in seconds a lap."""
    last_lap = pairs.compute_advantage("last_lap").clip(-2, 2) * pairs.is_pair_racing(-1)
    pace = pairs.compute_advantage(FeatureRows.pace)
    recent_pace = pairs.compute_advantage(FeatureRows.recent_pace)
    return _build_design_matrix(pairs.gap_trend, last_lap, pace, recent_pace, pairs.tyre_advantage)


def compute_pass_probability(gap: Array, gain: Array, laps: Array, difficulty: Array) -> Array:
    """Compute the probability of a pass within `laps`, by the simulator's model of passing.

    Args:
        gap: The gap in seconds.
        gain: The chaser's predicted gain in seconds a lap.
        laps: The laps for which both cars race on.
        difficulty: The circuit's `passing_difficulty`.
    """
    gains = gain + GAIN_ERRORS_SECONDS_PER_LAP[:, None]
    closing_laps = (gap - compute_following_gap(difficulty)).clip(0) / gains.clip(1e-9)
    attempt_count = (laps - closing_laps).clip(0)
    p_no_pass = (1 - compute_lap_pass_probability(gains, difficulty)) ** attempt_count
    return np.asarray(1 - p_no_pass.mean(0))


def build_pass_inputs(pairs: Pairs, gain: Array) -> Array:
    """Build the `(pair, input)` design matrix of a pass, given `gain` in seconds a lap."""
    difficulty = np.exp(pairs.get_rival_values(FeatureRows.hard_to_pass))
    p_pass = compute_pass_probability(pairs.gap, gain, pairs.laps_together, difficulty)
    laps_needed = pairs.gap / (gain.clip(0) + 0.1) + 1
    return _build_design_matrix(
        np.log((p_pass + PROBABILITY_SMOOTHING) / (1 - p_pass + PROBABILITY_SMOOTHING)),
        np.log(laps_needed),
        np.log(pairs.laps_together),
        np.log(pairs.laps_left),
        pairs.forecast_log_odds,
    )


def build_undercut_inputs(pairs: Pairs) -> Array:
    """Build the `(pair, input)` design matrix of a successful undercut."""
    circuit_wear = 10 * pairs.get_rival_values(FeatureRows.tyre_wear)
    pace = pairs.compute_advantage(FeatureRows.pace)
    new_set_gain = pairs.get_rival_values(StrategyPlans.new_set_gain)
    return _build_design_matrix(pairs.gap, pace, new_set_gain, circuit_wear, pairs.rival_traffic)


def _build_design_matrix(*inputs: Array) -> Array:
    """Stack an intercept and `inputs` as columns, with 0 for NaN."""
    return fill_nan(np.column_stack([np.ones_like(inputs[0]), *inputs]), 0)


@cache
def load_weights(model_directory: Path, year: int) -> Weights:
    """Load the weights fitted on the seasons before `year`, or else the earliest available.

    The shipped weights are used if `model_directory` has none. Of a file in version 1, only the
    weights of the gain are used.
    """
    path = model_directory / WEIGHTS_FILE_NAME
    if not path.exists():
        path = SHIPPED_MODEL_DIRECTORY / WEIGHTS_FILE_NAME
    metadata, tables = read_bundle(path, MODEL_ERROR_HINT)
    row = max(int(tables["gain"]["year"].searchsorted(year, "right")) - 1, 0)
    weights = {name: table.drop(columns="year").to_numpy()[row] for name, table in tables.items()}
    if metadata.get("weights_version", 1) < WEIGHTS_VERSION:
        return load_weights(SHIPPED_MODEL_DIRECTORY, year) | {"gain": weights["gain"]}
    return weights


def compute_laps_to_catch(gap: Array, gain: Array) -> Array:
    """Compute the laps until the chaser is in attack range; infinity if it is not gaining.

    Args:
        gap: The gap in seconds.
        gain: The chaser's gain in seconds a lap.
    """
    laps = np.ceil((gap - ATTACK_RANGE_SECONDS).clip(0) / gain.clip(1e-9))
    return np.where((gain > 0) | (gap <= ATTACK_RANGE_SECONDS), laps, np.inf)


def forecast_pairs(pairs: Pairs, weights: Weights) -> dict[str, Array]:
    """Predict `gain`, `laps_to_catch`, `p_pass` and `p_undercut`, each with shape `(pair,)`.

    A pass counts only on track, before either car stops or a flag intervenes.
    """
    gain = build_gain_inputs(pairs) @ weights["gain"]
    return {
        "gain": gain,
        "laps_to_catch": compute_laps_to_catch(pairs.gap, gain),
        "p_pass": compute_sigmoid(build_pass_inputs(pairs, gain) @ weights["passed"]),
        "p_undercut": compute_sigmoid(build_undercut_inputs(pairs) @ weights["undercut"]),
    }


def list_battles(
    race: Race, table: pd.DataFrame, next_stop_cdf: Array, model_directory: Path
) -> pd.DataFrame:
    """List the battles on the last lap of the explained forecast `table`, most at stake first.

    They are ranked by `points_at_stake` times the probability that the position changes hands.

    Args:
        race: The race, for its tyre rule.
        table: An explained forecast with one timestamp a lap.
        next_stop_cdf: From `predict_next_stop_cdf`, for the rows of the last lap.
        model_directory: The directory of the weights.

    Returns:
        A row per battle: `lap`, the contested `position`, `driver`, `rival`, `gap` in seconds,
        `gain` in seconds a lap, `catch_lap`, `p_pass`, `p_undercut`, `sentence` and
        `points_at_stake`. `catch_lap` and `p_undercut` are NaN where they do not apply.
    """
    laps = table["lap"].to_numpy()
    lap = int(laps[-1])
    lap_forecast = table.iloc[laps.searchsorted(lap) :]
    pairs = Pairs(table.iloc[laps.searchsorted(lap - TREND_LAPS) :], last_lap_only=True)
    forecast = forecast_pairs(pairs, load_weights(model_directory, race.key.year))
    catches = forecast["laps_to_catch"] <= np.minimum(
        pairs.laps_left, pairs.laps_together + CATCH_MARGIN_LAPS
    )
    car_rows = pd.Index(lap_forecast["driver"]).get_indexer(pd.Index(pairs.drivers))
    can_undercut = _can_undercut(race, pairs, next_stop_cdf[car_rows, :UNDERCUT_LAPS][:, -1])
    p_undercut = np.where(can_undercut, forecast["p_undercut"], np.nan)
    points_at_stake = _compute_points_at_stake(
        race, lap_forecast, car_rows[pairs.chaser], car_rows[pairs.rival]
    )
    is_listed = (
        catches
        | (forecast["p_pass"] >= MIN_PASS_PROBABILITY)
        | (p_undercut >= MIN_UNDERCUT_PROBABILITY)
    )
    likelihood = np.fmax(forecast["p_pass"], UNDERCUT_ATTEMPT_PROBABILITY * p_undercut)
    order = np.argsort(-points_at_stake * likelihood, kind="stable")
    order = order[is_listed[order]]
    columns = {
        "lap": np.full(len(pairs.gap), lap),
        "position": pairs.get_rival_values("position").astype(int),
        "driver": pairs.drivers[pairs.chaser],
        "rival": pairs.drivers[pairs.rival],
        "gap": pairs.gap,
        "gain": forecast["gain"],
        "catch_lap": np.where(catches, lap + forecast["laps_to_catch"], np.nan),
        "p_pass": forecast["p_pass"],
        "p_undercut": p_undercut,
    }
    sentences = [_describe_battle({name: columns[name][i] for name in columns}) for i in order]
    return pd.DataFrame(
        {name: values[order] for name, values in columns.items()}
        | {"sentence": np.array(sentences, object), "points_at_stake": points_at_stake[order]}
    )


def _compute_points_at_stake(
    race: Race, lap_forecast: pd.DataFrame, chaser_rows: Array, rival_rows: Array
) -> Array:
    """Compute the expected difference in points between the positions of each pair of rows.

    The positions are those forecast at the finish, so two cars that lead only until they stop do
    not contest the win.
    """
    probabilities = lap_forecast.filter(regex=POSITION_COLUMN_PATTERN).to_numpy()
    point_steps = -np.diff(get_full_points(race.key, probabilities.shape[1]))
    chaser, rival = probabilities[chaser_rows], probabilities[rival_rows]
    # The two finish in adjacent positions, in either order.
    weights = rival[:, :-1] * chaser[:, 1:] + chaser[:, :-1] * rival[:, 1:]
    return np.asarray(weights @ point_steps / weights.sum(1).clip(1e-12))


def _can_undercut(race: Race, pairs: Pairs, p_stop_soon: Array) -> Array:
    """Return where both cars are near a stop on a dry track, and an early stop forces no other.

    `p_stop_soon` is each car's probability of a stop within `UNDERCUT_LAPS`.
    """
    due = (
        np.minimum(p_stop_soon[pairs.chaser], p_stop_soon[pairs.rival]) >= UNLIKELY_STOP_PROBABILITY
    )
    stops, _ = pairs.get_pair_values(pairs.get_column(StrategyPlans.stops_to_come))
    max_stint_laps = reference_data.get_race_spec(race.key, race.circuit_id).max_stint_laps
    reaches_flag = pairs.laps_left - 1 <= max_stint_laps * stops.round().clip(1)
    dry = ~(pairs.get_rival_values(FeatureRows.field_on_wets) > 0)
    return np.asarray(due & dry & reaches_flag & (pairs.gap <= UNDERCUT_RANGE_SECONDS))


def _describe_battle(battle: dict[Any, Any]) -> str:
    """Return text such as `Gaining 1.1 s a lap, within a second on lap 49, 35% to pass`."""
    gain, in_range = battle["gain"], battle["gap"] <= ATTACK_RANGE_SECONDS
    if in_range:
        parts = ["Within a second"]
    elif abs(gain) < MIN_GAIN_SECONDS_PER_LAP:
        parts = ["Holding the gap"]
    else:
        parts = [f"{'Gaining' if gain > 0 else 'Losing'} {abs(gain):.1f} s a lap"]
    if not in_range and gain >= MIN_GAIN_SECONDS_PER_LAP and np.isfinite(battle["catch_lap"]):
        parts.append(f"within a second on lap {battle['catch_lap']:.0f}")
    text = f"{', '.join(parts)}, {_format_percentage(battle['p_pass'])} to pass."
    if battle["p_undercut"] >= MIN_UNDERCUT_PROBABILITY:
        percentage = _format_percentage(battle["p_undercut"])
        driver = battle["driver"]
        rival = battle["rival"]
        text += f" {rival} is open to an undercut: {percentage} if {driver} stops now."
    return text


def _format_percentage(probability: float) -> str:
    return f"{np.clip(probability, 0.01, 0.99):.0%}"
