"""The Weekend page: the pre-race forecast, before or after qualifying."""

from functools import lru_cache
from typing import Any

from lapcast.catalog import resolve_upcoming_race
from lapcast.common.errors import LapcastError
from lapcast.forecasting.forecaster import Forecaster
from lapcast.forecasting.preview import build_compared_preview, build_race_preview
from lapcast.library import Library, calendar
from lapcast.race import reference_data
from lapcast.race.race import DEMO, RaceKey
from lapcast.race.rules.points import get_full_points
from lapcast_dashboard.markup import Screen, render_template
from lapcast_dashboard.pages import races
from lapcast_dashboard.state.downloads import WEEKEND_UPDATE_INTERVAL_SECONDS, WEEKEND_UPDATE_JOB
from lapcast_dashboard.state.race_forecasts import index_entries
from lapcast_dashboard.state.viewer import Viewer


def render_page(viewer: Viewer) -> Screen:
    """Render the preview of the selected race, or of the next one, whose data it updates."""
    shared, selection = viewer.shared, viewer.selection
    if not selection.race:
        shared.downloads.update_weekend()
    job_name = (
        str(shared.resolve_race_key(selection.race)) if selection.race else WEEKEND_UPDATE_JOB
    )
    # Read before the library, so that a download that ends in between still gets one more poll.
    is_downloading = shared.downloads.has_running_job
    running_job, history = shared.downloads.get_running_job(job_name), shared.forecaster.history
    key = shared.resolve_race_key(
        selection.race or str(calendar.find_next_race(history) or viewer.replay_race)
    )
    job = shared.downloads.jobs.get(job_name)
    error_message = ""
    try:
        preview = _build_preview(shared.library, shared.forecaster, key, bool(selection.before))
    except LapcastError as error:
        preview = {"cars": []}
        error_message = "" if running_job else str(error)
    year = selection.season or (key.year if key != DEMO else reference_data.get_last_season())
    events = calendar.list_season_events(year, history)
    refresh_action = {"race": job_name, "do": "fetch"} if selection.race else {"do": "catch_up"}
    html = render_template(
        "weekend",
        key=key,
        demo=key == DEMO,
        selection=selection,
        error_message=error_message,
        preview=preview,
        event=calendar.get_event(key, history),
        start=calendar.get_start_time(key, history),
        year=year,
        years=sorted({year, *races.list_seasons(viewer)}, reverse=True),
        events=events,
        calendar_offer="" if events else races.render_calendar_offer(viewer, year),
        stored=shared.has_race(key),
        refresh_action=refresh_action,
        progress=races.render_progress(viewer, job_name, "", "", **refresh_action)
        if running_job or (job and job.error)
        else "",
    )
    title = f"{calendar.get_event(key, history).name} {key.year} preview" if key != DEMO else ""
    idle_seconds = None if selection.race else WEEKEND_UPDATE_INTERVAL_SECONDS
    redraw_after = races.POLL_INTERVAL_SECONDS if is_downloading else idle_seconds
    return Screen(html, redraw_after=redraw_after, title=title)


@lru_cache(maxsize=8)
def _build_preview(
    library: Library, forecaster: Forecaster, key: RaceKey, before_qualifying: bool
) -> dict[str, Any]:
    """Build the template's data. With a grid, add the pre-qualifying forecast for comparison."""
    race = resolve_upcoming_race(key, library, forecaster.history)
    if before_qualifying or not race.has_grid:
        table = build_race_preview(race, forecaster.priors, forecaster.history, True)
    else:
        table = build_compared_preview(race, forecaster.forecast_grid(race), forecaster.pre_race)
    entries = index_entries(race.entries)
    cars = [entries[row["driver"]] | row for row in table.to_dict("records")]
    max_points = get_full_points(key, 1)[0]
    return {
        "name": race.name,
        "max_points": max_points,
        "cars": cars,
        "notes": race.notes,
        "before_qualifying": "p_pole" in table,
    }
