"""The Races page, and the download prompts that other pages also use."""

from datetime import UTC, datetime

from markupsafe import Markup

from lapcast.library import calendar
from lapcast.race import reference_data
from lapcast_dashboard.markup import Screen, render_template
from lapcast_dashboard.state.viewer import Viewer

POLL_INTERVAL_SECONDS = 0.25  # while a download runs


def render_page(viewer: Viewer) -> Screen:
    """Render the selected season's races, with a prompt to download what is missing."""
    shared = viewer.shared
    years, stored = list_seasons(viewer), shared.library.list_races()
    year = viewer.selection.season or (
        stored[-1].year if stored else reference_data.get_last_season()
    )
    is_downloading = any(
        shared.downloads.get_running_job(f"{year} {kind}") for kind in ("races", "dates")
    )
    history, now = shared.forecaster.history, datetime.now(UTC)
    events = {event.key: event for event in calendar.list_season_events(year, history)}
    events |= {key: calendar.get_event(key, history) for key in stored if key.year == year}
    start_times = {
        key: calendar.get_start_time(key, history) for key in sorted(events, key=lambda k: k.order)
    }
    missing = [
        key
        for key, start_time in start_times.items()
        if key not in stored and not (start_time and start_time > now)
    ]
    if not events:
        offer_html = render_calendar_offer(viewer, year)
    elif missing or is_downloading:
        offer = f"{len(missing)} of the {year} races are not in your library."
        offer_html = render_progress(
            viewer, f"{year} races", offer, "Download the season", do="season", value=year
        )
    else:
        offer_html = Markup()
    html = render_template(
        "races",
        years=years,
        year=year,
        stored=set(stored),
        now=now,
        offer=offer_html,
        events=[(events[key], start) for key, start in start_times.items()],
    )
    return Screen(
        html, redraw_after=POLL_INTERVAL_SECONDS if is_downloading else None, title=f"{year} races"
    )


def render_calendar_offer(viewer: Viewer, year: int) -> Markup:
    """Render the prompt to download the calendar of `year`, or that download's progress."""
    offer = f"Lapcast does not have the {year} dates and results yet."
    return render_progress(
        viewer, f"{year} dates", offer, "Download them", do="calendar", value=year
    )


def render_progress(
    viewer: Viewer, name: str, offer: str, button_label: str, **start_action: object
) -> Markup:
    """Render a download's progress, its error, or a prompt to start it.

    Args:
        viewer: The viewer to render for.
        name: The job's name in `DownloadManager.jobs`.
        offer: The text of the prompt.
        button_label: The label of the button that starts the download.
        **start_action: The action that this button sends.
    """
    job = viewer.shared.downloads.jobs.get(name)
    is_running = bool(job and job.is_running)
    return render_template(
        "progress",
        name=name,
        job=job,
        is_running=is_running,
        offer=offer,
        button_label=button_label,
        start_action=start_action,
    )


def list_seasons(viewer: Viewer) -> list[int]:
    """List the seasons with lap data, newest first; the current year even without a calendar."""
    first_year = min(map(int, reference_data.load_reference_table("seasons")))
    stored = [key.year for key in viewer.shared.library.list_races()]
    return sorted({*range(first_year, datetime.now(UTC).year + 1), *stored}, reverse=True)


def render_download(viewer: Viewer, name: str, title: str) -> Screen:
    """Render a full page with the prompt, progress or error of the download job `name`."""
    job = viewer.shared.downloads.jobs.get(name)
    is_running = bool(job and job.is_running)
    html = render_template("download", name=name, title=title, job=job, is_running=is_running)
    return Screen(html, redraw_after=POLL_INTERVAL_SECONDS / 2 if is_running else None)
