"""Downloads a Grand Prix or a sprint from the open archive."""

from contextlib import suppress
from dataclasses import replace

import pandas as pd
import requests

from lapcast.library.history import History
from lapcast.race import reference_data
from lapcast.race.control.messages import MessageType, find_message_times
from lapcast.race.race import Race, RaceKey
from lapcast.race.rules.distance import get_time_limits
from lapcast.race.schema import ENTRIES
from lapcast.sources.archive import parsing
from lapcast.sources.archive.client import NotPublishedError
from lapcast.sources.archive.flags import infer_track_status
from lapcast.sources.archive.layout import find_laps, list_session_names
from lapcast.sources.download_errors import DownloadError
from lapcast.sources.fastf1.frames import build_race
from lapcast.sources.jolpica.client import Client

MAX_DISTANCE_DIFFERENCE_LAPS = 4  # laps removed from the usual distance before the start


def download_race(key: RaceKey, history: History, jolpica: Client) -> Race:
    """Download the race `key`. `jolpica` is unused, and is part of the `Downloader` interface."""
    with requests.Session() as http:
        client, raw_laps = find_laps(http, key, history, list_session_names(key))
        raw_messages = raw_weather = pd.DataFrame()
        with suppress(NotPublishedError):
            raw_messages = client.read_table("rcm.json")
        with suppress(
            DownloadError if "wT" in raw_laps else NotPublishedError
        ):  # the laps may carry the weather
            raw_weather = client.read_table("weather.json")
    messages = parsing.parse_race_control(raw_messages)
    clock_origin = parsing.estimate_clock_origin(raw_laps)
    race = build_race(
        key,
        history,
        parsing.parse_laps(raw_laps),
        source="archive",
        weather=parsing.parse_weather(raw_weather if len(raw_weather) else raw_laps),
        race_control=messages if clock_origin is None else None,
        entries=ENTRIES.create_empty_table()[["driver"]],  # the archive has every car
    )
    if clock_origin is not None:
        time = (messages["Time"] - clock_origin).dt.total_seconds()
        race = replace(race, messages=pd.DataFrame({"time": time, "text": messages["Message"]}))
    if len(race.messages):
        race = replace(race, flags=infer_track_status(race.messages, race.laps))
    return _infer_distance(race)


def _infer_distance(race: Race) -> Race:
    """Set the distance, which the archive omits, to the laps run unless the time limit applied."""
    leader = race.laps.loc[race.laps["lap"] == race.laps["lap"].max()].iloc[0]
    has_chequered_flag = len(find_message_times(race.messages, MessageType.CHEQUERED)) > 0
    is_within_time_limit = leader["time"] - race.start < get_time_limits(race.key)[0]
    is_known_circuit = race.circuit_id in reference_data.load_reference_table("circuits")
    is_plausible = (
        abs(leader["lap"] - race.distance) <= MAX_DISTANCE_DIFFERENCE_LAPS or not is_known_circuit
    )
    if has_chequered_flag and is_within_time_limit and is_plausible:
        return replace(race, distance=int(leader["lap"]), announced=True)
    return race
