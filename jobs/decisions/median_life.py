"""The median life of a set of cells, by Kaplan and Meier's estimate, which allows for censored cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.simulation import Draws, Simulation

# A share of survivors this near a half is a half, but for rounding.
ROUNDING = 1e-9


@dataclass(frozen=True)
class MedianLife:
    """The median life of some cells in each draw."""

    at_least: Draws
    is_open: NDArray[np.bool_]
    """Whether so many of the cells are censored that the median may lie anywhere above `at_least`."""

    @property
    def at_most(self) -> Draws:
        """The median, or infinity where it is open."""
        return np.where(self.is_open, np.inf, self.at_least)


def cells_for_median(cells: Sequence[CellLife]) -> list[CellLife]:
    """Return the cells that bear on a median. One with too few readings does so once it has outlived another."""
    shortest = min((cell.likeliest_life for cell in cells if cell.has_life), default=math.inf)
    return [cell for cell in cells if cell.has_life or cell.has_survived or (cell.is_censored and cell.age >= shortest)]


def median_life(cells: Sequence[CellLife], simulation: Simulation) -> MedianLife:
    """Return the median life of cells that each have a life or are censored."""
    lives = simulation.lives_of([cell for cell in cells if cell.has_life])
    if censored_at := [cell.age for cell in cells if not cell.has_life]:
        return _kaplan_meier_median(lives, censored_at)
    ordered = np.sort(lives)
    middle = (ordered[:, (len(cells) - 1) // 2] + ordered[:, len(cells) // 2]) / 2
    return MedianLife(middle, np.zeros(len(middle), dtype=bool))


def _kaplan_meier_median(lives: Draws, censored_at: Sequence[float]) -> MedianLife:
    """Return the age at which half survive, in each row of `lives`. If over half always do, it is the oldest age."""
    ages = np.hstack([lives, np.tile(censored_at, (len(lives), 1))])
    # A stable sort puts a life before a censored age that equals it.
    order = np.argsort(ages, kind="stable")
    ages, has_ended = np.take_along_axis(ages, order, axis=1), order < lives.shape[1]
    at_risk = np.arange(ages.shape[1], 0, -1)
    surviving = np.cumprod(1 - has_ended / at_risk, axis=1)

    def age_when_under(share: float) -> Draws:
        first: Draws = np.where(surviving < share, ages, ages[:, -1:]).min(axis=1)
        return first

    # Where exactly half survive for a while, the median is the middle of that span, as it is with no censored cell.
    middle = (age_when_under(0.5 + ROUNDING) + age_when_under(0.5 - ROUNDING)) / 2
    return MedianLife(middle, is_open=surviving[:, -1] >= 0.5 - ROUNDING)
