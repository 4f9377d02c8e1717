"""Draws many possible endings of a test, in which the errors of the cells' forecasts go together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fadecast.jobs.decisions.lives import NORMAL_P90, CellLife

Draws = NDArray[np.floating[Any]]

# Shares of the variance of a forecast's error: common to the fleet, and common to replicates. The rest is the cell's
# own. They were fitted on real fleets; docs/decisions.md says how.
FLEET_SHARE, REPLICATE_SHARE = 0.5, 0.3
# A small fleet gets the most draws. A large one gets fewer, to keep to about this many numbers.
FEWEST_DRAWS, MOST_DRAWS, NUMBERS_DRAWN = 500, 4000, 4_000_000


@dataclass(frozen=True)
class Simulation:
    """For each cell, one value per draw. A cell whose life or pace is unknown is left out."""

    lives: dict[str, Draws]
    days_left: dict[str, Draws]


def simulate(cells: Sequence[CellLife]) -> Simulation:
    """The same cells give the same draws, whatever their names and order."""
    known = [cell for cell in cells if cell.life]
    known.sort(key=lambda cell: (cell.life, cell.age, cell.days_left or (), cell.conditions))
    lives, days_left = {}, {}
    for cell, errors in zip(known, _errors(known), strict=True):
        if cell.remaining is None:
            lives[cell.cell_id] = np.full_like(errors, cell.measured_life)
            continue
        remaining = _through_quantiles(errors, cell.remaining)
        lives[cell.cell_id] = np.maximum(cell.age + remaining, 1)
        if cell.days_left:
            days_left[cell.cell_id] = as_days(remaining, cell.remaining, cell.days_left)
    return Simulation(lives, days_left)


def _errors(cells: Sequence[CellLife]) -> Draws:
    """[cells, draws] of standard normal errors. The second half mirrors the first, which steadies the medians."""
    half = int(np.clip(NUMBERS_DRAWN / max(len(cells), 1), FEWEST_DRAWS, MOST_DRAWS)) // 2
    random = np.random.default_rng(0)
    numbers: dict[tuple[str, ...], int] = {}
    replicates = [numbers.setdefault(cell.conditions, len(numbers)) for cell in cells]

    def normal(rows: int, share: float) -> Draws:
        return random.standard_normal((rows, half), dtype=np.float32) * np.float32(share**0.5)

    shared = normal(1, FLEET_SHARE) + normal(len(numbers), REPLICATE_SHARE)
    errors = shared[replicates] + normal(len(cells), 1 - FLEET_SHARE - REPLICATE_SHARE)
    return np.hstack([errors, -errors])


def _through_quantiles(errors: Draws, quantiles: Sequence[float]) -> Draws:
    """The distribution of `CellLife.probability_of_reaching`, at these standard normal errors."""
    low, median, high = np.log1p(quantiles, dtype=np.float32)
    half_band = np.where(errors < 0, median - low, high - median)
    remaining: Draws = np.maximum(np.expm1(median + half_band * errors / NORMAL_P90), 0)
    return remaining


def as_days(remaining: Draws, quantiles: Sequence[float], days_left: Sequence[float]) -> Draws:
    """Dates are in proportion to the remaining life, so their quantiles give the pace."""
    (low, median, high), (first_day, median_day, last_day) = quantiles, days_left
    days_per_unit = (last_day - first_day) / (high - low) if high > low else 0
    days: Draws = (median_day + (remaining - median) * days_per_unit).astype(np.float32)
    return days
