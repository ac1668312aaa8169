"""`lapcast.plot_forecast`: the page's chart, for notebooks and other apps."""

from plotly import graph_objects

from lapcast import arguments
from lapcast.api.notes import attach_notes
from lapcast.api.races import Source, load
from lapcast.forecasting.forecaster import get_forecaster
from lapcast.library import Library
from lapcast_dashboard.panels.lines import CAPTIONS, build_forecast_figure
from lapcast_dashboard.state.race_forecasts import LapSnapshot, RaceForecasts
from lapcast_dashboard.state.selection import Selection


def plot_forecast(race: Source, column: str = "p_win") -> graph_objects.Figure:
    """Plot the forecast by lap, as the page does, in a `plotly.graph_objects.Figure`.

    Each driver has a line, with markers at pit stops and events. The leader's is bold, and safety
    cars are shaded. Probabilities are in percent.

    Args:
        race: Anything that `load` takes.
        column: `"p_win"`, `"p_podium"`, `"p_points"` or `"expected_points"`.
    """
    column = arguments.parse_target("column", column)
    race, forecaster = load(race), get_forecaster(Library())
    table = attach_notes(forecaster.forecast_laps(race, explain=False), forecaster.list_notes(race))
    forecasts = RaceForecasts(race, table, forecaster)
    snapshot = LapSnapshot(forecasts, forecasts.last_lap)
    figure = build_forecast_figure(snapshot, Selection(driver=snapshot.leader["driver"]), column)
    return graph_objects.Figure(figure).update_layout(
        yaxis={"title": CAPTIONS[column], "automargin": True}
    )
