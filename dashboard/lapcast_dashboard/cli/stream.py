"""`lapcast live --json`: live forecasts as JSON Lines."""

import json
import os
import sys
from contextlib import closing

from lapcast.api import stream_forecasts


def print_forecasts(url: str | None, delay_seconds: float) -> None:
    """Print a line for each forecast, until the race ends or the reader closes the pipe."""
    with closing(stream_forecasts(url, delay_seconds)) as items:
        try:
            for item in items:
                print(json.dumps(item, separators=(",", ":")), flush=True)
        except BrokenPipeError:  # otherwise the flush at interpreter exit fails again
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
