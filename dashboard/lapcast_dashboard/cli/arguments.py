"""The argument parser for every command and option."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lapcast import __version__

EPILOG = """RACE is 2025-1, 2025-australia, 2025-6-sprint or demo. SEASON is 2025. PATH is a FastF1
laps export, a recording or a directory of streams. LAPCAST_HOME sets the library's directory,
and LAPCAST_MODELS the models'."""
SERVER_OPTIONS = ("--port", "--no-browser", "--share")
SINGLE_LAP_OPTIONS = ("--race", "--laps", "--lap", "--time", "--out")
TABLE_SUFFIXES = (".csv", ".parquet", ".json")
BENCHMARK_AREAS = (
    "commands",
    "forecast",
    "tactics",
    "live",
    "weekend",
    "ratings",
    "page",
    "track",
    "downloads",
    "models",
)


def build_range_parser(
    minimum: float, maximum: float, number_type: type = int
) -> Callable[[str], Any]:
    """Build an argparse type for a `number_type` from `minimum` to `maximum`, inclusive."""

    def number(text: str) -> Any:  # argparse prints this name: "invalid number value"
        if not minimum <= (value := number_type(text)) <= maximum:
            raise argparse.ArgumentTypeError(
                f"must be from {minimum} to {maximum}, not {text!r:.40}"
            )
        return value

    return number


def build_path_parser(*suffixes: str) -> Callable[[str], Path]:
    """Build an argparse type for a path that ends in one of `suffixes`."""

    def parse_path(text: str) -> Path:
        if Path(text).suffix.lower() not in suffixes:
            suffix_list = f"{', '.join(suffixes[:-1])} or {suffixes[-1]}"
            raise argparse.ArgumentTypeError(f"must end in {suffix_list}, but is {text!r:.200}")
        return Path(text)

    return parse_path


def build_what_if_parser(
    kind: str, field_name: str = "", field_type: type = str
) -> Callable[[str], dict[str, Any]]:
    """Build an argparse type that parses DRIVER[:VALUE] to the fields of a `WhatIf` of `kind`.

    VALUE is a `field_type` for the field `field_name`. Only a tyre may be omitted.
    """

    def parse_event(text: str) -> dict[str, Any]:
        if not field_name:
            return {"kind": kind, "driver": text}
        driver, _, value = text.partition(":")
        try:
            return {"kind": kind, "driver": driver, field_name: field_type(value)}
        except ValueError:
            message = f"must be DRIVER:{field_name.upper()}, such as NOR:5, not {text!r:.40}"
            raise argparse.ArgumentTypeError(message) from None

    return parse_event


RACE_EVENT_OPTIONS = {  # by option: its kind of `WhatIf` and help
    "--safety-car": ("safety car", "the safety car comes out now"),
    "--vsc": ("vsc", "a virtual safety car starts now"),
    "--red-flag": ("red flag", "the race is stopped now"),
    "--rain": ("rain", "rain brings the field in for intermediates now"),
}
WHAT_IF_OPTIONS = {  # by option: its metavar, parser and help
    "--stop": (
        "DRIVER[:TYRE]",
        build_what_if_parser("stop", "tyre"),
        "stops now; by default for the likeliest tyre",
    ),
    "--stay-out": (
        "DRIVER:LAPS",
        build_what_if_parser("stay out", "laps", int),
        "stays out for LAPS laps",
    ),
    "--retire": ("DRIVER", build_what_if_parser("retire"), "retires now"),
    "--penalty": (
        "DRIVER:SECONDS",
        build_what_if_parser("penalty", "seconds", float),
        "gets a time penalty",
    ),
}
# Options that several commands share. A top-level option may also follow `live`.
SHARED_OPTIONS: dict[str, dict[str, Any]] = {
    "--out": {
        "type": build_path_parser(*TABLE_SUFFIXES),
        "metavar": "FILE",
        "help": "write .csv, .parquet or .json",
    },
    "--race": {"metavar": "RACE", "help": "which race PATH is, when the file does not say"},
    "--laps": {
        "type": build_range_parser(1, 200),
        "metavar": "N",
        "help": "the race's distance, if unknown",
    },
    "--lap": {
        "type": build_range_parser(0, 200),
        "metavar": "N",
        "help": "the field on lap N; 0 is the grid",
    },
    "--time": {"type": float, "metavar": "T", "help": "the field at T seconds on the laps' clock"},
    "--port": {
        "type": build_range_parser(0, 65535),
        "metavar": "N",
        "default": argparse.SUPPRESS,
        "help": "the port to listen on",
    },
    "--no-browser": {
        "action": "store_true",
        "default": argparse.SUPPRESS,
        "help": "do not open a browser",
    },
    "--share": {
        "action": "store_true",
        "default": argparse.SUPPRESS,
        "help": "let a phone on the same network in, by a secret address",
    },
    "--verbose": {
        "action": "store_true",
        "default": argparse.SUPPRESS,
        "help": "log each step and the cause of any error",
    },
    "--url": {"help": "the feed's address (default: F1's)"},
    "--scheduler": {"metavar": "ADDRESS", "help": "send the work to this Dask cluster"},
}


