"""The race screen of replay and live: the tower, a tab, the driver card and turning points."""

from dataclasses import replace
from functools import lru_cache

from markupsafe import Markup

from lapcast.common.errors import LapcastError
from lapcast.features.rows import FeatureRows
from lapcast.forecasting.strategy.plans import StrategyPlans
from lapcast.race.race import DEMO
from lapcast.race.rules.points import get_full_points
from lapcast.tactics.lap_times import describe_faster_tyre
from lapcast.tactics.net_order import describe_special_rule
from lapcast.tactics.sector_times import rate_latest_times
from lapcast_dashboard.markup import Screen, render_template
from lapcast_dashboard.panels import notifications, tables, tabs
from lapcast_dashboard.panels.why import EXPLANATION_VIEWS
from lapcast_dashboard.state.job import schedule_background_call
from lapcast_dashboard.state.race_forecasts import LapSnapshot
from lapcast_dashboard.state.selection import Selection
from lapcast_dashboard.state.viewer import Viewer

PRERENDER_DELAY_SECONDS = 0.02  # long enough to send the current screen first


def render_race_screen(viewer: Viewer, snapshot: LapSnapshot, toolbar: Markup) -> Screen:
    """Render the race screen under `toolbar`, which holds the page's own controls."""
    viewer.snapshot = snapshot
    if viewer.selection.driver and viewer.selection.driver not in snapshot.cars:
        viewer.notice = f"{viewer.selection.driver} is not in this race."
        viewer.selection = replace(viewer.selection, driver="")
    try:
        viewer.selection = viewer.selection.move_event_to_list(snapshot.leader["driver"])
    except LapcastError as error:
        viewer.notice, viewer.selection = str(error), replace(viewer.selection, event="")
    selection = _resolve_selection(viewer.selection, snapshot)
    tab = tabs.TABS[selection.chart].render(viewer, snapshot, selection)
    with tabs.RENDER_LOCK:
        cards = _render_cards(snapshot, selection.reset_playback())
        data = {"notifications": notifications.build_notification_data(snapshot, selection)}
    html = render_template(
        "race_screen",
        toolbar=toolbar,
        notes=snapshot.forecasts.notes,
        tab_groups=tabs.get_tab_titles(snapshot),
        selection=selection,
        chart=tab.html,
        has_axes=bool(tab.figures),
        **cards,
    )
    name = (
        snapshot.race.name
        if snapshot.race.key == DEMO
        else f"{snapshot.race.key.year} {snapshot.race.name}"
    )
    replay_label = f"Lap {snapshot.lap}" if selection.time is None else "Replay"
    lap_label = "Live" if selection.page == "live" else replay_label
    return replace(tab, html=html, title=f"{lap_label} · {name}", data=tab.data | data)


def schedule_prerender(viewer: Viewer, snapshot: LapSnapshot) -> None:
    """Fill the render caches for the next lap in the background, so that a step is fast."""
    requested = replace(viewer.selection, until=None)

    def prerender_next_lap() -> None:
        next_snapshot = snapshot.forecasts.get_snapshot(
            snapshot.forecasts.find_lap(snapshot.lap, 1)
        )
        selection = _resolve_selection(requested, next_snapshot)
        if prerender := tabs.TABS[selection.chart].prerender:
            prerender(next_snapshot, selection)
        with tabs.RENDER_LOCK:
            _render_cards(next_snapshot, selection.reset_playback())
            notifications.list_notification_items(next_snapshot)

    schedule_background_call(prerender_next_lap, PRERENDER_DELAY_SECONDS)


def _resolve_selection(selection: Selection, snapshot: LapSnapshot) -> Selection:
    """Return `selection` with defaults in the fields that are empty or invalid at `snapshot`."""
    order = list(snapshot.cars)
    driver, rival = selection.driver or order[0], selection.rival
    if rival == driver or rival not in order:
        index = order.index(driver)
        rival = order[index - 1] if index else order[:2][-1]  # the car ahead; for the leader, P2
    until = _keep_if_before(selection.until, snapshot.lap)
    since = _keep_if_before(selection.since, snapshot.lap if until is None else until)
    chart = selection.chart if tabs.is_tab_available(selection.chart, snapshot) else Selection.chart
    return replace(selection, driver=driver, rival=rival, since=since, until=until, chart=chart)


def _keep_if_before(lap: int | None, limit: int) -> int | None:
    return lap if lap is not None and lap < limit else None


@lru_cache(maxsize=16)
def _render_cards(snapshot: LapSnapshot, selection: Selection) -> dict[str, Markup]:
    return {
        "tower": _render_tower(snapshot, selection),
        "driver": _render_driver_card(snapshot, selection),
        "turning_points": _render_turning_points(snapshot, selection),
    }


def _render_tower(snapshot: LapSnapshot, selection: Selection) -> Markup:
    points = snapshot.pivot_by_driver("expected_points")
    previous_lap = snapshot.forecasts.find_lap(snapshot.lap, -1)
    return render_template(
        "panels/tower",
        cars=list(snapshot.cars.values()),
        out_drivers=set(filter(snapshot.is_out, snapshot.cars)),
        investigations=_describe_open_investigations(snapshot),
        driver=selection.driver,
        has_started=snapshot.has_started,
        times=rate_latest_times(snapshot.race),
        changes={driver: series[-1] - series[previous_lap] for driver, series in points.items()},
        max_points=get_full_points(snapshot.race.key, 1)[0],
        ticker_lines=_list_ticker_lines(snapshot),
    )


def _describe_open_investigations(snapshot: LapSnapshot) -> dict[str, str]:
    """Return the text of the investigations that await a ruling, by driver."""
    cases = snapshot.events.list_open_investigations()
    return {
        driver: " ".join(case.description for case in cases if driver in case.drivers)
        for driver in snapshot.cars
    }


def _list_ticker_lines(snapshot: LapSnapshot) -> list[tuple[str, str, str]]:
    """List the lines under the tower as `(title, text, tab to open)`."""
    top_battle = next(iter(snapshot.battles), None)
    battle_text = (
        top_battle and f"{top_battle['driver']} on {top_battle['rival']}: {top_battle['sentence']}"
    )
    no_battle_text = "No fight for now." * (snapshot.has_started and not snapshot.has_finished)
    faster_tyre, rule = (
        describe_faster_tyre(snapshot.lap_forecast),
        describe_special_rule(snapshot.race),
    )
    lines = [
        ("Tyres", faster_tyre, "pace") if faster_tyre else ("Tyre rule", rule, "stints"),
        ("Battle", battle_text or no_battle_text, "battles"),
        ("Race control", tables.get_latest_notable_message(snapshot), "control"),
    ]
    return [line for line in lines if line[1]]


def _render_driver_card(snapshot: LapSnapshot, selection: Selection) -> Markup:
    car = snapshot.cars[selection.driver]
    return render_template(
        "panels/driver",
        car=car,
        is_running=bool(car[FeatureRows.running]),
        selection=selection,
        view_titles={name: view.title for name, view in EXPLANATION_VIEWS.items()},
        explanation=EXPLANATION_VIEWS[selection.why].render(snapshot, selection),
        p_stop=car[StrategyPlans.first_stop],
        rejoins=snapshot.list_rejoins(
            selection.driver, with_safety_car=selection.chart in tabs.TAB_GROUPS["Strategy"]
        ),
    )


def _render_turning_points(snapshot: LapSnapshot, selection: Selection) -> Markup:
    return render_template(
        "panels/turning_points",
        points=snapshot.turning_points,
        entries=snapshot.entries,
        selection=replace(selection, until=selection.until or snapshot.lap),
    )
