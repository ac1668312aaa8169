"""The season's retirement rate, passing rate and dispersion, relative to their long-run values."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lapcast.common.paths import MODEL_ERROR_HINT, SHIPPED_MODEL_DIRECTORY
from lapcast.common.storage import get_mtime_ns, read_bundle
from lapcast.priors.circuits import CircuitPrior
from lapcast.priors.evidence import GRID, Evidence, Measurements, encode_session_id
from lapcast.priors.level_filter import Variances, run_level_filter
from lapcast.race.race import RaceKey

VARIANCES_FILE_NAME = "priors-season.zip"
LONG_RUN_DISPERSION = 0.4  # defines level 0; see `measure.compute_dispersion`
MIN_LEVEL = -0.9  # keeps every factor positive
TYPICAL_EXPOSURE = 18  # race distances that the whole field covers in a Grand Prix


@dataclass(frozen=True)
class SeasonFactors:
    """Each series' ratio to its long-run value. The field names are those of the measurements."""

    retirements: float = 1.0
    dispersion: float = 1.0
    passes: float = 1.0


class PowerTransform(NamedTuple):
    """Maps a measurement to a scale on which its noise is near Gaussian, with constant variance.

    Attributes:
        reference: The long-run value, at which the level is 0.
        exponent: The power of the measurement's ratio to `reference`.
        offset: Added to each measurement, to cancel the bias of the power.
    """

    reference: float
    exponent: float
    offset: float = 0.0


# By measurement name. The square root of a Poisson count is unbiased with an offset of 1/4.
TRANSFORMS = {
    "retirements": PowerTransform(CircuitPrior.retirements, 1 / 2, 1 / 4 / TYPICAL_EXPOSURE),
    "dispersion": PowerTransform(LONG_RUN_DISPERSION, 1 / 2),
    "passes": PowerTransform(CircuitPrior.passes, 1 / 3),
}


def build_series(evidence: Evidence, name: str, key: RaceKey) -> Measurements:
    """Return the measurements called `name` from before race `key`, on the filter's scale."""
    measurements = evidence.get_measurements(name, encode_session_id(key, GRID))
    reference, exponent, offset = TRANSFORMS[name]
    return measurements._replace(value=((measurements.value + offset) / reference) ** exponent - 1)


def estimate_season_factors(
    evidence: Evidence, key: RaceKey, model_directory: Path
) -> SeasonFactors:
    """Estimate the factors from the races before `key`. A series with no measurement has 1."""
    factors = {}
    for name, transform in TRANSFORMS.items():
        variances = load_variances(model_directory, name, key.year)
        level = run_level_filter(build_series(evidence, name, key), variances).level
        factors[name] = (1 + max(level, MIN_LEVEL)) ** (1 / transform.exponent)
    return SeasonFactors(**factors)


def load_variances(model_directory: Path, name: str, year: int) -> Variances:
    """Load the variances of series `name` fitted on the seasons before `year`, or the earliest.

    If `model_directory` has no such file, as from an earlier release, the shipped one is used.
    """
    path = model_directory / VARIANCES_FILE_NAME
    if not path.exists():
        path = SHIPPED_MODEL_DIRECTORY / VARIANCES_FILE_NAME
    return _load_variances_cached(path, get_mtime_ns(path), name, year)


@lru_cache(maxsize=64)
def _load_variances_cached(path: Path, mtime_ns: int, name: str, year: int) -> Variances:
    """Read one row of `path`. `mtime_ns` is only part of the cache key."""
    table = read_bundle(path, MODEL_ERROR_HINT)[1][name]
    row_index = max(int(table["year"].searchsorted(year, "right")) - 1, 0)
    return Variances(*table[list(Variances._fields)].to_numpy()[row_index].tolist())
