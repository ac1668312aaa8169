"""Driver and car ratings as of the start of a race, from earlier Grands Prix only.

Each weekend is scored within its own field, so the model does not need the paper's competitiveness
control, which uses whole careers. The variance components also come from earlier seasons.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from lapcast.common.progress import ProgressCallback, ignore_progress
from lapcast.mixed_models import FIXED_EFFECT_SD, Effect, MixedModelFit, fit_mixed_model
from lapcast.race.race import RaceKey
from lapcast.ratings.starts import add_career_stage, compute_normal_scores
from lapcast.ratings.store import NEWCOMER_ID

LOOKBACK_SEASONS = 12
CAR_PERSISTENCE = 0.8  # the fraction of a car's advantage that carries over to the next season
EFFECTS = {
    "season": Effect(by="year", sd=FIXED_EFFECT_SD),
    "stage": Effect(on=("rookie", "veteran"), sd=0.5),
    "driver": Effect(by="driver_id", time_column="year"),
    "new team": Effect(on="new_team", sd=1.0),
    "car": Effect(by="line", time_column="year", persistence=CAR_PERSISTENCE),
    "upgrades": Effect(by=("line", "year"), time_column="round", sd=0.01),
}
# Each component's id column, and the effects that sum to its rating.
RATING_COMPONENTS = {
    "driver": ("driver_id", ["stage", "driver"]),
    "car": ("line", ["new team", "car", "upgrades"]),
}


def compute_pre_race_ratings(
    starts: pd.DataFrame, keys: Iterable[RaceKey], progress: ProgressCallback = ignore_progress
) -> pd.DataFrame:
    """Rate every recent driver and team, and a newcomer of each, before each race in `keys`.

    Args:
        starts: The result of `build_starts_table`.
        keys: The races to rate for.
        progress: Called before each race.

    Returns:
        A table with the columns of `Ratings.form`.
    """
    by_race = starts.groupby("race")
    starter_count = by_race["finish_rank"].transform("size")
    grid_rank = by_race["grid"].rank().where(starts["grid"] > 0)
    finish_score = compute_normal_scores((starts["finish_rank"] - 0.5) / starter_count)
    grid_score = compute_normal_scores((grid_rank - 0.5) / starter_count)
    scores = pd.concat([finish_score, grid_score], axis=1)
    columns = ["race", "year", "round", "driver_id", "line", "weight", "experience", "debut"]
    table = starts[columns].assign(
        score=scores.mean(axis=1), team_debut=starts.groupby("line")["year"].transform("min")
    )
    variance_fits: dict[int, MixedModelFit] = {}
    rating_tables, keys = [], list(keys)
    for index, key in enumerate(keys):
        progress(f"Rating the field before {key}", index / len(keys))
        past = table[(table["year"] >= key.year - LOOKBACK_SEASONS) & (table["race"] < key.order)]
        if key.year not in variance_fits:
            earlier_seasons = _add_covariates(past[past["year"] < key.year])
            variance_fits[key.year] = fit_mixed_model(
                earlier_seasons, "score", EFFECTS, weight_column="weight", use_flat_sd_prior=True
            )
        rating_tables += _compute_race_ratings(key, past, variance_fits[key.year])
    return pd.concat(rating_tables, ignore_index=True)


def _add_covariates(table: pd.DataFrame) -> pd.DataFrame:
    team_age_seasons = table["year"] - table["team_debut"]
    return add_career_stage(table).assign(new_team=CAR_PERSISTENCE**team_age_seasons)


def _compute_race_ratings(
    key: RaceKey, past: pd.DataFrame, variance_fit: MixedModelFit
) -> list[pd.DataFrame]:
    """Compute one table per rating component, with the variance components of `variance_fit`.

    Every driver and team in `past` is rated, so the result does not depend on who starts `key`.
    """
    is_last_driver_start = ~past["driver_id"].duplicated(keep="last")
    is_last_team_start = ~past["line"].duplicated(keep="last")
    last_starts = past[is_last_driver_start | is_last_team_start]
    newcomer = {
        "driver_id": NEWCOMER_ID,
        "line": NEWCOMER_ID,
        "debut": key.year,
        "team_debut": key.year,
        "experience": 0,
        "race": 0,
    }
    prediction_rows = pd.concat(
        [last_starts.assign(experience=last_starts["experience"] + 1), pd.DataFrame([newcomer])],
        ignore_index=True,
    ).assign(year=key.year, round=key.round, score=np.nan, weight=1.0)
    data = _add_covariates(pd.concat([past, prediction_rows], ignore_index=True))
    model = fit_mixed_model(data, "score", variance_fit.effects, variance_fit.noise_sd, "weight")
    tables = []
    for component, (id_column, effect_names) in RATING_COMPONENTS.items():
        rows = prediction_rows.drop_duplicates(id_column, keep="last")
        mean, covariance = model.predict_joint(len(past) + rows.index, effect_names)
        # Ratings are centred on the mean of the latest race's starters.
        in_latest_race = (rows["race"] == past["race"].max()).to_numpy()
        contrast = np.eye(len(rows)) - in_latest_race / in_latest_race.sum()
        sd = np.sqrt((contrast @ covariance @ contrast.T).diagonal())
        ratings = {"id": rows[id_column], "rating": contrast @ mean, "sd": sd}
        tables.append(pd.DataFrame({"race": key.order, "part": component} | ratings))
    return tables
