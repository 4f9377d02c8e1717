"""Conformal bands from out-of-fold errors. Windows of one cell are not independent, so each cell counts once."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ConfigDict

from lstm.fade.history import Reals
from lstm.fade.outlook import LOGISTIC_P90, RUNG_COUNT, Outlook
from lstm.fade.targets import HORIZONS, QUANTILES, RUNGS, Future

COVERAGE = float(QUANTILES[-1] - QUANTILES[0])
HIGHEST_COVERAGE = 0.9
NARROWEST_SIDE = 0.3 * LOGISTIC_P90
# With no finished cell, life may be this many e-folds from the median. Nearer rungs are less in doubt.
DOUBT = 0.9 * np.sqrt(RUNGS)


class Calibration(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    early: list[float] = [LOGISTIC_P90] * RUNG_COUNT
    """For each rung, how many scales P10 lies before the median."""
    late: list[float] = [LOGISTIC_P90] * RUNG_COUNT
    widen: list[float] = []
    """For SOH and each further target, the factor on the network's bands."""
    doubt: list[float] = [0.0] * RUNG_COUNT
    """Half-width, in log time, for what so few finished cells cannot show."""


@dataclass(frozen=True)
class Bands:
    """A calibrated outlook. Quantiles are those of time for the ladder, and of loss for the drops."""

    log_ages: Reals
    """[origins, quantiles, rungs]"""
    drops: Reals | None


def calibrate(outlook: Outlook, future: Future, cell: np.ndarray) -> Calibration:
    """`cell` numbers the cell of each origin."""
    lateness = (future.log_ages - outlook.log_ages) / outlook.scale
    early, late = np.array([rung_sides(lateness[:, n], future.reached[:, n] > 0, cell) for n in range(RUNG_COUNT)]).T
    targets = 0 if outlook.drops is None else outlook.drops.shape[1]
    finished = len(np.unique(cell[future.reached[:, -1] > 0]))
    return Calibration(
        early=early.tolist(),
        late=late.tolist(),
        widen=[widening(outlook, future, target, cell) for target in range(targets)],
        doubt=(DOUBT / (1 + finished)).tolist(),
    )


def conformal_level(cells: int) -> float:
    """The share of these cells' errors to cover, for a new cell to be covered as often as promised."""
    return min(COVERAGE * (cells + 1) / cells, HIGHEST_COVERAGE)


def equal_cell_weights(cell: np.ndarray) -> Reals:
    weights: Reals = 1 / np.bincount(cell)[cell]
    return weights


def rung_sides(lateness: Reals, reached: np.ndarray, cell: np.ndarray) -> tuple[float, float]:
    cells = len(np.unique(cell[reached]))
    if cells < 2:
        return LOGISTIC_P90, LOGISTIC_P90
    tail = (1 - conformal_level(cells)) / 2
    early, late = censored_quantiles(lateness, reached, equal_cell_weights(cell), np.array([tail, 1 - tail]))
    return max(-early, NARROWEST_SIDE), max(late, NARROWEST_SIDE)


def censored_quantiles(values: Reals, exact: np.ndarray, weights: Reals, levels: Reals) -> Reals:
    """Weighted Kaplan-Meier quantiles: a value that is not `exact` is only a lower bound."""
    order = np.lexsort((~exact, values))
    at_risk = np.cumsum(weights[order][::-1])[::-1]
    passed = 1 - np.cumprod(1 - exact[order] * weights[order] / at_risk)
    quantiles: Reals = values[order][np.minimum(np.searchsorted(passed, levels), len(values) - 1)]
    return quantiles


def widening(outlook: Outlook, future: Future, target: int, cell: np.ndarray) -> float:
    assert outlook.drops is not None
    low, middle, high = outlook.drops[:, target].transpose(1, 0, 2)
    miss = future.drops[:, target] - middle
    needed = np.maximum(miss / (high - middle), -miss / (middle - low))
    # Beyond the expected end of life, the curve no longer uses these outputs.
    counts = np.isfinite(needed) & (np.log(HORIZONS) < outlook.log_ages[:, -1:])
    if not counts.any():
        return 1.0
    owner = cell[counts.nonzero()[0]]
    level = np.array([conformal_level(len(np.unique(owner)))])
    return float(censored_quantiles(needed[counts], counts[counts], equal_cell_weights(owner), level)[0])


def apply_calibration(calibration: Calibration, outlook: Outlook, more_doubt: float = 0) -> Bands:
    doubt = np.hypot(calibration.doubt, more_doubt * np.sqrt(RUNGS))
    middle = outlook.log_ages
    early = middle - np.hypot(outlook.scale * calibration.early, doubt)
    late = middle + np.hypot(outlook.scale * calibration.late, doubt)
    # A band that is wider on one rung than on the next must not put them out of order.
    early, late = np.minimum.accumulate(early[:, ::-1], axis=1)[:, ::-1], np.maximum.accumulate(late, axis=1)
    drops = outlook.drops
    if drops is not None and calibration.widen:
        median = drops[:, :, 1:2]
        drops = median + (drops - median) * np.array(calibration.widen)[:, None, None]
    return Bands(np.stack([early, middle, late], axis=1), drops)