def build_parser() -> argparse.ArgumentParser:
    """Build the parser. Its result's `run` names the handler, as `module.function`."""
    description = "Formula 1 forecasts, lap by lap. With no command, opens the dashboard."
    root = argparse.ArgumentParser("lapcast", description=description, epilog=EPILOG)
    root.set_defaults(
        run="serve.run_dashboard", port=None, no_browser=False, share=False, verbose=False
    )
    root.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    for option in (*SERVER_OPTIONS, "--verbose"):
        root.add_argument(option, **SHARED_OPTIONS[option])
    commands = root.add_subparsers(title="commands", metavar="COMMAND")

    def add_command(
        name: str, handler: str, help_text: str, target: str, *options: str
    ) -> Callable[..., Any]:
        subparser = commands.add_parser(
            name, help=help_text, description=help_text, epilog=EPILOG if target else None
        )
        subparser.set_defaults(run=handler)
        if target:
            subparser.add_argument("target", metavar=target)
        for option in (*options, "--verbose"):
            subparser.add_argument(option, **SHARED_OPTIONS[option])
        return subparser.add_argument

    add_command("fetch", "library.run_fetch", "download into the library", "RACE|SEASON")
    add_command(
        "import",
        "library.run_import",
        "add a file, a recording or a directory of tables",
        "PATH",
        "--race",
        "--laps",
    )
    add_argument = add_command(
        "undo", "library.run_undo", "take an import out of the library again", ""
    )
    add_argument(
        "number", nargs="?", type=int, metavar="N", help="which import (default: the latest)"
    )
    add_argument("--list", action="store_true", help="list the imports, and undo nothing")
    add_argument = add_command(
        "export",
        "library.run_export",
        "write a whole race, or its laps",
        "RACE|PATH",
        "--race",
        "--laps",
    )
    add_argument(
        "--out",
        required=True,
        type=build_path_parser(".zip", *TABLE_SUFFIXES),
        metavar="FILE",
        help=".zip for the whole race; .csv, .parquet or .json for its laps",
    )

    add_argument = add_command(
        "predict",
        "predict.run_predict",
        "forecast a race, lap by lap",
        "RACE|SEASON|PATH",
        "--race",
        "--laps",
        "--lap",
        "--time",
        "--out",
    )
    add_argument(
        "--interval", type=float, metavar="S", help="the field every S seconds, as live shows it"
    )
    add_argument("--explain", action="store_true", help="add a sentence, its reasons and SHAP")
    add_argument(
        "--since",
        type=build_range_parser(0, 200),
        metavar="M",
        help="explain the change since lap M",
    )
    add_argument = add_command(
        "report", "report.run_report", "tell a race's story", "RACE|PATH", "--race", "--laps"
    )
    add_argument(
        "--out",
        type=build_path_parser(".html", ".json"),
        metavar="FILE",
        help=".html or .json (default: lapcast-RACE.html)",
    )
    add_argument("--driver", metavar="D", help="tell one driver's race: a code, name or number")

    add_argument = add_command(
        "events",
        "events.run_events",
        "list what happened",
        "RACE|PATH",
        "--race",
        "--laps",
        "--out",
    )
    add_argument("--lap", **SHARED_OPTIONS["--lap"] | {"help": "only what was known on lap N"})
    add_argument(
        "--time", **SHARED_OPTIONS["--time"] | {"help": "or at T seconds on the laps' clock"}
    )

    add_argument = add_command(
        "standings",
        "tactics.run_standings",
        "show a championship",
        "RACE|PATH",
        *SINGLE_LAP_OPTIONS,
    )
    add_argument("--teams", action="store_true", help="the constructors', in place of the drivers'")
    add_argument = add_command(
        "strategy",
        "tactics.run_strategy",
        "compare each driver's plans",
        "RACE|PATH",
        *SINGLE_LAP_OPTIONS,
    )
    add_argument("--driver", metavar="DRIVER", help="only this driver's plans")
    for name, help_text in (
        ("battles", "list the fights on one lap"),
        ("pace", "list each stint's pace"),
    ):
        add_command(name, f"tactics.run_{name}", help_text, "RACE|PATH", *SINGLE_LAP_OPTIONS)

    add_argument = add_command(
        "live",
        "serve.run_live",
        "follow a live race in the dashboard",
        "",
        *SERVER_OPTIONS,
        "--url",
    )
    add_argument(
        "--delay",
        type=build_range_parser(0, 10_800, float),
        metavar="S",
        help="start S seconds behind, as TV is",
    )
    add_argument("--json", action="store_true", help="print JSON Lines, with no dashboard")
    add_command(
        "check", "check.run_check", "try the feed and each source from this machine", "", "--url"
    )
    add_argument = add_command(
        "rehearse",
        "rehearse.run_rehearse",
        "serve a race as a live feed",
        "RACE|PATH",
        "--race",
        "--laps",
        "--port",
    )
    add_argument(
        "--speed",
        type=build_range_parser(0.01, math.inf, float),
        default=1.0,
        metavar="X",
        help="X times real time",
    )

    add_argument = add_command(
        "preview", "weekend.run_preview", "forecast before the start", "RACE|SEASON", "--out"
    )
    add_argument("--before", choices=["qualifying"], help="use nothing from this weekend")
    add_argument = add_command(
        "simulate",
        "weekend.run_simulate",
        "forecast the rest of a race, with any what-ifs",
        "RACE|PATH",
        *SINGLE_LAP_OPTIONS,
    )
    add_argument(
        "--runs",
        type=build_range_parser(1, 1_000_000),
        default=10_000,
        metavar="N",
        help="has no effect: the result is exact",
    )
    add_argument(
        "--seed",
        type=build_range_parser(0, 2**32 - 1),
        default=0,
        metavar="N",
        help="has no effect",
    )
    for option, (kind, help_text) in RACE_EVENT_OPTIONS.items():
        add_argument(
            option,
            action="append_const",
            const={"kind": kind},
            dest="events",
            help=f"what if {help_text}",
        )
    for option, (metavar, parse, help_text) in WHAT_IF_OPTIONS.items():
        description = f"what if DRIVER {help_text} (repeatable)"
        add_argument(
            option, action="append", type=parse, dest="events", metavar=metavar, help=description
        )
    add_argument = add_command(
        "ratings", "ratings.run_ratings", "rate drivers since 1950, best first", "", "--out"
    )
    add_argument(
        "--until", type=build_range_parser(1950, 2200), metavar="YEAR", help="use no later season"
    )
    add_argument("--refit", action="store_true", help="download Jolpica's history and fit again")

    add_command("update", "update.run_update", "download every race, and train on them all", "")
    add_command(
        "train", "study.run_train", "rebuild the models from the library", "", "--scheduler"
    )
    add_argument = add_command(
        "evaluate", "study.run_evaluate", "score the models on the library", "", "--out"
    )
    add_argument(
        "--against", type=Path, metavar="FILE", help="score your own forecasts or odds beside ours"
    )
    add_argument = add_command(
        "study", "study.run_study", "run the experiments and write docs/", "", "--scheduler"
    )
    add_argument("--docs", type=Path, default=Path("docs"), metavar="DIR", help="default: docs")
    add_argument(
        "--full-grid", action="store_true", help="search the paper's whole grid (many hours)"
    )
    add_argument = add_command(
        "benchmark", "study.run_benchmark", "time every command and page action", "", "--out"
    )
    add_argument(
        "--data", type=Path, metavar="DIR", help="a directory of real data, with tables/ and feeds/"
    )
    add_argument(
        "--only",
        nargs="+",
        choices=BENCHMARK_AREAS,
        default=BENCHMARK_AREAS,
        help="time only these areas",
    )
    return root
