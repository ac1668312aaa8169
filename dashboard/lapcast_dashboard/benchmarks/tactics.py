"""Times of the API's functions, in a process that has already forecast the race."""

import warnings
from collections.abc import Iterator
from copy import copy
from functools import partial
from pathlib import Path

import lapcast
from lapcast.championship.points_table import list_missing_results
from lapcast.library import Library
from lapcast_dashboard.benchmarks.timing import Timing, measure_seconds, select_short_and_long_races
from lapcast_dashboard.plots import plot_forecast


def iter_timings(library: Library, data_directory: Path | None) -> Iterator[Timing]:
    """Time each function, and a what-if of two events, at half distance."""
    for key in select_short_and_long_races(library):
        race, name = lapcast.load(str(key)), str(key)
        lap = race.distance // 2
        function_names = ["battles", "pace", "simulate", "compare_strategies", "sample_results"]
        with warnings.catch_warnings(action="ignore", category=lapcast.DataNote):
            lapcast.forecast(race, lap)
            if not list_missing_results(key, library.load_history()):
                first_call_seconds = measure_seconds(
                    partial(lapcast.standings, race, lap - 1), repeats=1
                )
                yield Timing("lapcast.standings, the first lap asked for", name, first_call_seconds)
                function_names.append("standings")
            for function_name in function_names:
                seconds = measure_seconds(partial(getattr(lapcast, function_name), race, lap))
                yield Timing(f"lapcast.{function_name}", name, seconds)
            seconds = measure_seconds(partial(_list_uncached_events, race))
            yield Timing("lapcast.list_events, of the whole race", name, seconds)
            leader = lapcast.forecast(race, lap)["driver"].iloc[0]
            events = [lapcast.WhatIf("penalty", leader), lapcast.WhatIf("retire", leader)]
            seconds = measure_seconds(partial(lapcast.simulate, race, lap, what_if=events))
            yield Timing("lapcast.simulate, with two events", name, seconds)
            seconds = measure_seconds(partial(lapcast.explain, race, lap, target="p_win"))
            yield Timing("lapcast.explain, of p_win", name, seconds)
            seconds = measure_seconds(partial(plot_forecast, race))
            yield Timing("lapcast.plot_forecast", name, seconds)


def _list_uncached_events(race: lapcast.Race) -> None:
    lapcast.list_events(copy(race))  # the log is cached per object
