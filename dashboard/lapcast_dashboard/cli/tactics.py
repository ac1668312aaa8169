"""The commands `strategy`, `standings`, `battles` and `pace`."""

from argparse import Namespace

import lapcast
from lapcast import arguments, catalog
from lapcast.common.errors import LapcastError
from lapcast.library import Library
from lapcast.tactics.next_stops import describe_plan
from lapcast_dashboard.cli.output import emit_table, print_notes, strip_control_characters

STANDINGS_COLUMNS = ["points_before", "as_it_stands", "expected_points", "p_title"]


def run_strategy(args: Namespace) -> None:
    """Print or write each driver's plans, then print the probability of a safety car."""
    with print_notes():
        race = catalog.load_race_or_entry_list(args.target, Library(), args.race, args.laps)
        table = lapcast.compare_strategies(race, args.lap, time=args.time)
    p_safety_car = table.attrs["p_safety_car"]
    if args.driver is not None:
        driver = arguments.parse_driver("--driver", args.driver, race)
        table = table[table["driver"] == driver]
        if table.empty:
            raise LapcastError(f"{driver} is out of the race. Pick an earlier lap.")
    if args.out:
        emit_table(table, args.out)
    else:
        lines = [
            f"{plan['driver'] if plan['plan'] == 1 else '':3}  {describe_plan(plan)}: "
            f"{_format_plan_probability(plan['p_plan'])} likely, "
            f"{plan['expected_points']:.1f} points, {plan['p_win']:.0%} to win"
            for plan in table.to_dict("records")
        ]
        print(strip_control_characters("\n".join(lines)))
    print(f"A safety car in the laps left: {p_safety_car:.0%}.")


def _format_plan_probability(probability: float) -> str:
    return "under 1%" if probability < 0.01 else f"{probability:.0%}"


def run_standings(args: Namespace) -> None:
    """Print or write a championship table, then print the conditions that decide the title."""
    with print_notes():
        race = catalog.load_race_or_entry_list(args.target, Library(), args.race, args.laps)
        table = lapcast.standings(race, args.lap, time=args.time, teams=args.teams)
    emit_table(
        table, args.out, ["position", "team" if args.teams else "driver", *STANDINGS_COLUMNS]
    )
    for sentence in table.attrs["clinch"]:
        print(strip_control_characters(sentence))


def run_battles(args: Namespace) -> None:
    """Print a sentence per battle, or write the table."""
    with print_notes():
        race = lapcast.load(args.target, race=args.race, laps=args.laps)
        table = lapcast.battles(race, args.lap, time=args.time)
    if args.out:
        return emit_table(table, args.out)
    lines = [
        f"For P{row.position}, {row.driver} is {row.gap:.1f} s behind {row.rival}. {row.sentence}"
        for row in table.itertuples()
    ]
    text = "\n".join(lines) or "No cars are fighting on this lap. Try --lap N."
    return print(strip_control_characters(text))


def run_pace(args: Namespace) -> None:
    """Print a summary per stint, or write the table of laps."""
    race = lapcast.load(args.target, race=args.race, laps=args.laps)
    table = lapcast.pace(race, args.lap, time=args.time)
    if not args.out:
        table = table.groupby(["driver", "stint"], as_index=False).agg(
            compound=("compound", "last"),
            first_lap=("lap", "min"),
            last_lap=("lap", "max"),
            best=("lap_time", "min"),
            corrected=("corrected", "median"),
            wear=("wear", "last"),
        )
    emit_table(table, args.out)
