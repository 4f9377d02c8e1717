"""The classic estimate of life: a two-parameter Weibull fit by maximum likelihood, with running cells censored."""

from collections.abc import Sequence

import numpy as np

from fadecast.jobs.decisions.bands import percentile_columns
from fadecast.jobs.decisions.confidence import B10_SHARE
from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import PERCENTILES

# With fewer measured lives, the shape is mostly noise.
MIN_MEASURED_LIVES = 5
# The shape is sought between these.
MIN_SHAPE = 0.05
MAX_SHAPE = 1000.0
# The posterior of the shape is summed over these offsets of its log from the best fit. They are in units of
# 1 / sqrt(lives), which is about its standard error, and reach further down because the posterior is skewed that way.
LOG_SHAPE_GRID = np.linspace(-6, 4, 60)
# The log of a cumulative hazard is capped at this so that it cannot overflow. The probability is 0 long before.
MAX_LOG_HAZARD = 50
# Log B10 life, relative to the longest age, is sought within plus or minus this divided by the smallest shape on the
# grid. That range holds P10 to P90.
LOG_B10_SEARCH_WIDTH = 20


def weibull_columns(lives: Sequence[float], censored_ages: Sequence[float]) -> dict[str, float]:
    """Return the `weibull_` columns of `group_life`, or none of them if the lives cannot support a fit.

    It solves the likelihood equation directly. `scipy.stats.weibull_min.fit` gives the same answer far more slowly.
    """
    lives = sorted(life for life in lives if life > 0)
    censored_ages = sorted(age for age in censored_ages if age > 0)
    if len(lives) < MIN_MEASURED_LIVES:
        return {}
    from scipy.optimize import brentq  # Slow to import, and a young fleet never needs it.

    ages = np.array([*lives, *censored_ages])
    # Relative to the longest age, no power of an age can overflow.
    log_ages = np.log(ages / ages.max())
    mean_log_life = log_ages[: len(lives)].mean()

    def likelihood_equation(shape: float) -> float:
        """Return the value that is zero at the maximum-likelihood shape, and rises with the shape."""
        return float(np.average(log_ages, weights=np.exp(shape * log_ages)) - 1 / shape - mean_log_life)

    has_root = likelihood_equation(MIN_SHAPE) * likelihood_equation(MAX_SHAPE) < 0
    if not has_root:
        return {}
    shape = brentq(likelihood_equation, MIN_SHAPE, MAX_SHAPE)
    scale = ages.max() * (np.exp(shape * log_ages).sum() / len(lives)) ** (1 / shape)

    b10_lives = ages.max() * np.exp(_log_b10_percentiles(log_ages, len(lives), shape))
    return {
        "weibull_shape": shape,
        "weibull_scale": scale,
        "weibull_median_life": scale * np.log(2) ** (1 / shape),
        **percentile_columns("weibull_b10_life", b10_lives),
    }


def _log_b10_percentiles(log_ages: Reals, failures: int, fitted_shape: float) -> list[float]:
    """Return P10, P50 and P90 of log B10 life. The first `failures` of `log_ages` are lives, and the rest censored.

    It uses Lawless's conditional method, which is exact for any number of cells that all ended. That equals a
    posterior under a prior that is flat in the logs of shape and scale. Given the shape, the scale has a closed form.
    """
    from scipy.optimize import brentq
    from scipy.special import gammaincc

    shapes = fitted_shape * np.exp(LOG_SHAPE_GRID / np.sqrt(failures))
    log_exposures = np.log(np.exp(np.outer(shapes, log_ages)).sum(axis=1))
    log_posterior = (failures - 1) * np.log(shapes) + shapes * log_ages[:failures].sum() - failures * log_exposures
    weights = np.exp(log_posterior - log_posterior.max())

    def cdf_minus(log_b10: float, probability: float) -> float:
        """Return the posterior probability that log B10 life is below `log_b10`, minus `probability`."""
        hazards = -np.log(1 - B10_SHARE) * np.exp(np.minimum(log_exposures - shapes * log_b10, MAX_LOG_HAZARD))
        return float(weights @ gammaincc(failures, hazards) / weights.sum() - probability)

    limit = LOG_B10_SEARCH_WIDTH / shapes[0]
    return [brentq(cdf_minus, -limit, limit, args=(percentile / 100,)) for percentile in PERCENTILES]
