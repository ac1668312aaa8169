import math

import pytest

from lapcast.sources.feed.formats import RecordingReader
from lapcast.sources.feed.protocol import list_items, parse_number

BLOCK_BYTES = 2**16


@pytest.mark.parametrize(
    ("value", "expected"),
    [("+1.234", 1.234), (318, 318), ("1:23.456", 83.456), ("01:02:03", 3723), ("-0.5", -0.5)],
)
def test_parse_number_accepts_decimals_and_durations(value, expected):
    assert parse_number(value) == expected


@pytest.mark.parametrize("value", ["", "1L", "1:", "inf", "-1e9", "24:00:00", None, True, {"a": 1}])
def test_parse_number_returns_nan_for_invalid_values(value):
    assert math.isnan(parse_number(value))


def test_list_items_omits_metadata_keys():
    assert list(list_items({"1": "a", "_kf": True, "2": "b"})) == [("1", "a"), ("2", "b")]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("offset", [-2, -1, 0, 1])
def test_reader_splits_lines_at_block_boundary(tmp_path, newline, offset):
    first_line = b'00:59:59.999{"TotalLaps":1}'.ljust(BLOCK_BYTES + offset)
    path = tmp_path / "LapCount.jsonStream"
    path.write_bytes(first_line + newline + b'01:00:00.250{"TotalLaps":2}')
    reader = RecordingReader(path, ["LapCount"])
    messages = [(message.data["TotalLaps"], message.time) for message in reader]
    assert messages == [(1, 3599.999), (2, 3600.25)]
    assert reader.malformed_count == 0
