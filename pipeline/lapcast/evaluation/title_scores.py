"""Scores both titles' probabilities after every Grand Prix since 2011 against the champions."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from lapcast.championship.current_race import build_official_outcome
from lapcast.championship.standings import Championships
from lapcast.evaluation.paper.replication import TEST_SEASON
from lapcast.evaluation.result_cache import Tables
from lapcast.features.pre_race import PreRace
from lapcast.library import Library, calendar
from lapcast.library.entries import build_entry_list, identify_entries
from lapcast.priors import Priors
from lapcast.race.race import Race

FIRST_SEASON = 2011
PROBABILITY_BIN_EDGES = [0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1]
TITLES = ("Drivers", "Constructors")


def build_tables(library: Library) -> Tables:
    """Build the tables of title scores and their calibration."""
    pre_race = PreRace(library.load_history(), Priors(library))
    years = sorted(
        set(pre_race.history.results["year"]) & set(range(FIRST_SEASON, TEST_SEASON + 1))
    )
    rows = pd.concat([part for year in years for part in _forecast_season(year, pre_race)])
    period = np.where(rows["year"] < TEST_SEASON, f"{years[0]}-24 (chosen on)", str(TEST_SEASON))
    scores = [
        {"Title": title, "Seasons": seasons} | _score_title_forecasts(part)
        for (title, seasons), part in rows.groupby(["Title", period])
    ]
    labels = [f"{low:.0%} to {high:.0%}" for low, high in pairwise(PROBABILITY_BIN_EDGES)]
    bins = pd.cut(rows["p_title"], PROBABILITY_BIN_EDGES, labels=labels).rename("Chance")
    calibration = rows.groupby(["Title", bins], observed=True).agg(
        Cases=("won", "size"),
        Seasons=("year", "nunique"),
        Said=("p_title", "mean"),
        Happened=("won", "mean"),
    )
    return {
        "Titles, after each Grand Prix but the last": pd.DataFrame(scores),
        f"Titles: calibration on {years[0]}-25": calibration.reset_index(),
    }


def _forecast_season(year: int, pre_race: PreRace) -> Iterator[pd.DataFrame]:
    """Yield each championship's table after each Grand Prix but the last, with the label `won`."""
    history, rounds = pre_race.history, []
    for key, name, circuit in calendar.list_season_events(year, history):
        if not key.sprint:
            entries = identify_entries(build_entry_list(key, history), key, history)
            race = Race(key, name, circuit, 1, 0.0, "jolpica", entries)
            rounds.append(
                Championships(race, pre_race).compute_standings(
                    build_official_outcome(race, history.get_result(key))
                )
            )
    for index, (title, id_column) in enumerate(zip(TITLES, ("driver", "team_id"), strict=True)):
        *earlier_tables, final = (standings[index].table for standings in rounds)
        for round_index, table in enumerate(earlier_tables):
            is_champion = table[id_column] == final[id_column][0]
            yield table.assign(Title=title, year=year, round=round_index, won=is_champion * 1.0)


def _score_title_forecasts(rows: pd.DataFrame) -> dict[str, object]:
    champions = rows[rows["won"] == 1]
    forecasts = {"Brier score": rows["p_title"], "If the leader stays": rows["position"] == 1}
    return {
        "Rounds": len(champions),
        **{
            name: ((forecast - rows["won"]) ** 2).sum() / len(champions)
            for name, forecast in forecasts.items()
        },
        "Log loss": -np.log(champions["p_title"].clip(0.001)).mean(),
        "Lowest for the champion": champions["p_title"].min(),
    }
