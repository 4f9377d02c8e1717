"""How sure a sample of lives makes us that at most a given share of all such cells end before an age.

Counting the cells that fall short of the age brackets that confidence exactly, whatever the distribution of life: it
lies between the binomial tails for that count and for one fewer. A Weibull curve through the lives then picks a value
inside the bracket. The bracket is wide for a small clean lot, where the curve decides, and closes as cells are added.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fadecast.schemas.arrays import Reals

Counts = NDArray[np.intp]

B10_SHARE, CONFIDENCE = 0.1, 0.9
EVEN_CHANCE = 0.5
# Scatter takes three lives to judge. From 22 cells, the count alone can show nine in ten at 90 % confidence.
FEWEST_FOR_CURVE, FEWEST_FOR_COUNT = 3, 22
# A few lives can agree more closely by luck than cells ever do, so the deviation of log life is at least this.
LEAST_SCATTER = 0.03
# The prior probability that a lot has early failures that no curve through its other lives would show. The plain count
# gets this weight, so that a few cells never give certainty, however long they last.
EARLY_FAILURE_PRIOR = 0.1
# The sampling distribution of the curve is simulated for up to this many lives, and narrowed from there for more.
MOST_SIMULATED_LIVES, SIMULATED_SAMPLES = 60, 10_000
PIVOT_LEVELS = np.linspace(0, 1, 201)
# The mean and standard deviation of the log of a Weibull variable with a shape and scale of 1.
LOG_WEIBULL_MEAN, LOG_WEIBULL_DEVIATION = -np.euler_gamma, math.pi / math.sqrt(6)


@dataclass(frozen=True)
class WeibullCurve:
    """A Weibull distribution fitted to each draw of a group's lives, by the mean and deviation of their logs."""

    cells: int
    mean: Reals
    deviation: Reals

    @classmethod
    def through(cls, log_lives: Reals) -> "WeibullCurve | None":
        """Fit [draws, cells] of log lives, or return None if the cells are too few."""
        if log_lives.shape[1] < FEWEST_FOR_CURVE:
            return None
        return cls(log_lives.shape[1], log_lives.mean(axis=1), np.maximum(log_lives.std(axis=1), LEAST_SCATTER))

    def confidence(self, log_age: Reals | float, share: float = B10_SHARE) -> Reals:
        """Return each draw's confidence that at most `share` of cells end before the age. It is exact for Weibulls."""
        return np.interp((self.mean - log_age) / self.deviation, _pivot(self.cells, share), PIVOT_LEVELS)

    def shape_and_scale(self) -> tuple[float, float]:
        """Return the parameters of the curve in the median draw."""
        shape = LOG_WEIBULL_DEVIATION / float(np.median(self.deviation))
        return shape, math.exp(float(np.median(self.mean)) - LOG_WEIBULL_MEAN / shape)


def confidence(cells: int, short: Counts, by_curve: Reals | float = EVEN_CHANCE, share: float = B10_SHARE) -> Reals:
    """Return the confidence that at most `share` of all such cells fall short, when `short` of `cells` did.

    Once a cell has fallen short, the curve may soften the count's case against the lot, but only up to the middle of
    the bracket (the mid-p value) and never past an even chance. From then on, only the count can pass the lot.
    """
    tails = binomial_tails(cells, share)
    lowest, highest = tails[short + 1], tails[short]
    highest = np.where(short > 0, np.minimum((lowest + highest) / 2, EVEN_CHANCE), highest)
    in_bracket = np.maximum(np.minimum(by_curve, highest), lowest)
    result: Reals = in_bracket + EARLY_FAILURE_PRIOR * (lowest - in_bracket)
    return result


@lru_cache(maxsize=4096)
def binomial_tails(cells: int, share: float) -> Reals:
    """Return the probability that at least 0, 1, ... `cells` + 1 cells fall short, if each does with this `share`."""
    counts = np.arange(cells)
    log_steps = np.log((cells - counts) / (counts + 1) * share / (1 - share))
    probabilities = np.exp(cells * math.log1p(-share) + np.concatenate([[0], np.cumsum(log_steps)]))
    return np.append(np.minimum(np.cumsum(probabilities[::-1])[::-1], 1), 0)


@lru_cache(maxsize=4096)
def _pivot(cells: int, share: float) -> Reals:
    """Return the quantiles of how many sample deviations a sample's mean log life lies above the true percentile.

    They depend on the number of cells alone, and not on the Weibull's shape or scale.
    """
    log_percentile = math.log(-math.log1p(-share))
    if cells > MOST_SIMULATED_LIVES:
        limit = (LOG_WEIBULL_MEAN - log_percentile) / LOG_WEIBULL_DEVIATION
        narrowing = math.sqrt(MOST_SIMULATED_LIVES / cells)
        narrowed: Reals = limit + narrowing * (_pivot(MOST_SIMULATED_LIVES, share) - limit)
        return narrowed
    means, deviations = _standard_samples(cells)
    pivots = np.sort((means - log_percentile) / deviations)
    quantiles: Reals = pivots[np.round(PIVOT_LEVELS * (SIMULATED_SAMPLES - 1)).astype(int)]
    return quantiles


@lru_cache(maxsize=MOST_SIMULATED_LIVES)
def _standard_samples(cells: int) -> tuple[Reals, Reals]:
    """Return the mean and deviation of log life in many samples of a Weibull with a shape and scale of 1."""
    log_lives = np.log(np.random.default_rng(0).standard_exponential((cells, SIMULATED_SAMPLES)))
    return log_lives.mean(axis=0), log_lives.std(axis=0)
