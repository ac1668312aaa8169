"""The paper's features of one car: the timing screen's values on its latest laps."""

import zlib

import numpy as np

from lapcast.common.schema import Array
from lapcast.race import reference_data
from lapcast.race.race import Race
from lapcast.race.schema import SECTOR_TIMES, SPEED_TRAPS, TELEMETRY_MEANS, WEATHER_READINGS
from lapcast.race.state import RaceState


def build_feature_groups(state: RaceState, lag_count: int) -> dict[str, dict[str, Array]]:
    """Build each of the paper's groups, as arrays that broadcast to `(timestamp, car)`.

    A value on the latest lap has its own name, and its lags are `name_1`, `name_2` and so on.
    """
    chart = state.chart

    def build_lags(**lap_values: Array) -> dict[str, Array]:
        return {
            f"{name}_{lag}" if lag else name: state.get_latest(values, lag)
            for name, values in lap_values.items()
            for lag in range(lag_count + 1)
        }

    return {
        "position": build_lags(position=chart.position) | {"position": state.position},
        "timing and tyres": build_lags(
            lap_time=chart.duration,
            neutral=chart.flags.neutralised,
            clean=chart.pace.clean,
            **{name: chart.get_column(name) for name in SECTOR_TIMES + SPEED_TRAPS},
            compound=chart.stints.compound,
            tyre_age=chart.stints.tyre_age,
            fresh_tyre=chart.get_column("fresh_tyre"),
            stint=chart.stints.stop_count + 1,
            pit_lane_time=chart.pits.lane_time,
        ),
        "telemetry": build_lags(**{name: chart.get_column(name) for name in TELEMETRY_MEANS}),
        "weather": build_lags(
            **{name: chart.get_weather(name, chart.time) for name in WEATHER_READINGS}
        ),
        "identity": _hash_identities(state.race),
    }


def _hash_identities(race: Race) -> dict[str, Array]:
    """Hash the drivers, teams and circuit to numbers, so that an unseen name is no error."""
    names = {
        "driver_number": list(race.entries["driver"]),
        "team_number": list(race.entries["team_id"].map(reference_data.get_team_lineage)),
        "circuit_number": [race.circuit_id],
    }
    return {
        feature: np.array([zlib.crc32(name.encode()) % 4096 for name in values])
        for feature, values in names.items()
    }
