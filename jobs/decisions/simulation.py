"""Draws many possible endings of a test, in which the errors of the cells' forecasts go together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fadecast.jobs.decisions.lives import ERROR_DEGREES_OF_FREEDOM, ERROR_P90, CellLife

Draws = NDArray[np.floating[Any]]

# Shares of the variance of a forecast's error: common to the fleet, and common to replicates. The rest is the cell's
# own. They were fitted on real fleets; docs/decisions.md says how.
FLEET_SHARE, REPLICATE_SHARE = 0.5, 0.3
# A small fleet gets the most draws. A large one gets fewer, to keep to about this many numbers.
FEWEST_DRAWS, MOST_DRAWS, NUMBERS_DRAWN = 400, 2000, 800_000
# The tails of Student's t are cut here, beyond which a life would overflow. It touches under one draw in a thousand.
LARGEST_ERROR = 9


@dataclass(frozen=True)
class Simulation:
    """For each forecast cell, one value per draw. `days_left` has only those whose pace is known."""

    lives: dict[str, Draws]
    days_left: dict[str, Draws]

    def lives_of(self, cells: Sequence[CellLife]) -> Draws:
        """Return [draws, cells] of the lives of these cells. If all have ended, a single draw says everything."""
        draws = max((len(self.lives[cell.cell_id]) for cell in cells if cell.remaining), default=1)
        lives = np.empty((len(cells), draws))
        for row, cell in zip(lives, cells, strict=True):
            row[:] = self.lives[cell.cell_id] if cell.remaining else cell.ended_at
        return lives.T


def simulate(cells: Sequence[CellLife]) -> Simulation:
    """Draw the lives of the forecast cells. The same cells give the same draws, whatever their names and order."""
    forecast = [cell for cell in cells if cell.remaining]
    forecast.sort(key=lambda cell: (cell.life, cell.age, cell.days_left or (), cell.conditions))
    lives, days_left = {}, {}
    for cell, errors in zip(forecast, _errors(forecast) if forecast else (), strict=True):
        quantiles = cell.remaining or ()
        remaining = _remaining_at(errors, cell)
        lives[cell.cell_id] = np.maximum(cell.age + remaining, cell.age_step)
        if cell.days_left:
            days_left[cell.cell_id] = as_days(remaining, quantiles, cell.days_left)
    return Simulation(lives, days_left)


def _errors(cells: Sequence[CellLife]) -> Draws:
    """Return [cells, draws] of errors that follow Student's t.

    The cells of a draw share one scale, since a knee that surprises one forecast surprises them all. The second half
    of the draws mirrors the first, which steadies the medians.
    """
    half = int(np.clip(NUMBERS_DRAWN / max(len(cells), 1), FEWEST_DRAWS, MOST_DRAWS)) // 2
    random = np.random.default_rng(0)
    numbers: dict[tuple[str, ...], int] = {}
    replicates = [numbers.setdefault(cell.conditions, len(numbers)) for cell in cells]

    def normal(rows: int, share: float) -> Draws:
        return random.standard_normal((rows, half), dtype=np.float32) * np.float32(share**0.5)

    shared = normal(1, FLEET_SHARE) + normal(len(numbers), REPLICATE_SHARE)
    errors = shared[replicates] + normal(len(cells), 1 - FLEET_SHARE - REPLICATE_SHARE)
    scales = np.sqrt(ERROR_DEGREES_OF_FREEDOM / random.chisquare(ERROR_DEGREES_OF_FREEDOM, half), dtype=np.float32)
    errors = np.clip(errors * scales, -LARGEST_ERROR, LARGEST_ERROR)
    return np.hstack([errors, -errors])


def _remaining_at(errors: Draws, cell: CellLife) -> Draws:
    """Return the remaining life at these errors, by the distribution of `CellLife.probability_of_reaching`."""
    (low, median, high), age, step = cell.remaining or (0, 0, 0), cell.age, cell.age_step
    half_bands = errors / ERROR_P90
    shorter = (age + median) * np.exp(half_bands * math.log((age + median) / max(age + low, step))) - age
    longer = (median + step) * np.exp(half_bands * math.log((high + step) / (median + step))) - step
    remaining: Draws = np.maximum(np.where(errors < 0, shorter, longer), 0)
    return remaining


def as_days(remaining: Draws, quantiles: Sequence[float], days_left: Sequence[float]) -> Draws:
    """Convert remaining lives to days from now, at the pace that a cell's quantiles of life and of days imply."""
    (low, median, high), (first_day, median_day, last_day) = quantiles, days_left
    days_per_unit = (last_day - first_day) / (high - low) if high > low else 0
    days: Draws = (median_day + (remaining - median) * days_per_unit).astype(np.float32)
    return days
