"""The commands `preview` and `simulate`."""

import sys
from argparse import Namespace

import lapcast
from lapcast import catalog
from lapcast.catalog import resolve_upcoming_race
from lapcast.common.errors import LapcastError
from lapcast.forecasting.preview import build_race_preview
from lapcast.library import Library, calendar
from lapcast.library.history import History
from lapcast.priors import Priors
from lapcast.race import position_matrix
from lapcast.race.race import RaceKey
from lapcast_dashboard.cli.output import (
    emit_table,
    print_notes,
    show_progress,
    strip_control_characters,
)

FORECAST_COLUMNS = ["expected_points", "p_win", "p_podium", "p_points"]
QUALIFYING_COLUMNS = ["qualifying_time", "qualifying_low", "qualifying_high", "p_pole"]


def run_preview(args: Namespace) -> None:
    """Print or write the pre-race forecast of a race, or of a season's Grands Prix."""
    library = Library()
    history, priors, tables = library.load_history(), Priors(library), []
    keys, notes = _resolve_keys(args.target.strip(), history), dict[str, None]()
    with show_progress() as progress:
        for index, key in enumerate(keys):
            progress(f"Previewing {key}", index / len(keys))
            race = resolve_upcoming_race(key, library, history)
            notes |= dict.fromkeys(race.notes)
            tables.append(build_race_preview(race, priors, history, bool(args.before)))
    for note in notes:
        print(strip_control_characters(f"Note: {note}"), file=sys.stderr)
    keys_without_grid = [
        str(key) for key, table in zip(keys, tables, strict=True) if "p_pole" in table
    ]
    if keys_without_grid and not args.before:
        print(
            f"No grid for {', '.join(keys_without_grid)}: shown as before qualifying.",
            file=sys.stderr,
        )
    table = position_matrix.concatenate_forecasts(tables)
    columns = ["round"] * (len(keys) > 1) + [
        "driver",
        "position",
        *QUALIFYING_COLUMNS,
        *FORECAST_COLUMNS,
        "p_finish",
    ]
    emit_table(table, args.out, [name for name in columns if name in table])


def run_simulate(args: Namespace) -> None:
    """Forecast the rest of a race with any what-if events, and print or write the table."""
    race = catalog.load_race_or_entry_list(args.target, Library(), args.race, args.laps)
    start_label = f"lap {args.lap or 0}" if args.time is None else f"{args.time:g} s"
    events = [lapcast.WhatIf(**event) for event in args.events or ()]
    with print_notes():
        table = lapcast.simulate(
            race, args.lap, time=args.time, what_if=events, runs=args.runs, seed=args.seed
        )
    window_columns = {name: table[name].astype("Int64") for name in ("pit_from", "pit_to")}
    if not args.out:
        print(f"{race.name}, forecast from {start_label}:")
        table = table.assign(
            **{
                column: values.astype("string").fillna("")
                for column, values in window_columns.items()
            }
        )
        table = table.round(3).replace(-0.0, 0.0)
    columns_with_changes = [
        name for column in FORECAST_COLUMNS for name in (column, f"change_{column}")
    ]
    forecast_columns = columns_with_changes if events else [*FORECAST_COLUMNS, "p_retire"]
    emit_table(
        table,
        args.out,
        ["position", "driver", *forecast_columns, "p_stop", *window_columns, "plan"],
    )


def _resolve_keys(target: str, history: History) -> list[RaceKey]:
    if not (target.isdecimal() and len(target) == 4):
        return [calendar.find_race(target, history)]
    events = calendar.list_season_events(int(target), history)
    if not events:
        raise LapcastError(f"No calendar is known for {target}. Run `lapcast fetch {target}`.")
    return [event.key for event in events if not event.key.sprint]
