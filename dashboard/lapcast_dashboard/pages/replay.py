"""The Replay page: a stored race, lap by lap or in real time."""

import math
from dataclasses import replace

from markupsafe import Markup

from lapcast.library import calendar
from lapcast.race.race import DEMO
from lapcast.sources.adapters import FIRST_ARCHIVED_YEAR
from lapcast_dashboard.markup import Screen, render_template
from lapcast_dashboard.pages import races
from lapcast_dashboard.panels import race_screen
from lapcast_dashboard.state.downloads import RECENT_RACE
from lapcast_dashboard.state.job import Job
from lapcast_dashboard.state.race_clock import RaceClock, Speed, format_race_time
from lapcast_dashboard.state.race_forecasts import LapSnapshot, RaceForecasts
from lapcast_dashboard.state.selection import Selection
from lapcast_dashboard.state.shared import FOLLOWED_RACE, NO_FOLLOWED_RACE_MESSAGE
from lapcast_dashboard.state.viewer import Viewer

SPEEDS = (
    *(Speed(laps_per_second) for laps_per_second in (0.25, 0.5, 1, 2, 4)),
    *(Speed(rate, is_real_time=True) for rate in (1, 2, 5, 10, 30, 60)),
)
MAX_SECONDS_BEFORE_START = 3600.0
TICK_MARGIN_SECONDS = 0.02  # so that a tick arrives after its sample is due
SOURCE_LABELS = {
    "fastf1": "FastF1",
    "archive": "the open archive",
    "jolpica": "Jolpica",
    "live": "the live feed",
    "file": "a file",
}


def render_page(viewer: Viewer) -> Screen:
    """Render the selected race and lap, or a download page if the race is not stored."""
    if viewer.selection.race == FOLLOWED_RACE and not viewer.shared.followed_race:
        viewer.notice, viewer.selection = NO_FOLLOWED_RACE_MESSAGE, Selection()
    shared, selection = viewer.shared, viewer.selection
    viewer.forecasts = None
    # Read before the library, so that a download that ends in between still gets one more poll.
    running_job = shared.downloads.get_running_job(
        selection.race
    ) or shared.downloads.get_running_job(RECENT_RACE)
    is_recent_race_pending = shared.downloads.is_recent_race_pending
    key = shared.resolve_race_key(selection.race)
    running_job = running_job or shared.downloads.get_running_job(key)
    if selection.race == RECENT_RACE and (key == DEMO or is_recent_race_pending):
        return _add_download_polling(
            races.render_download(viewer, RECENT_RACE, "A recent Grand Prix"), running_job
        )
    if selection.race == RECENT_RACE:
        viewer.notice = shared.downloads.get_error(RECENT_RACE) or viewer.notice
    is_followed = selection.race == FOLLOWED_RACE
    if not (is_followed or shared.has_race(key)):
        title = f"{key.year} {calendar.get_event(key, shared.forecaster.history).name}"
        return _add_download_polling(races.render_download(viewer, str(key), title), running_job)
    viewer.forecasts = forecasts = (
        shared.get_followed_forecasts() if is_followed else shared.get_replay_forecasts(key)
    )
    if key == DEMO and selection.lap is None and selection.time is None:
        # The demo has no result to spoil, so it opens on its largest turning point.
        turning_point = forecasts.get_snapshot(None).turning_points[0]
        since = turning_point.from_lap if selection.since is None else selection.since
        driver = selection.driver or turning_point.driver
        selection = replace(
            selection, lap=turning_point.to_lap, since=since, driver=driver, is_event_range=True
        )
    selection, snapshot = _resolve_position(selection, forecasts)
    selection = replace(selection, race=FOLLOWED_RACE if is_followed else str(key))
    viewer.selection = selection
    time = snapshot.time if selection.time is None else selection.time
    position = f"lap={snapshot.lap}" if selection.time is None else f"time={snapshot.time}"
    toolbar = render_template(
        "replay",
        snapshot=snapshot,
        selection=selection,
        speeds=sorted({*SPEEDS, selection.speed}),
        race_time=format_race_time(time - forecasts.race.start),
        demo=key == DEMO,
        recent=RECENT_RACE,
        source=SOURCE_LABELS.get(forecasts.race.source),
        query=f"race={selection.race}&{position}",
        offer="" if is_followed else _render_download_offer(viewer, forecasts, running_job),
    )
    screen = race_screen.render_race_screen(viewer, snapshot, toolbar)
    if selection.clock:
        return _add_running_clock(screen, selection.clock, snapshot)
    screen = replace(screen, clock={"time": time, "rate": 0})
    if selection.time is None:
        race_screen.schedule_prerender(viewer, snapshot)
    if selection.playing:
        return replace(screen, redraw_after=1 / selection.speed.value)
    return _add_download_polling(screen, running_job)


def _resolve_position(
    selection: Selection, forecasts: RaceForecasts
) -> tuple[Selection, LapSnapshot]:
    """Clamp the selected lap or time to the race, pausing at its end, and find the snapshot."""
    time, clock, start = selection.read_time(), selection.clock, forecasts.race.start
    if time is None:
        snapshot = forecasts.get_snapshot(selection.lap or 0)
        playing = selection.playing and snapshot.lap < forecasts.last_lap
        return replace(selection, lap=snapshot.lap, playing=playing), snapshot
    if time >= forecasts.last_time:
        selection = selection.pause_playback().seek_time(forecasts.last_time)
        return selection, forecasts.get_snapshot(None)
    if not clock:
        time = max(time, start - MAX_SECONDS_BEFORE_START)
        return selection.seek_time(time), forecasts.get_snapshot_at(time)
    index = math.floor((time - start) / clock.sample_interval)
    snapshot = forecasts.get_sampled_snapshot(index, clock.sample_interval)
    return replace(selection, time=round(time, 3)), snapshot


def _add_running_clock(screen: Screen, clock: RaceClock, snapshot: LapSnapshot) -> Screen:
    """Add the time after rendering to `screen`, and make it redraw when the next sample is due."""
    time = clock.read_time()
    wait_seconds = max(snapshot.time + clock.sample_interval - time, 0) / clock.rate
    return replace(
        screen,
        clock={"time": time, "rate": clock.rate},
        redraw_after=wait_seconds + TICK_MARGIN_SECONDS,
    )


def _add_download_polling(screen: Screen, running_job: object) -> Screen:
    """Make `screen` poll while `running_job` runs, since results are stored after the laps."""
    interval_seconds = screen.redraw_after or (
        races.POLL_INTERVAL_SECONDS * 2 if running_job else None
    )
    return replace(screen, redraw_after=interval_seconds)


def _render_download_offer(
    viewer: Viewer, forecasts: RaceForecasts, running_job: Job[None] | None
) -> Markup:
    """Render a download's progress, or a prompt to fetch a fuller source or the result."""
    race, downloads = forecasts.race, viewer.shared.downloads
    if running_job:
        name = RECENT_RACE if running_job is downloads.jobs.get(RECENT_RACE) else str(race.key)
        return races.render_progress(viewer, name, "", "")
    if race.source in ("jolpica", "file") and race.key.year >= FIRST_ARCHIVED_YEAR:
        offer = (
            f"This copy is from {SOURCE_LABELS[race.source]}. The open archive may have it in full."
        )
        return races.render_progress(viewer, str(race.key), offer, "Get a better copy", do="fetch")
    if race.key != DEMO and forecasts.forecaster.history.get_result(race.key).empty:
        offer = "The official grid and result are not in your library."
        return races.render_progress(viewer, str(race.key), offer, "Download them", do="fetch")
    return Markup()
