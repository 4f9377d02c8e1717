"""Conformal calibration of the forecast bands, from out-of-fold errors.

The origins of one cell are not independent, so each cell counts once, however many origins it has.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from fadecast.lstm.fade.targets import P10, P50, P90, QUANTILES, TARGETS
from fadecast.lstm.networks.arrays import Tensor
from fadecast.schemas.arrays import Booleans, Integers, Reals

NOMINAL_COVERAGE = float(QUANTILES[P90] - QUANTILES[P10])
# Few cells give an uncertain band, so the aim is raised by one standard error of the coverage, up to a limit.
# That is this much over the root of the number of cells.
COVERAGE_MARGIN = float(np.sqrt(NOMINAL_COVERAGE * (1 - NOMINAL_COVERAGE)))
MAX_COVERAGE = 0.9
# Each factor is shrunk towards 1, as if the network's band had been right for this many more cells.
SHRINKAGE_CELLS = 6
# The least and greatest factor that the errors may call for.
FACTOR_RANGE = (0.4, 4.0)


class StandardisedErrors(NamedTuple):
    """One cell's forecast errors, in half-widths of the band. Both arrays are [origins, targets]."""

    values: Reals
    """-1 if the truth was at P10, 0 at P50 and 1 at P90. NaN where it is unknown."""
    is_exact: Booleans
    """False where the value is censored, and so only a lower bound."""


class Calibration(BaseModel):
    """For each target, the factors on the distances from the median to P10 (`below`) and to P90 (`above`)."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    below: list[float] = [1.0] * TARGETS
    above: list[float] = [1.0] * TARGETS

    def apply(self, quantiles: Tensor) -> Tensor:
        """Return the quantiles [origins, quantiles, targets] with each side of the band scaled by its factor."""
        median = quantiles[:, P50 : P50 + 1]
        factors = np.array([self.below, np.ones(TARGETS), self.above], np.float32)
        return median + (quantiles - median) * factors


def standardise_errors(quantiles: Reals, truth: Reals) -> Reals:
    """Return truth less median, over the half-width of the band on that side, as [origins, targets]."""
    low, median, high = quantiles.transpose(1, 0, 2)
    half_width = np.where(truth < median, median - low, high - median)
    errors: Reals = (truth - median) / np.maximum(half_width, 1e-6)
    return errors


def calibrate(cells: Sequence[StandardisedErrors]) -> Calibration:
    """Return the calibration under which the bands would have covered these cells' outcomes as often as they should."""
    if not cells:
        return Calibration()
    cell = np.repeat(np.arange(len(cells)), [len(errors.values) for errors in cells])
    values = np.concatenate([errors.values for errors in cells])
    is_exact = np.concatenate([errors.is_exact for errors in cells])
    factors = [_band_factors(values[:, target], is_exact[:, target], cell) for target in range(TARGETS)]
    below, above = np.array(factors).T
    return Calibration(below=below.tolist(), above=above.tolist())


def censored_quantiles(values: Reals, is_exact: Booleans, cell: Integers, levels: Reals) -> Reals:
    """Return Kaplan-Meier quantiles of right-censored values, or NaN for a level that the censoring hides.

    `cell` numbers the cell of each value. Every cell has the same total weight.
    """
    weights = 1 / np.bincount(cell)[cell]
    order = np.lexsort((~is_exact, values))
    at_risk = np.cumsum(weights[order][::-1])[::-1]
    cumulative_probability = 1 - np.cumprod(1 - is_exact[order] * weights[order] / at_risk)
    quantiles: Reals = np.append(values[order], np.nan)[np.searchsorted(cumulative_probability, levels)]
    return quantiles


def _band_factors(errors: Reals, is_exact: Booleans, cell: Integers) -> Reals:
    """Return the factors for the lower and upper side of one target's band, from its standardised errors [origins]."""
    is_known = np.isfinite(errors)
    # A cell counts for the share of its origins whose outcome has been measured.
    cell_count = float((np.bincount(cell, is_known & is_exact) / np.bincount(cell)).sum())
    if cell_count < 1:
        return np.ones(2)
    coverage = min(NOMINAL_COVERAGE + COVERAGE_MARGIN / np.sqrt(cell_count), MAX_COVERAGE)
    tail = (1 - coverage) / 2
    low, high = censored_quantiles(errors[is_known], is_exact[is_known], cell[is_known], np.array([tail, 1 - tail]))
    needed = np.clip(np.nan_to_num([-low, high], nan=1), *FACTOR_RANGE)
    factors: Reals = (cell_count * needed + SHRINKAGE_CELLS) / (cell_count + SHRINKAGE_CELLS)
    return factors
