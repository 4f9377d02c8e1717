"""The size and chemistry of a simulated lab's cells, and what those say of their life."""

from dataclasses import dataclass

import numpy as np

from fadecast.lstm.fade.cell_arrays import SMALL_FORMAT_AH, large_format

LARGE_SHARE, LARGEST_AH = 0.16, 600.0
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
    """As `CellArrays.is_lfp`."""
    is_long_lived: bool
    """Such a cell shows next to no fade for hundreds or thousands of cycles, and often gains capacity."""
    life_factor: float

    @classmethod
    def draw(cls, random: np.random.Generator) -> "CellType":
        """Draws a cell type. The larger the cell, the likelier it is to be LFP and to last long."""
        capacity_ah = SMALL_FORMAT_AH
        if random.random() < LARGE_SHARE:
            capacity_ah *= (LARGEST_AH / SMALL_FORMAT_AH) ** random.random()
        size = float(large_format(np.array(capacity_ah)))
        is_lfp = random.random() < np.interp(size, [0, 1, 1.4], [0.3, 0.6, 0.9])
        if_large = LONG_LIVED_IF_LARGE_LFP if is_lfp else LONG_LIVED_IF_LARGE_OTHER
        is_long_lived = random.random() < np.interp(size, [0, 1], [LONG_LIVED_IF_SMALL, if_large])
        declared_lfp = 0.0
        if random.random() < DECLARED_SHARE:
            declared_lfp = 1.0 if is_lfp else -1.0
        return cls(capacity_ah, declared_lfp, bool(is_long_lived), LIFE_FACTOR_IF_LARGE ** min(size, 1))
