"""Finds the cells whose life is far from that of their replicates."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from fadecast.jobs.decisions.lives import CellLife, Quantiles
from fadecast.schemas.contract import Row

FEWEST_REPLICATES = 3
# The usual limit for a modified z-score, and the standard deviations in one median absolute deviation.
OUTLIER_SCORE, DEVIATIONS_PER_MAD = 3.5, 1.4826
# A few replicates can agree closely by luck, so a life within this factor of theirs is never an outlier.
SMALLEST_FACTOR = 1.3


def outlier_columns(cells: Sequence[CellLife]) -> dict[str, Row]:
    """Return by cell the columns `is_outlier` and `life_vs_replicates`, which are None with too few replicates."""
    columns: dict[str, Row] = {cell.cell_id: {"is_outlier": None, "life_vs_replicates": None} for cell in cells}
    replicates: dict[tuple[str, ...], dict[str, Quantiles]] = defaultdict(dict)
    for cell in cells:
        if life := cell.life:
            replicates[cell.conditions][cell.cell_id] = life
    for lives in replicates.values():
        if len(lives) >= FEWEST_REPLICATES:
            columns |= _among_replicates(lives)
    return columns


def _among_replicates(lives: dict[str, Quantiles]) -> dict[str, Row]:
    """Return by cell whether its life is an outlier, and its ratio to the median life of these replicates."""
    usual = median(life[1] for life in lives.values())
    distances = {cell_id: abs(math.log(life[1] / usual)) for cell_id, life in lives.items()}
    limit = max(OUTLIER_SCORE * DEVIATIONS_PER_MAD * median(distances.values()), math.log(SMALLEST_FACTOR))
    columns = {}
    for cell_id, (low, middle, high) in lives.items():
        may_end_as_usual = low <= usual <= high
        is_outlier = distances[cell_id] > limit and not may_end_as_usual
        columns[cell_id] = {"is_outlier": is_outlier, "life_vs_replicates": middle / usual}
    return columns
