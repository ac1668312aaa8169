"""The Live page: the current race, delayed by the viewer's TV delay."""

from dataclasses import replace
from datetime import UTC, datetime

from lapcast.live.view import MAX_DELAY_SECONDS, LiveState, View
from lapcast.race.race import DEMO
from lapcast_dashboard.markup import Screen, is_finite, render_template
from lapcast_dashboard.panels import race_screen
from lapcast_dashboard.state.race_clock import RaceClock
from lapcast_dashboard.state.race_forecasts import LapSnapshot, RaceForecasts
from lapcast_dashboard.state.selection import Selection
from lapcast_dashboard.state.shared import FOLLOWED_RACE
from lapcast_dashboard.state.viewer import Viewer

REHEARSAL_SPEEDS = (1, 5, 10, 30, 60)  # multiples of real time
DISCONNECTED_STATES = (LiveState.CONNECTING, LiveState.RECONNECTING, LiveState.REFUSED)


def render_page(viewer: Viewer) -> Screen:
    """Render the race screen, or the connection state if there is no forecast yet."""
    shared, selection = viewer.shared, viewer.selection
    follower, rehearsal = shared.follower, shared.rehearsal
    # The viewer's delay arrives with the first action. Until then, any data could be a spoiler.
    if viewer.last_action is None:
        return Screen(render_template("waiting", message="Loading"))
    view = follower.get_view(selection.delay) if follower else None
    viewer.forecasts = forecasts = shared.get_live_forecasts(view) if view else None
    is_paused = selection.lap is not None or selection.time is not None
    query, snapshot = f"delay={selection.delay:g}", None
    # Without forecasts, as just after a restart, a paused selection is kept until they arrive.
    if forecasts and is_paused:
        selection, snapshot = _resolve_pause(selection, forecasts, viewer.snapshot)
        query += f"&lap={snapshot.lap}" if selection.time is None else f"&time={snapshot.time}"
    elif forecasts:
        snapshot = forecasts.get_snapshot(None)
    viewer.snapshot, viewer.selection = snapshot, selection
    clock = _get_race_clock(viewer, snapshot, is_paused) if snapshot else None
    html = render_template(
        "live",
        view=view,
        clock=format_clock(view) if view else "",
        is_paused=is_paused,
        is_disconnected=bool(view and view.state in DISCONNECTED_STATES),
        snapshot=snapshot,
        selection=selection,
        last_lap=forecasts.last_lap if forecasts else 0,
        max_delay=MAX_DELAY_SECONDS,
        rehearsal=rehearsal,
        rehearsal_speeds=REHEARSAL_SPEEDS,
        demo=bool(snapshot and snapshot.race.key == DEMO),
        official=bool(follower and follower.official),
        query=query,
        replay_name="" if is_paused else _get_replay_name(viewer, view, snapshot),
    )
    screen = race_screen.render_race_screen(viewer, snapshot, html) if snapshot else Screen(html)
    return replace(
        screen,
        version=view.version if view else None,
        clock={"time": clock.read_time(), "rate": clock.rate} if clock else None,
    )


def _resolve_pause(
    selection: Selection, forecasts: RaceForecasts, previous: LapSnapshot | None
) -> tuple[Selection, LapSnapshot]:
    """Clamp a paused selection to what the viewer's delay allows, and find its snapshot.

    A lap in progress is selected by `time` as well, so that it stays frozen through a restart.
    """
    lap, time = selection.lap, selection.time
    if time is not None and time <= forecasts.last_time:
        is_unchanged = previous and (previous.time, previous.race.key) == (time, forecasts.race.key)
        time = max(time, min(forecasts.race.start, forecasts.last_time) - MAX_DELAY_SECONDS)
        snapshot = previous if previous and is_unchanged else forecasts.get_snapshot_at(time)
        if lap in (None, snapshot.lap):  # otherwise `time` is on the clock of another recording
            return replace(selection, lap=snapshot.lap, time=time), snapshot
    snapshot = forecasts.get_snapshot(lap)
    time = snapshot.time if snapshot.lap == forecasts.last_lap else None
    return replace(selection, lap=snapshot.lap, time=time), snapshot


def _get_race_clock(viewer: Viewer, snapshot: LapSnapshot, is_paused: bool) -> RaceClock:
    """Return a clock that has run since `snapshot` was first rendered, unless `is_paused`."""
    rehearsal, clock = viewer.shared.rehearsal, viewer.live_clock
    rate = 0 if is_paused else rehearsal.speed if rehearsal else 1
    if not clock or (clock.anchor_time, clock.rate) != (snapshot.time, rate):
        viewer.live_clock = clock = RaceClock.start_at(snapshot.time, rate)
    return clock


def _get_replay_name(viewer: Viewer, view: View | None, snapshot: LapSnapshot | None) -> str:
    """Return the race name for the Replay page; empty until the viewer has seen the finish."""
    if not (view and view.state == LiveState.FINISHED and snapshot and viewer.shared.follower):
        return ""
    stored = viewer.shared.follower.official and snapshot.race.key in viewer.shared.library
    return str(snapshot.race.key) if stored else FOLLOWED_RACE


def format_clock(view: View) -> str:
    """Format the countdown to the start, or else the age of the data."""
    if (
        view.starts_at
        and (remaining_seconds := (view.starts_at - datetime.now(UTC)).total_seconds()) > 0
    ):
        minutes, seconds = divmod(int(remaining_seconds), 60)
        hours, minutes = divmod(minutes, 60)
        days, hours = divmod(hours, 24)
        countdown = f"{hours}:{minutes:02}:{seconds:02}"
        return f"Starts in {days} d {countdown}" if days else f"Starts in {countdown}"
    if not is_finite(view.age_seconds) or view.state in (LiveState.NEXT_RACE, LiveState.FINISHED):
        return ""
    return (
        f"Data {view.age_seconds:.0f} s old"
        if view.age_seconds < 120
        else f"Data {view.age_seconds / 60:.0f} min old"
    )
