"""Infers the track status, which the archive lacks, from race control messages and laps."""

from collections.abc import Iterator

import pandas as pd

from lapcast.race.control.flags import NEUTRALISING_FLAGS, Flag
from lapcast.race.control.messages import MessageType, classify_message, parse_sector_flag

FLAG_BY_MESSAGE_TYPE = {
    MessageType.SAFETY_CAR: Flag.SAFETY_CAR,
    MessageType.VSC: Flag.VSC,
    MessageType.VSC_ENDING: Flag.VSC_ENDING,
    MessageType.RED_FLAG: Flag.RED,
    MessageType.TRACK_CLEAR: Flag.GREEN,
}
MAX_VSC_ENDING_SECONDS = 15.0  # from the announcement to the green flag, by the regulations
CLOCK_TOLERANCE_SECONDS = 3.0  # between the message clock and the lap clock


class TrackStatusBuilder:
    """Accumulates flag changes from chronological events, each timestamped when it became known.

    Attributes:
        changes: `(time, flag)` pairs, with `time` in seconds on the session clock.
    """

    def __init__(self) -> None:
        self.changes = [(0.0, Flag.GREEN)]
        self._yellow_sectors: set[int] = set()

    @property
    def flag(self) -> Flag:
        """The current flag."""
        return self.changes[-1][1]

    def set_flag(self, time: float, flag: Flag) -> None:
        """Record a change to `flag` at `time`, unless it is already the current flag."""
        if flag != self.flag:
            self.changes.append((time, flag))

    def advance_to(self, time: float) -> None:
        """Apply the implicit green flag after `VSC_ENDING`, if it is due before `time`."""
        change_time, flag = self.changes[-1]
        if flag == Flag.VSC_ENDING and time > change_time + MAX_VSC_ENDING_SECONDS:
            self.set_flag(change_time + MAX_VSC_ENDING_SECONDS, Flag.GREEN)

    def apply_message(self, time: float, text: str) -> None:
        """Update the flag from the race control message `text`, issued at `time`."""
        if flag := FLAG_BY_MESSAGE_TYPE.get(classify_message(text)):
            self._yellow_sectors.clear()
            self.set_flag(time, flag)
        elif self.flag not in NEUTRALISING_FLAGS and (sector_status := parse_sector_flag(text)):
            sector, is_yellow = sector_status
            (self._yellow_sectors.add if is_yellow else self._yellow_sectors.discard)(sector)
            self.set_flag(time, Flag.YELLOW if self._yellow_sectors else Flag.GREEN)

    def apply_lap(self, lap_start: float, lap_end: float, status_codes: str) -> None:
        """Record a flag change that a lap reports and no message announced.

        Args:
            lap_start: The lap's start time, in seconds.
            lap_end: The lap's end time, in seconds.
            status_codes: FastF1's `TrackStatus`: a digit for each flag shown during the lap.
        """
        lap_flags = [Flag(int(code)) for code in status_codes if int(code) in list(Flag)]
        initial_flags = [
            flag for time, flag in self.changes if time <= lap_start - CLOCK_TOLERANCE_SECONDS
        ][-1:]
        known_flags = initial_flags + [
            flag for time, flag in self.changes if time > lap_start - CLOCK_TOLERANCE_SECONDS
        ]
        is_unchanged = self.changes[-1][0] < lap_start - CLOCK_TOLERANCE_SECONDS
        if (
            lap_flags
            and (is_unchanged or lap_flags[-1] not in known_flags)
            and lap_flags[-1] != Flag.YELLOW
        ):
            self.set_flag(lap_end, lap_flags[-1])
        elif lap_flags and is_unchanged and self.flag in NEUTRALISING_FLAGS:
            self.set_flag(lap_end, Flag.GREEN)


def infer_track_status(messages: pd.DataFrame, laps: pd.DataFrame) -> pd.DataFrame:
    """Return a `Race.flags` table inferred from `Race.messages` and `Race.laps`."""
    builder = TrackStatusBuilder()
    for time, lap_start, text in sorted(_iter_events(messages, laps), key=lambda event: event[0]):
        builder.advance_to(time)
        if lap_start is None:
            builder.apply_message(time, text)
        else:
            builder.apply_lap(lap_start, time, text)
    return pd.DataFrame(builder.changes, columns=["time", "status"])


def _iter_events(
    messages: pd.DataFrame, laps: pd.DataFrame
) -> Iterator[tuple[float, float | None, str]]:
    """Yield `(time, None, text)` per message and `(end, start, status codes)` per lap."""
    yield from (
        (time, None, text) for time, text in zip(messages["time"], messages["text"], strict=True)
    )
    status_laps = laps.assign(began=laps.groupby("driver")["time"].shift().fillna(0))
    status_laps = status_laps.dropna(subset="track_status")
    yield from zip(
        status_laps["time"], status_laps["began"], status_laps["track_status"], strict=True
    )
