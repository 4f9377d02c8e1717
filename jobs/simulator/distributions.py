"""Probability distributions as values, so that the simulator can name each one that it draws from."""

from typing import NamedTuple

import numpy as np


class Uniform(NamedTuple):
    """A uniform distribution."""

    low: float
    high: float

    def draw(self, random: np.random.Generator) -> float:
        """Draw one value uniformly between `low` and `high`."""
        return random.uniform(self.low, self.high)


class LogUniform(NamedTuple):
    """A distribution whose logarithm is uniform, for a size that may be of any order between two limits."""

    low: float
    high: float

    def draw(self, random: np.random.Generator) -> float:
        """Draw one value between `low` and `high`, uniformly on a log scale."""
        return float(self.low * (self.high / self.low) ** random.random())


class Normal(NamedTuple):
    """A normal distribution."""

    mean: float
    std: float

    def draw(self, random: np.random.Generator) -> float:
        """Draw one value from the normal distribution."""
        return random.normal(self.mean, self.std)


class LogNormal(NamedTuple):
    """A distribution whose logarithm is normal."""

    median: float
    log_std: float

    def draw(self, random: np.random.Generator) -> float:
        """Draw one value from the log-normal distribution."""
        return float(self.median * np.exp(random.normal(0, self.log_std)))


class Beta(NamedTuple):
    """A beta distribution, for a share. Its mean is alpha / (alpha + beta)."""

    alpha: float
    beta: float

    def draw(self, random: np.random.Generator) -> float:
        """Draw one value between 0 and 1 from the beta distribution."""
        return random.beta(self.alpha, self.beta)


class MostlySmall(NamedTuple):
    """A distribution from zero to `high`, which a `power` above 1 crowds towards zero."""

    high: float
    power: float

    def draw(self, random: np.random.Generator) -> float:
        """Draw one value between 0 and `high`: a uniform number raised to `power`, times `high`."""
        return float(self.high * random.random() ** self.power)


def happens(random: np.random.Generator, probability: float) -> bool:
    """Return True with this probability."""
    return bool(random.random() < probability)
