"""The Jinja environment, which escapes all text, and its number formatting filters."""

import json
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

import lapcast_assets
from lapcast.forecasting.plan_forecast import UNLIKELY_STOP_PROBABILITY
from lapcast.race.control.flags import Flag

ASSETS_DIRECTORY = Path(lapcast_assets.__file__).parent
GREY = "#8a8f98"
FLAG_STYLES = {  # (CSS class, label)
    Flag.YELLOW: ("yellow", "Yellow flag"),
    Flag.SAFETY_CAR: ("neutral", "Safety car"),
    Flag.RED: ("red", "Red flag"),
    Flag.VSC: ("neutral", "Virtual SC"),
    Flag.VSC_ENDING: ("neutral", "VSC ending"),
}
INFERRED_FLAG_STYLES = FLAG_STYLES | {Flag.SAFETY_CAR: ("neutral", "Slow laps")}
CHEQUERED_STYLE = "chequered", "Chequered flag"

Figure = dict[str, Any]  # Plotly's JSON format; `graph_objects` takes 13 ms to validate it


@dataclass(frozen=True)
class Screen:
    """A rendered page or panel. The field names are keys of the payload that `screen.js` reads."""

    html: Markup
    figures: dict[str, Figure] = field(default_factory=dict)  # by element id in `html`
    redraw_after: float | None = None  # seconds
    title: str = ""  # of the browser tab
    version: int | None = None  # of the live `View` that was rendered
    clock: dict[str, float] | None = None  # the race `time` shown, and the `rate` at which it runs
    data: dict[str, Any] = field(default_factory=dict)  # for the script modules, by module name


def render_template(template: str, /, **values: Any) -> Markup:
    """Render `templates/<template>.html` with `values` as its context."""
    return Markup(JINJA_ENVIRONMENT.get_template(f"{template}.html").render(values))


def build_action_attribute(**changes: Any) -> Markup:
    """Build the `data-action` attribute, whose JSON a click sends to the server.

    Args:
        **changes: New values of `Selection` fields, and optionally a command in `do`.
    """
    return Markup('data-action="{}"').format(json.dumps(changes))


def get_flag_styles(flags_inferred: bool) -> dict[Flag, tuple[str, str]]:
    """Return the CSS class and label of each flag but green."""
    return INFERRED_FLAG_STYLES if flags_inferred else FLAG_STYLES


def sanitize_colour(text: object) -> str:
    """Return `text` if it is a `#rrggbb` colour, and `GREY` otherwise."""
    return str(text) if re.fullmatch(r"#[0-9a-fA-F]{6}", str(text)) else GREY


def is_finite(value: float | None) -> bool:
    """Return whether `value` is neither None, NaN nor infinite."""
    return value is not None and math.isfinite(value)


def is_unlikely_stop(probability: float) -> bool:
    """Return whether a next stop of this `probability` is shown as unlikely."""
    return probability < UNLIKELY_STOP_PROBABILITY


def format_number(value: float | None, digits: int = 1) -> str:
    """Format `value` with `digits` decimals and a Unicode minus, or as a dash if not finite."""
    if value is None or not is_finite(value):
        return "–"
    return f"{value:z.{digits}f}".replace("-", "−")


def format_signed(value: float | None, digits: int = 1) -> str:
    """Format like `format_number`, with a plus sign if the rounded `value` is positive."""
    sign = "+" if value and round(value, digits) > 0 else ""
    return sign + format_number(value, digits)


def format_percent(probability: float) -> str:
    """Format `probability` as a whole percentage: a dot under 0.5%, and 100 only if certain."""
    if probability < 0.005:
        return "·"
    return "100" if probability > 1 - 1e-6 else f"{min(probability * 100, 99):.0f}"


def classify_trend(change: float, threshold: float = 0.05) -> str:
    """Return the CSS class of `change`: "up", "down", or "flat" within `threshold` of 0."""
    if change >= threshold:
        return "up"
    return "down" if change <= -threshold else "flat"


def format_lap_time(seconds: float, digits: int = 2) -> str:
    """Format `seconds` as `m:ss.ff` with `digits` decimals, or as a dash if not finite."""
    minutes, remainder = divmod(round(seconds, digits), 60)
    return f"{minutes:.0f}:{remainder:0{digits + 3}.{digits}f}" if is_finite(seconds) else "–"


class KeyFirstEnvironment(Environment):
    """Resolves `row.name` as a key first. Jinja's default raises and catches for each such key."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Return the item `attribute` of a dict that has it, or else Jinja's own result."""
        if type(obj) is dict and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


JINJA_ENVIRONMENT = KeyFirstEnvironment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
JINJA_ENVIRONMENT.globals["build_action_attribute"] = build_action_attribute
JINJA_ENVIRONMENT.globals["get_flag_styles"] = get_flag_styles
JINJA_ENVIRONMENT.globals["CHEQUERED_STYLE"] = CHEQUERED_STYLE
JINJA_ENVIRONMENT.tests["finite"] = is_finite
JINJA_ENVIRONMENT.tests["unlikely_stop"] = is_unlikely_stop
JINJA_ENVIRONMENT.filters |= {
    function.__name__: function
    for function in (format_number, format_signed, format_percent, classify_trend, format_lap_time)
}
