import base64
import bz2
import gzip
import lzma
import random
import tracemalloc
import zlib

import orjson
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lapcast.common.errors import LapcastError
from lapcast.library.history import History
from lapcast.live.rehearsal.script import Script
from lapcast.race.race import RaceKey
from lapcast.race.state import RaceState
from lapcast.sources.feed import formats, protocol
from lapcast.sources.feed.recording import is_recording, read_race
from tests.live.invented import (
    SESSION_INFO,
    START_MESSAGES,
    build_lap_message,
    build_race_from_messages,
    build_small_race,
    encode_json_lines,
)

MESSAGES = Script.from_race(build_small_race()).messages
NATIVE_RECORDING = encode_json_lines(MESSAGES)
CALLS = [[topic, data, protocol.format_timestamp(time)] for topic, data, time in MESSAGES]
RECORDINGS = {
    "ours.jsonl": NATIVE_RECORDING,
    "ours.jsonl.GZ": gzip.compress(NATIVE_RECORDING),
    "ours.xz": lzma.compress(NATIVE_RECORDING),
    "ours.bz2": bz2.compress(NATIVE_RECORDING),
    "windows.txt": b"\xef\xbb\xbf" + NATIVE_RECORDING.replace(b"\n", b"\r\n\r\n"),
    "titled.txt": b"Monza, Sunday\n" + NATIVE_RECORDING,
    "torn.jsonl": NATIVE_RECORDING + b'["TimingData",{"Li',
    "cut-short.gz": gzip.compress(NATIVE_RECORDING)[:-8],
    "fastf1.txt": "\n".join(map(repr, CALLS)).encode(),
    "old-frames.txt": b"\n".join(orjson.dumps({"C": "", "M": [{"A": call}]}) for call in CALLS),
    "wire.txt": "\n".join(
        protocol.encode_record({"type": 1, "target": "feed", "arguments": call}) for call in CALLS
    ).encode(),
}


def write_and_read_race(tmp_path, content, name="recording.txt", key=None):
    (tmp_path / name).write_bytes(content)
    return read_race(tmp_path / name, History(), key)


@pytest.mark.parametrize("name", RECORDINGS)
def test_every_format_produces_identical_laps(tmp_path, name):
    pd.testing.assert_frame_equal(
        write_and_read_race(tmp_path, RECORDINGS[name], name).laps,
        build_race_from_messages(MESSAGES).laps,
    )


def test_encoded_race_round_trips(tmp_path):
    race, original = write_and_read_race(tmp_path, NATIVE_RECORDING), build_small_race()
    columns = ["driver", "lap", "sector_3", "compound", "tyre_life", "fresh_tyre", "stint"]
    pd.testing.assert_frame_equal(race.laps[columns], original.laps[columns])
    assert list(race.laps["time"] - race.start) == list(original.laps["time"] - original.start)


@pytest.mark.parametrize(
    "content", [b"", b"Driver,LapNumber\nVER,1\n", b"[1, 2]", b"\x00\xff" * 99]
)
def test_other_files_are_not_recordings(tmp_path, content):
    with pytest.raises(LapcastError, match="not a recording"):
        write_and_read_race(tmp_path, content)
    assert not is_recording(tmp_path)
    assert not is_recording(tmp_path / "missing")


def test_unidentified_recording_requires_race_key(tmp_path):
    without_info = encode_json_lines([*START_MESSAGES[1:], build_lap_message(190, 1)])
    with pytest.raises(LapcastError, match="--race"):
        write_and_read_race(tmp_path, without_info)
    assert write_and_read_race(tmp_path, without_info, key=RaceKey(2024, 1)).circuit_id == "bahrain"


def test_multi_session_recording_selects_race(tmp_path):
    later = protocol.Message("SessionInfo", SESSION_INFO | {"Key": 8, "Type": "Qualifying"}, 900)
    messages = [
        *START_MESSAGES,
        build_lap_message(190, 1),
        later,
        build_lap_message(990, 1),
        build_lap_message(1080, 2),
    ]
    assert list(write_and_read_race(tmp_path, encode_json_lines(messages)).laps["time"]) == [190]


def test_newer_format_version_is_rejected(tmp_path):
    with pytest.raises(LapcastError, match="newer Lapcast"):
        write_and_read_race(tmp_path, b'{"lapcast_recording":2}\n' + NATIVE_RECORDING)


