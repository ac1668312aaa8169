"""Collects the product's sentences for one race, as plain text."""

from collections.abc import Iterator

from lapcast.evaluation.claims.checker import Sentence
from lapcast.events.log import build_event_log
from lapcast.events.public_log import build_public_log
from lapcast.explanation.narrator import Narrator
from lapcast.explanation.story import RaceReport
from lapcast.forecasting.forecaster import Forecaster
from lapcast.race.race import Race


def collect_sentences(race: Race, forecaster: Forecaster) -> Iterator[Sentence]:
    """Yield the events, every one-lap and whole-race sentence, and the turning points."""
    log = build_event_log(race, forecaster.history.get_result(race.key))
    for event in build_public_log(race, log):
        yield Sentence("event", event.description, event.time, event.driver or "", event.lap)
    table = forecaster.forecast_laps(race)
    narrator = Narrator(race, table)
    last_lap = narrator.steps[-1].after
    spans = [("lap", step.before.number, step.after) for step in narrator.steps]
    for source, since, lap in [*spans, ("race", 0, last_lap)]:
        for driver in narrator.drivers:
            change = narrator.explain_change(driver, since, lap.number)
            label = "lap, steady" if source == "lap" and change.is_steady else source
            yield Sentence(label, change.sentence, lap.time, driver)
    for point in RaceReport(race, table, forecaster).turning_points:
        yield Sentence("turning point", point.sentence, last_lap.time, point.driver)
