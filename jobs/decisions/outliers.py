"""Finds the cells whose life is far from that of their replicates."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from fadecast.jobs.decisions.bands import Band
from fadecast.jobs.decisions.lives import CellLife, ReplicateKey
from fadecast.schemas.contract import Row

# Of two cells that disagree, neither can be called the outlier.
MIN_REPLICATES = 3
# The usual limit for a modified z-score.
OUTLIER_SCORE = 3.5
# The standard deviation of a normal distribution over its median absolute deviation (MAD).
DEVIATIONS_PER_MAD = 1.4826
# A few replicates can agree closely by luck, so a life within this factor of theirs is never an outlier.
MIN_OUTLIER_FACTOR = 1.3


def outlier_columns(cells: Sequence[CellLife]) -> dict[str, Row]:
    """Return by cell id the columns `is_outlier` and `life_vs_replicates`, which are None with too few replicates."""
    columns: dict[str, Row] = {cell.cell_id: {"is_outlier": None, "life_vs_replicates": None} for cell in cells}
    replicates: dict[ReplicateKey, dict[str, Band]] = defaultdict(dict)
    for cell in cells:
        if life := cell.life:
            replicates[cell.replicate_key][cell.cell_id] = life
    for lives in replicates.values():
        if len(lives) >= MIN_REPLICATES:
            columns |= _compare_replicates(lives)
    return columns


def _compare_replicates(lives: dict[str, Band]) -> dict[str, Row]:
    """Return by cell id whether its life is an outlier, and its ratio to the median life of these replicates."""
    median_life = median(life.p50 for life in lives.values())
    log_distances = {cell_id: abs(math.log(life.p50 / median_life)) for cell_id, life in lives.items()}
    limit = max(OUTLIER_SCORE * DEVIATIONS_PER_MAD * median(log_distances.values()), math.log(MIN_OUTLIER_FACTOR))
    columns = {}
    for cell_id, life in lives.items():
        band_holds_median = life.p10 <= median_life <= life.p90
        is_outlier = log_distances[cell_id] > limit and not band_holds_median
        columns[cell_id] = {"is_outlier": is_outlier, "life_vs_replicates": life.p50 / median_life}
    return columns
