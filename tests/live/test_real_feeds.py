import lzma
from pathlib import Path

import numpy as np
import pytest

from lapcast.common.errors import LapcastError
from lapcast.evaluation.live_accuracy import (
    compare_with_fastf1,
    compare_with_feed_order,
    compare_with_replay,
    find_complete_recordings,
)
from lapcast.forecasting.forecaster import Forecaster
from lapcast.library.calendar import find_race
from lapcast.live.client import FrameDecoder
from lapcast.live.rehearsal.script import Script
from lapcast.race.rules.points import get_points_by_position
from lapcast.race.state import RaceState
from lapcast.sources.feed import protocol
from lapcast.sources.feed.race_builder import RaceBuilder
from lapcast.sources.feed.recording import read_race
from lapcast.sources.feed.session import Session


@pytest.fixture(scope="module")
def streams(f1_data_directory, history):
    directories = find_complete_recordings(f1_data_directory, history)
    return {str(key): (read_race(path, history, key), path) for key, path in directories.items()}


@pytest.fixture(scope="module")
def forecaster(full_library):
    return Forecaster(full_library)


@pytest.mark.parametrize("name", ["2018-4", "2023-17", "2025-6-sprint", "2026-1", "2026-2-sprint"])
def test_complete_stream_laps_match_fastf1(streams, history, name):
    metrics = compare_with_fastf1(*streams[name], history)
    assert metrics["laps not shared"] == 0
    assert metrics["same lap time"] >= 0.995
    assert metrics["same position"] >= (0.94 if name == "2018-4" else 0.99)


def test_live_and_replay_agree(streams, load_real_race, forecaster):
    assert compare_with_replay(streams["2026-1"][0], load_real_race("2026-1"), forecaster) < 0.15


def test_australia_2026_has_two_non_starters_and_two_cars_that_rejoin(streams):
    race = streams["2026-1"][0]
    assert set(race.entries.query("started == 0")["driver"]) == {"HUL", "PIA"}
    assert set(race.stoppages.query("not stopped")["driver"]) == {"ALO", "STR"}
    assert race.entries.set_index("number").loc["3", "driver_id"] == "max_verstappen"


def test_china_2026_russells_new_softs_are_flagged_as_unchanged(streams):
    last = streams["2026-2-sprint"][0].laps.query("driver == 'RUS'").iloc[-1]
    assert (last["compound"], last["stint"], last["tyre_life"]) == ("SOFT", 2, 6)


def test_china_2026_has_telemetry_means(streams):
    assert 180 < streams["2026-2-sprint"][0].laps["speed"].median() < 220


@pytest.mark.parametrize(
    ("path", "name", "lap", "leader", "state"),
    [
        ("extras/snapshots/2024-imola-race.json.xz", "2024-7", 0, "VER", "running"),
        ("extras/snapshots/2024-britain-race.json.xz", "2024-12", 0, "RUS", "running"),
        (
            "extras/snapshots/2023-sao-paulo-race-lap3-red-flag.json.xz",
            "2023-20",
            2,
            "VER",
            "in pit",
        ),
        ("2023-qatar-sprint/live.txt.xz", "2023-17-sprint", 1, "PIA", "running"),
        ("2025-sao-paulo-sprint/live.txt.xz", "2025-21-sprint", 24, "NOR", "finished"),
        ("2025-miami-race/live-20250504_211828.txt.xz", "2025-6", 15, "PIA", "running"),
        ("2025-miami-race", "2025-6", 51, "PIA", "running"),
        ("2025-miami-sprint/live-20250503_175146.txt.xz", "2025-6-sprint", 16, "NOR", "running"),
        ("2026-japan-race/live.txt.xz", "2026-3", 53, "ANT", "finished"),
    ],
)
def test_partial_recording_has_expected_race_lap_and_leader(
    f1_data_directory, history, forecaster, path, name, lap, leader, state
):
    race = read_race(f1_data_directory / "feeds" / path, history)
    table = forecaster.forecast_timestamps(
        race, race.get_lap_timestamps().to_numpy()[-1:], explain=False
    )
    assert race.key == find_race(name, history)
    assert tuple(table.iloc[0][["lap", "driver", "state"]]) == (lap, leader, state)
    assert table["expected_points"].sum() == pytest.approx(
        get_points_by_position(race.key, 10).sum(), abs=0.1
    )


def test_join_under_a_red_flag_with_no_snapshot_keeps_the_distance(f1_data_directory, history):
    race = read_race(f1_data_directory / "feeds/2025-sao-paulo-sprint/live.txt.xz", history)
    state = RaceState(race, race.get_lap_timestamps().loc[8:].to_numpy())
    assert (state.distance == 24).all()
    assert state.lap_seconds.max() < 90


