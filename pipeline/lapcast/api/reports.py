"""The report of a race."""

from importlib import import_module

from lapcast import arguments
from lapcast.api.races import Source, load
from lapcast.common.errors import LapcastError
from lapcast.explanation.story import RaceReport
from lapcast.forecasting.forecaster import get_forecaster
from lapcast.library import Library


class Report(RaceReport):
    """A race's report, with `to_dict()` and `to_html()`."""

    def to_html(self) -> str:
        """Render the report as one HTML document with no external resources."""
        # HTML is UI code, so the package that draws the page renders it.
        return str(import_module("lapcast_dashboard.report").render_report(self))


def build_report(race: Source, driver: str | int | None = None) -> Report:
    """Build a race's report: its result, turning points and strategy calls.

    `to_dict()` returns it in the JSON format of `lapcast report`, and `to_html()` as one HTML
    document.

    Args:
        race: Anything that `load` takes.
        driver: A code, name or car number. The report then tells that driver's race: the turning
            points of their expected points, their calls, and a timeline of their events.
    """
    race = load(race)
    code = None if driver is None else arguments.parse_driver("driver", driver, race)
    if race.laps.empty:
        raise LapcastError(f"{race.key} has no laps yet, so no report can be built.")
    forecaster = get_forecaster(Library())
    return Report(race, forecaster.forecast_laps(race), forecaster, code)
