"""A viewer's selection, and its conversion to and from URL query parameters."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self
from urllib.parse import urlencode

from lapcast.forecasting.what_if.events import MAX_PENALTY_SECONDS, RACE_KINDS, WHAT_IF_KINDS
from lapcast.live.view import MAX_DELAY_SECONDS
from lapcast.race.race import MAX_LAPS
from lapcast_dashboard.state import event_list
from lapcast_dashboard.state.event_list import BEST_TYRE, TYRE_CHOICES
from lapcast_dashboard.state.race_clock import RaceClock, Speed

CONDITIONS = {"overall": "Overall", "wet": "In the wet", "street": "Street circuits"}
MAX_LISTED_DRIVERS = 6
MAX_TIME_SECONDS = 1e10  # a file's clock may count from 1970
DEFAULT_SPEED = Speed(1)
# Not in URLs, so that a link never plays or reveals a result.
TRANSIENT_FIELDS = ("playing", "clock", "reveal", "is_event_range")

AllowedValues = Mapping[str, Collection[str]]  # for `page`, `chart` and `why`


def _create_choice_parser(allowed_values: Collection[str]) -> Callable[[str], str]:
    return lambda text: {choice.lower(): choice for choice in allowed_values}[text.lower()]


def _create_range_parser(low: float, high: float, number_type: type = int) -> Callable[[str], Any]:
    def parse_number(text: str) -> Any:
        if not low <= (value := number_type(text)) <= high:
            raise ValueError
        return value

    return parse_number


def _parse_lap(text: str) -> int:
    """Parse a lap number, capped at `MAX_LAPS`. A lap beyond a race's end selects its last."""
    return min(int(_create_range_parser(0, math.inf)(text)), MAX_LAPS)


def parse_driver_list(text: str) -> list[str]:
    """Parse comma-separated drivers, keeping the last `MAX_LISTED_DRIVERS` distinct ones."""
    return [*dict.fromkeys(filter(None, map(str.strip, text.split(","))))][-MAX_LISTED_DRIVERS:]


PARSERS: dict[str, Callable[[str], Any]] = {
    "race": str,
    "lap": _parse_lap,
    "time": _create_range_parser(-MAX_TIME_SECONDS, MAX_TIME_SECONDS, float),
    "driver": str.upper,
    "rival": str.upper,
    "compare": str.upper,
    "since": _parse_lap,
    "until": _parse_lap,
    "speed": Speed.parse,
    "delay": _create_range_parser(0, MAX_DELAY_SECONDS, float),
    "events": lambda text: event_list.format_events(event_list.parse_events(text)),
    "event": _create_choice_parser(WHAT_IF_KINDS),
    "tyre": _create_choice_parser(TYRE_CHOICES),
    "stay": _create_range_parser(1, MAX_LAPS),
    "penalty": _create_range_parser(1, MAX_PENALTY_SECONDS),
    "season": _create_range_parser(1950, 2200),
    "before": _create_choice_parser(["qualifying"]),
    "conditions": _create_choice_parser(CONDITIONS),
    "career": str,
    "search": str,
    "reveal": bool,
}


