"""Forecasts from a live race."""

from collections.abc import Generator
from typing import Any

from lapcast import arguments
from lapcast.library import Library


def stream_forecasts(
    url: str | None = None, delay: float = 0
) -> Generator[dict[str, Any], None, None]:
    """Follow a live race, and yield each new forecast as the dict that `live --json` prints.

    An item has the `drivers`, with their probabilities, sentences, gaps and tyres, and the `events`
    since the previous item. The iterator connects at its first item, waits for a race if none is
    on, and ends with that race. Closing it disconnects. The race is recorded in the library.

    Args:
        url: The feed's address, such as that of `lapcast rehearse`. By default, F1's.
        delay: Seconds by which to hold back each item, as TV does, up to 10,800.
    """
    from lapcast.live.follower import Follower
    from lapcast.live.stream import iter_items
    from lapcast.live.view import MAX_DELAY_SECONDS

    url = arguments.parse_optional(arguments.parse_text, "url", url)
    delay = arguments.parse_float("delay", delay, 0, int(MAX_DELAY_SECONDS))
    return iter_items(Follower(Library(), url), delay)
