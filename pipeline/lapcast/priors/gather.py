"""Finds the sessions that have no evidence yet, and measures them."""

from collections.abc import Container, Iterator

import numpy as np

from lapcast.common.progress import ProgressCallback, ignore_progress
from lapcast.library import Library, calendar
from lapcast.library.history import History, compute_race_order
from lapcast.priors import measure
from lapcast.priors.evidence import (
    FIRST_YEAR,
    GRID,
    LAPS,
    QUALIFYING,
    RESULT,
    Evidence,
    encode_session_id,
)
from lapcast.race import reference_data
from lapcast.race.race import RaceKey


def iter_history_evidence(
    history: History, existing: Evidence, requested_ids: Container[int]
) -> Iterator[Evidence]:
    """Yield evidence for each result or qualifying in `requested_ids` that `existing` lacks."""
    race_orders = np.union1d(
        compute_race_order(history.qualifying), compute_race_order(history.results)
    )
    for race_order in race_orders.tolist():
        key = RaceKey.from_order(race_order)
        kinds = [RESULT] if key.sprint else [QUALIFYING, RESULT]
        missing_kinds = [
            kind
            for kind in kinds
            if encode_session_id(key, kind) in requested_ids
            and encode_session_id(key, kind) not in existing.session_ids
        ]
        if not missing_kinds:
            continue
        circuit_id, pace = calendar.get_event(key, history).circuit_id, existing.pace
        if QUALIFYING in missing_kinds and len(qualifying := history.get_qualifying(key)):
            evidence = measure.measure_qualifying(key, circuit_id, qualifying)
            yield evidence
            pace = evidence.pace
        if RESULT in missing_kinds and len(result := history.get_result(key)):
            in_qualifying = pace["session"] == encode_session_id(key, QUALIFYING)
            qualifying_gaps = pace.loc[in_qualifying, "gap"].to_numpy()
            yield measure.measure_result(key, circuit_id, result, qualifying_gaps)
            if key.sprint and encode_session_id(key, GRID) not in existing.session_ids:
                yield measure.measure_grid(key, result)


def collect_library_evidence(
    library: Library, existing: Evidence, progress: ProgressCallback = ignore_progress
) -> Evidence:
    """Measure every session in `library` from `FIRST_YEAR` that `existing` lacks.

    The laps of a race with a known timing fault are skipped.
    """
    progress("Measuring results and qualifying", 0)
    requested_ids = range(
        encode_session_id(RaceKey(FIRST_YEAR, 0), GRID), encode_session_id(RaceKey(9999, 0), GRID)
    )
    parts = list(iter_history_evidence(library.load_history(), existing, requested_ids))
    keys = [
        key
        for key in library.list_races()
        if encode_session_id(key, LAPS) not in existing.session_ids
    ]
    for index, key in enumerate(keys):
        progress(f"Measuring {key}", (index + 1) / (len(keys) + 1))
        is_requested = encode_session_id(key, LAPS) in requested_ids
        if is_requested and not reference_data.get_race_spec(key, "").timing_fault:
            parts.append(measure.measure_laps(library.load_race(key)))
    return Evidence.from_parts(parts)
