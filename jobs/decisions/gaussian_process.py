"""A Gaussian process for the residual of log life: whatever the ageing law does not explain.

Its covariance is a sum of kernels, one for each source of residual. The lab's own cells set the variance of each.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fadecast.jobs.decisions.conditions import stresses_of
from fadecast.jobs.decisions.experiment import Experiment
from fadecast.jobs.decisions.factors import FactorValues
from fadecast.schemas.arrays import Reals

# The prior standard deviations of log life around the law. They were set with nine public fleets in view.
# For all residuals that vary smoothly with the conditions, together:
SMOOTH_DEVIATION = 0.3
# Between one test point and its neighbours, as from its chamber or its channels:
POINT_DEVIATION = 0.06
# Between the values of a standard label, and between those of one of the lab's own labels:
LABEL_DEVIATIONS = {"protocol": 0.06, "lot": 0.08, "chemistry": 0.6, "threshold": 0.5}
LAB_LABEL_DEVIATION = 0.25
# For the trend over the tested range of one of the lab's own conditions, which the law does not cover:
LAB_SLOPE_DEVIATION = 0.7

# Each deviation has a log-normal hyperprior around its value above, with this standard deviation of its log.
HYPERPRIOR_DEVIATION = 0.5
# The fit keeps it within this many of those standard deviations.
MAX_STANDARD_SCORE = 4
# The length scale of the smooth kernels, in standard deviations of the tested stresses.
LENGTH_SCALE = 2.0
# The share of the smooth variance in the kernel of all conditions together. Those of single conditions share the rest.
JOINT_VARIANCE_SHARE = 0.5
# Stands for the value of a label that a row leaves out. It equals no real value.
UNSEEN = "\0unseen"


class Kernel(NamedTuple):
    """One source of residual, with its correlations between two sets of rows."""

    prior_deviation: float
    correlations: Reals
    """[rows, other rows]"""


@dataclass(frozen=True)
class ResidualProcess:
    """The Gaussian process of one experiment. Rows are as `Experiment.with_defaults` returns them."""

    experiment: Experiment

    def kernels(self, rows: Sequence[FactorValues], others: Sequence[FactorValues]) -> Iterator[Kernel]:
        """Yield the kernel of each source of residual between `rows` and `others`, always in the same order."""
        yield from self._smooth_kernels(rows, others)
        is_same_point = np.eye(len(rows)) if rows is others else np.zeros((len(rows), len(others)))
        yield Kernel(POINT_DEVIATION, is_same_point)
        for label in self.experiment.varied_labels:
            prior_deviation = LABEL_DEVIATIONS.get(label, LAB_LABEL_DEVIATION)
            yield Kernel(prior_deviation, _same_label(label, rows, others))
        for condition in self.experiment.factors.lab_conditions:
            yield Kernel(LAB_SLOPE_DEVIATION, stresses_of(rows, [condition]) @ stresses_of(others, [condition]).T)

    def covariance(self, variances: Reals, rows: Sequence[FactorValues], others: Sequence[FactorValues]) -> Reals:
        """Return [rows, others] of covariances, given each kernel's variance."""
        total = np.zeros((len(rows), len(others)))
        for variance, kernel in zip(variances, self.kernels(rows, others), strict=True):
            total += variance * kernel.correlations
        return total

    def _smooth_kernels(self, rows: Sequence[FactorValues], others: Sequence[FactorValues]) -> Iterator[Kernel]:
        """Yield an exponential kernel for each varied condition alone, and one for all conditions together.

        Those of single conditions carry over to combinations of conditions that are untested.
        """
        experiment = self.experiment
        varied_count = len(experiment.varied_ranges)
        squared_distances = np.zeros((len(rows), len(others)))
        for tested in experiment.ranges.values():
            condition = tested.condition
            spread = max(condition.stress(np.array(tested.values)).std(), condition.min_spread)
            gaps = stresses_of(rows, [condition]) - stresses_of(others, [condition]).T
            distances = np.abs(gaps) / (LENGTH_SCALE * spread)
            squared_distances += distances**2
            if tested.is_varied:
                # These kernels share equally the variance that the joint one leaves.
                deviation = SMOOTH_DEVIATION / (varied_count / (1 - JOINT_VARIANCE_SHARE)) ** 0.5
                yield Kernel(deviation, np.exp(-distances))
        joint_share = JOINT_VARIANCE_SHARE if varied_count else 1.0
        yield Kernel(SMOOTH_DEVIATION * joint_share**0.5, np.exp(-np.sqrt(squared_distances)))


def fit_variances(residuals: Reals, fixed_covariance: Reals, kernels: Sequence[Kernel]) -> Reals:
    """Return each kernel's maximum a posteriori variance, given the residuals at the test points.

    `fixed_covariance` is [points, points] of the part of their covariance that is not fitted.
    """
    from scipy.optimize import minimize  # Slow to import, and a lab that asks nothing of conditions never needs it.

    prior_deviations = np.array([kernel.prior_deviation for kernel in kernels])
    correlations = np.array([kernel.correlations for kernel in kernels])

    def variances_at(scores: Reals) -> Reals:
        """Return the kernels' variances at these standard scores of the hyperprior."""
        variances: Reals = (prior_deviations * np.exp(HYPERPRIOR_DEVIATION * scores)) ** 2
        return variances

    def cost_and_gradient(scores: Reals) -> tuple[float, Reals]:
        """Return the negative log posterior at these standard scores, and its gradient."""
        variances = variances_at(scores)
        covariance = fixed_covariance + np.tensordot(variances, correlations, axes=1)
        precision = np.linalg.inv(covariance)
        weights = precision @ residuals
        cost = (residuals @ weights + np.linalg.slogdet(covariance)[1] + scores @ scores) / 2
        by_variance = np.tensordot(correlations, precision - np.outer(weights, weights), axes=2)
        return cost, HYPERPRIOR_DEVIATION * variances * by_variance + scores

    bounds = [(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)] * len(kernels)
    return variances_at(minimize(cost_and_gradient, np.zeros(len(kernels)), jac=True, bounds=bounds).x)


def _same_label(label: str, rows: Sequence[FactorValues], others: Sequence[FactorValues]) -> Reals:
    """Return [rows, others] with 1 where two rows have the same value of a label."""
    codes: dict[str | None, int] = {}
    first = [codes.setdefault(row.get(label, UNSEEN), len(codes)) for row in rows]
    second = [codes.setdefault(row.get(label, UNSEEN), len(codes)) for row in others]
    return np.equal.outer(first, second).astype(np.float64)
