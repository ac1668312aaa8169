"""The state of one browser tab: its selection on each page, and the handling of its actions."""

import secrets
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl

from lapcast.common.errors import LapcastError
from lapcast.live.view import MAX_DELAY_SECONDS
from lapcast_dashboard.state import event_list, playback
from lapcast_dashboard.state.downloads import RECENT_RACE
from lapcast_dashboard.state.race_clock import REAL_TIME, RaceClock
from lapcast_dashboard.state.race_forecasts import LapSnapshot, RaceForecasts
from lapcast_dashboard.state.selection import (
    TRANSIENT_FIELDS,
    AllowedValues,
    Selection,
    parse_delay,
)
from lapcast_dashboard.state.shared import SharedState
from lapcast_dashboard.state.track_maps import get_track_maps

Action = Mapping[str, Any]  # changes to the selection, and optionally a command in `do`
FIELDS_KEPT_ACROSS_RACES = (
    "page",
    "speed",
    "delay",
    "chart",
    "why",
    "before",
)


class Viewer:
    """One browser tab, which starts from the URL parameters in `query`."""

    def __init__(self, shared: SharedState, query: Action, allowed_values: AllowedValues) -> None:
        self.shared = shared
        self.id, self.lock = secrets.token_urlsafe(12), threading.Lock()
        self._allowed_values = allowed_values
        self.selection = Selection()
        self.notice = ""  # shown until the viewer's next action
        self.last_action: int | None = None  # its sequence number; None before the first
        self.stored_delay: str | None = None  # `<delay>@<--delay>`, for browser storage
        self.snapshot: LapSnapshot | None = None
        self.forecasts: RaceForecasts | None = None  # in live, may be ahead of `snapshot`
        self.live_clock: RaceClock | None = None  # anchored at the latest live forecast
        self._selections: dict[str, Selection] = {}
        self._delay = 0.0 if shared.delay is None else shared.delay
        self._open_url(query)

    @property
    def replay_race(self) -> str:
        """The race last selected on the Replay page, or an empty string."""
        return self._selections.get("replay", Selection()).race

    def apply_actions(self, actions: Sequence[Action]) -> None:
        """Apply each action once. The browser resends numbered actions until acknowledged."""
        for action in actions:
            if self.last_action is None:
                self._restore_browser_state(action)
            if self.last_action is None or action["number"] > self.last_action:
                self.last_action = action["number"]
                try:
                    self._perform_action(action)
                except LapcastError as error:
                    self.notice = str(error)

    def _restore_browser_state(self, action: Action) -> None:
        """Restore the URL, the replay, and the stored delay unless `--delay` has since changed."""
        stored_delay, _, server_delay = str(action.get("remembered")).partition("@")
        if self.shared.delay is None or server_delay == str(self.shared.delay):
            self._delay = parse_delay(stored_delay)
        replay_query = dict(parse_qsl(str(action.get("replayed") or "").lstrip("?")))
        self._selections["replay"] = Selection().apply_changes(replay_query, self._allowed_values)[
            0
        ]
        self._open_url(action["address"])
        if action.get("running_time") is not None and self.selection.page == "replay":
            # The browser's clock has run on through a reload or a restart of the server.
            self._apply_changes({"time": action["running_time"]})
            self.selection = playback.resume_clock(self.selection)

    def _perform_action(self, action: Action) -> None:
        command, value = action.get("do", ""), action.get("value", 0)
        if command != "tick":
            self.notice = ""
            self._apply_changes(action)
        match command:
            case "open":
                self._open_history_entry(action["address"])
            case "tick" | "step" | "seek" | "play" | "nudge" | "lights_out" | "crossing":
                self._apply_playback_command(command, value)
            case "pick":
                self._select_comparison_lap(value)
            case "toggle":
                self._apply_changes(
                    self.selection.build_toggle_change(str(action["list"]), str(value))
                )
            case "adjust_delay":
                delay = round(self.selection.delay + value, 1)
                self._apply_changes({"delay": min(max(delay, 0), MAX_DELAY_SECONDS)})
            case "sync" if follower := self.shared.follower:
                self._apply_changes(
                    {"delay": follower.estimate_broadcast_delay(self.selection.delay)}
                )
            case "connect":
                self.shared.connect_feed(None)
            case "rehearse":
                self.shared.start_rehearsal(self.replay_race)
                self._update_selection(lap=None, time=None, since=None, until=None, driver="")
            case "rehearsal_speed":
                self.shared.set_rehearsal_speed(float(value))
            case "end":
                self.shared.stop_rehearsal()
                self._update_selection(lap=None, time=None)
            case "fetch" if self.selection.race == RECENT_RACE:
                self.shared.downloads.download_recent_race()
            case "fetch":
                self.shared.downloads.download_race(
                    self.shared.resolve_race_key(self.selection.race)
                )
            case "season":
                self.shared.downloads.download_season(int(value))
            case "calendar":
                self.shared.downloads.download_calendar(int(value))
            case "catch_up":
                self.shared.downloads.update_weekend(force=True)
            case "track_map" if self.snapshot:
                get_track_maps(self.shared.library).start_download(self.snapshot.race.key)
            case "cancel":
                self.shared.downloads.cancel_job(str(value))
            case "add_event":
                item = f"{action.get('item')}:{action.get('value', '')}"
                self._update_selection(events=event_list.add_event(self.selection.events, item))
            case "remove_event":
                item = str(action.get("item"))
                self._update_selection(events=event_list.remove_event(self.selection.events, item))

    def _open_url(self, query: Action) -> None:
        """Replace the selection with that in `query`, keeping the Replay page's saved one."""
        defaults = Selection(page="replay" if "race" in query else self.shared.home_page)
        self.selection = Selection(page=defaults.apply_changes(query, self._allowed_values)[0].page)
        self._selections = {"replay": self._selections.get("replay", Selection())}
        self._apply_changes({name: query[name] for name in query if name not in TRANSIENT_FIELDS})
        is_replay_time = self.selection.page == "replay" and self.selection.time is not None
        if is_replay_time and "speed" not in query:
            self._update_selection(speed=REAL_TIME)

    def _open_history_entry(self, query: Action) -> None:
        """Open `query` after Back or Forward, unless its race's clock is still running."""
        replay = self._selections.get("replay")
        is_running = replay and replay.clock and self.selection.page != "replay"
        if replay and is_running and query.get("race") == replay.race and "page" not in query:
            self._switch_page("replay")
        else:
            self._open_url(query)

    def _apply_changes(self, changes: Action) -> None:
        if not str(changes.get("delay", 0)).strip():  # an empty input keeps the current delay
            changes = {name: value for name, value in changes.items() if name != "delay"}
        requested, ignored = self.selection.apply_changes(changes, self._allowed_values)
        if ignored:
            self.notice = f"Ignored {', '.join(ignored)}, which Lapcast cannot use."
        self._switch_page(requested.page)
        if "race" in changes:
            self.selection = Selection(
                **{name: getattr(self.selection, name) for name in FIELDS_KEPT_ACROSS_RACES}
            )
        if "lap" in changes:
            self._update_selection(since=None, until=None)
        if "lap" in changes or "time" in changes:
            self._update_selection(lap=None, time=None, playing=False, clock=None)
        previous = self.selection
        self.selection = previous.apply_changes(changes, self._allowed_values)[0]
        is_same_replay = self.selection.page == "replay" and "race" not in changes
        if self.selection.speed != previous.speed and self.forecasts and is_same_replay:
            self.selection = playback.apply_speed(self.selection, self.forecasts)
        if "since" in changes or "until" in changes:
            self._update_selection(is_event_range="driver" in changes)
        elif previous.is_event_range and self.selection.driver != previous.driver:
            self._update_selection(since=None, until=None, is_event_range=False)
        since, until = self.selection.since, self.selection.until
        if since is not None and until is not None and until < since:
            self._update_selection(since=until, until=since)
        if "delay" in changes and not any(change.startswith("delay=") for change in ignored):
            self._delay = self.selection.delay
            self.stored_delay = f"{self._delay:g}@{self.shared.delay}"

    def _switch_page(self, page: str) -> None:
        if page != self.selection.page:
            # At 1x the clock runs on, because so does the recording that it follows.
            keeps_running = self.selection.speed == REAL_TIME and self.selection.clock
            self._selections[self.selection.page] = (
                self.selection if keeps_running else self.selection.pause_playback()
            )
            self.selection = self._selections.get(page, Selection(page=page))
            self.snapshot = self.forecasts = None
        self._update_selection(delay=self._delay if page == "live" else 0)

    def _update_selection(self, **values: Any) -> None:
        self.selection = replace(self.selection, **values)

    def _apply_playback_command(self, command: str, value: Any) -> None:
        selection, snapshot, forecasts = self.selection, self.snapshot, self.forecasts
        if not (snapshot and forecasts):
            return
        if selection.page == "live":
            self.selection = playback.apply_live_command(
                selection, forecasts, snapshot, command, value
            )
        else:
            self.selection = playback.apply_replay_command(selection, forecasts, command, value)

    def _select_comparison_lap(self, lap: float) -> None:
        """Handle a chart click: the first sets `since`, and a second sets the range's other end."""
        since, until, lap = self.selection.since, self.selection.until, round(lap)
        self._update_selection(is_event_range=False)
        if since is None or until is not None or lap == since:
            self._update_selection(since=lap, until=None, why="moved")
        else:
            self._update_selection(since=min(since, lap), until=max(since, lap), why="moved")
