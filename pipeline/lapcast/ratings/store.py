"""Fitted ratings, as shipped in the model directory or refitted into the library."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import pandas as pd

from lapcast.common.paths import MODEL_DIRECTORY, MODEL_ERROR_HINT
from lapcast.common.storage import read_bundle, translate_read_errors, write_bundle
from lapcast.library import Library
from lapcast.race.race import RaceKey
from lapcast.ratings.starts import get_lineage_id

RATINGS_FILE_NAME = "ratings.zip"
PAPER_RATINGS_FILE_NAME = "ratings-2014.zip"
PAPER_YEAR = 2014  # the last season in the paper
NEWCOMER_ID = ""  # the id under which a first-time driver or team is rated
REFIT_ERROR_HINT = "Delete it, or run `lapcast ratings --refit`."


@dataclass(frozen=True, eq=False)
class Ratings:
    """Rating tables, in standard deviations of a race result. Higher is better; intervals are 95%.

    Attributes:
        last_race: The last race in the fitted data.
        ranking: `conditions` (overall, wet, street), `rank`, `driver_id`, `name`, `rating`, `low`,
            `high`, `starts`, `first_year` and `last_year`.
        careers: `driver_id`, `name`, `year`, `team`, `starts`, `rating`, `low` and `high`.
        shares: `by` (overall, year, rain, track), `value`, `level` (driver, car, and the car's
            components team and team-year), `share`, `low`, `high`, `variance`, `variance_low` and
            `variance_high`.
        grid: The last race's entries by descending rating: `driver_id`, `driver`, `name`,
            `team_id`, `team`, `rating`, and its components `driver_rating` and `car_rating` with
            `driver_low`, `driver_high`, `car_low` and `car_high`.
        form: The pre-race ratings that `as_of` reads: `race`, `part` (driver, car), `id`, `rating`
            and `sd`.
    """

    last_race: RaceKey
    ranking: pd.DataFrame
    careers: pd.DataFrame
    shares: pd.DataFrame
    grid: pd.DataFrame
    form: pd.DataFrame

    def best(self, conditions: str = "overall") -> pd.DataFrame:
        """Return the drivers by descending rating for `conditions`: overall, wet or street."""
        table = self.ranking[self.ranking["conditions"] == conditions]
        return table.drop(columns="conditions").reset_index(drop=True)

    def write_file(self, path: Path) -> None:
        """Write every table to `path`, rounded to four decimals."""
        tables = {name: table.round(4) for name, table in vars(self).items() if name != "last_race"}
        write_bundle(path, {"last_race": self.last_race}, tables)

    @classmethod
    def read_file(cls, path: Path, error_hint: str = REFIT_ERROR_HINT) -> Self:
        """Read stored ratings. `error_hint` ends the error message if the file is unreadable."""
        with translate_read_errors(path, error_hint):
            metadata, tables = read_bundle(path, error_hint)
            return cls(RaceKey(*metadata["last_race"]), **tables)


@cache
def load_shipped_ratings(file_name: str = RATINGS_FILE_NAME) -> Ratings:
    """Load ratings from the model directory, once per process."""
    return Ratings.read_file(MODEL_DIRECTORY / file_name, MODEL_ERROR_HINT)


def load(library: Library) -> Ratings:
    """Load the library's refitted ratings, or the shipped ones if it has none or they are newer."""
    path = library.home / RATINGS_FILE_NAME
    if path.exists():
        refitted = Ratings.read_file(path)
        if refitted.last_race.order >= load_shipped_ratings().last_race.order:
            return refitted
    return load_shipped_ratings()


def as_of(key: RaceKey, entries: pd.DataFrame, form: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return each entry's driver and car ratings before a race.

    Args:
        key: The race. One after the last rated race gets the latest ratings. Before the first
            rated race, every driver and team is a newcomer.
        entries: A table with `driver_id` and `team_id`.
        form: A table like `Ratings.form`; by default the shipped one.

    Returns:
        `driver_rating`, `driver_sd`, `car_rating` and `car_sd`, with the index of `entries`. Zero
        is the mean of the previous race's field.
    """
    form = load_shipped_ratings().form if form is None else form
    race_orders = form["race"].to_numpy()
    earlier_orders = race_orders[race_orders <= RaceKey(key.year, key.round).order]
    if len(earlier_orders):
        current = form[race_orders == earlier_orders[-1]]
    else:
        newcomers = form[form["id"] == NEWCOMER_ID]
        current = newcomers.head(2)  # a driver and a car, as rated before the first race
    ratings = {(part, id_): (rating, sd) for _, part, id_, rating, sd in current.to_numpy()}
    rows = []
    for driver_id, team_id in zip(entries["driver_id"], entries["team_id"], strict=True):
        lineage_id = get_lineage_id(str(team_id), key.year)
        driver = ratings.get(("driver", driver_id), ratings["driver", NEWCOMER_ID])
        car = ratings.get(("car", lineage_id), ratings["car", NEWCOMER_ID])
        rows.append((*driver, *car))
    columns = ["driver_rating", "driver_sd", "car_rating", "car_sd"]
    return pd.DataFrame(rows, entries.index, columns, float)
