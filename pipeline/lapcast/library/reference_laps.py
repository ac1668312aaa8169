"""The stored reference laps of the track map: one file per weekend, shared with its sprint."""

from pathlib import Path

import pandas as pd

from lapcast.common.errors import LapcastError
from lapcast.common.storage import Bundle, pack_bundle, translate_read_errors, write_file
from lapcast.library.library import Library
from lapcast.race.race import RaceKey
from lapcast.track.reference_lap import ReferenceLap

FORMAT_VERSION = 1
ERROR_HINT = "Download it again from the Track tab."


def get_reference_lap_path(library: Library, key: RaceKey) -> Path:
    """Return the path of the reference lap of the race `key`, whether or not it exists."""
    return library.home / "tracks" / f"{key._replace(sprint=False)}.zip"


def save_reference_lap(library: Library, key: RaceKey, lap: ReferenceLap) -> None:
    """Store `lap` for the weekend of the race `key`, replacing any stored lap."""
    metadata = {
        "format": FORMAT_VERSION,
        "split_fractions": lap.split_fractions,
        "rotation_degrees": lap.rotation_degrees,
    }
    samples = pd.DataFrame({"time": lap.time, "x": lap.x, "y": lap.y})
    write_file(get_reference_lap_path(library, key), pack_bundle(metadata, {"samples": samples}))


def read_reference_lap(path: Path) -> ReferenceLap:
    """Read the lap that `save_reference_lap` stored at `path`.

    Raises:
        LapcastError: The file is unreadable, invalid or in a newer format.
    """
    with translate_read_errors(path, ERROR_HINT):
        bundle = Bundle(path.read_bytes(), FORMAT_VERSION)
        time, x, y = bundle.read_tables()["samples"][["time", "x", "y"]].to_numpy(float).T
        splits = bundle.metadata["split_fractions"]
        if splits is not None:
            first, second = splits
            splits = first, second
        try:
            return ReferenceLap(time, x, y, splits, bundle.metadata["rotation_degrees"])
        except LapcastError as error:
            raise ValueError(str(error).removesuffix(".")) from None
