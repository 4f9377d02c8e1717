"""The 80 % band of an uncertain value, and its three columns in a table."""

from collections.abc import Iterable
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fadecast.schemas.contract import PERCENTILES

Draws = NDArray[np.floating[Any]]
"""Monte Carlo draws, in single or double precision."""

# The standard score of the 90th percentile of a normal distribution.
NORMAL_P90 = NormalDist().inv_cdf(0.9)
# The significant digits that are kept of a fitted value and of a percentile of draws. More would be noise.
FITTED_DIGITS = 4
DRAWN_DIGITS = 6


class Band(NamedTuple):
    """The 10th, 50th and 90th percentiles of a value."""

    p10: float
    p50: float
    p90: float

    @classmethod
    def exactly(cls, value: float) -> "Band":
        """Return the band of a value that is known exactly."""
        return cls(value, value, value)

    @classmethod
    def of_normal(cls, mean: float, deviation: float) -> "Band":
        """Return the band of a normal distribution with this mean and standard deviation."""
        return cls(mean - NORMAL_P90 * deviation, mean, mean + NORMAL_P90 * deviation)

    @classmethod
    def of_fit(cls, percentiles: Iterable[float]) -> "Band":
        """Return the three percentiles of a fitted value as a band, rounded to `FITTED_DIGITS`."""
        return cls(*(round_significant(value, FITTED_DIGITS) for value in percentiles))

    @classmethod
    def of_draws(cls, draws: Draws) -> "Band":
        """Return the band of a vector of draws, rounded to `DRAWN_DIGITS`.

        It interpolates as `np.percentile` does, which is several times slower on many short vectors.
        """
        ordered = np.sort(draws)
        positions = np.array(PERCENTILES) / 100 * (len(ordered) - 1)
        below = ordered[np.floor(positions).astype(int)]
        above = ordered[np.ceil(positions).astype(int)]
        percentiles = below + (above - below) * (positions % 1)
        return cls(*(round_significant(value, DRAWN_DIGITS) for value in percentiles))

    def columns(self, name: str) -> dict[str, float]:
        """Return the band as the columns `name_p10`, `name_p50` and `name_p90`."""
        return percentile_columns(name, self)


def percentile_columns(name: str, values: Iterable[Any]) -> dict[str, Any]:
    """Return three values of any type as the columns `name_p10`, `name_p50` and `name_p90`."""
    return {f"{name}_p{percentile}": value for percentile, value in zip(PERCENTILES, values, strict=True)}


def bounded_columns(name: str, at_least: Draws, at_most: Draws) -> dict[str, float]:
    """Return the percentile columns of a positive value that each draw gives as a lower and an upper bound.

    P10 is that of the lower bounds, and P90 that of the upper ones. P50 is given if both agree on it. A percentile
    that is 0 or infinite is left out.
    """
    if np.array_equal(at_least, at_most):
        return Band.of_draws(at_least).columns(name)
    low, lower_median = np.percentile(at_least, PERCENTILES[:2], method="nearest")
    upper_median, high = np.percentile(at_most, PERCENTILES[1:], method="nearest")
    median = lower_median if lower_median == upper_median else np.nan
    columns = percentile_columns(name, (low, median, high))
    return {column: round_significant(value, DRAWN_DIGITS) for column, value in columns.items() if 0 < value < np.inf}


def round_significant(value: float, digits: int) -> float:
    """Round a value to this many significant digits."""
    return float(f"{value:.{digits}g}")
