"""Conformal bands from out-of-fold errors. Windows of one cell are not independent, so each cell counts once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from fadecast.lstm.fade.targets import QUANTILES, TARGETS
from fadecast.lstm.networks.arrays import Tensor
from fadecast.schemas.arrays import Reals

COVERAGE = float(QUANTILES[-1] - QUANTILES[0])
# What few cells show of a band is unsure, so it aims higher by this much over the root of their number.
COVERAGE_MARGIN, HIGHEST_COVERAGE = 0.25, 0.9
# The network's own bands weigh as much as the errors of this many cells.
TRUST_IN_NETWORK = 6
FACTOR_RANGE = (0.4, 4.0)


class Residuals(NamedTuple):
    """One cell's errors, as [origins, targets]: -1 at P10, 0 at P50, 1 at P90, and NaN where unknown."""

    values: Reals
    exact: np.ndarray
    """Elsewhere, the value is only a lower bound."""


class Calibration(BaseModel):
    """Factors on the distance from the median to P10 and to P90, for each target."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    below: list[float] = [1.0] * TARGETS
    above: list[float] = [1.0] * TARGETS

    def apply(self, quantiles: Tensor) -> Tensor:
        """To [origins, quantiles, targets]."""
        median = quantiles[:, 1:2]
        return median + (quantiles - median) * np.array([self.below, np.ones(TARGETS), self.above], np.float32)


def standardised(quantiles: Reals, truth: Reals) -> Reals:
    low, middle, high = quantiles.transpose(1, 0, 2)
    values: Reals = (truth - middle) / np.maximum(np.where(truth < middle, middle - low, high - middle), 1e-6)
    return values


def calibrate(cells: Sequence[Residuals]) -> Calibration:
    if not cells:
        return Calibration()
    cell = np.repeat(np.arange(len(cells)), [len(residuals.values) for residuals in cells])
    values, exact = np.concatenate([own.values for own in cells]), np.concatenate([own.exact for own in cells])
    below, above = np.array([_factors(values[:, target], exact[:, target], cell) for target in range(TARGETS)]).T
    return Calibration(below=below.tolist(), above=above.tolist())


def censored_quantiles(values: Reals, exact: np.ndarray, cell: np.ndarray, levels: Reals) -> Reals:
    """Kaplan-Meier quantiles in which every cell weighs the same. NaN where the bounds hide a quantile."""
    weights = 1 / np.bincount(cell)[cell]
    order = np.lexsort((~exact, values))
    at_risk = np.cumsum(weights[order][::-1])[::-1]
    passed = 1 - np.cumprod(1 - exact[order] * weights[order] / at_risk)
    quantiles: Reals = np.append(values[order], np.nan)[np.searchsorted(passed, levels)]
    return quantiles


def _factors(values: Reals, exact: np.ndarray, cell: np.ndarray) -> Reals:
    known = np.isfinite(values)
    # A cell counts for the share of its origins whose outcome is in.
    cells = float((np.bincount(cell, known & exact) / np.bincount(cell)).sum())
    if cells < 1:
        return np.ones(2)
    tail = (1 - min(COVERAGE + COVERAGE_MARGIN / np.sqrt(cells), HIGHEST_COVERAGE)) / 2
    needed = censored_quantiles(values[known], exact[known], cell[known], np.array([tail, 1 - tail])) * [-1, 1]
    needed = np.clip(np.nan_to_num(needed, nan=1), *FACTOR_RANGE)
    factors: Reals = (cells * needed + TRUST_IN_NETWORK) / (cells + TRUST_IN_NETWORK)
    return factors
