"""Stay-outs and undercuts: one car's stop, compared with what its neighbours did."""

from collections.abc import Iterator

import numpy as np

from lapcast.common.arrays import find_last_time
from lapcast.events.records import WET_COMPOUNDS, PitStop, StayOut, Undercut
from lapcast.events.timeline import Timeline
from lapcast.race.control.flags import NEUTRALISING_FLAGS, Flag

# All assumed.
MAX_STAY_OUT_POSITIONS = 4  # between a car that stays out and the rival that stops
PIT_ENTRY_LEAD_SECONDS = 10.0  # a flag shown later than this before the line came too late
MIN_STINT_LAPS = 4  # a car on a newer set has no stop to decide on, and an earlier stop is forced
MAX_UNDERCUT_GAP_SECONDS = 3.5
MAX_UNDERCUT_POSITIONS = 2
MAX_UNDERCUT_LAPS = 5


def detect_stay_outs(timeline: Timeline, stops: list[PitStop]) -> list[StayOut]:
    """List the cars that stayed out while a neighbour stopped under a flag or changed tyre type."""
    candidates = [each for stop in stops for each in _iter_stay_outs(timeline, stop)]
    first_by_occasion: dict[object, StayOut] = {}
    for occasion, event in sorted(candidates, key=lambda candidate: candidate[1].time):
        first_by_occasion.setdefault((event.driver, occasion), event)
    return list(first_by_occasion.values())


def _iter_stay_outs(timeline: Timeline, stop: PitStop) -> Iterator[tuple[object, StayOut]]:
    """Yield each stay-out against `stop`, after a key that identifies its occasion."""
    chart, lap = timeline.chart, stop.lap
    if not (stop.is_type_switch or stop.flag in NEUTRALISING_FLAGS) or lap >= chart.shape[1]:
        return
    positions = chart.position[:, lap - 1] if lap > 1 else timeline.race.grid
    distance = np.abs(positions - positions[timeline.drivers.index(stop.driver)])
    stayed_out = chart.observed[:, lap] & ~chart.pits.in_lap[:, lap]
    stayed_out &= chart.time[:, lap] < timeline.finish_times
    green_times = np.array([t for t, flag in timeline.flag_changes if flag == Flag.GREEN])
    for car in np.flatnonzero(stayed_out & (distance <= MAX_STAY_OUT_POSITIONS)).tolist():
        line_time = float(chart.time[car, lap])
        flag = timeline.get_flag(line_time - PIT_ENTRY_LEAD_SECONDS)
        compound = timeline.get_compound_name(chart.stints.compound[car, lap])
        keeps_type = (compound in WET_COMPOUNDS) == (stop.compound_before in WET_COMPOUNDS)
        period_start = float(find_last_time(green_times, np.asarray(stop.start_time)))
        occasion: object
        if stop.is_type_switch and compound and keeps_type:
            occasion = "stint", chart.stints.stop_count[car, lap]
        elif (
            stop.flag in NEUTRALISING_FLAGS
            and flag in NEUTRALISING_FLAGS
            and flag != Flag.RED
            and chart.stints.laps[car, lap] >= MIN_STINT_LAPS
        ):
            occasion = "flag", period_start
        else:
            continue
        yield (
            occasion,
            StayOut(
                time=max(stop.time, line_time),
                start_time=line_time,
                lap=lap,
                driver=timeline.drivers[car],
                rival=stop.driver,
                position_before=timeline.get_line_position(car, lap - 1),
                position_after=timeline.get_line_position(car, lap),
                flag=flag,
                compound=compound,
                rival_compound=stop.compound_after,
            ),
        )


def detect_undercuts(timeline: Timeline, stops: list[PitStop]) -> Iterator[Undercut]:
    """Yield the outcome wherever a car stopped from just behind a rival that stopped soon after."""
    chart = timeline.chart
    routine_stops = [
        stop
        for stop in stops
        if stop.flag not in NEUTRALISING_FLAGS
        and not stop.is_type_switch
        and stop.lap > MIN_STINT_LAPS
    ]
    for stop in routine_stops:
        car, lap = timeline.drivers.index(stop.driver), stop.lap
        for reply in routine_stops:
            if not (0 < reply.lap - lap <= MAX_UNDERCUT_LAPS and reply.time > stop.time):
                continue
            rival = timeline.drivers.index(reply.driver)
            gap_seconds = float(chart.time[car, lap - 1] - chart.time[rival, lap - 1])
            positions_behind = chart.position[car, lap - 1] - chart.position[rival, lap - 1]
            if not (0 < gap_seconds <= MAX_UNDERCUT_GAP_SECONDS):
                continue
            if positions_behind <= MAX_UNDERCUT_POSITIONS and (
                undercut := _resolve_undercut(timeline, stop, reply, gap_seconds)
            ):
                yield undercut


def _resolve_undercut(
    timeline: Timeline, stop: PitStop, reply: PitStop, gap_seconds: float
) -> Undercut | None:
    """Compare the two cars at the end of the out-lap of `reply`; None if anything intervened."""
    chart, last_lap = timeline.chart, reply.lap + 1
    car, rival = (timeline.drivers.index(each.driver) for each in (stop, reply))
    if last_lap >= chart.shape[1] or not chart.observed[[car, rival], last_lap].all():
        return None
    laps = slice(stop.lap - 1, last_lap + 1)
    if (chart.pits.in_lap[[car, rival], laps].sum(1) > 1).any() or chart.flags.neutralised[
        [car, rival], stop.lap : last_lap
    ].any():
        return None
    own_time, rival_time = chart.time[[car, rival], last_lap].tolist()
    return Undercut(
        time=max(own_time, rival_time),
        start_time=stop.start_time,
        lap=stop.lap,
        driver=stop.driver,
        rival=reply.driver,
        position_before=timeline.get_line_position(car, stop.lap - 1),
        position_after=timeline.get_line_position(car, last_lap),
        rival_lap=reply.lap,
        gap_seconds=round(gap_seconds, 3),
        succeeded=own_time < rival_time,
    )