@dataclass(frozen=True)
class Selection:
    """What one viewer has selected. The field names are the page's URL query parameters."""

    page: str = "replay"
    race: str = ""
    lap: int | None = None  # in live, None selects the latest lap
    time: float | None = None  # seconds on the laps' clock, which select a moment within a lap
    driver: str = ""  # empty selects the leader
    rival: str = ""
    compare: str = ""  # further drivers on the Pace chart
    since: int | None = None  # the laps that the explanation compares; by default the last two
    until: int | None = None
    chart: str = "points"
    why: str = "moved"
    speed: Speed = DEFAULT_SPEED
    delay: float = 0  # seconds
    events: str = ""  # the what-if, in the format of `event_list`
    event: str = ""  # the kind of one more event, for `driver`; the next three are its parameters
    tyre: str = BEST_TYRE
    stay: int = 5
    penalty: int = 5
    season: int | None = None
    before: str = ""
    conditions: str = "overall"
    career: str = ""
    search: str = ""
    playing: bool = False
    clock: RaceClock | None = None  # set while a replay plays in real time, and advances `time`
    reveal: bool = False
    is_event_range: bool = False  # `since` and `until` are the laps of one of `driver`'s events

    def apply_changes(
        self, changes: Mapping[str, Any], allowed_values: AllowedValues
    ) -> tuple[Self, list[str]]:
        """Parse `changes` and apply the valid ones.

        Args:
            changes: New values by field name. An empty value resets the field to its default, and
                an unknown name is skipped.
            allowed_values: The values that `page`, `chart` and `why` may take.

        Returns:
            The new selection, and each invalid change as `name=value`.
        """
        parsers = PARSERS | {
            name: _create_choice_parser(allowed) for name, allowed in allowed_values.items()
        }
        values: dict[str, Any] = {}
        ignored = []
        for name in changes:
            if name not in parsers:
                continue
            text = "" if changes[name] is None else str(changes[name])[:160].strip()
            try:
                values[name] = parsers[name](text) if text else getattr(Selection, name)
            except (KeyError, ValueError):
                ignored.append(f"{name}={text}")
        return replace(self, **values), ignored

    def build_toggle_change(self, name: str, driver: str) -> dict[str, str]:
        """Build the change that adds `driver` to the list field `name`, or removes them from it."""
        drivers = parse_driver_list({"compare": self.compare, "career": self.career}.get(name, ""))
        drivers = [d for d in drivers if d != driver] if driver in drivers else [*drivers, driver]
        return {name: ",".join(drivers[-MAX_LISTED_DRIVERS:])}

    def move_event_to_list(self, default_driver: str) -> Self:
        """Return a copy in which `event` and its parameters have become an item of `events`."""
        if not self.event:
            return self
        driver = "" if self.event in RACE_KINDS else self.driver or default_driver
        value = {"stop": self.tyre, "stay out": self.stay, "penalty": self.penalty}.get(self.event)
        return replace(
            self,
            events=event_list.add_event(self.events, f"{self.event}:{driver}:{value or ''}"),
            driver=self.driver or driver,
            event="",
            tyre=Selection.tyre,
            stay=Selection.stay,
            penalty=Selection.penalty,
        )

    def reset_playback(self) -> Self:
        """Return a copy with default playback fields, as a render cache key that viewers share."""
        return replace(
            self, lap=None, time=None, delay=0, speed=DEFAULT_SPEED, playing=False, clock=None
        )

    def read_time(self) -> float | None:
        """Return the selected race time now, or None if a whole lap is selected."""
        return self.clock.read_time() if self.clock else self.time

    def seek_time(self, time: float) -> Self:
        """Return a copy at the race time `time`. If it is playing, its clock runs on from there."""
        clock = RaceClock.start_at(time, self.speed.value) if self.playing else None
        return replace(self, lap=None, time=time, clock=clock)

    def pause_playback(self) -> Self:
        """Return a copy that is paused at the current lap or time."""
        return replace(self, time=self.read_time(), playing=False, clock=None)

    def build_url(self, home_page: str) -> str:
        """Build the relative URL of this selection, on a server whose default is `home_page`.

        It omits `delay`, so that Back or a reload cannot restore an outdated delay.
        """
        defaults = Selection(page="replay" if self.race else home_page)
        query = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if value != getattr(defaults, field.name) and field.name not in (
                *TRANSIENT_FIELDS,
                "delay",
            ):
                query[field.name] = str(value).removesuffix(".0") if field.name == "time" else value
        return "/?" + urlencode(query, safe=",:") if query else "/"


def parse_delay(text: str | None) -> float:
    """Parse a TV delay in seconds; return 0 if `text` is invalid."""
    selection, _ = Selection().apply_changes({"delay": text}, allowed_values={})
    return selection.delay
