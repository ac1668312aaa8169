"""Fits the battles' weights: for each season, on the forecasts of the seasons before it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from lapcast.common.progress import ProgressCallback
from lapcast.common.schema import Array
from lapcast.common.storage import write_bundle
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.pairwise import compute_sigmoid
from lapcast.library import Library
from lapcast.race.race import RaceKey
from lapcast.tactics import battles
from lapcast.tactics.battles import ATTACK_RANGE_SECONDS
from lapcast.tactics.pairs import Pairs
from lapcast.training.samples import list_usable_races
from lapcast.training.workers import batch_races, map_parallel

RIDGE = 1.0
BattleSamples = tuple[RaceKey, Pairs, pd.DataFrame]  # with the pairs' outcomes


GAIN_LAPS = 5
MAX_LAPS = 80
MAX_RESPONSE_LAPS = 6  # if the rival stays out for longer, he is on another strategy


def write_battles(library: Library, directory: Path, progress: ProgressCallback) -> None:
    """Fit the weights, on the models and priors that are already in `directory`."""
    races = collect_battle_samples(
        library, list_usable_races(library, library.load_history()), directory, progress
    )
    years = sorted({key.year + 1 for key, _, _ in races})
    fits = [_fit_weights([race for race in races if race[0].year < year]) for year in years]
    tables = {
        name: pd.DataFrame([fit[name] for fit in fits]).rename(columns=str).assign(year=years)
        for name in fits[0]
    }
    write_bundle(
        directory / battles.WEIGHTS_FILE_NAME,
        {"weights_version": battles.WEIGHTS_VERSION},
        {name: each.round(4) for name, each in tables.items()},
    )


def collect_battle_samples(
    library: Library, keys: Sequence[RaceKey], model_directory: Path, progress: ProgressCallback
) -> list[BattleSamples]:
    """Forecast each race of `keys`, and label its pairs of adjacent cars."""
    calls = [(library, batch, model_directory) for batch in batch_races(keys)]
    return [
        race for batch in map_parallel(_label_pairs, calls, "Battles", progress) for race in batch
    ]


def _label_pairs(
    library: Library, keys: Sequence[RaceKey], model_directory: Path
) -> list[BattleSamples]:
    forecaster = Forecaster(library, model_directory)
    found = ((key, Pairs(forecaster.forecast_laps(library.load_race(key)))) for key in keys)
    return [(key, pairs, build_outcomes(pairs)) for key, pairs in found]


def _fit_weights(races: list[BattleSamples]) -> battles.Weights:
    all_pairs = [pairs for _, pairs, _ in races]
    outcomes = pd.concat([outcome for _, _, outcome in races])
    gap = np.concatenate([pairs.gap for pairs in all_pairs])

    inputs = np.vstack([battles.build_gain_inputs(pairs) for pairs in all_pairs])
    free = (gap > battles.ATTACK_RANGE_SECONDS) & outcomes[
        "gain"
    ].notna().to_numpy()  # closer, he is held up
    design, ridge = inputs[free], RIDGE * np.eye(inputs.shape[1])
    gain = np.linalg.solve(design.T @ design + ridge, design.T @ outcomes["gain"].to_numpy()[free])

    passing = [
        battles.build_pass_inputs(pairs, battles.build_gain_inputs(pairs) @ gain)
        for pairs in all_pairs
    ]
    undercutting = np.vstack([battles.build_undercut_inputs(pairs) for pairs in all_pairs])
    tried = (gap <= battles.UNDERCUT_RANGE_SECONDS) & outcomes["undercut"].notna().to_numpy()
    return {
        "gain": gain,
        "passed": _fit_logistic_regression(np.vstack(passing), outcomes["passed"].to_numpy()),
        "undercut": _fit_logistic_regression(
            undercutting[tried], outcomes["undercut"].to_numpy()[tried]
        ),
    }


def _fit_logistic_regression(design: Array, happened: Array) -> Array:
    """Fit the weights of a logistic regression with a ridge penalty."""

    def compute_loss(weights: Array) -> tuple[float, Array]:
        log_odds = design @ weights
        loss = np.logaddexp(0, log_odds).sum() - happened @ log_odds + RIDGE * weights @ weights / 2
        return loss, design.T @ (compute_sigmoid(log_odds) - happened) + RIDGE * weights

    return np.asarray(minimize(compute_loss, np.zeros(design.shape[1]), jac=True, tol=1e-8).x)


def build_outcomes(pairs: Pairs) -> pd.DataFrame:
    """Label each pair with what followed. Only training and scoring may read this.

    `laps` is how long both raced on, with no stop or flag; `catch` is capped at one more.
    """
    later = np.arange(1, MAX_LAPS + 1)
    together = np.logical_and.accumulate(pairs.is_pair_racing(later), 1)
    gap = pairs.compute_difference(pairs.get_column("gap"), later)
    is_ahead = pairs.compute_difference(pairs.get_column("position"), later) < 0
    laps, caught = together.sum(1), together & ((gap <= ATTACK_RANGE_SECONDS) | is_ahead)
    gained = ((pairs.gap - gap[:, GAIN_LAPS - 1]) / GAIN_LAPS).clip(-3, 3)
    return pd.DataFrame(
        {
            "laps": laps,
            "gain": np.where(laps >= GAIN_LAPS, gained, np.nan),
            "catch": np.where(caught.any(1), caught.argmax(1) + 1, laps + 1),
            "passed": (together & is_ahead).any(1) * 1.0,
            "undercut": _label_undercut(pairs, later[: MAX_RESPONSE_LAPS + 3], is_ahead),
        }
    )


def _label_undercut(pairs: Pairs, later: Array, is_ahead: Array) -> Array:
    """Label whether a chaser who stopped first came out ahead. NaN if there was no undercut."""
    stopped, responded = pairs.get_pair_values(pairs.get_column(FeatureRows.stops), later)
    before = pairs.get_pair_values(pairs.get_column(FeatureRows.stops))
    stopped, responded = stopped - before[0][:, None], responded - before[1][:, None]
    settled = (stopped == 1) & (responded == 1) & pairs.is_pair_racing(later)
    neutralised = (
        pairs.get_pair_values(
            pairs.get_column(FeatureRows.neutral_laps) + pairs.get_column(FeatureRows.safety_car),
            later,
        )[0]
        > 0
    )
    settled &= ~np.logical_or.accumulate(neutralised, 1)
    tried = (stopped[:, 0] == 1) & (responded[:, 0] == 0) & settled.any(1)
    return np.where(tried, is_ahead[np.arange(len(tried)), settled.argmax(1)], np.nan)
