"""The median life of a set of cells, by the Kaplan-Meier estimate, which allows for censored cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fadecast.jobs.decisions.bands import Draws
from fadecast.jobs.decisions.lives import CellLife
from fadecast.jobs.decisions.simulation import Simulation
from fadecast.schemas.arrays import Booleans

# A survival probability this near to a half is a half, but for rounding error.
TOLERANCE = 1e-9


@dataclass(frozen=True)
class MedianLife:
    """The median life of some cells in each draw."""

    at_least: Draws
    is_lower_bound: Booleans
    """Whether so many of the cells are censored that the median may lie anywhere above `at_least`."""

    @property
    def at_most(self) -> Draws:
        """The median, or infinity in the draws that give only a lower bound."""
        return np.where(self.is_lower_bound, np.inf, self.at_least)


def cells_for_median(cells: Sequence[CellLife]) -> list[CellLife]:
    """Return the cells that count towards a median: those with a life, and those known to be alive.

    A cell with too few readings for a forecast counts only once its age has reached the shortest of the lives.
    """
    shortest_life = min((cell.life_estimate for cell in cells if cell.has_life), default=math.inf)
    return [
        cell
        for cell in cells
        if cell.has_life or cell.is_known_alive or (cell.is_censored and cell.age >= shortest_life)
    ]


def median_life(cells: Sequence[CellLife], simulation: Simulation) -> MedianLife:
    """Return the median life in each draw, of cells that each have a life or are censored."""
    lives = simulation.lives_of([cell for cell in cells if cell.has_life])
    if censored_ages := [cell.age for cell in cells if not cell.has_life]:
        return _kaplan_meier_median(lives, censored_ages)
    ordered = np.sort(lives)
    lower_middle = ordered[:, (len(cells) - 1) // 2]
    upper_middle = ordered[:, len(cells) // 2]
    return MedianLife((lower_middle + upper_middle) / 2, is_lower_bound=np.zeros(len(ordered), dtype=bool))


def _kaplan_meier_median(lives: Draws, censored_ages: Sequence[float]) -> MedianLife:
    """Return for each row of [draws, cells] of lives the age at which the Kaplan-Meier curve falls to a half.

    Where it never does, the oldest age is given as a lower bound.
    """
    unsorted_ages = np.hstack([lives, np.tile(censored_ages, (len(lives), 1))])
    # A stable sort puts a life before a censored age that equals it.
    order = np.argsort(unsorted_ages, kind="stable")
    ages = np.take_along_axis(unsorted_ages, order, axis=1)
    is_failure = order < lives.shape[1]
    at_risk = np.arange(ages.shape[1], 0, -1)
    survival = np.cumprod(1 - is_failure / at_risk, axis=1)

    def first_age_below(probability: float) -> Draws:
        """Return for each draw the first age at which survival is below `probability`, or else the oldest age."""
        first_ages: Draws = np.where(survival < probability, ages, ages[:, -1:]).min(axis=1)
        return first_ages

    # Where exactly half survive for a while, the median is the middle of that span, as it is with no censored cell.
    median = (first_age_below(0.5 + TOLERANCE) + first_age_below(0.5 - TOLERANCE)) / 2
    return MedianLife(median, is_lower_bound=survival[:, -1] >= 0.5 - TOLERANCE)