def test_python_expression_is_not_evaluated(tmp_path):
    expression = f"['Heartbeat', open({str(tmp_path / 'x')!r}, 'w'), '']\n".encode()
    assert write_and_read_race(tmp_path, NATIVE_RECORDING + expression).notes == (
        "Skipped 1 broken message.",
    )
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize(
    ("filler", "cause"),
    [
        (b"x", "line of over 1 MB"),
        (b"\n", "2,000,000 lines"),
        (b" " * 999 + b"\n", "over 16 MB"),
        (b"?\n", "lines that are not timing"),
    ],
)
def test_oversized_archive_is_rejected_with_bounded_memory(tmp_path, monkeypatch, filler, cause):
    monkeypatch.setattr(formats, "MAX_BYTES", 2**24)
    oversized = (
        gzip.compress(NATIVE_RECORDING) + gzip.compress(filler * (2**20 // len(filler))) * 1000
    )
    tracemalloc.start()
    with pytest.raises(LapcastError, match=cause):
        write_and_read_race(tmp_path, oversized, "bomb.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


@pytest.mark.parametrize("opening", [b'["TimingData",', b"['TimingData', \"\", "])
def test_deeply_nested_line_is_skipped(tmp_path, opening):
    race = write_and_read_race(
        tmp_path, NATIVE_RECORDING + opening + b"[" * 100_000 + b"]" * 100_001
    )
    assert (len(race.laps), race.notes) == (44, ("Skipped 1 broken message.",))


def test_long_python_literal_is_parsed_only_if_it_is_a_snapshot(tmp_path):
    long_literal = b"['TimingData', \"\", " + b"0," * 400_000 + b"'']\n"
    drivers = orjson.dumps({"1": {"LastName": "O'Ward", "Bio": "x" * 99_999}})
    race = write_and_read_race(
        tmp_path,
        NATIVE_RECORDING + long_literal + repr(["DriverList", drivers.decode(), ""]).encode(),
    )
    assert race.entries["name"][0] == "AAA O'Ward"
    assert race.notes == ("Skipped 1 broken message.",)


def test_oversized_telemetry_payload_is_rejected():
    oversized = base64.b64encode(zlib.compress(b"[" + b"0," * 2**22 + b"0]", wbits=-15))
    with pytest.raises(ValueError, match=r"line 1"):
        protocol.decompress_payload(oversized.decode())


@pytest.mark.parametrize("name", ["ours.jsonl", "fastf1.txt", "wire.txt", "ours.xz"])
def test_corrupt_bytes_produce_race_or_lapcast_error(tmp_path, name):
    rng, outcomes = random.Random(name), []
    for _ in range(15):
        content = bytearray(RECORDINGS[name])
        for _ in range(rng.choice([1, 30, 300])):
            content[rng.randrange(len(content))] = rng.choice(b'0123456789{}[]",:-e.\n\xff')
        try:
            outcomes.append(len(write_and_read_race(tmp_path, bytes(content), name).entries))
        except LapcastError as error:
            outcomes.append(str(error))
    assert all(outcomes)


INVALID_VALUES = st.sampled_from(
    [None, True, -1, 0, 10**18, 1e308, "", "nan", "-5", "9:99", "<b>", [], {}]
)


def corrupt_value(data, value):
    """Return `value` with one nested element replaced by an invalid value."""
    if isinstance(value, dict) and value and data.draw(st.integers(0, 5)):
        key = data.draw(st.sampled_from(list(value)))
        return value | {key: corrupt_value(data, value[key])}
    return data.draw(INVALID_VALUES)


@settings(max_examples=40)
@given(st.data())
def test_invalid_values_produce_consistent_race(data):
    messages, state = list(MESSAGES), {}
    for index in data.draw(st.lists(st.integers(2, len(messages) - 1), min_size=15, max_size=15)):
        messages[index] = messages[index]._replace(data=corrupt_value(data, messages[index].data))
    join_index = data.draw(st.integers(10, len(messages) - 1))
    for topic, delta, _ in messages[:join_index]:
        state[topic] = protocol.merge_delta(state.get(topic), delta)
    snapshot = protocol.Message(protocol.SNAPSHOT_TOPIC, state, messages[join_index].time)
    race = build_race_from_messages(
        [*messages[: join_index // 2 + 2], snapshot, *messages[join_index:]]
    )
    assert not race.laps.duplicated(["driver", "lap"]).any()
    assert RaceState(race, race.get_lap_timestamps().to_numpy()).position.min() == 1


def test_archive_streams_are_merged_in_time_order(tmp_path):
    messages = [*START_MESSAGES, build_lap_message(190, 1), build_lap_message(270.5, 2)]
    for topic, data, time in messages:
        prefix = f"00:{int(time // 60):02}:{time % 60:06.3f}".encode()
        with (tmp_path / f"{topic}.jsonStream").open("ab") as file:
            file.write(prefix + orjson.dumps(data) + b"\r\n")
    with (tmp_path / "TimingData.jsonStream").open("ab") as file:
        file.write(b'00:05:00.000{"Lines":')
    race = read_race(tmp_path, History())
    assert (race.start, list(race.laps["time"])) == (100, [190, 270.5])
    assert list(race.laps["compound"]) == ["SOFT", "SOFT"]
    assert race.notes == ("Skipped 1 broken message.",)
