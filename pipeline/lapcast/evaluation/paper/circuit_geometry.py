"""Writes the paper's circuit descriptors to `race/reference_data/circuit_geometry.toml`.

Run `python -m lapcast.evaluation.paper.circuit_geometry DIRECTORY`, on a directory of tables that
has `circuits.parquet` and `circuit_layouts.parquet`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d, label

from lapcast.common.schema import Array
from lapcast.race import reference_data

STEP_METRES = 5.0  # between consecutive points of an outline
SMOOTHING_SIGMA_POINTS = 3
MAX_CORNER_RADIUS_METRES = 250.0
CHICANE_SPAN_METRES = 100.0
HEADER = """# Circuit descriptors in metres, by circuit and lap length in km, for the study.
# Measured by evaluation/paper/circuit_geometry.py from outlines by Tomislav Bacinger (MIT) and
# Jules Roy (F1DB, CC BY 4.0); corner counts are F1DB's.
"""


def measure_outline(x: Array, y: Array) -> dict[str, float]:
    """Compute the descriptors of a closed outline, in metres at intervals of `STEP_METRES`."""
    dx, dy, ddx, ddy = (
        gaussian_filter1d(coordinate, SMOOTHING_SIGMA_POINTS, order=order, mode="wrap", truncate=8)
        for order in (1, 2)
        for coordinate in (x, y)
    )
    curvature = (dx * ddy - dy * ddx) / np.hypot(dx, dy) ** 3
    curvature = np.roll(curvature, -np.abs(curvature).argmax())  # no straight wraps around
    is_corner = np.abs(curvature) > 1 / MAX_CORNER_RADIUS_METRES
    corner_indices = np.flatnonzero(is_corner)
    is_chicane = (np.diff(np.sign(curvature[corner_indices])) != 0) & (
        np.diff(corner_indices) * STEP_METRES < CHICANE_SPAN_METRES / 2
    )
    return {
        "chicanes": is_chicane.sum(),
        "min_radius": 1 / np.abs(curvature).max(),
        "mean_radius": 1 / np.abs(curvature[is_corner]).mean(),
        "longest_straight": STEP_METRES * np.bincount(label(~is_corner)[0])[1:].max(),
        "area": abs(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2,
        "straight_share": (~is_corner).mean(),
        "curvature_variance": curvature.var(),
        "left_share": (curvature[is_corner] > 0).mean(),
    }


def main(directory: Path) -> None:
    """Measure every layout in `directory`, and overwrite the reference table."""
    outlines = pd.read_parquet(directory / "circuits.parquet").groupby("LayoutId")
    lines = [HEADER]
    for layout in pd.read_parquet(directory / "circuit_layouts.parquet").to_dict("records"):
        points = outlines.get_group(layout["LayoutId"])
        descriptors = {"corners": layout["Turns"]} | measure_outline(
            *points[["X", "Y"]].to_numpy(float).T
        )
        values = ", ".join(f"{name} = {value:.3g}" for name, value in descriptors.items())
        lines.append(f'"{layout["CircuitId"]} {layout["CourseLengthKm"]}" = {{ {values} }}')
    Path(reference_data.__file__).with_name("circuit_geometry.toml").write_text(
        "\n".join(lines) + "\n"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
