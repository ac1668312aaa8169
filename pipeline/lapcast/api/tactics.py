"""Championship standings, battles and lap times."""

import pandas as pd

from lapcast import arguments, catalog
from lapcast.api.notes import attach_notes
from lapcast.api.races import Source, load
from lapcast.arguments import RacePoint
from lapcast.championship.current_race import build_forecast_outcome, build_official_outcome
from lapcast.championship.standings import get_championships
from lapcast.forecasting.forecaster import get_forecaster
from lapcast.library import Library
from lapcast.race.race import Race
from lapcast.tactics.battles import list_battles
from lapcast.tactics.lap_times import compute_lap_times
from lapcast.tactics.next_stops import predict_next_stop_cdf
from lapcast.tactics.pairs import TREND_LAPS


def standings(
    race: Source, lap: int | None = None, *, time: float | None = None, teams: bool = False
) -> pd.DataFrame:
    """Forecast a championship during a race, in the columns of `lapcast standings`.

    `attrs["clinch"]` holds sentences on what settles the title in this race.

    Args:
        race: Anything that `simulate` takes.
        lap: By default the end of the race, with its official result if the library has it.
        time: In place of `lap`, a timestamp in seconds on the laps' clock.
        teams: The constructors' championship, in place of the drivers'.
    """
    teams = arguments.parse_boolean("teams", teams)
    library = Library()
    race = catalog.load_race_or_entry_list(race, library)
    forecaster = get_forecaster(library)
    season = get_championships(race, forecaster.pre_race)
    result = forecaster.history.get_result(race.key)
    point = arguments.parse_lap_or_time(race, lap, time)
    if not point and len(result):
        race_outcome = build_official_outcome(race, result)
        notes = ["This counts the race's official result."]
    else:
        timestamp = (point or _get_latest_point(race)).time
        forecasts = forecaster.forecast_timestamps(race, [timestamp], explain=False)
        race_outcome, notes = build_forecast_outcome(race, forecasts), forecaster.list_notes(race)
    table, table.attrs["clinch"] = season.compute_standings(race_outcome)[teams]
    return attach_notes(table, notes)


def battles(race: Source, lap: int | None = None, *, time: float | None = None) -> pd.DataFrame:
    """List the battles for position, in the columns of `lapcast battles`, most at stake first.

    Args:
        race: Anything that `load` takes.
        lap: By default, the latest.
        time: In place of `lap`, a timestamp in seconds on the laps' clock.
    """
    race, forecaster = load(race), get_forecaster(Library())
    point = arguments.parse_lap_or_time(race, lap, time) or _get_latest_point(race)
    timestamps = [
        *race.get_lap_timestamps().loc[point.lap - TREND_LAPS : point.lap - 1],
        point.time,
    ]
    forecasts = forecaster.forecast_timestamps(race, timestamps)
    next_stop_cdf = predict_next_stop_cdf(forecaster, race, forecasts.tail(len(race.entries)))
    table = list_battles(race, forecasts, next_stop_cdf, forecaster.model_directory)
    return attach_notes(table, forecaster.list_notes(race))


def pace(race: Source, lap: int | None = None, *, time: float | None = None) -> pd.DataFrame:
    """Compute fuel-corrected lap times and each stint's wear, in the columns of `lapcast pace`.

    Args:
        race: Anything that `load` takes.
        lap: Use only what was known on this lap. By default, the whole race.
        time: In place of `lap`, a timestamp in seconds on the laps' clock.
    """
    race = load(race)
    point = arguments.parse_lap_or_time(race, lap, time)
    _, _, circuit = get_forecaster(Library()).pre_race.get_knowledge(race)
    return compute_lap_times(race.truncate_at(point.time) if point else race, circuit)


def _get_latest_point(race: Race) -> RacePoint:
    lap_timestamps = race.get_lap_timestamps()
    return RacePoint(int(lap_timestamps.index[-1]), float(lap_timestamps.iloc[-1]))
