"""Conformal bands from out-of-fold errors. Windows of one cell are not independent, so each cell counts once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from fadecast.lstm.fade.history import Reals
from fadecast.lstm.fade.quantiles import Quantiles
from fadecast.lstm.fade.targets import HORIZONS, QUANTILES, RUNGS
from fadecast.lstm.training.promotion import clearly_beats

COVERAGE = float(QUANTILES[-1] - QUANTILES[0])
HIGHEST_COVERAGE = 0.9
# The network's own bands weigh as much as the errors of this many cells.
TRUST_IN_NETWORK = 6
FACTOR_RANGE = (0.4, 4.0)
TARGETS = len(RUNGS) + len(HORIZONS)
# A protocol's name may cover cells that age very differently, so replicates are followed only where that clearly helps.
REPLICATE_TRUSTS, REPLICATE_MARGIN = (0.0, 0.5, 1.0), 0.1


class Residuals(NamedTuple):
    """One cell's errors, as [origins, rungs + horizons]: -1 at P10, 0 at P50, 1 at P90, and NaN where unknown."""

    values: Reals
    exact: np.ndarray
    """Elsewhere, the value is only a lower bound."""
    soh_errors: tuple[float, ...] = (np.nan,) * len(REPLICATE_TRUSTS)
    """The cell's mean error with each of `REPLICATE_TRUSTS`."""


class Calibration(BaseModel):
    """Factors on the distance from the median to P10 and to P90, for each rung and then each horizon."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    below: list[float] = [1.0] * TARGETS
    above: list[float] = [1.0] * TARGETS
    replicate_trust: float = 0.0
    """How far curves are drawn towards those of older replicates."""

    def apply(self, quantiles: Quantiles) -> Quantiles:
        factors = np.array([self.below, np.ones(TARGETS), self.above])
        ladder, drops = _widened(quantiles.ladder, factors[:, : len(RUNGS)]), quantiles.drops.copy()
        drops[:, 0] = _widened(drops[:, 0], factors[:, len(RUNGS) :])
        # A band that is wider on one rung than on the next must not put them out of order. The first are the noisiest.
        return Quantiles(np.minimum.accumulate(ladder[..., ::-1], axis=2)[..., ::-1], drops)


def standardised(quantiles: Quantiles, truth: Reals) -> Reals:
    low, middle, high = np.concatenate([quantiles.ladder, quantiles.drops[:, 0]], axis=2).transpose(1, 0, 2)
    values: Reals = (truth - middle) / np.maximum(np.where(truth < middle, middle - low, high - middle), 1e-6)
    return values


def calibrate(cells: Sequence[Residuals]) -> Calibration:
    if not cells:
        return Calibration()
    cell = np.repeat(np.arange(len(cells)), [len(residuals.values) for residuals in cells])
    values, exact = np.concatenate([own.values for own in cells]), np.concatenate([own.exact for own in cells])
    below, above = np.array([_factors(values[:, target], exact[:, target], cell) for target in range(TARGETS)]).T
    return Calibration(below=below.tolist(), above=above.tolist(), replicate_trust=_replicate_trust(cells))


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
    tail = (1 - min(COVERAGE * (cells + 1) / cells, HIGHEST_COVERAGE)) / 2
    needed = censored_quantiles(values[known], exact[known], cell[known], np.array([tail, 1 - tail])) * [-1, 1]
    needed = np.clip(np.nan_to_num(needed, nan=1), *FACTOR_RANGE)
    factors: Reals = (cells * needed + TRUST_IN_NETWORK) / (cells + TRUST_IN_NETWORK)
    return factors


def _replicate_trust(cells: Sequence[Residuals]) -> float:
    errors = np.array([own.soh_errors for own in cells])
    errors = errors[np.isfinite(errors).all(axis=1)].T
    best = int(errors.sum(axis=1).argmin())
    return REPLICATE_TRUSTS[best] if clearly_beats(errors[best], errors[0], REPLICATE_MARGIN) else 0.0


def _widened(quantiles: Reals, factors: Reals) -> Reals:
    return quantiles[:, 1:2] + (quantiles - quantiles[:, 1:2]) * factors
