"""The race clock of a real-time replay, and the speed at which a replay plays."""

import math
import time
from typing import NamedTuple, Self

from lapcast.live.follower import FORECAST_INTERVAL_SECONDS

SPEED_RANGE_LAPS_PER_SECOND = (0.1, 8)
RATE_RANGE = (1, 60)  # multiples of real time
# In wall-clock time. A new screen takes about 0.15 s of CPU, so this bounds the server's load.
MIN_SCREEN_INTERVAL_SECONDS = 1.5


class Speed(NamedTuple):
    """A playback speed: `value` laps per second, or `value` times real time."""

    value: float
    is_real_time: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse laps per second (`4`) or a rate (`10x`); raise `ValueError` if it is invalid."""
        is_real_time = text.lower().endswith("x")
        value = float(text[:-1] if is_real_time else text)
        low, high = RATE_RANGE if is_real_time else SPEED_RANGE_LAPS_PER_SECOND
        if not low <= value <= high:
            raise ValueError(text)
        return cls(value, is_real_time)

    def __str__(self) -> str:
        return f"{self.value:g}{'x' * self.is_real_time}"


REAL_TIME = Speed(1, is_real_time=True)


class RaceClock(NamedTuple):
    """A running clock, defined by one anchor so that no error accumulates.

    The anchor is on the system clock, because the monotonic clock stops while the machine sleeps.

    Attributes:
        anchor_time: The race time at `anchor_epoch`, in seconds on the laps' clock.
        anchor_epoch: Seconds since 1970.
        rate: Race seconds per wall-clock second.
    """

    anchor_time: float
    anchor_epoch: float
    rate: float

    @classmethod
    def start_at(cls, race_time: float, rate: float) -> Self:
        """Return a clock that reads `race_time` now."""
        return cls(race_time, time.time(), rate)

    def read_time(self) -> float:
        """Return the race time now."""
        return self.anchor_time + self.rate * max(time.time() - self.anchor_epoch, 0)

    @property
    def sample_interval(self) -> float:
        """The race seconds between the forecasts that are shown at this rate."""
        return max(FORECAST_INTERVAL_SECONDS, MIN_SCREEN_INTERVAL_SECONDS * self.rate)


def format_race_time(elapsed_seconds: float) -> str:
    """Format the time since lights out as `h:mm:ss`, with a minus sign before the start."""
    minutes, seconds = divmod(abs(math.floor(elapsed_seconds)), 60)
    return f"{'−' * (elapsed_seconds < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
