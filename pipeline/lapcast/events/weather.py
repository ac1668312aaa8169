"""Changes of weather: the rain readings, and the field's switches of tyre type."""

from collections.abc import Iterator

from lapcast.events.records import (
    WET_COMPOUNDS,
    DriverEvent,
    PitStop,
    RainChange,
    TyreChange,
    TyreSwitch,
)
from lapcast.events.timeline import Timeline

MIN_DRY_SECONDS = 300.0  # the sensor alternates in light rain, so a shorter dry spell is ignored


def detect_rain_changes(timeline: Timeline) -> Iterator[RainChange]:
    """Yield the start and the end of each spell of rain between lights out and the finish."""
    readings = timeline.race.weather
    is_raining, last_rain_time = False, 0.0
    for time, rain in zip(readings["time"].tolist(), readings["rain"].tolist(), strict=True):
        if not timeline.race.start <= time < timeline.finish_times.min():
            continue
        last_rain_time = time if rain > 0 else last_rain_time
        was_raining = is_raining
        is_raining = rain > 0 or (was_raining and time - last_rain_time < MIN_DRY_SECONDS)
        if is_raining != was_raining:
            yield RainChange(
                time=time,
                start_time=last_rain_time,
                lap=timeline.get_lap(time),
                is_raining=is_raining,
            )


def detect_tyre_switches(timeline: Timeline, visits: list[DriverEvent]) -> Iterator[TyreSwitch]:
    """Yield an event whenever most running cars have switched to slicks, or from them.

    Args:
        timeline: The race.
        visits: The pit-lane events, in time order.
    """
    switches: dict[str, PitStop | TyreChange] = {}  # each car's latest change of tyre type
    field_on_slicks = None
    for event in visits:
        if not isinstance(event, PitStop | TyreChange):
            continue
        to_slicks = event.compound_after not in WET_COMPOUNDS
        is_known = event.compound_before and event.compound_after
        if not is_known or to_slicks != (event.compound_before in WET_COMPOUNDS):
            continue
        switches[event.driver] = event
        row = timeline.find_row(event.time)
        is_out = dict(zip(timeline.drivers, timeline.retirements.retired[row], strict=True))
        alike = [
            each
            for each in switches.values()
            if (each.compound_after not in WET_COMPOUNDS) == to_slicks and not is_out[each.driver]
        ]
        if to_slicks != field_on_slicks and 2 * len(alike) > len(is_out) - sum(is_out.values()):
            field_on_slicks = to_slicks
            first = min(alike, key=lambda each: each.start_time)
            yield TyreSwitch(
                time=event.time,
                start_time=first.start_time,
                lap=timeline.get_lap(event.time),
                driver=first.driver,
                to_slicks=to_slicks,
                first_lap=first.lap,
            )
