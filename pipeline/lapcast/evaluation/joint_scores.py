"""Scores of events that involve two drivers: `python -m lapcast.evaluation.joint_scores`."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from lapcast.explanation.absolute_attribution import compare_drivers
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.result_sampling import sample_positions
from lapcast.library import Library
from lapcast.race.race import Race

SEASONS = range(2021, 2025)
RACE_STRIDE = 2
DISTANCE_FRACTIONS = (0, 0.3, 0.6, 0.9)
SAMPLE_COUNT = 10_000
PODIUM_POSITIONS = 3

Row = tuple[str, float, float, bool]  # event, sampled and baseline probabilities, outcome


def score_races(races: list[Race], forecaster: Forecaster) -> pd.DataFrame:
    """Score sampled probabilities, and a baseline that uses only each driver's own forecast.

    The baseline is `compare_drivers` for a head-to-head, and for a double podium the product of
    the two drivers' `p_podium`.
    """
    rows = pd.DataFrame(
        [row for race in races for row in _iter_rows(race, forecaster)],
        columns=["event", "sampled", "baseline", "outcome"],
    )
    scores = pd.DataFrame(
        {
            "mean_probability": rows["sampled"],
            "frequency": rows["outcome"],
            "brier": (rows["sampled"] - rows["outcome"]) ** 2,
            "baseline_brier": (rows["baseline"] - rows["outcome"]) ** 2,
            "mean_difference": (rows["sampled"] - rows["baseline"]).abs(),
        }
    ).groupby(rows["event"])
    return scores.mean().assign(row_count=scores.size())


def _iter_rows(race: Race, forecaster: Forecaster) -> Iterator[Row]:
    entries, timestamps = race.entries.set_index("driver"), race.get_lap_timestamps()
    result = forecaster.history.get_result(race.key).set_index("driver_id")["position"]
    finish = entries["driver_id"].map(result).fillna(np.inf)
    for fraction in DISTANCE_FRACTIONS:
        lap = int(timestamps.index[int(fraction * len(timestamps))])
        table = forecaster.forecast_lap(race, lap)
        samples = pd.DataFrame(sample_positions(table, SAMPLE_COUNT, 0), columns=table["driver"])
        running = table[table[FeatureRows.running] > 0].set_index("driver")
        teams = [list(cars.index) for _, cars in running.groupby(entries["team_id"])]
        teammates = [(team[0], team[1]) for team in teams if len(team) == 2]
        pairs = {"teammates": teammates, "adjacent cars": list(pairwise(running.index))}
        for name, drivers in pairs.items():
            for first, second in drivers:
                yield (
                    f"head-to-head, {name}",
                    (samples[first] < samples[second]).mean(),
                    compare_drivers(table, lap, first, second).first_ahead_probability,
                    finish[first] < finish[second],
                )
        for first, second in teammates:
            yield (
                "double podium",
                (samples[[first, second]].max(axis=1) <= PODIUM_POSITIONS).mean(),
                running["p_podium"][first] * running["p_podium"][second],
                max(finish[first], finish[second]) <= PODIUM_POSITIONS,
            )


def main() -> None:
    """Print the scores on every `RACE_STRIDE`th stored Grand Prix of `SEASONS`."""
    library = Library()
    keys = [key for key in library.list_races() if key.year in SEASONS and not key.sprint]
    races = [library.load_race(key) for key in keys[::RACE_STRIDE]]
    print(f"{len(races)} races")
    print(score_races(races, Forecaster(library)).round(4).to_string())


if __name__ == "__main__":
    main()
