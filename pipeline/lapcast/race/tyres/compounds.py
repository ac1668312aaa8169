"""Tyre compounds on a common hardness scale."""

COMPOUNDS = {"SOFT": 1.0, "MEDIUM": 2.0, "HARD": 3.0, "INTERMEDIATE": 5.0, "WET": 6.0}
# 2018's names are absolute; later ones are relative to the weekend.
COMPOUNDS_2018 = COMPOUNDS | {
    "HYPERSOFT": 0.5,
    "ULTRASOFT": 1.0,
    "SUPERSOFT": 1.5,
    "SOFT": 2.0,
    "MEDIUM": 2.5,
    "SUPERHARD": 3.5,
}
MIN_WET_HARDNESS = COMPOUNDS["INTERMEDIATE"]  # this value and higher are wet-weather tyres


def get_hardness_scale(year: int) -> dict[str, float]:
    """Return the hardness of each compound, keyed by its name in the season `year`."""
    return COMPOUNDS_2018 if year == 2018 else COMPOUNDS
