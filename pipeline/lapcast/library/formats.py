"""Serialization of a race and of the history, with their source copies."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from lapcast.common.storage import Bundle, pack_bundle
from lapcast.library.clocks import remove_clock_offsets
from lapcast.library.copies import Content, Copy, Origin
from lapcast.library.history import HISTORY_SCHEMAS, History
from lapcast.race import reference_data
from lapcast.race.race import Race, RaceKey
from lapcast.race.schema import TIMESTAMPED_SCHEMAS
from lapcast.race.timing.screen import TimingScreen

FORMAT_VERSION = 3  # tags copies with import ids, where format 2 used import numbers
SINGLE_COPY_FORMAT_VERSION = 2  # unchanged in format 3, so that equal content keeps its digest


def pack_race(race: Race, copies: Sequence[Copy[Race]] = ()) -> bytes:
    """Serialize a race, with the `copies` that it was merged from."""
    metadata = {
        "key": race.key,
        "name": race.name,
        "circuit_id": race.circuit_id,
        "distance": int(race.distance),
        "announced": bool(race.announced),
        "start": float(race.start),
        "source": race.source,
        "notes": race.notes,
    }
    tables = {name: getattr(race, name) for name in ("entries", *TIMESTAMPED_SCHEMAS)}
    return _pack_with_copies(metadata, tables, copies)


def unpack_race(serialized: bytes, key: RaceKey) -> Race:
    """Deserialize the merged race from any supported format, and give it `key`."""
    bundle = Bundle(serialized, FORMAT_VERSION)
    metadata, tables = bundle.metadata, bundle.read_tables()
    circuit_id, distance = str(metadata["circuit_id"]), int(metadata["distance"])
    if bundle.format_version == 1:  # stored no `announced`, and left per-car clock offsets in
        is_from_f1 = metadata["source"] in ("fastf1", "live") and not key.sprint
        metadata["announced"] = (
            is_from_f1 or distance != reference_data.get_race_spec(key, circuit_id).planned_laps
        )
        tables["laps"] = remove_clock_offsets(tables["laps"])
    return Race(
        key=key,
        name=str(metadata["name"]),
        circuit_id=circuit_id,
        distance=distance,
        start=float(metadata["start"]),
        source=str(metadata["source"]),
        notes=tuple(map(str, metadata["notes"])),
        announced=bool(metadata["announced"]),
        timing_screen=TimingScreen(),  # only a feed has one
        **tables,
    )


def unpack_race_key(serialized: bytes) -> RaceKey | None:
    """Return the key of a serialized race; None in format 1, which kept it in the file name."""
    metadata = Bundle(serialized, FORMAT_VERSION).metadata
    if "key" not in metadata:
        return None
    year, round_number, is_sprint = metadata["key"]
    return RaceKey(int(year), int(round_number), bool(is_sprint))


def pack_history(history: History, copies: Sequence[Copy[History]] = ()) -> bytes:
    """Serialize the history, with the `copies` that it was merged from."""
    return _pack_with_copies({}, {name: getattr(history, name) for name in HISTORY_SCHEMAS}, copies)


def unpack_history(serialized: bytes) -> History:
    """Deserialize the merged history."""
    return History(**Bundle(serialized, FORMAT_VERSION).read_tables())


def unpack_copies(
    serialized: bytes, unpack_content: Callable[[bytes], Content]
) -> list[Copy[Content]]:
    """Deserialize the copies in a stored file. A file that lists none is its own only copy."""
    bundle = Bundle(serialized, FORMAT_VERSION)
    if not bundle.metadata.get("copies"):
        origin = Origin.FORMAT_1 if bundle.format_version == 1 else Origin.IMPORT
        return [Copy(unpack_content(serialized), serialized, origin)]
    copies = []
    for record in bundle.metadata["copies"]:
        attachment = bundle.read_attachment(record["file"])
        import_ids = frozenset(map(str, record["imports"]))
        content = unpack_content(attachment)
        copies.append(Copy(content, attachment, Origin(record["origin"]), import_ids))
    return copies


def _pack_with_copies(
    metadata: dict[str, Any], tables: dict[str, pd.DataFrame], copies: Sequence[Copy[Any]]
) -> bytes:
    files = {f"copies/{copy.digest}.zip": copy for copy in copies}
    records = [
        {"file": name, "origin": files[name].origin, "imports": sorted(files[name].import_ids)}
        for name in sorted(files)
    ]
    attachments = {name: files[name].serialized for name in sorted(files)}
    version = FORMAT_VERSION if copies else SINGLE_COPY_FORMAT_VERSION
    return pack_bundle(metadata | {"format": version, "copies": records}, tables, attachments)
