"""The phrases that several descriptions share."""

from collections.abc import Sequence

from lapcast.events.records.base import Event
from lapcast.race.control.flags import Flag

FLAG_NAMES = {
    Flag.SAFETY_CAR: "safety car",
    Flag.VSC: "virtual safety car",
    Flag.VSC_ENDING: "virtual safety car",
    Flag.RED: "red flag",
}


def join_names(names: Sequence[str]) -> str:
    """Join `names` as in "A, B and C"."""
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def format_optional(template: str, value: object) -> str:
    """Format `value` with `template`; "" if `value` is None, zero or empty."""
    return template.format(value) if value else ""


def format_flag(flag: Flag) -> str:
    """Format " under the safety car" or the like; "" unless `flag` neutralises the race."""
    return format_optional(" under the {}", FLAG_NAMES.get(flag))


def format_positions(event: Event) -> str:
    """Format the change of position of `event`; "" if either position is unknown."""
    before, after = event.position_before, event.position_after
    if not (before and after):
        return ""
    return f", still P{after}" if before == after else f", P{before} to P{after}"
