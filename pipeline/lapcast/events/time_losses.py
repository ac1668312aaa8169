"""Laps far off the pace: spins, excursions and damage."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lapcast.common.arrays import compute_median, fill_nan, shift_right
from lapcast.common.schema import Array
from lapcast.events.records import Incident, TimeLoss
from lapcast.events.timeline import Timeline

# All assumed.
MIN_LOSS_SECONDS = 8.0
MIN_LOSS_WITH_POSITION_SECONDS = 4.0  # suffices if the lap also cost a position
MIN_NEUTRALISED_POSITIONS = 3  # lost on a lap under a flag, when lap times vary too much
OWN_WINDOW_LAPS = 3
FIELD_WINDOW_CROSSINGS = 7


def detect_time_losses(timeline: Timeline, incidents: list[Incident]) -> Iterator[TimeLoss]:
    """Yield an event for each lap after the first on which a car lost time on track."""
    chart = timeline.chart
    positions_lost = (chart.position - shift_right(chart.position)) * ~chart.pits.in_or_out_lap
    neutralised_loss = np.where(
        positions_lost >= MIN_NEUTRALISED_POSITIONS, _compute_neutralised_loss(timeline), np.nan
    )
    lost_seconds = fill_nan(_compute_lost_seconds(timeline), neutralised_loss)
    # An inferred flag lags the real one, under which the first cars slow without losing a position.
    min_loss_seconds = np.inf if timeline.race.flags_inferred else MIN_LOSS_SECONDS
    threshold = np.where(positions_lost > 0, MIN_LOSS_WITH_POSITION_SECONDS, min_loss_seconds)
    before_finish = chart.time <= timeline.finish_times[:, None]
    for car, lap in np.argwhere((lost_seconds >= threshold) & before_finish).tolist():
        driver, is_out_lap = timeline.drivers[car], chart.pits.out_lap[car, lap]
        start_time, time = chart.time[car, lap - 1 : lap + 1].tolist()
        yield TimeLoss(
            time=time,
            start_time=start_time,
            lap=lap,
            driver=driver,
            position_before=None if is_out_lap else timeline.get_line_position(car, lap - 1),
            position_after=timeline.get_line_position(car, lap),
            lost_seconds=round(float(lost_seconds[car, lap]), 3),
            is_spin=any(
                each.reason == "spun" and each.driver == driver and start_time < each.time <= time
                for each in incidents
            ),
            is_in_lap=bool(chart.pits.in_lap[car, lap]),
        )


def _compute_lost_seconds(timeline: Timeline) -> Array:
    """Compute each lap's time on track over the slower of the car's and the field's recent pace.

    Returns:
        An array of shape `(car, lap)`; NaN for a lap that was not run at racing speed.
    """
    chart, pits = timeline.chart, timeline.chart.pits
    is_racing = ~chart.flags.neutralised & ~chart.stops.under_red_flag & (chart.lap > 1)
    is_racing &= ~pits.within_lap & ~shift_right(shift_right(chart.flags.red, False), False)
    start_time = np.where(pits.out_lap, chart.get_column("pit_out"), shift_right(chart.time))
    track_seconds = np.where(is_racing, fill_nan(pits.entry, chart.time) - start_time, np.nan)
    is_untimed_entry = pits.entry == chart.time  # the source gives only the lap of the stop
    track_seconds[is_untimed_entry | shift_right(is_untimed_entry, False)] = np.nan

    lap_seconds = np.where(pits.in_or_out_lap, np.nan, track_seconds)
    own_pace = _compute_previous_median(lap_seconds, OWN_WINDOW_LAPS)
    field_pace = chart.to_chart(
        _compute_previous_median(chart.to_crossings(lap_seconds), FIELD_WINDOW_CROSSINGS)
    )
    return np.asarray(track_seconds - np.maximum(fill_nan(own_pace, 0), field_pace))


def _compute_neutralised_loss(timeline: Timeline) -> Array:
    """Compute each lap's time over that of the cars just ahead, under any flag but a red one."""
    chart = timeline.chart
    is_usable = ~chart.pits.in_or_out_lap & ~chart.stops.under_red_flag & (chart.lap > 1)
    seconds = chart.to_crossings(np.where(is_usable, chart.duration, np.nan))
    return chart.to_chart(seconds - _compute_previous_median(seconds, FIELD_WINDOW_CROSSINGS))


def _compute_previous_median(values: Array, window: int) -> Array:
    """Compute the median of the `window` elements before each one, along the last axis."""
    padded = np.concatenate([np.full((*values.shape[:-1], window), np.nan), values], -1)
    return compute_median(sliding_window_view(padded, window, -1)[..., :-1, :])[..., 0]
