"""The playback commands of the race screen, as functions from one `Selection` to the next."""

from dataclasses import replace

from lapcast_dashboard.state.race_clock import REAL_TIME
from lapcast_dashboard.state.race_forecasts import LapSnapshot, RaceForecasts
from lapcast_dashboard.state.selection import Selection


def apply_replay_command(
    selection: Selection, forecasts: RaceForecasts, command: str, value: float
) -> Selection:
    """Apply a playback command on the Replay page.

    Args:
        selection: The selection before the command.
        forecasts: Those of the whole race.
        command: `tick` advances lap-by-lap playback, `play` plays or pauses, `step` moves by
            `value` laps, `nudge` by `value` seconds, and `seek` to the start of `selection.lap`.
            `lights_out` plays at 1x from the start, and `crossing` from the leader's nearest
            crossing of the line.
        value: The offset of `step` or `nudge`.
    """
    time, start_times = _get_time(selection, forecasts), forecasts.lap_start_times
    match command:
        case "tick" if selection.playing and not selection.clock:
            return replace(selection, lap=forecasts.find_lap(selection.lap or 0, 1), until=None)
        case "play" if selection.playing:
            return selection.pause_playback()
        case "play":
            if time >= forecasts.last_time:
                selection = replace(selection, lap=0, time=None, since=None, until=None)
            return apply_speed(replace(selection, playing=True), forecasts)
        case "step" if selection.time is None:
            lap = forecasts.find_lap(selection.lap or 0, int(value))
            return replace(selection, lap=lap, until=None, playing=False)
        case "step":
            index = max(int(start_times.searchsorted(time, "right")) - 1, 0) + int(value)
            return _seek_lap_start(replace(selection, until=None), forecasts, index)
        case "seek":
            index = int(start_times.index.searchsorted(selection.lap or 0, "right")) - 1
            return _seek_lap_start(selection, forecasts, index)
        case "nudge" if selection.time is not None:
            return selection.seek_time(time + value)
        case "lights_out" | "crossing":
            index = int((start_times - time).abs().argmin()) if command == "crossing" else 0
            selection = replace(selection, speed=REAL_TIME, playing=True, since=None, until=None)
            return selection.seek_time(float(start_times.iloc[index]))
    return selection


def apply_live_command(
    selection: Selection,
    forecasts: RaceForecasts,
    snapshot: LapSnapshot,
    command: str,
    value: float,
) -> Selection:
    """Apply `play`, `step` or `seek`, as in `apply_replay_command`, to the live `snapshot`."""
    is_following = selection.lap is None
    match command:
        case "play" if is_following:
            return replace(selection, lap=snapshot.lap, time=snapshot.time)
        case "play":
            return replace(selection, lap=None, time=None)
        case "step" if not (is_following and value > 0):
            lap = snapshot.lap if selection.lap is None else selection.lap
            return replace(
                selection, lap=forecasts.find_lap(lap, int(value)), time=None, until=None
            )
        case "seek" if selection.lap:
            return replace(selection, lap=selection.lap - 1)  # the slider shows the lap being run
    return selection


def apply_speed(selection: Selection, forecasts: RaceForecasts) -> Selection:
    """Select by `time` if `selection.speed` is in real time, and otherwise by `lap`."""
    time = _get_time(selection, forecasts)
    if selection.speed.is_real_time:
        return selection.seek_time(time)
    if selection.time is None:
        return selection
    return replace(selection, lap=forecasts.find_lap_at(time), time=None, clock=None)


def resume_clock(selection: Selection) -> Selection:
    """Play from `selection.time`, if it is set and the speed is in real time."""
    if selection.time is None or not selection.speed.is_real_time:
        return selection
    return replace(selection, playing=True).seek_time(selection.time)


def _get_time(selection: Selection, forecasts: RaceForecasts) -> float:
    time = selection.read_time()
    return forecasts.get_lap_timestamp(selection.lap or 0) if time is None else time


def _seek_lap_start(selection: Selection, forecasts: RaceForecasts, index: int) -> Selection:
    """Pause at `index` of `lap_start_times`, clamped. The last index is the end of the race."""
    times = [*forecasts.lap_start_times.iloc[:-1], forecasts.last_time]
    return selection.pause_playback().seek_time(float(times[min(max(index, 0), len(times) - 1)]))
