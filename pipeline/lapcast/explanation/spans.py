"""Detection of the lap spans over which a forecast made a lasting change."""

import numpy as np

from lapcast.common.schema import Array
from lapcast.explanation.laps import LapForecast
from lapcast.features.rows import FeatureRows

# All assumed.
MAX_SPAN_LAPS = 8
DISCOUNT_PER_LAP = 0.9  # a further lap must add more effect than this factor removes
PERSISTENCE_LAPS = 2  # on either side of a span, for which its change must hold
MIN_CONTENDER_PODIUM_PROBABILITY = 0.1


def select_boundary_laps(laps: list[LapForecast]) -> list[LapForecast]:
    """Select the laps on which a span may begin or end.

    A lap is excluded if a podium contender counted as out on it and has since resumed.
    """
    running = np.array([lap[FeatureRows.running] > 0 for lap in laps])
    resumes_later = ~running & np.logical_or.accumulate(running[::-1])[::-1]
    peak_probabilities = np.maximum.accumulate([lap["p_podium"] for lap in laps])
    is_excluded = (resumes_later & (peak_probabilities > MIN_CONTENDER_PODIUM_PROBABILITY)).any(1)
    is_excluded[0] = False
    return [laps[index] for index in np.flatnonzero(~is_excluded)]


def find_spans(laps: list[LapForecast], values: Array, min_effect: float) -> list[tuple[int, int]]:
    """Find the non-overlapping spans whose effect reaches `min_effect`, largest first.

    Args:
        laps: From `select_boundary_laps`.
        values: Shape `(lap, series)`. A span's effect is the sum of their absolute changes.
        min_effect: In the unit of `values`.

    Returns:
        Each span's first and last index in `laps`.
    """
    lap_count = len(laps)
    first, last = np.nonzero(np.triu(np.tril(np.ones((lap_count, lap_count)), MAX_SPAN_LAPS), 1))
    earlier = (first - PERSISTENCE_LAPS).clip(0)
    later = (last + PERSISTENCE_LAPS).clip(max=lap_count - 1)
    changes = np.array(
        [
            values[end] - values[start]
            for start, end in ((first, last), (first, later), (earlier, last))
        ]
    )
    effect = (changes.min(0).clip(0) - changes.max(0).clip(max=0)).sum(1)
    score = np.where(effect >= min_effect, effect * DISCOUNT_PER_LAP ** (last - first), 0)
    selected: list[int] = []
    while score.any():
        selected.append(best := int(score.argmax()))
        score[(first < last[best]) & (last > first[best])] = 0
    selected.sort(key=lambda index: -effect[index])
    end_indices, spans = set(last[selected].tolist()), []
    for start, end in zip(first[selected].tolist(), last[selected].tolist(), strict=True):
        # Extend a restart back to the start of its safety car, unless another span covers that.
        while start and laps[start][FeatureRows.safety_car][0] and start not in end_indices:
            start -= 1
        if np.abs(values[end] - values[start]).sum() >= min_effect:  # the two did not cancel out
            spans.append((start, end))
    return spans
