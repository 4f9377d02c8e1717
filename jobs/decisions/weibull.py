"""The classic estimate of life: a two-parameter Weibull fit by maximum likelihood, with running cells censored."""

from collections.abc import Sequence

import numpy as np

from fadecast.jobs.decisions.lives import NORMAL_P90

# With fewer, the shape is mostly noise and the bounds are far too narrow.
FEWEST_ENDED = 5
SHAPE_RANGE = (0.05, 1000.0)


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

    # Fisher-matrix bounds: the observed information is that of log(scale) and 1 / shape.
    z = shape * np.log(ages / scale)
    cross = (z * np.exp(z)).sum()
    information = shape**2 * np.array([[len(ended), cross], [cross, len(ended) + (z**2 * np.exp(z)).sum()]])
    z_b10 = np.log(-np.log(0.9))
    gradient = np.array([1, z_b10])
    bound = np.exp(NORMAL_P90 * np.sqrt(gradient @ np.linalg.solve(information, gradient)))
    b10 = scale * np.exp(z_b10 / shape)
    return {
        "weibull_shape": shape,
        "weibull_scale": scale,
        "weibull_median_life": scale * np.log(2) ** (1 / shape),
        "weibull_b10_life_p10": b10 / bound,
        "weibull_b10_life_p50": b10,
        "weibull_b10_life_p90": b10 * bound,
    }
