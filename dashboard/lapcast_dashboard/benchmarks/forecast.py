"""Forecast times in a running process, compared with the paper's model on the same race."""

from collections.abc import Callable, Iterator
from copy import copy
from importlib.util import find_spec
from pathlib import Path

from lapcast import catalog
from lapcast.evaluation.paper import rows as paper_rows
from lapcast.evaluation.paper.learners import PAPER_HYPERPARAMETERS, Trial
from lapcast.events.log import build_event_log
from lapcast.explanation.allocation import allocate_step
from lapcast.explanation.narrator import Narrator
from lapcast.explanation.shapley import attribute_step
from lapcast.explanation.story import RaceReport
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library import Library
from lapcast.race.race import DEMO, Race
from lapcast_dashboard.benchmarks.timing import Timing, measure_seconds, print_note

PEER_LABEL = "the paper's XGBoost and shap.TreeExplainer, features already built"
PEER_MODULES = ("lightgbm", "shap", "sklearn")


def iter_timings(library: Library, data_directory: Path | None) -> Iterator[Timing]:
    """Time the smallest and largest of the last 30 stored races, or else the demo."""
    stored_keys = library.list_races()
    races = [catalog.load_by_key(key, library) for key in stored_keys[-30:] or [DEMO]]
    races_by_size = sorted(races, key=lambda race: len(race.laps))
    with_peer = bool(stored_keys) and all(map(find_spec, PEER_MODULES))
    if stored_keys and not with_peer:
        print_note("The paper's model is not timed as a peer: that needs lapcast[study].")
    for race in {races_by_size[0], races_by_size[-1]}:
        yield from _measure_forecasts(race, library, with_peer)


def _measure_forecasts(race: Race, library: Library, with_peer: bool) -> Iterator[Timing]:
    """Time each action on a copy of `race`, so that no cached lap chart or event log applies."""
    input_label, forecaster = f"{race.key}, {len(race.laps):,} laps", Forecaster(library)
    table = forecaster.forecast_laps(race)
    seconds = measure_seconds(lambda: Forecaster(library).forecast_laps(copy(race)))
    timing = Timing("every lap explained, with lap 0", input_label, seconds)
    if with_peer:
        timing = timing._replace(
            peer=PEER_LABEL, peer_seconds=_measure_paper_model(race, forecaster)
        )
    yield timing
    seconds = measure_seconds(lambda: forecaster.forecast_crossings(copy(race)))
    yield Timing("every crossing of the line", input_label, seconds)
    seconds = measure_seconds(lambda: forecaster.forecast_lap(copy(race), 5), repeats=21)
    yield Timing("one moment explained", input_label, seconds)
    seconds = measure_seconds(lambda: build_event_log(copy(race)))
    yield Timing("the event log", input_label, seconds)
    yield from _measure_explanations(RaceReport(race, table, forecaster), input_label)


def _measure_explanations(report: RaceReport, input_label: str) -> Iterator[Timing]:
    """Time each kind of explanation, with the attribution cache cleared first."""
    narrator, winner = Narrator(report.race, report.table), report.order[1]["driver"].iloc[0]
    actions: dict[str, Callable[[], object]] = {
        "one lap's move, in words": lambda: narrator.explain_change(winner, 4, 5).sentence,
        "a whole race's move, in words": lambda: (
            narrator.explain_change(winner, 0, report.lap).sentence
        ),
        "turning points": lambda: report.turning_points,
        "calls": lambda: report.calls,
    }
    for name, action in actions.items():
        attribute_step.cache_clear()
        allocate_step.cache_clear()
        yield Timing(name, input_label, measure_seconds(action, repeats=1))


def _measure_paper_model(race: Race, forecaster: Forecaster) -> float:
    """Time a model of the paper's size. It is fitted on this race only, and is not scored."""
    import shap

    rows = paper_rows.build_race_rows(race, forecaster.history)
    trial = Trial(
        "XGBoost",
        PAPER_HYPERPARAMETERS["XGBoost"],
        paper_rows.list_feature_columns(rows),
        first_season=0,
    )
    model, inputs = trial.fit(rows), trial.build_inputs(rows)
    return measure_seconds(
        lambda: (model.predict(inputs), shap.TreeExplainer(model).shap_values(inputs)), 1
    )
