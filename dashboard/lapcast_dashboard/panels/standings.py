"""The Standings tab: both championships, title probabilities and clinch conditions."""

from functools import lru_cache

from lapcast.championship.current_race import build_forecast_outcome, build_official_outcome
from lapcast.championship.points_table import list_missing_results
from lapcast.championship.standings import get_championships
from lapcast.race import reference_data
from lapcast_dashboard.markup import Screen, render_template, sanitize_colour
from lapcast_dashboard.pages import races
from lapcast_dashboard.state.race_forecasts import LapSnapshot
from lapcast_dashboard.state.selection import Selection
from lapcast_dashboard.state.viewer import Viewer


def render_tab(viewer: Viewer, snapshot: LapSnapshot, selection: Selection) -> Screen:
    """Render the standings, or a download prompt if an earlier result is missing."""
    key, history = snapshot.race.key, snapshot.forecasts.forecaster.history
    if missing := list_missing_results(key, history):
        job_name = f"{key.year} dates"
        message = f"The standings lack the result of the {missing[-1].name}."
        offer = races.render_progress(
            viewer, job_name, message, "Download it", do="calendar", value=key.year
        )
        running_job = viewer.shared.downloads.get_running_job(job_name)
        return Screen(offer, redraw_after=races.POLL_INTERVAL_SECONDS if running_job else None)
    return render_tables(snapshot, selection)


def render_tables(snapshot: LapSnapshot, selection: Selection) -> Screen:
    """Render both tables from the forecast, or from the official result once it is revealed."""
    history = snapshot.forecasts.forecaster.history
    has_result = snapshot.has_finished and len(history.get_result(snapshot.race.key)) > 0
    return _render_cached_tables(snapshot, has_result, has_result and selection.reveal)


@lru_cache(maxsize=4)
def _render_cached_tables(snapshot: LapSnapshot, has_result: bool, official: bool) -> Screen:
    race, forecaster = snapshot.race, snapshot.forecasts.forecaster
    if official:
        outcome = build_official_outcome(race, forecaster.history.get_result(race.key))
    else:
        outcome = build_forecast_outcome(race, snapshot.lap_forecast)
    drivers, teams = get_championships(race, forecaster.pre_race).compute_standings(outcome)
    entry_colours = {entry["team_id"]: entry["colour"] for entry in snapshot.entries.values()}
    html = render_template(
        "panels/standings",
        tables={"Drivers": drivers, "Constructors": teams},
        colours={
            team_id: entry_colours.get(team_id)
            or sanitize_colour(reference_data.get_team_colour(team_id))
            for team_id in teams.table["team_id"]
        },
        has_result=has_result,
        official=official,
    )
    return Screen(html)
