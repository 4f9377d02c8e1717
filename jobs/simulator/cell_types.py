"""The size and chemistry of a simulated lab's cells, and what those say of their life."""

from dataclasses import dataclass

import numpy as np

from fadecast.jobs.simulator.distributions import happens
from fadecast.lstm.fade.cell_arrays import SMALL_FORMAT_AH, large_format

# The share of labs with large cells, whose capacity is log-uniform up to the limit.
LARGE_SHARE, MAX_CAPACITY_AH = 0.16, 600.0
# The share of cell types that are LFP, by `large_format`: at 10 Ah, at 100 Ah, and at about 250 Ah.
LFP_SHARE_BY_SIZE = {0: 0.3, 1: 0.6, 1.4: 0.9}
# The share of labs that declare their chemistry.
DECLARED_SHARE = 0.6
# The share of cell types that last thousands of cycles: of small ones, and of those of 100 Ah or more.
LONG_LIVED_IF_SMALL, LONG_LIVED_IF_LARGE_LFP, LONG_LIVED_IF_LARGE_OTHER = 0.07, 0.95, 0.2
# A large cell that is not long-lived still lasts this many times as long as a small one.
LIFE_FACTOR_IF_LARGE = 2.5


@dataclass(frozen=True)
class CellType:
    """What all cells of one simulated lab have in common."""

    nominal_capacity_ah: float
    declared_lfp: float
    """1 if the lab declares it as LFP, -1 if as another chemistry, and 0 if it declares none."""
    is_long_lived: bool
    """Such a cell shows next to no fade for hundreds or thousands of cycles, and often gains capacity."""
    life_factor: float
    """How many times as long it lasts as a small cell, unless it is long-lived."""

    @classmethod
    def draw(cls, random: np.random.Generator) -> "CellType":
        """Draw a cell type. The larger the cell, the likelier it is to be LFP and to last long."""
        capacity_ah = SMALL_FORMAT_AH
        if happens(random, LARGE_SHARE):
            capacity_ah *= (MAX_CAPACITY_AH / SMALL_FORMAT_AH) ** random.random()
        size = float(large_format(np.array(capacity_ah)))
        is_lfp = happens(random, float(np.interp(size, list(LFP_SHARE_BY_SIZE), list(LFP_SHARE_BY_SIZE.values()))))
        if_large = LONG_LIVED_IF_LARGE_LFP if is_lfp else LONG_LIVED_IF_LARGE_OTHER
        is_long_lived = happens(random, float(np.interp(size, [0, 1], [LONG_LIVED_IF_SMALL, if_large])))
        declared_lfp = 0.0
        if happens(random, DECLARED_SHARE):
            declared_lfp = 1.0 if is_lfp else -1.0
        return cls(capacity_ah, declared_lfp, is_long_lived, LIFE_FACTOR_IF_LARGE ** min(size, 1))