def test_snapshot_laps_approximate_archive_laps(f1_data_directory, history, streams):
    full_race = streams["2025-6-sprint"][0]
    partial_race = read_race(
        f1_data_directory / "feeds/2025-miami-sprint/live-20250503_175146.txt.xz", history
    )
    merged = partial_race.laps.merge(full_race.laps, on=["driver", "lap"])
    assert len(merged) == len(partial_race.laps)
    assert (
        (merged["time_x"] - partial_race.start) - (merged["time_y"] - full_race.start)
    ).abs().median() < 0.5
    assert (merged["lap_time_x"] == merged["lap_time_y"])[merged["lap_time_x"].notna()].all()


def test_qualifying_is_not_a_race(f1_data_directory, history):
    with pytest.raises(LapcastError, match="Qualifying"):
        read_race(
            f1_data_directory / "feeds/extras/wire/2026-austria-qualifying.ndjson.xz", history
        )


def test_malformed_fastf1_lines_produce_note(f1_data_directory, history):
    assert (
        "broken"
        in read_race(f1_data_directory / "feeds/extras/wire/with_errors.txt.xz", history).notes[0]
    )


def test_real_frames_decode_in_arbitrary_chunks_and_reencode_identically(f1_data_directory):
    wire = lzma.decompress(
        (f1_data_directory / "feeds/extras/wire/2026-austria-qualifying.ndjson.xz").read_bytes()
    )
    snapshot, *frames = wire.split(b"\n")
    stream = b'{}\x1e{"type":3,"invocationId":"0","result":%s}\x1e' % snapshot + b"".join(frames)
    decoder = FrameDecoder()
    first, *deltas = (
        m
        for offset in range(0, len(stream), 777)
        for m in decoder.decode_frame(stream[offset : offset + 777])
    )
    assert first.topic == protocol.SNAPSHOT_TOPIC
    assert len(deltas) == stream.count(b'"target":"feed"') > 6000
    assert protocol.encode_delta(deltas[0]).encode() == frames[0]


@pytest.mark.parametrize("name", ["2026-china-sprint", "2025-miami-race", "2025-sao-paulo-sprint"])
def test_tower_order_matches_feed(f1_data_directory, history, forecaster, name):
    directory = f1_data_directory / "feeds" / name
    assert compare_with_feed_order(directory, read_race(directory, history), forecaster) > 0.97


def test_pit_state_and_tyres_match_feed_from_grid(streams, forecaster):
    race = streams["2026-1"][0]
    laps = race.laps.query("driver == 'LEC'").set_index("lap")
    entry_time, exit_time = laps["pit_in"][25], laps["pit_out"][26]
    table = forecaster.forecast_timestamps(
        race, [race.start, entry_time + 2, exit_time + 45]
    ).query("driver == 'LEC'")
    assert table[["state", "compound", "stops"]].to_numpy().tolist() == [
        ["running", "MEDIUM", 0],
        ["in pit", "MEDIUM", 0],
        ["running", "HARD", 1],
    ]


def test_no_two_cars_share_a_gap_under_a_virtual_safety_car(streams, forecaster):
    race = streams["2026-1"][0]
    table = forecaster.forecast_timestamps(
        race, race.get_lap_timestamp(17) + np.arange(0, 120, 5), explain=False
    )
    assert not table.query("laps_down == 0").dropna(subset="gap").duplicated(["time", "gap"]).any()


def test_penalty_counts_once_on_join_after_chequered_flag(
    f1_data_directory, history, forecaster, streams
):
    full_race, directory = streams["2025-6-sprint"]
    state = {}
    for message in Script.from_recording(directory, history, full_race.key).messages:
        state[message.topic] = protocol.merge_delta(state.get(message.topic), message.data)
    session = Session()
    session.process_message(protocol.build_snapshot(state))
    late_join = RaceBuilder(session, history).build_race()
    gaps = [
        race.laps.query("lap == 18").set_index("driver")["time"] for race in (full_race, late_join)
    ]
    assert [gap["VER"] - gap["NOR"] for gap in gaps] == pytest.approx([2.06, 2.06], abs=0.3)


@pytest.mark.parametrize(
    ("name", "tyres"),
    [
        ("phantom_stint_on_grid", ["MEDIUM"]),
        ("late_tyre_message", ["MEDIUM", "HARD"]),
        ("support_race_renames_cars", ["MEDIUM"]),
        ("extra_drivers_listed", ["MEDIUM"]),
    ],
)
def test_spurious_stints_and_drivers_are_ignored(history, name, tyres):
    race = read_race(Path(__file__).parents[1] / "sources" / "cases" / f"{name}.txt", history)
    assert race.entries["driver"].tolist() == ["NOR", "PIA", "VER"]
    assert race.laps.query("driver == 'NOR'")["compound"].unique().tolist() == tyres


def test_qatar_2023_simultaneous_stops_do_not_imply_safety_car(streams):
    race, _ = streams["2023-17"]
    assert race.flags_inferred
    state = RaceState(race, race.laps["time"].to_numpy())
    assert (state.flag[state.lap > 6] == 1).all()
    assert (state.flag[state.lap == 2] == 4).all()
