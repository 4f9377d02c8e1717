"""The classic estimate of life: a two-parameter Weibull fit by maximum likelihood, with running cells censored."""

from collections.abc import Sequence

import numpy as np

from fadecast.schemas.arrays import Reals
from fadecast.schemas.contract import PERCENTILES

# With fewer, the shape is mostly noise.
FEWEST_ENDED = 5
SHAPE_RANGE = (0.05, 1000.0)
SHAPES_TRIED = 60


def weibull_columns(ended: Sequence[float], survived: Sequence[float]) -> dict[str, float]:
    """The `weibull_` columns of `group_life`, or none of them if the lives cannot support a fit.

    It solves the likelihood equation directly. `scipy.stats.weibull_min.fit` gives the same answer far more slowly.
    """
    ended, survived = (sorted(age for age in ages if age > 0) for ages in (ended, survived))
    if len(ended) < FEWEST_ENDED:
        return {}
    from scipy.optimize import brentq  # Slow to import, and a young fleet never needs it.

    ages = np.array([*ended, *survived])
    log_ages = np.log(ages / ages.max())
    mean_log_life = log_ages[: len(ended)].mean()

    def score(shape: float) -> float:
        return float(np.average(log_ages, weights=np.exp(shape * log_ages)) - 1 / shape - mean_log_life)

    if score(SHAPE_RANGE[0]) * score(SHAPE_RANGE[1]) >= 0:
        return {}
    shape = brentq(score, *SHAPE_RANGE)
    scale = ages.max() * (np.exp(shape * log_ages).sum() / len(ended)) ** (1 / shape)

    b10_lives = ages.max() * np.exp(_log_b10_percentiles(log_ages, len(ended), shape))
    return {
        "weibull_shape": shape,
        "weibull_scale": scale,
        "weibull_median_life": scale * np.log(2) ** (1 / shape),
        **{f"weibull_b10_life_p{p}": life for p, life in zip(PERCENTILES, b10_lives, strict=True)},
    }


def _log_b10_percentiles(log_ages: Reals, ended: int, best_shape: float) -> list[float]:
    """Return P10, P50 and P90 of log B10 life, on the scale of `log_ages`, whose first `ended` entries are lives.

    It uses Lawless's conditional method, which is exact for any number of cells that all ended. That equals a
    posterior that is flat in the logs of shape and scale. Given the shape, scale has a closed form.
    """
    from scipy.optimize import brentq
    from scipy.special import gammaincc

    shapes = best_shape * np.exp(np.linspace(-6, 4, SHAPES_TRIED) / np.sqrt(ended))
    log_exposures = np.log(np.exp(np.outer(shapes, log_ages)).sum(axis=1))
    log_weights = (ended - 1) * np.log(shapes) + shapes * log_ages[:ended].sum() - ended * log_exposures
    weights = np.exp(log_weights - log_weights.max())

    def excess(log_b10: float, share: float) -> float:
        """Return the probability that log B10 life is below `log_b10`, less `share`. Its root is that quantile."""
        hazards = -np.log(0.9) * np.exp(np.minimum(log_exposures - shapes * log_b10, 50))
        return float(weights @ gammaincc(ended, hazards) / weights.sum() - share)

    reach = 20 / shapes[0]
    return [brentq(excess, -reach, reach, args=(percentile / 100,)) for percentile in PERCENTILES]
