"""The scale of the error in each car's finish time."""

from collections.abc import Mapping

import numpy as np

from lapcast.common.arrays import compute_mean, fill_nan
from lapcast.common.schema import Array
from lapcast.forecasting.model_rows import ModelRows


def compute_scale_terms(rows: ModelRows) -> dict[str, Array]:
    """Compute the terms of the log scale, under the names that `manifest.json` stores."""
    laps, wet = np.log1p(rows.laps_to_run), fill_nan(rows.field_on_wets, 0)
    split, log_position = 4 * wet * (1 - wet), np.log(rows.net_position)
    terms = {
        "constant": 1,
        "laps left": laps,
        "laps left, squared": laps**2 / 4,
        "safety car": rows.safety_car,
        "safety car, by laps left": rows.safety_car * laps,
        "a stop to come": fill_nan(compute_mean(rows.later_stops.clip(0, 1), rows.running > 0), 0),
        "in the pit lane": rows.in_pit,
        "stop unmeasured": rows.stop_unmeasured,
        "may take a cheap stop": 4 * rows.takes_cheap_stop * (1 - rows.takes_cheap_stop),
        "field on wets": wet,
        "field on wets, by laps left": wet * laps / 3,
        "field on wets, by net position": wet * log_position,
        "field split between wets and slicks": split,
        "field split, by laps left": split * laps / 3,
        "field on the wrong tyre": np.log1p(
            fill_nan(compute_mean(rows.wrong_tyre, rows.running > 0), 0)
        ),
        "rain": fill_nan(rows.rain, 0),
        "tyre offset": np.abs(rows.tyre_pace).clip(0, 1.5) * (1 - rows.race_left),
        "hard to pass": rows.hard_to_pass,
        "net position": log_position,
        "overdue": rows.overdue.clip(0, 20) / 20,
        "sprint": rows.sprint,
        "tyres unknown": np.isnan(rows.field_tyre),
    }
    return {name: np.broadcast_to(term, laps.shape) for name, term in terms.items()}


def compute_error_scale(rows: ModelRows, weights: Mapping[str, float]) -> Array:
    """Compute the pairwise scale in seconds, as the exponential of the weighted terms."""
    terms = compute_scale_terms(rows)
    total = sum(np.float32(weight) * terms[name] for name, weight in weights.items())
    return np.asarray(np.exp(total), np.float32)
