"""`lapcast predict`."""

import signal
import warnings
from argparse import Namespace
from collections.abc import Generator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial

import pandas as pd

import lapcast
from lapcast import catalog
from lapcast.api.notes import attach_notes
from lapcast.common.errors import DataNote
from lapcast.explanation.narrator import WHY_COLUMNS
from lapcast.explanation.reasons import Reason
from lapcast.forecasting.forecaster import get_forecaster
from lapcast.library import Library
from lapcast.race import position_matrix
from lapcast.race.race import Race
from lapcast_dashboard.cli.output import (
    emit_table,
    print_notes,
    show_progress,
    strip_control_characters,
)

PRINTED_COLUMNS = """round lap position driver expected_points forecast_position p_win p_podium
p_points p_retire""".split()
MAX_PRINTED_REASONS = 4
MIN_PARALLEL_RACE_COUNT = 8
WORKER_COUNT = 2


def run_predict(args: Namespace) -> None:
    """Forecast each race of the target, and print or write one combined table."""
    tables = []
    with print_notes(), show_progress() as progress:
        races = list(catalog.iter_races(args.target, Library(), args.race, args.laps))
        with closing(_iter_forecasts(args, races)) as results:
            for index, race in enumerate(races):
                progress(f"Forecasting {race.key}", index / len(races))
                table = next(results)
                tables.append(attach_notes(table, table.attrs["notes"]))
    table = position_matrix.concatenate_forecasts(tables)
    if "sentence" in table and not args.out:
        _print_reasons(table)
    else:
        largest_shap = (
            table.filter(regex="^shap_(?!base)").abs().mean().nlargest(MAX_PRINTED_REASONS)
        )
        emit_table(
            table,
            args.out,
            [*["time"] * bool(args.interval), *PRINTED_COLUMNS, *largest_shap.index],
        )


def _iter_forecasts(args: Namespace, races: list[Race]) -> Generator[pd.DataFrame, None, None]:
    """Yield each race's table in order, from worker processes if there are many races."""
    forecast_race = partial(_forecast_race, args)
    if len(races) < MIN_PARALLEL_RACE_COUNT:
        yield from map(forecast_race, races)
        return
    for race in races:  # forked workers then inherit the loaded models
        get_forecaster(Library()).get_model(race.key)
    ignore_interrupt = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    with ProcessPoolExecutor(WORKER_COUNT, initializer=ignore_interrupt) as executor:
        yield from executor.map(forecast_race, races)


def _forecast_race(args: Namespace, race: Race) -> pd.DataFrame:
    # A terminal has room for only one lap, so the default is the latest.
    is_selected = any(value is not None for value in (args.lap, args.time, args.interval))
    use_latest_lap = not is_selected and (not args.out or args.since is not None)
    with warnings.catch_warnings(action="ignore", category=DataNote):  # the caller issues them
        return lapcast.forecast(
            race,
            int(race.get_lap_timestamps().index[-1]) if use_latest_lap else args.lap,
            time=args.time,
            interval=args.interval,
            explain=args.explain or args.since is not None,
            since=args.since,
        )


def _print_reasons(table: pd.DataFrame) -> None:
    emit_table(table, None, PRINTED_COLUMNS)
    for row in table.to_dict("records"):
        contributions = {
            reason.title: row[name] for reason, name in zip(Reason, WHY_COLUMNS, strict=True)
        }
        largest_titles = sorted(contributions, key=lambda title: -abs(contributions[title]))[
            :MAX_PRINTED_REASONS
        ]
        labels = [
            f"{title} {contributions[title]:+.2f}"
            for title in largest_titles
            if abs(contributions[title]) >= 0.05
        ]
        reasons = f"\n     {', '.join(labels)}" if labels else ""
        print(strip_control_characters(f"\n{row['driver']}  {row['sentence']}{reasons}"), end="")
    print()
