"""Track status flags and their effect on pit loss."""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from lapcast.common.schema import Array


class Flag(IntEnum):
    """F1's track status codes. The values are not in order of severity."""

    GREEN = 1
    YELLOW = 2
    SAFETY_CAR = 4
    RED = 5
    VSC = 6
    VSC_ENDING = 7

    @property
    def severity(self) -> int:
        """An ordinal that is higher for a flag that slows the race more."""
        order = Flag.GREEN, Flag.YELLOW, Flag.VSC_ENDING, Flag.VSC, Flag.SAFETY_CAR, Flag.RED
        return order.index(self)


VSC_FLAGS = (Flag.VSC, Flag.VSC_ENDING)
NEUTRALISING_FLAGS = (Flag.SAFETY_CAR, Flag.RED, *VSC_FLAGS)  # no racing is allowed

# Pit loss under a flag divided by pit loss under green: rounded medians over the dry races of
# 2018-24. The loss is measured against nearby cars, from the in-lap's last sector to the end of the
# out-lap.
VSC_PIT_LOSS_RATIO = 0.65
SAFETY_CAR_PIT_LOSS_RATIO = 0.5


def build_flag_lookup(values: Mapping[Flag, float], default: float) -> Array:
    """Build a lookup table indexed by flag code, with `default` for flags not in `values`."""
    table = np.full(max(Flag) + 1, default)
    table[list(values)] = list(values.values())
    return table


def get_pit_loss_ratio(flag: Array | int) -> Array:
    """Return the pit loss under `flag` divided by the pit loss under green."""
    ratios = {
        Flag.SAFETY_CAR: SAFETY_CAR_PIT_LOSS_RATIO,
        **dict.fromkeys(VSC_FLAGS, VSC_PIT_LOSS_RATIO),
    }
    return np.asarray(build_flag_lookup(ratios, 1.0)[np.asarray(flag, int)])
