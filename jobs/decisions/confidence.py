"""The confidence, given a sample of lives, that at most a given share of the population ends before an age.

The count of cells that fail before the age brackets that confidence exactly, whatever the distribution of life: it
lies between the binomial tails for that count and for one more. A Weibull curve through the lives then picks a value
inside the bracket. The bracket is wide for a small lot with no failure, where the curve decides, and closes as cells
are added.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fadecast.schemas.arrays import Reals

Counts = NDArray[np.intp]

# B10 life is the age by which this share of the population has ended.
B10_SHARE = 0.1
# The confidence that is required for a verdict.
CONFIDENCE = 0.9
EVEN_CHANCE = 0.5
# It takes three lives to estimate their scatter.
MIN_LIVES_FOR_CURVE = 3
# The size of a success run that shows 90 % reliability at 90 % confidence whatever the distribution: 0.9 ** 22 < 0.1.
MIN_LIVES_FOR_COUNT = 22
# A few lives can agree more closely by luck than cells ever do, so the standard deviation of log life is at least this.
MIN_SCATTER = 0.03
# The prior probability that a lot has early failures that no curve through its other lives would show. The plain count
# gets this weight, so that a few cells never give certainty, however long they last.
EARLY_FAILURE_PRIOR = 0.1
# The sampling distribution of the curve is simulated for samples of up to this size, and scaled from there for larger.
MAX_SIMULATED_LIVES = 60
SIMULATED_SAMPLES = 10_000
# The probabilities at which that distribution is tabulated.
PIVOT_LEVELS = np.linspace(0, 1, 201)
# The mean and standard deviation of the log of a Weibull variable with a shape and scale of 1.
LOG_WEIBULL_MEAN = -np.euler_gamma
LOG_WEIBULL_DEVIATION = math.pi / math.sqrt(6)


@dataclass(frozen=True)
class WeibullCurve:
    """A Weibull distribution fitted to each draw of a group's lives, by the method of moments on their logs."""

    cells: int
    mean: Reals
    """[draws] of the mean log life."""
    deviation: Reals
    """[draws] of the standard deviation of log life."""

    @classmethod
    def fit(cls, log_lives: Reals) -> "WeibullCurve | None":
        """Fit a curve to [draws, cells] of log lives, or return None if the cells are too few."""
        cells = log_lives.shape[1]
        if cells < MIN_LIVES_FOR_CURVE:
            return None
        return cls(cells, log_lives.mean(axis=1), np.maximum(log_lives.std(axis=1), MIN_SCATTER))

    def confidence(self, log_age: Reals | float, share: float = B10_SHARE) -> Reals:
        """Return for each draw the confidence that at most `share` of the population ends before this age.

        It is exact if lives follow a Weibull distribution.
        """
        pivot = (self.mean - log_age) / self.deviation
        return np.interp(pivot, _pivot_quantiles(self.cells, share), PIVOT_LEVELS)

    def shape_and_scale(self) -> tuple[float, float]:
        """Return the Weibull shape and scale that the medians over the draws give."""
        shape = LOG_WEIBULL_DEVIATION / float(np.median(self.deviation))
        scale = math.exp(float(np.median(self.mean)) - LOG_WEIBULL_MEAN / shape)
        return shape, scale


def combined_confidence(
    cells: int, failures: Counts, by_curve: Reals | float = EVEN_CHANCE, share: float = B10_SHARE
) -> Reals:
    """Return the confidence that at most `share` of the population fails, when `failures` of `cells` did.

    The count of failures gives a lower and an upper binomial bound on it. `by_curve`, the confidence from a Weibull
    fit, is clipped to those bounds, and then moved `EARLY_FAILURE_PRIOR` of the way towards the lower one.

    If any cell has failed, the upper bound is cut to the midpoint of the two (the mid-p value), or to 0.5 if that is
    less. The confidence can then exceed 0.5 only where the lower bound does, whatever the fit says.
    """
    tails = binomial_tails(cells, share)
    lowest = tails[failures + 1]
    highest = tails[failures]
    mid_p = (lowest + highest) / 2
    highest = np.where(failures > 0, np.minimum(mid_p, EVEN_CHANCE), highest)
    in_bracket = np.maximum(np.minimum(by_curve, highest), lowest)
    confidence: Reals = in_bracket + EARLY_FAILURE_PRIOR * (lowest - in_bracket)
    return confidence


@lru_cache(maxsize=4096)
def binomial_tails(cells: int, share: float) -> Reals:
    """Return the probabilities that at least 0, 1, ... `cells` + 1 cells fail, if each has the chance `share`."""
    counts = np.arange(cells)
    # Each term of the binomial distribution is the one before it times a ratio.
    log_ratios = np.log((cells - counts) / (counts + 1) * share / (1 - share))
    log_probability_of_none = cells * math.log1p(-share)
    probabilities = np.exp(log_probability_of_none + np.concatenate([[0], np.cumsum(log_ratios)]))
    upper_tails = np.cumsum(probabilities[::-1])[::-1]
    return np.append(np.minimum(upper_tails, 1), 0)


@lru_cache(maxsize=4096)
def _pivot_quantiles(cells: int, share: float) -> Reals:
    """Return the quantiles at `PIVOT_LEVELS` of the pivotal quantity for a Weibull sample of this size.

    The pivot is (sample mean of log life - log of the true `share` quantile) / sample standard deviation. Its
    distribution depends on neither the Weibull's shape nor its scale.
    """
    true_log_quantile = math.log(-math.log1p(-share))
    if cells > MAX_SIMULATED_LIVES:
        large_sample_limit = (LOG_WEIBULL_MEAN - true_log_quantile) / LOG_WEIBULL_DEVIATION
        simulated_spread = _pivot_quantiles(MAX_SIMULATED_LIVES, share) - large_sample_limit
        scaled: Reals = large_sample_limit + math.sqrt(MAX_SIMULATED_LIVES / cells) * simulated_spread
        return scaled
    means, deviations = _simulate_sample_moments(cells)
    pivots = np.sort((means - true_log_quantile) / deviations)
    quantiles: Reals = pivots[np.round(PIVOT_LEVELS * (SIMULATED_SAMPLES - 1)).astype(int)]
    return quantiles


@lru_cache(maxsize=MAX_SIMULATED_LIVES)
def _simulate_sample_moments(cells: int) -> tuple[Reals, Reals]:
    """Return the mean and standard deviation of log life in many samples of a Weibull with a shape and scale of 1."""
    log_lives = np.log(np.random.default_rng(0).standard_exponential((cells, SIMULATED_SAMPLES)))
    return log_lives.mean(axis=0), log_lives.std(axis=0)
